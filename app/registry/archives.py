"""A bundle as one ZIP file, to carry it between machines."""

import re
import uuid
import zlib
from collections.abc import Iterator
from lzma import LZMAError
from pathlib import Path, PureWindowsPath
from zipfile import BadZipFile, ZipFile

from pydantic import TypeAdapter, ValidationError

from app.audit.activity import Action
from app.audit.recording import Entry, record
from app.errors import BundleError, ConflictError, TooLargeError
from app.inference.bundle import MANIFEST, Bundle
from app.inference.runtime import Device
from app.registry.service import Lineage, Registry, contents_of, find_model, lineage_of, try_out
from app.registry.tables import Origin

# The random ids of the patients that it was made from, so that none of them is taken for held out.
LINEAGE = "patients.json"
GRAPH = re.compile(r"\w+\.onnx")
MOST_GIGABYTES = 4

_lineage = TypeAdapter(Lineage)


def export_bundle(registry: Registry, version: str, path: Path) -> None:
    if path.exists():
        raise ConflictError(f"{path} exists already.")
    files = contents_of(registry.bundle(version))
    with registry.store.database.write() as db:
        # First, since a damaged index can hide the last entries, and only this one could go unnoticed.
        contents, model = {LINEAGE: _lineage.dump_json(lineage_of(db, version))} | files, find_model(db, version)
        record(db, [Entry(Action.EXPORTED, subject="model", subject_id=model.id if model else None)])
    with ZipFile(path, "x") as archive:
        for name, content in contents.items():
            archive.writestr(name, content)


def import_bundle(registry: Registry, path: Path, *, device: Device) -> str:
    """Takes an exported file or a bundle's folder, and returns its version."""
    with registry.store.files.scratch_folder(f"import-{uuid.uuid4()}") as scratch:
        folder = path if path.is_dir() else scratch
        for name, content in () if path.is_dir() else _files_in(path):
            (folder / name).write_bytes(content)
        if not (folder / MANIFEST).exists():
            raise BundleError(f"{path} is not a model: it has no {MANIFEST}.")
        try:
            bundle = Bundle.open(folder)
            if not all(GRAPH.fullmatch(f"{name}.onnx") for name in bundle.manifest.graphs):
                raise BundleError(f"{path} names a graph that lies outside it.")
            try_out(bundle, device=device)
        except BundleError as error:
            raise BundleError(str(error).replace(str(folder), str(path))) from error
        try:
            lineage = _lineage.validate_json((folder / LINEAGE).read_bytes()) if (folder / LINEAGE).exists() else {}
        except ValidationError as error:
            raise BundleError(f"{LINEAGE} in {path} is damaged.") from error
        registry.register(bundle, Origin.IMPORTED, lineage)
        return bundle.version


def _files_in(path: Path) -> Iterator[tuple[str, bytes]]:
    """Folders inside it are dropped, so a bundle that someone zipped by hand will do, and nothing lands elsewhere."""
    try:
        with ZipFile(path) as archive:
            for each in archive.infolist():
                # This compares its name with the index's.
                archive.open(each).close()
            named = [(PureWindowsPath(each.filename).name, each) for each in archive.infolist()]
            wanted = [(name, each) for name, each in named if name in (MANIFEST, LINEAGE) or GRAPH.fullmatch(name)]
            if len(dict(wanted)) < len(wanted):
                raise BundleError(f"{path} holds more than one model.")
            if sum(each.file_size for _, each in wanted) > MOST_GIGABYTES * 10**9:
                raise TooLargeError(f"{path} unpacks to more than {MOST_GIGABYTES} GB.")
            for name, each in wanted:
                yield name, archive.read(each)
    except (BadZipFile, EOFError, LZMAError, OSError, RuntimeError, ValueError, zlib.error) as error:
        raise BundleError(f"{path} is not an exported model, or is damaged.") from error
