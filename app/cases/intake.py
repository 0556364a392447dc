"""Taking a picture in: assess it, make its file durable, then commit its rows."""

import hashlib
import uuid
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy.orm import Session

from app.accounts.roles import Caller
from app.cases import blinding, summary
from app.cases.editing import refresh_cases_of, set_identity
from app.cases.schemas import CaseDetails, CaseView, Findings, ImageDetails, ImageKind, State
from app.cases.service import full_view, get_case_to_change, last_location
from app.cases.tables import Case, CaseImage, StoredAssessment
from app.diagnoses import SPECIMEN_LABELS, Specimen
from app.errors import InvalidInputError
from app.imaging.limits import Limits
from app.imaging.picture import read_picture
from app.imaging.renditions import thumbnail_of
from app.inference.assessor import Assessors, Result
from app.store import Store


@dataclass(frozen=True, slots=True)
class Intake:
    store: Store
    assessors: Assessors
    limits: Limits

    def create_case(self, caller: Caller, content: bytes, details: CaseDetails, about: ImageDetails) -> CaseView:
        image, taken_at = self._assessed(content, details.specimen, about)
        findings = details.model_dump(include={"specimen", *Findings.model_fields})
        case = Case(id=uuid.uuid4(), owner_id=caller.id, state=State.UNREAD, images=[], readers=[], **findings)
        with self.store.files.adding(image.file_name, content), self.store.database.write() as db:
            set_identity(db, caller, case, details)
            if details.patient_name or details.birth_date:
                refresh_cases_of(db, case.patient)
            if case.lesion and not case.site:
                case.site, side = last_location(db, caller, case.lesion.id)
                case.side = case.side or side
            return _with_image(db, caller, case, image, taken_at)

    def add_image(self, caller: Caller, content: bytes, case_id: uuid.UUID, about: ImageDetails) -> CaseView:
        with self.store.database.read() as db:
            specimen = Specimen(get_case_to_change(db, caller, case_id).specimen)
        image, taken_at = self._assessed(content, specimen, about)
        with self.store.files.adding(image.file_name, content), self.store.database.write() as db:
            case = get_case_to_change(db, caller, case_id)
            case.revision += 1
            if image.assessments:
                # Nobody has looked at this picture, and it may be the worrying one.
                case.state = State.UNREAD
            return _with_image(db, caller, case, image, taken_at)

    def _assessed(self, content: bytes, specimen: Specimen, about: ImageDetails) -> tuple[CaseImage, datetime | None]:
        scored = ImageKind.DERMOSCOPY if specimen is Specimen.DERMOSCOPY else ImageKind.HISTOLOGY
        kind = about.kind or scored
        if kind not in (scored, ImageKind.CLOSE_UP, ImageKind.OVERVIEW):
            raise InvalidInputError(f"A {SPECIMEN_LABELS[specimen]} case cannot hold a {kind} picture.")
        assessor = self.assessors[specimen]
        picture = read_picture(content, shortest_side=assessor.decode_side, limits=self.limits)
        image = CaseImage(
            id=uuid.uuid4(),
            kind=kind,
            sha256=hashlib.sha256(content).hexdigest(),
            fingerprint=hashlib.sha256(picture.pixels.tobytes()).hexdigest()[:32],
            media_type=picture.media_type,
            width=picture.size[0],
            height=picture.size[1],
            orientation=picture.orientation,
            mm_per_pixel=about.mm_per_pixel or picture.mm_per_pixel,
            thumbnail=thumbnail_of(picture),
            assessments=[_as_stored(assessor.assess(picture))] if kind is scored else [],
        )
        return image, picture.taken_at


def _as_stored(result: Result) -> StoredAssessment:
    return StoredAssessment(
        answer=result.assessment.model_dump(mode="json", exclude_none=True),
        soft_mask=result.mask.to_png() if result.mask else None,
        evidence=result.evidence_png,
    )


def _with_image(db: Session, caller: Caller, case: Case, image: CaseImage, taken_at: datetime | None) -> CaseView:
    with db.no_autoflush:
        case.images.append(image)
        case.captured_at = case.captured_at or taken_at
        summary.refresh(case)
        blinding.note_sight(case, caller)
    db.add(case)
    return full_view(db, caller, case)
