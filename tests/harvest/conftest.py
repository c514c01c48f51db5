import pytest

from stook_sandbox import Sandbox
from tests.harvest.tools import Seeder


@pytest.fixture
def sandbox(tmp_path, stook):
    with Sandbox(tmp_path / "sandbox") as running:
        stook.env |= running.variables
        yield running


@pytest.fixture
def seeder(stook, sandbox):
    with Seeder(stook) as running:
        yield running
