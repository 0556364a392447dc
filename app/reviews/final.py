"""Which reviews stand, and the one diagnosis that follows from them."""

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from app.cases.schemas import State
from app.cases.tables import Case
from app.diagnoses import MELANOMA, OTHER, VOCABULARY, Nature, Specimen
from app.reviews.schemas import Basis, OtherNature, ReviewView
from app.reviews.tables import Biopsy, Review

GRAVITY: dict[str | None, int] = {Nature.PRECANCEROUS: 1, OtherNature.INDETERMINATE: 2, Nature.MALIGNANT: 3}


def reviews_of(db: Session, case: Case) -> list[Review]:
    return list(db.scalars(select(Review).filter_by(case_id=case.id).order_by(Review.created_at)))


def standing(reviews: list[Review], case: Case) -> list[Review]:
    """What the laboratory found stays true of the lesion, whoever's case it turns out to be."""
    amended = {review.supersedes for review in reviews}
    return [
        review
        for review in reviews
        if review.id not in amended
        and (review.signing_round == case.signing_round or review.basis == Basis.HISTOPATHOLOGY)
    ]


def deciding(reviews: list[Review], case: Case) -> list[Review]:
    """The reviews that must agree. Histopathology outranks the rest, and a consensus settles what came before it."""
    stand = standing(reviews, case)
    if not any(review.signing_round == case.signing_round for review in stand):
        return []
    settled_at = max((index for index, review in enumerate(stand) if review.basis == Basis.CONSENSUS), default=None)
    histology = _histology(stand, case)
    if histology and settled_at is not None and all(stand.index(review) < settled_at for review in histology):
        # A consensus can choose among histology reports that differ, but not overrule them all.
        return [review for review in histology if _finding(review) == _finding(stand[settled_at])] or histology
    latest_of_each = {review.author_id: review for review in stand[settled_at:]}.values()
    return histology or sorted(latest_of_each, key=stand.index)


def _histology(stand: list[Review], case: Case) -> list[Review]:
    """Of several specimens the worst counts: a clear re-excision does not undo a melanoma."""

    def gravity(review: Review) -> tuple[int, bool, float]:
        return GRAVITY.get(nature_of(review, case.specimen), 0), review.diagnosis == MELANOMA, review.breslow_mm or 0

    specimens = [review for review in stand if review.biopsy_id]
    others = [review for review in stand if review.basis == Basis.HISTOPATHOLOGY and not review.biopsy_id]
    return others + sorted(specimens, key=gravity)[-1:]


def _finding(review: Review) -> tuple[str, str | None]:
    return review.diagnosis, review.other_nature


def final_review(reviews: list[Review], case: Case) -> Review | None:
    """None while the case is unsigned, or its readers disagree."""
    decided = deciding(reviews, case)
    return decided[-1] if len(set(map(_finding, decided))) == 1 else None


def settle(db: Session, case: Case, *, was_read: bool) -> None:
    """Brings the case's state and final diagnosis up to date. Only a new review takes it out of `unread`."""
    reviews = reviews_of(db, case)
    final = final_review(reviews, case)
    case.final_diagnosis = final.diagnosis if final else None
    if not deciding(reviews, case) or (case.state == State.UNREAD and not was_read):
        case.state = State.UNREAD
    elif final is None:
        case.state = State.DISPUTED
    else:
        is_awaited = db.scalar(select(exists().where(Biopsy.case_id == case.id, Biopsy.resulted_at.is_(None))))
        case.state = State.AWAITING_RESULT if is_awaited else State.SIGNED


def nature_of(review: Review, specimen: str) -> str | None:
    return review.other_nature if review.diagnosis == OTHER else VOCABULARY[Specimen(specimen)][review.diagnosis].nature


def review_view(review: Review, *, stands: bool) -> ReviewView:
    derived = {"author": review.author.name, "stands": stands}
    return ReviewView.model_validate(
        {name: getattr(review, name, None) for name in ReviewView.model_fields.keys() - derived.keys()} | derived
    )


def review_views(reviews: list[Review], case: Case) -> list[ReviewView]:
    stand = standing(reviews, case)
    return [review_view(review, stands=review in stand) for review in reviews]
