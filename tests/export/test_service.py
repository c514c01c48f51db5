"""The exporter on a real broker, with collections harvested from the sandbox."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from unittest.mock import Mock
from urllib.parse import parse_qs, urlsplit

import pytest

from stook_analysis.export.columns import default_columns
from stook_analysis.export.run import Plan
from stook_messages import routing
from stook_services import export_service, topology
from stook_services.export_request import ExportWork
from stook_services.export_service import Exporter
from stook_services.worker import Job
from tests.export.tools import saved, table, tweet
from tests.support import eventually

KEY = "export.start.twitter2.twitter_user_timeline_2"


def start(stook, export_id, **fields):
    return {
        "id": export_id,
        "type": "twitter_user_timeline_2",
        "path": str(stook.home / "out"),
        "format": "csv",
        "segment_size": None,
        "collection": {"id": "birds"},
    } | fields


def rows_of(final):
    return [row for path in final["files"] for row in table(Path(path).read_bytes())]


@pytest.fixture
def birds(stook, sandbox):
    """Two harvests of the same 30 posts by a heron and 20 by an owl."""
    sandbox.x.generate(30, author="heron")
    sandbox.x.generate(20, author="owl")
    for harvest_id in ("h1", "h2"):
        seed = {
            "id": harvest_id,
            "type": "twitter_user_timeline_2",
            "seeds": [{"id": "s1", "token": "heron"}, {"id": "s2", "token": "owl"}],
            "options": {"incremental": False},
            "collection": {"id": "birds"},
        }
        stook("seed", saved(stook.folder, [seed], "seed.json"), "--harvest-only", STOOK_AMQP_URL="")


def test_requests_get_the_files_and_statuses_that_the_sfm_ui_expects(birds, stook, tap, service):
    tap.listen("sfm_ui", "export.status.*", "export.status.*.*")
    (stook.home / "out").mkdir()
    (theirs := stook.home / "out" / "README.txt").write_text("theirs")
    service("exporter", "--slice-seconds=0")
    tap.send(KEY, start(stook, "all", segment_size=40))
    tap.send(KEY, start(stook, "once", dedupe=True, type="twitter_user_timeline"))
    tap.send(KEY, start(stook, "owl", dedupe=True, collection=None, seeds=[{"id": "s2"}]))

    final = tap.final("all")
    assert [Path(path).name for path in final["files"]] == [f"all_00{n}.csv" for n in (1, 2, 3)]
    assert len(rows_of(final)) == 100
    assert [row["user_screen_name"] for row in rows_of(tap.final("once"))].count("heron") == 30
    assert [row["author.username"] for row in rows_of(tap.final("owl"))] == ["owl"] * 20
    running, _ = tap.statuses("all")
    assert (running["status"], final["status"]) == ("running", "completed success")
    assert running["date_started"] == final["date_started"]
    assert "date_ended" not in running
    assert None not in [*running.values(), *final.values()]
    assert {key for key, _, _ in tap.heard()} == {KEY.replace("start", "status")}
    assert theirs.read_text() == "theirs"

    message = saved(stook.folder, [{"routing_key": KEY, "message": start(stook, "sent")}])
    assert stook.lines("publish", message, "--wait")[0]["rows"] == 100

    failures = {
        "outside": ("bad_request", {"path": str(stook.folder / "outside")}),
        "sized": ("bad_request", {"segment_size": "many"}),
        "dated": ("bad_request", {"item_date_end": "yesterday"}),
        "pdf": ("unsupported_export_format", {"format": "pdf"}),
        "early": ("no_warcs", {"harvest_date_end": "2001-01-01T00:00:00-05:00"}),
        "unknown": ("no_warcs", {"collection": {"id": "fish"}}),
        "lost": ("warc_missing", {}),
    }
    next(stook.home.rglob("*.warc.gz")).unlink()
    tap.send(KEY, b"{not json")
    for name, (code, fields) in failures.items():
        tap.send(KEY, start(stook, name, **fields))
        final = tap.final(name)
        assert (final["status"], final["errors"][0]["code"]) == ("completed failure", code)
    eventually(lambda: tap.waiting("stook_parked") == 5)
    assert not (stook.folder / "outside").exists()


def test_the_command_chooses_by_seed_and_harvest_date(birds, stook):
    def rows(*options):
        return table(stook("export", "--collection", "birds", *options).stdout)

    owls = rows("--seed", "s2", "--harvest_date_start", "2001-01-01")
    assert [row["author_handle"] for row in owls] == ["owl"] * 20
    assert {row["warc_file"] for row in owls} < {p.name for p in stook.home.rglob("*.warc.gz")}
    assert rows("--harvested-until", "2001-01-01") == []


@pytest.fixture
def slow(stook, monkeypatch):
    """A message whose export waits at a gate."""
    source, gate = saved(stook.folder, [tweet(1)]), threading.Event()
    run_export = export_service.run_export

    def work_for(settings, start, api):
        return ExportWork([source], Plan("csv", default_columns()), stook.home / "out.csv")

    monkeypatch.setattr(export_service, "work_for", work_for)
    monkeypatch.setattr(export_service, "run_export", lambda *a: gate.wait(30) and run_export(*a))
    return Job(KEY, json.dumps(start(stook, "slow")).encode()), gate


@pytest.mark.parametrize(("few_bytes", "workers"), [(2**20, 1), (1, 3)])
def test_only_a_large_export_starts_processes(settings, slow, monkeypatch, few_bytes, workers):
    (job, gate), run_export = slow, Mock(wraps=export_service.run_export)
    monkeypatch.setattr(export_service, "run_export", run_export)
    monkeypatch.setattr(export_service, "usable_cores", lambda: 3)
    monkeypatch.setattr(export_service, "_FEW_BYTES", few_bytes)
    gate.set()
    with Exporter(settings, lambda key, status: None) as exporter:
        assert exporter.handle(job) is None
    assert run_export.call_args.args[4] == workers


def test_a_message_delivered_again_joins_its_export(settings, slow):
    (job, gate), heard = slow, []

    def publish(key, status):
        heard.append(status.status)

    with Exporter(settings, publish, None, 0) as one, Exporter(settings, publish, None, 0) as other:
        assert [worker.handle(job) for worker in (one, other, one)] == [0, 1, 0]
        gate.set()
        eventually(lambda: other.handle(job) is None)
    assert heard == ["running", "completed success"]
    assert list((settings.home / "exporting").iterdir()) == []


def test_another_worker_takes_over_from_one_that_stops(settings, slow):
    (job, gate), heard = slow, []
    with Exporter(settings, lambda key, status: heard.append(status.status), None, 0) as one:
        assert one.handle(job) == 0
        threading.Timer(0.5, gate.set).start()
    with Exporter(settings, lambda key, status: heard.append(status.status)) as other:
        assert other.handle(job) is None
    assert [status for status in heard if status != "running"] == ["completed success"]
    assert len(table((settings.home / "out.csv").read_bytes())) == 1


def test_warcs_that_sfm_lists_are_read_only_within_the_data_roots(stook):
    (root := stook.folder / "sfm").mkdir()
    bulk = [tweet(9, padding="x" * 100_000)] * 100  # enough for worker processes to start
    files, asked = [saved(root, [*bulk, tweet(n, by=8)], f"{n}.json") for n in (0, 1)], []

    class Api(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(query := parse_qs(urlsplit(self.path).query))
            last = "page" in query
            more = None if last else f"{url}/api/v1/warcs/?page=2"
            self.send_response(200)
            self.end_headers()
            page = {"results": [{"path": str(files[last])}], "next": more}
            self.wfile.write(json.dumps(page).encode())

    message = start(stook, "old", collection=None, seeds=[{"id": "s1", "uid": "8"}])
    with HTTPServer(("127.0.0.1", 0), Api) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        command = ("service", "exporter", "--sfm-api", url, "--file", saved(root, [message]))
        (refused,) = stook.lines(*command, expect=1)
        (final,) = stook.lines(*command, STOOK_DATA_ROOTS=root)
        server.shutdown()
    assert "STOOK_DATA_ROOTS" in refused["errors"][0]["message"]
    assert [row["author_id"] for row in rows_of(final)] == ["8", "8"]
    assert asked[0] == {"seed": ["s1"]}


def test_every_type_has_a_queue():
    for name in routing.EXPORT_TYPES:
        assert topology.queue_for(routing.export_key(name)) in topology.EXPORTS
