import re

from playwright.sync_api import expect

from app.inference.bundle import Bundle
from tests.browser.steps import assert_accessible, enter, press
from tests.support import BUNDLE, DATA, needs_data, serving


def result_on(page):
    expect(page.locator("#outline")).to_be_visible()
    page.wait_for_function("() => document.querySelector('#picture').naturalWidth > 0")
    outline, picture = page.locator("#outline").bounding_box(), page.locator("#picture").bounding_box()
    assert 0.1 < outline["width"] / picture["width"] < 1.05
    return page.locator("#assessment").inner_text()


@needs_data
def test_a_dermatologist_sees_a_diagnosis_and_outline_and_finds_them_after_a_restart(new_page):
    page = new_page()
    with serving() as server:
        enter(page, server.setup_link, "Create account")
        press(page, "Sign out")
        assert_accessible(page)
        enter(page, server.url, "Sign in")
        page.get_by_label("Pictures").set_input_files(DATA / "uploads" / "ISIC_0000434.jpg")
        page.get_by_label("Patient reference").fill("P-17")
        press(page, "Assess")
        result = result_on(page)
        assert re.match("High risk|Suspicious|Lower risk", result)
        expected = ["Likeliest", "Melanoma", "STNet", "DFM-ResNet", Bundle.open(BUNDLE).version, "no certified device"]
        assert all(words in result for words in expected)
    with serving() as server:
        assert server.setup_link is None
        page.context.clear_cookies()
        enter(page, f"{server.url}/cases", "Sign in")
        page.get_by_role("link", name="P-17").click()
        assert result_on(page) == result
