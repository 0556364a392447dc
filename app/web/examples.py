"""The values of the OpenAPI document's examples. They are made up, and tell of one case."""

from typing import Any

ID, MOMENT, DAY = "3f2b8c1e-7a4d-4e0b-9c55-6d1a2e8f4b70", "2026-03-02T09:15:00Z", "2026-03-02"
RESULT = {"diagnosis": "melanoma", "subtype": "superficial spreading", "breslow_mm": 0.7}
PATIENT = {"patient_ref": "12345", "patient_issuer": "clinic", "lesion_ref": "back 1"}
ORDER = {"accession": "A-1001", "encounter_id": "V-2002", "external_id": "photo-3003"}
CASE = {**PATIENT, **ORDER, "site": "posterior torso", "age": 54, "sex": "female"}
HOOK = "https://records.example/lesionlens"

# Whole bodies and parts of replies, by their schema's name.
WHOLE: dict[str, Any] = {
    "NewCase": {"image": "lesion.jpg", **CASE},
    "NewImage": {"image": "overview.jpg", "kind": "overview"},
    "NewBatch": {"images": ["first.jpg", "second.jpg"], "table": "cases.csv"},
    "CaseChanges": {"site": "upper extremity", "side": "left"},
    "Move": {"patient_ref": "67890", "lesion_ref": "back 1", "reason": "The number was mistyped"},
    "Merge": {"into_ref": "67890", "reason": "One person was registered twice"},
    "PatientChanges": {"birth_date": "1971-06-30", "reason": "The year was mistyped"},
    "NewReview": {"diagnosis": "melanoma", "basis": "clinical", "action": "excise", "specimen_number": "H26-0412"},
    "Opinion": RESULT,
    "LaboratoryResult": {"specimen_number": "H26-0412", "patient_ref": "12345", **RESULT},
    "BiopsyDetails": {"specimen_number": "H26-0412", "due": "2026-03-16"},
    "Acknowledgement": {"result_id": ID},
    "SlideScale": {"microns_per_pixel": 0.25},
    "NextLook": {"next_look": "2026-06-02"},
    "NewWebhook": {"url": HOOK, "events": ["case.assessed", "case.signed"]},
    "NewArchive": {"host": "pacs.example", "port": 104, "ae_title": "PACS", "patient_issuer": "clinic"},
    "NewAccount": {"name": "records", "role": "integration"},
    "AccountChanges": {"all_cases": True, "patient_issuer": "clinic"},
    "Confirmation": {"confirm": "12345"},
    "KeyLife": {"days": 365},
    "Assessment": {
        "id": ID,
        "status": "assessed",
        "diagnosis": "nevus",
        "triage": "suspicious",
        "malignancy": 0.21,
        "probabilities": {"melanoma": 0.19, "nevus": 0.72, "basal_cell_carcinoma": 0.02, "benign_keratosis": 0.07},
        "mask": {"url": f"/api/v1/cases/{ID}/mask", "depicts": "lesion"},
        "warnings": [],
        "model_version": "dermoscopy-1a2b3c4d",
    },
    "FileResult": {"name": "first.jpg", "state": "pending"},
    "Attempt": {"at": MOMENT, "outcome": "The receiver answered 204."},
    "Measures": {"asymmetry": 0.18, "border_irregularity": 1.3, "runs_off_picture": False, "longest_mm": 6.4},
    "CorrectionView": {"created_at": MOMENT, "author": "reader", "kind": "edited", "changes": {"age": ["45", "54"]}},
    "Imported": {"recorded": 2, "unchanged": 0, "ignored_columns": [], "summary": "Recorded 2; 0 were known already."},
}
# For any other schema and for parameters, by the field's name.
FIELDS: dict[str, Any] = {
    **CASE,
    "address": HOOK,
    "author": "reader",
    "counts": {"pending": 1, "stored": 0, "failed": 0},
    "created_by": "records",
    "device": "cpu",
    "diagnosis": "melanoma",
    "file": "results.csv",
    "height": 3000,
    "ignored_columns": [],
    "is_viewable": True,
    "issuer": "clinic",
    "key": "llk_...",
    "media_type": "image/jpeg",
    "models": ["dermoscopy-1a2b3c4d"],
    "queues": {"suspicious": {"count": 1, "oldest": MOMENT}},
    "reason": "Sent by mistake",
    "reference": "12345",
    "secret": "whsec_...",
    "sha256": "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08",
    "specimen": "dermoscopy",
    "specimen_number": "H26-0412",
    "stands": True,
    "study_uid": "2.25.1001",
    "triage": "suspicious",
    "way": "GET /cases/{case_id}",
    "width": 4000,
}
# And failing that, by format or type.
KINDS: dict[str, Any] = {
    "uuid": ID,
    "date-time": MOMENT,
    "date": DAY,
    "boolean": False,
    "integer": 1,
    "number": 0.5,
    "string": "records",
}
