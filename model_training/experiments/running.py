"""Trains and tests one run of a set. Like the papers, it scores PyTorch's own answers, uncalibrated."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from pydantic import BaseModel
from sklearn.model_selection import StratifiedGroupKFold

from app.diagnoses import OTHER
from app.errors import RecipeError
from app.inference.bundle import checksum
from app.manifest import Sample, Split, in_split
from model_training.data.datasets import PlainImages
from model_training.fitting import CHECKPOINT, fit
from model_training.learner import Learner
from model_training.recipe import Recipe
from model_training.train import identity_of, prepare

EMBEDDED_PER_CLASS = 500


class RunResult(BaseModel):
    classes: list[str]
    groups: list[str]
    truth: list[int]
    probabilities: list[list[float]]
    # The input of the classifier, for the images at `embedded`.
    embedded: list[int]
    features: list[list[float]]
    validation_accuracies: list[float]


def fold_of(samples: list[Sample], number: int, count: int) -> list[Sample]:
    """The same images, split anew by group. Nothing is chosen on validation here, so it keeps its rows."""
    pooled = [sample for sample in samples if sample.split != Split.VALIDATION]
    folds = StratifiedGroupKFold(count, shuffle=True, random_state=0).split(
        pooled, [sample.diagnosis for sample in pooled], [sample.group for sample in pooled]
    )
    held_out = set(list(folds)[number][1])
    dealt = [replace(each, split=Split.TEST if index in held_out else Split.TRAIN) for index, each in enumerate(pooled)]
    return dealt + in_split(samples, Split.VALIDATION)


def run(recipe: Recipe, samples: list[Sample], out: Path) -> RunResult:
    """Sets share a run that they have in common, and a finished run is not repeated."""
    if recipe.training.devices > 1 or (recipe.stnet and recipe.dfm_resnet):
        raise RecipeError("An experiment trains one network on one device.")
    learner, prepared = prepare(recipe, [sample for sample in samples if sample.diagnosis != OTHER])
    folder = out / "runs" / checksum(json.dumps([identity_of(prepared), recipe.training.epochs]).encode())[:16]
    record = folder / "result.json"
    if not record.exists():
        fit(learner, folder)
        unfinished = folder / "result.part"
        unfinished.write_text(_tested(learner, in_split(prepared.samples, Split.TEST), folder).model_dump_json())
        unfinished.replace(record)
        (folder / CHECKPOINT).unlink()
    return RunResult.model_validate_json(record.read_text())


@torch.inference_mode()
def _tested(learner: Learner, samples: list[Sample], folder: Path) -> RunResult:
    learner.eval().to("cuda" if torch.cuda.is_available() else "cpu")
    ((name, network),) = learner.networks.items()
    features, logits = [], []
    network.get_submodule("classifier").register_forward_pre_hook(lambda _, inputs: features.append(inputs[0].cpu()))
    for batch in learner.loader(PlainImages(samples, learner.classes, learner.recipe), drop_last=False):
        logits.append(learner(batch.images.to(learner.device))[name].logits.cpu())
    truth = np.array([learner.classes.index(sample.diagnosis) for sample in samples])
    smallest = min(EMBEDDED_PER_CLASS, *np.unique(truth, return_counts=True)[1])
    random = np.random.default_rng(0)
    embedded = [index for each in set(truth) for index in random.permutation(np.flatnonzero(truth == each))[:smallest]]
    return RunResult(
        classes=learner.classes,
        groups=[sample.group for sample in samples],
        truth=truth.tolist(),
        probabilities=torch.cat(logits).softmax(1).tolist(),
        embedded=embedded,
        features=torch.cat(features)[embedded].double().round(decimals=4).tolist(),
        validation_accuracies=_logged(folder, f"{name}_accuracy"),
    )


def _logged(folder: Path, metric: str) -> list[float]:
    """By epoch. Each resumption has a log of its own, and may repeat an epoch."""
    by_epoch: dict[int, float] = {}
    for log in sorted(folder.glob("logs/*/metrics.csv"), key=lambda path: path.stat().st_mtime):
        with log.open() as file:
            by_epoch |= {int(row["epoch"]): float(row[metric]) for row in csv.DictReader(file) if row.get(metric)}
    return [by_epoch[epoch] for epoch in sorted(by_epoch)]
