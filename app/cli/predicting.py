"""`lesionlens predict`."""

import json
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.diagnoses import VOCABULARY, Specimen
from app.errors import InvalidInputError
from app.imaging.folders import pictures_under

if TYPE_CHECKING:
    from app.inference.assessment import Assessment


def predict(
    paths: Annotated[list[Path], typer.Argument(help="Pictures, or folders to search for them.")],
    specimen: Specimen = Specimen.DERMOSCOPY,
    as_json: Annotated[bool, typer.Option("--json", help="Print one line of JSON for each file.")] = False,
    masks: Annotated[Path | None, typer.Option(metavar="DIR", help="Write each mask to DIR/<stem>.png.")] = None,
) -> None:
    """Assess pictures and store nothing. Exits with 1 if a file could not be read."""
    from app.imaging.limits import Limits
    from app.imaging.picture import read_picture_file
    from app.inference.assessor import load_assessor
    from app.settings import read_settings

    files = _files_in(paths, skipped=masks)
    if masks:
        _check_mask_names(files, masks)
        masks.mkdir(parents=True, exist_ok=True)
    settings = read_settings()
    limits = Limits(settings.max_megabytes, settings.max_megapixels)
    assessor = load_assessor(settings.models_dir, specimen, device=settings.device)
    failed = False
    for file in files:
        try:
            if file.is_dir():
                raise InvalidInputError("The folder holds no pictures.")
            picture = read_picture_file(file, shortest_side=assessor.decode_side, limits=limits)
        except InvalidInputError as error:
            failed = True
            print(json.dumps({"file": str(file), "error": str(error)}) if as_json else f"{_shown(file)}: {error}")
            continue
        result = assessor.assess(picture)
        if masks and result.mask:
            (masks / f"{file.stem}.png").write_bytes(result.mask.png_at_size(picture.size))
        fields = {"file": str(file), **result.assessment.model_dump(mode="json", exclude_none=True)}
        print(
            json.dumps(fields) if as_json else f"{_shown(file)}: {_in_words(result.assessment, specimen)}", flush=True
        )
    raise typer.Exit(failed)


def _files_in(paths: list[Path], *, skipped: Path | None) -> list[Path]:
    files = []
    for path in paths:
        found = [path]
        if path.is_dir():
            # Masks from an earlier run may lie in a folder among the pictures.
            earlier = skipped and skipped.resolve() != path.resolve() and skipped.resolve()
            found = [file for file in pictures_under(path) if file.parent.resolve() != earlier]
        files += found or [path]
    return list(dict.fromkeys(files))


def _check_mask_names(files: list[Path], masks: Path) -> None:
    stem, count = Counter(file.stem.casefold() for file in files).most_common(1)[0]
    if count > 1:
        raise InvalidInputError(f"{count} pictures are named {stem}, so their masks would replace each other.")
    for file in files:
        if (mask := masks / f"{file.stem}.png").exists() and file.exists() and mask.samefile(file):
            raise InvalidInputError(f"The mask of {file} would replace the picture. Choose another folder.")


def _shown(file: Path) -> str:
    return str(file) if str(file).isprintable() else ascii(str(file))


def _in_words(assessment: "Assessment", specimen: Specimen) -> str:
    from app.inference.assessment import TRIAGE_WORDS, percent

    if not (assessment.triage and assessment.diagnosis) or assessment.malignancy is None:
        return f"Not assessed. {assessment.reason and assessment.reason.message}"
    sentences = [
        f"{TRIAGE_WORDS[assessment.triage]}.",
        f"Likeliest: {VOCABULARY[specimen][assessment.diagnosis].label}.",
        f"Any cancer: {percent(assessment.malignancy)}.",
        *(warning.message for warning in assessment.warnings or []),
    ]
    return " ".join(sentences)
