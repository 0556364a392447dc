"""Reads a CSV file as a spreadsheet saves it, and names each faulty line."""

import csv
import io
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from app.errors import ConflictError, InvalidInputError, NotFoundError, TableError

PROBLEMS_SHOWN = 10
# As `as_word` spells them, which makes a dash an underscore.
NOT_GIVEN = {"", "na", "n/a", "nan", "null", "none", "unknown", "_"}
Parsed = TypeVar("Parsed")


def as_word(typed: str) -> str:
    return re.sub(r"[\s-]+", "_", typed.strip().casefold())


@dataclass(frozen=True, slots=True)
class Row:
    """Its methods raise ValueError, which `parse_rows` reports with the line."""

    path: Path
    line: int
    cells: dict[str, str]

    def get(self, column: str) -> str:
        return self.cells.get(column, "")

    def first(self, *columns: str) -> str:
        return next(filter(None, map(self.get, columns)), "")

    def required(self, column: str) -> str:
        if not self.get(column):
            raise ValueError(f"{column} is empty")
        return self.cells[column]

    def choice(self, column: str, options: list[str]) -> str:
        if (word := as_word(self.required(column))) not in options:
            raise ValueError(f"{column} {self.get(column)!r} is not one of {', '.join(options)}")
        return word

    def file(self, column: str) -> Path:
        found = self.path.parent / self.required(column).replace("\\", "/")
        if not found.is_file():
            raise ValueError(f"{column} {self.get(column)} does not exist")
        return found


def as_text(content: bytes) -> str:
    """By its byte order mark, or else as UTF-8, or else as Excel saves it. Guessing garbles short files."""
    from bs4 import UnicodeDammit

    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def read_text(path: Path) -> str:
    try:
        return as_text(path.read_bytes())
    except OSError as error:
        raise TableError(f"{path} cannot be read: {error.strerror}.") from error


def read_table(path: Path, *headers: tuple[str, ...]) -> list[Row]:
    return table_in(read_text(path), path, *headers)


def table_in(text: str, path: Path, *headers: tuple[str, ...]) -> list[Row]:
    """The filled rows under the first line that has all the columns of one of `headers`.

    Since the header is known by its names, a title above it and any usual separator will do.
    """
    for separator in ",;\t|":
        lines = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        try:
            for cells in lines:
                names = [as_word(cell) for cell in cells]
                if len(names) > 1 and any(set(wanted) <= set(names) for wanted in headers):
                    return _rows_under(names, path, ((lines.line_num, cells) for cells in lines))
        except csv.Error as error:
            raise TableError(f"{path}, line {lines.line_num}: {error}.") from error
    raise TableError(f"{path} is not a CSV file with the columns {', '.join(headers[0])}.")


def _rows_under(names: list[str], path: Path, lines: Iterable[tuple[int, list[str]]]) -> list[Row]:
    if repeated := {name for name in names if name and names.count(name) > 1}:
        raise csv.Error(f"more than one column is named {', '.join(sorted(repeated))}")
    rows = []
    for line, typed in lines:
        cells = [cell.strip() for cell in typed]
        if any(cells[len(names) :]):
            raise csv.Error("it has more cells than the header has names")
        if any(cells):
            rows.append(Row(path, line, dict(zip(names, cells + [""] * len(names), strict=False))))
    return rows


def parse_rows(rows: list[Row], parse: Callable[[Row], Parsed]) -> list[Parsed]:
    """Raises one error that names the faulty lines, so that they can be fixed together."""
    parsed, problems = [], []
    for row in rows:
        try:
            parsed.append(parse(row))
        except (ValueError, OSError, InvalidInputError, ConflictError, NotFoundError) as problem:
            problems.append(f"line {row.line}: {problem}")
    raise_problems(f"{rows[0].path} cannot be used:" if rows else "", problems)
    return parsed


def raise_problems(heading: str, problems: list[str]) -> None:
    if problems:
        hidden = len(problems) - PROBLEMS_SHOWN
        raise TableError("\n  ".join([heading, *problems[:PROBLEMS_SHOWN], *[f"and {hidden} more"] * (hidden > 0)]))
