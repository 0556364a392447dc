"""The admin's pages and a blind second read, at desktop and phone width."""

import io
import shutil
import uuid
from datetime import timedelta

from playwright.sync_api import expect
from sqlalchemy import update

from app.accounts import service as accounts
from app.accounts.roles import Role
from app.cases.intake import Intake
from app.cases.schemas import CaseDetails, ImageDetails
from app.cases.tables import Case
from app.db import now
from app.inference.bundle import Bundle
from app.inference.triage import Thresholds
from app.manifest import Split
from app.reviews.schemas import NewReview
from app.reviews.signing import sign
from app.settings import Settings
from app.store import Store
from tests.browser.steps import assert_accessible, enter, press
from tests.clinic import command, references_in
from tests.support import lesion, saved, serving

# The lowest id there is, so the draw takes it.
DRAWN = uuid.UUID(int=1)


def fill(assessors, monkeypatch):
    """Twelve proven cases over three months, and one that a single reader has signed."""
    settings = Settings()
    store = Store.open(settings)
    with store.database.write() as db:
        doctor = accounts.caller_with_key(db, accounts.create_key(db, name="Doctor", role=Role.CLINICIAN))
    for number, patient_ref in zip(range(13), references_in(Split.TEST), strict=False):
        picture = io.BytesIO(saved(lesion((320, 240), colour=(40 + 10 * number, 50, 40), seed=number)))
        with monkeypatch.context() as patch:
            ids, fresh = [] if number else [DRAWN], uuid.uuid4
            patch.setattr(uuid, "uuid4", lambda ids=ids, fresh=fresh: ids.pop() if ids else fresh())
            intake = Intake(store, assessors, settings.limits)
            case = intake.create_case(
                doctor, picture, CaseDetails(patient_ref=patient_ref), ImageDetails(), lambda *_: None
            )
        diagnosis, basis = ["nevus", "melanoma"][number % 2], "histopathology" if number else "clinical"
        with store.database.write() as db:
            sign(db, doctor, case.id, NewReview(diagnosis=diagnosis, basis=basis))
            db.execute(update(Case).filter_by(id=case.id).values(created_at=now() - timedelta(days=31 * (number // 5))))


def assert_fits(page, screenshots):
    assert_accessible(page)
    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        page.screenshot(path=screenshots / f"{page.title().split()[0]}-{width}.png", full_page=True)
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_an_admin_weighs_a_candidate_and_reads_blind(new_page, lenient, lenient_assessors, tmp_path, monkeypatch):
    fill(lenient_assessors, monkeypatch)
    active = lenient_assessors["dermoscopy"].bundle
    careless = active.manifest.model_copy(update={"thresholds": Thresholds(melanoma=1, malignancy=1)})
    candidate = Bundle.write(shutil.copytree(active.folder, tmp_path / "candidate", symlinks=True), careless)
    command("models", "import", candidate.folder)
    command("models", "compare", candidate.version)

    with serving() as server:
        enter(page := new_page(), server.setup_link, "Create account")
        page.get_by_role("link", name="Monitoring").click()
        expect(page.get_by_role("img", name="Sensitivity").locator("circle")).to_have_count(3)
        assert_fits(page, tmp_path)
        page.get_by_role("link", name="Comparison").click()
        expect(page.get_by_role("heading", name="The gate refuses it")).to_be_visible()
        expect(page.get_by_role("img", name="Sensitivity").locator("polyline")).to_have_count(2)
        assert_fits(page, tmp_path)

        page.get_by_role("link", name="Second reads").click()
        page.get_by_label("Melanoma").check()
        assert_fits(page, tmp_path)
        press(page, "Sign and go on")
        expect(page.get_by_text("None is waiting for you")).to_be_visible()
        page.get_by_role("link", name="Readers disagree").click()
        expect(page.locator(f"a[href^='/cases/{DRAWN}']").first).to_be_visible()
