import json

from playwright.sync_api import expect

from tests.peers.programs import free_port, oidc_provider
from tests.support import serving


def test_two_colleagues_take_turns_at_one_computer(new_page, monkeypatch):
    port = free_port()
    with oidc_provider(f"http://127.0.0.1:{port}") as settings:
        for name, value in settings.items():
            monkeypatch.setenv(f"LESIONLENS_{name.upper()}", value)
        with serving(port=port) as server:
            page = new_page()
            for name in ("Ann Lee", "Bob Ray"):
                page.goto(f"{server.url}/cases")
                page.get_by_role("link", name="Use single sign-on").click()
                page.get_by_label("Person").fill(json.dumps({"sub": name, "name": name, "groups": ["dermatology"]}))
                page.get_by_role("button", name="Go on").click()
                expect(page).to_have_url(f"{server.url}/cases")
                expect(page.locator(".who")).to_have_text(name)
                page.get_by_role("button", name="Sign out").click()
                expect(page).to_have_url(f"{server.url}/sign-in")
