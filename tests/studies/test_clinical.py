import gzip
import json
import random
import subprocess
import sys

import pytest

from clinical_files import Case, write_archive, write_biotab, write_plain, write_portal, write_rows, write_xml
from slideomics import InputError
from slideomics.cli import main
from slideomics.cohort.stages import stage_number
from slideomics.files.tables import read_table
from slideomics.gdc.clinical.events import Reach, classify
from slideomics.studies.clinical import clinical

LABELS = ["m1_at_diagnosis", "later_distant_event", "distant_metastasis"]
VALUES = [
    "patient",
    "cohort",
    "age",
    "sex",
    "t_stage",
    "n_stage",
    "m_stage",
    "positive_nodes",
    "follow_up_days",
]
LOCAL, DISTANT = ("Locoregional Recurrence", None, 200), ("Distant Metastasis", "Lung", 300)
STORIES = [
    ({"prior_cancer": True}, (0, 0, 0)),
    ({"age": 89, "sex": "male", "t": "T4b", "n": "N2", "nodes": 7, "days": 730}, (0, 0, 0)),
    ({"days": 729, "t": "TX", "n": None, "nodes": None}, (0, None, None)),
    ({"m": "M1a"}, (1, 0, 1)),
    ({"m": "MX"}, (None, 0, 0)),
    ({"m": "MX", "days": 100}, (None, None, None)),
    ({"events": (LOCAL, DISTANT), "days": 400}, (0, 1, 1)),
    ({"events": (LOCAL, ("Regional lymph node", None, 250), ("New Primary Tumor", "Lung", 9))}, (0, 0, 0)),
    ({"events": (("Biochemical", None, 200),)}, (0, None, None)),
    ({"events": (LOCAL, (None, None, 500))}, (0, None, None)),
    ({"events": (("Distant Metastasis", None, 0),), "m": "MX"}, (1, 0, 1)),
]
CASES = [Case(f"TCGA-AA-{i:04d}", **story) for i, (story, _) in enumerate(STORIES)]


@pytest.fixture
def run(tmp_path):
    return lambda files, **options: clinical(files, out=tmp_path / "out.tsv", overwrite=True, **options)


@pytest.mark.parametrize("write", [write_portal, write_biotab, write_xml])
def test_each_layout_gives_the_same_values_and_labels(run, tmp_path, write):
    write(tmp_path / "in", CASES)
    result = run(tmp_path / "in")
    assert result.patients.select(LABELS).rows() == [labels for _, labels in STORIES]
    assert result.patients.select(VALUES).rows()[:3] == [
        ("TCGA-AA-0000", "TCGA-BLCA", 60, "female", 2, 0, 0, 0, 1000),
        ("TCGA-AA-0001", "TCGA-BLCA", 89, "male", 4, 2, 0, 7, 730),
        ("TCGA-AA-0002", "TCGA-BLCA", 60, "female", None, None, 0, None, 729),
    ]
    assert result.unclassified == {"Biochemical": 1, "an event of no stated type": 1}
    assert result.patients["distant_metastasis_source"][3].lower().endswith("pathologic_m")
    assert result.patients["distant_metastasis_source"][6].endswith("type = Distant Metastasis (Lung)")


def test_the_length_of_follow_up_and_the_rule_for_mx_are_options(run, tmp_path):
    files = write_portal(tmp_path, CASES[:7])
    assert run(files, min_follow_up_days=100).patients["distant_metastasis"].to_list() == [
        0,
        0,
        0,
        1,
        0,
        0,
        1,
    ]
    assert run(files, mx="unknown").patients["distant_metastasis"].to_list() == [0, 0, None, 1, None, None, 1]
    for options in ({"mx": "no"}, {"min_follow_up_days": -1}):
        with pytest.raises(InputError, match=r"--m"):
            run(files, **options)


def test_files_without_events_show_nobody_free_of_them(run, tmp_path):
    for files in (
        write_plain(tmp_path / "plain.tsv", CASES),
        write_plain(tmp_path / "oldest.tsv", CASES, key="submitter_id"),
        write_portal(tmp_path, CASES)[0],
        write_portal(tmp_path / "visits only", CASES[:6]),
        write_biotab(tmp_path, CASES)[:2],
    ):
        result = run(files)
        assert result.patients["distant_metastasis"].drop_nulls().to_list() == [1]
        assert result.patients["age"].to_list()[:2] == [60, 89]
        assert "hold no follow-up events" in result.notes[0]
        assert "Add follow_up.tsv" in result.notes[0]


