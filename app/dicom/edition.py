"""One picture of a case as it stands now. A change gives new UIDs, since an archive never replaces an object."""

import uuid
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, Self

from pydicom import Dataset

from app.accounts.roles import Caller
from app.cases.schemas import State
from app.dicom import source, values
from app.errors import ConflictError, NotFoundError
from app.imaging.masks import SoftMask
from app.reports.dossier import Dossier, open_dossier
from app.reports.findings import conclusion_of, last_changed
from app.store import Store

MAKER = "LesionLens"
UNREVIEWED = "UNREVIEWED MACHINE RESULT"
# Rows and Columns have 16 bits, and the pixels are held in memory several times.
LONGEST_SIDE, MOST_MEGAPIXELS = 65_535, 120


@dataclass(frozen=True, slots=True)
class Edition:
    dossier: Dossier
    original: bytes
    header: Dataset
    # If not, the picture is exported too, so that the results have something to refer to.
    refers_to_original: bool

    @classmethod
    def open(cls, store: Store, caller: Caller, case_id: uuid.UUID, image_id: uuid.UUID | None = None) -> Self:
        dossier = open_dossier(store.database, caller, case_id, image_id)
        case, image = dossier.case, dossier.image
        if case.state is State.VOIDED:
            raise ConflictError("The case has been voided, so it has no DICOM objects.")
        if image.is_slide:
            raise ConflictError("A whole slide is not exported as DICOM. The PDF and FHIR reports cover it.")
        if max(image.width, image.height) > LONGEST_SIDE or image.width * image.height > MOST_MEGAPIXELS * 1e6:
            raise ConflictError(
                f"DICOM export takes pictures of up to {MOST_MEGAPIXELS} megapixels and {LONGEST_SIDE} pixels a side."
            )
        original = dossier.picture(store)
        file = source.source_file(case, image, original)
        return cls(dossier, original, source.header_of(case, image, file), source.can_be_referred_to(file))

    @property
    def mask(self) -> SoftMask:
        if self.dossier.mask is None:
            raise NotFoundError("This picture has no outline.")
        return self.dossier.mask

    @property
    def standing(self) -> str:
        """Short enough for an archive's list of series."""
        if self.dossier.final:
            return "signed"
        return "PRELIMINARY, readers disagree" if self.dossier.case.state is State.DISPUTED else UNREVIEWED

    @property
    def conclusion(self) -> list[str]:
        """Of the whole case, so that a calm picture never hides a worrying one."""
        mark = [f"{UNREVIEWED}."] if self.standing == UNREVIEWED else []
        return [*mark, *conclusion_of(self.dossier)]

    @property
    def model_version(self) -> str:
        assessment = self.dossier.image.assessment
        return values.long_string((assessment and assessment.model_version) or "none")

    @property
    def tracking(self) -> tuple[str, str]:
        """The id and UID by which the lesion is known from visit to visit."""
        case = self.dossier.case
        return (
            str(self.header.get("TrackingID") or case.lesion_ref or case.id),
            self.header.get("TrackingUID") or values.uid_of("lesion", case.lesion_id or case.id),
        )

    def identity(self, kind: str, series_number: int) -> dict[str, Any]:
        """The arguments that highdicom's constructors share."""
        case, software = self.dossier.case, version("lesionlens")
        reviews = [review.id for review in self.dossier.reviews]
        stated = (case.id, case.revision, case.state, case.assessment.model_dump_json(), reviews, software)
        made_of = (kind, self.dossier.image.id, self.header.to_json(), *stated)
        changed = last_changed(self.dossier).astimezone()
        return {
            "series_instance_uid": values.uid_of("series", *made_of),
            "sop_instance_uid": values.uid_of(*made_of),
            "series_number": series_number,
            "instance_number": 1,
            "series_description": f"{self.standing}: {MAKER} {kind}",
            "manufacturer": MAKER,
            "manufacturer_model_name": MAKER,
            "software_versions": software,
            "device_serial_number": self.model_version,
            "specific_character_set": values.UTF_8,
            "content_date": changed.date(),
            "content_time": changed.time(),
        }
