"""`pipeline` is ended, with no chance to clean up, before each of its changes to the disk."""

import shutil
import subprocess
import sys
from datetime import timedelta
from unittest import mock

# One process imports everything, and forks a pipeline for each copy until one gets through.
KILLER = """
import itertools, os, shutil, sys
from stook.commands.bundle import command
import stook_services.bundles.opened, stook_services.logs, warcio.archiveiterator

for step in itertools.count():
    copy = shutil.copytree(sys.argv[1], f"{sys.argv[2]}/{step}")
    if not os.fork():
        changes = itertools.count()
        events = ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.truncate")
        sys.addaudithook(lambda event, _: event in events and next(changes) == step and os._exit(9))
        command(["-q", "pipeline", "-s", copy])
    if (code := os.waitstatus_to_exitcode(os.wait()[1])) != 9:
        sys.exit(code)
"""


def test_a_kill_at_any_step_loses_nothing(bundle, sandbox, tmp_path):
    ids = [str(one) for one in (*sandbox.x.publish(102, "barn"), *sandbox.x.publish(2, "tawny"))]
    sandbox.x.advance(timedelta(minutes=2))
    bundle("pipeline", "-d", 1)
    with mock.patch("stook_services.bundles.collecting.unpack_new"):
        bundle("collect", "--resume")  # so the archived run is reopened in the killed process
    killer = [sys.executable, "-c", KILLER, bundle.root, tmp_path / "copies"]
    subprocess.run(killer, env=bundle.stook.env, check=True)
    copies = list((tmp_path / "copies").iterdir())
    assert len(copies) > 20
    for bundle.root in copies:
        bundle("pipeline", "-s")
        assert (bundle.ids(), bundle.paths("raw/*/*")) == (sorted(ids), [])
        assert bundle.paths("pruned/*/.*") + bundle.paths("compressed/*/.*") == []
        for folder in ("collection", "pruned"):  # the archive alone must hold it all
            shutil.rmtree(bundle.root / folder)
        bundle("rebuild")
        assert bundle.ids() == sorted(ids)
        assert all(len(row["qs"]) == 1 for row in bundle.rows())
