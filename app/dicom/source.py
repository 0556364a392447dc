"""The header of the picture that results refer to: whose it is, and in which study."""

import io
import re
from collections.abc import Callable, Iterable

import pydicom
from pydicom import Dataset, uid

from app.cases.schemas import CaseView, ImageView, Sex, Side
from app.dicom import values
from app.imaging.dicom_header import MOMENTS, as_written, bare, moment
from app.imaging.picture import DICOM_TYPE
from app.typed_text import tidied

PHOTOGRAPHS = (
    uid.DermoscopicPhotographyImageStorage,
    uid.VLPhotographicImageStorage,
    uid.VLMicroscopicImageStorage,
    uid.SecondaryCaptureImageStorage,
)
# Type 2 attributes are present even when they are empty.
ALWAYS_COPIED = ("PatientID", "PatientName", "AccessionNumber", "StudyID", "ReferringPhysicianName")
COPIED_IF_GIVEN = ("IssuerOfPatientID", "AdmissionID", "StudyDescription", "TrackingID", "TrackingUID")
SEXES = {Sex.FEMALE: "F", Sex.MALE: "M", Sex.OTHER: "O"}
LATERALITIES = {Side.LEFT: "L", Side.RIGHT: "R"}
UID_SHAPE = re.compile(r"[0-9.]{1,64}")


def source_file(case: CaseView, image: ImageView, original: bytes) -> Dataset | None:
    """The original's header, if results belong in its study. They must never be filed under another patient."""
    if image.media_type != DICOM_TYPE or image.is_slide:
        return None
    file = pydicom.dcmread(io.BytesIO(original), stop_before_pixels=True, force=True)
    return file if _is_of_patient(file, case) and UID_SHAPE.fullmatch(bare(file, "StudyInstanceUID")) else None


def _is_of_patient(file: Dataset, case: CaseView) -> bool:
    """Two issuers may give out the same number, which only the birth date shows."""
    if case.patient_ref is None:
        return True
    birth_dates = {moment(file, "PatientBirthDate"), _birth_date(case)} - {""}
    return case.patient_ref.strip('"') == tidied(bare(file, "PatientID")) and len(birth_dates) <= 1


def can_be_referred_to(file: Dataset | None) -> bool:
    return (
        file is not None
        and bare(file, "SOPClassUID") in PHOTOGRAPHS
        and all(UID_SHAPE.fullmatch(bare(file, name)) for name in ("SeriesInstanceUID", "SOPInstanceUID"))
    )


def accession_of(file: Dataset | None) -> str | None:
    return None if file is None else bare(file, "AccessionNumber")


def header_of(case: CaseView, image: ImageView, file: Dataset | None) -> Dataset:
    """Written afresh, because real files bend the rules and highdicom does not."""
    header = _own_study(case) if file is None else _study_of(file)
    header.SpecificCharacterSet = values.UTF_8
    header.Rows, header.Columns = image.height, image.width
    header.Laterality = LATERALITIES.get(case.side or Side.MIDLINE, "")
    if file is not None and can_be_referred_to(file):
        _copy(file, header, ("SOPClassUID", "SeriesInstanceUID", "SOPInstanceUID"), bare)
        is_lossy = bare(file, "LossyImageCompression") == "01"
    else:
        made_of = (image.id, header.to_json())
        header.SOPClassUID = uid.SecondaryCaptureImageStorage
        header.SeriesInstanceUID, header.SOPInstanceUID = values.uid_of("series", *made_of), values.uid_of(*made_of)
        is_lossy = image.media_type == "image/jpeg"
    if is_lossy:
        header.LossyImageCompression = "01"
    return header


def _study_of(file: Dataset) -> Dataset:
    header = Dataset()
    header.StudyInstanceUID = bare(file, "StudyInstanceUID")
    # Letter for letter, quote marks too: an archive matches on them.
    _copy(file, header, (*ALWAYS_COPIED, *filter(file.get, COPIED_IF_GIVEN)), as_written)
    header.PatientSex = sex if (sex := bare(file, "PatientSex")) in SEXES.values() else ""
    _copy(file, header, MOMENTS, moment)
    return header


def _own_study(case: CaseView) -> Dataset:
    header, taken = Dataset(), case.captured_at or case.created_at.astimezone()
    header.AccessionNumber, header.ReferringPhysicianName = values.if_it_fits(case.accession, values.LONGEST_SHORT), ""
    if visit := values.if_it_fits(case.encounter_id, values.LONGEST):
        header.AdmissionID = visit
    # Archives gather everything without a patient id under one patient.
    header.PatientID = values.identifier(case.patient_ref or str(case.id), "patient reference")
    header.IssuerOfPatientID = values.identifier(case.patient_issuer or "LesionLens case", "patient issuer")
    header.PatientName = values.person_name(case.patient_name)
    header.PatientBirthDate = _birth_date(case)
    header.PatientSex = SEXES.get(case.sex or Sex.UNKNOWN, "")
    header.StudyInstanceUID = values.uid_of("study", case.id, case.patient_id)
    header.StudyID = case.id.hex[:8]
    header.StudyDate, header.StudyTime = f"{taken.year:04}{taken:%m%d}", f"{taken:%H%M%S}"
    return header


def _birth_date(case: CaseView) -> str:
    return f"{case.birth_date:%Y%m%d}" if case.birth_date else ""


def _copy(file: Dataset, header: Dataset, names: Iterable[str], read: Callable[[Dataset, str], str]) -> None:
    for name in names:
        setattr(header, name, read(file, name))
