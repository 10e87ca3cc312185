"""Turn a BCR XML file into the rows that biotab files hold for the same patient."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from slideomics.errors import InputError
from slideomics.files.limits import XML
from slideomics.files.streams import cut_off, open_bytes
from slideomics.gdc.clinical.fields import BCR_PATIENT, FIELDS, key

_READ = {key(name) for names in FIELDS.values() for name in names}
_FORMS = ("follow_up", "new_tumor_event")
_TREATMENTS = ("drugs", "radiations", "ablations")


class _OtherDocumentError(Exception):
    """The XML is of another kind, so the rest of it need not be parsed."""


def read_xml(path: Path) -> list[dict[str, str]] | None:
    """Return a row for the patient, each follow-up and each event; None for XML of another kind."""
    try:
        root = _parse(path)
    except _OtherDocumentError:
        return None
    except expat.ExpatError as error:
        raise cut_off(path, error) from error
    patient = root.find("patient")
    barcode = (root.findtext(f"patient/{BCR_PATIENT}") or "").strip()
    if patient is None or not barcode:
        raise InputError(f"{path} has no {BCR_PATIENT}; fetch it again")
    cohort = "-".join(
        (root.findtext(f"admin/{tag}") or "").strip() for tag in ("project_code", "disease_code")
    )
    shared = {BCR_PATIENT: barcode, "project_id": cohort.strip("-"), "bcr_followup_barcode": ""}
    return list(_rows(patient, shared))


def _parse(path: Path) -> Element:
    builder, parser = TreeBuilder(), expat.ParserCreate(namespace_separator=" ")

    def start(tag: str, _attributes: object) -> None:
        builder.start(tag.rpartition(" ")[2], {})

    def start_root(tag: str, attributes: object) -> None:
        if not tag.endswith("tcga_bcr") or "/clinical/" not in tag or "/omf/" in tag:
            raise _OtherDocumentError
        parser.StartElementHandler = start
        start(tag, attributes)

    # Entities and outside resources can be declared only here, so none is ever expanded or fetched.
    def refuse_doctype(name: str, *_: object) -> None:
        if not name.endswith("tcga_bcr"):
            raise _OtherDocumentError
        raise InputError(f"{path} has a DOCTYPE, which the GDC's files lack and which is not read; remove it")

    parser.StartDoctypeDeclHandler = refuse_doctype
    parser.StartElementHandler = start_root
    parser.EndElementHandler = lambda tag: builder.end(tag.rpartition(" ")[2])
    parser.CharacterDataHandler = builder.data
    with open_bytes(path, XML) as file:
        parser.ParseFile(file)
    return builder.close()


def _rows(form: Element, shared: dict[str, str]) -> Iterator[dict[str, str]]:
    cells: dict[str, list[str]] = {}
    inner, waiting = [], list(form)
    while waiting:
        element = waiting.pop()
        if element.tag in _FORMS:
            inner.append(element)
        elif element.tag not in _TREATMENTS:
            waiting.extend(element)
            if key(element.tag) in _READ and (text := (element.text or "").strip()):
                cells.setdefault(element.tag, []).append(text)
    row = shared | {tag: "|".join(sorted(set(texts))) for tag, texts in cells.items()}
    yield row
    for element in inner:
        yield from _rows(element, {name: row[name] for name in shared})
