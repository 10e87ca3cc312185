import numpy as np
import polars as pl
import pytest

from slideomics import InputError
from slideomics.cohort.columns import Column
from slideomics.files.tables import read_table


def table(name, cells):
    return read_table(pl.DataFrame({"patient": [f"P{i}" for i in range(len(cells))], name: cells}))


@pytest.mark.parametrize("name", ["t_stage", "pT", "diagnoses.ajcc_pathologic_t"])
def test_a_stage_reads_alike_as_text_and_as_a_number(name):
    forms = [table(name, ["T1", "pT2b", "T4", "TX"]), table(name, [1, 2, 4, None])]
    for trained in forms:
        for new in forms:
            np.testing.assert_array_equal(Column.of(trained, name).read(new)[:, 0], [1, 2, 4, np.nan])


def test_other_columns_with_such_a_name_keep_their_values():
    times, nodes = table("pt", [1.5, 12.25]), table("n", ["N0", "N+"])
    assert Column.of(times, "pt").read(times)[:, 0].tolist() == [1.5, 12.25]
    assert Column.of(nodes, "n").levels == ["n+", "n0"]


def test_new_levels_are_named(caplog):
    column = Column.of(table("sex", ["male", "female"]), "sex")
    assert np.isnan(column.read(table("sex", ["Male", "F", None]))).all(1).tolist() == [False, True, True]
    assert "holds F" in caplog.text
    with pytest.raises(InputError, match=r"'sex' holds F.*M, and the model knows female"):
        column.read(table("sex", ["M", "F"]))


@pytest.mark.parametrize("negative", ["(0.5)", "0.5-"])
def test_an_accountants_negatives_do_not_turn_numbers_into_categories(negative):
    scores = table("score", ["1.5", negative, "2.5", negative])
    with pytest.raises(InputError, match="is not a number"):
        Column.of(scores, "score").read(scores)


def test_a_level_that_stands_once_is_named_as_it_may_be_a_slip(caplog):
    caplog.set_level("INFO", "slideomics")
    assert Column.of(table("sex", ["male", "Male", "mael"]), "sex").levels == ["mael", "male"]
    assert "stand only once: 'mael'" in caplog.text


def test_a_minus_reads_alike_whoever_else_is_in_the_table():
    column = Column.of(table("er", ["+", "-", "+", "-"]), "er")
    np.testing.assert_array_equal(column.read(table("er", ["-", None])), [[0, 1], [np.nan, np.nan]])
    np.testing.assert_array_equal(column.read(table("er", ["-", "+"])), [[0, 1], [1, 0]])
