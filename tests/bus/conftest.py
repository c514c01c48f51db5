import pytest

from stook_sandbox import Sandbox
from tests.bus.tap import Tap
from tests.support import eventually


@pytest.fixture
def tap(amqp_url, stook):
    """Also points the `stook` fixture at the broker."""
    stook.env["STOOK_AMQP_URL"] = amqp_url
    tap = Tap(amqp_url)
    yield tap
    stook.close()
    tap.close()


@pytest.fixture
def sandbox(stook, tmp_path_factory):
    with Sandbox(tmp_path_factory.getbasetemp() / "bus-sandbox") as sandbox:
        stook.env.update(sandbox.variables)
        yield sandbox


@pytest.fixture
def service(stook, tap):
    """Starts a worker process and waits until it is connected."""

    def start(*args, **variables):
        process = stook.start("service", *args, **variables)
        eventually(lambda: "connected to" in process.log.read_text() or process.poll() is not None)
        assert process.poll() is None, process.log.read_text()
        return process

    return start
