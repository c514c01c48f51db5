import csv
import json
import subprocess
import sys
from datetime import timedelta
from unittest.mock import patch

import pytest

import stook as api
from stook_sandbox import demo
from tests.posts import at, jsonl, tweet
from tests.tools.posts import lines, post


@pytest.fixture
def here(stook, sandbox, monkeypatch):
    monkeypatch.chdir(stook.folder)
    monkeypatch.setattr("os.environ", stook.env)


def test_a_list_of_brands_is_parsed_once_and_may_change(tmp_path):
    (file := tmp_path / "posts.jsonl").write_bytes(jsonl(tweet(at(0), by="acme")))
    (conversation,), brands = api.threads(file), ["someone"]

    def count():
        return len(api.enrich(conversation, brands)["brands_tweeting"])

    assert count() == 0
    with patch("stook_analysis.brands._from_spec", side_effect=AssertionError):
        assert count() == 0
    brands.append("Acme")
    assert count() == 1
    brands[1] = ["Acme", 7]
    assert count() == 1
    assert vars(api)["enrich"] is api.enrich


def test_the_api_gives_what_the_commands_give(stook, sandbox, here):
    ids = demo.populate(sandbox)
    status = api.harvest({"type": "twitter_search", "seeds": [demo.QUERY], "collection": "acme"})
    assert status.collection.id == "acme"
    assert sorted(each.post.id for each in api.posts(collection="acme")) == sorted(ids)

    (stook.folder / "brands.csv").write_text("\n".join(demo.BRANDS))
    brands, flags = api.load_brands("brands.csv"), ("--collection", "acme", "--brand_info")
    conversations = list(api.threads(collection="acme"))
    written = b"".join(api.to_json(each, api.enrich(each, brands)) for each in conversations)
    assert written == stook("threads", *flags, "brands.csv", "--add_enrichments").stdout

    found = api.cases(collection="acme", brands=demo.BRANDS)
    printed = stook.lines("cases", *flags, "brands.csv")
    assert [case.seconds for case in found] == [case["seconds"] for case in printed]
    assert sum(each.cases for each in api.summarize(found, timedelta(hours=1))) == len(found)

    api.export(None, "posts.csv", collection="acme")
    with (stook.folder / "posts.csv").open(encoding="utf-8-sig", newline="") as file:
        assert len(list(csv.DictReader(file))) == len(ids)

    assert [each.id for each in api.hydrate([int(ids[1]), ids[0]])] == [ids[1], ids[0]]
    recovered = list(api.recover(conversations))
    assert sum(len(fields["unrecoverable_tweets"]) for _, fields in recovered) == 1
    assert json.loads(conversations[0].root.payload)["id"] == conversations[0].id


def test_an_enrichment_reads_the_text_and_its_values_come_back_plain(tmp_path):
    (tmp_path / "a.jsonl").write_text(lines(post(0, "ann")))
    (conversation,) = api.threads(tmp_path / "a.jsonl")
    fields = api.enrich(conversation, enrichments=[lambda c: {"said": [api.content(c.root).text]}])
    assert (fields["said"], fields["root_user"].screen_name) == (["words"], "ann")


def test_nothing_is_dropped_silently(tmp_path):
    (tmp_path / "a.jsonl").write_text(lines(post(0, "ann"), post(0, "ann")) + "junk\n")
    with pytest.warns(UserWarning, match="1 duplicate, 0 other records, 1 rejected"):
        assert len(list(api.posts([tmp_path / "a.jsonl"]))) == 1


def test_a_failed_harvest_raises(sandbox, here):
    sandbox.fail("search", "credits-depleted")
    with pytest.raises(api.StookError, match="credits"):
        api.harvest({"type": "twitter_search", "seeds": ["owls"]})


def test_importing_the_package_loads_nothing_heavy():
    program = "import stook.cli, sys; sys.exit(bool({'msgspec', 'requests'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_the_content_of_a_placeholder_is_refused_by_name(tmp_path):
    reply = {"id_str": "21", "text": "yes", "in_reply_to_status_id_str": "20"}
    (tmp_path / "in.jsonl").write_text(json.dumps(reply))
    (conversation,) = api.threads(tmp_path / "in.jsonl")
    with pytest.raises(api.StookError, match="post 20 is a placeholder"):
        api.content(conversation.root)


def test_a_period_must_be_a_timedelta():
    with pytest.raises(api.StookError, match="timedelta"):
        api.summarize([], within=2)
