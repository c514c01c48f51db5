"""The servers together. Each has a port of its own, by which a request finds it."""

import threading
from collections.abc import Callable
from datetime import datetime

from stook_sandbox.clock import Clock
from stook_sandbox.mastodon.api import Call
from stook_sandbox.mastodon.instance import Instance
from stook_sandbox.web import Request, Response


class Fediverse:
    def __init__(self, clock: Clock, url: Callable[[], str], listen: Callable[[], str]) -> None:
        """`url` gives the first server's address, and `listen` opens one for another."""
        self.lock = threading.RLock()
        self.home = Instance(self, 1, url)
        self.instances = [self.home]
        self._clock = clock
        self._listen = listen

    @property
    def now(self) -> datetime:
        return self._clock.now

    @property
    def variables(self) -> dict[str, str]:
        return {"MASTODON_INSTANCE": self.home.url, "MASTODON_ACCESS_TOKEN": self.home.token}

    def add_instance(self) -> Instance:
        url = self._listen()
        self.instances.append(Instance(self, len(self.instances) + 1, lambda: url))
        return self.instances[-1]

    def serves(self, request: Request) -> bool:
        return request.path.startswith(("/api/v1/", "/api/v2/", "/.well-known/webfinger"))

    def handle(self, request: Request) -> Response:
        port = ":" + request.headers.get("Host", "").rpartition(":")[2]
        server = next((one for one in self.instances if one.url.endswith(port)), self.home)
        with self.lock:
            return Call(server, request).answer()
