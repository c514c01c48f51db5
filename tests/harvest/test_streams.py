import gzip
import json
import signal
import time
from datetime import timedelta

import pytest
import requests

from stook_archive.collection import Collection
from stook_harvesters import journal
from stook_harvesters.streaming import fanout, refill, run
from stook_messages.errors import Unavailable
from stook_messages.harvest import WarcCreated, WarcGrew
from tests.harvest.tools import codes, post_ids, total
from tests.support import eventually


@pytest.fixture(autouse=True)
def short_segments(monkeypatch):
    monkeypatch.setattr(fanout, "SEGMENT_SECONDS", 0)


def rule(text, name="stream", **options):
    seeds = [{"token": {"rule": text, "tag": name}}]
    return {"type": "twitter_filter_stream", "id": name, "seeds": seeds, "options": options}


def into(name, message):
    return message | {"collection": {"id": name}}


def is_spooling(folder):
    """Whether the connection has begun to serve the harvest in this folder."""
    ledger = folder / "ledger.jsonl"
    return any(folder.glob(".work/spool-*/*.segment")) or (
        ledger.exists() and '"cursors"' in ledger.read_text()
    )


def spooled_or_recorded(folder, post_id):
    for path in folder.glob(".work/**/*"):
        try:
            data = path.read_bytes()
            if post_id.encode() in (gzip.decompress(data) if path.suffix == ".open" else data):
                return True
        except (OSError, EOFError):
            continue
    return post_id in post_ids(folder)


def say(sandbox, folder, text="owls"):
    post_id = sandbox.x.post("night_watch", text)
    eventually(lambda: spooled_or_recorded(folder, post_id))
    return post_id


def running(seeder, message, folder=None, **variables):
    control, result = seeder.background(message, **variables)
    eventually(lambda: result.done() or is_spooling(folder or seeder.folder))
    assert not result.done(), result.result()

    def stop():
        control.stop()
        return result.result(10)

    return stop


def oauth(sandbox):
    return {"credentials": sandbox.x.credentials}


@pytest.mark.parametrize("api", ["2", "1.1"])
def test_a_filter_means_the_same_on_both_apis(seeder, sandbox, api):
    x = sandbox.x
    followed = x.add_user("ranger")
    token = {"track": "barn owl,#night", "follow": followed, "locations": "-1,51,0,52"}
    message = {"type": "twitter_filter", "seeds": [{"token": token | {"language": "en"}}]}
    stop = running(seeder, message | {"options": {"api": api}} | oauth(sandbox))
    x.post("other", "an owl alone")
    x.post("other", "un barn owl", lang="fr")
    x.post("other", "far away", point=(10, 10))
    own = x.post("ranger", "good evening")
    wanted = [
        own,
        x.post("other", "an owl in the barn"),
        x.post("other", "hello", reply_to=own),
        x.post("other", "", retweet_of=own),
        x.post("other", "near by", point=(-0.5, 51.5)),
        say(sandbox, seeder.folder, "#night"),
    ]
    status = stop()
    assert (status.status, total(status), status.warnings) == ("completed success", 6, ())
    assert (seeder.ids, seeder.gaps, len(x.rules)) == (sorted(wanted), [], 0)


@pytest.mark.parametrize("api", ["2", "1.1"])
def test_the_sample_ends_at_max_posts(seeder, sandbox, api):
    sandbox.x.enterprise = True
    message = {"type": "twitter_sample", "options": {"api": api, "max_posts": 50}}
    _, result = seeder.background(message | oauth(sandbox))
    eventually(lambda: is_spooling(seeder.folder))
    sandbox.x.burst(50)
    status = result.result(20)
    assert (total(status), codes(status.infos)) == (50, ["max_posts_reached"])


def test_a_sample_without_access_fails_at_once(seeder, sandbox):
    status = seeder({"type": "twitter_sample"})
    assert codes(status.errors) == ["harvest_Client_Forbidden"]


def test_harvests_share_one_connection_and_leave_other_rules_alone(stook, seeder, sandbox):
    x = sandbox.x
    requests.post(
        sandbox.url + "/2/tweets/search/stream/rules",
        json={"add": [{"value": "foxes", "tag": "theirs"}, {"value": "hares"}]},
        headers={"Authorization": "Bearer " + x.credentials["bearer_token"]},
        verify=sandbox.ca_file,
    ).raise_for_status()
    owls, foxes = (stook.home / "collections" / name for name in ("owls", "foxes"))
    stop_owls = running(seeder, into("owls", rule("owls", "a")), owls)
    stop_foxes = running(seeder, into("foxes", rule("foxes", "b")), foxes)
    x.post("other", "hares")
    only_owls, only_foxes = x.post("other", "owls"), x.post("other", "foxes")
    both = say(sandbox, foxes, "owls and foxes")
    assert x.connects == 1
    assert total(stop_owls()) == 2
    eventually(lambda: Collection(foxes).gaps())  # the other harvest has taken over
    later = say(sandbox, foxes, "foxes")
    stop_foxes()
    assert post_ids(owls) == sorted([only_owls, both])
    assert post_ids(foxes) == sorted([only_foxes, both, later])
    assert [gap.cause for gap in Collection(foxes).gaps()] == ["handover"]
    assert (len(x.rules), Collection(owls).gaps()) == (2, [])


