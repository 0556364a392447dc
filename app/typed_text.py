"""Field types for what people type: spelling that cannot be seen never makes two values differ."""

import unicodedata
from collections.abc import Iterable, Mapping
from datetime import date, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, StringConstraints, model_validator

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def tidied(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def for_search(text: str) -> str:
    """Without case or accents."""
    return "".join(
        each for each in unicodedata.normalize("NFKD", tidied(text).casefold()) if not unicodedata.combining(each)
    )


def as_cell(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if text.startswith(FORMULA_STARTS) else text


def _one_line(text: str) -> str:
    line = tidied(text)
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in line):
        raise ValueError("it contains a control character")
    return line


def _without_invisibles(line: str) -> str:
    """Text copied from another system often carries a direction mark."""
    if visible := tidied("".join(each for each in line if unicodedata.category(each) != "Cf")):
        return visible
    raise ValueError("it has no visible character")


def _lines(text: str) -> str:
    return "\n".join(map(_one_line, text.strip().splitlines()))


def _as_keyword(typed: Any) -> Any:
    return tidied(typed).casefold().replace(" ", "_").replace("-", "_") if isinstance(typed, str) else typed


def _with_decimal_point(typed: Any) -> Any:
    return typed.replace(",", ".").casefold().removesuffix("mm").strip() if isinstance(typed, str) else typed


def _written_year_first(typed: Any) -> Any:
    """Pydantic would take 19800102 for a number of seconds."""
    try:
        return typed if isinstance(typed, date) else datetime.fromisoformat(typed.strip()).replace(tzinfo=None)
    except (ValueError, AttributeError):
        raise ValueError("write it year first, as in 1980-12-31") from None


Line = Annotated[str, StringConstraints(max_length=200), AfterValidator(_one_line)]
Reference = Annotated[Line, AfterValidator(_without_invisibles)]
Paragraphs = Annotated[str, StringConstraints(max_length=2000), AfterValidator(_lines)]
Keyword = BeforeValidator(_as_keyword)
DecimalComma = BeforeValidator(_with_decimal_point)
Number = Annotated[float, DecimalComma]
Day = Annotated[date, BeforeValidator(_written_year_first)]
ClockTime = Annotated[datetime, BeforeValidator(_written_year_first)]


class Typed(BaseModel):
    """What someone sends. A blank is no value, and a misspelt field is refused, not dropped."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        blank = {name for name, value in fields.items() if isinstance(value, str) and not value.strip()}
        cleared = {name: None for name, field in cls.model_fields.items() if name in blank and field.default is None}
        return {name: value for name, value in fields.items() if name not in blank} | cleared


def in_words(faults: Iterable[Mapping[str, Any]]) -> str:
    """Pydantic's errors as sentences that name the field."""

    def sentence(fault: Mapping[str, Any]) -> str:
        name = next((part for part in reversed(fault["loc"]) if isinstance(part, str) and part != "body"), "")
        cause = "there is no such field" if fault["type"] == "extra_forbidden" else fault["msg"]
        cause = "send it as a file, with a file name" if "UploadFile" in cause else cause.removeprefix("Value error, ")
        return f"{name}: {cause}." if name else f"{cause[0].upper()}{cause[1:]}."

    return " ".join(map(sentence, faults))
