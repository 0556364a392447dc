"""Reads label files and class folders into entries, one for each labelled picture."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from app.csv_table import NOT_GIVEN, Row, as_word, parse_rows, read_table
from app.imaging.folders import pictures_under

IMAGE = ("image", "image_id", "image_name", "isic_id", "file", "file_name", "filename", "path")
# Finest first: the ISIC Archive leaves a level empty where it has no finer name.
LABEL = ("diagnosis", "dx", "label", "class", "diagnosis_3", "diagnosis_2", "diagnosis_1")
ONE_HOT = ("mel", "nv", "bcc", "ak", "akiec", "bkl", "df", "vasc", "scc", "unk")
# Pictures that share any of these stay in one split.
IDENTITY = {
    "patient": ("patient_id", "patient", "patient_ref"),
    "lesion": ("lesion_id", "lesion", "lesion_ref"),
    "group": ("group", "case", "case_id"),
}
CARRIED = {
    "split": ("split",),
    "mask": ("mask",),
    "image_type": ("image_type",),
    "source": ("source", "dataset"),
    "age": ("age", "age_approx"),
    "sex": ("sex", "gender"),
    "site": ("site", "localization", "anatom_site_general", "anatom_site_general_challenge", "anatom_site_1"),
    "skin_tone": ("skin_tone", "fitzpatrick_skin_type"),
    "confirmed_by": ("confirmed_by", "dx_type", "diagnosis_confirm_type"),
    "credit": ("credit", "attribution"),
    "licence": ("licence", "license", "copyright_license"),
}
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
NOT_PATIENTS = {"image", "images", "img", "photos", "pictures"}


@dataclass(slots=True)
class Entry:
    """Everything that the sources say about one picture."""

    name: str
    folder: Path
    # Where the first label stands, for messages.
    place: str = ""
    labels: list[str] = field(default_factory=list)
    identities: set[tuple[str, str]] = field(default_factory=set)
    details: dict[str, str] = field(default_factory=dict)


def read_label_files(paths: list[Path], locate: Callable[[str, Path], Path | None]) -> list[Entry]:
    """Rows about one picture are joined, since publishers keep labels and patient details apart."""
    rows_of: dict[Path | str, list[Row]] = defaultdict(list)
    for path in paths:
        rows = read_table(path, *((column,) for column in IMAGE))
        parse_rows(rows, _label)
        for row in rows:
            name = row.first(*IMAGE)
            rows_of[locate(name, path.parent) or name].append(row)
    entries = []
    for rows in rows_of.values():
        if labelled := [row for row in rows if _has_labels(row)]:
            first = labelled[0]
            entry = Entry(first.first(*IMAGE), first.path.parent, f"{first.path}, line {first.line}")
            entry.labels = [_label(row) for row in labelled]
            for row in reversed(rows):
                entry.identities |= set(_given(row, IDENTITY).items())
                entry.details |= _given(row, CARRIED)
            entries.append(entry)
    return entries


def read_class_folders(root: Path) -> list[Entry]:
    """[split/]class/[patient/]picture"""
    entries = []
    for file in pictures_under(root):
        entry = Entry(file.relative_to(root).as_posix(), root, str(file))
        folders = list(file.relative_to(root).parts[:-1])
        if folders and as_word(folders[0]) in SPLITS:
            entry.details["split"] = folders.pop(0)
        entry.labels = folders[:1] or [""]
        entry.identities = {
            ("patient", as_word(patient)) for patient in folders[1:2] if as_word(patient) not in NOT_PATIENTS
        }
        entries.append(entry)
    return entries


def _given(row: Row, fields: Mapping[str, tuple[str, ...]]) -> dict[str, str]:
    found = {name: row.first(*columns) for name, columns in fields.items()}
    return {name: value for name, value in found.items() if as_word(value) not in NOT_GIVEN}


def _has_labels(row: Row) -> bool:
    return any(column in row.cells for column in (*LABEL, *ONE_HOT))


def _label(row: Row) -> str:
    return row.first(*LABEL) or " and ".join(column for column in ONE_HOT if _is_marked(row, column))


def _is_marked(row: Row, column: str) -> bool:
    cell = row.get(column).casefold().replace(",", ".")
    with suppress(ValueError):
        if (number := float({"": "0", "false": "0", "true": "1"}.get(cell, cell))) in (0, 1):
            return number == 1
    raise ValueError(f"{column.upper()} is {row.get(column)!r}, not 0 or 1")
