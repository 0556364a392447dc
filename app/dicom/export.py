"""A case's DICOM objects, one at a time or all together."""

import io
import uuid
import zipfile
from collections.abc import Iterator

from pydicom import Dataset

from app.accounts.roles import Caller
from app.dicom.captures import overlay_of, picture_of
from app.dicom.edition import Edition
from app.dicom.report import report_of
from app.dicom.segmentation import segmentation_of
from app.errors import ConflictError, UnavailableError
from app.store import Store

CHANGED_MEANWHILE = "The case was changed while it was being exported. Please try again."


def file_of(edition: Edition, kind: str) -> bytes:
    if kind == "image" and edition.refers_to_original:
        return edition.original
    makers = {"image": picture_of, "seg": segmentation_of, "sr": _report, "overlay": overlay_of}
    return _encoded(makers[kind](edition))


def objects_of(store: Store, caller: Caller, case_id: uuid.UUID) -> Iterator[Dataset]:
    """Each after those that it refers to. An original that is DICOM already is left out."""
    shown = Edition.open(store, caller, case_id)
    for image in shown.dossier.case.images:
        edition = shown if image.id == shown.dossier.image.id else Edition.open(store, caller, case_id, image.id)
        if edition.dossier.case.revision != shown.dossier.case.revision:
            raise UnavailableError(CHANGED_MEANWHILE)
        if not edition.refers_to_original:
            yield picture_of(edition)
        if edition.dossier.mask:
            yield segmentation_of(edition)
            yield overlay_of(edition)
    yield _report(shown)


def zipped(objects: Iterator[Dataset]) -> bytes:
    saved = io.BytesIO()
    with zipfile.ZipFile(saved, "w") as archive:
        for each in objects:
            archive.writestr(f"{each.Modality}-{each.SOPInstanceUID}.dcm", _encoded(each))
    return saved.getvalue()


def _report(edition: Edition) -> Dataset:
    if edition.dossier.image.id != edition.dossier.case.image_id:
        raise ConflictError("A case has one report, on the picture that it shows. Leave image_id out.")
    return report_of(edition, segmentation_of(edition) if edition.dossier.mask else None)


def _encoded(dataset: Dataset) -> bytes:
    saved = io.BytesIO()
    dataset.save_as(saved, enforce_file_format=True)
    return saved.getvalue()
