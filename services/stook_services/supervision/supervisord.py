"""A supervisord of our own, reached through a socket that only its owner can open."""

import logging
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from typing import IO, Any, NamedTuple, Self
from xmlrpc import client as xmlrpc

from supervisor.xmlrpc import SupervisorTransport

from stook_archive.settings import Settings
from stook_messages.errors import StookError
from stook_services.supervision.tether import tethered

log = logging.getLogger(__name__)

START_TRIES = 6
_START_SECONDS = 60
_STOP_SECONDS = 30
# A socket's path may have about 100 bytes, and this one is also written into the configuration.
_FIT_FOR_A_SOCKET = re.compile(r"[\w/.-]{1,60}", re.ASCII)
_WORD = re.compile(r"[\w-]+", re.ASCII)

_CONFIG = """\
[supervisord]
nodaemon = true
silent = true
logfile = %(here)s/supervisord.log
logfile_maxbytes = 1MB
logfile_backups = 1
pidfile = %(here)s/supervisord.pid
childlogdir = %(here)s

[unix_http_server]
file = %(here)s/socket
chmod = 0600

[rpcinterface:supervisor]
supervisor.rpcinterface_factory = supervisor.rpcinterface:make_main_rpcinterface

[supervisorctl]
serverurl = unix://%(here)s/socket

[include]
files = programs/*.conf
"""
_PROGRAM = """\
[program:{name}]
command = %(ENV_STOOK_COMMAND_{command})s {arguments}
autorestart = unexpected
startsecs = 10
startretries = {retries}
stopwaitsecs = {stop_seconds}
redirect_stderr = true
stdout_logfile = /dev/stdout
stdout_logfile_maxbytes = 0
"""


class Program(NamedTuple):
    state: str
    pid: int

    @property
    def is_alive(self) -> bool:
        return self.pid != 0


class Supervisord:
    """A program is one of `commands` and some plain words. Output goes to our standard error.

    The commands reach supervisord in the environment, so no path or other text of a user's is
    ever in its configuration. If this process dies, supervisord and its programs end gracefully.
    """

    def __init__(self, commands: Mapping[str, Sequence[str]], settings: Settings) -> None:
        self._variables = {
            "STOOK_LOG_FORMAT": "text" if sys.stderr.isatty() else "json",
            **settings.variables,
            "STOOK_METRICS_PORT": "0",
            **{f"STOOK_COMMAND_{name}": shlex.join(words) for name, words in commands.items()},
        }

    def __enter__(self) -> Self:
        self._start()
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(StookError):
            self._call("stopAllProcesses", False)  # together; a shutdown takes them in turn
        self._end()

    def revive(self) -> bool:
        """Start again, with no programs, if supervisord has died. Tells whether it had."""
        if self._process.poll() is None:
            return False
        log.error("supervisord ended with code %d; starting another", self._process.returncode)
        self._end()
        self._start()
        return True

    def programs(self) -> dict[str, Program]:
        found = self._call("getAllProcessInfo")
        return {each["name"]: Program(each["statename"], each["pid"]) for each in found}

    def add(self, name: str, command: str, *arguments: str) -> None:
        if not all(map(_WORD.fullmatch, (name, command, *arguments))):
            raise ValueError(f"not plain words: {name!r}, {arguments!r}")
        self._program_file(name).write_text(
            _PROGRAM.format(
                name=name,
                command=command,
                arguments=" ".join(arguments),
                retries=START_TRIES - 1,
                stop_seconds=_STOP_SECONDS,
            )
        )
        self._call("reloadConfig")
        self._call("addProcessGroup", name)

    def remove(self, name: str) -> None:
        """For a program that is not alive."""
        with suppress(StookError):
            self._call("stopProcess", name)  # it may be due for another try
        self._call("removeProcessGroup", name)
        self._program_file(name).unlink(missing_ok=True)

    def signal(self, name: str, number: int) -> None:
        self._call("signalProcess", name, str(int(number)))

    def _program_file(self, name: str) -> Path:
        return self._folder / "programs" / f"{name}.conf"

    def _call(self, method: str, *arguments: object) -> Any:
        transport = SupervisorTransport(None, None, f"unix://{self._folder}/socket")
        try:
            with xmlrpc.ServerProxy("http://localhost", transport) as proxy:
                return getattr(proxy.supervisor, method)(*arguments)
        except (OSError, HTTPException, xmlrpc.Error) as error:
            raise StookError(f"supervisord did not do {method}: {error}") from None

    def _start(self) -> None:
        parent = tempfile.gettempdir()
        parent = parent if _FIT_FOR_A_SOCKET.fullmatch(parent) else "/tmp"
        self._folder = Path(tempfile.mkdtemp(prefix="stook-", dir=parent))
        (self._folder / "programs").mkdir()
        config = self._folder / "supervisord.conf"
        config.write_text(_CONFIG)
        self._process = subprocess.Popen(
            tethered("supervisor.supervisord", "-c", str(config)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=self._variables,
            start_new_session=True,  # Ctrl-C is ours to act on
        )
        self._relay = threading.Thread(target=_relay, args=(self._process.stdout,), daemon=True)
        self._relay.start()
        deadline = time.monotonic() + _START_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(StookError):
                pid = self._call("getPID")
                log.info("supervisord runs as process %d; see supervisorctl -c %s", pid, config)
                return
            time.sleep(0.05)
        self._end()
        raise StookError("supervisord did not start")

    def _end(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        try:
            self._process.wait(_STOP_SECONDS + 5)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._relay.join(1)
        shutil.rmtree(self._folder, ignore_errors=True)


def _relay(output: IO[bytes]) -> None:
    """supervisord could not open our standard error itself where that is a socket."""
    with output:
        for line in output:
            with suppress(OSError):
                sys.stderr.buffer.write(line)
                sys.stderr.buffer.flush()
