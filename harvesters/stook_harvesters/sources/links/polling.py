"""What the sources that poll a newsroom's own pages and accounts share."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from msgspec.structs import replace

from stook_archive.ledger import Cursor, Progress
from stook_harvesters.cursors import make_gap
from stook_harvesters.problems import Problem
from stook_harvesters.sources import Job
from stook_messages.errors import BadMessage
from stook_messages.wire import Notice


@contextmanager
def on_its_own(job: Job, seed_id: str) -> Iterator[None]:
    """A seed that fails makes the harvest a failure, and the other seeds still run."""
    try:
        yield
    except Problem as problem:
        job.loop.errors.append(Notice(problem.code, f"{seed_id}: {problem}", seed_id))


def missed(job: Job, key: str, seed_id: str, cause: str) -> Progress:
    """A gap since the last poll that worked. Further failures lengthen the same gap."""
    now = datetime.now(UTC)
    cursor = job.loop.journal.cursor(key) or Cursor(seed=seed_id)
    cursor = replace(cursor, checked=cursor.checked or job.loop.journal.run.started)
    return Progress(cursors={key: cursor}, gaps=[make_gap(seed_id, cursor.checked, now, cause)])


def flag(seed_id: str, name: str, text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise BadMessage(f"seed {seed_id!r}: `{name}` must be true or false")
    return text.lower() == "true"


def number(seed_id: str, name: str, text: str) -> int:
    if not (text.isdecimal() and len(text) < 7 and int(text)):
        raise BadMessage(f"seed {seed_id!r}: `{name}` must be a whole number above 0")
    return int(text)
