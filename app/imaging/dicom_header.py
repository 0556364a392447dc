"""Values from a DICOM header, as real writers put them."""

import re

from pydicom import Dataset
from pydicom.multival import MultiValue
from pydicom.valuerep import DA, TM

# With the separators that old writers put into each.
MOMENTS = {"PatientBirthDate": (DA, "[-.]"), "StudyDate": (DA, "[-.]"), "StudyTime": (TM, ":")}


def as_written(file: Dataset, name: str) -> str:
    value = file.get(name) or ""
    return "\\".join(map(str, value)) if isinstance(value, MultiValue) else str(value)


def bare(file: Dataset, name: str) -> str:
    """Some writers put quote marks inside values."""
    return as_written(file, name).strip('" ')


def moment(file: Dataset, name: str) -> str:
    """Empty where the file's is no date or time."""
    kind, separators = MOMENTS[name]
    try:
        return str(kind(re.sub(separators, "", bare(file, name))) or "")
    except ValueError:
        return ""
