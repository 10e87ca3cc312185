"""Two-class targets from a table, however their classes are spelled."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from slideomics.cohort.joins import patient_column
from slideomics.errors import InputError, some
from slideomics.files import names
from slideomics.files.tables import Table
from slideomics.progress import log

_TISSUES = (
    "case tumor cancer primarytumor primarysolidtumor malignant carcinoma cancerous",
    "control normal healthy solidtissuenormal adjacentnormal normaladjacent nontumor "
    "noncancerous matchednormal adjacentnontumor",
)
# Words for the positive class, then for the negative. A column may mix the words of one line only:
# "high", "low" and "none" are three classes.
_VOCABULARIES = (
    (
        " ".join((*names.YES, "positive", "pos", "present", "+")),
        " ".join((*names.NO, "negative", "neg", "absent", "-")),
    ),
    ("1", "-1"),
    ("high", "low"),
    _TISSUES,
    ("t", "n"),
    ("malignant cancer tumor", "benign"),
    ("mutant mutated mut", "wildtype wt"),
    ("methylated hypermethylated", "unmethylated hypomethylated"),
    ("metastatic metastasis", "nonmetastatic nometastasis"),
)
_ANY_TARGET = ("label", "class", "target", "truth", "y")
FEW_CLASSES = 5
"""A column with more values than this was never meant as a target."""
MOST_STRAY = 0.15
"""Up to this share of a column, cells of neither class are taken for slips and not for a third."""
_NOT_TUMOUR = re.compile(
    r"(?<![a-z])(normal|adjacent|healthy|control|non[-_ ]?(tumou?r|cancer|malignant))", re.IGNORECASE
)
_OTHER_SAMPLE_TYPES = {"metastatic", "recurrenttumor", "additional-newprimary", "additionalmetastatic"}
"""Beside the GDC's "Primary Tumor" and "Solid Tissue Normal", these are neither class."""


@dataclass(frozen=True)
class Target:
    name: str
    positive: str
    negative: str
    """The two classes as the table spells them."""
    labels: dict[str, int]
    """1 or 0 for each patient or sample that has a label."""


def read_targets(
    table: Table, rows: Mapping[str, list[int]], wanted: Sequence[str] = (), positive: Sequence[str] = ()
) -> list[Target]:
    """Read the `wanted` columns, or else every two-class column, for the owners of `rows`.

    `positive` holds the names of positive classes; it outranks the usual meaning of a word.
    """
    chosen = {_class_key(name) for name in positive}
    if wanted:
        columns = dict.fromkeys(table.require(name) for name in wanted)
        targets = [_target(table, column, rows, chosen) for column in columns]
    else:
        targets = _every_target(table, rows, chosen)
    spelled = {
        _class_key(text) for target in targets for text in table.frame[target.name].drop_nulls().unique()
    }
    if unused := chosen - spelled:
        raise InputError(f"--positive names no class of a target in {table.source}: {some(sorted(unused))}")
    for target in targets:
        log.info("%s: %r is positive, %r is negative", target.name, target.positive, target.negative)
    return targets


def read_as_trained(table: Table, rows: Mapping[str, list[int]], name: str, positive: str) -> Target:
    """Read a model's target from a new table: the column of its name, or else one such as `label`."""
    column = (
        table.column(name, *_ANY_TARGET) or (name == "tumour" and tissue_column(table)) or table.require(name)
    )
    spelled = set(map(_class_key, table.frame[column].drop_nulls()))
    known = [each for each in positive.split(" or ") if _class_key(each) in spelled]
    return read_targets(table, rows, [column], known)[0]


def tissue_column(table: Table) -> str | None:
    """Return the first column that tells tumour from normal."""
    classes = (
        (c.name, {t for t in c.drop_nulls() if _class_key(t) not in _OTHER_SAMPLE_TYPES}) for c in table.frame
    )
    return next((name for name, texts in classes if _normal_of(texts)), None)


def _normal_of(texts: Collection[str]) -> str | None:
    """Of two classes such as "HCC" and "adjacent liver", return the key of the one that is normal."""
    normal = {_class_key(text) for text in texts if _NOT_TUMOUR.search(text)}
    return normal.pop() if len(normal) == 1 and len(set(map(_class_key, texts))) == 2 else None


def tissue_of(table: Table, column: str, rows: Mapping[str, list[int]]) -> dict[str, int]:
    """Return 1 for each owner of `rows` that the column calls a tumour, and 0 for each normal."""
    words = {word: label for label, own in zip((1, 0), _TISSUES, strict=True) for word in own.split()}
    keys = {owner: _class_key(table.frame[found[0], column] or "") for owner, found in rows.items()}
    return {
        owner: label
        for owner, key in keys.items()
        if (label := (words | {"t": 1, "n": 0}).get(key)) is not None
    }


