import hashlib
import json
import resource
import signal
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from stook_harvesters.control import Control
from stook_messages.errors import Unavailable
from stook_messages.harvest import HarvestStart, WarcCreated
from tests.harvest.tools import codes, records, search, total
from tests.support import STOOK, eventually

OAUTH = ("consumer_key", "consumer_secret", "access_token", "access_token_secret")


def an_hour_ago():
    return datetime.now(UTC) - timedelta(hours=1)


@pytest.mark.parametrize("api", ["2", "1.1"])
@pytest.mark.parametrize("fields", [OAUTH, OAUTH[:2], ("bearer_token",)])
def test_every_kind_of_credentials_collects_every_page(seeder, sandbox, fields, api):
    ids = sandbox.x.generate(250)
    credentials = dict.fromkeys(OAUTH, "") | {name: sandbox.x.credentials[name] for name in fields}
    status = seeder(search(api=api) | {"credentials": credentials}, TWITTER_BEARER_TOKEN="")
    assert (status.status, total(status)) == ("completed success", 250), status.errors
    assert seeder.ids == sorted(ids)
    assert status.estimated_cost_usd == (1.25 if api == "2" else 0)
    assert all(r.path.startswith((f"/{api}/", "/oauth2")) for r in sandbox.requests)


def test_a_warc_is_in_place_and_in_the_ledger_when_announced(seeder, sandbox):
    sandbox.x.generate(20)
    status = seeder(search() | {"id": "demo:1"})
    keys = [key for key, _ in seeder.published]
    status_key = "harvest.status.twitter.twitter_search"
    assert keys == [status_key, "warc_created", status_key]
    (created,) = seeder.messages(WarcCreated)
    path, ledger = Path(created.warc.path), (seeder.folder / "ledger.jsonl").read_text()
    assert path.match("[0-9][0-9][0-9][0-9]/*/*/*/demo_1-*-00000-*.warc.gz")
    assert created.warc.sha1 == hashlib.sha1(path.read_bytes()).hexdigest()
    assert hashlib.sha256(path.read_bytes()).hexdigest() in ledger
    assert (status.warcs.count, status.warcs.bytes) == (1, path.stat().st_size)
    kinds = [record.rec_type for record, _ in records(seeder.folder)]
    assert kinds == ["warcinfo", "response", "request", "metadata"]


@pytest.mark.parametrize("vocabulary", ["tweet", "post"])
def test_long_posts_are_whole_in_both_vocabularies(seeder, sandbox, vocabulary):
    sandbox.x.vocabulary = vocabulary
    text = "owls " + "hoot " * 80 + "https://example.org/end"
    sandbox.x.post("night_watch", text, at=an_hour_ago())
    seeder(search(web_resources=True))
    assert any(b"hoot " * 80 in body for _, body in records(seeder.folder))
    (web,) = seeder.messages(HarvestStart)
    assert [seed.token for seed in web.seeds] == ["https://example.org/end"]
    assert (web.type, web.path) == ("web", str(seeder.folder))
    assert "harvest.start.web" in [key for key, _ in seeder.published]


@pytest.mark.parametrize("api", ["2", "1.1"])
def test_a_second_harvest_buys_only_what_is_new(seeder, sandbox, api):
    ids = sandbox.x.generate(120)
    seeder(search(api=api))
    ids.append(sandbox.x.post("night_watch", "more owls"))
    sandbox.x.advance(timedelta(minutes=1))
    assert total(seeder(search(api=api))) == 1
    assert seeder.ids == sorted(ids)
    assert total(seeder(search(api=api, incremental=False))) == 121
    assert total(seeder(search(api=api, incremental=False))) == 121


@pytest.mark.parametrize("api", ["2", "1.1"])
def test_a_capped_harvest_continues_where_it_stopped(seeder, sandbox, api):
    ids = sandbox.x.generate(350)
    first = seeder(search(api=api, max_posts=150))
    assert (first.status, total(first)) == ("completed success", 150)
    assert codes(first.infos) == ["max_posts_reached"]
    assert [gap.cause for gap in seeder.gaps] == ["unfinished"]
    ids.append(sandbox.x.post("night_watch", "more owls"))
    sandbox.x.advance(timedelta(minutes=1))
    assert total(seeder(search(api=api))) == 201
    assert (seeder.ids, seeder.gaps) == (sorted(ids), [])


@pytest.mark.parametrize("incremental", [True, False])
def test_a_refusal_on_page_two_keeps_page_one_and_the_cursor(seeder, sandbox, incremental):
    ids = sandbox.x.generate(300)
    sandbox.fail("search", "client-forbidden", after=1)
    failed = seeder(search(incremental=incremental))
    assert (failed.status, len(seeder.ids)) == ("completed failure", 100)
    assert codes(failed.errors) == ["harvest_Client_Forbidden"]
    assert "login needed" in failed.errors[0].message
    ids.append(sandbox.x.post("night_watch", "newer owls"))
    sandbox.x.advance(timedelta(minutes=1))
    assert seeder(search(incremental=incremental)).status == "completed success"
    assert seeder.ids == sorted(ids)
    assert sandbox.x.posts_billed == 301
    assert total(seeder(search(incremental=incremental))) == (0 if incremental else 301)


