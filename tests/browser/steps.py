import base64

from axe_playwright_python.sync_playwright import Axe

from tests.support import PASSWORD

HAND_OVER = """([kind, files]) => {
    const carrier = new DataTransfer();
    files.forEach((file, index) => carrier.items.add(new File([Uint8Array.fromBase64(file)], `IMG_${index + 8}.jpg`)));
    const event = kind === "drop"
        ? new DragEvent(kind, { dataTransfer: carrier, bubbles: true })
        : new ClipboardEvent(kind, { clipboardData: carrier, bubbles: true });
    document.body.dispatchEvent(event);
}"""


def enter(page, address, button, name="First reader"):
    page.goto(address)
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    press(page, button)


def press(scope, button):
    """For a button after which the page loads again."""
    page = getattr(scope, "page", scope)
    with page.expect_navigation():
        scope.get_by_role("button", name=button).click()


def hand_over(page, kind, *files):
    page.evaluate(HAND_OVER, [kind, [base64.b64encode(file).decode() for file in files]])


def assert_accessible(page):
    violations = Axe().run(page).response["violations"]
    serious = [each for each in violations if each["impact"] in ("serious", "critical")]
    assert [(each["id"], [node["html"] for node in each["nodes"]]) for each in serious] == []
