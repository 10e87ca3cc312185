"""One sample's expression file: STAR's or HTSeq's."""

from typing import Literal

import polars as pl

from slideomics.errors import InputError, count
from slideomics.files.names import UNCOUNTED
from slideomics.files.streams import cut_off, open_bytes
from slideomics.files.tables import polars_errors
from slideomics.gdc.layouts import Layout, Reading, SampleFile
from slideomics.gdc.merging import Merge

Value = Literal["tpm", "counts"]

_STAR_COLUMNS = {"tpm": "tpm_unstranded", "counts": "unstranded"}
_LAST_HTSEQ_ROW = "__alignment_not_unique"
# The Y copy of a gene that X and Y share. HTSeq's older gene model marks it with an R.
_Y_COPY = r"_PAR_Y$|^ENSGR"


def read_genes(file: SampleFile, value: Value) -> Reading:
    """Read the genes' rows. Each line of ids has the Ensembl id and, from STAR, the symbol and the type."""
    with open_bytes(file.path) as stream:
        text = stream.read()
    is_star = file.layout is Layout.STAR
    columns = file.columns if is_star else ("gene_id", "unstranded")
    described, measured = columns[:3] if is_star else columns[:1], _STAR_COLUMNS[value]
    if measured not in columns:
        raise InputError(f"{file.path} has no column {measured}; use --value counts")
    if not text.endswith(b"\n"):
        raise cut_off(file.path, "its last line has no end")
    if b"\0" in text:
        raise cut_off(file.path, "it holds a gap of zero bytes")
    with polars_errors(file.path):
        rows = pl.read_csv(
            text,
            separator="\t",
            quote_char=None,
            has_header=False,
            skip_lines=file.header_lines,
            new_columns=list(columns),
            infer_schema=False,
        ).drop_nulls("gene_id")
    if not is_star and rows["gene_id"][-1] != _LAST_HTSEQ_ROW:
        raise cut_off(file.path, f"it does not end with HTSeq's row {_LAST_HTSEQ_ROW}")
    genes = rows.filter(~pl.col("gene_id").str.contains(UNCOUNTED))
    if genes.is_empty():
        raise cut_off(file.path, "it has no genes")
    values = genes[measured].cast(pl.Float64, strict=False)
    usable = (values.is_finite() & (values >= 0)).fill_null(False)
    if value == "counts":
        usable &= values == values.floor()
    if not usable.all():
        gene, cell = genes.filter(~usable).select("gene_id", measured).row(0)
        raise cut_off(file.path, f"{gene} has {cell or ''!r} for its {value}")
    ids = genes.select(pl.concat_str(pl.col(described).fill_null(""), separator="\t").str.join("\n")).item()
    return Reading(f"{ids}\n".encode(), values.to_numpy())


def merge_genes(lines: pl.Series, *, coding_only: bool, by_symbol: bool) -> tuple[Merge, list[str]]:
    """Plan which genes to keep and which to sum, and say what that changes."""
    ids, symbols, kinds = lines.str.split_exact("\t", 2).struct.unnest()
    kept = ~ids.str.contains(_Y_COPY)
    notes = []
    if copies := int((~kept).sum()):
        notes.append(f"dropped the Y copy (_PAR_Y) of {count(copies, 'gene')}")
    if coding_only and (others := int((kept & (kinds != "protein_coding")).sum())):
        notes.append(f"dropped {count(others, 'gene')} of other types than protein-coding")
        kept &= kinds == "protein_coding"
    names = ids.str.replace(r"\.\d+$", "")
    if by_symbol:
        names = symbols.zip_with(symbols != "", names)
    merge = Merge.by(pl.select(pl.when(kept).then(names)).to_series(), average=False)
    if len(merge.shared):
        shared = count(len(merge.shared), "shared symbol" if by_symbol else "shared id")
        notes.append(f"summed {count(len(merge.members), 'gene')} into {shared}")
    return merge, notes