def test_a_resumed_search_with_an_end_can_be_repeated(seeder, sandbox):
    sandbox.x.generate(150)
    message = search({"query": "owls", "end_time": sandbox.x.now.isoformat()}, incremental=False)
    sandbox.x.advance(timedelta(minutes=5))
    sandbox.fail("search", "credits-depleted", after=1)
    assert [total(seeder(message)) for _ in range(3)] == [100, 50, 150]


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        ("credits-depleted", "credits_depleted"),
        ("spend-cap", "spend_cap_reached"),
        ("usage-capped", "usage_capped"),
        ("unauthorized", "bad_credentials"),
    ],
)
def test_hopeless_errors_fail_at_once(seeder, sandbox, fault, code):
    sandbox.fail("search", fault, times=None)
    status = seeder(search(), tries=3)
    assert (status.status, codes(status.errors)) == ("completed failure", [code])
    assert len(sandbox.requests) == 1


def test_a_wrong_key_and_secret_fail_at_once(seeder, sandbox):
    credentials = {"consumer_key": "wrong-key", "consumer_secret": "wrong-secret"}
    status = seeder(search() | {"credentials": credentials}, tries=3)
    assert (codes(status.errors), len(sandbox.requests)) == (["bad_credentials"], 1)


def test_an_untrusted_server_is_sent_nothing(seeder, sandbox):
    status = seeder(search(), tries=3, STOOK_CA_BUNDLE="")
    assert (codes(status.errors), sandbox.requests) == (["bad_certificate"], [])


def test_the_retired_api_is_named(seeder, sandbox):
    sandbox.x.legacy_enabled = False
    assert codes(seeder(search(api="1.1")).errors) == ["api_retired"]


@pytest.mark.parametrize("fault", ["drop", "cut", "unavailable", "expired-token"])
def test_a_passing_fault_loses_and_repeats_nothing(seeder, sandbox, fault):
    ids = sandbox.x.generate(300)
    sandbox.fail("search", fault, after=1)
    status = seeder(search(), tries=2)
    assert (status.status, total(status)) == ("completed success", 300), status.errors
    assert seeder.ids == sorted(ids)


def test_one_wrong_query_does_not_hold_up_the_others(seeder, sandbox):
    sandbox.x.generate(10)
    seeds = [{"id": "bad", "token": "owls nosuch:operator"}, {"token": "owls"}]
    status = seeder({"type": "twitter_search_2", "seeds": seeds})
    assert (status.status, total(status)) == ("completed failure", 10)
    assert [error.seed_id for error in status.errors] == ["bad"]


def test_a_rate_limit_is_shown_and_the_wait_can_be_ended(seeder, sandbox):
    sandbox.x.generate(200)
    sandbox.fail("search", "rate-limit", after=1, reset_in=900)
    control, result = seeder.background(search())
    waiting = eventually(lambda: [s for s in seeder.statuses if s.waiting_until])[0]
    assert 890 < (waiting.waiting_until - datetime.now(UTC)).total_seconds() < 905
    assert waiting.infos[-1].message.startswith("Waiting until ")
    control.stop()
    status = result.result(5)
    assert (total(status), codes(status.warnings)) == (100, ["harvest_stopped"])


def test_slices_add_up_to_one_run(seeder, sandbox):
    ids = sandbox.x.generate(300)
    sandbox.fail("search", "rate-limit", after=1, reset_in=900)
    message, waits = search() | {"id": "sliced"}, []
    while (outcome := seeder.outcome(message, Control(0, 10))).resume_in is not None:
        waits.append(outcome.resume_in)
    assert max(waits) > 890
    assert (total(outcome.status), outcome.status.warnings) == (300, ())
    assert seeder.ids == sorted(ids)
    requests = len(sandbox.requests)
    assert seeder(message) == outcome.status  # a second delivery
    assert len(sandbox.requests) == requests


def test_a_pause_longer_than_the_window_is_a_gap(seeder, sandbox):
    sandbox.x.generate(10)
    seeder(search())
    sandbox.x.advance(timedelta(days=9))
    new = sandbox.x.generate(5)
    status = seeder(search())
    assert (status.status, total(status), codes(status.warnings)) == (
        "completed success",
        5,
        ["gap"],
    )
    (gap,) = seeder.gaps
    assert gap.cause == "search_window"
    assert abs(gap.end - gap.start - timedelta(days=2)) < timedelta(minutes=5)
    assert set(new) <= set(seeder.ids)


def test_a_quiet_query_whose_last_post_has_aged_out_is_no_gap(seeder, sandbox):
    sandbox.x.generate(10)
    for _ in range(3):
        assert seeder(search()).status == "completed success"
        sandbox.x.advance(timedelta(days=5))
    assert (len(seeder.ids), seeder.gaps) == (10, [])


