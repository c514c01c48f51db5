"""Follows a page as a reader would: each command in bash, in order, in one folder."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.services import LOOPBACK, free_port
from tests.support import ROOT, eventually

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]

# Every command that is only parsed. Each installs, or needs a Docker engine.
NOT_RUN = ("make demo", "make install", "make test", "source .venv/bin/activate", "docker compose")

# Commands that go on until Ctrl-C, and what each logs once it works.
_LASTING = {
    r"stook serve\b": "serving |connected to",
    r"stook service web": "the console is at",
    r"stook service": "connected to",
    r"stook sandbox": "Serving",
    r"stook harvest \w+_filter|stook fans follow(?!.*--print)": "",
}
_PATIENCE_SECONDS = 90


@dataclass
class Block:
    language: str
    text: str


@dataclass
class Step:
    command: str
    language: str = "sh"
    shown: str | None = None  # its output, where the page has it


@dataclass
class Terminal:
    command: str
    process: subprocess.Popen
    out: Path
    log: Path

    @property
    def said(self):
        return self.out.read_text(errors="replace") + self.log.read_text(errors="replace")


def blocks(page):
    found = re.findall(r"^ *```(\w*)\n(.*?)^ *```", page.read_text(), re.S | re.M)
    return [Block(*each) for each in found]


def steps(block):
    """None of a block that shows a file or some output."""
    if block.language == "sh":
        lines = block.text.replace("\\\n", " ").splitlines()
        return [Step(line) for line in lines if line and not line.startswith("#")]
    if block.language == "console":
        parts = (part.partition("\n") for part in re.split(r"^\$ ", block.text, flags=re.M)[1:])
        return [Step(command, shown=shown or None) for command, _, shown in parts]
    is_program = block.language == "python" and not re.match(r"# \w+\.py\n", block.text)
    return [Step(block.text, "python")] if is_program else []


def needs(program):
    if not shutil.which(program):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {program}")


def harvested(said):
    """The number of posts in the final status that a command printed."""
    status = json.loads(said.splitlines()[0])
    assert status["status"] == "completed success"
    return sum(sum(day.values()) for day in status["stats"].values())


class Reader:
    """`addresses` maps each that the page names to one on loopback."""

    def __init__(self, page, folder, env):
        self.page, self.folder = page, folder / "reader"
        self.folder.mkdir()
        self._logs = folder
        port = free_port()
        self.addresses = {"127.0.0.1:8470": f"{LOOPBACK}:{port}"}
        self.env = env | {
            "HOME": str(self.folder),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}",
            "STOOK_WEB_PORT": str(port),
            "no_proxy": LOOPBACK,
        }
        del self.env["STOOK_HOME"]
        self._ahead = deque(step for block in blocks(page) for step in steps(block))
        self._unchecked = [block for block in blocks(page) if not steps(block)]
        self._open, self._count = [], 0

    def __truediv__(self, name):
        return self.folder / name

    def shown(self, language):
        """The next file or output of that language. Each must be asked for."""
        block = next(each for each in self._unchecked if each.language == language)
        self._unchecked.remove(block)
        return self._redirected(block.text)

    def run(self, through):
        """Go on through the next command that has these words, and give what it printed."""
        while True:
            assert self._ahead, f"{self.page.name} has no further {through!r}"
            said = self._take(step := self._ahead.popleft())
            if through in step.command:
                return said

    def inline(self, command):
        """Run an example that stands in a sentence or a table."""
        assert command in self.page.read_text()
        return self._take(Step(command))

    def own(self, command):
        """Run what the page does not show, to prepare for it or to see what it did."""
        return self._take(Step(command))

    def interrupt(self):
        """Ctrl-C for the latest command that is still running."""
        self._await_start(terminal := self._open[-1])
        os.killpg(terminal.process.pid, signal.SIGINT)
        self._await_end(terminal)
        return terminal.said

    def finish(self):
        while self._ahead:
            self._take(self._ahead.popleft())
        while self._open:
            self.interrupt()
        assert not self._unchecked, f"nothing uses or checks these: {self._unchecked}"

    def close(self):
        for terminal in self._open:
            terminal.process.terminate()
        for terminal in self._open:
            with suppress(subprocess.TimeoutExpired):
                terminal.process.wait(20)
            with suppress(ProcessLookupError):
                os.killpg(terminal.process.pid, signal.SIGKILL)
            terminal.process.wait()

    def _take(self, step):
        if step.command.startswith(NOT_RUN):
            return ""
        command = self._redirected(step.command)
        if step.language == "python":
            terminal = self._start(command, sys.executable, "-c", command)
        elif _sign_of_life(command) is not None:
            return self._leave_running(command)
        else:
            after = self._logs / "environment"
            terminal = self._bash(
                command, f'{command}\nstatus=$?; env -0 > "{after}"; exit $status'
            )
        self._await_end(terminal)
        if step.language == "sh":
            self.env = dict(each.split("=", 1) for each in after.read_text().split("\0")[:-1])
            self.folder = Path(self.env["PWD"])
        assert step.shown in (None, terminal.said), f"$ {command}\n{terminal.said}"
        return terminal.said

    def _leave_running(self, command):
        """After `&` the next line follows at once, as it does when both are pasted."""
        line = re.sub(r"\s+#.*", "", command)
        terminal = self._bash(line, "exec env " + line.removesuffix("&"))
        if not line.endswith("&"):
            self._await_start(terminal)
        return terminal.said

    def _bash(self, command, script):
        return self._start(command, "bash", "-o", "pipefail", "-c", script)

    def _start(self, command, *arguments):
        self._count += 1
        out, log = (self._logs / f"{self._count}.{ending}" for ending in ("out", "log"))
        with out.open("wb") as stdout, log.open("wb") as stderr:
            streams = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr}
            process = subprocess.Popen(
                arguments, cwd=self.folder, env=self.env, start_new_session=True, **streams
            )
        self._open.append(Terminal(command, process, out, log))
        return self._open[-1]

    def _await_start(self, terminal):
        sign, poll = _sign_of_life(terminal.command), terminal.process.poll
        eventually(lambda: re.search(sign, terminal.said) or poll() is not None, _PATIENCE_SECONDS)
        assert poll() is None, f"$ {terminal.command}\n{terminal.said}"

    def _await_end(self, terminal):
        status = terminal.process.wait(_PATIENCE_SECONDS)
        self._open.remove(terminal)
        failure = f"$ {terminal.command}\n{terminal.said}"
        assert status == 0, failure
        assert "Traceback" not in (log := terminal.log.read_text()), failure
        # A stream may warn of a gap on a busy machine.
        assert "warning:" not in log or _sign_of_life(terminal.command) is not None, failure

    def _redirected(self, text):
        for named, own in self.addresses.items():
            text = text.replace(named, own)
        for url in re.findall(r"\b(?:https?|wss?|amqp|mongodb)://[^\s'\"]+", text):
            assert urlsplit(url).hostname == LOOPBACK, f"{url} needs a place in `addresses`"
        return text


def _sign_of_life(command):
    line = re.sub(r"\s+#.*", "", command)
    return next((sign for pattern, sign in _LASTING.items() if re.search(pattern, line)), None)