def test_events_speak_only_for_their_own_cohort_and_their_own_days(run, tmp_path):
    other = write_biotab(tmp_path, [Case("TCGA-BB-0001", cohort="HNSC")])
    later = write_plain(tmp_path / "clinical.tsv", [Case(CASES[2].patient, days=5000)])
    table = run([*write_biotab(tmp_path, CASES), *other, later]).patients
    assert table.select("follow_up_days", "distant_metastasis").rows()[2] == (5000, None)
    assert table["distant_metastasis"].gather([0, -1]).to_list() == [0, None]


def test_any_mix_in_any_order_gives_one_table(run, tmp_path):
    portal = write_portal(tmp_path / "portal", CASES)
    files = [*write_biotab(tmp_path, CASES), *write_xml(tmp_path, CASES)]
    for path in files[::2]:
        files.append(path.with_name(path.name + ".gz"))
        files[-1].write_bytes(gzip.compress(path.read_bytes()))
    files += [write_archive(tmp_path / name, portal) for name in ("a.tar", "clinical.cart.tar.gz")]
    files.append(write_plain(tmp_path / "old.tsv", [Case(CASES[0].patient, t="T3")]))
    result = run(files)
    assert result.patients.select(VALUES + LABELS).equals(run(portal).patients.select(VALUES + LABELS))
    assert any("pathologic_t of TCGA-AA-0000" in note for note in result.notes)
    for seed in range(3):
        random.Random(seed).shuffle(files)
        files = [path.rename(path.with_name(f"{i}.{path.name}")) for i, path in enumerate(files)]
        assert run(files).patients.equals(result.patients)


def test_further_diagnoses_are_events_and_never_the_primary(run, tmp_path):
    def diagnosis(patient, kind, organ, m=None):
        return {
            "cases.submitter_id": patient,
            "diagnoses.diagnosis_id": patient + kind,
            "diagnoses.classification_of_tumor": kind,
            "diagnoses.diagnosis_is_primary_disease": kind == "primary",
            "diagnoses.tissue_or_organ_of_origin": organ,
            "diagnoses.ajcc_clinical_m": m,
        }

    sites = {"a": "Bone, NOS", "b": "Lung, NOS", "c": "Lymph node, NOS"}
    rows = [diagnosis(name, "metastasis", site, "M1") for name, site in sites.items()]
    rows += [diagnosis("d", "recurrence", "Lung, NOS"), diagnosis("e", "Prior primary", "Liver", "M1")]
    rows += [diagnosis(name, "primary", "Upper lobe, lung", "M0") for name in "abcd"]
    result = run(write_rows(tmp_path / "clinical.tsv", rows, "'--"))
    assert result.patients.select(LABELS).rows() == [(0, 1, 1), *[(0, None, None)] * 3, (None, None, None)]
    assert result.unclassified == {"metastasis (Lung, NOS)": 1, "metastasis (Lymph node, NOS)": 1}
    assert any("no primary diagnosis" in note for note in result.notes)


@pytest.mark.parametrize(
    ("wording", "site", "reach"),
    [
        ("Locoregional Disease|Distant Metastasis", None, Reach.DISTANT),
        ("Extrahepatic Recurrence", "L1 vertebra", Reach.DISTANT),
        ("Extrahepatic Recurrence", "Liver", Reach.UNCLASSIFIED),
        ("Metastatic", "hepatic lymph node", Reach.UNCLASSIFIED),
        ("No distant metastasis", None, Reach.UNCLASSIFIED),
        ("Locoregional (Urothelial tumor event)", "Lung", Reach.NOT_DISTANT),
    ],
)
def test_wordings(wording, site, reach):
    assert classify(wording, site, set()) is reach


def test_stage_numbers():
    stages = {
        "T1b1": 1,
        "pT3": 3,
        "Tis": 0,
        "Ta": 0,
        "N0 (i+)": 0,
        "N1mi": 1,
        "cM0 (i+)": 0,
        "mx": None,
        "2": 2,
    }
    assert {text: stage_number(text) for text in stages} == stages


