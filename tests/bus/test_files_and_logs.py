"""Stop markers, the status board, envelopes and logs: the parts that need no broker."""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stook_archive.settings import Settings
from stook_harvesters.status import failed_status
from stook_messages.errors import StookError
from stook_services.envelope import Envelope, Notes
from stook_services.status_board import StatusBoard
from stook_services.stops import Stops

NOW = datetime.now(UTC)
minutes = st.integers(-100, 100).map(lambda count: NOW + timedelta(minutes=count))
any_json = st.recursive(
    st.none() | st.integers() | st.text(),
    lambda inner: (
        st.lists(inner)
        | st.dictionaries(st.sampled_from(["id", "harvest", "credentials", "message"]), inner)
    ),
)


@given(st.text(min_size=1), st.lists(minutes, min_size=1, max_size=4), minutes)
def test_the_latest_stop_counts_in_any_order(tmp_path_factory, harvest_id, times, start):
    settings = Settings(home=tmp_path_factory.mktemp("home"))
    for time in times:
        Stops(settings).record(harvest_id, time)
    assert Stops(settings).covers(harvest_id, start) == (start <= max(times))
    assert Stops(settings).covers(harvest_id, None)
    assert not Stops(settings).covers(harvest_id + "_", None)


def test_markers_expire_after_a_week(settings):
    stops, then = Stops(settings), NOW - timedelta(days=8)
    stops.record("old", then)
    assert not stops.covers("old", None)
    os.utime(settings.home / "stops/old.json", (then.timestamp(),) * 2)
    stops.record("new", NOW)
    assert [path.name for path in settings.home.glob("stops/*.json")] == ["new.json"]


def test_an_unwritable_home_loses_neither_a_stop_nor_a_status(settings):
    settings.home.touch()
    stops, sent = Stops(settings), []
    stops.hear(b'{"id": 7}')
    assert stops.covers("7", None)
    status = failed_status("7", "code", "text")
    StatusBoard(settings).recording(lambda *args: sent.append(args), sent.append)("key", status)
    assert sent == [0, ("key", status)]


def test_the_board_skips_a_damaged_file_and_refuses_a_newer_one(settings):
    board = StatusBoard(settings)
    for name in ("../a", "b"):
        board.record(failed_status(name, "code", "text"))
    path = settings.home / "status/b.json"
    content = json.loads(path.read_text())
    path.write_text("{")
    assert [entry.status.id for entry in board.entries()] == ["../a"]
    path.write_text(json.dumps(content | {"version": 2}))
    with pytest.raises(StookError, match="newer Stook"):
        board.get("b")


@given(st.binary() | any_json.map(lambda value: json.dumps(value).encode()))
def test_any_body_can_be_described(body):
    envelope = Envelope(body, Notes("key", "queue"))
    assert isinstance(envelope.subject(), str | None)
    assert all(isinstance(secret, str) for secret in envelope.secrets())


LOGGING = """
import logging
from stook_archive.settings import Settings
from stook_services.logs import configure_logging, log_context

configure_logging(Settings.load(), debug=True)
for name in ("twarc", "oauthlib.oauth1", "requests_oauthlib", "warcprox.mitmproxy", "pika"):
    logging.getLogger(name).debug("s3cr3t")
    logging.getLogger(name).error("s3cr3t")
with log_context("owls", ["s3cr3t-in-message"]):
    logging.getLogger("stook_services").debug(
        "amqp://user:s3cr3t@host s3cr3t-in-message\\n\\x1b[2J",
        exc_info=ValueError("s3cr3t-in-variable"),
    )
"""


@pytest.mark.parametrize("style", ["", "text"])
def test_logs_name_the_harvest_and_hold_no_secret(stook, style):
    env = stook.env | {"STOOK_LOG_FORMAT": style, "TWITTER_BEARER_TOKEN": "s3cr3t-in-variable"}
    log = subprocess.run(
        [sys.executable, "-c", LOGGING], env=env, cwd=stook.folder, capture_output=True, text=True
    ).stderr
    message = "amqp://host REDACTED\\n\\x1b[2J"
    assert "s3cr3t" not in log
    if style:
        assert log.endswith(f"debug   [owls] {message}\nValueError: REDACTED\n")
    else:
        assert json.loads(log).items() >= {"id": "owls", "message": message}.items()
