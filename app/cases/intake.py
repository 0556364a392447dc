"""Taking a picture in: assess it or queue it, make its file durable, then commit its rows."""

import hashlib
import io
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import BinaryIO

from sqlalchemy.orm import Session

from app.accounts.roles import Caller
from app.cases import blinding, events, scanning, summary
from app.cases.editing import refresh_cases_of, set_identity
from app.cases.idempotency import sha256_of
from app.cases.schemas import CaseDetails, CaseView, Findings, ImageDetails, ImageKind, State
from app.cases.service import full_view, get_case_to_change, last_location
from app.cases.tables import Case, CaseImage, StoredAssessment
from app.diagnoses import SPECIMEN_LABELS, Specimen
from app.errors import InvalidInputError, TooLargeError
from app.imaging.limits import Limits
from app.imaging.picture import DICOM_TYPE, Picture, read_picture
from app.imaging.renditions import blank_thumbnail, thumbnail_of
from app.imaging.slide import SIGNATURE, SIGNATURE_BYTES
from app.inference.assessor import Assessors
from app.slides.opening import SlideHeader, assess_field, open_histology
from app.store import Store

FINGERPRINT_CHARACTERS = 32
# What a way in stores besides, in the case's own transaction. If it fails, the case is not stored.
Besides = Callable[[Session, Case], None]


@dataclass(frozen=True, slots=True)
class Intake:
    store: Store
    assessors: Assessors
    limits: Limits

    def create_case(
        self, caller: Caller, file: BinaryIO, details: CaseDetails, about: ImageDetails, besides: Besides
    ) -> CaseView:
        findings = details.model_dump(include={"specimen", *Findings.model_fields})
        case = Case(id=uuid.uuid4(), owner_id=caller.id, state=State.UNREAD, images=[], readers=[], **findings)
        with self._stored(file, details.specimen, about) as (image, taken_at):
            case.captured_at = case.captured_at or taken_at
            stated = _stated_in(file, image) if case.specimen is Specimen.DERMOSCOPY else None
            with self.store.database.write() as db:
                set_identity(db, caller, case, details)
                if details.patient_name or details.birth_date:
                    refresh_cases_of(db, case.patient)
                if case.lesion and not case.site:
                    case.site, side = last_location(db, caller, case.lesion.id)
                    case.side = case.side or side
                if stated:
                    _complete(case, stated)
                return _with_image(db, caller, case, image, besides)

    def add_image(
        self, caller: Caller, file: BinaryIO, case_id: uuid.UUID, about: ImageDetails, besides: Besides
    ) -> CaseView:
        with self.store.database.read() as db:
            specimen = Specimen(get_case_to_change(db, caller, case_id).specimen)
        with self._stored(file, specimen, about) as (image, taken_at), self.store.database.write() as db:
            case = get_case_to_change(db, caller, case_id)
            case.revision += 1
            case.captured_at = case.captured_at or taken_at
            if image.assessments or image.is_slide:
                # Nobody has looked at this picture, and it may be the worrying one.
                case.state, case.from_archive = State.UNREAD, False
            return _with_image(db, caller, case, image, besides)

    @contextmanager
    def _stored(
        self, file: BinaryIO, specimen: Specimen, about: ImageDetails
    ) -> Iterator[tuple[CaseImage, datetime | None]]:
        """The picture's row, and when it was taken. Its file is durable, and goes again if the block fails."""
        scored = ImageKind.DERMOSCOPY if specimen is Specimen.DERMOSCOPY else ImageKind.HISTOLOGY
        kind = about.kind or scored
        if kind not in (scored, ImageKind.CLOSE_UP, ImageKind.OVERVIEW):
            raise InvalidInputError(f"A {SPECIMEN_LABELS[specimen]} case cannot hold a {kind} picture.")
        image = CaseImage(id=uuid.uuid4(), kind=kind, slide_files=[], assessments=[])
        assessor, files = self.assessors[specimen], self.store.files
        if kind is ImageKind.HISTOLOGY:
            image.sha256 = _digest(file, self.limits.check_slide_bytes)
            # Stored first, because OpenSlide reads only a file that has a path.
            with files.adding(image.file_name, file):
                opened = open_histology(files.local_path(image.file_name), assessor, self.limits, about.scale)
                _describe(image, opened, opened.mm_per_pixel)
                if isinstance(opened, Picture):
                    image.assessments.append(StoredAssessment.of(assess_field(opened, assessor)))
                yield image, opened.taken_at if isinstance(opened, Picture) else None
        else:
            with _slide_suggested(file):
                image.sha256, content = _digest(file, self.limits.check_bytes), file.read()
                picture = read_picture(content, shortest_side=assessor.decode_side, limits=self.limits)
            _describe(image, picture, about.scale or picture.mm_per_pixel)
            if kind is scored:
                image.assessments.append(StoredAssessment.of(assessor.assess(picture)))
            with files.adding(image.file_name, content):
                yield image, picture.taken_at


def _stated_in(file: BinaryIO, image: CaseImage) -> CaseDetails | None:
    if image.media_type != DICOM_TYPE:
        return None
    from app.cases.dicom_details import stated_in

    return stated_in(file)


def _complete(case: Case, stated: CaseDetails) -> None:
    """A child's lesion, or a nail's, must not be called low because only its file says so."""
    if not case.site:
        case.site, case.side = stated.site, case.side or stated.side
    if case.age is None and case.birth_date is None:
        case.age = stated.age or summary.age_from(stated.birth_date, summary.visit_day(case))


def _digest(file: BinaryIO, check_bytes: Callable[[int], None]) -> str:
    """Leaves the file at its start."""
    check_bytes(file.seek(0, io.SEEK_END))
    return sha256_of(file)


@contextmanager
def _slide_suggested(file: BinaryIO) -> Iterator[None]:
    """The specimen is dermoscopy unless one is named, which is easy to forget."""
    try:
        yield
    except TooLargeError as error:
        file.seek(0)
        if re.match(SIGNATURE, file.read(SIGNATURE_BYTES)):
            raise TooLargeError(f"{error} If it is a slide, name its specimen.") from error
        raise


def _describe(image: CaseImage, opened: Picture | SlideHeader, mm_per_pixel: float | None) -> None:
    (image.width, image.height), image.media_type, image.mm_per_pixel = opened.size, opened.media_type, mm_per_pixel
    image.is_slide = isinstance(opened, SlideHeader)
    if isinstance(opened, Picture):
        digest = hashlib.sha256(opened.pixels.tobytes()).hexdigest()
        image.orientation, image.thumbnail = opened.orientation, thumbnail_of(opened.pixels)
    else:
        digest = image.sha256
        image.orientation, image.thumbnail = 1, blank_thumbnail(opened.size)
    image.fingerprint = digest[:FINGERPRINT_CHARACTERS]


def _with_image(db: Session, caller: Caller, case: Case, image: CaseImage, besides: Besides) -> CaseView:
    with db.no_autoflush:
        if image.is_slide:
            scanning.start(db, image)
        case.images.append(image)
        summary.refresh(case)
        blinding.note_sight(case, caller)
    db.add(case)
    db.flush()
    besides(db, case)
    if not image.is_slide:
        events.announce_assessment(db, case)
    elif len(case.images) > 1:
        # The case is unread again now, long before the slide has been assessed.
        events.announce_correction(db, case)
    return full_view(db, caller, case)
