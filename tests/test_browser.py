"""Chromium against a real server process."""

import base64
import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import BUNDLE, DATA, PASSWORD, lesion, needs_data, saved, serving

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
pytestmark = pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="needs Chromium on the PATH")
HAND_OVER = """([kind, files]) => {
    const carrier = new DataTransfer();
    for (const file of files) carrier.items.add(new File([Uint8Array.fromBase64(file)], "lesion.jpg"));
    const event = kind === "drop"
        ? new DragEvent(kind, { dataTransfer: carrier, bubbles: true })
        : new ClipboardEvent(kind, { clipboardData: carrier, bubbles: true });
    document.body.dispatchEvent(event);
}"""
expect.set_options(timeout=30_000)


@pytest.fixture
def page():
    """Fails the test if a script fails, or a page asks another host for anything."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        faults = []
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.on("request", lambda request: "//127.0.0.1" in request.url or faults.append(request.url))
        yield page
        assert not faults


def enter(page, address, button):
    page.goto(address)
    page.get_by_label("Name").fill("First reader")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name=button).click()


def hand_over(page, kind, *files):
    page.wait_for_load_state()
    page.evaluate(HAND_OVER, [kind, [base64.b64encode(file).decode() for file in files]])


def result_on(page):
    expect(page.locator("#outline")).to_be_visible()
    outline, picture = page.locator("#outline").bounding_box(), page.locator("#picture").bounding_box()
    assert 0.1 < outline["width"] / picture["width"] < 1.05
    return page.locator(".card").inner_text()


@needs_data
def test_a_dermatologist_sees_a_diagnosis_and_outline_and_finds_them_after_a_restart(page):
    with serving() as server:
        enter(page, server.setup_link, "Create account")
        page.get_by_role("button", name="Sign out").click()
        enter(page, server.url, "Sign in")
        page.get_by_label("Picture", exact=True).set_input_files(DATA / "uploads" / "ISIC_0000434.jpg")
        page.get_by_label("Patient reference").fill("P-17")
        with page.expect_response(re.compile(r"/image\?")) as picture:
            page.get_by_role("button", name="Assess").click()
        assert picture.value.ok
        result = result_on(page)
        expect(page.get_by_role("heading", level=1)).to_contain_text(re.compile("High risk|Suspicious|Lower risk"))
        expect(page.locator("#diagnosis")).not_to_be_empty()
        version = re.search(r'"version": "(.*?)"', (BUNDLE / "bundle.json").read_text())[1]
        assert all(words in result for words in ["Melanoma", "STNet", "DFM-ResNet", version, "certified", "P-17"])
    with serving() as server:
        assert server.setup_link is None
        page.context.clear_cookies()
        enter(page, f"{server.url}/cases", "Sign in")
        page.get_by_role("link", name="P-17").click()
        assert result_on(page) == result


@pytest.mark.usefixtures("lenient")
def test_pictures_can_be_dropped_or_pasted_and_a_bad_one_is_explained(page, monkeypatch):
    monkeypatch.setenv("LESIONLENS_MAX_MEGABYTES", "0.2")
    jpeg = saved(lesion())
    with serving() as server:
        enter(page, server.setup_link, "Create account")
        page.get_by_label("Patient reference").fill("P-1")
        for files, words in [([jpeg, jpeg], "one picture at a time"), ([bytes(300_000)], "0.2 MB")]:
            hand_over(page, "drop", *files)
            expect(page.get_by_role("alert")).to_contain_text(words)
        hand_over(page, "drop", jpeg[:2000])
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("cut short")

        hand_over(page, "paste", jpeg)
        expect(page.get_by_alt_text("The chosen picture")).to_be_visible()
        page.keyboard.press("Enter")
        assert "P-1" in result_on(page)
        page.get_by_label("Outline of the lesion").uncheck()
        expect(page.locator("#outline")).to_be_hidden()

        page.go_back()
        expect(page.get_by_label("Patient reference")).to_be_empty()
        page.get_by_role("link", name="Cases").click()
        expect(page.get_by_role("listitem")).to_have_count(1)
        page.get_by_role("link", name="Models").click()
        expect(page.get_by_role("main")).to_contain_text("dark skin")
        page.get_by_role("link", name="API").click()
        expect(page.get_by_text("/api/v1/cases").first).to_be_visible()
