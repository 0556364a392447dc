"""`lesionlens train`: from a recipe and a manifest to a model bundle."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import lightning
from torch import nn

from app.diagnoses import VOCABULARY
from app.errors import ConflictError, RecipeError, TableError
from app.evaluation.outcomes import within_classes
from app.inference.bundle import MANIFEST, Bundle, checksum
from app.manifest import Negative, Sample, Split, in_split
from model_training.bundling import Run, write_bundle
from model_training.fitting import CHECKPOINT, fit
from model_training.graphs import load_graph_weights
from model_training.learner import Learner
from model_training.networks.build import build_networks
from model_training.networks.teacher import Teacher
from model_training.recipe import Loss, Recipe

PROGRESS = "progress"
# What may change between a run and its resumption.
ADJUSTABLE = {
    "licence": True,
    "mask_depicts": True,
    "microns_per_pixel": True,
    "screen": True,
    "data": {"workers"},
    "training": {"epochs", "validate_every", "devices"},
}


def train(
    recipe: Recipe, samples: list[Sample], out: Path, *, negatives: list[Negative], parent: Bundle | None = None
) -> Bundle | None:
    """None in the extra processes that Lightning starts for several devices."""
    if (out / MANIFEST).exists():
        raise ConflictError(f"{out} already holds a finished bundle. Choose another folder.")
    learner, run = prepare(recipe, samples, negatives=negatives, parent=parent)
    _claim(out / PROGRESS, run)
    return write_bundle(learner.networks, run, out) if fit(learner, out / PROGRESS) else None


def prepare(
    recipe: Recipe, samples: list[Sample], *, negatives: Sequence[Negative] = (), parent: Bundle | None = None
) -> tuple[Learner, Run]:
    classes = _classes(recipe, samples, parent)
    run = Run(recipe, classes, within_classes(samples, classes), list(negatives), parent)
    lightning.seed_everything(recipe.seed, verbose=False)
    networks = build_networks(recipe.stnet, recipe.dfm_resnet, len(classes), download=parent is None)
    if parent:
        for name, network in networks.items():
            load_graph_weights(network, parent.graph(name))
    return Learner(networks, recipe, classes, run.samples, _teachers(run)), run


def _teachers(run: Run) -> Learner | None:
    if not (teachers := run.recipe.teachers):
        return None
    networks = nn.ModuleDict({name: Teacher(config, len(run.classes)) for name, config in teachers.networks.items()})
    data = run.recipe.data.model_copy(update={"mixup_share": 0.0})
    # With a seed of their own, the pupils are shown pictures that the teachers have not seen.
    changes = {"training": teachers.training, "loss": Loss(), "data": data, "seed": run.recipe.seed + 1}
    return Learner(networks, run.recipe.model_copy(update=changes), run.classes, run.samples)


def _classes(recipe: Recipe, samples: list[Sample], parent: Bundle | None) -> list[str]:
    if parent:
        known = parent.manifest
        if (known.specimen, known.preprocessing) != (recipe.specimen, recipe.preprocessing):
            raise RecipeError(f"The bundle in {parent.folder} has another specimen or image_size than the recipe.")
        if recipe.classes and set(recipe.classes) != set(known.classes):
            raise RecipeError(f"The bundle in {parent.folder} has other classes than the recipe.")
        return known.classes
    present = {sample.diagnosis for sample in in_split(samples, Split.TRAIN)}
    if missing := set(recipe.classes or ()) - present:
        raise TableError(f"The training split has no {', '.join(sorted(missing))}.")
    classes = [name for name in VOCABULARY[recipe.specimen] if name in (recipe.classes or present)]
    if len(classes) < 2:
        raise TableError("The training split needs at least two diagnoses.")
    return classes


def identity_of(run: Run) -> dict[str, Any]:
    rows = [(row.image.name, row.diagnosis, row.split, row.group, bool(row.mask)) for row in run.samples]
    return {
        "recipe": run.recipe.model_dump(mode="json", exclude=ADJUSTABLE, exclude_defaults=True),  # type: ignore[arg-type]
        "manifest": checksum(json.dumps(rows).encode()),
        "starting bundle": run.parent and run.parent.version,
    }


def _claim(folder: Path, run: Run) -> None:
    """A checkpoint resumes only the run that wrote it."""
    identity, record = identity_of(run), folder / "run.json"
    if not (record.exists() and any(folder.rglob(CHECKPOINT))):
        folder.mkdir(parents=True, exist_ok=True)
        record.write_text(json.dumps(identity, indent=1))
    elif changed := [name for name, value in json.loads(record.read_text()).items() if identity[name] != value]:
        raise ConflictError(f"{folder} holds a run with another {' and '.join(changed)}. Choose another folder.")
