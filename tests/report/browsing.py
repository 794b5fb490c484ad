"""One tab of each browser for all tests, since a new one takes longer than most of them."""

import io
import os
import shutil

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
# With names unresolved, Firefox can reach nothing but this machine.
QUIET_FIREFOX = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.update.enabled": False,
    "browser.download.alwaysOpenPanel": False,  # it would take the keyboard
    "app.normandy.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
}
WIDE = {"width": 1280, "height": 900}
BROWSERS = ["chromium", "firefox-esr"]


def launch(playwright, name, downloads):
    program = shutil.which(name)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH")
    if name == "chromium":
        return playwright.chromium.launch(executable_path=program, args=QUIET, downloads_path=downloads)
    # This channel drives an unpatched Firefox, by WebDriver BiDi.
    return playwright.firefox.launch(
        channel="moz-firefox",
        executable_path=program,
        firefox_user_prefs=QUIET_FIREFOX,
        downloads_path=downloads,
    )


@pytest.fixture(scope="module")
def tab(request, tmp_path_factory):
    """In Chromium, unless a module asks for `in_each_browser`."""
    with sync_playwright() as playwright:
        downloads = tmp_path_factory.mktemp("downloads")
        page = launch(playwright, getattr(request, "param", "chromium"), downloads).new_page(viewport=WIDE)
        page.downloads, problems = downloads, []
        page.set_default_timeout(10_000)
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda sent: is_allowed(sent, page) or problems.append(sent.url))
        yield page, problems


in_each_browser = pytest.mark.parametrize("tab", BROWSERS, indirect=True)


def is_allowed(request, page):
    """A page asks for nothing, unless it is a site's and asks for that site's data."""
    site_data = page.url.partition("#")[0].replace("/index.html", "/data/")
    return request.is_navigation_request() or request.url.startswith(("data:", "blob:", site_data))


@pytest.fixture
def visit(tab):
    """Opens a file or URL at a view. Any error, dialog or request while it is open fails the test."""
    page, problems = tab

    def open_file(path, view="summary"):
        page.goto(f"{'' if '://' in str(path) else 'file://'}{path}#{view}")
        expect(page.locator(f"body.ready #{view.partition('?')[0]}")).to_be_visible()
        return page

    problems.clear()
    yield open_file
    page.set_viewport_size(WIDE)
    assert problems == []


def search(page, text):
    page.get_by_label("Search the report").fill(text)
    page.keyboard.press("Enter")


def saved(place, button):
    """The file that the button saves. Firefox announces no download of a blob, so the folder is watched."""
    folder = place.page.downloads
    earlier = set(folder.iterdir())
    place.get_by_role("button", name=button).first.click()
    for _ in range(200):
        new = list(set(folder.iterdir()) - earlier)
        if (
            len(new) == 1
            and new[0].suffix not in (".part", ".crdownload")
            and (content := new[0].read_bytes())
        ):
            return content
        place.page.wait_for_timeout(50)
    raise AssertionError(f"{button} saved nothing")


def saved_table(place):
    return pd.read_csv(io.BytesIO(saved(place, "Save CSV")), dtype=str, keep_default_na=False)
