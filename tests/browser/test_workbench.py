import io
import itertools
import os
import re

import httpx
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.browser.steps import assert_accessible, enter, hand_over, press
from tests.support import PASSWORD, dice, lesion, lesionlens, pdf_text, saved, serving

NUMBERS = itertools.count(1)


def photograph():
    return saved(lesion(seed=next(NUMBERS)))


@pytest.fixture(scope="module")
def api(lenient_models, tmp_path_factory):
    """One server for all these tests, which keep apart by using patients and accounts of their own."""
    environment = os.environ | {
        "LESIONLENS_MODELS_DIR": str(lenient_models),
        "LESIONLENS_DATA_DIR": str(tmp_path_factory.mktemp("data")),
        "LESIONLENS_MAX_MEGABYTES": "0.3",
    }
    key = lesionlens("keys", "create", "tests", "--role", "admin", env=environment).stdout.strip()
    with serving(env=environment) as server:
        yield httpx.Client(base_url=server.url, headers={"Authorization": f"Bearer {key}"}, timeout=60)


@pytest.fixture
def new_reader(api, new_page):
    def signed_in(role="clinician", **options):
        name = f"Reader {next(NUMBERS)}"
        api.post("/api/v1/accounts", json={"name": name, "role": role, "password": PASSWORD}).raise_for_status()
        page = new_page(base_url=str(api.base_url), **options)
        enter(page, "/", "Sign in", name)
        return page

    return signed_in


@pytest.fixture
def page(new_reader):
    return new_reader()


@pytest.fixture
def new_case(api):
    return lambda **fields: api.post("/api/v1/cases", files={"image": photograph()}, data=fields).json()


def read(api, path):
    return api.get(f"/api/v1{path}").raise_for_status().json()


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=3)
    page.mouse.up()


def test_a_card_of_pictures_is_grouped_into_patients_and_lesions_with_a_result_for_each(api, page):
    first = photograph()
    hand_over(page, "drop", photograph(), first, photograph(), photograph(), first[:2000], bytes(400_000))
    hand_over(page, "paste", first)
    rows = page.locator("#pictures > li")
    rows.first.get_by_label("Patient reference").fill("card-1")
    for index, relation in {1: "lesion", 2: "picture", 3: "lesion", 4: "picture", 5: "picture"}.items():
        rows.nth(index).get_by_label("Belongs to").select_option(relation)
    rows.nth(1).get_by_label("Lesion reference").fill("back")
    rows.nth(2).get_by_label("Kind").select_option("overview")
    rows.last.get_by_label("Patient reference").fill("card-2")
    rows.first.get_by_role("button", name="Remove").click()
    page.get_by_role("button", name="Assess").click()

    expect(page.get_by_role("status")).to_have_text("4 of 6 stored.")
    outcomes = page.locator(".outcome").all_inner_texts()
    expected = ["risk|Suspicious", "Stored", "risk|Suspicious", "cut short", "0.3 MB", "another patient's case"]
    assert all(re.search(pattern, outcome) for pattern, outcome in zip(expected, outcomes, strict=True))
    cases = [case for case in read(api, "/cases")["items"] if case["patient_ref"].startswith("card")]
    assert [(case["patient_ref"], case.get("lesion_ref"), len(case["images"])) for case in cases] == [
        ("card-2", None, 1),
        ("card-1", None, 1),
        ("card-1", "back", 2),
    ]
    assert_accessible(page)


def test_two_keystrokes_sign_a_case_and_open_the_next(api, page, new_case):
    cases = {new_case(patient_ref=f"keys-{number}")["id"] for number in range(2)}
    page.goto("/cases?q=keys-")
    assert_accessible(page)
    page.locator(".rows a").first.press("Enter")
    for keys in (["5", "Enter"], ["1", "r", "Enter"]):
        expect(page.locator("#review")).to_be_visible()
        page.wait_for_load_state()
        expect(page.locator("#review [type=radio]:checked")).to_have_count(0)
        with page.expect_navigation():
            for key in keys:
                page.keyboard.press(key)
    expect(page.get_by_text("No case matches")).to_be_visible()
    signed = {
        (review["diagnosis"], review.get("action")) for case in cases for review in read(api, f"/cases/{case}/reviews")
    }
    assert signed == {("nevus", None), ("melanoma", "refer")}


