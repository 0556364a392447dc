import uuid
from http import HTTPStatus

from fastapi import Response

from app.cases.service import get_case, get_image
from app.errors import NotFoundError
from app.reviews import final, signing
from app.reviews.schemas import NewReview, ReviewView
from app.web.api.routing import api_router, file_of
from app.web.context import Reader, SignedIn, WithServices

router = api_router("reviews")


@router.post("/cases/{case_id}/reviews", status_code=HTTPStatus.CREATED)
def sign(case_id: uuid.UUID, review: NewReview, caller: Reader, services: WithServices) -> ReviewView:
    """Signs a diagnosis. Reviews are never changed: to amend one, sign again with a `reason`."""
    with services.database.write() as db:
        return signing.sign(db, caller, case_id, review)


@router.get("/cases/{case_id}/reviews")
def list_reviews(case_id: uuid.UUID, caller: SignedIn, services: WithServices) -> list[ReviewView]:
    """Oldest first, amended ones included."""
    with services.database.read() as db:
        case = get_case(db, caller, case_id)
        return final.review_views(final.reviews_of(db, case), case)


@router.get("/cases/{case_id}/reviews/{review_id}/mask", **file_of("image/png"))
def get_corrected_mask(case_id: uuid.UUID, review_id: uuid.UUID, caller: SignedIn, services: WithServices) -> Response:
    """One channel of 0 and 255, the size of the upright picture."""
    with services.database.read() as db:
        case = get_case(db, caller, case_id)
        review = next((review for review in final.reviews_of(db, case) if review.id == review_id), None)
        if review is None:
            raise NotFoundError("The case has no such review.")
        mask, image = signing.mask_in(review), get_image(case, caller, review.mask_image_id)
    return Response(mask.png_at_size((image.width, image.height)), media_type="image/png")
