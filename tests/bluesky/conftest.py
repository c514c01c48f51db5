import pytest

from tests.harvest.conftest import sandbox, seeder

__all__ = ["sandbox", "seeder"]


@pytest.fixture
def bluesky(sandbox):
    return sandbox.bluesky
