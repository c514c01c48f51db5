from tests.bus.conftest import sandbox, service, tap

__all__ = ["sandbox", "service", "tap"]
