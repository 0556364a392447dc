"""A photograph as a dermatoscope would write it."""

import io

import numpy as np
from PIL import Image
from pydicom import Dataset, dcmread, uid

from tests.support import lesion


def photograph(picture=None, **changes):
    """None takes an attribute out."""
    file = Dataset()
    attributes = {
        "SpecificCharacterSet": "ISO_IR 100",
        "SOPClassUID": uid.DermoscopicPhotographyImageStorage,
        "Modality": "DMS",
        "PatientID": "P-1",
        "PatientName": "Müller^Zoë",
        "PatientBirthDate": "19700203",
        "PatientSex": "F",
        "AccessionNumber": "A-77",
        "StudyInstanceUID": uid.generate_uid(),
        "SeriesInstanceUID": uid.generate_uid(),
        "StudyDate": "20240506",
        "StudyTime": "101500",
    }
    file.set_pixel_data(np.asarray(picture or lesion((301, 225))), "RGB", 8)
    file.update({name: value for name, value in (attributes | changes).items() if value is not None})
    file.file_meta.MediaStorageSOPInstanceUID = file.SOPInstanceUID
    file.save_as(saved := io.BytesIO(), enforce_file_format=True)
    return saved.getvalue()


def read(content):
    return dcmread(io.BytesIO(content))


def mask_of(client, case):
    return np.asarray(Image.open(io.BytesIO(client.get(f"/api/v1/cases/{case['id']}/mask").content))) > 0
