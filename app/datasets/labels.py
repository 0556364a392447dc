"""Publishers' names for diagnoses, in our vocabulary. The classes follow ISIC 2019."""

import re

from app.diagnoses import OTHER, VOCABULARY, Specimen

_SKIN = {
    "melanoma": r"mel|(malignant |nodular |lentigo maligna )?melanoma( nos| in situ| invasive| metastasis)?",
    "nevus": r"nv|(melanocytic )?na?ev(us|i)",
    "basal_cell_carcinoma": r"bcc",
    "squamous_cell_carcinoma": r"scc|squamous cell carcinoma (nos|in situ|invasive)|keratoacanthoma|bowen ?s? disease",
    "actinic_keratosis": r"ak|solar or actinic keratosis",
    "benign_keratosis": (
        r"bkl|(pigmented benign|seborrho?eic|lichenoid|lichen planus like) keratosis|(solar|ink spot) lentigo"
    ),
    "dermatofibroma": r"df",
    "vascular_lesion": r"vasc|ha?emangioma|angioma|angiokeratoma|pyogenic granuloma",
    OTHER: r"unk|scar|lentigo (nos|simplex)|cafe au lait macule",
}
# Labels that do not say which diagnosis a lesion has, with the reason.
_UNDECIDED = {
    "akiec": "it covers both actinic keratosis and squamous cell carcinoma in situ",
    "unknown": "no diagnosis is given",
    "benign": "no diagnosis is given",
    "malignant": "no diagnosis is given",
    "indeterminate": "no diagnosis is given",
    "atypical melanocytic proliferation": "it may or may not be melanoma",
}
# The ISIC Archive's broad headings, for rows that have no finer one.
_ARCHIVE_HEADINGS = {
    "malignant melanocytic proliferations melanoma": "melanoma",
    "benign soft tissue proliferations vascular": "vascular_lesion",
}
LEAVE_OUT = "skip"


class UndecidedLabelError(Exception):
    """The row is left out, and counted under this message."""


def plain(label: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", label.casefold()))


class Labels:
    def __init__(self, specimen: Specimen, overrides: dict[str, str]) -> None:
        self.choices = [*VOCABULARY[specimen], OTHER]
        self.is_skin = VOCABULARY[specimen] is VOCABULARY[Specimen.DERMOSCOPY]
        self.known = {plain(name): name for name in self.choices} | (_ARCHIVE_HEADINGS if self.is_skin else {})
        self.known |= {plain(diagnosis.label): name for name, diagnosis in VOCABULARY[specimen].items()}
        self.overrides = {plain(label): meaning for label, meaning in overrides.items()}

    def is_plain_name(self, label: str) -> bool:
        return plain(label) in self.known

    def diagnosis_of(self, label: str) -> str:
        words = plain(label)
        if self.overrides.get(words) == LEAVE_OUT:
            raise UndecidedLabelError(f"{label}, as asked")
        if found := self.overrides.get(words) or self.known.get(words):
            return found
        if words in _UNDECIDED:
            raise UndecidedLabelError(f"{words}: {_UNDECIDED[words]}. To keep them, add --label '{words}=DIAGNOSIS'")
        for name, pattern in _SKIN.items():
            if self.is_skin and re.fullmatch(pattern, words):
                return name
        raise ValueError(f"the label {label!r} is not known. Say what it is with --label '{label}=DIAGNOSIS'")
