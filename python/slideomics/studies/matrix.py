"""Per-sample GDC files in; one matrix out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from slideomics.errors import InputError, count, some
from slideomics.files import PathLike
from slideomics.files.atomic import atomic
from slideomics.files.matrices import Matrix
from slideomics.files.results import claim_file, record_of, write_record
from slideomics.files.tables import is_parquet, write_table
from slideomics.gdc.beta_files import beta_scanner
from slideomics.gdc.downloads import find_files
from slideomics.gdc.gene_files import Value, merge_genes, read_genes
from slideomics.gdc.joining import Reader, join_files
from slideomics.gdc.layouts import Layout, Reading, SampleFile
from slideomics.gdc.probes import merge_probes
from slideomics.gdc.sample_names import NamedFile, name_files, one_per_sample
from slideomics.methylation.annotation import read_annotation
from slideomics.methylation.betas import check_betas
from slideomics.progress import log
from slideomics.studies.options import Paths, listed

_ENDINGS = (".parquet", ".tsv", ".tsv.gz", ".csv", ".csv.gz")
_ROW_GROUP_CELLS = 1 << 23


@dataclass(frozen=True, eq=False)
class JoinedFiles:
    matrix: Matrix
    files: pl.DataFrame
    """Each input's `sample`, `file` and `layout`, and whether it was `kept`."""
    notes: list[str]


def matrix(
    files: Paths,
    /,
    *,
    out: PathLike,
    sample_sheet: Paths = (),
    value: Value | None = None,
    ensembl_ids: bool = False,
    intersect: bool = False,
    overwrite: bool = False,
) -> JoinedFiles:
    """Join per-sample GDC files into one matrix.

    Parameters
    ----------
    files
        Files of betas, STAR counts or HTSeq counts, plain or gzipped, or the folders that hold them.
    out
        The matrix to write, a .parquet or .tsv file: a row a probe or gene, a column a sample.
    sample_sheet
        The cart's sample sheets or metadata JSON, which name the samples. By default, the file names do.
    value
        From STAR files, the TPM of protein-coding genes (the default) or the unstranded counts of all genes.
    ensembl_ids
        Name STAR's genes by Ensembl id, not by symbol.
    intersect
        Where the files are from different platforms, keep the probes or genes that all of them have.
    overwrite
        Replace an earlier matrix.
    """
    settings = dict(locals())
    out = claim_file(out, _ENDINGS, overwrite=overwrite)
    ending = next(ending for ending in _ENDINGS if out.name.lower().endswith(ending))
    annotation_path = out.with_name(f"{out.name[: -len(ending)]}.annotation.tsv")
    sheets = [Path(path) for path in listed(sample_sheet)]
    found = find_files(
        [Path(path) for path in listed(files)], [*sheets, out, record_of(out), annotation_path]
    )
    reader, unit = _reader(found[0].layout, value, ensembl_ids)
    kept, dropped = one_per_sample(name_files(found, sheets))
    inputs = [each.file for each in kept]
    if out.resolve() in (file.path.resolve() for file in found):
        raise InputError(f"{out} is one of the inputs; use another --out")
    annotation = _annotation(inputs, annotation_path, overwrite)

    joined = join_files(inputs, reader, intersect=intersect)
    result = JoinedFiles(
        Matrix(joined.names.to_list(), [each.sample for each in kept], joined.values, str(out)),
        pl.DataFrame(
            [
                (x.sample, str(x.file.path), x.file.layout.value, i < len(kept))
                for i, x in enumerate(kept + dropped)
            ],
            schema=["sample", "file", "layout", "kept"],
            orient="row",
        ),
        [*_sample_notes(kept, dropped), *joined.notes],
    )
    for note in result.notes:
        log.info("%s", note)
    frame = result.matrix.to_frame(reader.noun)
    _write_matrix(frame.cast({pl.Float64: pl.Int64}) if unit == "counts" else frame, out)
    write_record(out, "matrix", settings, values=unit, notes=result.notes, files=result.files.to_dicts())
    log.info(
        "wrote %s: %s of %s in %s", out, unit, count(len(frame), reader.noun), count(len(kept), "sample")
    )
    if annotation is not None:
        write_table(annotation, annotation_path)
        log.info("wrote the files' own probe annotation to %s, for --annotation", annotation_path)
    return result


def _reader(layout: Layout, value: Value | None, ensembl_ids: bool) -> tuple[Reader, str]:
    """Return the reader for this layout, and what its values are."""
    if value not in (None, "tpm", "counts"):
        raise InputError(f"--value is tpm or counts, not {value!r}")
    if layout.holds_betas:
        if value or ensembl_ids:
            raise InputError("--value and --ensembl-ids are for expression, and these files hold betas")
        return Reader("probe", np.float32, partial(_checked_betas, beta_scanner()), merge_probes), "betas"
    is_star = layout is Layout.STAR
    if value == "tpm" and not is_star:
        raise InputError("HTSeq files hold counts and no TPM; use --value counts, or download STAR counts")
    value = value or ("tpm" if is_star else "counts")
    merge = partial(merge_genes, coding_only=value == "tpm", by_symbol=is_star and not ensembl_ids)
    return Reader("gene", np.float64, partial(read_genes, value=value), merge), value


def _checked_betas(scan: Callable[[SampleFile], Reading], file: SampleFile) -> Reading:
    reading = scan(file)
    # A failed array is a column of missing values, which later steps count and drop.
    if not np.isnan(reading.values).all():
        check_betas(reading.values, str(file.path))
    return reading


def _annotation(files: Sequence[SampleFile], path: Path, overwrite: bool) -> pl.DataFrame | None:
    """Read the first legacy file's annotation, which covers every probe of the matrix."""
    legacy = next((file for file in files if "Gene_Symbol" in file.columns), None)
    annotation = read_annotation(legacy.path).drop("masked") if legacy else None
    if annotation is None or overwrite or not path.exists():
        return annotation
    if path.read_bytes() != annotation.write_csv(separator="\t").encode():
        raise InputError(f"{path} already exists; use another --out, or --overwrite")
    return annotation


def _sample_notes(kept: Sequence[NamedFile], dropped: Sequence[NamedFile]) -> list[str]:
    notes = []
    if dropped:
        names = some(f"{each.sample} ({each.file.path.name})" for each in dropped)
        notes.append(f"dropped {count(len(dropped), 'duplicate aliquot')}, keeping one a sample: {names}")
    if len({each.file.layout for each in kept}) > 1:
        notes.append("SeSAMe and legacy betas come from different pipelines; treat them as two batches")
    return notes


def _write_matrix(frame: pl.DataFrame, out: Path) -> None:
    if not is_parquet(out):
        write_table(frame, out)
        return
    # Measured values hardly compress, and trying would take longer than reading the inputs did.
    with atomic(out) as partial_matrix:
        rows = max(1 << 14, _ROW_GROUP_CELLS // frame.width)
        frame.write_parquet(partial_matrix, compression="uncompressed", statistics=False, row_group_size=rows)
