"""Everything that is known of one case, for its page and its PDF."""

import uuid
from contextlib import suppress
from dataclasses import dataclass

from app.accounts.roles import Caller
from app.cases import service
from app.cases.editing import corrections_of
from app.cases.schemas import CaseView, CorrectionView, ImageView, State
from app.cases.slide_views import overview_jpeg
from app.cases.tables import CaseImage
from app.db import Database
from app.diagnoses import Specimen
from app.errors import ConflictError, DamagedImageError
from app.imaging.masks import SoftMask
from app.imaging.measures import Measures, measure
from app.imaging.renditions import blank_thumbnail
from app.reviews import biopsies, final, signing
from app.reviews.schemas import BiopsyView, ReviewView
from app.store import Store


@dataclass(frozen=True, slots=True)
class Dossier:
    case: CaseView
    image: ImageView
    stored: CaseImage
    model_mask: SoftMask | None
    corrected_mask: SoftMask | None
    has_evidence: bool
    reviews: list[ReviewView]
    final: ReviewView | None
    biopsies: list[BiopsyView]
    corrections: list[CorrectionView]

    @property
    def mask(self) -> SoftMask | None:
        return self.corrected_mask or self.model_mask

    @property
    def measures(self) -> Measures | None:
        """Only of a lesion on the skin: the shape of the largest gland says nothing."""
        if not self.mask or self.case.specimen is not Specimen.DERMOSCOPY:
            return None
        return measure(self.mask, (self.image.width, self.image.height), self.image.mm_per_pixel)

    def picture(self, store: Store) -> bytes:
        """A file that `read_picture` opens: the original, or for a slide, which may be gigabytes, an overview."""
        if not self.image.is_slide:
            return store.files.read(self.stored.file_name)
        with suppress(ConflictError, DamagedImageError):
            return overview_jpeg(store, self.stored)
        # A signed diagnosis must be printable even if the slide is not.
        return blank_thumbnail((self.image.width, self.image.height))


def open_dossier(database: Database, caller: Caller, case_id: uuid.UUID, image_id: uuid.UUID | None = None) -> Dossier:
    service.note_opening(database, caller, case_id)
    with database.read() as db:
        case = service.get_case(db, caller, case_id)
        view, image = service.full_view(db, caller, case), service.get_image(case, caller, image_id)
        reviews = final.reviews_of(db, case)
        deciding = None if case.state in (State.UNREAD, State.VOIDED) else final.final_review(reviews, case)
        with_mask = [review for review in reviews if review.mask_image_id == image.id]
        return Dossier(
            case=view,
            image=next(each for each in view.images if each.id == image.id),
            stored=image,
            model_mask=service.mask_of(image),
            corrected_mask=signing.mask_in(with_mask[-1]) if with_mask else None,
            has_evidence=service.evidence_of(case, image, caller) is not None,
            reviews=final.review_views(reviews, case),
            final=final.review_view(deciding, stands=True) if deciding else None,
            biopsies=[biopsies.biopsy_view(biopsy, caller) for biopsy in biopsies.biopsies_of(db, case)],
            corrections=corrections_of(db, case.id),
        )
