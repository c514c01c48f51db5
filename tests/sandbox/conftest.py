from datetime import timedelta

import pytest

from stook_sandbox import Sandbox
from tests.sandbox.clients import Client


@pytest.fixture
def sandbox(tmp_path):
    with Sandbox(tmp_path / "sandbox") as running:
        yield running


@pytest.fixture
def x(sandbox):
    return sandbox.x


@pytest.fixture
def app(sandbox):
    with Client(sandbox) as client:
        yield client


@pytest.fixture
def user(sandbox):
    with Client(sandbox, user=True) as client:
        yield client


@pytest.fixture
def post(x):
    """Posts an hour ago, so that a search finds it at once."""
    at = x.now - timedelta(hours=1)
    return lambda *args, **options: x.post(*args, **{"at": at} | options)
