"""Real harvester processes, between a real broker and the sandbox."""

import gzip
import hashlib
import json
import signal
from datetime import datetime
from pathlib import Path

import pytest
import requests

from tests.bus.tap import SEARCH, Tap, posts_in, search
from tests.services import free_port
from tests.support import eventually

PAGE = 100


def has_null(value):
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return value is None or any(map(has_null, inner))


def page(port, path):
    with requests.Session() as session:
        session.trust_env = False
        return session.get(f"http://127.0.0.1:{port}{path}", timeout=10)


def test_statuses_and_warcs_are_what_the_sfm_ui_requires(tap, sandbox, service, stook, tmp_path):
    sandbox.x.generate(250, author="heron_watch")
    del stook.env["TWITTER_BEARER_TOKEN"]
    root, port = tmp_path / "sfm-data", free_port()
    worker = service(
        "harvester", "--slice-seconds=0", "--debug", STOOK_DATA_ROOTS=root, STOOK_METRICS_PORT=port
    )
    tap.send(
        "harvest.start.twitter2.twitter_user_timeline_2.priority",
        {
            "id": "ui:1",
            "type": "twitter_user_timeline_2",
            "path": str(root / "cs1/c1"),
            "seeds": [{"id": "s1", "token": "heron_watch"}, {"id": "s2", "token": "nobody_here"}],
            "options": {"incremental": True, "deactivate_not_found_seeds": False},
            "credentials": sandbox.x.credentials,
            "collection_set": {"id": "cs1"},
            "collection": {"id": "c1"},
        },
    )
    final = tap.final("ui:1")
    statuses, warcs = tap.statuses("ui:1"), tap.warcs()

    assert {key for key, _, _ in tap.heard()} == {
        "harvest.status.twitter2.twitter_user_timeline_2.priority",
        "warc_created",
    }
    assert not any(has_null(body) for _, body, _ in tap.heard())
    assert (final["status"], posts_in(final), statuses[-1]) == ("completed success", 250, final)
    assert all(each["status"] == "running" and "date_ended" not in each for each in statuses[:-1])
    assert len({each["date_started"] for each in statuses}) == 1
    assert datetime.fromisoformat(final["date_ended"]).tzinfo
    assert [posts_in(each) for each in statuses] == sorted(map(posts_in, statuses))
    assert [(each["code"], each["seed_id"]) for each in final["warnings"]] == [
        ("token_not_found", "s2")
    ]
    assert list(final["uids"]) == ["s1"]
    assert final["instance"] == str(worker.pid)

    assert len({each["warc"]["id"] for each in warcs}) == len(warcs) == final["warcs"]["count"] > 1
    assert sum(each["warc"]["bytes"] for each in warcs) == final["warcs"]["bytes"]
    recorded = b""
    for each in warcs:
        content = Path(each["warc"]["path"]).read_bytes()
        recorded += gzip.decompress(content)
        assert len(each["warc"]["id"]) <= 32
        assert each["warc"]["sha1"] == hashlib.sha1(content).hexdigest()
        assert each["harvest"] == {"id": "ui:1", "type": "twitter_user_timeline_2"}
        assert (each["collection_set"], each["collection"]) == ({"id": "cs1"}, {"id": "c1"})

    assert stook.lines("status", "ui:1") == [final]
    assert page(port, "/health").status_code == 200
    eventually(lambda: 'outcome="done",service="harvester"} 1.0' in page(port, "/metrics").text)
    assert 'stook_posts_harvested_total{service="harvester"} 250.0' in page(port, "/metrics").text
    log = worker.log.read_text()
    assert "ui:1" in {json.loads(line).get("id") for line in log.splitlines()}
    everything = log + json.dumps(statuses) + recorded.decode(errors="replace")
    assert not [secret for secret in sandbox.x.credentials.values() if secret in everything]


