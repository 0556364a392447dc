"""A laboratory's CSV of results. It is recorded whole or not at all."""

from pathlib import Path

from pydantic import ValidationError
from sqlalchemy.orm import Session

from app.accounts.roles import Caller
from app.csv_table import NOT_GIVEN, Row, as_text, as_word, parse_rows, table_in
from app.datasets.labels import Labels, UndecidedLabelError
from app.diagnoses import Specimen
from app.errors import TooLargeError
from app.reviews.biopsies import find_specimen
from app.reviews.schemas import Imported, LaboratoryResult
from app.reviews.signing import record_result
from app.typed_text import in_words

MOST_ROWS = 1000
MOST_BYTES = 1_000_000
OTHER_NAMES = {
    "specimen_number": ("specimen", "specimen_no"),
    "breslow_mm": ("breslow", "breslow_(mm)", "breslow_depth"),
    "patient_ref": ("patient", "patient_id"),
}


def read_results(content: bytes) -> list[Row]:
    if len(content) > MOST_BYTES:
        raise TooLargeError(f"The file is larger than the limit of {MOST_BYTES // 1_000_000} MB.")
    headers = [(name, "diagnosis") for name in ("specimen_number", *OTHER_NAMES["specimen_number"])]
    rows = table_in(as_text(content), Path("The file"), *headers)
    if len(rows) > MOST_ROWS:
        raise TooLargeError(f"The file has {len(rows)} results; the limit is {MOST_ROWS}.")
    return rows


def record_results(db: Session, caller: Caller, rows: list[Row]) -> Imported:
    def record(row: Row) -> bool:
        cells = {name: row.first(name, *OTHER_NAMES.get(name, ())) for name in LaboratoryResult.model_fields}
        biopsy = find_specimen(db, caller, cells["specimen_number"], cells["patient_ref"])
        if as_word(cells["breslow_mm"]) in NOT_GIVEN:
            cells["breslow_mm"] = ""
        labels = Labels(Specimen(biopsy.case.specimen), {})
        try:
            cells["diagnosis"] = labels.diagnosis_of(typed := row.required("diagnosis"))
        except (ValueError, UndecidedLabelError):
            raise ValueError(f"diagnosis {row.get('diagnosis')!r} is not one of {', '.join(labels.choices)}") from None
        if not labels.is_plain_name(typed):
            # "Melanoma in situ" says more than its class does.
            cells["subtype"] = cells["subtype"] or typed
        try:
            return record_result(db, caller, biopsy, LaboratoryResult.model_validate(cells))
        except ValidationError as error:
            raise ValueError(in_words(error.errors())) from None

    recorded = sum(parse_rows(rows, record))
    return Imported(recorded=recorded, unchanged=len(rows) - recorded)
