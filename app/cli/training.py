"""`lesionlens train` and `lesionlens evaluate`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from app.errors import SetupError
from app.manifest import Negative, Split, read_manifest, read_negatives

Manifest = Annotated[Path, typer.Option(metavar="MANIFEST", help="A CSV with image, diagnosis and split columns.")]
Negatives = Annotated[list[Path] | None, typer.Option(metavar="MANIFEST", help="Pictures to decline. May be repeated.")]


def _negatives_in(manifests: list[Path] | None, split: Split) -> list[Negative]:
    return [negative for manifest in manifests or [] for negative in read_negatives(manifest, split)]


def require_training_extra() -> None:
    if not all(find_spec(name) for name in ("torch", "lightning", "timm")):
        raise SetupError('Training needs the "train" extra. In the checkout, run: make train-install')


def train(
    recipe: Annotated[str, typer.Argument(help="A TOML file, or the name of a built-in recipe.")],
    data: Manifest,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the bundle goes. Give it again to resume.")],
    negatives: Negatives = None,
    start_from: Annotated[Path | None, typer.Option(metavar="BUNDLE", help="Go on from a bundle's weights.")] = None,
) -> None:
    """Train a recipe's networks, and write a calibrated model bundle."""
    require_training_extra()
    from app.inference.bundle import Bundle
    from model_training.recipe import read_recipe

    # Read first, so that a mistake in a file is named before PyTorch has loaded.
    chosen = read_recipe(recipe)
    samples = read_manifest(data, chosen.specimen)
    wrong = _negatives_in(negatives, Split.TRAIN)
    parent = Bundle.open(start_from) if start_from else None

    from model_training.train import train

    if bundle := train(chosen, samples, out, negatives=wrong, parent=parent):
        print(f"Wrote {bundle.version} to {out}")


def evaluate(
    bundle: Annotated[Path, typer.Argument(help="A model bundle's folder.")],
    data: Manifest,
    split: Split = Split.TEST,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the report goes.")] = Path("reports"),
    negatives: Negatives = None,
    stability: Annotated[bool, typer.Option("--stability", help="Also assess four altered copies of each.")] = False,
) -> None:
    """Assess a manifest's images as the server would, print the figures and write a report."""
    from app.evaluation import report
    from app.evaluation.figures import LABELS
    from app.inference.assessor import Assessor
    from app.inference.bundle import Bundle
    from app.settings import read_settings

    out.mkdir(parents=True, exist_ok=True)
    assessor = Assessor(Bundle.open(bundle), device=read_settings().device)
    measured = report.evaluate(
        assessor, data, split, negatives=_negatives_in(negatives, split), with_stability=stability
    )
    print(f"{measured.model_version} on {measured.images} {split} images, with 95% intervals")
    for name, figure in measured.figures.items():
        print(f"  {LABELS[name]:<40}{figure}")
    for remark in measured.remarks():
        print(remark)
    print("Report:", *measured.write(out))


def experiments(
    name: Annotated[str, typer.Argument(metavar="SET", help="A TOML file, or the name of a built-in set.")],
    data: Manifest,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the runs go. Give it again to resume.")],
    small: Annotated[bool, typer.Option("--small", help="At a size that fits a CPU.")] = False,
) -> None:
    """Run a set of the papers' experiments, and print its table."""
    require_training_extra()
    from model_training.experiments.comparing import compare
    from model_training.experiments.definition import read_set

    print(f"\n{compare(read_set(name), data, out, small=small)}")
