from contextlib import closing

import pytest

from stook_archive.settings import Settings
from stook_archive.store import open_store


@pytest.fixture(params=["sqlite", "mongodb"])
def either(request, stook):
    """Settings for each kind of store in turn. The `stook` fixture gets the same."""
    if request.param == "mongodb":
        stook.env["STOOK_MONGO_URL"] = request.getfixturevalue("mongo_url")
    return Settings.from_variables(stook.env)


@pytest.fixture
def store(either):
    with closing(open_store(either)) as store:
        yield store
