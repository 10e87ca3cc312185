import itertools

import polars as pl
import pytest

from slideomics import InputError
from slideomics.cohort.aliquots import preferred
from slideomics.cohort.cohort import Cohort
from slideomics.cohort.ids import IdIndex, parse_id
from slideomics.cohort.joins import rows_of_patients
from slideomics.cohort.labels import read_targets
from slideomics.files.tables import read_table


def table(**columns):
    return read_table(pl.DataFrame(columns))


@pytest.mark.parametrize(
    ("text", "barcode", "code"),
    [
        ("TCGA-AB-1234", "TCGA-AB-1234", None),
        ("tcga.ab.1234.01a", "TCGA-AB-1234-01A", 1),
        ("TCGA_AB_1234_11A", "TCGA-AB-1234-11A", 11),
        ("TCGA-AB-1234-06A-11R-A278-07", "TCGA-AB-1234-06A-11R-A278-07", 6),
        ("TCGA-AB-1234-01Z-00-DX1.12ab34cd-0000-4000-8000-123456789012", "TCGA-AB-1234-01Z-00-DX1", 1),
        ("TCGA-AB-1234.11", "TCGA-AB-1234", None),
        ("TCGA-AB-12345", None, None),
        ("007", None, None),
    ],
)
def test_barcodes_at_any_depth(text, barcode, code):
    id = parse_id(text)
    assert (id.barcode, id.code, id.patient) == (barcode, code, "TCGA-AB-1234" if barcode else text)


def test_ids_are_found_however_they_are_spelled_unless_that_is_ambiguous():
    index = IdIndex(["7", "Slide-A.svs", "TCGA.AB.1234.01", "01", "001", None])
    assert [index.rows(id) for id in ("007", "slide-a", "TCGA-AB-1234-01Z-00-DX1", "001")] == [
        [0],
        [1],
        [2],
        [4],
    ]
    assert index.rows("1") == index.rows("TCGA-AB-1234-11A") == []


def test_accents_match_as_macos_spells_them_in_file_names():
    assert IdIndex(["Zo\u00eb"]).rows("Zoe\u0308.svs") == [0]


def test_only_the_primary_tumours_diagnostic_slides_stand_for_a_patient():
    slides = [f"TCGA-AB-1234-{end}" for end in ("01Z-00-DX1", "01A-01-TS1", "11A-01-TS1", "06Z-00-DX1")]
    cohort = Cohort.of(slides).tumour_slides(frozen=False)
    assert cohort.ids == slides[:1]
    assert "2 slides not from the primary tumour" in cohort.notes[0]
    assert "1 frozen section" in cohort.notes[1]
    assert Cohort.of(slides).tumour_slides(frozen=True).ids == slides[:2]
    assert Cohort.of(slides[1:]).tumour_slides(frozen=False).ids == slides[1:2]


def test_a_table_says_which_slides_share_a_patient():
    assert "each was taken as its own" in Cohort.of(["a", "b"]).caveat
    sheet = table(FILENAME=["a.h5", "b.h5", "c.h5"], PATIENT=["P1", "p1", "P2"], Cohort=["x", "X", "y"])
    cohort = Cohort.of(["a", "b", "c"], sheet)
    assert [(s.patient, s.cohort) for s in cohort.samples] == [("P1", "X"), ("P1", "X"), ("P2", "Y")]
    assert cohort.caveat is None
    with pytest.raises(InputError, match="gives a more than one 'patient'"):
        Cohort.of(["a"], table(slide=["a", "a"], patient=["P1", "P2"]))


def test_one_patient_never_has_two_names():
    slides = ["TCGA-AB-0001-01Z-00-DX1", "TCGA-AB-0001-01Z-00-DX2", "a", "b"]
    cohort = Cohort.of(slides, table(slide=[slides[0], "a", "b"], patient=["P1", "007", "7"]))
    assert [sample.patient for sample in cohort.samples] == ["P1", "P1", "007", "007"]
    assert rows_of_patients(table(patient=["TCGA-AB-0001", "7"], y=[0, 1]), cohort.samples) == {
        "P1": [0],
        "007": [1],
    }
    with pytest.raises(InputError, match="two patients"):
        Cohort.of(slides, table(slide=slides[:2], patient=["P1", "P2"]))


def test_a_blank_patient_cell_as_merged_cells_leave_is_refused():
    with pytest.raises(InputError, match="names no patient for b"):
        Cohort.of(["a", "b"], None, table(slide=["a", "b"], patient=["P1", None]))


def test_a_sample_table_that_places_nothing_is_refused():
    with pytest.raises(InputError, match="places none of a, b"):
        Cohort.of(["a", "b"], table(slide=["a", "b"], person=["P1", "P1"]))


