"""Harvests against `stook sandbox`, which runs in a process of its own."""

import json
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from benchmarks.measure import STOOK, Measure, run

_PLAIN_TWARC = Path(__file__).with_name("plain_twarc.py")


@contextmanager
def sandbox(*options: str) -> Iterator[dict[str, str]]:
    """Gives the variables that point a process at the sandbox."""
    command = [*STOOK, "sandbox", "--no-rate-limits", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            assert process.stdout
            variables: dict[str, str] = {}
            while "TWITTER_BEARER_TOKEN" not in variables:
                _, assignment = shlex.split(process.stdout.readline().decode())
                name, _, value = assignment.partition("=")
                variables[name] = value
            yield variables
        finally:
            process.terminate()


def seed(message: object, posts: int, variables: Mapping[str, str], *flags: str) -> Measure:
    """Time `stook seed` in an empty home, and check that it got at least `posts`."""
    with tempfile.TemporaryDirectory(prefix="stook-bench-") as home:
        file, status = Path(home, "seed.json"), Path(home, "status.json")
        file.write_text(json.dumps(message))
        env = {**variables, "STOOK_HOME": home}
        measure = run([*STOOK, "seed", file, *flags], env=env, stdout=status)
        got = sum(day["tweets"] for day in json.loads(status.read_text())["stats"].values())
    if got < posts:
        raise RuntimeError(f"the harvest got {got} posts of {posts}")
    return measure


def plain_twarc(work: str, posts: int, variables: Mapping[str, str]) -> Measure:
    with tempfile.NamedTemporaryFile(prefix="stook-bench-") as file:
        command = [sys.executable, "-P", str(_PLAIN_TWARC), work, "owls", str(posts), file.name]
        return run(command, env=variables)
