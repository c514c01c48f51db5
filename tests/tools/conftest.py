from tests.harvest.conftest import sandbox  # noqa: F401
