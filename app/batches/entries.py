"""A batch's CSV table, with a row for each file. It is checked whole before anything is stored."""

import re
from collections import defaultdict
from pathlib import Path, PureWindowsPath

from pydantic import ValidationError

from app.batches.schemas import BatchOptions, Details, Entry, OldDiagnosis
from app.csv_table import NOT_GIVEN, Row, as_text, as_word, parse_rows, raise_problems, table_in
from app.datasets.labels import Labels, UndecidedLabelError
from app.diagnoses import OTHER, Specimen
from app.errors import InvalidInputError, TooLargeError
from app.imaging.limits import MEGA
from app.reviews import result_table
from app.typed_text import in_words, tidied

MOST_BYTES = 2 * MEGA
FILE_COLUMNS = ("image", "file", "filename", "file_name")
DIAGNOSIS_FIELDS = ("diagnosis", "basis", "other_text", "other_nature", "subtype", "breslow_mm")
COLUMNS = {name: result_table.COLUMNS.get(name, (name,)) for name in (*Details.model_fields, *DIAGNOSIS_FIELDS)} | {
    "diagnosis": ("diagnosis",),
    "lesion_ref": ("lesion_ref", "lesion_id"),
    "accession": ("accession", "accession_number"),
    "birth_date": ("birth_date", "date_of_birth", "dob"),
    # Without these two, a child's lesion or a nail's could be called low risk.
    "age": ("age", "age_years", "age_(years)", "age_in_years", "patient_age", "age_approx"),
    "site": ("site", "body_site", "anatomic_site", "anatomical_site", "anatom_site_general", "localization"),
}
FREE_TEXT = ("patient_name", "note", "reported_change", "diagnosis")
NUMBERS = ("patient_ref", "lesion_ref", "accession", "encounter_id", "external_id")
ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+")


def read_entries(names: list[str], table: bytes | None, options: BatchOptions) -> tuple[list[Entry], list[str]]:
    """An entry for each name, and the columns that were not read."""
    if table is None:
        if options.from_archive:
            raise InvalidInputError("table: an archive's cases need one, with their diagnoses.")
        return [Entry(details=Details(specimen=options.specimen)) for _ in names], []
    if len(table) > MOST_BYTES:
        raise TooLargeError(f"The table is larger than the limit of {MOST_BYTES // MEGA} MB.")
    rows = table_in(as_text(table), Path("The table"), *((name,) for name in FILE_COLUMNS))
    keys = list(map(_key, names))
    # Messages give a file's number, since its name may be a patient's.
    repeats = [f"file {number}" for number, key in enumerate(keys, 1) if key in keys[: number - 1]]
    raise_problems("The table cannot tell these from an earlier file of the same name:", repeats)
    by_stem: dict[str, list[str]] = defaultdict(list)
    for key in keys:
        by_stem[PureWindowsPath(key).stem].append(key)
    seen = set()

    def read(row: Row) -> tuple[str, Entry]:
        typed = row.first(*FILE_COLUMNS)
        fitting = [_key(typed)] if _key(typed) in keys else by_stem[_key(typed)]
        if len(fitting) != 1:
            raise ValueError(f"{len(fitting) or 'no'} files of the batch have that name")
        if fitting[0] in seen:
            raise ValueError("its file has a row already")
        seen.add(fitting[0])
        try:
            return fitting[0], _entry(row, options)
        except ValidationError as error:
            raise ValueError(in_words(error.errors())) from None

    entries = dict(parse_rows(rows, read))
    raise_problems(
        "The table has no row for:", [f"file {number}" for number, key in enumerate(keys, 1) if key not in entries]
    )
    filled = {name for row in rows for name, cell in row.cells.items() if cell}
    return [entries[key] for key in keys], sorted(filled.difference(FILE_COLUMNS, *COLUMNS.values()))


def _key(name: str) -> str:
    """Without folder or case. Windows' paths take both kinds of slash."""
    return tidied(PureWindowsPath(name).name).casefold()


def _entry(row: Row, options: BatchOptions) -> Entry:
    cells = {name: cell for name in COLUMNS if (cell := _cell(row, name))}
    for name in NUMBERS:
        if ROUNDED.fullmatch(cells.get(name, "")):
            raise ValueError(f"{name}: a spreadsheet has rounded it. Save the column as text")
    said = {name: cells.pop(name) for name in DIAGNOSIS_FIELDS if name in cells}
    shared = {
        "specimen": options.specimen,
        "patient_issuer": options.patient_issuer if "patient_ref" in cells else None,
    }
    details = Details.model_validate(shared | cells)
    if said and not options.from_archive:
        raise ValueError("a diagnosis is taken only with from_archive")
    return Entry(details=details, diagnosis=_diagnosis(said, details.specimen) if options.from_archive else None)


def _cell(row: Row, name: str) -> str:
    # Every "unknown" would otherwise be one patient.
    given = {
        column: cell
        for column in COLUMNS[name]
        if (cell := row.get(column)) and (name in FREE_TEXT or as_word(cell) not in NOT_GIVEN)
    }
    if len(set(given.values())) > 1:
        raise ValueError(f"the columns {' and '.join(given)} differ, and each could be {name}. Keep one of them")
    return next(iter(given.values()), "")


def _diagnosis(said: dict[str, str], specimen: Specimen) -> OldDiagnosis:
    labels, typed = Labels(specimen, {}), said.get("diagnosis")
    if not typed:
        raise ValueError("diagnosis is empty, and an archive's case is not read again")
    try:
        name = labels.diagnosis_of(typed)
    except (ValueError, UndecidedLabelError):
        raise ValueError(f"diagnosis is not one of {', '.join(labels.choices)}") from None
    # "Melanoma in situ" says more than its class does.
    more = {} if labels.is_plain_name(typed) else {"other_text" if name == OTHER else "subtype": typed}
    return OldDiagnosis.model_validate(more | said | {"diagnosis": name})
