"""One Chromium tab for all tests, since a new one takes longer than most of them."""

import io
import os
import shutil
from pathlib import Path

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
WIDE = {"width": 1280, "height": 900}


@pytest.fixture(scope="module")
def tab():
    chromium = shutil.which("chromium")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page(viewport=WIDE)
        problems = []
        page.set_default_timeout(10_000)
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on(
            "request",
            lambda sent: sent.is_navigation_request() or sent.url[:5] == "data:" or problems.append(sent.url),
        )
        yield page, problems


@pytest.fixture
def visit(tab):
    """Opens a file at a view. Any error, dialog or request while it is open fails the test."""
    page, problems = tab

    def open_file(path, view="summary"):
        page.goto(f"file://{path}#{view}")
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
    with place.page.expect_download() as download:
        place.get_by_role("button", name=button).first.click()
    return Path(download.value.path()).read_bytes()


def saved_table(place):
    return pd.read_csv(io.BytesIO(saved(place, "Save CSV")), dtype=str, keep_default_na=False)
