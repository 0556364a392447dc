"""Coded concepts. LesionLens's own scheme is used wherever no standard code means the same."""

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from app.diagnoses import LESION
from app.dicom.values import long_string

OWN_SCHEME = "99LESIONLENS"
LONGEST_VALUE = 16


def own_code(value: str, meaning: str) -> Code:
    """DICOM allows longer values in another attribute, which many readers, highdicom among them, fail on."""
    return Code(value[:LONGEST_VALUE], OWN_SCHEME, long_string(meaning))


def outlined(depicts: str | None) -> tuple[Code, Code]:
    """The category and type of what a mask shows. Glands are tissue, and no claim that anything is abnormal."""
    if depicts == LESION:
        return codes.SCT.MorphologicallyAbnormalStructure, codes.SCT.Lesion
    name = depicts or "region"
    return codes.SCT.Tissue, own_code(name, name.capitalize())
