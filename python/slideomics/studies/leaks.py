"""Tell a column that gives the target away, by its name or by its values."""

import math
import re

import numpy as np

from slideomics.cohort.labels import FEW_CLASSES
from slideomics.cohort.stages import stage_letter
from slideomics.evaluation.metrics import auroc
from slideomics.evaluation.protocol import Floats, Labels
from slideomics.gdc.clinical import fields

_METASTASIS = re.compile(r"metasta|distant|(?<![a-z])(m1|mets?|dm)(?![a-z])", re.IGNORECASE)
_SPELLED_OUT = re.compile(
    r"metasta|distant|^m1.at|follow.?up|new.?(tumou?r|neoplasm|event)|recurr|relaps|progression",
    re.IGNORECASE,
)
_SHORT = re.compile(r"(?<![a-z])[cp]?m(?![a-z])|_source$", re.IGNORECASE)
_SOURCE_FIELDS = (
    *("pathologic_m", "clinical_m", "spread", "spread_site", "classification", "is_primary", "status"),
    *("had_event", "event", "event_site", "event_site_text"),
    *("event_day", "diagnosis_day", "death", "contact", "visit"),
)
_SOURCES = {fields.key(name) for field in _SOURCE_FIELDS for name in fields.FIELDS[field]}
_FEWEST_TO_JUDGE = 30
_BY_CHANCE = 0.002
"""How often a table may hold a column that parts the classes by chance, for one that does to be a leak."""


def is_metastasis(name: str) -> bool:
    return bool(_METASTASIS.search(name)) or stage_letter(name) == "m"


def fault_of_name(name: str, target: str, *, clinical: bool = True) -> str | None:
    """Of a target of metastasis, bar what records it, a later event, follow-up, or a stage but T and N.

    Only a `clinical` column is barred for an abbreviation: MET and B2M are genes, and M1 is a macrophage.
    """
    if not is_metastasis(target):
        return None
    key, letter = fields.key(name), stage_letter(name)
    stage = letter == "m" or ("stage" in key and not letter)
    short = clinical and (is_metastasis(name) or _SHORT.search(name))
    if stage or short or key in _SOURCES or _SPELLED_OUT.search(name):
        return f"records metastasis or its follow-up, which {target!r} is derived from"
    return None


def recodes(values: Floats, labels: Labels, among: int = 1) -> bool:
    """Whether a column is the target in other words: a few values, or its gaps, give every label.

    It must be too exact to be chance, for one of `among` columns.
    """
    missing = np.isnan(values).any(1)
    few = len(np.unique(values[~missing], axis=0)) <= FEW_CLASSES
    return decides(values if few else np.c_[missing].astype(float), labels, among)


def decides(values: Floats, labels: Labels, among: int | None = None) -> bool:
    """Whether a column parts the classes without a mistake: by its values, its gaps, or both."""
    missing = np.isnan(values).any(1)
    if values.shape[1] == 1:
        scores, known = values[:, 0], values[~missing, 0]
        lows, highs = (known[labels[~missing] == label] for label in (0, 1))
        if len(lows) and len(highs) and lows.max() >= highs.min() and highs.max() >= lows.min():
            return False
        ends = (known.min(initial=0) - 1, known.max(initial=0) + 1)
        readings = [missing.astype(float), *(np.where(missing, end, scores) for end in ends)]
    else:
        # A category scores by its share of positives, and a gap is one more category.
        flags = np.c_[np.nan_to_num(values), missing]
        scores = flags @ (labels @ flags / flags.sum(0).clip(1))
        readings = [scores]
    return _parts(scores[~missing], labels[~missing], among) or any(
        _parts(r, labels, among) for r in readings
    )


def _parts(scores: Floats, labels: Labels, among: int | None) -> bool:
    fewer = int(min(labels.sum(), (1 - labels).sum()))
    if among is None:
        enough = len(labels) >= _FEWEST_TO_JUDGE and fewer >= 5
    else:
        enough = math.comb(len(labels), fewer) >= 2 * among / _BY_CHANCE
    return enough and abs(auroc(labels, scores) - 0.5) > 0.5 - 1e-9


def left_out(name: str, fault: str) -> str:
    return f"Left out the column {name!r}, which {fault}."


def judge(name: str, values: Floats, target: str, labels: Labels, among: int = 1) -> tuple[bool, str | None]:
    """Return whether to keep a column, and any warning. A measurement stays: it may be a true marker."""
    if not (decides(values, labels) or decides(values, labels, among)):
        return True, None
    if recodes(values, labels, among):
        return False, left_out(name, f"is {target!r} in other words")
    return True, (
        f"The column {name!r} alone parts the classes of {target!r} without a mistake. It was kept; if the "
        "labels were derived from it, drop it, for the AUROC then means nothing."
    )
