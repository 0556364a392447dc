"""Field types for what people type: spelling that cannot be seen never makes two values differ."""

import unicodedata
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, StringConstraints

LONGEST_LINE = 200


def tidied(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def _one_line(text: str) -> str:
    line = tidied(text)
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in line):
        raise ValueError("it contains a control character")
    return line


def _as_keyword(typed: Any) -> Any:
    return tidied(typed).casefold().replace(" ", "_") if isinstance(typed, str) else typed


Line = Annotated[str, StringConstraints(max_length=LONGEST_LINE), AfterValidator(_one_line)]
Keyword = BeforeValidator(_as_keyword)
