"""Find a patient's tumour and normal by their titles, which is all that many GEO series give."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from slideomics.cohort.cohort import Cohort
from slideomics.cohort.joins import rows_of_samples
from slideomics.errors import count, some
from slideomics.files.tables import Table

MOST_SAMPLES_A_PATIENT = 6


def paired_by_title(cohort: Cohort, tables: Sequence[Table]) -> Cohort:
    """Give one patient to the few samples whose titles or ids hold the same numbers.

    "P12_HCC" and "P12_normal" are such a pair. Joining two strangers costs nothing; parting a pair leaks.
    """
    unknown = [sample for sample in cohort.samples if not sample.patient_is_known]
    titles = {sample.id.text: sample.id.text for sample in unknown}
    for table in tables:
        if column := table.column("title"):
            rows = rows_of_samples(table, unknown)
            titles |= {id: table.frame[found[0], column] or id for id, found in rows.items()}
    groups = defaultdict(list)
    for id, title in sorted(titles.items()):
        # Submitters add the array's own number in brackets.
        numbers = re.findall(r"\d+", re.sub(r"\[.*\]|\(.*\)|\d{8,}_R\d\dC\d\d", "", title))
        groups[tuple(map(int, numbers))].append(id)
    pairs = [ids for numbers, ids in groups.items() if numbers and 1 < len(ids) <= MOST_SAMPLES_A_PATIENT]
    if not pairs:
        return cohort
    patients = {id: ids[0] for ids in pairs for id in ids}
    samples = (
        replace(s, patient=patients[s.id.text], patient_is_known=True) if s.id.text in patients else s
        for s in cohort.samples
    )
    inference = (
        f"Samples with like names, such as {some(titles[id] for id in pairs[0])}, were taken as one "
        f"patient's ({count(len(pairs), 'patient')}); if the names mislead, say who is who with --samples."
    )
    return replace(cohort, samples=tuple(samples), inference=inference)
