"""Making a case of a DICOM instance, whether it came by STOW-RS or by C-STORE."""

import uuid
from dataclasses import dataclass
from enum import IntEnum
from typing import BinaryIO

import numpy as np
import pydicom
from pydicom import Dataset, uid
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from app.accounts.roles import Caller
from app.cases.dicom_details import details_in
from app.cases.idempotency import first_or_earlier, sha256_of
from app.cases.intake import Intake
from app.cases.schemas import CaseDetails, ImageDetails, State
from app.cases.service import visible_to
from app.cases.tables import Case, CaseImage
from app.dicom.edition import MAKER
from app.dicom.source import PHOTOGRAPHS, UID_SHAPE
from app.errors import ConflictError, InvalidInputError, LesionLensError, UnavailableError
from app.imaging.dicom_header import bare, moment
from app.imaging.picture import read_picture
from app.patients.service import default_issuer, find_patient

TAKEN = (*PHOTOGRAPHS, uid.VLWholeSlideMicroscopyImageStorage)
COMPARED_SIZE = (64, 64)
# Of 255. Two decoders of one JPEG differ by less, and two photographs by more.
DECODING_NOISE = 2


class Status(IntEnum):
    """PS3.4, table B.2-1, and PS3.18, annex I.2.2."""

    STORED = 0
    DUPLICATE = 0x0111
    CLASS_NOT_SUPPORTED = 0x0122
    NOT_AUTHORISED = 0x0124
    OUT_OF_RESOURCES = 0xA700
    NOT_UNDERSTOOD = 0xC000


