"""Running the console: its HTTP server in a thread, and its indexer in a process."""

import errno
import logging
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib.util import find_spec

from stook_archive.extras import needs_extra
from stook_archive.files import make_folder
from stook_archive.settings import Settings
from stook_messages.errors import StookError
from stook_services.supervision.tether import tethered
from stook_services.ticking import in_background
from stook_services.web.guard import DEFAULT_PORT, Access

log = logging.getLogger(__name__)

_RESTART_SECONDS = 10


def missing_extra() -> str | None:
    if all(map(find_spec, ("fastapi", "jinja2", "uvicorn"))):
        return None
    return needs_extra("the console", "web")


@contextmanager
def console(settings: Settings, host: str | None, port: int | None) -> Iterator[None]:
    """Serve during the block."""
    if advice := missing_extra():
        raise StookError(advice)
    access = Access.configured(settings, host)
    listener = _listen(access.host, _configured_port(settings) if port is None else port)

    import uvicorn

    from stook_services.web.app import make_app
    from stook_services.web.views.context import Home

    make_folder(settings.home)
    home = Home(settings)
    config = uvicorn.Config(
        make_app(home, access),
        log_config=None,
        access_log=False,
        server_header=False,
        ws="none",
        lifespan="off",
        timeout_graceful_shutdown=3,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    with closing(home.store), closing(_Indexer(home.variables)) as indexer:
        thread.start()
        shown = f"[{access.host}]" if ":" in access.host else access.host
        log.info("the console is at http://%s:%d/", shown, listener.getsockname()[1])
        try:
            with in_background(indexer.keep_running):
                yield
        finally:
            server.should_exit = True
            thread.join(5)


class _Indexer:
    def __init__(self, variables: dict[str, str]) -> None:
        self._variables = variables
        self._process: subprocess.Popen[bytes] | None = None
        self._next_start = 0.0

    def keep_running(self) -> None:
        is_running = self._process and self._process.poll() is None
        if not is_running and time.monotonic() >= self._next_start:
            self.close()
            self._next_start = time.monotonic() + _RESTART_SECONDS
            self._process = subprocess.Popen(
                tethered("stook_services.web.index.indexer"),
                stdin=subprocess.PIPE,
                env=self._variables,
                start_new_session=True,  # Ctrl-C is for us to answer
            )

    def close(self) -> None:
        if process := self._process:
            with process:
                process.terminate()


def _configured_port(settings: Settings) -> int | None:
    text = settings.variables.get("STOOK_WEB_PORT", "").strip()
    if text and not (text.isdecimal() and int(text) <= 65535):
        raise StookError("STOOK_WEB_PORT must be a port number")
    return int(text) if text else None


def _listen(host: str, port: int | None) -> socket.socket:
    """If nobody chose the port, another program's having the usual one must not stop harvests."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server(
            (host, DEFAULT_PORT if port is None else port), family=family
        )
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return _listen(host, 0)
        reason = str(error.strerror).partition(" (")[0]
        raise StookError(f"cannot serve the console on {host}:{port}: {reason}") from None
    with suppress(OSError):  # connections inherit it; without it a small answer waits 40 ms
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
