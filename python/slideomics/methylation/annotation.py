"""Which gene each probe lies in, where it is, and whether its maker or annotator distrusts it."""

import itertools
from pathlib import Path

import polars as pl

from slideomics.errors import InputError, some
from slideomics.files import PathLike, names
from slideomics.files.layout import open_table
from slideomics.files.lines import split
from slideomics.files.lists import read_list, warn_of_dates
from slideomics.files.streams import cut_off
from slideomics.files.tables import Table, is_parquet, read_table
from slideomics.gdc.probes import site_ids
from slideomics.progress import log

WHERE_TO_GET = (
    "such as HM450.hg38.manifest.gencode.v36.tsv.gz (or its HM27 or EPIC twin) from "
    "https://zwdzwd.github.io/InfiniumAnnotation, or Illumina's manifest"
)

_PROBE = (*names.PROBE, "id", "name", "targetid")
_GENE = ("ucsc_refgene_name", "genesuniq", "genenames", "gene_hgnc", *names.GENE)
_CHROMOSOME = ("chromosome", "cpg_chrm", "chrom", "chr", "seqnames")
_FROM_ZERO = "cpg_beg"
_POSITION = ("position", _FROM_ZERO, "mapinfo", "pos", "genomic_coordinate", "start", "chromstart")
_MASKS = ("masked", "mask_general", "m_general", "mask", "mfg_change_flagged")
_NEAR_SNP = "probe_snps_10"
_KNOWN = frozenset(map(names.simplified, (*_PROBE, *_GENE, *_CHROMOSOME, *_POSITION, *_MASKS, _NEAR_SNP)))
_BLOCK_LINES = 50_000


def read_annotation(source: PathLike | pl.DataFrame) -> pl.DataFrame:
    """Return a row a probe, in the file's order: `probe`, `gene`, `chromosome`, `position` and `masked`.

    Reads Illumina's manifests, Zhou's gene and mask manifests, Xena's probe maps, the GDC's legacy beta files
    and any table of probes and genes. Several genes are joined by ";". Chromosomes are spelt "chr1", and
    positions count from 1 in the file's own genome build. What the file does not give is null.
    """
    table = _known_columns(source)
    if not table.column(*_GENE, *_CHROMOSOME, *_MASKS):
        raise InputError(
            f"{table.source} is no probe annotation: it needs a column `probe` and a column `gene`. "
            f"Give one {WHERE_TO_GET}"
        )
    annotation = _annotation(table)
    if annotation.is_empty():
        raise cut_off(table.source, "it lists no probes")
    symbols = annotation["gene"].drop_nulls().unique().str.split(";").explode()
    warn_of_dates(symbols.unique().sort().to_list(), table.source)
    return annotation


def read_excluded(source: PathLike) -> list[str]:
    """Read a list of probes to leave out. Of a manifest with a mask column, take the flagged probes only."""
    table = _known_columns(source)
    if table.column(*_MASKS, _NEAR_SNP):
        return _annotation(table).filter("masked")["probe"].to_list()
    probes = pl.Series(read_list(source, _PROBE), dtype=pl.String)
    return site_ids(probes).to_list()


def probes_of_genes(annotation: pl.DataFrame) -> dict[str, list[str]]:
    """List each gene's probes in the annotation's order. A probe in two genes counts for both."""
    pairs = annotation.drop_nulls("gene").select("probe", pl.col("gene").str.split(";")).explode("gene")
    return dict(pairs.group_by("gene").agg("probe").iter_rows())


def _annotation(table: Table) -> pl.DataFrame:
    def text(*aliases: str) -> pl.Expr:
        column = table.column(*aliases)
        return pl.col(column) if column else pl.lit(None, pl.String)

    probe = table.column(*_PROBE) or table.frame.columns[0]
    if probe == table.column(*_GENE):
        raise InputError(f"{table.source} has no column `probe`; it has {some(table.frame.columns)}")
    chromosome = text(*_CHROMOSOME).str.replace("(?i)^chr", "")
    position = text(*_POSITION).str.replace_all(r"[,.\s'’](\d{3})\b", "$1")  # noqa: RUF001
    position = position.cast(pl.Float64, strict=False).cast(pl.Int64, strict=False)
    if len(unread := table.frame.select(text(*_POSITION).filter(position.is_null()).drop_nulls())):
        log.warning(
            "%s: leaving out positions that are no numbers: %s", table.source, some(unread.to_series())
        )
    if table.column(*_POSITION) == table.column(_FROM_ZERO):
        position += 1
    flagged = ~text(*_MASKS).str.to_lowercase().is_in([*names.NO, "0.0"])
    rows = table.frame.select(
        probe=site_ids(table.frame[probe]),
        gene=text(*_GENE).str.replace_all("///", ";", literal=True),
        chromosome=pl.when(~chromosome.is_in(["*", "0"])).then("chr" + chromosome),
        position=pl.when(position > 0).then(position),
        masked=flagged.fill_null(False) | text(_NEAR_SNP).is_not_null(),
    )
    probes = rows.drop_nulls("probe").group_by("probe", maintain_order=True)
    merged = probes.agg(
        pl.col("gene").str.join(";"), pl.col("chromosome", "position").first(), pl.col("masked").any()
    )
    symbols = merged["gene"].str.extract_all(r"[^;,\s]+").list.unique(maintain_order=True)
    genes = symbols.list.filter(~pl.element().is_in(["NA", "."])).list.join(";")
    return merged.with_columns(genes.replace("", None))


def _known_columns(source: PathLike | pl.DataFrame) -> Table:
    """Read the first column and those of known name. Illumina's manifests have 50, and run to 1 GB."""
    if isinstance(source, pl.DataFrame) or is_parquet(path := Path(source)):
        return read_table(source)
    with open_table(path) as layout:
        header = layout.header
        known = {name: at for at, name in enumerate(header) if names.simplified(name) in _KNOWN}
        if layout.first_column not in known.values():
            known = {"first column": layout.first_column, **known}
        schema = dict.fromkeys(known, pl.String)
        lines = itertools.takewhile(lambda line: not line.startswith("[Controls]"), layout.body)
        padding = [""] * len(header)
        rows = (split(line, layout.separator) + padding for line in lines)
        cells = ([row[at] for at in known.values()] for row in rows)
        parts = [pl.DataFrame(schema=schema)]
        while block := list(itertools.islice(cells, _BLOCK_LINES)):
            parts.append(pl.DataFrame(block, schema, orient="row"))
    return Table(read_table(pl.concat(parts)).frame, str(path))
