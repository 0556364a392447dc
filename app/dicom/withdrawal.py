"""Rejection notes (IHE Imaging Object Change Management), which ask an archive to hide objects that it was sent."""

from collections import defaultdict
from typing import Any

import highdicom as hd
from pydicom import Dataset
from pydicom.sr.codedict import codes

from app.dicom import source, values
from app.dicom.edition import MAKER
from app.imaging.dicom_header import MOMENTS

SERIES_NUMBER = 904
STUDY = (*source.ALWAYS_COPIED, *MOMENTS, "PatientSex", "IssuerOfPatientID", "StudyInstanceUID")
INSTANCE = ("SOPClassUID", "SeriesInstanceUID", "SOPInstanceUID", "Rows", "Columns")


def what_a_note_needs(sent: Dataset) -> dict[str, Any]:
    """As DICOM JSON. The case may be another patient's by the time that the note is written."""
    return Dataset({sent[name].tag: sent[name] for name in (*STUDY, *INSTANCE) if name in sent}).to_json_dict()


def notes_withdrawing(objects: list[Dataset]) -> list[Dataset]:
    """One for each study."""
    studies = defaultdict(list)
    for each in objects:
        studies[each.StudyInstanceUID].append(each)
    return list(map(_note, studies.values()))


def _note(objects: list[Dataset]) -> Dataset:
    made_of = ("withdrawal", *(each.SOPInstanceUID for each in objects))
    return hd.ko.KeyObjectSelectionDocument(
        evidence=objects,
        content=hd.ko.KeyObjectSelection(codes.DCM.RejectedForPatientSafetyReasons, objects),
        series_instance_uid=values.uid_of("series", *made_of),
        series_number=SERIES_NUMBER,
        sop_instance_uid=values.uid_of(*made_of),
        instance_number=1,
        manufacturer=MAKER,
        series_description=f"WITHDRAWN: earlier {MAKER} results",
        specific_character_set=values.UTF_8,
    )
