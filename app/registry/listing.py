"""The registry as `models list` and the admin's page show it."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict
from sqlalchemy import select

from app.diagnoses import Specimen
from app.registry.service import Registry
from app.registry.tables import Origin, RegisteredModel, StoredComparison, Switch


class ModelView(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    version: str
    specimen: Specimen
    origin: Origin
    parent: str | None
    created_at: datetime | None = None
    active: bool = False
    compared: bool = False


class SwitchView(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    created_at: datetime
    specimen: Specimen
    kind: str
    version: str | None
    previous: str | None
    actor: str
    reason: str | None
    overridden: list[str]


class Listing(BaseModel):
    """Oldest first."""

    models: list[ModelView]
    switches: list[SwitchView]


def list_models(registry: Registry) -> Listing:
    with registry.store.database.read() as db:
        registered = db.scalars(select(RegisteredModel).order_by(RegisteredModel.created_at))
        models = {row.version: ModelView.model_validate(row) for row in registered}
        switches = [SwitchView.model_validate(row) for row in db.scalars(select(Switch).order_by(Switch.number))]
        compared = set(db.scalars(select(StoredComparison.version)))
    active = {switch.specimen: switch.version for switch in switches}
    for specimen in Specimen:
        if bundle := registry.installed(specimen):
            view = ModelView(version=bundle.version, specimen=specimen, origin=Origin.INSTALLED, parent=None)
            models.setdefault(bundle.version, view)
            active[specimen] = active.get(specimen) or bundle.version
    for model in models.values():
        model.active, model.compared = active.get(model.specimen) == model.version, model.version in compared
    return Listing(models=list(models.values()), switches=sorted(switches, key=lambda switch: switch.created_at))
