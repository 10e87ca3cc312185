"""The one id parser: TCGA barcodes at any depth, and any other id as plain text."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

# R writes dots for dashes and some pipelines underscores, but never a mix.
_BARCODE = re.compile(
    r"TCGA(?P<dash>[-._])(?P<site>[A-Z0-9]{2})(?P=dash)(?P<participant>[A-Z0-9]{4})(?![A-Z0-9])"
    r"(?:(?P=dash)(?P<code>\d\d)(?P<vial>[A-Z]?)(?![A-Z0-9])"
    r"(?P<rest>(?:(?P=dash)[A-Z0-9]{2,4}(?![A-Z0-9])){0,3}))?",
    re.IGNORECASE,
)
_SLIDE_KIND = re.compile(r"-(DX|TS|BS|MS)[A-Z0-9]{1,2}$")
_FILE_SUFFIX = re.compile(r"\.(h5|svs|(ome\.)?tiff?|ndpi|mrxs|scn|vms|vmu|bif|czi|dcm)$", re.IGNORECASE)
_WHOLE_NUMBER = re.compile(r"(\d+)(\.0)?")
_NOT_IN_R_NAME = re.compile(r"[^\w.]")

PRIMARY_TUMOUR_CODES = (1, 3, 9)
SOLID_TISSUE_NORMAL = 11


@dataclass(frozen=True)
class SampleId:
    text: str
    barcode: str | None = None
    """The barcode in capitals and with dashes, as deep as the id gives it."""

    @property
    def patient(self) -> str:
        """The patient's barcode. A plain id is its own patient."""
        return self.barcode[:12] if self.barcode else self.text

    @property
    def code(self) -> int | None:
        """The sample type: 1 to 9 are tumours and 10 to 19 normals."""
        return int(self.barcode[13:15]) if self.barcode and len(self.barcode) > 12 else None

    @property
    def is_normal(self) -> bool:
        return self.code is not None and 10 <= self.code <= 19

    @property
    def may_be_primary_tumour(self) -> bool:
        """False only where the barcode says that the sample is something else."""
        return self.code is None or self.code in PRIMARY_TUMOUR_CODES

    @property
    def is_frozen_slide(self) -> bool | None:
        """Whether this is a frozen section and not a diagnostic one; None where the id does not say."""
        kind = _SLIDE_KIND.search(self.barcode or "")
        return kind[1] != "DX" if kind else None


@dataclass(frozen=True)
class Sample:
    """A slide, or a column of a matrix."""

    id: SampleId
    patient: str
    patient_is_known: bool
    """False when neither a barcode nor a table named the patient, so that the sample stands for one."""
    cohort: str | None = None
    site: str | None = None
    """Where the tissue came from."""


def parse_id(text: str) -> SampleId:
    """Parse an id that starts with a barcode, or take it as plain text."""
    match = _BARCODE.match(text)
    return SampleId(text, re.sub(r"[._]", "-", match[0]).upper() if match else None)


class IdIndex:
    """Finds ids among a table's, however either side spells them."""

    def __init__(self, ids: Iterable[str | None]) -> None:
        self._exact: dict[str, list[int]] = defaultdict(list)
        self._loose: dict[str, list[int]] = defaultdict(list)
        self._ambiguous: set[str] = set()
        spellings: dict[str, str] = {}
        for row, text in enumerate(ids):
            if text is not None:
                self._exact[text].append(row)
                spelling = parse_id(text).barcode or text
                for key in {loose_key(text), _r_name(text)}:
                    self._loose[key].append(row)
                    if spellings.setdefault(key, spelling) != spelling:
                        self._ambiguous.add(key)

    def rows(self, text: str) -> list[int]:
        """Return the rows that name this id or, failing that, the nearest barcode above it."""
        if text in self._exact:
            return self._exact[text]
        key = loose_key(text)
        keys = [key, key[:16], key[:15], key[:12]] if parse_id(text).barcode else [key, _r_name(text)]
        # "7" finds "007", unless the table has "07" too.
        return next(
            (self._loose[key] for key in keys if key in self._loose and key not in self._ambiguous), []
        )


def _r_name(text: str) -> str:
    """Spell an id as R spells a column's name: 12-A becomes X12.A."""
    return ("R:x" if text[:1].isdecimal() else "R:") + _NOT_IN_R_NAME.sub(".", text.casefold())


def loose_key(text: str) -> str:
    """Drop what spreadsheets, R and file names add to an id or take from it."""
    text = _FILE_SUFFIX.sub("", re.split(r"[/\\]", text)[-1]) if _FILE_SUFFIX.search(text) else text
    if barcode := parse_id(text).barcode:
        return barcode
    number = _WHOLE_NUMBER.fullmatch(text)
    return (number[1].lstrip("0") or "0") if number else unicodedata.normalize("NFC", text).casefold()
