"""Betas and expression in; the genes that methylation drives, and their DM values, out."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from slideomics.errors import InputError, some
from slideomics.files import PathLike
from slideomics.files.matrices import Matrix
from slideomics.files.results import ResultFolder
from slideomics.methylation.annotation import probes_of_genes, read_annotation, read_excluded
from slideomics.methylation.drivers import find_drivers, symbol_of
from slideomics.methylation.probe_clusters import cluster_probes
from slideomics.report.page import Page
from slideomics.studies.methylmix_inputs import NORMALS, TUMOURS, Preparation
from slideomics.studies.methylmix_samples import expression_columns
from slideomics.studies.options import MatrixSource, TableSource, table_if_given
from slideomics.studies.study_files import write_results

FILES = (
    "dm_values.tsv",
    "components.tsv",
    "filter.tsv",
    "steps.tsv",
    "probe_clusters.tsv",
    "tested_genes.txt",
)


@dataclass(frozen=True, eq=False)
class MethylMix:
    dm_values: pl.DataFrame
    """`gene`, then a column a tumour."""
    components: pl.DataFrame
    filter: pl.DataFrame
    """Each row's correlation with expression, and whether it passed."""
    steps: pl.DataFrame
    """The rows and genes left after each step."""
    probe_clusters: pl.DataFrame | None
    tested_genes: list[str]
    """The genes that could have been drivers: the background for enrichment."""
    page: Page


def methylmix(
    *,
    tumour: MatrixSource,
    normal: MatrixSource | None = None,
    expression: MatrixSource,
    annotation: TableSource | None = None,
    exclude_probes: PathLike | None = None,
    batches: TableSource | None = None,
    samples: TableSource | None = None,
    no_normal: bool = False,
    out: PathLike,
    overwrite: bool = False,
) -> MethylMix:
    """Find the genes that methylation drives, and their DM values.

    Parameters
    ----------
    tumour
        Betas: a row a probe or a gene, a column a sample.
    normal
        Betas of normal tissue. By default, the columns of --tumour whose barcodes are normals'.
    expression
        The tumours' expression, a row a gene symbol. Raw values such as TPM are logged.
    annotation
        Each probe's gene: a manifest, a probe map, a legacy GDC beta file or a table of `probe` and `gene`.
        Rows that are genes need none.
    exclude_probes
        Probes to leave out, such as those on SNPs: a list, or a manifest with a mask column.
    batches
        A table of samples or patients with their `batch`, to correct by ComBat.
    samples
        A table of samples with their `patient` and `tissue` (tumour or normal), where the ids are no
        barcodes.
    no_normal
        Use no normals. A DM value is then a component's mean beta.
    out
        The folder for dm_values.tsv, components.tsv, tested_genes.txt and report.html.
    overwrite
        Replace earlier results in the folder.
    """
    settings = dict(locals())
    if no_normal and normal is not None:
        raise InputError("--normal and --no-normal contradict each other; give one")
    folder = ResultFolder.claim(out, FILES, overwrite=overwrite)
    prepare = Preparation(table_if_given(samples), table_if_given(batches))
    excluded = [] if exclude_probes is None else read_excluded(exclude_probes)
    probes = None if annotation is None else read_annotation(annotation)
    levels = prepare.expression(expression)
    betas = prepare.betas(tumour, normal, no_normal=no_normal)
    prepare.check(betas[TUMOURS], levels)
    betas, probes = prepare.select_rows(betas, probes, excluded)
    genes = _expressed(probes_of_genes(probes), levels)
    betas = prepare.clean(betas)

    def step(name: str, rows: Sequence[str]) -> None:
        prepare.step(name, len(rows), len(set(map(symbol_of, rows))))

    prepare.step("With expression", len({probe for own in genes.values() for probe in own}), len(genes))
    clusters = None if annotation is None else cluster_probes(betas[TUMOURS], genes)
    if clusters:
        betas = {kind: clusters.average(matrix) for kind, matrix in betas.items()}
        step("Probe clusters", clusters.names)
    tumours, normals = betas[TUMOURS], betas.get(NORMALS)
    columns = expression_columns(tumours, levels, prepare.patient_of)
    drivers = find_drivers(tumours, normals, levels, expression_column=columns)
    step("Expression falls with methylation", drivers.filter.filter("passed")["gene"].to_list())
    step("Drivers", drivers.dm_values.features)

    from slideomics.report.drivers import driver_section
    from slideomics.report.methylmix import methylmix_page

    steps = _steps(prepare.steps)
    leading = driver_section(drivers, tumours, normals, levels, columns)
    page = methylmix_page(steps, leading, columns >= 0, normals, prepare.notes, prepare.caveats)
    dm_values, members = drivers.dm_values.to_frame("gene"), clusters.to_frame() if clusters else None
    result = MethylMix(dm_values, drivers.components, drivers.filter, steps, members, sorted(genes), page)
    write_results(folder, "methylmix", settings, _tables(result), page)
    return result


def _expressed(genes: dict[str, list[str]], expression: Matrix) -> dict[str, list[str]]:
    shared = {gene: genes[gene] for gene in expression.features if gene in genes}
    if not shared:
        raise InputError(
            f"the genes of the betas ({some(sorted(genes), 2)}) are not among those of {expression.source} "
            f"({some(expression.features, 2)}); both must be named by symbol"
        )
    return shared


def _steps(steps: list[tuple[str, int, int]]) -> pl.DataFrame:
    frame = pl.DataFrame(steps, ["step", "rows", "genes"], orient="row")
    return frame.with_columns(pl.col("rows", "genes").diff().name.suffix("_change"))


def _tables(result: MethylMix) -> dict[str, pl.DataFrame]:
    tested = pl.DataFrame({"gene": result.tested_genes})
    frames = (result.dm_values, result.components, result.filter, result.steps, result.probe_clusters, tested)
    return {name: frame for name, frame in zip(FILES, frames, strict=True) if frame is not None}
