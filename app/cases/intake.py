"""Taking a picture in: assess it, make its file durable, then commit its rows."""

import hashlib
import uuid
from dataclasses import dataclass

from app.accounts.schemas import Caller
from app.cases.schemas import CaseDetails, CaseView
from app.cases.service import get_case, last_site
from app.cases.tables import Case, CaseImage, StoredAssessment
from app.cases.views import view_of
from app.diagnoses import Specimen
from app.imaging.limits import Limits
from app.imaging.picture import read_picture
from app.imaging.renditions import thumbnail_of
from app.inference.assessor import Assessors
from app.patients.service import default_issuer, ensure_lesion, ensure_patient
from app.store import Store


@dataclass(frozen=True, slots=True)
class Intake:
    store: Store
    assessors: Assessors
    limits: Limits

    def create_case(self, *, caller: Caller, content: bytes, details: CaseDetails) -> CaseView:
        image = self._assessed(content, details.specimen)
        with self.store.files.adding(image.file_name, content), self.store.database.write() as db:
            case = Case(
                owner_id=caller.id, images=[image], **details.model_dump(include={"specimen", "site", "age", "sex"})
            )
            if details.patient_ref:
                issuer = details.patient_issuer or default_issuer(caller)
                case.patient = patient = ensure_patient(db, issuer=issuer, reference=details.patient_ref)
                if details.lesion_ref:
                    case.lesion = ensure_lesion(db, patient=patient, reference=details.lesion_ref)
                    case.site = details.site or last_site(db, caller, case.lesion.id)
            db.add(case)
            db.flush()
            return view_of(case)

    def add_image(self, *, caller: Caller, case_id: uuid.UUID, content: bytes) -> CaseView:
        with self.store.database.read() as db:
            specimen = Specimen(get_case(db, caller, case_id).specimen)
        image = self._assessed(content, specimen)
        with self.store.files.adding(image.file_name, content), self.store.database.write() as db:
            case = get_case(db, caller, case_id)
            case.images.append(image)
            db.flush()
            return view_of(case)

    def _assessed(self, content: bytes, specimen: Specimen) -> CaseImage:
        assessor = self.assessors[specimen]
        picture = read_picture(content, shortest_side=assessor.decode_side, limits=self.limits)
        result = assessor.assess(picture)
        assessment = StoredAssessment(
            answer=result.assessment.model_dump(mode="json", exclude_none=True),
            soft_mask=result.mask.to_png() if result.mask else None,
        )
        return CaseImage(
            id=uuid.uuid4(),
            sha256=hashlib.sha256(content).hexdigest(),
            media_type=picture.media_type,
            width=picture.size[0],
            height=picture.size[1],
            orientation=picture.orientation,
            thumbnail=thumbnail_of(picture),
            assessments=[assessment],
        )
