"""Finds the pictures in a folder."""

from pathlib import Path

# What cameras, downloads and file managers leave beside pictures. Any other file is taken for one.
SIDECARS = {".aae", ".csv", ".db", ".ini", ".json", ".md", ".txt", ".xlsx", ".xml", ".xmp", ".zip"}


def pictures_under(folder: Path) -> list[Path]:
    return sorted(
        file
        for file in folder.rglob("*")
        if file.suffix.lower() not in SIDECARS
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
        and file.is_file()
    )
