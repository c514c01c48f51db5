import gzip
import json
from datetime import timedelta

import pytest

from stook_archive.collection import Collection
from stook_archive.redaction import Secrets
from stook_archive.settings import Settings
from stook_harvesters.capture.channel import Channel
from stook_harvesters.capture.proxy import Proxy
from stook_harvesters.problems import Fatal
from stook_harvesters.streaming import fanout
from stook_sandbox.bluesky.websocket import PING, frame
from tests.bluesky.tools import events, message
from tests.harvest.test_streams import running, spooled_or_recorded
from tests.harvest.tools import codes, total
from tests.support import ROOT, eventually

OWLS = message("filter", {"track": "owls"})


@pytest.fixture(autouse=True)
def short_segments(monkeypatch):
    monkeypatch.setattr(fanout, "SEGMENT_SECONDS", 0)


@pytest.fixture(params=[1, 2], ids=["v1", "v2"])
def jetstream(request, bluesky):
    bluesky.jetstream.versions = {request.param}
    return bluesky.jetstream


def arrived(seeder, uri):
    def is_there():
        filed = [name for _, name in events(seeder.folder)]
        return uri in filed or spooled_or_recorded(seeder.folder, uri.rpartition("/")[2])

    eventually(is_there)
    return uri


def created(*uris):
    return [("create", uri) for uri in uris]


def open_gaps(seeder):
    refilled = Collection(seeder.folder).refilled
    return [gap for gap in seeder.gaps if gap.id not in refilled]


def test_a_filter_keeps_its_matches_and_what_becomes_of_them(stook, seeder, bluesky, jetstream):
    bluesky.add_account("ranger.test")
    token = {"track": "barn owl,#night", "follow": "ranger.test", "language": "en"}
    stop = running(seeder, message("filter", token))
    stranger = bluesky.post("other.test", "an owl alone in the barnyard at night")
    bluesky.post("other.test", "un barn owl", lang="fr")
    own = bluesky.post("ranger.test", "good evening")
    match = bluesky.post("walker.test", "An OWL in the barn!")
    reply = bluesky.post("walker.test", "hello", reply_to=own)
    for uri in (stranger, match):
        bluesky.edit(uri, "nothing now")
        bluesky.delete(uri)
    _, walker = (bluesky.add_account(f"{name}.test", "deactivated") for name in ("other", "walker"))
    last = arrived(seeder, bluesky.post("late.test", "#night"))
    status = stop()
    changes = [("update", match), ("delete", match), ("account", walker)]
    assert events(seeder.folder) == created(own, match, reply) + changes + created(last)
    assert (status.status, total(status), seeder.gaps) == ("completed success", 5, [])
    printed = stook("threads", "--collection", "default").stdout.decode().splitlines()
    keys = [uri.rpartition("/")[2] for uri in (own, reply, last)]
    groups = [[key for key in keys if key in line] for line in printed]
    assert sorted(filter(None, groups)) == [keys[:2], keys[2:]]


def test_events_out_of_order_survive_a_disconnect_once_each(seeder, bluesky, jetstream):
    stop, now = running(seeder, OWLS), bluesky.now
    made = [
        bluesky.post("a.test", "owls", at=now + timedelta(seconds=n), live=n != 4)
        for n in (1, 2, 5, 3, 4)
    ]
    jetstream.disconnect(clean=False)
    arrived(seeder, made[-1])
    assert (total(stop()), events(seeder.folder), seeder.gaps) == (5, created(*made), [])


def test_a_restart_replays_what_it_missed(seeder, bluesky, jetstream):
    stop = running(seeder, OWLS)
    first = arrived(seeder, bluesky.post("a.test", "owls"))
    stop()
    bluesky.advance(timedelta(hours=30))
    missed = bluesky.post("a.test", "owls")
    bluesky.delete(first)
    stop = running(seeder, OWLS)
    last = arrived(seeder, bluesky.post("a.test", "owls"))
    stop()
    assert events(seeder.folder) == [*created(first, missed), ("delete", first), *created(last)]
    assert seeder.gaps == []


def test_a_restart_before_any_event_leaves_no_hole(seeder, bluesky):
    stop = running(seeder, OWLS)
    stop()
    missed = bluesky.post("a.test", "owls")
    stop = running(seeder, OWLS)
    arrived(seeder, missed)
    stop()
    assert (events(seeder.folder), open_gaps(seeder)) == (created(missed), [])


def test_a_gateways_password_stays_out_of_the_warc(seeder, bluesky):
    url = bluesky.variables["STOOK_JETSTREAM_URL"].replace("//", "//me:dummy-secret@")
    stop = running(seeder, OWLS, STOOK_JETSTREAM_URL=url)
    arrived(seeder, bluesky.post("a.test", "owls"))
    stop()
    (warc,) = (gzip.decompress(path.read_bytes()) for path in seeder.folder.rglob("*.warc.gz"))
    assert (b"dummy-secret" in warc, b"Authorization: REDACTED" in warc) == (False, True)


