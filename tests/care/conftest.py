from tests.harvest.conftest import sandbox, seeder  # noqa: F401