def test_a_download_folder_with_other_files_and_latin_1(run, tmp_path):
    folder = tmp_path / "in"
    events = write_biotab(folder, [Case("TCGA-AA-0001", events=(("Distant Metastasis", "Plèvre", 9),))])[2]
    events.write_bytes(events.read_text().encode("latin-1"))
    omf = {"bcr_patient_barcode": "TCGA-AA-0001", "bcr_omf_barcode": "O1", "pathologic_M": "M1"}
    write_rows(folder / "nationwidechildrens.org_clinical_omf_v4.0_blca.txt", [omf], "")
    (folder / "betas.txt").write_text("cg01\t0.5\ncg02\t0.1\n")
    (folder / "slide.svs").write_bytes(b"II*\0")
    (folder / "outlines.xml").write_text("<Annotations/>")
    (folder / "follow_up.tsv").write_text("case_submitter_id\tdays_to_follow_up\n")
    table = run(folder).patients
    assert table.select(LABELS).rows() == [(0, 1, 1)]
    assert table["distant_metastasis_source"][0].endswith("(Plèvre)")


def test_retyped_words_are_read_and_an_unclear_answer_is_named(run, tmp_path):
    files = write_biotab(tmp_path, CASES)
    expected = run(files).patients
    for path in files:
        path.write_text(path.read_text().replace("FEMALE", "\uff26").replace("\tNO\n", "\tNo.\n"))
    assert run(files).patients.equals(expected)
    files[1].write_text(files[1].read_text().replace("YES", "perhaps"))
    with pytest.raises(InputError, match="'perhaps' is not a yes or a no"):
        run(files)


def test_xml_entities_are_refused(run, tmp_path):
    (path,) = write_xml(tmp_path, CASES[:1])
    text = path.read_text().replace("FEMALE", "&sex;")
    path.write_text(text.replace("\n", '\n<!DOCTYPE tcga_bcr [<!ENTITY sex "MALE">]>', 1))
    with pytest.raises(InputError, match="DOCTYPE"):
        run(path)


def test_cut_off_files_are_named_and_nothing_is_written(run, tmp_path):
    portal = write_portal(tmp_path, CASES)
    for path in (write_archive(tmp_path / "c.tar.gz", portal), portal[1], write_xml(tmp_path, CASES)[0]):
        path.write_bytes(path.read_bytes()[:-14])
        with pytest.raises(InputError, match=f"{path.name} is cut off"):
            run(path)
    assert not (tmp_path / "out.tsv").exists()


@pytest.mark.parametrize(
    ("fault", "message"), [({"t": "IIB"}, "not a stage"), ({"nodes": -1}, "out of range")]
)
def test_a_wrong_cell_is_named(run, tmp_path, fault, message):
    archive = write_archive(tmp_path / "c.tar.gz", write_portal(tmp_path, [Case("TCGA-AA-0001", **fault)]))
    with pytest.raises(InputError, match=f"c.tar.gz/.* of TCGA-AA-0001: .*{message}"):
        run(archive)


def test_days_with_a_thousands_point_are_refused(run, tmp_path):
    (tmp_path / "clinical.csv").write_text("submitter_id;gender;age_at_diagnosis\nTCGA-AA-0001;male;22.215\n")
    with pytest.raises(InputError, match=r"'22\.215' may mark decimals or thousands"):
        run(tmp_path / "clinical.csv")


def test_years_may_have_three_decimals(run, tmp_path):
    (tmp_path / "clinical.csv").write_text("submitter_id,gender,age_at_index\nTCGA-AA-0001,male,61.254\n")
    assert run(tmp_path / "clinical.csv").patients["age"].to_list() == pytest.approx([61], abs=0.3)


def test_a_table_with_an_open_quote_is_not_passed_over(run, tmp_path):
    write_portal(tmp_path / "in", CASES)
    (tmp_path / "in/relapses.tsv").write_text('submitter_id\tnew_tumor_event_type\nTCGA-AA-0001\t"Distant\n')
    with pytest.raises(InputError, match=r"relapses\.tsv: a quote is never closed"):
        run(tmp_path / "in")


def test_the_command_keeps_inputs_and_earlier_results(tmp_path):
    files, out = [str(path) for path in write_portal(tmp_path, CASES)], str(tmp_path / "out.csv")
    script = "import sys; from slideomics.cli import main; sys.exit(main() or 'torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script, "clinical", *files, "--out", out], check=True)
    assert read_table(out).frame.columns[:12] == VALUES + LABELS
    assert json.loads((tmp_path / "out.csv.run.json").read_text())["settings"]["min_follow_up_days"] == 730
    assert main(["clinical", *files, "--out", out]) == 1
    assert main(["clinical", str(tmp_path), "--out", files[0], "--overwrite"]) == 1
    assert main(["clinical", out, "--out", str(tmp_path / "again.tsv")]) == 1
