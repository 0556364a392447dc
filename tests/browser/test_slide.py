import io

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from tests.browser.steps import assert_accessible, enter, hand_over, press
from tests.histology import PURPLE, pyramid, section
from tests.support import serving, wait_for


def test_a_slide_is_sent_given_its_scale_and_explored(new_page, colon_models, monkeypatch):
    monkeypatch.setenv("LESIONLENS_MODELS_DIR", str(colon_models))
    page = new_page()

    def middle_is(wanted):
        shown = Image.open(io.BytesIO(page.locator("#slide").screenshot())).convert("RGB").resize((15, 15))
        return np.abs(np.subtract(shown.getpixel((7, 7)), wanted)).max() < 30

    with serving() as server:
        enter(page, server.setup_link, "Create")
        hand_over(page, "drop", pyramid(section(), microns=353))
        page.get_by_label("Specimen").select_option("colorectal_histology")
        press(page, "Assess")
        expect(page.locator("#assessment")).to_contain_text("no plausible scale")
        page.get_by_label("Microns per pixel").fill("0.5")
        press(page, "Assess the slide")
        expect(page.locator("#assessment")).to_contain_text("gives no diagnosis for a slide")
        expect(page.locator(".region").first).to_be_visible()
        assert_accessible(page)

        page.locator("#regions button").first.click()
        wait_for(lambda: middle_is((170, 25, 65)))
        page.get_by_label("Show").select_option(label="Mask of glands")
        wait_for(lambda: middle_is((95, 120, 175)))
        page.get_by_label("Show").select_option(label="Slide alone")
        wait_for(lambda: middle_is(PURPLE))
        expect(page.locator("#ruler")).to_contain_text("µm")
