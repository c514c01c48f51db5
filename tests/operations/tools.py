"""Starting streams, finding their processes, and checking that no post went missing."""

import json
import os
import re
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import zip_longest
from pathlib import Path
from xmlrpc.client import ServerProxy

import pytest
from supervisor.xmlrpc import SupervisorTransport

from stook_analysis.stored import stored_conversations
from stook_archive.settings import Settings
from stook_messages.harvest import HarvestStatus
from stook_services.status_board import StatusBoard, posts_in
from tests.support import eventually

START = "harvest.start.twitter2.twitter_filter_stream"
STOP = "harvest.stop.twitter2.twitter_filter_stream"
_X_EPOCH_MS = 1288834974657


def stream(harvest_id="owls", rule="owls", **fields):
    seeds = [{"token": {"rule": rule}}]
    return {"id": harvest_id, "type": "twitter_filter_stream", "seeds": seeds} | fields


def publish(stook, message, *options):
    return stook("publish", "-", *options, input=json.dumps(message))


def status(stook, harvest_id="owls"):
    entry = StatusBoard(Settings.from_variables(stook.env)).get(harvest_id)
    return entry.status if entry and isinstance(entry.status, HarvestStatus) else None


def state(stook, harvest_id="owls"):
    return getattr(status(stook, harvest_id), "status", None)


def completed(stook, harvest_id="owls"):
    """Wait for a harvest to succeed, and return its number of posts."""
    eventually(lambda: (state(stook, harvest_id) or "").startswith("completed"), 60)
    final = status(stook, harvest_id)
    assert final.status == "completed success", final.errors
    return posts_in(final)


def supervisord_of(process, which=-1):
    """The process id and configuration file of a service's latest supervisord."""
    pattern = r"runs as process (\d+); see supervisorctl -c ([\w/.-]+)"
    pid, config = eventually(lambda: re.findall(pattern, process.log.read_text()))[which]
    return int(pid), config


def programs(process, which=-1):
    """The process ids of its programs by name, as supervisord reports them."""
    socket = Path(supervisord_of(process, which)[1]).with_name("socket")
    transport = SupervisorTransport(None, None, f"unix://{socket}")
    with ServerProxy("http://localhost", transport) as rpc:
        return {each["name"]: each["pid"] for each in rpc.supervisor.getAllProcessInfo()}


def files_with(folder, secret):
    found = []
    for path in folder.rglob("*"):
        try:
            if path.is_file() and secret.encode() in path.read_bytes():
                found.append(path)
        except FileNotFoundError:
            continue
    return found


def is_capturing(sandbox, stook, text="owls", collection="default"):
    """Wait until a post made from now on is in the collection's spool. Returns those made."""
    made = []

    def arrived():
        work = stook.home / "collections" / collection / ".work"
        if any(files_with(work, post_id) for post_id in made[-5:]):
            return True
        made.append(sandbox.x.post("night_watch", text))
        return False

    eventually(arrived, 60)
    return made


@contextmanager
def chatter(sandbox):
    """Posts about owls, some of them replies, all through the block. Yields their ids."""
    ids, finished = [], threading.Event()

    def talk():
        while not finished.wait(0.05):
            ids.extend(sandbox.x.publish(5))

    thread = threading.Thread(target=talk)
    thread.start()
    try:
        yield ids
    finally:
        finished.set()
        thread.join()


def ids_in(lines):
    posts = (post for line in lines for post in json.loads(line)["tweets"])
    return [post["id"] for post in posts if "id" in post]


def stored(stook, collection="default"):
    return list(stored_conversations(Settings.from_variables(stook.env), collection, True))


def assert_nothing_lost(stook, expected, collection="default", brands=None):
    """The store comes to equal the batch result, with each post once or else inside a gap.

    Returns the posts that are only in a gap.
    """
    options = ["--add-enrichments", *(["--brand-info", brands] if brands else [])]
    batch = stook("threads", "--collection", collection, *options).stdout
    wanted = batch.splitlines(keepends=True)
    with suppress(AssertionError):
        eventually(lambda: stored(stook, collection) == wanted, 60)
    pairs = zip_longest(stored(stook, collection), wanted)
    assert not next((pair for pair in pairs if pair[0] != pair[1]), None)
    counts = Counter(ids_in(wanted))
    assert set(counts.values()) == {1}
    gaps = [
        (datetime.fromisoformat(gap["from"]), datetime.fromisoformat(gap["to"]))
        for gap in stook.lines("gaps", "--collection", collection, "--json")
        if not gap["refilled"]
    ]
    missing = [post_id for post_id in expected if post_id not in counts]
    lost = [
        (post_id, str(_made_at(post_id)))
        for post_id in missing
        if not any(_floor(start) <= _made_at(post_id) <= end for start, end in gaps)
    ]
    assert not lost, (lost[0], lost[-1], [(str(start), str(end)) for start, end in gaps])
    return missing


def _made_at(post_id):
    return datetime.fromtimestamp(((int(post_id) >> 22) + _X_EPOCH_MS) / 1000, UTC)


def _floor(moment):
    """Ids carry milliseconds."""
    return moment.replace(microsecond=moment.microsecond // 1000 * 1000)


def wait_for_log(process, text, times=1):
    """Looks often, so that the caller can act while the job that it names is under way."""
    deadline = time.monotonic() + 60
    while (log := process.log.read_text()).count(text) < times:
        assert process.poll() is None and time.monotonic() < deadline, log
        time.sleep(0.005)


def cannot_run(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