def test_an_unfinished_sweep_that_ages_out_is_a_gap(seeder, sandbox):
    sandbox.x.generate(200)
    seeder(search(max_posts=100))
    sandbox.x.advance(timedelta(days=9))
    assert seeder(search()).status == "completed success"
    assert [gap.cause for gap in seeder.gaps] == ["search_window", "search_window"]


def test_a_start_time_beyond_the_window_is_a_gap(seeder, sandbox):
    sandbox.x.generate(10)
    since = datetime.now(UTC) - timedelta(days=10)
    status = seeder(search({"query": "owls", "start_time": since.isoformat()}, "twitter_search_2"))
    (gap,) = seeder.gaps
    assert (total(status), gap.start) == (10, since)


def test_the_full_archive_is_searched_between_two_times(seeder, sandbox):
    days = {day: datetime(2020, 3, day, 12, tzinfo=UTC) for day in (1, 2, 3)}
    ids = {day: sandbox.x.post("night_watch", "owls", at=time) for day, time in days.items()}
    token = {"query": "owls", "start_time": "2020-03-02", "end_time": "2020-03-03"}
    for _ in range(2):
        assert not seeder(search(token, "twitter_academic_search")).errors
    assert (seeder.ids, len(sandbox.requests)) == ([ids[2]], 1)


@pytest.mark.parametrize(
    ("type", "geocode"),
    [("twitter_search", "51.5,-0.1,5mi"), ("twitter_search_2", "-0.1 51.5 5mi")],
)
def test_a_geocode_selects_by_place(seeder, sandbox, type, geocode):
    near = sandbox.x.post("night_watch", "owls", at=an_hour_ago(), point=(-0.1, 51.5))
    sandbox.x.post("night_watch", "owls", at=an_hour_ago(), point=(2.35, 48.85))
    seeder(search({"query": "owls", "geocode": geocode}, type))
    assert seeder.ids == [near]


@pytest.mark.parametrize("namespace", ["__main__", "twitter_harvester"])
def test_an_existing_state_file_is_honoured(seeder, sandbox, namespace):
    ids = sorted(sandbox.x.generate(50))
    seeder.folder.mkdir(parents=True)
    state = {namespace: {"owls.since_id": int(ids[29])}}
    (seeder.folder / "state.json").write_text(json.dumps(state))
    seeder(search())
    assert seeder.ids == ids[30:]


def test_announcements_that_failed_follow_later_and_once(seeder, sandbox):
    sandbox.x.generate(10)
    seeder.failure = Unavailable("the broker is down")
    with pytest.raises(Unavailable):
        seeder(search() | {"id": "h"})
    seeder.failure = None
    assert total(seeder(search() | {"id": "h"})) == total(seeder(search() | {"id": "h"})) == 10
    assert (len(seeder.messages(WarcCreated)), sandbox.x.posts_billed) == (1, 10)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_harvest_is_finished_by_the_next_process(stook, seeder, sandbox, ending):
    ids = sandbox.x.generate(500)
    gate, file = sandbox.hold("search", after=2), seeder.file(search())
    process = stook.start("seed", file, "--harvest-only")
    assert gate.reached.wait(30)
    assert "already running" in stook("seed", file, "--harvest-only", expect=1).stderr
    process.send_signal(ending)
    assert process.wait(10) != 0
    (status,) = stook.lines("seed", file, "--harvest-only")
    assert (status["status"], total(status)) == ("completed success", 500)
    assert [warning["code"] for warning in status["warnings"]] == ["harvest_resumed"]
    assert (seeder.ids, sandbox.x.posts_billed) == (sorted(ids), 500)


def test_a_folder_that_cannot_be_written_is_named(seeder, sandbox, tmp_path):
    (tmp_path / "file").touch()
    status = seeder(search() | {"path": str(tmp_path / "file" / "collection")})
    assert codes(status.errors) == ["disk_error"]
    assert str(tmp_path / "file") in status.errors[0].message


def test_low_disk_space_pauses(seeder, sandbox):
    outcome = seeder.outcome(search(), STOOK_MIN_FREE_MB=str(10**9))
    assert (outcome.status.status, codes(outcome.status.infos)) == ("paused", ["low_disk"])
    assert (outcome.resume_in, sandbox.requests) == (30, [])


def test_a_disk_that_fills_in_mid_record_keeps_the_whole_pages(stook, seeder, sandbox):
    ids = sandbox.x.generate(2000)
    file = seeder.file(search())
    full = subprocess.run(
        [*STOOK, "seed", file, "--harvest-only"],
        env=stook.env,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000)),
    )
    status = json.loads(full.stdout)
    assert (full.returncode, status["errors"][0]["code"]) == (1, "disk_error")
    assert 0 < len(seeder.ids) == total(status) < 2000
    stook("seed", file, "--harvest-only")
    assert seeder.ids == sorted(ids)
