"""Promotion and rollback."""

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from app.diagnoses import SPECIMEN_LABELS, Specimen
from app.errors import ConflictError
from app.evaluation import gate
from app.evaluation.comparison import Comparison
from app.inference.runtime import Device
from app.registry import consent
from app.registry.service import Registry, latest_comparison, try_out
from app.registry.tables import Switch, SwitchKind
from app.typed_text import Line, Typed


class Decision(Typed):
    actor: Line
    reason: Line | None = None


def refusals(db: Session, version: str, active: str | None) -> list[str]:
    comparison = latest_comparison(db, version)
    if comparison is None or comparison.active != active:
        found = [f"It has not been compared with the active model. Run: lesionlens models compare {version}"]
    else:
        found = gate.refusals(comparison)
    return found + consent.objections(db, version, active)


def verdict_on(registry: Registry, comparison: Comparison) -> list[str]:
    """What `promote` would refuse the candidate for now. Once it is active, the faults that its comparison shows."""
    active = registry.active_version(comparison.specimen)
    if active == comparison.candidate:
        return gate.refusals(comparison)
    with registry.store.database.read() as db:
        return refusals(db, comparison.candidate, active)


def promote(registry: Registry, version: str, decision: Decision, *, override: bool, device: Device) -> Switch:
    if override and not decision.reason:
        raise ConflictError("An override needs a written reason.")
    bundle = registry.bundle(version)
    specimen = bundle.manifest.specimen
    # Read before the active model, so that a switch made meanwhile takes this one's number.
    number = len(_history(registry, specimen)) + 1
    active = registry.active(specimen)
    previous = active.version if active else None
    if previous == version:
        raise ConflictError(f"{version} is active already.")
    with registry.store.database.read() as db:
        refused = refusals(db, version, previous)
    if refused and not override:
        lines = [f"{version} was not promoted.", *refused]
        raise ConflictError("\n  ".join(lines) + '\nTo promote it all the same, add: --override --reason "..."')
    for each in filter(None, (bundle, active)):
        registry.keep(each)
    switch = Switch(kind=SwitchKind.PROMOTION, version=version, previous=previous, overridden=refused)
    return _recorded(registry, switch, specimen, number, decision, device)


def roll_back(registry: Registry, specimen: Specimen, decision: Decision, *, device: Device) -> Switch:
    """Undoes the last promotion that still stands, so that rolling back twice never returns to a bad model."""
    history = _history(registry, specimen)
    standing = []
    for each in history:
        if each.kind == SwitchKind.PROMOTION:
            standing.append(each)
        else:
            standing.pop()
    if not standing:
        raise ConflictError(f"There is no promotion of a {SPECIMEN_LABELS[specimen]} model to undo.")
    switch = Switch(kind=SwitchKind.ROLLBACK, version=standing[-1].previous, previous=standing[-1].version)
    return _recorded(registry, switch, specimen, len(history) + 1, decision, device)


def _history(registry: Registry, specimen: Specimen) -> list[Switch]:
    with registry.store.database.read() as db:
        return list(db.scalars(select(Switch).filter_by(specimen=specimen).order_by(Switch.number)))


def _recorded(
    registry: Registry, switch: Switch, specimen: Specimen, number: int, decision: Decision, device: Device
) -> Switch:
    if switch.version:
        try_out(registry.stored(switch.version), device=device)
    switch.specimen, switch.number, switch.actor, switch.reason = specimen, number, decision.actor, decision.reason
    try:
        with registry.store.database.write() as db:
            db.add(switch)
    except IntegrityError as error:
        raise ConflictError("Someone else has just switched this model. Look again before you go on.") from error
    return switch
