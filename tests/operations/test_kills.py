"""`kill -9` for each service, in the middle of its job."""

import json
import os
import signal

from tests.bus.tap import posts_in, search
from tests.operations.tools import (
    START,
    STOP,
    assert_nothing_lost,
    chatter,
    is_capturing,
    programs,
    stream,
    supervisord_of,
    wait_for_log,
)
from tests.support import eventually

DYING_ENRICHMENT = """
import itertools, os, signal
calls = itertools.count()
def enrich(conversation):
    if next(calls) == 50:
        os.kill(os.getpid(), signal.SIGKILL)
    return {}
"""


def test_a_stream_outlives_its_process_its_supervisord_and_its_host(tap, sandbox, services, stook):
    host, *_ = services("streams", "threads", "enricher")
    tap.send(START, stream())
    is_capturing(sandbox, stook)

    def kill(*pids):
        connects = sandbox.x.connects
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
        eventually(lambda: sandbox.x.connects > connects)
        is_capturing(sandbox, stook)

    with chatter(sandbox) as owls:
        kill(programs(host)["owls"])
        kill(supervisord_of(host)[0])
        (heir,) = services("streams")
        kill(host.pid)
        (last,) = services("streams")
        kill(heir.pid, supervisord_of(heir)[0], programs(heir)["owls"])  # as in a power cut
    is_capturing(sandbox, stook)
    assert (list(programs(last)), sandbox.x.connects, sandbox.x.connections) == (["owls"], 5, 1)
    tap.send(STOP, {"id": "owls"})
    final = tap.final("owls")
    assert (final["status"], len(tap.finals("owls"))) == ("completed success", 1)
    assert len(assert_nothing_lost(stook, owls)) < len(owls)


def test_a_search_reaches_its_export_though_every_worker_on_the_way_is_killed(
    tap, sandbox, services, stook, mongo_url
):
    stook.env["STOOK_MONGO_URL"] = mongo_url
    (stook.folder / "dying.py").write_text(DYING_ENRICHMENT)
    owls, gate = sandbox.x.generate(3000), sandbox.hold("search", after=2)
    stook("schedule", "add", "-", "--every=1h", input=json.dumps(search("owls")))
    scheduler, harvester, threads, enricher, exporter = services(
        "scheduler",
        "harvester",
        "threads --debug",
        "enricher --enrichment dying:enrich",
        "exporter",
    )
    assert gate.reached.wait(30)
    scheduler.kill(), harvester.kill()
    stook.start("service", "scheduler"), stook.start("service", "harvester")
    wait_for_log(threads, "handling warc_created", times=2)
    threads.kill()
    services("threads")
    assert enricher.wait(60) == -signal.SIGKILL
    services("enricher")
    assert (posts_in(tap.final("owls")), sandbox.x.posts_billed) == (3000, 3000)

    tap.listen("sfm_ui", "export.status.#")
    export = {"id": "ids", "type": "twitter_search_2", "format": "dehydrate"}
    export |= {"collection": {"id": "default"}, "path": str(stook.home / "export")}
    tap.send("export.start.twitter2.twitter_search_2", export)
    wait_for_log(exporter, "exporting")
    exporter.kill()
    services("exporter")
    assert tap.final("ids")["status"] == "completed success"
    assert sorted((stook.home / "export/ids_001.txt").read_text().split()) == sorted(owls)
    assert not assert_nothing_lost(stook, owls)
    assert len({each["requested_at"] for each in tap.statuses("owls")}) == 1