def test_blind_mode_shows_the_answer_only_after_signing(page):
    press(page, "Blind mode: off")
    hand_over(page, "drop", photograph(), photograph())
    page.get_by_role("button", name="Assess").click()
    expect(page.locator(".outcome .triage")).to_have_text(["Hidden until you sign"] * 2)
    page.get_by_role("link", name="Open the case").first.click()
    expect(page.locator("#assessment h2")).to_have_text("Hidden until you sign")
    expect(page.locator(".probabilities")).to_have_count(0)
    page.get_by_role("radio", name="Nevus").check()
    press(page, "Sign and stay")
    expect(page.locator("#reviews")).to_contain_text("read blind")
    page.get_by_role("combobox", name="Show").select_option("evidence")
    expect(page.locator("#evidence")).to_be_visible()
    expect(page.locator(".probabilities")).to_be_visible()
    assert_accessible(page)


def test_a_mask_is_corrected_with_brush_eraser_and_undo(api, page, new_case):
    case = new_case()
    page.goto(f"/cases/{case['id']}")
    page.get_by_role("button", name="Correct the mask").click()
    box = page.locator("#drawing").bounding_box()

    def stroke(x, y):
        drag(page, *[(box["x"] + box["width"] * across, box["y"] + box["height"] * y) for across in (x, x + 0.05)])

    stroke(0.8, 0.8)
    stroke(0.8, 0.2)
    page.get_by_role("button", name="Undo").click()
    page.get_by_label("Eraser").check()
    stroke(0.38, 0.45)
    page.get_by_role("radio", name="Nevus").check()
    press(page, "Sign and stay")
    expect(page.locator("#measures")).to_contain_text("Corrected outline")

    (review,) = read(api, f"/cases/{case['id']}/reviews")
    models, corrected = (
        np.asarray(Image.open(io.BytesIO(api.get(f"/api/v1/cases/{case['id']}/{path}").content)))
        for path in ("mask", f"reviews/{review['id']}/mask")
    )
    brushed, undone, erased = (360, 495), (90, 495), (202, 243)
    assert [(models[at], corrected[at]) for at in (brushed, undone, erased)] == [(0, 255), (0, 0), (255, 0)]
    assert dice(models, corrected) > 0.9


def test_two_readers_at_once_keep_both_reviews_and_neither_overwrites_the_other(api, new_reader, new_case):
    case, pages = new_case(patient_ref="pair"), [new_reader(), new_reader()]
    for page, diagnosis in zip(pages, ["Nevus", "Melanoma"], strict=True):
        page.goto(f"/cases/{case['id']}")
        page.get_by_role("radio", name=diagnosis).check()
    for page in pages:
        press(page, "Sign and stay")
    expect(pages[1].locator(".banner")).to_contain_text("Readers disagree")
    expect(pages[1].locator("#reviews li")).to_have_count(2)

    for page, site in zip(pages, ["arm", "leg"], strict=True):
        page.get_by_text("Correct the details").click()
        page.get_by_label("Site").fill(site)
    press(pages[0], "Save the details")
    pages[1].get_by_role("button", name="Save the details").click()
    expect(pages[1].get_by_role("alert")).to_contain_text("Someone has changed this case")
    expect(pages[1].get_by_label("Site")).to_have_value("leg")
    assert read(api, f"/cases/{case['id']}")["site"] == "arm"


