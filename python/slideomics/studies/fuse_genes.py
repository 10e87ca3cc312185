"""What `fuse` says of the genes: the lists, their stability and overlaps, and how well they predict."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import combinations, product
from typing import Any, get_args

import polars as pl

from slideomics.evaluation.loop import Validation
from slideomics.evaluation.metrics import bootstrap_aurocs, metrics_table
from slideomics.evaluation.protocol import Estimator, Outcomes, Shared
from slideomics.expression.enrichment import GeneSets, holds_any
from slideomics.expression.ranking import LISTED_GENES, Ranking
from slideomics.models.fusion import FusionSteps
from slideomics.models.gene_lists import (
    LENGTHS,
    SWEPT,
    CohortLearner,
    ListKind,
    ListLearner,
    rank_by_deseq,
    rank_each_cohort,
)
from slideomics.models.modalities import Modalities
from slideomics.progress import log
from slideomics.report.fusion_genes import GeneFindings
from slideomics.studies.enrich import terms_of_lists

FOREST, DESEQ = "forest", "deseq2"
_FIGURES = ("n", "n_positive", "auroc", "auroc_sd", "auroc_low", "auroc_high", "accuracy", "f1")


class GeneStudy:
    def __init__(self, steps: FusionSteps, names: Mapping[str, Sequence[str]], *, pooled: bool) -> None:
        """`names` holds the genes of the matrix that each selector ranks."""
        self.steps, self.names = steps, names
        self.rankings = {FOREST: steps.ranking, DESEQ: Shared(rank_by_deseq)}
        self.of_cohorts = Shared(partial(rank_each_cohort, steps)) if pooled else None
        self.swept = {f"{s} {n} {c}": (s, n, c) for s, n, c in product(names, LENGTHS, SWEPT)}

    def learners(self) -> dict[str, Estimator[Modalities, Any]]:
        """Validate these together with the fusion models, so that each fold's genes are ranked once."""
        learners: dict[str, Estimator[Modalities, Any]] = {
            name: ListLearner(self.rankings[selector], selector == DESEQ, length, classifier)
            for name, (selector, length, classifier) in self.swept.items()
        }
        if self.of_cohorts:
            learners |= {
                kind: CohortLearner(self.steps, self.of_cohorts, kind) for kind in get_args(ListKind)
            }
        return learners

    def findings(
        self,
        results: Mapping[str, Validation[Any]],
        data: Modalities,
        outcomes: Outcomes,
        seed: int,
        sets: Mapping[str, list[str]] | None,
    ) -> GeneFindings:
        final = {selector: self.rankings[selector].fit(data, outcomes, seed) for selector in self.names}
        tables = []
        for selector, ranking in final.items():
            folds = results[f"{selector} 1 svm"].fitted
            times = Counter(
                gene for fold in folds for gene in fold.ranking.genes[: self.steps.genes].tolist()
            )
            chosen = [times[gene] for gene in ranking.genes[:LISTED_GENES].tolist()]
            tables.append(self._listed(selector, ranking).with_columns(folds_chosen=pl.Series(chosen)))
        own = self.of_cohorts.fit(data, outcomes, seed) if self.of_cohorts else {}
        of_cohorts = [
            self._listed(FOREST, ranking).with_columns(cohort=pl.lit(name)) for name, ranking in own.items()
        ]
        lists = {
            name: table["gene"].to_list()
            for name, table in zip([*final, *own], [*tables, *of_cohorts], strict=True)
        }
        tested = [self.names[FOREST][gene] for gene in final[FOREST].genes]
        classes = GeneSets(sets, tested) if sets and holds_any(sets, tested) else None
        if sets and not classes:
            log.warning("No gene of --gene-sets passed the filters, so there is no enrichment.tsv")
        sweep = pl.DataFrame(list(self.swept.values()), ["selector", "genes", "classifier"], orient="row")
        return GeneFindings(
            pl.concat(tables, how="diagonal"),
            sweep.hstack(_figures([results[name] for name in self.swept], seed)),
            _overlaps(lists),
            pl.concat(of_cohorts) if own else None,
            _each_cancer(results, list(own), seed) if own else None,
            {name: classes.test(genes) for name, genes in lists.items() if classes},
            self.steps.genes,
            len(results[f"{FOREST} 1 svm"].fitted),
        )

    def _listed(self, selector: str, ranking: Ranking) -> pl.DataFrame:
        genes = [self.names[selector][gene] for gene in ranking.genes[:LISTED_GENES]]
        support = {name: values[:LISTED_GENES] for name, values in ranking.support.items()}
        return pl.DataFrame(
            {"gene": genes, "selector": selector, "rank": range(1, len(genes) + 1), **support}
        ).fill_nan(None)


def gene_tables(found: GeneFindings) -> dict[str, pl.DataFrame]:
    """Return the findings that have rows, by the name of their file."""
    tables = {
        "genes.tsv": found.genes,
        "sweep.tsv": found.sweep,
        "overlaps.tsv": found.overlaps,
        "cohort_genes.tsv": found.cohort_genes,
        "cohort_metrics.tsv": found.cohort_metrics,
        "enrichment.tsv": terms_of_lists(found.classes, "list") if found.classes else None,
    }
    return {name: table for name, table in tables.items() if table is not None and len(table)}


def _figures(results: Sequence[Validation[Any]], seed: int) -> pl.DataFrame:
    return metrics_table(results, bootstrap_aurocs(results, seed)).select(_FIGURES)


def _each_cancer(results: Mapping[str, Validation[Any]], cohorts: Sequence[str], seed: int) -> pl.DataFrame:
    kinds = get_args(ListKind)
    return pl.concat(
        pl.DataFrame({"cohort": name, "list": kinds}).hstack(
            _figures([results[kind].where(results[kind].outcomes.cohorts == name) for kind in kinds], seed)
        )
        for name in cohorts
    )


def _overlaps(lists: Mapping[str, Sequence[str]]) -> pl.DataFrame:
    pairs = [(a, b, sorted({*lists[a]} & {*lists[b]})) for a, b in combinations(lists, 2)]
    schema = {"list": pl.String, "other": pl.String, "shared": pl.Int64, "genes": pl.String}
    return pl.DataFrame([(a, b, len(genes), ";".join(genes)) for a, b, genes in pairs], schema, orient="row")