def test_bad_messages_fail_are_parked_and_do_not_stop_the_worker(
    tap, sandbox, service, stook, tmp_path
):
    sandbox.x.generate(5)
    stook.home.mkdir()
    (stook.home / "link").symlink_to(tmp_path)
    (stook.home / "file").touch()
    secret = {"bearer_token": "s3cr3t-token"}
    failing = {
        "outside STOOK_HOME": search("outside", path=str(tmp_path / "out"), credentials=secret),
        "/../": search("dots", path=f"{stook.home}/../out"),
        "/link/": search("link", path=f"{stook.home}/link/out"),
        "unknown `type`": search("type", type="tumblr_blog_posts"),
        "is a stream": search("stream", type="twitter_sample"),
        "seeds": search("seeds", seeds=7, credentials=secret),
        "is not a post id": search("token", type="twitter_lookup"),
    }
    nameless = [b"", b"\xff\xfe", b"[1]", b'{"id": ', b"[" * 100_000, b'{"id": {}, "message": 3}']
    worker = service("harvester")
    for body in [*nameless, *failing.values()]:
        tap.send(SEARCH, body)
    tap.send("harvest.stop.twitter2.twitter_search_2", b"junk")
    tap.send(SEARCH, search("unwritable", path=str(stook.home / "file/collection")))
    tap.send("twitter_rest_harvester", search("good"), exchange="")

    assert posts_in(tap.final("good")) == 5
    for cause, message in failing.items():
        status = tap.final(message["id"])
        assert status["status"] == "completed failure"
        assert cause in status["errors"][0]["message"]
    assert str(stook.home / "file") in tap.final("unwritable")["errors"][0]["message"]
    assert not (tmp_path / "out").exists()
    eventually(lambda: tap.waiting("stook_parked") == len(nameless) + len(failing) + 1)
    listing = stook("parked", "list").stdout.decode()
    assert all(cause in listing for cause in failing)
    assert "s3cr3t" not in listing + worker.log.read_text()
    assert "Traceback" not in worker.log.read_text()


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_another_worker_finishes_what_one_left_after_two_pages(tap, sandbox, service, ending):
    sandbox.x.generate(5 * PAGE)
    gate = sandbox.hold("search", after=2)
    first = service("harvester")
    tap.send(SEARCH, search("owls"))
    assert gate.reached.wait(30)
    first.send_signal(ending)
    assert first.wait(30) == (0 if ending == signal.SIGTERM else -ending)
    if ending == signal.SIGTERM:
        paused = tap.statuses("owls")[-1]
        assert (paused["status"], posts_in(paused)) == ("paused", 2 * PAGE)

    service("harvester")
    final = tap.final("owls")
    assert (final["status"], posts_in(final)) == ("completed success", 5 * PAGE)
    assert sandbox.x.posts_billed == 5 * PAGE
    assert len(tap.warcs()) == final["warcs"]["count"]


def test_heartbeats_survive_a_job_that_waits_in_place(tap, sandbox, service):
    sandbox.x.generate(2 * PAGE)
    sandbox.fail("search", "rate-limit", after=1, reset_in=5)
    worker = service("harvester", STOOK_AMQP_URL=f"{tap.url}?heartbeat=1")
    tap.send(SEARCH, search("owls"))
    final = tap.final("owls")
    assert (posts_in(final), final["warnings"], final["warcs"]["count"]) == (2 * PAGE, [], 1)
    assert any("waiting_until" in each for each in tap.statuses("owls"))
    assert worker.log.read_text().count("connected to") == 1


@pytest.mark.parametrize("slice_seconds", [0.3, 600])
def test_a_harvest_outlasts_the_acknowledgement_timeout(
    rabbitmq, tap, sandbox, service, slice_seconds
):
    sliced = slice_seconds < 1
    rabbitmq.limit_acknowledgements(tap.url, 4 if sliced else 1)
    sandbox.x.generate(12 * PAGE)
    sandbox.delay = 0.4 if sliced else 0.25
    workers = [service("harvester", f"--slice-seconds={slice_seconds}") for _ in range(2)]
    tap.send(SEARCH, search("owls"))
    final = tap.final("owls")
    assert (final["status"], posts_in(final)) == ("completed success", 12 * PAGE)
    assert sandbox.x.posts_billed == 12 * PAGE
    assert len({each["warc"]["id"] for each in tap.warcs()}) == len(tap.warcs())
    if sliced:  # each slice files a WARC. A loaded machine may time one out all the same
        assert len(tap.warcs()) >= 6
    else:
        assert any("lost the connection" in worker.log.read_text() for worker in workers)


def test_a_second_delivery_repeats_the_result_and_buys_nothing(tap, sandbox, service):
    sandbox.x.generate(PAGE)
    service("harvester")
    for _ in range(2):
        tap.send(SEARCH, search("owls", options={"incremental": False}))
    eventually(lambda: len(tap.finals("owls")) == 2)
    assert tap.finals("owls")[0] == tap.finals("owls")[1]
    assert (sandbox.x.posts_billed, len(tap.warcs())) == (PAGE, 1)


def test_a_message_without_an_id_runs_each_time(tap, sandbox, service):
    sandbox.x.generate(3)
    service("harvester")
    for _ in range(2):
        tap.send(SEARCH, search(None, options={"incremental": False}))
    eventually(lambda: len(tap.warcs()) == 2)