def test_numbered_slides_are_not_taken_for_numbered_patients():
    cohort = Cohort.of(["1", "2"], table(slide=["1", "2"], patient=["2", "1"]))
    assert rows_of_patients(table(slide=["1", "2"], y=[0, 1]), cohort.samples) == {"2": [0], "1": [1]}
    assert rows_of_patients(table(patient=["1", "2"], y=[0, 1]), cohort.samples) == {"1": [0], "2": [1]}


def test_a_normal_samples_row_is_not_the_patients():
    labels = table(id=["TCGA.AB.1234.11A", "TCGA.AB.1234.01A"], y=[0, 1])
    assert rows_of_patients(labels, Cohort.of(["TCGA-AB-1234-01Z-00-DX1"]).samples) == {"TCGA-AB-1234": [1]}


def test_the_preferred_aliquot_does_not_depend_on_order():
    ends = ["01A-11R-1774-07", "01A-11R-A278-07", "01B-02R-A277-07", "01A-11W-A999-07"]
    for order in itertools.permutations(ends):
        assert preferred([parse_id(f"TCGA-A6-6650-{end}") for end in order]).text.endswith("A278-07")


ROWS = {"a": [0], "b": [1], "c": [2], "d": [3]}


@pytest.mark.parametrize(
    ("cells", "positive"),
    [
        (["1", "0", "1.0", ""], []),
        (["Yes", "no", "YES", "not provided"], []),
        (["Tumor", "Normal", "tumour", "NA"], []),
        (["TRUE", "FALSE", "True", None], []),
        (["1.0", "0.0", "1.0", "-"], []),
        (["+", "-", "+", None], []),
        (["+", "\N{EN DASH}", "pos", "?"], []),
        (["A/B", "C", "a/b", None], ["A/B"]),
        (["0", "1", "0", None], ["0"]),
        (["III", "I", "IV", None], ["III", "IV"]),
    ],
)
def test_classes_in_any_spelling(cells, positive):
    (target,) = read_targets(table(patient=list(ROWS), y=cells), ROWS, positive=positive)
    assert target.labels == {"a": 1, "b": 0, "c": 1}


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "1", "2"], "--positive"),
        (["yes", "no", "yse", "no"], "needs two classes.*yse"),
        (["1", "1", "1", "1"], "every labelled patient.* has the value '1'"),
        (["x", None, "x", None], "if empty cells mean the other class, fill them in"),
        (["1"] * 4, "two classes"),
        (["1", "0", "-1", "1"], "two classes"),
        (["high", "low", "none", "low"], "two classes"),
    ],
)
def test_classes_are_never_guessed(cells, message):
    with pytest.raises(InputError, match=message):
        read_targets(table(patient=list(ROWS), y=cells), ROWS)


def test_a_patient_with_both_labels_is_refused():
    with pytest.raises(InputError, match="both classes to a"):
        read_targets(table(slide=["1", "2", "3"], y=[0, 1, 0]), {"a": [0, 1], "b": [2]})


def sheet(**columns):
    return read_table(pl.DataFrame({"slide": [f"S{row}" for row in range(20)], **columns}))


EACH = {f"S{row}": [row] for row in range(20)}
SPELLED = ["Yes", "yes", "YES", "Y", "No", "no", "n", "no", "yes"] * 2 + ["no"]


def test_a_slip_in_a_column_of_labels_is_named(caplog):
    table = sheet(state=[*SPELLED, "yse"], smoker=["1", "0"] * 10)
    assert [target.name for target in read_targets(table, EACH)] == ["smoker"]
    assert "not a target" in caplog.text and "'yse' of S19" in caplog.text
    with pytest.raises(InputError, match="'yse' of S19; correct those cells, or empty them"):
        read_targets(table, EACH, ["state"])


def test_the_positive_class_takes_its_synonyms_along():
    (target,) = read_targets(sheet(state=[*SPELLED, "equivocal"]), EACH, ["state"], ["yes"])
    assert [target.labels[f"S{row}"] for row in (0, 3, 6, 19)] == [1, 1, 0, 0]
    assert target.positive == "Y or yes"


@pytest.mark.parametrize(("name", "patients"), [("Pat. no.", 10), ("Subject Nr", 10), ("Kennung", 20)])
def test_a_column_of_patients_is_known_or_asked_about(name, patients, caplog):
    table = sheet(
        **{name: [str(row // 2) for row in range(20)], "age": [str(40 + row // 2) for row in range(20)]}
    )
    assert len(Cohort.of(EACH, None, table).by_patient()) == patients
    assert (f"If {name!r} names the patients" in caplog.text) == (patients == 20)
