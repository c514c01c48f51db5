import pytest

from stook_sandbox import Sandbox
from tests.store.conftest import either  # noqa: F401


@pytest.fixture
def sandbox(tmp_path, stook):
    with Sandbox(tmp_path / "sandbox") as running:
        running.x.lift_rate_limits()
        running.mastodon.home.lift_rate_limits()
        stook.env |= running.variables
        yield running
        stook.close()
