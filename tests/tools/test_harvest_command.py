import json

import pytest

from tests.harvest.tools import total


def test_it_runs_the_message_that_it_prints(stook, sandbox):
    sandbox.x.generate(30)
    args = ["harvest", "twitter-search", '{"query": "owls"}', "--collection", "owls"]
    args += ["--brand", "acme", "--option", "incremental=false"]
    (direct,) = stook.lines(*args)
    (printed,) = stook.lines("seed", "-", input=stook(*args, "--print").stdout)
    assert (direct["id"], total(direct), total(printed)) == (printed["id"], 30, 30)


def test_brands_from_a_file_survive_a_rebuild(stook, sandbox):
    sandbox.x.generate(5)
    (stook.folder / "brands.csv").write_text("acme\n")
    stook("harvest", "twitter_search", "owls", "--brand_info", "brands.csv")
    show = ("threads", "--collection", "default", "--stored", "--add_enrichments")
    before = stook(*show).stdout
    stook("rebuild", "--collection", "default")
    assert stook(*show).stdout == before
    assert "brands_tweeting" in json.loads(before.splitlines()[0])


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["tumblr", "x"], "twitter_search"),
        (["twitter_search"], "needs `seeds`"),
        (["twitter_search", "{query"], "must be JSON"),
        (["twitter_search", "owls", "--option", "colour=red"], "incremental"),
    ],
)
def test_wrong_usage_is_explained(stook, args, said):
    assert said in stook("harvest", *args, expect=2).stderr


def test_the_old_debug_flags_may_come_before_the_command(stook, sandbox):
    sandbox.x.generate(3)
    message = json.dumps({"type": "twitter_search", "seeds": ["owls"]})
    (status,) = stook.lines("--debug=False", "--debug-http", "seed", "-", input=message)
    assert total(status) == 3
