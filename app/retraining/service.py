"""One retraining from snapshot to candidate, around whatever trains the networks."""

import shutil
import uuid
from collections.abc import Callable
from pathlib import Path

from app.diagnoses import VOCABULARY, Specimen
from app.errors import ConflictError
from app.evaluation.comparison import CLINIC, OTHER_DATA, Comparison, Trial, compare
from app.inference.assessor import Assessor
from app.inference.bundle import Bundle
from app.inference.runtime import Device
from app.manifest import Sample, Split
from app.registry.service import Registry, add_comparison, latest_comparison, lineage_of
from app.registry.tables import Origin
from app.retraining.selection import Labelled, select_cases
from app.retraining.snapshots import freeze, samples_of
from app.retraining.tables import Snapshot

# Takes the clinic's samples and a folder that outlasts a kill.
Trainer = Callable[[list[Sample], Path], Bundle]


def retrain(
    registry: Registry,
    specimen: Specimen,
    pictures: list[Labelled],
    other: list[Sample],
    *,
    plan: str,
    trainer: Trainer,
    workspace: Path,
    device: Device,
) -> Comparison:
    """The caller must be alone in `workspace`."""
    database = registry.store.database
    with database.write() as db:
        snapshot, pictures = freeze(db, specimen, pictures, plan)
    folder = workspace / str(snapshot.id)
    folder.mkdir(parents=True, exist_ok=True)
    for abandoned in set(workspace.iterdir()) - {folder}:
        shutil.rmtree(abandoned)
    samples = samples_of(registry.store, pictures, folder)
    bundle = trainer(samples, folder / "bundle")
    comparison = _compared(registry, bundle, samples, other, device)
    registry.register(bundle, Origin.RETRAINED, {picture.patient_id: picture.split for picture in pictures})
    with database.write() as db:
        add_comparison(db, comparison)
        db.get_one(Snapshot, snapshot.id).candidate = bundle.version
    shutil.rmtree(folder)
    return comparison


def compare_with_active(
    registry: Registry, bundle: Bundle, other: list[Sample], *, one_reader: bool, device: Device
) -> Comparison:
    """On today's test patients, for a model that was made elsewhere or before the last switch."""
    specimen, store = bundle.manifest.specimen, registry.store
    standing = {} if any(each.split is Split.TEST for each in other) else _trial_on_other_data(registry, bundle)
    with store.database.read() as db:
        pictures = select_cases(db, specimen, list(VOCABULARY[specimen]), one_reader=one_reader).pictures
        lineage = lineage_of(db, bundle.version)
    held_out = [each for each in pictures if each.split is Split.TEST is lineage.get(each.patient_id, Split.TEST)]
    with store.files.scratch_folder(f"comparison-{uuid.uuid4()}") as folder:
        comparison = _compared(registry, bundle, samples_of(store, held_out, folder), other, device)
    comparison.trials |= standing
    registry.keep(bundle)
    with store.database.write() as db:
        add_comparison(db, comparison)
    return comparison


def _trial_on_other_data(registry: Registry, bundle: Bundle) -> dict[str, Trial]:
    """The last one, so that leaving out --data does not clear a refusal for forgetting."""
    with registry.store.database.read() as db:
        last = latest_comparison(db, bundle.version)
    if last is None or OTHER_DATA not in last.trials:
        return {}
    if last.active != registry.active_version(last.specimen):
        raise ConflictError(f"{bundle.version} was last compared on other data too. Give that --data again.")
    return {OTHER_DATA: last.trials[OTHER_DATA]}


def _compared(registry: Registry, bundle: Bundle, own: list[Sample], other: list[Sample], device: Device) -> Comparison:
    active = registry.active(bundle.manifest.specimen)
    if active and active.version == bundle.version:
        raise ConflictError(f"{bundle.version} is the active model.")
    held_out = {
        name: [sample for sample in samples if sample.split is Split.TEST]
        for name, samples in ((CLINIC, own), (OTHER_DATA, other))
    }
    return compare(Assessor(bundle, device=device), Assessor(active, device=device) if active else None, held_out)