def test_a_case_on_the_wrong_patient_is_moved_and_must_be_signed_again_on_a_phone(api, new_reader, new_case):
    new_case(patient_ref="wrong", patient_name="First Test")
    case = new_case(patient_ref="wrong", patient_name="Second Test")
    api.post(f"/api/v1/cases/{case['id']}/reviews", json={"diagnosis": "nevus", "basis": "clinical"})
    page = new_reader(viewport={"width": 360, "height": 740}, has_touch=True)
    page.goto(f"/cases/{case['id']}")
    expect(page.locator(".side > .alert")).to_contain_text("came with the name Second Test")
    page.get_by_text("Move to another patient").click()
    expect(page.locator(".banner h1")).to_be_in_viewport()
    for label, text in {"Patient reference": "right", "Patient name": "Second Test", "for moving": "Mistyped"}.items():
        page.get_by_label(label).fill(text)
    press(page, "Move the case")
    expect(page.locator(".banner")).to_contain_text(re.compile("Second Test · right.*Unread", re.DOTALL))
    expect(page.locator("#reviews")).to_contain_text("No longer stands")
    expect(page.locator(".side > .alert")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.locator(".banner h1 a").click()
    assert_accessible(page)


def test_a_biopsy_is_followed_to_its_result_its_acknowledgement_and_the_pdf(page, new_case):
    page.goto(f"/cases/{new_case(patient_ref='biopsy', patient_name='Проверка')['id']}")
    report = page.get_by_role("link", name="PDF").get_attribute("href")
    assert "PRELIMINARY" in pdf_text(page.request.get(report).body())
    page.get_by_role("radio", name="Nevus").check()
    page.get_by_role("radio", name="Biopsy").check()
    page.get_by_label("Specimen number").fill("H27-9")
    press(page, "Sign and stay")
    page.get_by_role("link", name="Follow-up").click()
    page.get_by_role("link", name="Проверка").click()
    biopsy = page.locator("#biopsies")
    biopsy.get_by_text("Enter the result").click()
    biopsy.get_by_label("Histopathology").select_option("melanoma")
    biopsy.get_by_label("Breslow").fill("0,7")
    press(biopsy, "Record the result")
    page.get_by_role("link", name="1 flagged").click()
    expect(page.get_by_role("main")).to_contain_text("Melanoma, Breslow 0.7 mm")
    assert_accessible(page)
    press(page, "Acknowledge")
    expect(page.get_by_text("No result is awaited or flagged")).to_be_visible()
    text = pdf_text(page.request.get(report).body())
    assert all(words in text for words in ["Проверка", "0.7 mm", "histopathology", "Reader"])
    assert "PRELIMINARY" not in text


def test_two_visits_zoom_and_pan_together(page, new_case):
    for year in (2025, 2026):
        case = new_case(patient_ref="visits", lesion_ref="arm", captured_at=f"{year}-05-01")
    page.goto(f"/cases/{case['id']}")
    page.get_by_role("link", name="Timeline of lesion arm").click()
    expect(page.locator(".compare option:checked")).to_contain_text(["2025-05-01", "2026-05-01"])
    page.wait_for_load_state()

    def placements():
        return page.locator(".sheet").evaluate_all(
            "all => all.map(it => [it.offsetLeft, it.offsetTop, it.offsetWidth])"
        )

    fitted, _ = placements()
    page.locator(".stage").first.press("+")
    page.locator(".stage").first.press("+")
    zoomed, _ = placements()
    box = page.locator(".stage").last.bounding_box()
    drag(page, (box["x"] + 200, box["y"] + 200), (box["x"] + 260, box["y"] + 200))
    earlier, later = placements()
    assert earlier == later == pytest.approx([zoomed[0] + 60, zoomed[1], fitted[2] * 2.25], abs=2)
    assert_accessible(page)


def test_an_admin_adds_a_system_with_a_key_and_reads_the_docs_offline(api, new_reader):
    page = new_reader("admin")
    page.get_by_role("link", name="Accounts").click()
    page.get_by_label("Name").first.fill("Archive")
    page.get_by_label("Role").first.select_option("integration")
    press(page, "Add the account")
    archive = page.get_by_role("region", name="Archive")
    archive.get_by_role("button", name="Make an API key").click()
    expect(archive.get_by_role("status")).not_to_be_empty()
    key = archive.get_by_role("status").inner_text().split()[0]
    assert api.get("/api/v1/me", headers={"Authorization": f"Bearer {key}"}).json()["role"] == "integration"
    assert_accessible(page)
    page.get_by_role("link", name="Models").click()
    expect(page.get_by_role("main")).to_contain_text("dark skin")
    page.get_by_role("link", name="API").click()
    expect(page.get_by_text("/api/v1/cases").first).to_be_visible()
