"""A model bundle: an immutable folder of ONNX graphs and `bundle.json`, which describes them."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from app.diagnoses import VOCABULARY, Specimen
from app.errors import BundleError
from app.inference.calibration import Calibration
from app.inference.networks import SCREEN
from app.inference.preprocessing import Preprocessing
from app.inference.runtime import Ranges
from app.inference.triage import Thresholds

MANIFEST = "bundle.json"
FORMAT = 1
DIGEST_CHARACTERS = 12


class Credit(BaseModel):
    credit: str
    licence: str
    images: int


class ScreenLimit(BaseModel):
    """A score above `doubt` brings a warning; above `decline`, the picture is not assessed."""

    doubt: float
    decline: float


class BundleManifest(BaseModel):
    format: Literal[1] = 1
    specimen: Specimen
    classes: list[str] = Field(min_length=2)
    preprocessing: Preprocessing
    # Of the square that the networks are shown. Without it, slides cannot be tiled.
    microns_per_pixel: float | None = None
    mask_depicts: str | None
    # The SHA-256 of each graph, by its file's stem.
    graphs: dict[str, str]
    # Only for the graphs that were shown to be safe in eight bits.
    activation_ranges: dict[str, Ranges]
    members: dict[str, Calibration] = Field(min_length=1)
    ensemble: Calibration
    thresholds: Thresholds
    # The patients with melanoma (for the colon, cancer) that the thresholds were fitted to, if that is known.
    calibration_positives: int = 0
    screen_limits: dict[str, ScreenLimit] = Field(min_length=1)
    prevalence: dict[str, float]
    validation: dict[str, float]
    licence: str
    credits: list[Credit]
    recipe: dict[str, Any]
    # The version whose weights this one started from.
    parent: str | None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not set(self.classes) <= set(VOCABULARY[self.specimen]):
            raise ValueError(f"not every class is a {self.specimen} diagnosis")
        if set(self.graphs) != set(self.members) | {SCREEN}:
            raise ValueError("the graphs are not those that the rest of the file describes")
        return self


@dataclass(frozen=True, slots=True)
class Bundle:
    folder: Path
    manifest: BundleManifest
    # Ends in a digest of the manifest, which holds the graphs' checksums: no two models share one.
    version: str

    @classmethod
    def open(cls, folder: Path) -> Self:
        try:
            fields = json.loads(_read(folder, MANIFEST))
            version = fields.pop("version")
            if fields["format"] > FORMAT:
                raise BundleError(f"The model bundle in {folder} needs a newer release of LesionLens.")
            if version != _version_of(fields):
                raise _damaged(folder, f"{MANIFEST} was changed after it was written")
            return cls(folder, BundleManifest.model_validate(fields), version)
        except (ValueError, ValidationError, KeyError, TypeError, AttributeError) as error:
            raise _damaged(folder, f"{MANIFEST} is not valid") from error

    @classmethod
    def write(cls, folder: Path, manifest: BundleManifest) -> Self:
        fields = manifest.model_dump(mode="json")
        # This file marks a training run as finished, so a kill must not leave half of it.
        unfinished = folder / f"{MANIFEST}.part"
        unfinished.write_text(json.dumps({"version": _version_of(fields), **fields}, indent=2) + "\n")
        unfinished.replace(folder / MANIFEST)
        return cls.open(folder)

    def graph(self, name: str) -> bytes:
        if name not in self.manifest.graphs:
            raise BundleError(f"The model bundle in {self.folder} has no {name}.")
        content = _read(self.folder, f"{name}.onnx")
        if checksum(content) != self.manifest.graphs[name]:
            raise _damaged(self.folder, f"{name}.onnx does not match its checksum")
        return content


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _version_of(fields: dict[str, Any]) -> str:
    return f"{fields['specimen']}-{checksum(json.dumps(fields, sort_keys=True).encode())[:DIGEST_CHARACTERS]}"


def _read(folder: Path, name: str) -> bytes:
    try:
        return (folder / name).read_bytes()
    except OSError as error:
        raise _damaged(folder, f"{name} cannot be read ({error.strerror})") from error


def _damaged(folder: Path, cause: str) -> BundleError:
    return BundleError(
        f"The model bundle in {folder} is missing or damaged: {cause}. Restore it from a copy, or reinstall LesionLens."
    )