def test_a_follower_leaves_without_a_gap_or_a_reconnect(stook, seeder, sandbox):
    second = stook.home / "collections" / "second"
    stop_first = running(seeder, rule("owls", "a"))
    stop_second = running(seeder, into("second", rule("owls", "b")), second)
    shared = say(sandbox, second)
    stop_second()
    after = say(sandbox, seeder.folder)
    stop_first()
    assert (post_ids(second), seeder.ids) == ([shared], [shared, after])
    assert (Collection(second).gaps(), seeder.gaps, sandbox.x.connects) == ([], [], 1)


def test_an_invalid_rule_is_reported_and_the_rest_run(seeder, sandbox):
    message = rule("owls")
    message["seeds"].append({"token": "nosuch:operator"})
    stop = running(seeder, message)
    post_id = say(sandbox, seeder.folder)
    assert "nosuch:operator" in stop().warnings[0].message
    assert seeder.ids == [post_id]
    assert seeder(rule("nosuch:operator", "alone")).status == "completed failure"


def test_a_cut_in_mid_post_keeps_all_before_it(seeder, sandbox):
    stop = running(seeder, rule("owls"))
    before = say(sandbox, seeder.folder)
    sandbox.x.send_line(b'{"data":{"id":"1","text":"ow')
    sandbox.x.disconnect(clean=False)
    eventually(lambda: seeder.gaps)
    after = say(sandbox, seeder.folder)
    assert codes(stop().warnings) == ["gap"]
    assert (seeder.ids, [gap.cause for gap in seeder.gaps]) == ([before, after], ["disconnected"])


@pytest.mark.parametrize("keep_alive", [None, 0.2])
def test_silence_is_a_stall_unless_keep_alives_come(seeder, sandbox, keep_alive):
    sandbox.x.keep_alive_seconds = keep_alive
    stop = running(seeder, rule("owls"), STOOK_STALL_SECONDS="2")
    if keep_alive:
        time.sleep(3)
        assert (sandbox.x.connects, seeder.gaps) == (1, [])
    else:
        gap = eventually(lambda: seeder.gaps)[0]
        assert (gap.cause, gap.end - gap.start > timedelta(seconds=1.9)) == ("stalled", True)
    stop()


def test_control_lines_are_kept_and_understood(seeder, sandbox):
    message = {"type": "twitter_filter", "seeds": ["owls"], "options": {"api": "1.1"}}
    stop = running(seeder, message | oauth(sandbox))
    sandbox.x.send_line(b'{"delete":{"status":{"id":77,"id_str":"77"}}}\r\n')
    sandbox.x.send_line(b'{"limit":{"track":12}}\r\n')
    sandbox.x.send_line(b'{"disconnect":{"code":4,"reason":"stall"}}\r\n')
    eventually(lambda: len(seeder.gaps) == 2)
    assert total(stop()) == 0
    assert {gap.cause for gap in seeder.gaps} == {"withheld", "disconnected"}


def test_a_gap_is_refilled_by_search(stook, seeder, sandbox, monkeypatch):
    monkeypatch.setattr(refill, "_INDEXED_AFTER", timedelta(0))
    stop = running(seeder, rule("owls"))
    gate = sandbox.hold("search/stream/rules")
    sandbox.x.disconnect()
    assert gate.reached.wait(20)
    missed = sandbox.x.post("other", "owls")
    sandbox.x.advance(timedelta(minutes=1))
    gate.release()
    eventually(lambda: Collection(seeder.folder).refilled)
    stop()
    assert seeder.ids == [missed]
    (gap,) = stook.lines("gaps", "--collection", "default", "--json")
    assert (gap["refilled"], gap["seed"], gap["from"] < gap["to"]) == (True, "owls", True)


