import pytest
from playwright.sync_api import expect
from standardwebhooks import Webhook

from tests.browser.steps import assert_accessible, enter, press
from tests.peers.receivers import archive, receiver
from tests.support import lesion, saved, serving, wait_for
from tests.web.integrating import client_of


@pytest.mark.usefixtures("lenient")
def test_an_admin_connects_a_system_and_sends_a_failed_delivery_again(new_page):
    with serving() as server, receiver() as hook, archive() as pacs:
        page = new_page(base_url=server.url)
        enter(page, server.setup_link, "Create", "First admin")
        page.get_by_role("link", name="Accounts").click()
        page.get_by_label("Name", exact=True).fill("records")
        page.get_by_label("Role").first.select_option("integration")
        press(page, "Add the account")
        account = page.get_by_role("region", name="records")
        account.get_by_label("DICOM AE title").fill("CAMERA")
        account.get_by_label("Issuer of its patients").fill("clinic")
        press(account, "Save")
        account.get_by_label("Days until").fill("30")
        account.get_by_role("button", name="Make an API key").click()
        key = wait_for(account.locator("output").inner_text)
        page.reload()
        expect(account).to_contain_text("expires")
        assert_accessible(page)

        page.get_by_role("link", name="Connections").click()
        page.get_by_text("Add a DICOM archive").click()
        for label, value in zip(("Host", "Port", "AE title"), pacs.address.values(), strict=True):
            page.get_by_label(label).fill(str(value))
        press(page, "Add the archive")
        page.get_by_text("Add a webhook").click()
        page.get_by_label("Address").fill(hook.url)
        page.get_by_label("voided").uncheck()
        page.get_by_role("button", name="Add the webhook").click()
        secret = wait_for(page.locator("output").inner_text)
        assert_accessible(page)

        hook.status = 500
        with client_of(server, key) as records:
            case = records.post("/api/v1/cases", files={"image": saved(lesion())}, data={"patient_ref": "7"}).json()
        assert case["patient_issuer"] == "clinic"
        # The second attempt is the last for some minutes.
        wait_for(lambda: page.reload() and page.get_by_text("The receiver answered 500.").count() == 2)
        expect(page.get_by_text("Webhook: assessed, signed, corrected", exact=True)).to_be_visible()
        assert_accessible(page)
        hook.status = 204
        press(page, "Send again")
        wait_for(lambda: page.reload() and page.get_by_text("The receiver answered 204.").count())
        assert Webhook(secret).verify(*hook.posts[-1][1:])["data"] == {"case_id": case["id"]}

        page.get_by_text("Remove", exact=True).last.click()
        press(page, "Remove it and its log")
        expect(page.get_by_text(hook.url)).to_have_count(0)
