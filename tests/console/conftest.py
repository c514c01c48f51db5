import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from stook_archive.settings import Settings
from tests.console.tools import Console, airline
from tests.fans.tools import POSTS, SCORES
from tests.operations.conftest import sandbox  # noqa: F401
from tests.store.conftest import either  # noqa: F401
from tests.support import Stook


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    """A console that is only read: the demo's data, the collection `air`, and a study."""
    stook = Stook(tmp_path_factory.mktemp("shown"))
    stook.demo = stook("demo", "--folder", stook.home).stdout.decode()
    airline(Settings.from_variables(stook.env))
    (stook.folder / "posts.csv").write_text(POSTS)
    (stook.folder / "scores.csv").write_text(SCORES)
    stook("fans", "pool", "--study=default", "--posts=posts.csv", "--scores=scores.csv")
    try:
        console = Console(stook, "serve")
        for slug in ("air", "demo", "links"):
            console.indexed(slug)
        console.stook = stook
        yield console
    finally:
        stook.close()


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Chromium")
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update"]
        running = playwright.chromium.launch(executable_path=program, args=flags)
        yield running
        running.close()


@pytest.fixture
def page(browser):
    page = browser.new_page()
    yield page
    page.close()
