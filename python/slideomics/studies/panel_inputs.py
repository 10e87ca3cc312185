"""Which samples and which sites take part in `panel`."""

from dataclasses import dataclass, replace

import polars as pl

from slideomics.cohort.cohort import Cohort
from slideomics.cohort.joins import rows_of_samples
from slideomics.cohort.labels import FEW_CLASSES, Target, read_targets, tissue_column
from slideomics.cohort.pairs import paired_by_title
from slideomics.errors import InputError, count, some
from slideomics.files import PathLike, names
from slideomics.files.lists import read_list
from slideomics.files.tables import Table
from slideomics.gdc.probes import site_ids
from slideomics.methylation.annotation import read_annotation, read_excluded
from slideomics.progress import log
from slideomics.studies.options import TableSource

_SEX_CHROMOSOMES = ["CHRX", "CHRY", "CHR23", "CHR24"]


def labelled_samples(
    ids: list[str],
    labels: Table | None,
    samples: Table | None,
    series: Table | None,
    target: str | None,
    positive: list[str],
) -> tuple[Cohort, Target]:
    """Return the samples that have a label, in order of patient, and their labels.

    `series` is the table of a GEO series matrix, which gives whatever the others do not.
    """
    tables = [table for table in (labels, series) if table]
    cohort = Cohort.of(sorted(ids), samples, *(table.without(*filter(None, [target])) for table in tables))
    if tables:
        chosen = _by_table(cohort, tables[0], target, positive, any_kind=bool(labels))
        reason = f"with no label in {tables[0].source}"
    elif target or positive:
        raise InputError("--target and --positive choose from a table; give it with --labels")
    else:
        chosen = _by_barcode(cohort)
        reason = "whose barcode is neither a primary tumour's nor a matching normal's"
    cohort = cohort.without([s for s in cohort.samples if s.id.text not in chosen.labels], "sample", reason)
    tumours = (s for s in cohort.samples if s.id.code and s.id.may_be_primary_tumour)
    if len({chosen.labels[s.id.text] for s in tumours}) == 2:
        # The classes are kinds of tumour, which tables of samples repeat on the rows of a patient's normals.
        cohort = cohort.primary_tumours("sample")
    cohort = paired_by_title(cohort, tables)
    return replace(cohort, samples=tuple(s for group in cohort.by_patient().values() for s in group)), chosen


def _by_barcode(cohort: Cohort) -> Target:
    tumours, normals = (
        [sample.id.text for sample in kind.samples if sample.id.code is not None]
        for kind in (cohort.primary_tumours("sample"), cohort.normals())
    )
    if not tumours or not normals:
        raise InputError(
            f"TCGA barcodes mark {count(len(tumours), 'tumour')} and {count(len(normals), 'normal')} among "
            f"the samples ({some(cohort.ids, 2)}); give each sample's class in a table, with --labels"
        )
    log.info("By barcode: tumour is positive, normal is negative")
    return Target("tumour", "tumour", "normal", dict.fromkeys(tumours, 1) | dict.fromkeys(normals, 0))


def _by_table(
    cohort: Cohort, table: Table, target: str | None, positive: list[str], *, any_kind: bool
) -> Target:
    """Unless `any_kind` of classes will do, a column that was not asked for must tell tumour from normal."""
    rows = rows_of_samples(table, cohort.samples)
    if not rows:
        raise InputError(
            f"no id in {table.source} ({some(table.frame.to_series(), 2)}) matches a sample "
            f"({some(cohort.ids, 2)}); it needs a column `sample` with the matrix's ids"
        )
    if not (target or positive or any_kind):
        target = tissue_column(table)
        if target is None:
            few = [column.name for column in table.frame if 1 < column.drop_nulls().n_unique() <= FEW_CLASSES]
            raise InputError(
                f"no column of {table.source} plainly tells tumour from normal; name one with --target "
                f"({some(few, 8) or 'none has few values'}) and its class with --positive, or give --labels"
            )
    first, *others = read_targets(table, rows, [target] if target else [], positive)
    if any(other.labels != first.labels for other in others):
        columns = some(each.name for each in (first, *others))
        raise InputError(f"{table.source} has several two-class columns ({columns}); name one with --target")
    return first


@dataclass(frozen=True, eq=False)
class SiteRules:
    annotation: pl.DataFrame | None
    excluded: list[str]
    allowed: list[str] | None

    @classmethod
    def read(
        cls, annotation: TableSource | None, excluded: PathLike | None, sites: PathLike | None
    ) -> "SiteRules":
        allowed = None if sites is None else pl.Series(read_list(sites, (*names.PROBE, "name")))
        return cls(
            None if annotation is None else read_annotation(annotation),
            [] if excluded is None else read_excluded(excluded),
            None if allowed is None else site_ids(allowed).to_list(),
        )

    @property
    def has_locations(self) -> bool:
        return self.annotation is not None and self.annotation["chromosome"].count() > 0

    def apply(self, probes: list[str]) -> tuple[pl.DataFrame, list[str]]:
        """Return each probe's `gene`, `chromosome`, `position` and `usable`, and what each rule dropped."""
        sites, probe = pl.DataFrame({"probe": probes}), pl.col("probe")
        rules = {"that read a genotype (rs)": probe.str.contains(r"^rs\d+$")}
        if self.annotation is None:
            text = pl.lit(None, pl.String)
            sites = sites.with_columns(gene=text, chromosome=text, position=pl.lit(None, pl.Int64))
        else:
            sites = sites.join(self.annotation, "probe", "left", maintain_order="left")
            if self.has_locations:
                rules["with no location in the annotation"] = pl.col("chromosome").is_null()
                rules["on a sex chromosome"] = pl.col("chromosome").str.to_uppercase().is_in(_SEX_CHROMOSOMES)
            rules["that the annotation masks"] = pl.col("masked")
        rules["named by --exclude-probes"] = probe.is_in(self.excluded)
        if self.allowed is not None:
            rules["not named by --sites"] = ~probe.is_in(self.allowed)
        usable, notes = pl.repeat(True, len(sites), eager=True), []
        for reason, rule in rules.items():
            dropped = usable & sites.select(rule.fill_null(False)).to_series()
            usable &= ~dropped
            if not usable.any():
                raise InputError(f"no site of the matrix ({some(probes, 2)}) is left without those {reason}")
            if dropped.any():
                notes.append(f"Left out {count(int(dropped.sum()), 'site')} {reason}.")
        return sites.select("probe", "gene", "chromosome", "position", usable=usable), notes
