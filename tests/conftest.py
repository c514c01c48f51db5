import pytest
from hypothesis import settings as hypothesis_settings

from stook_archive.settings import Settings
from tests.support import Stook

hypothesis_settings.register_profile(
    "seeded", derandomize=True, max_examples=60, deadline=None, database=None
)
hypothesis_settings.load_profile("seeded")


@pytest.fixture
def stook(tmp_path):
    runner = Stook(tmp_path)
    yield runner
    runner.close()


@pytest.fixture
def settings(stook):
    """The settings that the `stook` fixture's processes start with."""
    return Settings.from_variables(stook.env)
