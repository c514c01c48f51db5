"""What release 0.1.0 stored opens whole.

The archive is the home of that release's `stook demo`, after a purge and an unfinished harvest,
so its ledgers have every kind of line. `expected.json` in it is what that release then read.
"""

import json
import tarfile
from pathlib import Path

import msgspec
import pytest

from stook_analysis.links.stories import Stories
from stook_analysis.stored import stored_conversations
from stook_archive import collection as collection_module
from stook_archive.collection import Collection
from stook_archive.history import History
from stook_services.links.api import story_answer


@pytest.fixture
def expected(stook):
    with tarfile.open(Path(__file__).with_name("home-0.1.0.tar.xz")) as archive:
        archive.extractall(stook.folder, filter="data")
    return json.loads((stook.folder / "expected.json").read_text())


def stored(settings, expected):
    lines = stored_conversations(settings, "demo", enriched=True)
    with Stories(settings) as stories:
        story = msgspec.to_builtins(story_answer(stories, {"url": expected["story_url"]}))
    return [json.loads(line) for line in lines], json.loads(json.dumps(story))


def test_its_collections_read_as_they_did(stook, expected):
    for command, output in expected["commands"].items():
        then, now = list(map(json.loads, output.splitlines())), stook.lines(*command.split())
        assert then, command
        for old, new in zip(then, now, strict=True):
            assert old.items() <= new.items(), command  # later releases may add fields
    for name in ("demo", "links"):
        stook("verify", "--collection", name)


def test_its_store_reads_as_it_did_and_as_a_rebuilt_one_does(stook, settings, expected):
    assert (len(expected["stored"]), bool(expected["story"]["events"])) == (9, True)
    assert stored(settings, expected) == (expected["stored"], expected["story"])
    for name in ("demo", "links"):
        stook("rebuild", "--collection", name)
    assert stored(settings, expected) == (expected["stored"], expected["story"])


def test_its_ledger_is_indexed_and_goes_on_with_no_line_changed(
    stook, settings, expected, monkeypatch
):
    monkeypatch.setattr(collection_module, "INDEX_SLACK_BYTES", 0)
    path = stook.home / "collections" / "demo" / "ledger.jsonl"
    before = path.read_bytes()
    collection = Collection.for_writing(settings, "demo")
    assert list(collection.work.glob("ledger-index-*"))
    assert collection.look_up(History.cursor, "owls").newest == "5"
    (run,) = collection.look_up(History.unfinished, "twitter_search")
    collection.yield_run(run)
    assert path.read_bytes().startswith(before)
    stook("verify", "--collection", "demo")
    stook("deposit", "--collection", "demo", "-o", "bag")
    stook("verify", "bag")
    assert not list((stook.folder / "bag").rglob("ledger-*"))
    stook("forget", "--collection", "demo", expected["stored"][0]["tweets"][0]["id"], "--purge")
    (purged,) = Collection.for_writing(settings, "demo").look_up(History.runs_of, "acme-air")
    assert purged.warcs == Collection(collection.folder).warcs()
    stook("verify", "--collection", "demo")
