"""What the reports say of a validation."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from slideomics.evaluation.evidence import Design, weigh
from slideomics.evaluation.loop import Validation
from slideomics.evaluation.protocol import Outcomes
from slideomics.report.validation import interval
from slideomics.report.verdicts import control_lines, headlines, validation_caveats

ROWS = np.arange(80)


def evidence(cohorts="", sites="", **design):
    labels = ROWS % 2
    known = Outcomes(labels, ROWS.astype(str), *(np.broadcast_to(each, 80) for each in (cohorts, sites)))
    result = Validation("y", "m", ROWS, known, 0 * ROWS, labels + ROWS / 50, [None])
    return weigh([result], known, Design(**design))


@pytest.mark.parametrize(
    ("runs", "low", "p", "words", "beats"),
    [
        (5, 0.6, 1 / 6, "p (here 0.17) cannot reach 0.05", True),
        (19, 0.6, 0.05, "That is better than chance (against 19 runs", True),
        (99, 0.6, 0.2, "not surely better than chance: the interval lies above", False),
        (99, 0.4, 0.02, "not surely better than chance: the interval reaches", False),
        (99, 0.4, 0.2, "That is no better than chance", False),
    ],
)
def test_the_verdict_agrees_with_its_p_value(runs, low, p, words, beats):
    found = evidence(permutations=runs)
    found = replace(found, metrics=found.metrics.with_columns(auroc_low=low, permutation_p=p))
    assert words in headlines([found], "patients")[0] and found.track_record.beats_chance is beats


def test_tables_round_as_headlines_do():
    frame = pl.DataFrame({"low": [0.495, -0.001, None], "high": [0.725, 1, None]})
    assert frame.select(interval("low", "high")).to_series().to_list() == [
        "0.49 to 0.72",
        "0.00 to 1.00",
        None,
    ]


def test_cohorts_of_one_class_and_unequal_sites_are_named():
    assert not validation_caveats([evidence(np.where(ROWS < 40, "A", "B"))])
    (caveat,) = validation_caveats([evidence(np.where((ROWS < 20) & (ROWS % 2 == 1), "A", "B"))])
    assert "only positives in A." in caveat
    unequal = evidence(sites=np.repeat(list("abcdef"), [30, 30, 6, 6, 4, 4]), by_site=True)
    assert "two of the 6 tissue source sites hold 75%" in validation_caveats([unequal])[0]
    assert "site alone (in folds of patients" in control_lines([unequal])[0]
