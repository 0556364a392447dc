import pytest
from playwright.sync_api import expect

from tests.browser.steps import assert_accessible, enter, press
from tests.support import lesion, saved, serving
from tests.web.integrating import client_of, new_key


@pytest.mark.usefixtures("lenient")
def test_an_admin_looks_up_who_saw_a_patient_and_erases_them(new_page):
    with serving() as server, client_of(server, new_key("Doctor", "clinician")) as doctor:
        named, unnamed = (
            doctor.post("/api/v1/cases", files={"image": saved(lesion())}, data=fields).json()
            for fields in ({"patient_ref": "P-7", "patient_name": "Private Person"}, {})
        )
        doctor.get(f"/api/v1/cases/{named['id']}/original").raise_for_status()
        page = new_page(base_url=server.url)
        enter(page, server.setup_link, "Create", "First admin")
        page.get_by_role("link", name="Audit").click()
        page.get_by_label("Patient's reference").fill("P-7")
        page.get_by_label("Action").select_option("exported")
        press(page, "Filter")
        expect(page.get_by_role("listitem")).to_contain_text(["Doctor Exported case"])
        assert_accessible(page)

        page.get_by_role("link", name="patient").click()
        page.get_by_role("link", name="Open the patient").click()
        page.get_by_text("Erase this patient").click()
        page.get_by_label("to confirm").fill("P-8")
        page.get_by_role("button", name="Erase the patient").click()
        expect(page.get_by_role("alert")).to_contain_text("Nothing was erased")
        page.get_by_label("to confirm").fill("P-7")
        press(page, "Erase the patient")
        expect(page.get_by_role("listitem")).to_contain_text([f"Erased patient {named['patient_id']}"])

        page.goto(f"/cases/{unnamed['id']}")
        page.get_by_text("Erase this case").click()
        page.get_by_label("to confirm").fill(unnamed["id"][:8])
        press(page, "Erase the case")
        expect(page.get_by_role("listitem")).to_have_count(2)
        assert_accessible(page)
        assert doctor.get("/api/v1/cases").json()["items"] == []