def test_an_outdated_cursor_is_a_gap(seeder, bluesky, jetstream):
    stop, began = running(seeder, OWLS), bluesky.now
    first = arrived(seeder, bluesky.post("a.test", "owls", at=began))
    stop()
    bluesky.post("a.test", "owls, beyond recall")
    bluesky.advance(timedelta(hours=40))
    last = bluesky.post("a.test", "owls", at=(ended := bluesky.now))
    stop = running(seeder, OWLS)
    arrived(seeder, last)
    assert (codes(stop().warnings), events(seeder.folder)) == (["gap"], created(first, last))
    (gap,) = open_gaps(seeder)
    assert (gap.start, gap.end, gap.cause) == (began, ended, "cursor_outdated")


def test_an_outage_is_a_gap_until_it_is_replayed(seeder, sandbox, bluesky):
    stop = running(seeder, OWLS)
    first = arrived(seeder, bluesky.post("a.test", "owls"))
    sandbox.fail("subscribe", 503, times=None)
    bluesky.jetstream.disconnect()
    eventually(lambda: seeder.gaps)
    missed = bluesky.post("a.test", "owls")
    stop()
    assert len(open_gaps(seeder)) == 1
    sandbox.clear_faults()
    stop = running(seeder, OWLS)
    arrived(seeder, missed)
    stop()
    assert (events(seeder.folder), open_gaps(seeder)) == (created(first, missed), [])


def test_kill_9_leaves_no_hole_and_no_repeat(stook, seeder, bluesky):
    made, path = [], seeder.file(OWLS)
    for life in range(1, 4):
        process = stook.start("seed", path, "--harvest-only")
        eventually(lambda life=life: bluesky.jetstream.connects == life)
        made += [bluesky.post("a.test", "owls") for _ in range(200)]
        arrived(seeder, made[-1 if life == 3 else -150])
        (process.terminate if life == 3 else process.kill)()
        process.wait()
        made += [bluesky.post("a.test", "owls") for _ in range(20 if life < 3 else 0)]
    assert (events(seeder.folder), seeder.gaps) == (created(*made), [])
    assert total(json.loads(process.out.read_text())) == len(made)


def test_pings_are_answered_and_silence_reconnects(seeder, bluesky):
    jetstream = bluesky.jetstream
    jetstream.ping_seconds = 0.1
    stop = running(seeder, OWLS, STOOK_STALL_SECONDS="2")
    eventually(lambda: jetstream.connections[0].pongs > 1)
    jetstream.ping_seconds = None
    missed = arrived(seeder, bluesky.post("a.test", "owls", live=False))
    stop()
    assert (events(seeder.folder), jetstream.connects > 1) == (created(missed), True)


def test_a_long_message_in_pieces_with_a_ping_between(seeder, bluesky):
    stop = running(seeder, OWLS)
    uri = bluesky.post("a.test", "owls " + "o" * 70_000, live=False)
    whole = bluesky.jetstream.log[-1].encoded(2)
    data = b"\x01\x05" + whole[:5] + frame(b"", PING) + frame(whole[5:], opcode=0)
    for piece in (data[:1], data[1:12], data[12:]):
        bluesky.jetstream.connections[0].outbox.put(piece)
    arrived(seeder, uri)
    assert (total(stop()), bluesky.jetstream.connects) == (1, 1)


def test_an_odd_record_is_matched_on_its_text(seeder, bluesky):
    stop = running(seeder, OWLS)
    record = rb'{"text":"owls \ud83e","langs":"en","embed":{"external":5}}'
    commit = b'{"operation":"create","collection":"app.bsky.feed.post","rkey":"3odd","record":%b}'
    bluesky.jetstream.send(b'{"did":"did:plc:a","time_us":5,"commit":%b}' % (commit % record))
    odd = arrived(seeder, "at://did:plc:a/app.bsky.feed.post/3odd")
    assert (total(stop()), events(seeder.folder)) == (1, created(odd))


@pytest.mark.parametrize("kind", ["filter", "sample"])
def test_the_example_ends_exactly_at_max_posts(seeder, bluesky, kind):
    bluesky.add_account("walker.test")
    path = ROOT / "harvesters" / "examples" / f"bluesky_{kind}.json"
    _, result = seeder.background(json.loads(path.read_text()))
    eventually(lambda: bluesky.jetstream.connects)
    for _ in range(150):
        bluesky.post("a.test", "owls")
    status = result.result(20)
    assert (total(status), codes(status.infos), status.warnings) == (100, ["max_posts_reached"], ())


def test_a_websocket_is_verified_and_guarded(seeder, sandbox, bluesky):
    assert codes(seeder(OWLS, STOOK_CA_BUNDLE="").errors) == ["bad_certificate"]

    url = f"{bluesky.variables['STOOK_JETSTREAM_URL']}/subscribe"
    for offline, reason in (("1", "STOOK_OFFLINE"), ("0", "private address")):
        proxy = Proxy(Settings.from_variables({"STOOK_OFFLINE": offline}))
        with pytest.raises(Fatal, match=reason), Channel(proxy, Secrets()).websocket(url, 5, print):
            pass
        proxy.close()
    assert sandbox.requests == []
