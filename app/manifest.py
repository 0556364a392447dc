"""Reads a manifest: the CSV that lists labelled images for training and evaluation."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import TypeVar

from app.csv_table import Row, as_word, parse_rows, read_table
from app.diagnoses import OTHER, VOCABULARY, Specimen
from app.errors import TableError

TRAITS = ("source", "site", "sex", "age", "skin_tone", "confirmed_by")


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
    source: str = ""
    credit: str = ""
    licence: str = ""
    # What a report is broken down by, where the row gives it.
    traits: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Negative:
    """A picture of a kind that the model is to decline."""

    image: Path
    split: Split
    kind: str
    credit: str
    licence: str


Listed = TypeVar("Listed", Sample, Negative)


def read_manifest(path: Path, specimen: Specimen) -> list[Sample]:
    first_seen: dict[str | Path, tuple[int, Split]] = {}

    def sample_of(row: Row) -> Sample:
        sample = Sample(
            image=row.file("image"),
            mask=row.file("mask") if row.get("mask") else None,
            diagnosis=row.choice("diagnosis", [*VOCABULARY[specimen], OTHER]),
            split=Split(row.choice("split", list(Split))),
            group=as_word(row.get("group")) or row.get("image"),
            source=as_word(row.get("source")),
            credit=row.get("credit"),
            licence=row.get("licence"),
            traits={column: " ".join(row.get(column).casefold().split()) for column in TRAITS if row.get(column)},
        )
        for kind, name in (("group", sample.group), ("image", sample.image)):
            first_line, split = first_seen.setdefault(name, (row.line, sample.split))
            if split != sample.split:
                raise ValueError(f"{kind} {name} is in {sample.split}, but in {split} on line {first_line}")
        return sample

    return parse_rows(read_table(path, ("image", "diagnosis", "split")), sample_of)


def read_negatives(path: Path, wanted: Split) -> list[Negative]:
    """Another specimen's manifest will do."""

    def negative_of(row: Row) -> Negative:
        split = Split(row.choice("split", list(Split)))
        kind = as_word(row.get("kind") or path.resolve().parent.name)
        return Negative(row.file("image"), split, kind, row.get("credit"), row.get("licence"))

    return in_split(parse_rows(read_table(path, ("image", "split")), negative_of), wanted)


def in_split(rows: list[Listed], split: Split) -> list[Listed]:
    chosen = [row for row in rows if row.split == split]
    if not chosen:
        raise TableError(f"The manifest has no usable rows whose split is {split}.")
    return chosen
