"""Timetables, `stook schedule` and the scheduler service."""

import json
import stat
import time
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from stook_harvesters.status import bare_status
from stook_messages.errors import StookError, Unavailable
from stook_services.client import read_request
from stook_services.schedules import LOST_AFTER, Schedules, time_to_request
from stook_services.status_board import Entry
from stook_services.timetable import Cron, Interval
from tests.bus.tap import SEARCH, posts_in, search
from tests.operations.tools import files_with, stream
from tests.support import eventually

TIMES = st.datetimes(
    datetime(2026, 1, 1),  # noqa: DTZ001
    datetime(2030, 1, 1),  # noqa: DTZ001
    timezones=st.just(UTC),
)


def add(stook, message, *options, expect=0):
    return stook("schedule", "add", "-", *options, input=json.dumps(message), expect=expect)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("15m", 900), ("1h30m", 5400), (" 2 Hours ", 7200), ("1.5d", 129600)],
)
def test_intervals_as_people_write_them(text, seconds):
    assert Interval.parse(text) == Interval(seconds)


@pytest.mark.parametrize("text", ["", "15", "0s", "-1h", "1 month", "1,5h", "9999w", "1h30"])
def test_unclear_intervals_are_refused(text):
    with pytest.raises(StookError, match="interval"):
        Interval.parse(text)


@given(TIMES, st.integers(1, 10**6), st.timedeltas(timedelta(), timedelta(days=400)))
def test_an_interval_skips_what_was_missed_and_does_not_drift(due, seconds, late):
    step = timedelta(seconds=seconds)
    following = Interval(seconds).after(due + late, due)
    assert due + late < following <= due + late + step
    assert not (following - due) % step


@pytest.mark.parametrize("day", [(3, 28), (10, 24)])
def test_a_daily_time_comes_once_a_day_when_the_clocks_change(day):
    cron, now = Cron.parse("30 2 * * *", "Europe/Paris"), datetime(2026, *day, 12, tzinfo=UTC)
    asked = [now + timedelta(minutes=10 * step) for step in range(6 * 24)]
    assert all(cron.first(each) > each for each in asked)
    assert len({cron.first(each) for each in asked}) == 2


def test_a_run_blocks_the_next_until_it_ends_or_seems_lost(settings):
    schedule = Schedules(settings).add(read_request(json.dumps(search("a")).encode()), Interval(1))
    then = schedule.due_at
    schedule, now = replace(schedule, requested_at=then, sent_at=then), then + LOST_AFTER
    running = replace(bare_status("a", "running"), requested_at=then)
    assert time_to_request(schedule, Entry(then, running), now) is None
    assert time_to_request(schedule, Entry(then, bare_status("a", "completed failure")), now) == now
    later = now + timedelta(seconds=1)
    assert time_to_request(schedule, Entry(then, running), later) == then
    assert (
        time_to_request(schedule, Entry(then, replace(running, waiting_until=now)), later) is None
    )


def test_a_failed_send_is_repeated_and_a_damaged_schedule_holds_up_no_other(settings, caplog):
    schedules, sent = Schedules(settings), []
    schedules.add(read_request(json.dumps(search("owls")).encode()), Interval(3600))
    (settings.home / "schedules/broken.json").write_text("{")
    (settings.home / "schedules/newer.json").write_text('{"version": 2}')

    def send(request):
        sent.append(request)
        if len(sent) == 1:
            raise Unavailable("no confirmation")

    for _ in range(4):
        schedules.send_due(send)
    assert sent == [sent[0], sent[0]]
    assert caplog.text.count("broken.json is damaged") == caplog.text.count("newer Stook") == 1


def test_add_list_and_remove(stook):
    message = search("owls", credentials={"bearer_token": "s3cr3t-token"})
    assert add(stook, message, "--every", "15m").stdout == b"owls\n"
    replaced = add(stook, message, "--cron", "@daily", "--timezone", "Asia/Kolkata")
    assert "Replaced" in replaced.stderr
    (listed,) = stook.lines("schedule", "list", "--json")
    assert listed["due_at"].endswith("T18:30:00Z")
    table = stook("schedule").stdout.decode()
    assert "0 0 * * * (Asia/Kolkata)" in table
    assert "s3cr3t" not in table + json.dumps(listed)
    (file,) = files_with(stook.home, "s3cr3t")
    assert (stat.S_IMODE(file.stat().st_mode), json.loads(file.read_text())["version"]) == (
        0o600,
        1,
    )

    for options in ([], ["--cron=61 * * * *"], ["--cron=@daily", "--timezone=../Mars"]):
        add(stook, message, *options, expect=2)
    assert "until it is stopped" in add(stook, stream(), "--every=1h", expect=1).stderr
    assert "DATA_ROOTS" in add(stook, search("a", path="/srv"), "--every=1h", expect=1).stderr
    stook("schedule", "remove", "owls")
    assert not files_with(stook.home, "s3cr3t")
    assert "no schedule 'owls'" in stook("schedule", "remove", "owls", expect=1).stderr


def test_two_schedulers_neither_overlap_nor_pile_up(tap, sandbox, service, stook):
    sandbox.x.generate(30)
    tap.listen("starts", SEARCH)
    add(stook, search("owls"), "--every", "1s")
    service("scheduler"), service("scheduler")
    eventually(lambda: tap.heard("starts"))
    time.sleep(2.5)  # due twice more, with no harvester
    assert len(tap.heard("starts")) == 1

    service("harvester")
    eventually(lambda: len(tap.finals("owls")) >= 3)
    stook("schedule", "remove", "owls")
    starts = [body["requested_at"] for _, body, _ in tap.heard("starts")]
    eventually(lambda: len(tap.finals("owls")) == len(starts))
    finals = tap.finals("owls")
    assert [each["requested_at"] for each in finals] == sorted(set(starts))
    assert all(a["date_ended"] < b["requested_at"] for a, b in pairwise(finals))
    assert sum(map(posts_in, finals)) == 30
