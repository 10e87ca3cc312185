"""A gene list and gene sets in; the enriched terms out."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

from slideomics.errors import InputError, some
from slideomics.expression.enrichment import ENRICHR_BACKGROUND, Enrichment, GeneSets
from slideomics.files import PathLike, names
from slideomics.files.atomic import atomic
from slideomics.files.lists import read_gene_sets, read_list
from slideomics.files.results import claim_file
from slideomics.files.tables import Table, write_table
from slideomics.progress import log
from slideomics.studies.options import Background, ListSource


def enrich(
    gene_list: ListSource,
    /,
    *,
    gene_sets: PathLike,
    out: PathLike,
    background: Background = ENRICHR_BACKGROUND,
    overwrite: bool = False,
) -> Enrichment:
    """Test a gene list against gene sets, with Enrichr's statistics. Nothing leaves this machine.

    Parameters
    ----------
    gene_list
        Gene symbols, one a line, or a table with a gene column.
    gene_sets
        A GMT file, such as MSigDB's Hallmark sets.
    out
        The table to write. Its figure goes beside it, as a PNG of the same name.
    background
        How many genes the list was drawn from or, better, a file that lists them.
    overwrite
        Replace an earlier table and figure.
    """
    table = claim_file(out, overwrite=overwrite)
    figure = claim_file(
        table.with_name(f"{Path(table.name.removesuffix('.gz')).stem}.png"), overwrite=overwrite
    )
    result = load_gene_sets(gene_sets, background).test(read_list(gene_list, names.GENE, _warn_of_groups))
    if result.terms.is_empty():
        raise InputError(
            f"no listed gene ({some(result.unmatched + result.outside)}) is in a set of {gene_sets}; "
            "give the list, the sets and any background as the same kind of id, usually gene symbols"
        )

    from slideomics.report.enrichment import terms_figure

    with atomic(figure) as partial:
        partial.write_bytes(terms_figure(result))
        write_table(terms_table(result), table)
    log.info("%s\nSee %s and %s", result.summary(), table, figure)
    return result


def _warn_of_groups(table: Table) -> None:
    column = table.column("group", "cluster", "module")
    if column and (number := table.frame[column].drop_nulls().n_unique()) > 1:
        log.warning(
            "%s: pooling the %d groups in its column %r into one list. To test each group, give a list "
            "of each, or run groups with --gene-sets",
            *(table.source, number, column),
        )


def load_gene_sets(gene_sets: PathLike, background: Background) -> GeneSets:
    """Read what the options --gene-sets and --background name."""
    genes = background if isinstance(background, int) else read_list(background, names.GENE)
    return GeneSets(read_gene_sets(gene_sets), genes)


def terms_table(result: Enrichment) -> pl.DataFrame:
    """Return the terms with the sizes that they were tested at."""
    return result.terms.with_columns(list_size=result.genes, background=result.background)


def terms_of_lists(results: Mapping[str, Enrichment], column: str) -> pl.DataFrame:
    """Stack the terms of several lists, with each list's name in `column`."""
    return pl.concat(
        terms_table(r).select(pl.lit(name).alias(column), pl.all()) for name, r in results.items()
    )
