"""The rows of any clinical table, under one set of field names."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import polars as pl

from slideomics.cohort.ids import parse_id
from slideomics.cohort.stages import stage_number
from slideomics.errors import InputError
from slideomics.files.cells import may_be_thousands
from slideomics.files.names import MISSING
from slideomics.files.tables import Table
from slideomics.gdc.clinical import fields
from slideomics.gdc.clinical.sources import Layout, Source

_MOST = 150 * 365
"""No age or span of days is longer."""
_IN_YEARS = ("age_years", "age_at_index")


@dataclass(frozen=True, eq=False)
class Record:
    patient: str
    layout: Layout
    values: dict[str, Any]
    """The fields that the row fills."""
    columns: dict[str, str]
    """What the file calls each of them."""
    in_event_table: bool
    """Whether the file says what kind of event a patient had."""

    def get(self, field: str) -> Any:
        return self.values.get(field)

    @property
    def classification(self) -> str:
        return str(self.values.get("classification", "")).casefold()

    @property
    def is_other_diagnosis(self) -> bool:
        """Whether the row is about a prior cancer, a recurrence or the like."""
        flag = fields.truth(self.get("is_primary"))
        return self.classification not in ("", "primary") if flag is None else not flag

    @property
    def certainty(self) -> int:
        """Lower where the row says more plainly that it is about the study cancer."""
        return 0 if fields.truth(self.get("is_primary")) else 1 if self.classification == "primary" else 2


def read_records(source: Source) -> list[Record]:
    """Return a table's distinct rows: the portal repeats a diagnosis for each treatment."""
    table, patients = _patients_first(source.table)
    by_key = defaultdict(list)
    for column in table.frame.columns:
        by_key[fields.key(column)].append(column)
    found = [
        (field, column)
        for field, names in fields.FIELDS.items()
        for name in names
        for column in by_key[fields.key(name)]
    ]
    cells = [patients, *(_parsed(table, field, column) for field, column in found)]
    events = [
        each for (field, _), each in zip(found, cells[1:], strict=True) if field in ("event", "had_event")
    ]
    is_bcr = source.layout in (Layout.XML, Layout.BIOTAB)
    # An XML file is a patient's whole record. The portal's follow-up table may hold visits alone.
    in_event_table = source.layout is Layout.XML or (
        any(field == "event" for field, _ in found)
        and (is_bcr or any(cell is not None for each in events for cell in each))
    )
    records = []
    for patient, *row in dict.fromkeys(zip(*cells, strict=True)):
        values: dict[str, Any] = {"cohort": source.cohort} if source.cohort else {}
        columns = dict.fromkeys(values, "file name")
        for (field, column), cell in zip(found, row, strict=True):
            if cell is not None and field not in values:
                values[field], columns[field] = cell, column
        if "age_at_diagnosis" in values and not is_bcr:
            values["age_at_diagnosis"] /= 365.25
        records.append(Record(patient, source.layout, values, columns, in_event_table))
    return records


def _patients_first(table: Table) -> tuple[Table, list[str]]:
    """Find the patient column, and put it first so that messages name a cell by its patient."""
    column = min(table.columns(*fields.PATIENT), key=lambda name: table.frame[name].null_count())
    frame = table.frame.select(table.frame[column], pl.exclude(column))
    # A note or a total below the table fills a cell or two.
    frame = frame.filter(pl.sum_horizontal(pl.all().is_not_null()) > 1)
    if frame[column].has_nulls():
        row = frame[column].is_null().arg_true()[0] + 1
        raise InputError(f"{table.source}: row {row} below the header has no {column}; fill it in")
    return Table(frame, table.source), [parse_id(text).patient for text in frame[column]]


def _parsed(table: Table, field: str, column: str) -> list[Any]:
    cells = table.frame[column]
    if cells.null_count() == len(cells):
        return cells.to_list()
    if field in fields.NUMBERS:
        if field not in _IN_YEARS and (doubtful := may_be_thousands(cells)):
            raise InputError(
                f"{table.source}, {column!r}: the point in {doubtful!r} may mark decimals or thousands; "
                "save the file with no thousands separator"
            )
        numbers = table.numbers(column)
        least = 0 if field.startswith(("age", "positive")) else -_MOST
        for row in (~numbers.is_between(least, _MOST)).arg_true():
            raise InputError(
                f"{table.source}, {column!r} of {table.frame[row, 0]}: {cells[row]} is out of range"
            )
        return numbers.to_list()
    meanings: dict[str | None, Any] = {None: None}
    for text in cells.drop_nulls().unique(maintain_order=True):
        try:
            meanings[text] = _meaning(field, text)
        except ValueError:
            patient = table.frame.to_series()[cells.index_of(text) or 0]
            expected = "a stage such as T2b, N0 or MX" if field in fields.STAGES else "a yes or a no"
            raise InputError(f"{table.source}, {column!r} of {patient}: {text!r} is not {expected}") from None
    return [meanings[text] for text in cells]


def _meaning(field: str, text: str) -> Any:
    # Lists are joined by bars, even lists of missing marks.
    parts = [re.sub(r"\s+", " ", part).strip(" .") for part in unicodedata.normalize("NFKC", text).split("|")]
    parts = [part for part in parts if part.casefold() not in MISSING]
    if field in fields.STAGES:
        return max((n for n in map(stage_number, parts) if n is not None), default=None)
    if field in ("is_primary", "had_event") and parts:
        answers = {fields.truth(part) for part in parts}
        if None in answers:
            raise ValueError(text)
        return "yes" if True in answers else "no"
    words = "|".join(parts)
    if field == "sex":
        words = {"f": "female", "m": "male"}.get(words.casefold(), words.casefold())
    return words or None
