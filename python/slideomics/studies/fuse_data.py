"""Bring the modalities of `fuse` together, with a row for each patient who has them all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from slideomics.cohort.cohort import Cohort
from slideomics.cohort.columns import Column
from slideomics.cohort.ids import loose_key
from slideomics.errors import InputError
from slideomics.expression.training_scale import TrainingScale
from slideomics.files.tables import Table
from slideomics.models.gene_lists import normalised_counts
from slideomics.models.modalities import Modalities
from slideomics.models.patients import Patient, as_array
from slideomics.models.sources import SlideSource
from slideomics.studies.feature_tables import cohort_of
from slideomics.studies.fuse_inputs import Expression, clinical_values, shared_patients
from slideomics.studies.options import MatrixSource
from slideomics.studies.slide_inputs import read_slides


@dataclass(frozen=True, eq=False)
class Sources:
    cohort: Cohort
    """One sample of each patient."""
    tpm: Expression | None
    counts: Expression | None
    slides: Mapping[str, Patient]
    slide_source: SlideSource | None
    slide_cohort: Cohort | None
    clinical: Table | None

    @classmethod
    def read(
        cls,
        tpm: MatrixSource | None,
        counts: MatrixSource | None,
        files: Mapping[str, Path],
        scales: Mapping[str, float],
        clinical: Table | None,
        samples: Table | None,
        labels: Table | None,
        *,
        frozen: bool,
        trained: TrainingScale | None = None,
    ) -> "Sources":
        logged = None if tpm is None else Expression.read(tpm, samples, labels, counts=False, trained=trained)
        raw = None if counts is None else Expression.read(counts, samples, labels, counts=True)
        cohorts = {name: each.cohort for name, each in (("TPM", logged), ("Counts", raw)) if each}
        slides: dict[str, Patient] = {}
        source = None
        if files:
            tumours = Cohort.of(files, None, samples, labels).tumour_slides(frozen=frozen)
            cohorts["Slides"], slides, source = read_slides(tumours, files, scales)
        if not cohorts:
            if clinical is None:
                raise InputError("give at least one of --tpm, --counts, --features and --clinical")
            cohorts["Clinical"] = cohort_of([clinical], samples, labels)
        cohort = shared_patients(cohorts, clinical).described_by(clinical)
        slides = {loose_key(name): patient for name, patient in slides.items()}
        return cls(cohort, logged, raw, slides, source, cohorts.get("Slides"), clinical)

    @property
    def genes(self) -> list[str]:
        expression = self.tpm or self.counts
        return expression.matrix.features if expression else []

    def only(self, cohort: Cohort) -> "Sources":
        return replace(self, cohort=cohort)

    def every_sample(self) -> Cohort:
        """Return the samples of all modalities of the cohort's patients."""
        patients = {loose_key(sample.patient): sample.patient for sample in self.cohort.samples}
        cohorts = [
            self.tpm and self.tpm.cohort,
            self.counts and self.counts.cohort,
            self.slide_cohort,
            self.cohort,
        ]
        samples = (s for each in cohorts if each for s in each.samples if loose_key(s.patient) in patients)
        return Cohort(
            tuple({s.id: replace(s, patient=patients[loose_key(s.patient)]) for s in samples}.values())
        )

    def modalities(self, columns: Sequence[Column]) -> Modalities:
        samples = self.cohort.samples
        patients = [sample.patient for sample in samples]
        counts = self.counts.of(patients) if self.counts else None
        return Modalities(
            np.array([sample.cohort or "" for sample in samples]),
            self.tpm.of(patients) if self.tpm else None if counts is None else normalised_counts(counts),
            counts,
            as_array([self.slides[loose_key(patient)] for patient in patients]) if self.slides else None,
            clinical_values(self.clinical, columns, samples) if self.clinical else None,
        )
