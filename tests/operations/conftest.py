import pytest

from stook_sandbox import Sandbox
from tests.bus.conftest import service, tap  # noqa: F401
from tests.operations.tools import wait_for_log


@pytest.fixture
def sandbox(stook, tmp_path):
    with Sandbox(tmp_path / "sandbox") as running:
        running.x.lift_rate_limits()
        stook.env |= running.variables
        yield running
        stook.close()


@pytest.fixture
def services(stook, tap):  # noqa: F811
    """Starts several workers at once, and waits until all are connected."""

    def start(*names):
        processes = [stook.start("service", *name.split()) for name in names]
        for each in processes:
            wait_for_log(each, "connected to")
        return processes

    return start
