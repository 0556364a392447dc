"""Reads a manifest: the CSV that lists labelled images for training and evaluation."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import charset_normalizer

from app.diagnoses import OTHER, VOCABULARY, Specimen
from app.errors import ManifestError

REQUIRED_COLUMNS = ("image", "diagnosis", "split")
PROBLEMS_SHOWN = 10


class Split(StrEnum):
    TRAIN = "train"
    VALIDATION = "validation"
    TEST = "test"


@dataclass(frozen=True, slots=True)
class Sample:
    image: Path
    mask: Path | None
    diagnosis: str
    split: Split
    group: str
    source: str
    credit: str
    licence: str


def read_manifest(path: Path, specimen: Specimen) -> list[Sample]:
    """Raises one error that names the faulty lines, so that they can be fixed together."""
    samples, problems = [], []
    first_seen: dict[str | Path, tuple[int, Split]] = {}
    for line, row in read_rows(path, REQUIRED_COLUMNS):
        try:
            sample = _sample(row, path.parent, specimen)
        except ValueError as problem:
            problems.append(f"line {line}: {problem}")
            continue
        for kind, name in (("group", sample.group), ("image", sample.image)):
            first_line, split = first_seen.setdefault(name, (line, sample.split))
            if split != sample.split:
                problems.append(f"line {line}: {kind} {name} is in {sample.split}, but in {split} on line {first_line}")
                break
        samples.append(sample)
    if problems:
        hidden = len(problems) - PROBLEMS_SHOWN
        shown = problems[:PROBLEMS_SHOWN] + [f"and {hidden} more"] * (hidden > 0)
        raise ManifestError("\n  ".join([f"{path} cannot be used:", *shown]))
    return samples


def in_split(samples: list[Sample], split: Split) -> list[Sample]:
    chosen = [sample for sample in samples if sample.split == split]
    if not chosen:
        raise ManifestError(f"The manifest has no usable rows whose split is {split}.")
    return chosen


def read_rows(path: Path, required: tuple[str, ...]) -> Iterator[tuple[int, dict[str, str]]]:
    """Each filled row under the header, by column name, with its line number."""
    try:
        text = str(charset_normalizer.from_path(path).best())
    except OSError as error:
        raise ManifestError(f"{path} cannot be read: {error.strerror}.") from error
    # The header is known by its column names, so a title above it and any usual separator will do.
    for separator in ",;\t|":
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        try:
            header = next((names for row in rows if set(required) <= set(names := list(map(_word, row)))), None)
        except csv.Error:
            continue
        if header is None:
            continue
        if repeated := {name for name in header if name and header.count(name) > 1}:
            raise ManifestError(f"{path} has more than one column named {', '.join(sorted(repeated))}.")
        try:
            for row in rows:
                cells = [cell.strip() for cell in row]
                if any(cells[len(header) :]):
                    raise csv.Error("it has more cells than the header has names")
                if any(cells):
                    yield rows.line_num, dict(zip(header, cells, strict=False))
        except csv.Error as error:
            raise ManifestError(f"{path}, line {rows.line_num}: {error}.") from error
        return
    raise ManifestError(f"{path} is not a CSV file with the columns {', '.join(required)}.")


def _word(typed: str) -> str:
    return re.sub(r"[\s-]+", "_", typed.strip().casefold())


def _sample(row: dict[str, str], folder: Path, specimen: Specimen) -> Sample:
    def cell(column: str) -> str:
        if not row.get(column):
            raise ValueError(f"{column} is empty")
        return row[column]

    def file(column: str) -> Path:
        found = folder / cell(column).replace("\\", "/")
        if not found.is_file():
            raise ValueError(f"{column} {row[column]} does not exist")
        return found

    def choice(column: str, options: list[str]) -> str:
        if (word := _word(cell(column))) not in options:
            raise ValueError(f"{column} {row[column]!r} is not one of {', '.join(options)}")
        return word

    image = file("image")
    return Sample(
        image=image,
        mask=file("mask") if row.get("mask") else None,
        diagnosis=choice("diagnosis", [*VOCABULARY[specimen], OTHER]),
        split=Split(choice("split", list(Split))),
        group=_word(row.get("group", "")) or row["image"],
        source=_word(row.get("source", "")),
        credit=row.get("credit", ""),
        licence=row.get("licence", ""),
    )
