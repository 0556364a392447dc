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
    microns_per_pixel: Annotated[float | None, typer.Option(help="For histology; by default, the file's.")] = None,
) -> None:
    """Assess pictures and store nothing. Exits with 1 if a file could not be read."""
    from app.cli.models import active_assessor
    from app.parallel import on_every_core
    from app.settings import read_settings
    from app.slides.files import assess_file

    files = _files_in(paths, skipped=masks)
    if masks:
        _check_mask_names(files, masks)
        masks.mkdir(parents=True, exist_ok=True)
    settings = read_settings()
    assessor = active_assessor(settings, specimen)

    def outcome_of(file: Path) -> "Assessment | InvalidInputError":
        try:
            if file.is_dir():
                raise InvalidInputError("The folder holds no pictures.")
            result, size = assess_file(file, specimen, assessor, settings.limits, microns_per_pixel)
        except InvalidInputError as error:
            return error
        if masks and result.mask:
            (masks / f"{file.stem}.png").write_bytes(result.mask.png_at_size(size))
        return result.assessment

    # One slide keeps every core busy by itself.
    outcomes = on_every_core(outcome_of, files) if specimen is Specimen.DERMOSCOPY else map(outcome_of, files)
    failed = False
    for file, outcome in zip(files, outcomes, strict=True):
        if isinstance(outcome, InvalidInputError):
            failed, fields, words = True, {"error": str(outcome)}, str(outcome)
        else:
            fields, words = outcome.model_dump(mode="json", exclude_none=True), _in_words(outcome, specimen)
        print(json.dumps({"file": str(file), **fields}) if as_json else f"{_shown(file)}: {words}", flush=True)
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
    from app.inference.assessment import percent, triage_words

    warnings = [warning.message for warning in assessment.warnings or []]
    if slide := assessment.slide:
        top = slide.regions[0]
        highest = f"the highest, {percent(top.malignancy)}, is at x {top.x}, y {top.y}"
        return " ".join([f"{slide.scored_tiles} tiles scored; {highest}.", *warnings])
    if not (assessment.triage and assessment.diagnosis) or assessment.malignancy is None:
        return f"Not assessed. {assessment.reason and assessment.reason.message}"
    sentences = [
        f"{triage_words(assessment.triage, specimen)}.",
        f"Likeliest: {VOCABULARY[specimen][assessment.diagnosis].label}.",
        f"Any cancer: {percent(assessment.malignancy)}.",
        *warnings,
    ]
    return " ".join(sentences)
