"""The example seed files run as they are, against the sandbox."""

import json

import pytest

from stook_messages.routing import HARVEST_TYPES
from stook_messages.seed_file import read_start
from stook_sandbox import demo
from tests.harvest.tools import total
from tests.support import ROOT

EXAMPLES = sorted((ROOT / "harvesters" / "examples").glob("twitter_*.json"))
EXAMPLES = [path for path in EXAMPLES if path.stem != "twitter_list"]  # which needs a user's login


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_the_example_collects_posts(stook, sandbox, path):
    assert read_start(path.read_bytes())[1].type == path.stem
    x = sandbox.x
    demo.populate(sandbox)
    x.generate(30, "#owls owls")
    x.post("night_watch", "owls", at=x.now.replace(year=2020, month=1, day=15))
    if HARVEST_TYPES[path.stem].stream:
        x.enterprise = True
        x.burst_on_connect(2000)
    status = json.loads(stook("seed", path, "--harvest-only").stdout)
    assert (status["status"], total(status) > 0) == ("completed success", True)
