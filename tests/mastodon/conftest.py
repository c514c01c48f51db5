import pytest

from tests.harvest.conftest import sandbox, seeder  # noqa: F401
from tests.store.conftest import either, store  # noqa: F401


@pytest.fixture
def home(sandbox, stook):  # noqa: F811
    """The first server, with no token stored for it."""
    for name in sandbox.mastodon.variables:
        del stook.env[name]
    return sandbox.mastodon.home


@pytest.fixture
def other(sandbox, home):  # noqa: F811
    return sandbox.mastodon.add_instance()
