"""Helpers that tests of every part share."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
SAMPLES = ROOT.parent / "shared" / "samples"
STOOK = [sys.executable, "-m", "stook"]

needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason=f"no samples in {SAMPLES}")


def clean_environment(home, **variables):
    """The environment for a Stook process: offline, with none of the developer's settings."""
    private = (
        "STOOK_",
        "TWITTER_",
        "CONSUMER_",
        "ACCESS_TOKEN",
        "BEARER_",
        "BLUESKY_",
        "MASTODON_",
        "FACEBOOK_",
        "PARTICLE_",
    )
    private += ("PYTHONDONTWRITEBYTECODE",)  # or each of many processes compiles the source
    kept = {name: value for name, value in os.environ.items() if not name.startswith(private)}
    given = {name: str(value) for name, value in variables.items()}
    return kept | {"STOOK_HOME": str(home), "HOME": str(home.parent), "STOOK_OFFLINE": "1"} | given


class Stook:
    """Runs the command as a user would, in a folder of its own."""

    def __init__(self, folder):
        self.folder = folder
        self.home = folder / "home"
        self.env = clean_environment(self.home)
        self.processes = []

    def __call__(self, *args, input=None, expect=0, **variables):
        result = subprocess.run(
            [*STOOK, *map(str, args)],
            input=input.encode() if isinstance(input, str) else input or b"",
            capture_output=True,
            cwd=self.folder,
            env=self.env | {name: str(value) for name, value in variables.items()},
        )
        result.stderr = result.stderr.decode(errors="replace")
        assert "Traceback" not in result.stderr, result.stderr
        assert expect is None or result.returncode == expect, result.stderr
        return result

    def lines(self, *args, **options):
        """The JSON Lines that a command prints."""
        return [json.loads(line) for line in self(*args, **options).stdout.splitlines()]

    def start(self, *args, **variables):
        """Start a long-running command. Its output goes to the files `.out` and `.log`."""
        stem = self.folder / f"process-{len(self.processes)}"
        out, log = stem.with_suffix(".out"), stem.with_suffix(".log")
        with out.open("wb") as stdout, log.open("wb") as stderr:
            process = subprocess.Popen(
                [*STOOK, *map(str, args)],
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                cwd=self.folder,
                env=self.env | {name: str(value) for name, value in variables.items()},
            )
        process.out, process.log = out, log
        self.processes.append(process)
        return process

    def close(self):
        for process in self.processes:
            process.terminate()
        for process in self.processes:
            try:
                process.wait(20)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def eventually(condition, seconds=30):
    """Wait until `condition` returns something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return result