def test_others_go_on_during_a_long_rate_limit_and_a_stop_ends_it(tap, sandbox, service, stook):
    sandbox.x.generate(2 * PAGE)
    sandbox.x.generate(7, text="herons")
    sandbox.fail("search", "rate-limit", after=1, reset_in=900)
    service("harvester")
    tap.send(SEARCH, search("owls"))
    eventually(lambda: any("waiting_until" in each for each in tap.statuses("owls")))
    tap.send(SEARCH, search("herons", "herons"))
    assert posts_in(tap.final("herons")) == 7
    assert b"waiting until 20" in stook("status").stdout
    assert "waiting until 20" in stook("status", "owls").stderr

    tap.send("harvest.stop.twitter2.twitter_search_2", {"id": "owls"})
    final = tap.final("owls")
    assert (final["status"], posts_in(final)) == ("completed success", PAGE)
    assert sum("search" in request.path for request in sandbox.requests) == 3


@pytest.mark.parametrize("by", ["broker", "marker"])
def test_a_stop_reaches_a_running_harvest(tap, sandbox, service, stook, tmp_path, by):
    sandbox.x.generate(3 * PAGE)
    sandbox.fail("search", "rate-limit", after=1, reset_in=900)
    service("harvester", "--patience-seconds=1000")
    tap.send(SEARCH, search("owls"))
    eventually(lambda: any("waiting_until" in each for each in tap.statuses("owls")))
    only = {"STOOK_HOME": tmp_path / "elsewhere"} if by == "broker" else {"STOOK_AMQP_URL": ""}
    stook("stop", "owls", **only)
    assert posts_in(tap.final("owls")) == PAGE


def test_a_stop_sent_while_no_worker_runs_holds_until_a_new_request(tap, sandbox, service, stook):
    sandbox.x.generate(9)
    file = stook.folder / "owls.json"
    file.write_text(json.dumps(search("owls")))
    stook("publish", file)
    stop = {"id": "owls", "requested_at": datetime.now().astimezone().isoformat()}
    tap.send("harvest.stop.twitter2.twitter_search_2", stop)
    eventually(lambda: tap.waiting("stook_stops"))
    service("harvester")
    assert posts_in(tap.final("owls")) == 0
    assert not sandbox.requests
    assert posts_in(stook.lines("publish", file, "--wait")[0]) == 9


def test_running_and_waiting_harvests_survive_a_broker_restart(
    rabbitmq, tap, sandbox, service, stook
):
    sandbox.x.generate(3 * PAGE)
    sandbox.x.generate(7, text="herons")
    sandbox.fail("search", "rate-limit", reset_in=6)
    gate, port = sandbox.hold("search", after=2), free_port()
    worker = service("harvester", "--patience-seconds=0", "--metrics-port", port)
    tap.send(SEARCH, search("herons", "herons"))
    eventually(lambda: any("waiting_until" in each for each in tap.statuses("herons")))
    (stook.folder / "owls.json").write_text(json.dumps(search("owls")))
    waiter = stook.start("publish", "owls.json", "--wait")
    assert gate.reached.wait(30)
    with rabbitmq.stopped():
        gate.release()
        eventually(lambda: page(port, "/health").status_code == 503)

    assert (posts_in(tap.final("owls")), posts_in(tap.final("herons"))) == (3 * PAGE, 7)
    assert sandbox.x.posts_billed == 3 * PAGE + 7
    assert len(tap.warcs()) == sum(tap.final(name)["warcs"]["count"] for name in ("owls", "herons"))
    assert waiter.wait(30) == 0
    assert json.loads(waiter.out.read_text()) == tap.final("owls")
    assert page(port, "/health").status_code == 200
    assert rabbitmq.password not in worker.log.read_text() + waiter.log.read_text()


def test_the_old_command_line_works_and_hides_its_password(rabbitmq, sandbox, service, stook):
    sandbox.x.generate(4)
    password = "p@ss/w:rd #1"
    rabbitmq.api("PUT", "users/sfm_user", password=password, tags="")
    rabbitmq.api("PUT", "permissions/%2F/sfm_user", configure=".*", write=".*", read=".*")
    del stook.env["STOOK_HOME"]
    address = f"127.0.0.1:{rabbitmq.port}"
    flags = ["--debug=False", "--debug-http=", "--debug-warcprox", "--priority-queues=True"]
    worker = service("harvester", *flags, address, "sfm_user", password, "work", "--tries", "2")
    if Path("/proc").is_dir():
        assert b"w:rd" not in Path(f"/proc/{worker.pid}/cmdline").read_bytes()

    tap = Tap(f"amqp://{rabbitmq.user}:{rabbitmq.password}@{address}/")
    assert tap.consumers("twitter_rest_harvester") == 0
    tap.send(f"{SEARCH}.priority", search("owls"))
    assert posts_in(tap.final("owls")) == 4
    assert Path(tap.warcs()[0]["warc"]["path"]).is_relative_to(stook.folder / "work")
    assert '"debug"' not in worker.log.read_text()
    tap.close()
