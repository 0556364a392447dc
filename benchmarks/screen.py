"""How the screen treats what it was never shown: `python -m benchmarks.screen --help`.

It is fitted once without each source, and once without each kind of negative. No test picture is used.
"""

import tempfile
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer

from app.evaluation.outcomes import read_listed_picture
from app.inference.runtime import Graph
from app.manifest import Split, in_split, read_manifest, read_negatives
from app.parallel import on_every_core
from model_training import screening
from model_training.recipe import Recipe, read_recipe
from model_training.screening import Features

# MILK10k's two darkest grades.
DARK_TONES = ("0", "1")


def features_of(encoder: Graph, recipe: Recipe, paths: list[Path]) -> Features:
    preprocessing = recipe.preprocessing

    def features(path: Path) -> Features:
        square = preprocessing.square(read_listed_picture(path, preprocessing.decode_side).pixels)
        return encoder.run(preprocessing.normalised(square))[screening.FEATURES]

    return np.stack(list(on_every_core(features, paths, "Pictures to try")))


def print_row(name: str, right: Features, wrong: dict[str, Features], usual: Features, tried: Features) -> None:
    """Fits a screen to `right` and `wrong`, and sets its limits on `usual`."""
    head, names = screening.fitted_head(right, list(wrong.values())), [screening.DISTANCE, *wrong]

    def scores(features: Features) -> Features:
        return torch.stack(head(torch.from_numpy(features)), dim=1).numpy()

    limits = screening.screen_limits([dict(zip(names, row, strict=True)) for row in scores(usual)]).values()
    scored = scores(tried)
    declined = (scored > [limit.decline for limit in limits]).any(axis=1)
    doubted = (scored > [limit.doubt for limit in limits]).any(axis=1) & ~declined
    print(f"| {name} | {len(tried)} | {declined.mean():.1%} | {doubted.mean():.1%} |")


def main(
    data: Annotated[Path, typer.Option(help="A manifest with a `source` column.")],
    negatives: Annotated[list[Path], typer.Option(help="Pictures to decline, in the training and validation splits.")],
    recipe_name: Annotated[str, typer.Option("--recipe")] = "dermoscopy",
) -> None:
    recipe = read_recipe(recipe_name)
    samples = read_manifest(data, recipe.specimen)
    drawn, validation = (
        screening.drawn_for_screen(in_split(samples, Split.TRAIN), recipe),
        in_split(samples, Split.VALIDATION),
    )
    shown, unshown = (
        [row for path in negatives for row in read_negatives(path, split)] for split in (Split.TRAIN, Split.VALIDATION)
    )
    with tempfile.TemporaryDirectory() as scratch:
        example = torch.randn(1, 3, recipe.image_size, recipe.image_size)
        encoder = screening.as_served(screening.stored_encoder(recipe, example, Path(scratch, "encoder.onnx")))
    right, wrong = screening.features_by_kind(encoder, recipe, drawn, shown)
    usual = features_of(encoder, recipe, [sample.image for sample in validation])

    print("| Left out | Pictures | Declined | Assessed with a warning |\n| --- | --- | --- | --- |")
    for source in sorted({sample.source for sample in samples}):
        kept = right[[sample.source != source for sample in drawn]]
        is_own = np.array([sample.source == source for sample in validation])
        print_row(source, kept, wrong, usual[~is_own], usual[is_own])
    dark = [each for each in samples if each.traits.get("skin_tone") in DARK_TONES and each.split is not Split.TEST]
    if dark:
        kept = right[[sample not in dark for sample in drawn]]
        lighter = usual[[sample not in dark for sample in validation]]
        print_row("dark skin", kept, wrong, lighter, features_of(encoder, recipe, [sample.image for sample in dark]))
    for kind in sorted({negative.kind for negative in unshown}):
        others = {name: features for name, features in wrong.items() if name != f"is_{kind}"}
        print_row(
            kind, right, others, usual, features_of(encoder, recipe, [e.image for e in unshown if e.kind == kind])
        )


if __name__ == "__main__":
    typer.run(main)
