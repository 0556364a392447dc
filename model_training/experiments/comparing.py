"""`lesionlens experiments`: runs a set, and lays its results side by side."""

import math
from pathlib import Path

import numpy as np
from sklearn.manifold import TSNE
from sklearn.metrics import silhouette_score

from app.diagnoses import MELANOMA, Specimen
from app.evaluation import figures
from app.evaluation.metrics import Values, Weights
from app.evaluation.outcomes import Outcomes
from app.manifest import read_manifest
from app.templating import render
from model_training.experiments.definition import ExperimentSet
from model_training.experiments.running import RunResult, fold_of, run

PERPLEXITY = 30


def compare(experiments: ExperimentSet, manifest: Path, out: Path, *, small: bool) -> str:
    """Returns a Markdown table, and writes any t-SNE plots into `out`."""
    rows = []
    for name, recipe in experiments.recipes(small=small).items():
        samples = read_manifest(manifest, recipe.specimen)
        versions = {name: samples}
        if count := experiments.folds:
            versions = {f"{name}, fold {fold + 1}": fold_of(samples, fold, count) for fold in range(count)}
        for label, dealt in versions.items():
            result = run(recipe, dealt, out)
            row = {"Run": label} | _figures(result, recipe.specimen)
            if experiments.spread:
                last = result.validation_accuracies[-math.ceil(len(result.validation_accuracies) / 10) :]
                row["Validation accuracy, last tenth"] = f"{np.median(last):.3f} ({min(last):.3f} to {max(last):.3f})"
            if name in experiments.embed:
                row["Silhouette of the features"] = f"{_plot(result, label, out):.3f}"
            rows.append(row)
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] * len(columns), *([row.get(column, "") for column in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _figures(result: RunResult, specimen: Specimen) -> dict[str, str]:
    def measure(outcomes: Outcomes, weights: Weights) -> dict[str, Values]:
        accuracy = {"Accuracy": figures.headline(outcomes, weights)["accuracy"]}
        if MELANOMA not in outcomes.classes:
            return accuracy
        melanoma = figures.of_class(outcomes, weights, name=MELANOMA)
        names = {"precision": "precision", "sensitivity": "recall", "f1": "F1", "auroc": "AUROC"}
        return accuracy | {f"Melanoma {label}": melanoma[name] for name, label in names.items()}

    outcomes = Outcomes.of_scores(specimen, result.classes, result.groups, result.truth, result.probabilities)
    return {name: str(figure) for name, figure in figures.with_intervals(outcomes, measure).items()}


def _plot(result: RunResult, label: str, out: Path) -> float:
    features, truth = np.array(result.features), np.array(result.truth)[result.embedded]
    points = TSNE(perplexity=min(PERPLEXITY, len(truth) - 1), random_state=0).fit_transform(features)
    points = (points - points.min(axis=0)) / np.ptp(points, axis=0)
    clouds = {name: points[truth == index].tolist() for index, name in enumerate(result.classes)}
    name = "-".join("".join(each if each.isalnum() else " " for each in label.lower()).split())
    (out / f"tsne-{name}.svg").write_text(render("embedding.svg", title=label, clouds=clouds), encoding="utf-8")
    return float(silhouette_score(features, truth))
