import os
from contextlib import ExitStack

import pytest
from hypothesis import settings as hypothesis_settings

from stook_archive.settings import Settings
from tests.services import MongoDB, NoService, RabbitMQ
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


def _running(service):
    with ExitStack() as stack:
        try:
            stack.enter_context(service)
        except NoService as error:
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up(f"needs {type(service).__name__}: {error}")
        yield service


@pytest.fixture(scope="session")
def rabbitmq():
    """This test process's own broker, started at first use."""
    yield from _running(RabbitMQ())


@pytest.fixture(scope="session")
def mongodb():
    """This test process's own MongoDB, started at first use."""
    yield from _running(MongoDB())


@pytest.fixture
def amqp_url(rabbitmq):
    with rabbitmq.fresh() as url:
        yield url


@pytest.fixture
def mongo_url(mongodb):
    with mongodb.fresh() as url:
        yield url
