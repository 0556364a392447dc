"""What a DICOM file's header says of its case."""

import re
from contextlib import suppress
from typing import BinaryIO

from pydantic import ValidationError
from pydicom import Dataset, dcmread, uid
from pydicom.sr.codedict import codes

from app.cases.schemas import CaseDetails
from app.diagnoses import Specimen
from app.errors import InvalidInputError
from app.imaging.dicom_header import bare, moment
from app.typed_text import in_words

MICROSCOPY = (uid.VLMicroscopicImageStorage, uid.VLWholeSlideMicroscopyImageStorage)
BOWEL = re.compile(r"colon|rect(um|al)|sigmoid|ca?ecum|large (intestine|bowel)", re.IGNORECASE)
UNITS_PER_YEAR = {"D": 365.25, "W": 52.18, "M": 12, "Y": 1}
SIDES = {"L": "left", "R": "right", codes.SCT.Left.value: "left", codes.SCT.Right.value: "right"}


def details_in(header: Dataset) -> CaseDetails:
    """A faulty value is left out, since nobody is there to correct it. Not so whose picture it is."""
    known, reference = {"specimen": _specimen(header, _site(header))}, bare(header, "PatientID")
    if reference:
        known |= {"patient_ref": reference, "patient_issuer": bare(header, "IssuerOfPatientID")}
    try:
        details = CaseDetails.model_validate(known)
    except ValidationError as error:
        raise InvalidInputError(in_words(error.errors())) from None
    return _with_stated(details, header)


def stated_in(file: BinaryIO) -> CaseDetails:
    """For an upload, whose sender names the patient. A picture that could be read is not refused for its header."""
    file.seek(0)
    with suppress(Exception):
        return _with_stated(CaseDetails(), dcmread(file, stop_before_pixels=True, force=True))
    return CaseDetails()


def _with_stated(details: CaseDetails, header: Dataset) -> CaseDetails:
    stated = {
        "patient_name": " ".join(bare(header, "PatientName").strip("=").partition("=")[0].split("^")),
        "birth_date": moment(header, "PatientBirthDate"),
        "sex": bare(header, "PatientSex"),
        "age": _age(header),
        "lesion_ref": bare(header, "TrackingID") or bare(header, "TrackingUID"),
        "site": _site(header),
        "side": _side(header),
        "accession": bare(header, "AccessionNumber"),
        "encounter_id": bare(header, "AdmissionID"),
    }
    for name, value in stated.items():
        with suppress(ValidationError):
            details = CaseDetails.model_validate(details.model_dump() | {name: value})
    return details


def _specimen(header: Dataset, site: str) -> str:
    if bare(header, "SOPClassUID") not in MICROSCOPY:
        return Specimen.DERMOSCOPY
    return Specimen.COLORECTAL_HISTOLOGY if BOWEL.search(site) else Specimen.SKIN_HISTOLOGY


def _site(header: Dataset) -> str:
    """The structure as well as its region, since a nail or a mucosa changes the triage."""
    coded = [
        bare(item, "CodeMeaning")
        for holder in (header, *(header.get("SpecimenDescriptionSequence") or []))
        for name in ("PrimaryAnatomicStructureSequence", "AnatomicRegionSequence")
        for item in holder.get(name) or []
    ]
    named = (each.lower() for each in (*coded, bare(header, "BodyPartExamined")) if each)
    return ", ".join(dict.fromkeys(named))


def _side(header: Dataset) -> str | None:
    modifiers = (
        bare(modifier, "CodeValue")
        for name in ("PrimaryAnatomicStructure", "AnatomicRegion")
        for item in header.get(f"{name}Sequence") or []
        for modifier in item.get(f"{name}ModifierSequence") or []
    )
    stated = (bare(header, "ImageLaterality"), bare(header, "Laterality"), *modifiers)
    return next((SIDES[each] for each in stated if each in SIDES), None)


def _age(header: Dataset) -> float | None:
    """Anonymisers write 000Y for an age that they removed."""
    stated = re.fullmatch(r"0*([1-9][0-9]{0,2})([DWMY]?)", bare(header, "PatientAge"))
    return round(int(stated[1]) / UNITS_PER_YEAR[stated[2] or "Y"], 2) if stated else None
