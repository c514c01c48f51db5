import json
import os
import shutil

import pytest

from stook_analysis.links.stories import Stories
from stook_archive.settings import Settings
from stook_harvesters.control import Control
from stook_sandbox import Sandbox, newsroom
from stook_services.links.api import story_answer
from stook_services.links.config import load_config
from stook_services.links.tracking import failures, run_pass


@pytest.fixture
def sandbox(tmp_path, stook):
    with Sandbox(tmp_path / "sandbox") as running:
        stook.env |= running.variables
        yield running
        stook.close()


@pytest.fixture
def chromium():
    if not shutil.which("chromium"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Chromium")


class Desk:
    """The sandbox's newspaper, and a tracker for it in this process."""

    def __init__(self, stook, sandbox):
        self.config, self.site, self.short, self.lead = newsroom.populate(sandbox)
        self._stook = stook

    @property
    def settings(self):
        return Settings.from_variables(self._stook.env)

    def save(self):
        (self._stook.folder / "particle.yml").write_text(json.dumps(self.config))

    def run(self, tasks):
        """The failures. `warnings` then has the codes of the sources' warnings."""
        statuses = run_pass(self.settings, load_config(self.config).chosen(tasks), Control())
        self.warnings = {notice.code for status in statuses for notice in status.warnings}
        return failures(statuses)

    def answer(self, url=None, **query):
        with Stories(self.settings) as stories:
            return story_answer(stories, {"url": url or self.lead.url, **query})

    def events(self, source="all"):
        listed = self.answer(data_sources=source, order="asc")["events"]
        return [fields for event in listed for fields in event.values()]


@pytest.fixture
def desk(stook, sandbox):
    return Desk(stook, sandbox)
