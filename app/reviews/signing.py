"""Adding a review to a case."""

import uuid

from sqlalchemy.orm import Session

from app.accounts.roles import Caller
from app.cases import blinding, events
from app.cases.service import get_case_to_change, get_image
from app.cases.tables import Case, CaseImage
from app.cases.views import shown_image
from app.diagnoses import OTHER, VOCABULARY, Specimen
from app.errors import ConflictError, InvalidInputError, NotFoundError
from app.imaging.limits import Limits
from app.imaging.masks import SoftMask, as_png, two_level
from app.imaging.picture import read_picture
from app.reviews import biopsies, final
from app.reviews.schemas import TAKES_TISSUE, Basis, NewReview, Opinion, ReviewView
from app.reviews.tables import Biopsy, Review

MASK_SIDE = 1024
MASK_LIMITS = Limits(megabytes=5, megapixels=50)
PROPORTION_TOLERANCE = 0.02


def sign(db: Session, caller: Caller, case_id: uuid.UUID, new: NewReview) -> ReviewView:
    case = get_case_to_change(db, caller, case_id, revision=new.revision)
    stand = final.standing(final.reviews_of(db, case), case)
    awaited = biopsies.awaited_for(db, case)
    # With one specimen in the laboratory, a case's first histology review can only be its result.
    is_first_histology = new.basis is Basis.HISTOPATHOLOGY and all(each.basis != new.basis for each in stand)
    is_result = is_first_histology and len(awaited) == 1
    amended = None if is_result else _amended(stand, caller, new)
    image = get_image(case, caller, new.mask_image_id)
    review = _review(case, caller, new, new.basis, amended)
    review.action, review.blind = new.action, blinding.note_answer(case, caller)
    if not review.blind and (assessments := shown_image(case, caller).assessments):
        review.assessment_seen = assessments[-1].id
    if amended and amended.diagnosis == new.diagnosis:
        review.subtype = new.subtype or amended.subtype
        review.breslow_mm = amended.breslow_mm if new.breslow_mm is None else new.breslow_mm
    if new.mask:
        review.mask_image_id, review.mask = image.id, _corrected_mask(new.mask, image)
    db.add(review)
    if is_result:
        biopsies.attach_result(awaited[0], review)
    elif amended and amended.biopsy_id:
        biopsies.attach_result(db.get_one(Biopsy, amended.biopsy_id), review)
    if new.action in TAKES_TISSUE:
        biopsies.ensure_awaited(db, case, new)
    if new.next_look:
        if case.lesion is None:
            raise InvalidInputError("A next look needs the case to have a patient and a lesion reference.")
        case.lesion.next_look = new.next_look
    elif case.lesion and case.lesion.next_look and case.lesion.next_look <= case.visit_date:
        case.lesion.next_look = None
    final.settle(db, case, was_read=True)
    events.announce_review(db, case)
    return final.review_view(review, stands=True)


def record_result(db: Session, caller: Caller, biopsy: Biopsy, result: Opinion) -> bool:
    """False if the biopsy has that very result already, so that sending one again does no harm."""
    case = biopsy.case
    earlier = biopsy.results[-1] if biopsy.results else None
    if earlier and all(
        getattr(earlier, name) == getattr(result, name) for name in Opinion.model_fields.keys() - {"reason"}
    ):
        return False
    if earlier and not result.reason:
        raise ConflictError("This specimen has another result already. Give a reason to amend it.")
    db.add(review := _review(case, caller, result, Basis.HISTOPATHOLOGY, earlier))
    biopsies.attach_result(biopsy, review)
    final.settle(db, case, was_read=False)
    events.announce_review(db, case)
    return True


def mask_in(review: Review) -> SoftMask:
    if review.mask is None:
        raise NotFoundError("This review has no mask.")
    return SoftMask.from_png(review.mask)


def _review(case: Case, caller: Caller, opinion: Opinion, basis: Basis, amended: Review | None) -> Review:
    diagnoses = [*VOCABULARY[Specimen(case.specimen)], OTHER]
    if opinion.diagnosis not in diagnoses:
        raise InvalidInputError(f"diagnosis: it must be one of {', '.join(diagnoses)}.")
    return Review(
        case_id=case.id,
        author_id=caller.id,
        signing_round=case.signing_round,
        basis=basis,
        supersedes=amended and amended.id,
        blind=False,
        **opinion.model_dump(include=set(Opinion.model_fields)),
    )


def _amended(stand: list[Review], caller: Caller, new: NewReview) -> Review | None:
    """Nobody holds two opinions on one basis: a second replaces the first."""
    own = [
        review for review in stand if (review.author_id, review.basis, review.biopsy_id) == (caller.id, new.basis, None)
    ]
    amended = own[-1] if own else None
    if new.supersedes:
        amended = next((review for review in stand if review.id == new.supersedes), None)
        if amended is None:
            raise ConflictError("That review no longer stands, or is not of this case. Reload the case.")
        if amended.author_id != caller.id and amended.basis != Basis.HISTOPATHOLOGY:
            raise ConflictError("Only its author can amend that review. Add your own, or a consensus.")
        if amended.biopsy_id and new.basis is not Basis.HISTOPATHOLOGY:
            raise ConflictError("A laboratory's result can only be amended on the basis of histopathology.")
    is_change = amended and (
        (amended.diagnosis, amended.other_nature) != (new.diagnosis, new.other_nature)
        or (None not in (amended.breslow_mm, new.breslow_mm) and amended.breslow_mm != new.breslow_mm)
    )
    if (is_change or new.supersedes) and not new.reason:
        raise InvalidInputError("reason: this amends an earlier review, so say why.")
    return amended


def _corrected_mask(content: bytes, image: CaseImage) -> bytes:
    picture = read_picture(content, shortest_side=MASK_SIDE, limits=MASK_LIMITS)
    width, height = picture.size
    if abs(width / height / (image.width / image.height) - 1) > PROPORTION_TOLERANCE:
        raise InvalidInputError(f"mask: it is {width} x {height}, but the picture is {image.width} x {image.height}.")
    return as_png(two_level(picture))
