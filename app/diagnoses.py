"""The kinds of specimen, and the diagnoses that each can be given."""

from enum import StrEnum
from typing import NamedTuple


class Specimen(StrEnum):
    DERMOSCOPY = "dermoscopy"
    SKIN_HISTOLOGY = "skin_histology"
    COLORECTAL_HISTOLOGY = "colorectal_histology"


SPECIMEN_LABELS = {
    Specimen.DERMOSCOPY: "dermoscopy",
    Specimen.SKIN_HISTOLOGY: "skin histology",
    Specimen.COLORECTAL_HISTOLOGY: "colorectal histology",
}


class Nature(StrEnum):
    BENIGN = "benign"
    PRECANCEROUS = "precancerous"
    MALIGNANT = "malignant"


class Diagnosis(NamedTuple):
    label: str
    nature: Nature


LESION = "lesion"
MELANOMA = "melanoma"
NEVUS = "nevus"
# A real lesion that is none of the vocabulary's. No model outputs it.
OTHER = "other"

_SKIN = {
    MELANOMA: Diagnosis("Melanoma", Nature.MALIGNANT),
    "basal_cell_carcinoma": Diagnosis("Basal cell carcinoma", Nature.MALIGNANT),
    "squamous_cell_carcinoma": Diagnosis("Squamous cell carcinoma", Nature.MALIGNANT),
    "actinic_keratosis": Diagnosis("Actinic keratosis", Nature.PRECANCEROUS),
    NEVUS: Diagnosis("Nevus", Nature.BENIGN),
    "benign_keratosis": Diagnosis("Benign keratosis", Nature.BENIGN),
    "dermatofibroma": Diagnosis("Dermatofibroma", Nature.BENIGN),
    "vascular_lesion": Diagnosis("Vascular lesion", Nature.BENIGN),
}
_COLORECTAL = {
    "adenocarcinoma": Diagnosis("Adenocarcinoma", Nature.MALIGNANT),
    "high_grade_neoplasia": Diagnosis("High-grade intraepithelial neoplasia", Nature.PRECANCEROUS),
    "low_grade_neoplasia": Diagnosis("Low-grade intraepithelial neoplasia", Nature.PRECANCEROUS),
    "serrated_adenoma": Diagnosis("Serrated adenoma", Nature.PRECANCEROUS),
    "polyp": Diagnosis("Polyp", Nature.BENIGN),
    "normal": Diagnosis("Normal", Nature.BENIGN),
}

VOCABULARY = {
    Specimen.DERMOSCOPY: _SKIN,
    Specimen.SKIN_HISTOLOGY: _SKIN,
    Specimen.COLORECTAL_HISTOLOGY: _COLORECTAL,
}


def label_of(name: str, specimen: str) -> str:
    return "Other" if name == OTHER else VOCABULARY[Specimen(specimen)][name].label


def of_nature(specimen: Specimen, classes: list[str], nature: Nature) -> list[bool]:
    return [VOCABULARY[specimen][name].nature is nature for name in classes]


def named(specimen: Specimen, nature: Nature) -> set[str]:
    return {name for name, each in VOCABULARY[specimen].items() if each.nature is nature}


def least_to_be_missed(specimen: Specimen) -> tuple[str, set[str]]:
    """What evidence is counted in: melanoma where the specimen has it, and otherwise cancer. With its diagnoses."""
    return (MELANOMA, {MELANOMA}) if MELANOMA in VOCABULARY[specimen] else ("cancer", named(specimen, Nature.MALIGNANT))
