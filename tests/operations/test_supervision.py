"""`stook service streams`, with a real broker and real supervisords."""

import json
import os
import signal
import stat
from datetime import UTC, datetime, timedelta
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from stook_messages.harvest import HarvestStart
from stook_messages.seed_file import read_start
from stook_services.supervision import supervisord
from stook_services.supervision.keeper import HARVEST, Keeper
from stook_services.supervision.roster import Duty, successor
from tests.bus.tap import Tap, posts_in, search
from tests.harvest.tools import post_ids
from tests.operations.tools import (
    START,
    STOP,
    completed,
    files_with,
    is_capturing,
    programs,
    publish,
    state,
    stream,
    supervisord_of,
)
from tests.support import eventually


def test_a_stream_runs_once_however_it_is_named_and_however_often_it_is_started(
    tap, sandbox, service, stook, tmp_path
):
    name = "-o w;l\n[program:x]\ncommand=%(ENV_HOME)s ../é"
    token = stook.env.pop("TWITTER_BEARER_TOKEN")
    stook.home = tmp_path / ("100%(x)s ; 'home' " + "h" * 120)
    (long_tmp := tmp_path / ("t" * 120)).mkdir()
    stook.env |= {"STOOK_HOME": str(stook.home), "TMPDIR": str(long_tmp)}
    workers = [service("streams"), service("streams")]
    message = stream(name, credentials={"bearer_token": token})
    for _ in range(3):
        tap.send(START, message)
    is_capturing(sandbox, stook)
    publish(stook, message)
    eventually(lambda: files_with(stook.home / "supervised", "requested_at"))
    posts = is_capturing(sandbox, stook)

    assert sorted(len(programs(worker)) for worker in workers) == [0, 1]
    assert sandbox.x.connects == 1
    (holder,) = files_with(stook.home, token)
    assert holder.parent == stook.home / "supervised"
    sockets = [Path(supervisord_of(worker)[1]).with_name("socket") for worker in workers]
    for path in (holder, holder.parent, *sockets, sockets[0].parent):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0
    assert not files_with(sockets[0].parent, token) + files_with(sockets[1].parent, token)

    for _ in range(2):
        tap.send(STOP, {"id": name})
    assert posts_in(tap.final(name)) == completed(stook, name) >= len(posts)
    eventually(lambda: not any(map(programs, workers)))
    assert not files_with(stook.home, token)
    assert (sandbox.x.connections, sandbox.x.rules, len(tap.finals(name))) == (0, [], 1)
    for worker in workers:
        worker.terminate()
        assert worker.wait(30) == 0
        assert token not in worker.log.read_text()
        assert all(json.loads(line) for line in worker.log.read_text().splitlines())
    assert not any(path.parent.exists() for path in sockets)


def test_stops_that_come_first_failures_and_bad_messages_leave_nothing_running(
    tap, sandbox, service, stook, tmp_path
):
    worker = service("streams")
    tap.send(STOP, {"id": "overtaken"})
    eventually((stook.home / "stops/overtaken.json").exists)
    tap.send(START, stream("overtaken"))
    tap.send(START, stream("refused", credentials={"bearer_token": "wr0ng-token"}))
    tap.send(START, stream("outside", path=str(tmp_path / "out")))
    tap.send(START, search("search"))

    assert tap.final("overtaken")["status"] == "completed success"
    for name in ("refused", "outside", "search"):
        assert tap.final(name)["status"] == "completed failure"
    eventually(lambda: not programs(worker) and not files_with(stook.home, "wr0ng-token"))
    assert (sandbox.x.connects, len(tap.finals("refused"))) == (0, 1)
    assert "wr0ng-token" not in worker.log.read_text()

    publish(stook, stream("overtaken"))  # a new request, made after the stop
    is_capturing(sandbox, stook)
    publish(stook, stream("overtaken", "herons"))
    is_capturing(sandbox, stook, "herons")
    assert [rule["value"] for rule in sandbox.x.rules] == ["herons"]
    stook("stop", "overtaken", STOOK_AMQP_URL="")
    assert completed(stook, "overtaken")


def test_a_stream_whose_process_cannot_stay_up_is_given_up(settings, monkeypatch):
    monkeypatch.setattr(supervisord, "START_TRIES", 2)
    published = []
    with supervisord.Supervisord({HARVEST: ["false"]}, settings) as running:
        keeper = Keeper(settings, running, lambda key, message: published.append(message))
        message = stream(credentials={"bearer_token": "s3cr3t-token"})
        keeper.roster.enter(*read_start(json.dumps(message).encode()))
        eventually(lambda: keeper.tick() or published)
        assert [status.status for status in published] == ["completed failure"]
        assert not running.programs()
        assert not files_with(settings.home, "s3cr3t-token")


def test_shutting_down_pauses_streams_even_when_every_process_gets_sigterm(
    tap, sandbox, service, stook
):
    worker = service("streams")
    tap.send(START, stream())
    kept = is_capturing(sandbox, stook)[-1:]
    for pid in (programs(worker)["owls"], supervisord_of(worker)[0], worker.pid):
        os.kill(pid, signal.SIGTERM)
    assert worker.wait(30) == 0
    assert (state(stook), tap.finals("owls")) == ("paused", [])
    eventually(lambda: sandbox.x.connections == 0)

    worker = service("streams")
    is_capturing(sandbox, stook)
    worker.terminate()
    assert (worker.wait(30), state(stook)) == (0, "paused")
    assert set(kept) < set(post_ids(stook.home / "collections/default"))


def test_the_old_command_line_works_and_hides_its_password(rabbitmq, sandbox, service, stook):
    password, address = "p@ss/w:rd #1", f"127.0.0.1:{rabbitmq.port}"
    rabbitmq.api("PUT", "users/sfm_streams", password=password, tags="")
    rabbitmq.api("PUT", "permissions/%2F/sfm_streams", configure=".*", write=".*", read=".*")
    del stook.env["STOOK_HOME"]
    old = ["twitter_harvester", f"{START},harvest.start.twitter.twitter_filter", "harvester.py"]
    worker = service("streams", address, "sfm_streams", password, *old, "home", "--debug=False")
    assert b"w:rd" not in Path(f"/proc/{worker.pid}/cmdline").read_bytes()

    tap = Tap(f"amqp://{rabbitmq.user}:{rabbitmq.password}@{address}/")
    tap.send(START, stream())
    is_capturing(sandbox, stook)
    tap.send(STOP, {"id": "owls"})
    assert posts_in(tap.final("owls")) > 0
    tap.close()


@given(st.lists(st.integers(0, 5), min_size=1))
def test_the_latest_start_wins_in_any_order(minutes):
    def duty(minute):
        time = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=minute)
        start = HarvestStart(type="twitter_sample", path=str(minute), requested_at=time)
        return Duty(routing_key=START, message=start)

    held = None
    for minute in minutes:
        held = successor(held, duty(minute))
    assert held == duty(max(minutes))
