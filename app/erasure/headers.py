"""Takes an erased patient out of the header of a DICOM original that has turned out to be someone else's."""

import shutil
import tempfile
import uuid
from typing import TYPE_CHECKING

from sqlalchemy import update

from app.cases.idempotency import sha256_of
from app.cases.tables import CaseImage
from app.storage import outages_reported
from app.store import Store

if TYPE_CHECKING:
    from pydicom import Dataset

# The patient, and their visit.
GROUPS = (0x0010, 0x0038)
# Their order's numbers, and free text.
KEYWORDS = ("AccessionNumber", "StudyID", "StudyComments", "ImageComments")


def blank_header(store: Store, image_id: uuid.UUID) -> None:
    """The pixels stay as they are. Safe to repeat, which mends a kill between the file and its checksum."""
    import pydicom

    with store.database.read() as db:
        image = db.get(CaseImage, image_id)
    if image is None:
        return
    with (
        outages_reported(),
        store.files.local_path(image.file_name).open("rb") as original,
        tempfile.TemporaryFile(dir=store.files.scratch) as blanked,
    ):
        # A slide's pixels are passed through, since they may not fit in memory.
        header = pydicom.dcmread(original, stop_before_pixels=image.is_slide, force=True)
        _blank(header)
        header.save_as(blanked)
        if image.is_slide:
            shutil.copyfileobj(original, blanked)
        sha256 = sha256_of(blanked)
        store.files.put(image.file_name, blanked)
    with store.database.write() as db:
        db.execute(update(CaseImage).filter_by(id=image_id).values(sha256=sha256))


def _blank(header: "Dataset") -> None:
    for tag in list(header.keys()):
        try:
            element = None if tag.is_private else header[tag]
        # Intake reads only the values that it needs, and pydicom's errors share no other base.
        except Exception:
            element = None
        if element is None:
            del header[tag]
        elif tag.group in GROUPS or element.keyword in KEYWORDS:
            element.clear()
        elif element.VR == "SQ":
            for item in element.value:
                _blank(item)
