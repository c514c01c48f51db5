"""STOOK_HOME is on a small file system of its own, which is filled to the last byte and freed."""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress

import pytest

from stook_archive.collection import Collection
from tests.bus.tap import SEARCH, posts_in, search
from tests.harvest.tools import Seeder, codes
from tests.operations.tools import (
    START,
    STOP,
    assert_nothing_lost,
    cannot_run,
    chatter,
    is_capturing,
    programs,
    publish,
    stream,
)
from tests.support import eventually


@pytest.fixture
def full_disk(stook):
    stook.home.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", stook.home]).returncode:
        cannot_run("needs the right to mount a tmpfs")
    stook.env["STOOK_MIN_FREE_MB"] = "0"  # or harvests would pause in good time

    @contextmanager
    def filled():
        filler = stook.home / "filler"
        with filler.open("wb", buffering=0) as file:

            def top_up():
                with suppress(OSError):
                    while True:
                        file.write(bytes(2**16))

            top_up()
            yield top_up
        filler.unlink()

    yield filled
    stook.close()
    subprocess.run(["umount", "--lazy", stook.home], check=True)


def test_harvests_wait_out_a_full_disk(full_disk, tap, sandbox, services, stook):
    herons, gate = sandbox.x.generate(500, text="herons"), sandbox.hold("search/recent", after=2)
    streams, *_ = services("streams", "harvester", "threads", "enricher")
    tap.send(START, stream())
    tap.send(START, stream("wrens", "wrens"))
    is_capturing(sandbox, stook)
    is_capturing(sandbox, stook, "wrens")
    tap.send(SEARCH, search("herons", "herons"))
    assert gate.reached.wait(30)

    def pauses():
        paused = [each for each in tap.statuses("owls") if each["status"] == "paused"]
        assert not tap.finals("owls")
        return [each for each in paused if "disk" in str(each["infos"])]

    def try_again_now():
        os.kill(eventually(lambda: programs(streams).get("owls")), signal.SIGTERM)

    with chatter(sandbox) as owls:
        with full_disk() as top_up:
            gate.release()
            before = len(eventually(lambda: top_up() or pauses()))
            eventually(lambda: top_up() or "disk" in str(tap.statuses("herons")))
            try_again_now()
            eventually(lambda: top_up() or len(pauses()) > before)
            tap.send(STOP, {"id": "wrens"})
            stopped = eventually(lambda: top_up() or tap.finals("wrens"))[0]
            # Its last block may still have had room for the ledger's lines.
            runs = Collection(stook.home / "collections" / "default").runs.values()
            recorded = any(run.ended for run in runs if run.start.id == "wrens")
            assert recorded or [error["code"] for error in stopped["errors"]] == ["disk_error"]
        try_again_now()
        is_capturing(sandbox, stook)
    is_capturing(sandbox, stook)
    tap.send(STOP, {"id": "owls"})
    assert tap.final("owls")["status"] == "completed success"
    publish(stook, search("herons", "herons"), "--wait")
    assert sum(map(posts_in, tap.finals("herons"))) >= 300
    assert not set(herons) & set(assert_nothing_lost(stook, owls + herons))
    assert tap.waiting("stook_parked") == 0


def test_a_stream_that_cannot_even_open_its_ledger_waits(full_disk, stook):
    with Seeder(stook) as seeder, full_disk():
        outcome = seeder.outcome(stream())
    assert (outcome.status.status, codes(outcome.status.infos)) == ("paused", ["low_disk"])
    assert outcome.resume_in