def _every_target(table: Table, rows: Mapping[str, list[int]], chosen: set[str]) -> list[Target]:
    described = [
        patient_column(table),
        *table.columns(*names.SAMPLE, *names.COHORT, *names.SITE, "id", "data_category", "data_type"),
    ]
    targets = []
    refusals: list[str] = []
    others: list[str] = []
    for position, column in enumerate(table.frame.columns):
        is_id = position == 0 and table.frame[column].n_unique() > 3
        if column in described or is_id:
            continue
        try:
            targets.append(_target(table, column, rows, chosen))
        except _NoTargetError as refusal:
            kinds = {_class_key(text) for text in table.frame[column].drop_nulls().unique()}
            if isinstance(refusal, _StrayCellError):
                refusals.insert(0, str(refusal))
            else:
                (refusals if 1 < len(kinds) <= FEW_CLASSES else others).append(str(refusal))
    if not targets:
        reasons = "; ".join((refusals or others)[:3])
        raise InputError(reasons or f"{table.source} has no column of labels beside its ids")
    for reason in refusals[:5]:
        log.warning("not a target: %s", reason)
    return targets


class _NoTargetError(InputError):
    """A column is not a positive and a negative class. That is no fault unless it was asked for."""


class _StrayCellError(_NoTargetError):
    """A column would be a target but for a few cells."""


def _class_key(text: str) -> str:
    if names.is_number(text):
        return f"{float(text.replace(',', '.')):g}"
    return re.sub(r"[\s_]|(?<=\w)-(?=\w)", "", re.sub(r"(?<=\w)[\s_]tissue$", "", text.casefold())).replace(
        "tumour", "tumor"
    )


def _classes(table: Table, column: str, used: list[int], chosen: set[str]) -> dict[str, int]:
    """Map each spelling in the rows in use to 1 or 0."""
    keys = {text: _class_key(text) for text in table.frame[column].gather(used).drop_nulls().unique().sort()}
    if {"primarytumor", "solidtissuenormal"} <= {*keys.values()} and not chosen & _OTHER_SAMPLE_TYPES:
        keys = {text: key for text, key in keys.items() if key not in _OTHER_SAMPLE_TYPES}
    distinct = set(keys.values())
    where = f"{table.source}: column {column!r}"
    for positives, negatives in (map(str.split, words) for words in _VOCABULARIES):
        ones, zeros = distinct & {*positives}, distinct & {*negatives}
        if ones and zeros and ones | zeros == distinct:
            chosen_class = zeros if zeros & chosen else ones
            return {text: int(key in chosen_class) for text, key in keys.items()}
    # To name "yes" is to name "Y" too. Among numbers, 0 and 1 are grades like any other.
    for words in (set(each.split()) - {"0", "1"} for each in _VOCABULARIES[0]):
        if chosen & words & distinct:
            chosen = chosen | words
    if distinct & chosen and distinct - chosen:
        return {text: int(key in chosen) for text, key in keys.items()}
    if normal := _normal_of(keys):
        return {text: int(key != normal) for text, key in keys.items()}
    if len(distinct) == 2:
        raise _NoTargetError(f"{where} holds {some(keys)}; say which is positive with --positive")
    if len(distinct) == 1:
        has_gaps = table.frame[column].gather(used).has_nulls()
        remedy = (
            "if empty cells mean the other class, fill them in" if has_gaps else "add some of the other class"
        )
        raise _NoTargetError(
            f"{where} needs two classes, but every labelled patient or sample of this run has the value "
            f"{next(iter(keys))!r}; {remedy}, or choose another target"
        )
    _refuse_stray_cells(table, column, used, keys)
    raise _NoTargetError(
        f"{where} needs two classes, and holds {some(_spellings(keys), 6) or 'nothing'} for the samples "
        "given; leave unknown cells empty, or set one class against the rest with --positive"
    )


def _refuse_stray_cells(table: Table, column: str, used: list[int], keys: dict[str, str]) -> None:
    """Name the slips and remarks in a column that is otherwise two known classes."""
    distinct = set(keys.values())
    for positives, negatives in (map(str.split, words) for words in _VOCABULARIES):
        if distinct.isdisjoint(positives) or distinct.isdisjoint(negatives):
            continue
        cells = {
            row: text
            for row, text in zip(used, table.frame[column].gather(used), strict=True)
            if text in keys
        }
        stray = [row for row, text in cells.items() if keys[text] not in (*positives, *negatives)]
        if len(stray) <= MOST_STRAY * len(cells) and not any(names.is_number(cells[row]) for row in stray):
            found = some(f"{cells[row]!r} of {table.frame[row, 0]}" for row in stray)
            raise _StrayCellError(
                f"{table.source}: column {column!r} holds two classes, but also {found}; "
                "correct those cells, or empty them"
            )


def _spellings(texts: Iterable[str]) -> list[str]:
    """Keep one of the texts that differ only in case or spacing."""
    return list({_class_key(text): text for text in texts}.values())


def _target(table: Table, column: str, rows: Mapping[str, list[int]], chosen: set[str]) -> Target:
    classes = _classes(table, column, [row for found in rows.values() for row in found], chosen)
    cells = table.frame[column].to_list()
    given = {
        owner: {classes[cells[row]] for row in found if cells[row] in classes}
        for owner, found in rows.items()
    }
    if torn := [owner for owner, labels in given.items() if len(labels) > 1]:
        raise InputError(f"{table.source}: column {column!r} gives both classes to {some(torn)}")
    spelling = {
        label: " or ".join(_spellings(text for text in classes if classes[text] == label)) for label in (0, 1)
    }
    return Target(
        column, spelling[1], spelling[0], {o: labels.pop() for o, labels in given.items() if labels}
    )
