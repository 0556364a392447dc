"""Finds the data folders: under `app/` in a wheel, and beside it in a checkout."""

from pathlib import Path
from typing import Literal

PACKAGE = Path(__file__).parent


def resource_folder(name: Literal["migrations", "models", "static", "templates"]) -> Path:
    root = PACKAGE if (PACKAGE / "templates").is_dir() else PACKAGE.parent
    return root / name
