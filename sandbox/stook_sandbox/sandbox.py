"""The server, its platforms and its planned faults, put together."""

import logging
import threading
from collections.abc import Callable, Mapping
from email.utils import format_datetime
from os import PathLike
from pathlib import Path
from typing import Self

from stook_sandbox import tls
from stook_sandbox.bluesky import Bluesky
from stook_sandbox.clock import Clock
from stook_sandbox.facebook import Facebook
from stook_sandbox.faults import Break, Gate, Plan
from stook_sandbox.mastodon import Fediverse
from stook_sandbox.news import Sites
from stook_sandbox.server import Answer, Server
from stook_sandbox.web import Request, Response
from stook_sandbox.x import X

log = logging.getLogger(__name__)

_LOOPBACK = "127.0.0.1"
_HOST_NAMES = ("localhost", _LOOPBACK, "sandbox")  # the last is its name in docker-compose.yml
_REQUESTS_KEPT = 20_000

_Fault = Break | Callable[[Request], Response]


class Sandbox:
    """Serves while its `with` block runs. `folder` keeps the certificate authority."""

    def __init__(self, folder: str | PathLike[str], port: int = 0, host: str = _LOOPBACK) -> None:
        self.ca_file = Path(folder).resolve() / tls.CA_FILE
        self.host, self.port = host, port
        self.delay = 0.0
        self.requests: list[Request] = []
        self._clock = Clock()
        self.x = X(self._clock)
        self.bluesky = Bluesky(self._clock, lambda: self.url)
        self.mastodon = Fediverse(self._clock, lambda: self.url, self._listen_again)
        self.facebook = Facebook(self._clock, lambda: self.url)
        self.sites = Sites(self._clock, self._listen_again)
        self._faults: Plan[_Fault] = Plan()
        self._gates: Plan[Gate] = Plan()
        self._stopping = threading.Event()

    def __enter__(self) -> Self:
        self._stopping.clear()
        names = dict.fromkeys([*_HOST_NAMES, self.host])
        self._context = tls.server_context(self.ca_file.parent, names)
        self._servers = [Server(self.host, self.port, self._context, self._answer)]
        self.port = self._servers[0].port
        return self

    def __exit__(self, *_: object) -> None:
        for server in self._servers:
            server.stop()
        self._stopping.set()
        for gate in self._gates.clear():
            gate.release()

    @property
    def url(self) -> str:
        return f"https://{_LOOPBACK if self.host == '0.0.0.0' else self.host}:{self.port}"

    @property
    def variables(self) -> dict[str, str]:
        """The settings that point Stook here, and nowhere else."""
        return {
            "STOOK_X_URL": self.url,
            "STOOK_FACEBOOK_URL": self.url,
            "STOOK_CA_BUNDLE": str(self.ca_file),
            "STOOK_OFFLINE": "1",
            **self.bluesky.variables,
            "TWITTER_BEARER_TOKEN": self.x.credentials["bearer_token"],
            **self.mastodon.variables,
        }

    def fail(
        self,
        path_fragment: str,
        fault: int | str,
        after: int = 0,
        times: int | None = 1,
        *,
        body: object = None,
        headers: Mapping[str, object] | None = None,
        reset_in: float = 900,
    ) -> None:
        """Let `after` matching requests through, then fail `times` of them (None: all)."""
        action: _Fault
        if isinstance(fault, int):
            action = lambda _: _given_response(fault, body, headers or {})  # noqa: E731
        elif fault in [kind.value for kind in Break]:
            action = Break(fault)
        else:
            action = self.x.named_error(fault, reset_in)
        self._faults.add(path_fragment, action, after, times)

    def clear_faults(self) -> None:
        self._faults.clear()

    def hold(self, path_fragment: str, after: int = 0) -> Gate:
        """Let `after` matching requests through, and keep the next waiting at a gate."""
        gate = Gate()
        self._gates.add(path_fragment, gate, after, times=1)
        return gate

    def _listen_again(self) -> str:
        """Serve on one more port, and give its URL."""
        self._servers.append(Server(self.host, 0, self._context, self._answer))
        return f"{self.url.rpartition(':')[0]}:{self._servers[-1].port}"

    def _answer(self, request: Request) -> Answer:
        self.requests.append(request)
        del self.requests[:-_REQUESTS_KEPT]
        fault = next(iter(self._faults.due(request)), None)
        for gate in self._gates.due(request):
            gate.pass_through()
        if self._stopping.wait(self.delay):
            return None, Break.DROP
        if fault is Break.DROP or fault is Break.HANG:
            return None, fault
        others = self.sites, self.bluesky, self.mastodon, self.facebook
        platform = next((one for one in others if one.serves(request)), self.x)
        try:
            response = fault(request) if callable(fault) else platform.handle(request)
        except Exception:
            log.exception("The sandbox failed on %s %s", request.method, request.path)
            response = _given_response(500, None, {})
        date = format_datetime(self._clock.now, usegmt=True)
        common = self.x.common_headers() if platform is self.x else {}
        response.headers = {"date": date, **common, **response.headers}
        request.status = response.status
        return response, Break.CUT if fault is Break.CUT else None


def _given_response(status: int, body: object, headers: Mapping[str, object]) -> Response:
    if isinstance(body, str):
        body = body.encode()
    if body is None:
        body = {"title": "Error", "detail": f"HTTP {status}", "type": "about:blank"}
    response = Response.json(body, status)
    response.headers = {name.lower(): str(value) for name, value in headers.items()}
    return response
