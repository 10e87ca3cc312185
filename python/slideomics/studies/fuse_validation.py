"""Validate the fusion models and the gene lists on the same splits, and fit the model that is saved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from slideomics.cohort.columns import Column
from slideomics.cohort.labels import Target
from slideomics.evaluation.evidence import Design, Evidence, weigh
from slideomics.evaluation.folds import Split
from slideomics.evaluation.loop import cross_validate
from slideomics.evaluation.protocol import Outcomes
from slideomics.expression.training_scale import TrainingScale
from slideomics.models.fusion import (
    PUBLISHED_COST,
    FusionLearner,
    FusionModel,
    FusionSteps,
    linear_svm,
    model_name,
)
from slideomics.models.modalities import GENES, Modalities
from slideomics.models.trained import Question, TrainingSet
from slideomics.report.fusion_genes import GeneFindings
from slideomics.studies.covariates import Covariates, baseline
from slideomics.studies.fuse_data import Sources
from slideomics.studies.fuse_genes import DESEQ, FOREST, GeneStudy

AS_PUBLISHED = "as published (leaky)"


@dataclass(frozen=True, eq=False)
class FusionTrial:
    sources: Sources
    columns: list[Column]
    target: Target
    outcomes: Outcomes
    steps: FusionSteps
    design: Design

    @cached_property
    def data(self) -> Modalities:
        return self.sources.modalities(self.columns)

    def validate(
        self,
        splits: Sequence[Split],
        covariates: Covariates,
        sets: Mapping[str, list[str]] | None,
        *,
        deseq: bool,
    ) -> tuple[Evidence, GeneFindings | None]:
        name, seed, sources = self.target.name, self.design.seed, self.sources
        values = covariates.values(sources.cohort.samples, name, self.outcomes.labels)
        fusions = self.steps.learners(self.data.given)
        genes = self._gene_study(deseq) if sources.genes else None
        learners: dict[str, Any] = {**fusions, **(genes.learners() if genes else {})}
        results = {r.model: r for r in cross_validate(name, self.data, self.outcomes, learners, splits, seed)}
        again = self.design.validator(name, self.data, next(iter(fusions.values())))
        compared = [*map(results.__getitem__, fusions), *baseline(name, values, self.outcomes, splits, seed)]
        evidence = weigh(compared, self.outcomes, self.design, again)
        return evidence, genes.findings(results, self.data, self.outcomes, seed, sets) if genes else None

    def final_model(self, evidence: Evidence) -> FusionModel:
        """Fit the primary model on all patients."""
        data, sources = self.data, self.sources
        fusion = FusionLearner(self.steps, data.given).fit(data, self.outcomes, self.design.seed)
        training = TrainingSet.of(
            sources.every_sample(), fusion.columns(data), self.outcomes.patients.tolist()
        )
        taken = [gene for view in fusion.views if view.columns is not None for gene in view.columns]
        genes, scale = [sources.genes[gene] for gene in taken], None
        if sources.tpm and sources.tpm.scale and data.genes is not None:
            scale = TrainingScale.of(sources.tpm.scale, genes, data.genes[:, taken])
        views = [
            replace(v, columns=np.arange(len(genes))) if v.modality == GENES else v for v in fusion.views
        ]
        return FusionModel(
            model_name(data.given),
            Question.of(self.target, evidence),
            replace(fusion, views=views),
            training,
            genes,
            len(sources.genes) if sources.counts and not sources.tpm else None,
            sources.slide_source,
            self.columns,
            scale,
        )

    def as_published(self, splits: Sequence[Split]) -> Evidence:
        """Validate the primary model with the genes that all patients chose, test patients included."""
        steps, seed = self.steps, self.design.seed
        leaky = FusionSteps(
            steps.forests, steps.genes, steps.criterion, steps.ranking.fit(self.data, self.outcomes, seed)
        )
        learners = {
            AS_PUBLISHED: FusionLearner(leaky, self.data.given, partial(linear_svm, cost=PUBLISHED_COST))
        }
        results = cross_validate(self.target.name, self.data, self.outcomes, learners, splits, seed)
        evidence = weigh(results, self.outcomes, self.design)
        return replace(evidence, metrics=evidence.metrics.with_columns(primary=False))

    def _gene_study(self, deseq: bool) -> GeneStudy:
        names = {FOREST: self.sources.genes}
        if deseq and self.sources.counts:
            names[DESEQ] = self.sources.counts.matrix.features
        return GeneStudy(self.steps, names, pooled=len({*self.outcomes.cohorts} - {""}) > 1)
