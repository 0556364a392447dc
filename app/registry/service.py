"""Registering bundles, and finding the one that is active."""

import uuid
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.diagnoses import Specimen
from app.errors import BundleError, LesionLensError, NotFoundError
from app.evaluation.comparison import Comparison
from app.imaging.picture import Picture
from app.inference.assessor import Assessor
from app.inference.bundle import MANIFEST, Bundle
from app.inference.runtime import Device
from app.manifest import Split
from app.registry.tables import ModelPatient, Origin, RegisteredModel, StoredComparison, Switch
from app.store import Store

Lineage = dict[uuid.UUID, Split]


def contents_of(bundle: Bundle) -> dict[str, bytes]:
    """Each file by its name, checked against the manifest."""
    graphs = {f"{name}.onnx": bundle.graph(name) for name in bundle.manifest.graphs}
    return graphs | {MANIFEST: (bundle.folder / MANIFEST).read_bytes()}


def try_out(bundle: Bundle, *, device: Device) -> None:
    """What cannot score a picture here must never reach a server. This also fills the cache of eight-bit graphs."""
    blank = Image.new("RGB", (bundle.manifest.preprocessing.decode_side,) * 2, "tan")
    try:
        reading = Assessor(bundle, device=device).networks.read(Picture(blank, blank.size, 1, "image/png"))
        shares = bundle.manifest.ensemble.probabilities(reading.logits)
    except LesionLensError:
        raise
    # ONNX Runtime's errors share no other base.
    except Exception as error:
        raise BundleError(f"The networks of {bundle.version} cannot be run: {error}") from error
    if shares.shape != (len(bundle.manifest.classes),) or not np.isfinite(shares).all():
        raise BundleError(f"The networks of {bundle.version} do not give a probability for each of its classes.")


def find_model(db: Session, version: str) -> RegisteredModel | None:
    return db.scalar(select(RegisteredModel).filter_by(version=version))


def lineage_of(db: Session, version: str) -> Lineage:
    rows = db.scalars(select(ModelPatient).filter_by(version=version))
    return {row.patient_id: Split(row.split) for row in rows}


def latest_comparison(db: Session, version: str) -> Comparison | None:
    newest_first = select(StoredComparison).filter_by(version=version).order_by(StoredComparison.created_at.desc())
    stored = db.scalar(newest_first.limit(1))
    return Comparison.model_validate(stored.comparison) if stored else None


def add_comparison(db: Session, comparison: Comparison) -> None:
    db.add(StoredComparison(version=comparison.candidate, comparison=comparison.model_dump(mode="json")))


@dataclass(frozen=True, slots=True)
class Registry:
    store: Store
    # What is served until a model is promoted. An upgrade may replace it.
    models_dir: Path

    def installed(self, specimen: Specimen) -> Bundle | None:
        folder = self.models_dir / specimen
        return Bundle.open(folder) if folder.exists() else None

    def promoted(self, specimen: Specimen) -> str | None:
        """The version that the last promotion or rollback chose."""
        newest_first = select(Switch.version).filter_by(specimen=specimen).order_by(Switch.number.desc())
        with self.store.database.read() as db:
            return db.scalar(newest_first.limit(1))

    def active(self, specimen: Specimen) -> Bundle | None:
        version = self.promoted(specimen)
        return self.stored(version) if version else self.installed(specimen)

    def active_version(self, specimen: Specimen) -> str | None:
        """Reads no stored file."""
        return self.promoted(specimen) or (bundle.version if (bundle := self.installed(specimen)) else None)

    def bundle(self, version: str) -> Bundle:
        with self.store.database.read() as db:
            if find_model(db, version):
                return self.stored(version)
        for specimen in Specimen:
            if (installed := self.installed(specimen)) and installed.version == version:
                return installed
        raise NotFoundError(f"There is no model {version}. `lesionlens models list` shows them.")

    def stored(self, version: str) -> Bundle:
        files = self.store.files
        bundle = Bundle.open(files.local_path(_file_name(version, MANIFEST)).parent)
        if bundle.version != version:
            raise BundleError(f"The file store holds {bundle.version} in the place of {version}.")
        for name in bundle.manifest.graphs:
            # From a remote store, this fetches the graph into the manifest's folder.
            files.local_path(_file_name(version, f"{name}.onnx"))
        return bundle

    def register(self, bundle: Bundle, origin: Origin, lineage: Lineage | None = None) -> None:
        """The files are durable before the row commits. Registering again mends damaged files, and adds patients."""
        manifest, version = bundle.manifest, bundle.version
        for name, content in contents_of(bundle).items():
            self.store.files.put(_file_name(version, name), content)
        with self.store.database.write() as db:
            if find_model(db, version) is None:
                db.add(
                    RegisteredModel(version=version, specimen=manifest.specimen, origin=origin, parent=manifest.parent)
                )
                db.flush()
            known = lineage_of(db, version)
            db.add_all(
                ModelPatient(version=version, patient_id=patient_id, split=split)
                for patient_id, split in (lineage or {}).items()
                if patient_id not in known
            )

    def keep(self, bundle: Bundle) -> None:
        """Copies an installed bundle into the file store, where an upgrade cannot replace it."""
        with self.store.database.read() as db:
            is_known = find_model(db, bundle.version) is not None
        if not is_known:
            self.register(bundle, Origin.INSTALLED)


def _file_name(version: str, name: str) -> str:
    return f"models/{version}/{name}"
