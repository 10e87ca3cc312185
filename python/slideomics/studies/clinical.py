"""The GDC's clinical files in; one row a patient out."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from slideomics.errors import InputError, count, some
from slideomics.files import PathLike
from slideomics.files.results import claim_file, write_record
from slideomics.files.tables import write_table
from slideomics.gdc.clinical.patients import LABELS, Findings, MxRule, merge_patients
from slideomics.gdc.clinical.records import read_records
from slideomics.gdc.clinical.sources import read_sources
from slideomics.progress import log
from slideomics.studies.options import Paths, check_choice, listed

_ENDINGS = (".tsv", ".parquet", ".csv", ".tsv.gz", ".csv.gz", ".txt")
_NEEDED = ("age", "sex", "t_stage", "n_stage", "m_stage", "positive_nodes", "follow_up_days")
_EVENTS_SHOWN = 3


@dataclass(frozen=True, eq=False)
class ClinicalTable:
    patients: pl.DataFrame
    unclassified: dict[str, int]
    """How many patients had each event that is not known to be distant or not."""
    notes: list[str]


def clinical(
    files: Paths,
    /,
    *,
    out: PathLike,
    min_follow_up_days: int = 730,
    mx: MxRule = "follow-up",
    overwrite: bool = False,
) -> ClinicalTable:
    """Merge the GDC's clinical files into one row a patient, with labels of distant metastasis.

    Parameters
    ----------
    files
        The portal's clinical archive or its tables, BCR biotab or BCR XML files, or folders of these.
    out
        The table to write, a .tsv, .csv or .parquet file.
    min_follow_up_days
        How long a patient must be followed with no distant event to be labelled 0.
    mx
        With MX or no M stage, `follow-up` lets that follow-up give a 0, and `unknown` leaves the label empty.
    overwrite
        Replace an earlier table.
    """
    settings = dict(locals())
    check_choice("--mx", mx, MxRule)
    if min_follow_up_days < 0:
        raise InputError(f"--min-follow-up-days cannot be negative, and is {min_follow_up_days}")
    out = claim_file(out, _ENDINGS, overwrite=overwrite)
    paths = [Path(path) for path in listed(files)]
    passed_over: list[str] = []
    read, records = list[str](), []
    for source in read_sources(paths, passed_over):
        if out.resolve() in (Path(file).resolve() for file in source.files):
            raise InputError(f"{out} is one of the inputs; use another --out")
        read += source.files
        records += read_records(source)
    if not records:
        raise InputError(
            f"found no clinical rows in {some(paths) or 'no path'}. Give the portal's clinical.tsv or its "
            "tar.gz, or BCR biotab or XML files, with their own column names. Files of treatments, samples "
            "and other malignancies (OMF) are not read"
        )
    if passed_over:
        log.info(
            "passed over %s with no field to read: %s", count(len(passed_over), "file"), some(passed_over)
        )

    patients, findings = merge_patients(records, min_follow_up_days, mx)
    unclassified = dict(sorted(findings.unclassified.items(), key=lambda item: (-item[1], item[0])))
    result = ClinicalTable(patients, unclassified, _notes(patients, findings, unclassified))
    for note in result.notes:
        log.warning("%s", note)
    write_table(patients, out)
    write_record(out, "clinical", settings, files=read, notes=result.notes, unclassified_events=unclassified)
    log.info("wrote %s: %s from %s", out, count(len(patients), "patient"), count(len(read), "file"))
    for name in LABELS:
        label = patients[name]
        log.info(
            "%s", f"{name}: {label.sum():,} yes, {(label == 0).sum():,} no, {label.null_count():,} unknown"
        )
    log.info(
        "distant_metastasis is 0 after %s of follow-up with no distant event, %s",
        count(min_follow_up_days, "day"),
        "for M0 and MX alike" if mx == "follow-up" else "for M0 only",
    )
    return result


def _notes(patients: pl.DataFrame, findings: Findings, unclassified: dict[str, int]) -> list[str]:
    notes = []
    if names := findings.without_events:
        # A few patients are missing from any follow-up table; most of a cohort, only if the table is.
        shares = patients.group_by("cohort").agg(share=pl.col("patient").is_in(names).mean())["share"]
        remedy = ". Add follow_up.tsv, the biotab follow_up and nte files, or the XML files"
        notes.append(
            f"the files hold no follow-up events for {len(names):,} of {count(len(patients), 'patient')} "
            f"({some(names, 2)}), who cannot be labelled 0 without "
            f"them{remedy if (shares > 0.5).any() else ''}"
        )
    if names := findings.without_visits:
        notes.append(
            f"the files hold no follow-up forms for {some(names)}, so a 0 holds only up to enrolment and "
            "later events are missed. Add the biotab follow_up files"
        )
    if unclassified:
        wordings = some(
            (f"{text!r} ({count(n, 'patient')})" for text, n in unclassified.items()), _EVENTS_SHOWN
        )
        notes.append(
            "could not tell whether these events were distant, so they leave later_distant_event unknown: "
            f"{wordings}{'; the run record lists them all' if len(unclassified) > _EVENTS_SHOWN else ''}"
        )
    if names := findings.without_primary:
        notes.append(
            f"no primary diagnosis, and so no stages, for {count(len(names), 'patient')}: {some(names)}"
        )
    if names := findings.disagreements:
        notes.append(
            f"rows disagree on {count(len(names), 'value')}; kept the newest layout's, and then the highest: "
            f"{some(names)}"
        )
    if empty := [name for name in _NEEDED if patients[name].null_count() == len(patients)]:
        notes.append(f"the files give no {', '.join(empty)} for any patient")
    return notes
