"""Typed text and ids as DICOM values (PS3.5, section 6.2)."""

import re
import uuid

from app.errors import ConflictError

UTF_8 = "ISO_IR 192"
LONGEST, LONGEST_SHORT = 64, 16
NAME_PARTS = 5
NAMESPACE = uuid.UUID("7d0b1c58-3f7e-4a0c-8f43-52c6b0a9e417")


def uid_of(*parts: object) -> str:
    """The same parts always give the same UID, so that an archive keeps one copy of what is sent twice."""
    return f"2.25.{uuid.uuid5(NAMESPACE, repr([str(part) for part in parts])).int}"


def long_string(text: str) -> str:
    """A backslash would start a second value."""
    return _cut(text.replace("\\", "/"), LONGEST)


def person_name(name: str | None) -> str:
    """A typed name is not split into family and given names: that would be a guess."""
    if not name:
        return ""
    parts = [part.replace("^", " ") for part in re.sub(r"[\\=]", " ", name).split("^", NAME_PARTS - 1)]
    kept = _cut("^".join(parts), LONGEST - 1)
    return kept if "^" in kept else f"{kept}^"


def identifier(text: str, what: str) -> str:
    """Never altered to fit, since it could then be another patient's."""
    if long_string(text) != text:
        raise ConflictError(f"DICOM cannot hold this {what}: it allows {LONGEST} bytes and no backslash.")
    return text


def if_it_fits(text: str | None, most_bytes: int) -> str:
    """Or else nothing, since a part of a number could be another order's."""
    return text if text and "\\" not in text and _cut(text, most_bytes) == text else ""


def _cut(text: str, most_bytes: int) -> str:
    return text.encode()[:most_bytes].decode(errors="ignore")
