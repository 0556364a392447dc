"""`lesionlens models`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.audit.activity import os_user
from app.diagnoses import Specimen
from app.errors import InvalidInputError
from app.manifest import Sample, read_manifest

if TYPE_CHECKING:
    from app.evaluation.comparison import Comparison
    from app.inference.assessor import Assessor, MissingModel
    from app.registry.service import Registry
    from app.registry.switching import Decision
    from app.settings import Settings

models = typer.Typer(help="The clinic's models, and which is active.", no_args_is_help=True)

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
By = Annotated[str | None, typer.Option(metavar="NAME", help="Who decides. By default, the system's user.")]
Reason = Annotated[str | None, typer.Option(metavar="TEXT", help="Why. It is kept with the record.")]
OtherData = Annotated[Path | None, typer.Option("--data", metavar="MANIFEST", help="Other labelled pictures.")]
OneReader = Annotated[bool, typer.Option("--one-reader", help="Also trust one reader's unconfirmed diagnosis.")]


def open_registry() -> tuple["Registry", "Settings"]:
    from app.registry.service import Registry
    from app.settings import read_settings
    from app.store import Store

    settings = read_settings()
    return Registry(Store.open(settings), settings.models_dir), settings


def active_assessor(settings: "Settings", specimen: Specimen) -> "Assessor | MissingModel":
    """What the server would use. Where no clinic is kept, this makes no data folder."""
    from app.inference.assessor import Assessor, load_assessor

    if settings.database_url or (settings.data_dir / "lesionlens.db").exists():
        registry, _ = open_registry()
        if version := registry.promoted(specimen):
            return Assessor(registry.stored(version), device=settings.device)
    return load_assessor(settings.models_dir, specimen, device=settings.device)


def other_samples(manifest: Path | None, specimen: Specimen, classes: list[str]) -> list[Sample]:
    from app.evaluation.outcomes import within_classes

    return within_classes(read_manifest(manifest, specimen), classes) if manifest else []


def print_comparison(registry: "Registry", comparison: "Comparison", *, as_json: bool) -> None:
    import json

    from app.evaluation import gate
    from app.evaluation.figures import LABELS
    from app.registry.switching import verdict_on

    refusals = verdict_on(registry, comparison)
    if as_json:
        print(json.dumps(comparison.model_dump(mode="json") | {"refusals": refusals}))
        return
    print(f"{comparison.candidate} against {comparison.active or 'no active model'}")
    for name, trial in comparison.trials.items():
        print(
            f"\n{f'{name}: {trial.images} pictures':<28}{'Active':>8}{'Candidate':>11}   Change, with its 95% interval"
        )
        for key in filter(trial.candidate.figures.__contains__, gate.LIMITS):
            before = trial.active.figures.get(key) if trial.active else None
            values = f"{f'{before.value:.3f}' if before else '':>8}{trial.candidate.figures[key].value:>11.3f}"
            print(f"{LABELS[key]:<28}{values}   {trial.differences.get(key, '')}")
        print(f"The triage of {len(trial.changes)} changed.")
    print(f"\nAdmins find the report at /models/{comparison.candidate}")
    passed = f"The gate allows it. To serve it, run: lesionlens models promote {comparison.candidate}"
    print("\n  ".join(["The gate refuses it:", *refusals]) if refusals else passed)


def _decision(by: str | None, reason: str | None) -> "Decision":
    from pydantic import ValidationError

    from app.registry.switching import Decision

    try:
        return Decision(actor=by or os_user(), reason=reason)
    except ValidationError as error:
        raise InvalidInputError("--by and --reason each take one line of at most 200 characters.") from error


@models.command("list")
def list_models(as_json: AsJson = False) -> None:
    """List every model, with a star on each active one, and every promotion and rollback."""
    from app.registry import listing

    found = listing.list_models(open_registry()[0])
    if as_json:
        print(found.model_dump_json())
        return
    for model in found.models:
        made = f"\t{model.created_at:%Y-%m-%d}" if model.created_at else ""
        print(f"{'*' if model.active else ' '} {model.version}\t{model.origin}{made}")
    for switch in found.switches:
        what = f"{switch.kind} to {switch.version or 'no model'} by {switch.actor}"
        why = ", overriding the gate" * bool(switch.overridden) + (f": {switch.reason}" if switch.reason else "")
        print(f"{switch.created_at:%Y-%m-%d %H:%M} UTC  {what}{why}")


@models.command()
def compare(version: str, data: OtherData = None, one_reader: OneReader = False, as_json: AsJson = False) -> None:
    """Compare VERSION with the active model on the clinic's test patients."""
    from app.retraining.service import compare_with_active

    registry, settings = open_registry()
    bundle = registry.bundle(version)
    other = other_samples(data, bundle.manifest.specimen, bundle.manifest.classes)
    comparison = compare_with_active(registry, bundle, other, one_reader=one_reader, device=settings.device)
    print_comparison(registry, comparison, as_json=as_json)


@models.command()
def promote(
    version: str,
    reason: Reason = None,
    override: Annotated[bool, typer.Option("--override", help="Even if the gate refuses. Needs --reason.")] = False,
    by: By = None,
) -> None:
    """Serve VERSION from now on, if the gate allows it. No restart is needed."""
    from app.registry import switching

    registry, settings = open_registry()
    switch = switching.promote(registry, version, _decision(by, reason), override=override, device=settings.device)
    print(f"{switch.version} is active, in place of {switch.previous or 'no model'}.")


@models.command()
def rollback(specimen: Specimen = Specimen.DERMOSCOPY, reason: Reason = None, by: By = None) -> None:
    """Go back to the model that was active before the last promotion."""
    from app.registry import switching

    registry, settings = open_registry()
    switch = switching.roll_back(registry, specimen, _decision(by, reason), device=settings.device)
    print(f"{switch.version or 'No model'} is active, in place of {switch.previous}.")


@models.command("export")
def export_bundle(version: str, file: Annotated[Path, typer.Argument(help="The ZIP file to write.")]) -> None:
    """Write VERSION to one file."""
    from app.registry import archives

    archives.export_bundle(open_registry()[0], version, file)
    print(f"Wrote {version} to {file}")


@models.command("import")
def import_bundle(path: Annotated[Path, typer.Argument(exists=True, help="An exported file, or a bundle.")]) -> None:
    """Register a model as a candidate. Standard output is its version alone."""
    from app.registry import archives

    registry, settings = open_registry()
    print(archives.import_bundle(registry, path, device=settings.device))
