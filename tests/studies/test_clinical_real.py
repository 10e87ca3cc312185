"""Every real clinical file, against its raw rows as the standard library reads them."""

import csv
import gzip
import re
import tarfile

import pytest

from slideomics import InputError
from slideomics.studies.clinical import clinical

BIOTAB = "nationwidechildrens.org_clinical_{}.txt"


@pytest.fixture
def run(tmp_path):
    def patients(files):
        table = clinical(files, out=tmp_path / "out.tsv", overwrite=True).patients
        return {row["patient"]: row for row in table.to_dicts()}

    return patients


def raw(content, biotab=False):
    rows = list(csv.reader(content.decode("latin-1").splitlines(), delimiter="\t"))
    header, body = (rows[1], rows[3:]) if biotab else (rows[0], rows[1:])
    # Of columns with one name, the first.
    return [dict(reversed(list(zip(header, row, strict=True)))) for row in body]


def number(*cells):
    return next((int(float(cell)) for cell in cells if re.fullmatch(r"-?[\d.]+", cell or "")), None)


def check_stages(row, cells, pathologic, clinical):
    for letter in "tnm":
        texts = [cells.get(name, "") for name in (pathologic(letter), clinical(letter))]
        stages = [0 if t == "Tis" else int(t[1]) for t in texts if re.match(r"[TNM]\d|Tis", t)]
        expected = max(stages, default=None) if letter == "m" else next(iter(stages), None)
        assert row[f"{letter}_stage"] == expected, row