class RefusalError(LesionLensError):
    def __init__(self, reason: Status, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(slots=True)
class Outcome:
    sop_class_uid: str = ""
    sop_instance_uid: str = ""
    status: Status = Status.STORED
    cause: str = ""
    # None too if another account sent it first, and the caller may not see that case.
    case_id: uuid.UUID | None = None


def receive(intake: Intake, caller: Caller, file: BinaryIO, *, study_uid: str | None = None) -> Outcome:
    """`study_uid` is the study that the sender says it is of."""
    outcome = Outcome()
    try:
        header, details = _read(file, outcome)
        _check(header, outcome, study_uid)
        outcome.case_id = _store_once(intake, caller, file, header, details)
    except RefusalError as error:
        outcome.status, outcome.cause = error.reason, str(error)
    except (InvalidInputError, ConflictError) as error:
        outcome.status, outcome.cause = Status.NOT_UNDERSTOOD, str(error)
    except UnavailableError as error:
        outcome.status, outcome.cause = Status.OUT_OF_RESOURCES, str(error)
    return outcome


def _header(file: BinaryIO) -> Dataset:
    file.seek(0)
    return pydicom.dcmread(file, stop_before_pixels=True)


def _read(file: BinaryIO, outcome: Outcome) -> tuple[Dataset, CaseDetails]:
    try:
        header = _header(file)
        # pydicom parses a value only when it is asked for.
        header.walk(lambda _set, _element: None)
        outcome.sop_class_uid, outcome.sop_instance_uid = _uid(header, "SOPClassUID"), _uid(header, "SOPInstanceUID")
        return header, details_in(header)
    except LesionLensError:
        raise
    except Exception:
        # pydicom raises a dozen kinds, and their words may quote the file.
        raise InvalidInputError("It is not a DICOM file, or its header is damaged.") from None


def _uid(header: Dataset, name: str) -> str:
    return stated if UID_SHAPE.fullmatch(stated := bare(header, name)) else ""


def _check(header: Dataset, outcome: Outcome, study_uid: str | None) -> None:
    if outcome.sop_class_uid not in TAKEN:
        raise RefusalError(Status.CLASS_NOT_SUPPORTED, "Only photographs and microscope pictures are taken.")
    if not (outcome.sop_instance_uid and _uid(header, "StudyInstanceUID")):
        raise InvalidInputError("It lacks a SOP Instance UID or a Study Instance UID.")
    if study_uid not in (None, _uid(header, "StudyInstanceUID")):
        raise InvalidInputError("It is not of the study that the address names.")
    # An archive that passes on all that it gets would have each signed case come back as a new one.
    if bare(header, "Manufacturer") == MAKER:
        raise InvalidInputError("LesionLens made this object, and does not assess it again.")
    if bare(header, "PhotometricInterpretation").startswith("MONOCHROME"):
        raise InvalidInputError("Only colour pictures are taken.")
    is_slide = outcome.sop_class_uid == uid.VLWholeSlideMicroscopyImageStorage
    if is_slide and {"RESAMPLED", "THUMBNAIL", "LABEL", "OVERVIEW"} & set(bare(header, "ImageType").split("\\")):
        raise InvalidInputError("Of a slide, only the full-resolution level is taken.")


def _store_once(
    intake: Intake, caller: Caller, file: BinaryIO, header: Dataset, details: CaseDetails
) -> uuid.UUID | None:
    ids = {"study_uid": _uid(header, "StudyInstanceUID"), "tracking_uid": _uid(header, "TrackingUID") or None}

    def note_ids(db: Session, case: Case) -> None:
        case.study_uid, case.tracking_uid = ids.values()
        case.images[-1].sop_instance_uid = _uid(header, "SOPInstanceUID")
        db.flush()

    def store() -> uuid.UUID | None:
        with intake.store.database.read() as db:
            case_id = _case_of_same_lesion(db, caller, details, ids)
        if case_id:
            return intake.add_image(caller, file, case_id, ImageDetails(), note_ids).id
        return intake.create_case(caller, file, details, ImageDetails(), note_ids).id

    def if_visible(db: Session, case_id: uuid.UUID) -> uuid.UUID | None:
        return db.scalar(select(Case.id).where(Case.id == case_id, visible_to(caller)))

    return first_or_earlier(intake.store.database, lambda: _earlier(intake, file, header), store, if_visible)[0]


def _case_of_same_lesion(
    db: Session, caller: Caller, details: CaseDetails, ids: dict[str, str | None]
) -> uuid.UUID | None:
    """A study is a visit, and may hold many lesions. Only a Tracking UID says that two pictures are of one."""
    if not (ids["tracking_uid"] and details.patient_ref):
        return None
    patient = find_patient(db, issuer=details.patient_issuer or default_issuer(caller), reference=details.patient_ref)
    if patient is None:
        return None
    same = select(Case.id).filter_by(**ids, owner_id=caller.id, patient_id=patient.id, specimen=details.specimen)
    return db.scalar(same.where(Case.state != State.VOIDED).order_by(Case.created_at).limit(1))


def _earlier(intake: Intake, file: BinaryIO, header: Dataset) -> uuid.UUID | None:
    """The case that has this instance. Another picture under a known UID must not be answered as stored."""
    known = select(CaseImage, Case.state).join(Case).where(CaseImage.sop_instance_uid == _uid(header, "SOPInstanceUID"))
    with intake.store.database.read() as db:
        found = db.execute(known).first()
    if found is None:
        return None
    image, state = found
    is_voided = state == State.VOIDED
    if image.sha256 == sha256_of(file) or _is_a_copy(intake, file, header, image, in_every_detail=is_voided):
        return image.case_id
    if not is_voided:
        raise RefusalError(Status.DUPLICATE, "This UID is held with another picture or patient.")
    # The sender has corrected what was voided here.
    with intake.store.database.write() as db:
        db.execute(update(CaseImage).filter_by(id=image.id).values(sop_instance_uid=None))
    return None


def _is_a_copy(intake: Intake, file: BinaryIO, header: Dataset, image: CaseImage, *, in_every_detail: bool) -> bool:
    """An archive rewrites the header of what it passes on, and may change its compression."""

    def small(source: BinaryIO) -> np.ndarray:
        intake.limits.check_bytes(source.seek(0, 2))
        source.seek(0)
        return np.asarray(read_picture(source.read(), limits=intake.limits).pixels.resize(COMPARED_SIZE), float)

    with intake.store.files.local_path(image.file_name).open("rb") as original:
        first = _header(original)
        if _contradict(first, header) or (in_every_detail and details_in(first) != details_in(header)):
            return False
        return image.is_slide or bool(np.abs(small(original) - small(file)).max() <= DECODING_NOISE)


def _contradict(first: Dataset, second: Dataset) -> bool:
    """An archive may fill in an issuer or a birth date. Another one means another patient."""
    if any(bare(first, name) != bare(second, name) for name in ("PatientID", "StudyInstanceUID", "Rows", "Columns")):
        return True
    stated = ((bare(each, "IssuerOfPatientID"), moment(each, "PatientBirthDate")) for each in (first, second))
    return any(one and other and one != other for one, other in zip(*stated, strict=True))
