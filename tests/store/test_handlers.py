"""The thread-builder and the enricher, message by message."""

import json
import signal
import subprocess
import sys

import pytest

from stook_analysis.plugins import EnrichmentFailed
from stook_messages.errors import StookError, Unavailable
from stook_messages.harvest import WarcCreated
from stook_messages.wire import decode, encode
from stook_services import pipeline
from stook_services.pipeline import Enricher, InProcess, ThreadBuilder
from tests.store.tools import NO_BRANDS, Heard, MadeWarc, batch_lines, stored, stored_lines, tweet
from tests.support import SAMPLES, eventually, needs_samples

KILLED_AT_PUBLISH = """
import os, signal, sys
from stook_archive.settings import Settings
from stook_messages.harvest import WarcCreated
from stook_messages.wire import decode
from stook_services.pipeline import ThreadBuilder

builder = ThreadBuilder(Settings.load(), lambda *_: os.kill(os.getpid(), signal.SIGKILL))
builder.handle(decode(sys.stdin.buffer.read(), WarcCreated))
"""


def built(settings, *messages):
    with ThreadBuilder(settings, heard := Heard()) as builder:
        for message in messages:
            builder.handle(message)
    return heard


def enriched(settings, updates, enrichments=()):
    with Enricher(settings, heard := Heard(), NO_BRANDS, enrichments) as enricher:
        for update in updates:
            enricher.handle(update)
    return heard


def fussy(conversation):
    return {"inverse": 1 / (int(conversation.id) - 1)}


def test_a_late_parent_merges_threads(either):
    early = MadeWarc(either.home, 0, [tweet(1), tweet(3, 2, user=2), tweet(4, 3)])
    (before,) = built(either, early.created)
    (after,) = built(either, MadeWarc(either.home, 1, [tweet(2, 1)]).created)
    assert (before.ids, after.ids, after.retired) == (("1", "2"), ("1",), ("2",))
    assert {message.id for message in enriched(either, [before, after])} == {"1"}
    (whole,) = stored(either)
    assert (whole["depths"], whole["ids_of_missing_tweets"]) == ([0, 1, 2, 3], [])
    assert whole["time_to_first_response"] == "00:00:02"


def test_a_kill_between_commit_and_publish_loses_no_announcement(either, stook):
    message = MadeWarc(either.home, 0, [tweet(1), tweet(2)]).created
    command = [sys.executable, "-c", KILLED_AT_PUBLISH]
    killed = subprocess.run(command, input=encode(message), env=stook.env, cwd=stook.folder)
    assert (killed.returncode, len(stored(either))) == (-signal.SIGKILL, 2)
    assert [update.ids for update in built(either, message, message)] == [("1", "2")]


def test_enrichments_that_could_not_be_published_are_published_next_time(either):
    def refuse(key, message):
        raise Unavailable("no broker")

    updates = built(either, MadeWarc(either.home, 0, [tweet(1)]).created)
    with Enricher(either, refuse, NO_BRANDS, []) as enricher, pytest.raises(Unavailable):
        enricher.handle(updates[0])
    assert [message.id for message in enriched(either, updates)] == ["1"]


def test_a_stream_is_read_while_open_and_after_it_is_renamed(settings):
    warc = MadeWarc(settings.home, 0, [tweet(1)], [tweet(2)], [tweet(3)])
    still_open = warc.path.rename(warc.grew(0).open_path)
    assert [update.ids for update in built(settings, warc.grew(0))] == [("1",)]
    still_open.rename(warc.path)
    rest = built(settings, warc.grew(1), warc.created, warc.grew(2))
    assert [update.ids for update in rest] == [("2",), ("3",)]


