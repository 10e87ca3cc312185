"""What each layout calls a field, and what its cells mean."""

from collections.abc import Iterable

from slideomics.files.names import NO, YES, simplified

BCR_PATIENT = "bcr_patient_barcode"
PATIENT = ("cases.submitter_id", BCR_PATIENT, "case_submitter_id", "submitter_id")

# A field's names stand in order of preference: the portal's without their prefix, the XML's, then biotab's.
NUMBERS = {
    "age_years": ("age_at_initial_pathologic_diagnosis",),
    "age_at_diagnosis": ("age_at_diagnosis",),
    "age_at_index": ("age_at_index",),
    "birth": ("days_to_birth", "birth_days_to"),
    "death": ("days_to_death", "death_days_to"),
    "contact": ("days_to_last_follow_up", "last_contact_days_to", "days_to_last_known_alive"),
    "visit": ("days_to_follow_up",),
    "diagnosis_day": ("days_to_diagnosis",),
    "event_day": (
        *("days_to_progression", "days_to_recurrence"),
        *("days_to_new_tumor_event_after_initial_treatment", "new_tumor_event_dx_days_to"),
    ),
    "positive_nodes": (
        *("lymph_nodes_positive", "number_of_lymphnodes_positive_by_he", "number_of_lymphnodes_positive"),
        *("lymph_nodes_examined_he_count", "lymph_nodes_examined_positive"),
    ),
}
STAGES = {
    "pathologic_t": ("ajcc_pathologic_t", "pathologic_T", "ajcc_tumor_pathologic_pt"),
    "pathologic_n": ("ajcc_pathologic_n", "pathologic_N", "ajcc_nodes_pathologic_pn"),
    "pathologic_m": ("ajcc_pathologic_m", "pathologic_M", "ajcc_metastasis_pathologic_pm"),
    "clinical_t": ("ajcc_clinical_t", "clinical_T", "ajcc_tumor_clinical_ct"),
    "clinical_n": ("ajcc_clinical_n", "clinical_N", "ajcc_nodes_clinical_cn"),
    "clinical_m": ("ajcc_clinical_m", "clinical_M", "ajcc_metastasis_clinical_cm"),
}
WORDS = {
    "sex": ("sex_at_birth", "gender"),
    "is_primary": ("diagnosis_is_primary_disease",),
    "classification": ("classification_of_tumor",),
    "spread": ("metastasis_at_diagnosis",),
    "spread_site": (
        *("metastasis_at_diagnosis_site", "malignant_neoplasm_metastatic_involvement_site"),
        *("metastatic_neoplasm_initial_diagnosis_anatomic_site", "metastasis_site"),
    ),
    "had_event": (
        *("progression_or_recurrence", "new_tumor_event_after_initial_treatment"),
        "new_tumor_event_dx_indicator",
    ),
    "event": ("progression_or_recurrence_type", "new_neoplasm_event_type", "new_tumor_event_type"),
    "event_site": (
        *("progression_or_recurrence_anatomic_site", "new_neoplasm_event_occurrence_anatomic_site"),
        "new_tumor_event_site",
    ),
    "event_site_text": ("new_neoplasm_occurrence_anatomic_site_text", "new_tumor_event_site_other"),
    "status": ("disease_response", "person_neoplasm_cancer_status", "tumor_status"),
}
# Tables of drugs, exposures and samples have these too, so they do not make a file clinical.
CONTEXT = {
    "cohort": ("project_id",),
    "diagnosis": ("diagnosis_id",),
    "form": ("bcr_followup_barcode",),
    "organ": ("tissue_or_organ_of_origin",),
}
FIELDS = NUMBERS | STAGES | WORDS | CONTEXT

_CLINICAL = {simplified(name) for field in FIELDS.keys() - CONTEXT.keys() for name in FIELDS[field]}
_ENTITIES = ("project", "cases", "demographic", "diagnoses", "followups", "pathologydetails")


def key(column: str) -> str:
    """Reduce a column's name to what all layouts share. A treatment's columns keep their prefix."""
    *entities, name = column.split(".")
    return simplified(name if all(simplified(entity) in _ENTITIES for entity in entities) else column)


def is_clinical(header: Iterable[str]) -> bool:
    """Whether a table names patients and says something of the study cancer."""
    header = list(header)
    names = set(map(simplified, header))
    # The "other malignancy form" gives the stages of another cancer under the same names.
    return (
        not names.isdisjoint(map(simplified, PATIENT))
        and not _CLINICAL.isdisjoint(map(key, header))
        and "bcromfbarcode" not in names
    )


def truth(text: str | None) -> bool | None:
    """Read a yes or a no, as the GDC or a spreadsheet writes it."""
    word = (text or "").casefold().removesuffix(".0")
    return word in YES if word in YES + NO else None
