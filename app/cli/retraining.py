"""`lesionlens retrain`."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from app.cli.models import AsJson, OneReader, OtherData, open_registry, other_samples, print_comparison
from app.cli.training import require_training_extra
from app.diagnoses import SPECIMEN_LABELS, VOCABULARY, Specimen
from app.errors import ConflictError, InvalidInputError, RecipeError, SetupError
from app.manifest import Sample, Split

if TYPE_CHECKING:
    from app.inference.bundle import Bundle
    from app.retraining.preview import Preview
    from model_training.recipe import Recipe
    from model_training.tuning import Tuning


def retrain(
    specimen: Specimen = Specimen.DERMOSCOPY,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be used.")] = False,
    as_json: AsJson = False,
    data: OtherData = None,
    one_reader: OneReader = False,
    recipe: Annotated[str | None, typer.Option(help="For a specimen that has no model yet.")] = None,
    epochs: Annotated[int | None, typer.Option(min=1, max=1000, help="Passes over the training cases.")] = None,
    learning_rate: Annotated[float | None, typer.Option(min=1e-7, max=0.1)] = None,
    blend: Annotated[float | None, typer.Option(min=0, max=1, help="The share of the change to keep.")] = None,
    nice: Annotated[int, typer.Option(min=0, max=19, help="How far to give way to the server.")] = 10,
) -> None:
    """Fine-tune the active model on signed reviews, and register a candidate. Run it again to resume."""
    if sys.platform != "win32":
        # First, since only threads that start later inherit it.
        os.nice(nice)
    from app.inference.bundle import checksum
    from app.retraining import preview, service
    from app.retraining.selection import select_cases
    from app.retraining.snapshots import workspace_of
    from model_training.tuning import Tuning

    registry, settings = open_registry()
    options: dict[str, Any] = {"epochs": epochs, "learning_rate": learning_rate, "blend": blend}
    options = {name: value for name, value in options.items() if value is not None}
    start = _starting_point(registry.active(specimen), specimen, recipe, options)
    classes, name = _classes_and_name(start)
    other, tuning = other_samples(data, specimen, classes), Tuning(**options)
    with registry.store.database.read() as db:
        selection = select_cases(db, specimen, classes, one_reader=one_reader)
    counts = [sum(each.split is Split.TRAIN for each in rows) for rows in (selection.pictures, other)]
    found = preview.preview(specimen, name, selection, other, training_seconds=_seconds(start, tuning, *counts))
    try:
        require_training_extra()
    except SetupError as error:
        found.needs.append(str(error))
    if dry_run:
        print(found.model_dump_json() if as_json else _in_words(found))
        return
    if found.needs:
        raise InvalidInputError("\n  ".join([f"{found.eligible} cases are eligible. Retraining needs:", *found.needs]))

    workspace = workspace_of(settings.data_dir, specimen)
    with _alone_in(workspace), redirect_stdout(sys.stderr):
        print(_in_words(found))
        comparison = service.retrain(
            registry,
            specimen,
            selection.pictures,
            other,
            plan=checksum(json.dumps([name, repr(tuning), repr(other), one_reader]).encode()),
            trainer=lambda own, folder: _trained(start, own, other, tuning, folder),
            workspace=workspace,
            device=settings.device,
        )
    print_comparison(registry, comparison, as_json=as_json)


def _starting_point(
    active: "Bundle | None", specimen: Specimen, recipe: str | None, options: dict[str, Any]
) -> "Bundle | Recipe":
    from model_training.recipe import read_recipe

    if active and recipe:
        raise RecipeError(f"{active.version} is active, and has its own recipe. To start afresh, use `train`.")
    if active:
        return active
    if "blend" in options:
        raise RecipeError("--blend needs an active model to blend with.")
    chosen = read_recipe(recipe or ("dermoscopy" if specimen is Specimen.DERMOSCOPY else "colorectal_histology"))
    if recipe and chosen.specimen is not specimen:
        raise RecipeError(f"{recipe} is not a recipe for {SPECIMEN_LABELS[specimen]}.")
    # Skin histology borrows the colorectal recipe's networks, but not what it says of its own pictures.
    borrowed = {"specimen": specimen, "classes": None, "microns_per_pixel": None, "mask_depicts": "lesion"}
    changes: dict[str, Any] = (
        {} if recipe else {"licence": "Not stated"} | ({} if chosen.specimen is specimen else borrowed)
    )
    return chosen.model_copy(update=changes | {"training": chosen.training.model_copy(update=options)})


def _classes_and_name(start: "Bundle | Recipe") -> tuple[list[str], str]:
    from app.inference.bundle import Bundle, checksum

    if isinstance(start, Bundle):
        return start.manifest.classes, start.version
    return list(start.classes or VOCABULARY[start.specimen]), f"recipe-{checksum(start.model_dump_json().encode())[:8]}"


def _seconds(start: "Bundle | Recipe", tuning: "Tuning", own: int, other: int) -> float:
    from app.inference.bundle import Bundle
    from app.retraining.preview import FINE_TUNED_PER_SECOND, TRAINED_PER_SECOND
    from model_training.tuning import images_per_epoch

    if isinstance(start, Bundle):
        return tuning.epochs * images_per_epoch(own, other) / FINE_TUNED_PER_SECOND
    stages = [start.training, *([start.teachers.training] if start.teachers else [])]
    return sum(stage.epochs * (stage.images_per_epoch or own + other) for stage in stages) / TRAINED_PER_SECOND


def _trained(start: "Bundle | Recipe", own: list[Sample], other: list[Sample], tuning: "Tuning", out: Path) -> "Bundle":
    from app.inference.bundle import MANIFEST, Bundle
    from model_training.fine_tuning import fine_tune
    from model_training.train import train

    if (out / MANIFEST).exists():
        return Bundle.open(out)
    if isinstance(start, Bundle):
        return fine_tune(start, own, other, tuning, out)
    if start.training.devices > 1:
        raise RecipeError("`retrain` uses one device. For several, use `train` and `models import`.")
    train(start, own + other, out, negatives=[])
    return Bundle.open(out)


@contextmanager
def _alone_in(workspace: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    try:
        lock = FileLock(workspace.with_suffix(".lock"), blocking=False).acquire()
    except Timeout as error:
        raise ConflictError("Another retraining of this specimen is running.") from error
    with lock:
        yield


def _in_words(found: "Preview") -> str:
    from app.retraining.selection import REASONS

    rows = found.by_class | ({"pictures from --data": found.other_data} if found.other_data else {})
    return "\n".join(
        [
            f"{found.eligible} cases are eligible, with {found.corrected_masks} corrected masks.",
            f"{'':<26}" + "".join(f"{split:>12}" for split in Split),
            *(f"{name:<26}" + "".join(f"{row.get(split, 0):>12}" for split in Split) for name, row in rows.items()),
            *(f"Left out {count}: {REASONS[reason]}." for reason, count in found.left_out_because.items()),
            f"From {found.starts_from}, it takes about {found.expected_minutes} minutes on two processor cores.",
            *found.warnings,
            *(f"Needed: {need}" for need in found.needs),
        ]
    )
