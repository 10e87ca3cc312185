"""The names that people give to id columns, and their words for yes, no and a missing value."""

import re
from collections.abc import Iterable

_PATIENT = (
    "patient",
    "patient_id",
    "patient_no",
    "patient_number",
    "mrn",
    "pid",
    "case_id",
    "case",
    "cases.submitter_id",
    "case_submitter_id",
    "bcr_patient_barcode",
    "patient_barcode",
    "submitter_id",
    "participant",
    "participant_id",
    "subject",
    "subject_id",
    "individual",
    "donor",
    "donor_id",
    "individual_id",
    "patient_code",
    "patient_identifier",
    "pair",
    "pair_id",
    *(
        f"{who}_{what}"
        for who in ("patient", "pat", "pt", "case", "subject", "subj", "participant", "donor")
        for what in ("id", "no", "nr", "num", "number", "code")
    ),
    "patient_name",
    "pat",
)
PATIENT = tuple(dict.fromkeys(_PATIENT))
SAMPLE = (
    "slide",
    "slide_id",
    "slide_name",
    "sample",
    "sample_id",
    "sample_name",
    "barcode",
    "geo_accession",
    "wsi",
    "filename",
    "file",
)
COHORT = ("cohort", "project", "project_id", "cancer_type")
SITE = ("site", "tissue_source_site", "tss", "centre", "center", "hospital", "institution")
GENE = ("gene", "genes", "gene_symbol", "symbol", "gene_name", "hugo_symbol", "hgnc_symbol", "gene_id")
PROBE = ("probe", "probes", "probe_id", "ilmnid", "id_ref", "composite element ref", "cpg", "cpg_id")
ANNOTATION = (
    "entrez_gene_id",
    "entrez",
    "chr",
    "chromosome",
    "start",
    "end",
    "position",
    "length",
    "description",
)
"""Columns that describe a matrix's features, and are no samples."""
SUMMARIES = ("total", "grandtotal", "sum", "mean", "average", "median", "basemean")
"""What a spreadsheet or DESeq2 adds beside the samples."""
UNCOUNTED = r"^(N_(unmapped|multimapping|noFeature|ambiguous)|__[a-z_]+(aQual)?)$"
"""The rows in which STAR and HTSeq sum up the reads of no gene."""

YES = ("1", "true", "t", "yes", "y", "wahr", "vrai", "verdadero")
NO = ("0", "false", "f", "no", "n", "falsch", "faux", "falso")
DASHES = ("-", "\N{EN DASH}", "\N{EM DASH}", "\N{MINUS SIGN}")

MISSING = (
    *DASHES,
    *("", "--", ".", "?", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "null", "missing"),
    *("unknown", "not reported", "not available", "not applicable", "not provided", "not evaluated"),
    *("[unknown]", "[not reported]", "[not available]", "[not applicable]", "[not evaluated]"),
    *("not allowed to collect", "[discrepancy]", "[completed]"),
)

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)


def simplified(name: str) -> str:
    """Reduce a column's name to its letters and digits, so that `Case ID` equals `case_id`."""
    return re.sub(r"[\W_]", "", name.casefold())


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


IDS = frozenset(map(simplified, (*PATIENT, *SAMPLE, *GENE, *PROBE, "id")))


def has_id(header: Iterable[str | None]) -> bool:
    """Whether a row names a column of ids."""
    return any(simplified(cell or "") in IDS for cell in header)