def check_portal(table, rows):
    key = next(
        name for name in ("cases.submitter_id", "case_submitter_id", "submitter_id") if number_of(rows, name)
    )
    assert set(table) == {cells[key] for cells in rows}
    for cells in rows:
        row = table[cells[key]]
        cells = {name.rpartition(".")[2]: cell for name, cell in cells.items()}
        if cells.get("diagnosis_is_primary_disease") == "false":
            continue
        check_stages(row, cells, "ajcc_pathologic_{}".format, "ajcc_clinical_{}".format)
        age = number(cells["age_at_diagnosis"])
        assert row["age"] == (number(cells.get("age_at_index")) if age is None else age * 4 // 1461)
        assert row["sex"] == (None if cells["gender"] == "not reported" else cells["gender"])
        assert row["cohort"] == cells["project_id"]
        for name in ("days_to_death", "days_to_last_follow_up"):
            assert (row["follow_up_days"] or 0) >= (number(cells[name]) or 0)


def number_of(rows, column):
    return sum(row.get(column, "").startswith("TCGA") for row in rows)


@pytest.mark.parametrize(
    ("folder", "patients", "m1"),
    [("kirc_2018", 537, 0), ("kidney_2020", 43, 7), ("cesc_2020", 304, 10), ("blca_2025", 412, 11)],
)
def test_portal_tables(data, run, folder, patients, m1):
    (path,) = (data / "gdc/metadata" / folder).glob("clinical.tsv*")
    table = run(path.parent)
    check_portal(
        table, raw(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())
    )
    assert (len(table), sum(row["m1_at_diagnosis"] == 1 for row in table.values())) == (patients, m1)
    assert all(row["distant_metastasis"] != 0 for row in table.values())


def test_portal_archive(data, run):
    path = data / "gdc/metadata/read_2025.tar.gz"
    with tarfile.open(path) as archive:
        rows = {member.name: raw(archive.extractfile(member).read()) for member in archive}
    table = run(path)
    check_portal(table, rows["clinical.tsv"])
    for cells in rows["pathology_detail.tsv"]:
        nodes = number(cells["pathology_details.lymph_nodes_positive"])
        assert table[cells["cases.submitter_id"]]["positive_nodes"] == nodes
    for patient, row in table.items():
        visits = [cells for cells in rows["follow_up.tsv"] if cells["cases.submitter_id"] == patient]
        kinds = {cells["follow_ups.progression_or_recurrence_type"] for cells in visits}
        assert (row["later_distant_event"] == 1) == ("Distant" in kinds)
        if row["later_distant_event"] == 0:
            assert kinds <= {"'--", "Locoregional"}
            assert max(number(cells["follow_ups.days_to_follow_up"]) or 0 for cells in visits) >= 730
    assert {row["distant_metastasis"] for row in table.values()} == {0, 1, None}


@pytest.mark.parametrize("cohort", ["acc", "blca", "hnsc", "kirc", "lihc"])
def test_biotab_patients(data, run, cohort):
    path = data / "gdc/biotab" / BIOTAB.format(f"patient_{cohort}")
    table, rows = run(path), raw(path.read_bytes(), biotab=True)
    assert len(table) == len(rows)
    for cells in rows:
        row = table[cells["bcr_patient_barcode"]]
        check_stages(row, cells, lambda x: f"pathologic_{x.upper()}", lambda x: f"clinical_{x.upper()}")
        assert (row["cohort"], row["sex"]) == (f"TCGA-{cohort.upper()}", cells["gender"].lower())
        assert row["age"] == number(cells["age_at_initial_pathologic_diagnosis"])
        nodes = (cells.get(f"number_of_lymphnodes_positive{by}") for by in ("_by_he", ""))
        assert row["positive_nodes"] == number(*nodes)
        days = [number(cells[name]) for name in ("days_to_death", "days_to_last_followup")]
        assert row["follow_up_days"] == max((d for d in days if d is not None and d >= 0), default=None)
        assert row["later_distant_event"] is None


def test_biotab_events(data, run):
    table = run(list((data / "gdc/biotab").glob("*_lihc.txt")))
    events = [
        row for path in (data / "gdc/biotab").glob("*nte_lihc.txt") for row in raw(path.read_bytes(), True)
    ]
    outside = [cells for cells in events if cells["new_neoplasm_event_type"] == "Extrahepatic Recurrence"]
    for cells in outside:
        far = cells["new_neoplasm_event_occurrence_anatomic_site"] in ("Lung", "Bone", "Brain")
        assert table[cells["bcr_patient_barcode"]]["later_distant_event"] in ((1,) if far else (1, None))
    distant = {patient for patient, row in table.items() if row["later_distant_event"] == 1}
    assert distant <= {cells["bcr_patient_barcode"] for cells in outside}
    for cells in raw((data / "gdc/biotab" / BIOTAB.format("follow_up_v4.0_lihc")).read_bytes(), True):
        days = number(cells["days_to_death"], cells["days_to_last_followup"]) or 0
        assert (table[cells["bcr_patient_barcode"]]["follow_up_days"] or 0) >= days
    free = [row["follow_up_days"] for row in table.values() if row["distant_metastasis"] == 0]
    assert min(free) >= 730


def test_xml(data, run):
    assert [tuple(row.values())[:12] for row in run(data / "gdc/xml").values()] == [
        ("TCGA-2V-A95S", "TCGA-LIHC", None, "male", 2, None, None, None, None, None, None, None),
        ("TCGA-2Y-A9GS", "TCGA-LIHC", 58, "male", 2, None, None, None, 724, None, 1, 1),
        ("TCGA-2Y-A9GT", "TCGA-LIHC", 51, "male", 1, None, None, None, 1624, None, 0, 0),
        ("TCGA-HJ-7597", "TCGA-STAD", 71, "female", 2, 0, None, 0, 805, None, 1, 1),
        ("TCGA-IN-7806", "TCGA-STAD", 50, "male", 3, 1, 0, 2, 1106, 0, 0, 0),
    ]
    with pytest.raises(InputError, match="other malignancies"):
        run(list((data / "gdc/xml").glob("*omf*")))


def test_a_table_of_events_without_the_follow_up_forms_is_named(data, tmp_path):
    files = [data / "gdc/biotab" / BIOTAB.format(name) for name in ("patient_lihc", "nte_lihc")]
    assert "no follow-up forms for TCGA-LIHC" in clinical(files, out=tmp_path / "some.tsv").notes[0]
    notes = clinical(list(files[0].parent.glob("*_lihc.txt")), out=tmp_path / "all.tsv").notes
    assert not any("follow-up forms" in note for note in notes)


def test_a_xena_matrix_is_refused_by_its_layout(data, tmp_path):
    with pytest.raises(InputError, match="from Xena"):
        clinical(data / "other" / "UCEC_clinicalMatrix", out=tmp_path / "c.tsv")


def test_notes_are_short_and_ask_only_for_files_that_are_missing(data, tmp_path):
    result = clinical(data / "gdc" / "metadata" / "read_2025.tar.gz", out=tmp_path / "c.tsv")
    without_events, unclassified = result.notes
    assert "for 1 of 167" in without_events
    assert "Add" not in without_events
    assert len(result.unclassified) == 4
    assert unclassified.endswith("and 1 more; the run record lists them all")
