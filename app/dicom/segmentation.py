"""The outline as a binary Segmentation (PS3.3, section A.51), which old archives take too."""

import highdicom as hd
import numpy as np
from pydicom.sr.codedict import codes

from app.dicom.codes import outlined
from app.dicom.edition import MAKER, Edition
from app.reports.findings import depicted_in

SERIES_NUMBER = 901


def segmentation_of(edition: Edition) -> hd.seg.Segmentation:
    """A reader's corrected outline takes the place of the model's."""
    image, is_corrected = edition.dossier.image, edition.dossier.corrected_mask is not None
    inside = np.asarray(edition.mask.at_size((image.width, image.height))) > 0
    (category, kind), (tracking_id, tracking_uid) = outlined(depicted_in(image)), edition.tracking
    model = hd.AlgorithmIdentificationSequence(MAKER, codes.DCM.ArtificialIntelligence, edition.model_version)
    drawn_by = "corrected by a reader" if is_corrected else "drawn by the model"
    segment = hd.seg.SegmentDescription(
        segment_number=1,
        segment_label=f"{kind.meaning}, {drawn_by}",
        segmented_property_category=category,
        segmented_property_type=kind,
        algorithm_type="MANUAL" if is_corrected else "AUTOMATIC",
        algorithm_identification=None if is_corrected else model,
        tracking_id=tracking_id,
        tracking_uid=tracking_uid,
    )
    made = hd.seg.Segmentation(
        source_images=[edition.header],
        pixel_array=inside,
        segmentation_type="BINARY",
        segment_descriptions=[segment],
        content_label="OUTLINE",
        content_description=f"{edition.standing}: {drawn_by}",
        omit_empty_frames=False,
        **edition.identity("outline", SERIES_NUMBER),
    )
    made.PatientOrientation = ""
    return made
