"""The one cohort type: which patient, cohort and site each sample belongs to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from slideomics.cohort.ids import SOLID_TISSUE_NORMAL, Sample
from slideomics.cohort.patients import ORIGINS, identified, with_origin
from slideomics.errors import count, some
from slideomics.files.tables import Table


@dataclass(frozen=True)
class Cohort:
    samples: tuple[Sample, ...]
    notes: tuple[str, ...] = ()
    """What was left out on the way here, and why."""
    inference: str | None = None
    """How patients were told from the samples' names, if they were."""

    @classmethod
    def of(cls, ids: Iterable[str], samples_table: Table | None = None, *others: Table | None) -> "Cohort":
        """Learn who is who from --samples, failing that from other tables, and failing that from barcodes."""
        return cls(tuple(identified(ids, samples_table, *others)))

    @property
    def ids(self) -> list[str]:
        return [sample.id.text for sample in self.samples]

    def by_patient(self) -> dict[str, list[Sample]]:
        """Group the samples, in the order of the ids and not of the input."""
        patients: dict[str, list[Sample]] = {}
        for sample in sorted(self.samples, key=lambda sample: (sample.patient, sample.id.text)):
            patients.setdefault(sample.patient, []).append(sample)
        return patients

    def without(self, dropped: Sequence[Sample], noun: str, reason: str) -> "Cohort":
        """Leave samples out, with a note that counts and names them."""
        if not dropped:
            return self
        gone = set(dropped)
        note = f"Left out {count(len(dropped), noun)} {reason}: {some(s.id.text for s in dropped)}."
        return replace(
            self, samples=tuple(s for s in self.samples if s not in gone), notes=(*self.notes, note)
        )

    def primary_tumours(self, noun: str) -> "Cohort":
        """Keep what may stand for a patient: never a normal, recurrent or metastatic sample."""
        others = [sample for sample in self.samples if not sample.id.may_be_primary_tumour]
        return self.without(others, noun, "not from the primary tumour")

    def described_by(self, table: Table | None) -> "Cohort":
        """Take the cohorts and the sites from `table`, if none are known yet."""
        samples = list(self.samples)
        for field in ORIGINS:
            if table and not any(getattr(sample, field) for sample in samples):
                samples = with_origin(samples, table, field)
        return replace(self, samples=tuple(samples))

    def as_patients(self) -> "Cohort":
        """Take the ids for patients' own."""
        return replace(self, samples=tuple(replace(sample, patient_is_known=True) for sample in self.samples))

    def normals(self) -> "Cohort":
        """Keep what may be a normal. Where some come from solid tissue, blood is no match for them."""
        others = [s for s in self.samples if s.id.code is not None and not s.id.is_normal]
        cohort = self.without(others, "sample", "whose barcode is not a normal's")
        if not any(sample.id.code == SOLID_TISSUE_NORMAL for sample in cohort.samples):
            return cohort
        blood = [s for s in cohort.samples if s.id.code not in (None, SOLID_TISSUE_NORMAL)]
        return cohort.without(blood, "normal", "not from solid tissue")

    def tumour_slides(self, *, frozen: bool) -> "Cohort":
        """Keep the primary tumour's slides, and of a mix of preparations the diagnostic ones."""
        cohort = self.primary_tumours("slide")
        if frozen or not any(sample.id.is_frozen_slide is False for sample in cohort.samples):
            return cohort
        sections = [sample for sample in cohort.samples if sample.id.is_frozen_slide]
        return cohort.without(sections, "frozen section", "beside diagnostic slides (--frozen keeps them)")

    @property
    def caveat(self) -> str | None:
        """What a headline must say when the ids do not tell which samples share a patient."""
        unknown = sum(not sample.patient_is_known for sample in self.samples)
        if not unknown:
            return self.inference
        return (f"{self.inference} " if self.inference else "") + (
            f"No patient is known for {count(unknown, 'sample')}, so each was taken as its own "
            "patient; if some share one, say so in a column `patient` of --samples or the labels."
        )