def test_a_warc_that_was_cut_short_is_read_again_once_restored(settings, caplog):
    warc = MadeWarc(settings.home, 0, [tweet(1)], [tweet(2)])
    whole = warc.path.read_bytes()
    warc.path.write_bytes(whole[: warc.ends[0]])
    built(settings, warc.created)
    assert "the file ends before byte" in caplog.text
    warc.path.write_bytes(whole)
    assert [update.ids for update in built(settings, warc.created)] == [("2",)]


def test_web_warcs_hold_no_posts(settings):
    assert built(settings, MadeWarc(settings.home, 0, [tweet(1)], kind="web").created) == []
    assert stored(settings) == []


@needs_samples
def test_a_message_from_social_feed_managers_harvester(either):
    (path,) = SAMPLES.glob("sfm-warc/test_1-20151202190229530-*")
    warc = {"id": "a" * 32, "path": str(path), "sha1": "0" * 40, "bytes": path.stat().st_size}
    message = {
        "warc": warc | {"date_created": "2015-12-02T14:02:29.530000-05:00"},
        "harvest": {"id": "test:1", "type": "twitter_search"},
        "collection_set": {"id": "s"},
        "collection": {"id": "c"},
    }
    heard = enriched(either, built(either, decode(json.dumps(message).encode(), WarcCreated)))
    assert len(heard) == 1138
    assert stored_lines(either) == batch_lines([path])


def test_new_brands_enrich_old_conversations_again(settings):
    first = MadeWarc(settings.home, 0, [tweet(1), tweet(2, 1, user=7)])
    (plain,) = enriched(settings, built(settings, first.created))
    second = MadeWarc(settings.home, 1, [tweet(5)], brands=("@User7",))
    again = {each.id: each for each in enriched(settings, built(settings, second.created))}["1"]
    assert again.version > plain.version
    assert again.enrichments["first_brand_response"] == {"id": "2"}
    assert stored(settings)[0]["first_brand_response"] == json.loads(tweet(2, 1, user=7))


def test_a_large_conversation_is_cut_to_fit_and_published_once(settings, monkeypatch):
    monkeypatch.setattr(pipeline, "_MAX_FIELD_BYTES", 10_000)
    star = [tweet(1), *(tweet(i, 1, user=i) for i in range(2, 1001))]
    updates = built(settings, MadeWarc(settings.home, 0, star, brands=("user2",)).created)
    (message,) = enriched(settings, updates * 3)
    assert len(encode(message)) < 10_200
    assert message.truncated == ("nonbrands_tweeting",)
    assert message.enrichments["size_of_conversation"] == 1000
    assert len(stored(settings)[0]["nonbrands_tweeting"]) == 999


def test_a_failing_enrichment_holds_up_no_other_conversation(settings):
    updates = built(settings, MadeWarc(settings.home, 0, [tweet(1), tweet(3)]).created)
    with pytest.raises(EnrichmentFailed, match="conversation 1"):
        enriched(settings, updates, [fussy])
    assert [each.get("inverse") for each in stored(settings)] == [None, 0.5]


def test_in_process_a_failing_enrichment_is_reported_at_the_end(settings):
    with (
        pytest.raises(StookError, match="failed on conversation 1"),
        InProcess(settings, NO_BRANDS, [fussy]) as both,
    ):
        for number in (1, 3):
            both.publish("warc_created", MadeWarc(settings.home, number, [tweet(number)]).created)
    assert [each.get("inverse") for each in stored(settings)] == [None, 0.5]


def test_in_process_what_was_put_off_is_enriched_with_no_further_message(settings, monkeypatch):
    monkeypatch.setattr(pipeline, "_SLOW_SECONDS", 0)
    monkeypatch.setattr(pipeline, "_REST_FACTOR", 30)
    warcs = [MadeWarc(settings.home, number, [tweet(number)]) for number in (1, 2, 3)]
    with InProcess(settings, NO_BRANDS, []) as both:
        for warc in warcs:
            both.publish("warc_created", warc.created)
        eventually(lambda: stored_lines(settings) == batch_lines(warc.path for warc in warcs))
