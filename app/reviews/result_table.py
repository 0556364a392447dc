"""A laboratory's CSV of results. It is recorded whole or not at all."""

from itertools import product
from pathlib import Path

from pydantic import ValidationError
from sqlalchemy.orm import Session

from app.accounts.roles import Caller
from app.csv_table import NOT_GIVEN, Row, as_text, as_word, parse_rows, table_in
from app.datasets.labels import Labels, UndecidedLabelError
from app.diagnoses import OTHER, Specimen
from app.errors import TooLargeError
from app.reviews.biopsies import find_specimen
from app.reviews.schemas import Imported, LaboratoryResult
from app.reviews.signing import record_result
from app.typed_text import in_words

MOST_ROWS = 1000
MOST_BYTES = 1_000_000
COLUMNS = {name: (name,) for name in LaboratoryResult.model_fields} | {
    "specimen_number": ("specimen_number", "specimen", "specimen_no"),
    "patient_ref": ("patient_ref", "patient_reference", "patient_id", "patient_number", "mrn"),
    "diagnosis": ("diagnosis", "histopathology"),
    "breslow_mm": tuple(
        name + unit
        for name in ("breslow", "breslow_depth", "breslow_thickness")
        for unit in ("", "_mm", "_(mm)", ",_mm")
    ),
}


def read_results(content: bytes) -> list[Row]:
    if len(content) > MOST_BYTES:
        raise TooLargeError(f"The file is larger than the limit of {MOST_BYTES // 1_000_000} MB.")
    headers = product(COLUMNS["specimen_number"], COLUMNS["diagnosis"])
    rows = table_in(as_text(content), Path("The file"), *headers)
    if len(rows) > MOST_ROWS:
        raise TooLargeError(f"The file has {len(rows)} results; the limit is {MOST_ROWS}.")
    return rows


def record_results(db: Session, caller: Caller, rows: list[Row]) -> Imported:
    def record(row: Row) -> bool:
        cells = {name: row.first(*spellings) for name, spellings in COLUMNS.items()}
        biopsy = find_specimen(db, caller, cells["specimen_number"], cells["patient_ref"])
        if as_word(cells["breslow_mm"]) in NOT_GIVEN:
            cells["breslow_mm"] = ""
        typed = cells["diagnosis"]
        labels = Labels(Specimen(biopsy.case.specimen), {})
        try:
            cells["diagnosis"] = labels.diagnosis_of(typed)
        except (ValueError, UndecidedLabelError):
            raise ValueError(f"diagnosis {typed!r} is not one of {', '.join(labels.choices)}") from None
        if not labels.is_plain_name(typed):
            # "Melanoma in situ" says more than its class does.
            detail = "other_text" if cells["diagnosis"] == OTHER else "subtype"
            cells[detail] = cells[detail] or typed
        try:
            return record_result(db, caller, biopsy, LaboratoryResult.model_validate(cells))
        except ValidationError as error:
            raise ValueError(in_words(error.errors())) from None

    recorded = sum(parse_rows(rows, record))
    ignored = {name for row in rows for name, cell in row.cells.items() if cell}.difference(*COLUMNS.values())
    return Imported(recorded=recorded, unchanged=len(rows) - recorded, ignored_columns=sorted(ignored))