@pytest.mark.parametrize("restart", [False, True])
def test_a_refill_repeats_no_post(stook, seeder, sandbox, monkeypatch, restart):
    monkeypatch.setattr(refill, "_INDEXED_AFTER", timedelta(0))
    message = rule("owls")
    message["seeds"].append({"token": {"rule": "barn"}})
    if restart:
        process = stook.start("seed", seeder.file(message))
        eventually(lambda: is_spooling(seeder.folder))
    else:
        stop = running(seeder, message)
    ids = [say(sandbox, seeder.folder, "barn owls") for _ in range(3)]
    sandbox.fail("search/stream$", "drop", times=None)
    if restart:
        process.send_signal(signal.SIGKILL)
        process.wait(20)
    sandbox.x.disconnect()
    eventually(lambda: sandbox.x.connections == 0)
    ids += [sandbox.x.post("other", "barn owls") for _ in range(2)]
    sandbox.x.advance(timedelta(minutes=1))
    sandbox.clear_faults()
    if restart:
        stop = running(seeder, message)
    eventually(lambda: Collection(seeder.folder).refilled)
    status = stop()
    assert (seeder.ids, total(status)) == (sorted(ids), 5)
    assert len(stook.lines("threads", "--collection", "default")) == 5


def test_rollover_needs_no_reconnect_and_no_broker(seeder, sandbox, monkeypatch):
    monkeypatch.setattr(journal, "ROLLOVER_SECONDS", 0)
    monkeypatch.setattr(run, "_CATCH_UP_SECONDS", 0)
    seeder.failure = Unavailable("the broker is down")
    stop = running(seeder, rule("owls"))
    ids = []
    for count in range(1, 4):
        ids.append(sandbox.x.post("other", "owls"))
        eventually(lambda count=count: len(seeder.ids) == count)
    seeder.failure = None
    eventually(lambda: len(seeder.messages(WarcCreated)) >= 3)
    status = stop()
    assert status.warcs.count == len(seeder.messages(WarcCreated))
    assert (seeder.ids, seeder.gaps, sandbox.x.connects) == (ids, [], 1)


def test_posts_are_announced_before_their_warc_closes(seeder, sandbox):
    stop = running(seeder, rule("owls"))
    say(sandbox, seeder.folder)
    grew = eventually(lambda: seeder.messages(WarcGrew))[0]
    assert not seeder.messages(WarcCreated)
    stop()
    assert grew.path == seeder.messages(WarcCreated)[0].warc.path


def test_a_refused_connection_backs_off_visibly(seeder, sandbox):
    sandbox.fail("search/stream", "unavailable", after=2, times=None)
    control, result = seeder.background(rule("owls"))
    waiting = eventually(lambda: [s for s in seeder.statuses if s.waiting_until])[0]
    assert codes(waiting.infos) == ["not_connected"]
    control.stop()
    assert result.result(10).status == "completed success"
    assert [gap.cause for gap in seeder.gaps] == ["not_connected"]


def test_kill_9_loses_and_repeats_nothing_received(stook, seeder, sandbox):
    file, ids = seeder.file(rule("owls")), []
    for round in range(1, 4):
        process = stook.start("seed", file)
        eventually(lambda round=round: sandbox.x.connects == round)
        eventually(lambda: sandbox.x.connections == 1)
        ids += [sandbox.x.post("other", "owls") for _ in range(200)]
        ids.append(say(sandbox, seeder.folder))
        process.send_signal(signal.SIGKILL if round < 3 else signal.SIGTERM)
        process.wait(20)
    status = json.loads(process.out.read_text())
    assert (process.returncode, status["status"], total(status)) == (0, "completed success", 603)
    assert seeder.ids == sorted(ids)
    assert [gap.cause for gap in seeder.gaps] == ["interrupted", "interrupted"]
    assert len(stook.lines("threads", "--collection", "default", "--stored")) == 603


def test_a_paused_stream_resumes_and_a_stopped_one_is_not_bought_back(stook, seeder, sandbox):
    file = seeder.file(rule("owls"))
    for round, (ending, state) in enumerate(
        [(signal.SIGUSR1, "paused"), (None, "completed success"), (None, "completed success")], 1
    ):
        process = stook.start("seed", file, "--harvest-only")
        eventually(lambda round=round: sandbox.x.connects == round and sandbox.x.connections)
        say(sandbox, seeder.folder)
        process.send_signal(ending) if ending else stook("stop", "stream")
        assert process.wait(20) == 0
        assert json.loads(process.out.read_text())["status"] == state
    assert [gap.cause for gap in seeder.gaps] == ["interrupted", "stopped"]


def test_a_line_over_16_mib_is_a_gap_and_the_stream_goes_on(seeder, sandbox):
    stop = running(seeder, rule("owls"))
    before = say(sandbox, seeder.folder)
    sandbox.x.send_line(b"x" * (2**24 + 1) + b"\r\n")
    eventually(lambda: seeder.gaps)
    after = say(sandbox, seeder.folder)
    assert (stop().status, seeder.ids) == ("completed success", [before, after])
    assert [gap.cause for gap in seeder.gaps] == ["disconnected"]
