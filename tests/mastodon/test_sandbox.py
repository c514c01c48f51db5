"""The simulated servers behave as Mastodon documents, seen with a plain HTTP client."""

import gzip
import json
from datetime import datetime

import pytest
import requests

from stook_sandbox.mastodon import render
from tests.support import SAMPLES, needs_samples


@pytest.fixture
def get(sandbox, home):
    with requests.Session() as session:
        session.trust_env, session.verify = False, str(sandbox.ca_file)
        yield lambda path, **params: session.get(f"{home.url}/api/v1/{path}", params=params)


def test_paging(get, home):
    ids = [post.id for post in home.generate(100)][::-1]

    def page(**params):
        return [post["id"] for post in get("timelines/tag/owls", **params).json()]

    assert (page(), page(limit=99), page(max_id=ids[4])) == (ids[:20], ids[:40], ids[5:25])
    assert (page(since_id=ids[90]), page(min_id=ids[90])) == (ids[:20], ids[70:90])
    older = get("timelines/tag/owls", since_id=ids[90]).links["next"]["url"]
    assert older == f"{home.url}/api/v1/timelines/tag/owls?max_id={ids[19]}"
    assert get("timelines/tag/owls", max_id=ids[-1]).links == {}


def test_paging_has_a_limit_of_its_own(get, home):
    home.limits["paging"] = (1, 10**6)
    answers = [get("timelines/public", **params) for params in ({"max_id": 1}, {"min_id": 1}, {})]
    assert [answer.status_code for answer in answers] == [200, 429, 200]
    assert datetime.fromisoformat(answers[1].headers["x-ratelimit-reset"]) > home.network.now


def test_what_is_hidden(get, home):
    home.post("ann", "open")
    assert get(f"statuses/{home.post('ann', 'hush', visibility='private').id}").status_code == 404
    assert get("streaming/public").status_code == 401
    home.access["live_feeds"] = {"local": "disabled", "remote": "disabled"}
    assert get("timelines/public").json() == []


@needs_samples
def test_a_status_has_the_fields_of_a_real_one(home):
    path = SAMPLES / "mastodon" / "rtoot-context-2025.json.gz"
    real = json.loads(gzip.decompress(path.read_bytes()))["descendants"][0]
    made = render.status_json(home, home.post("ann", "#owls @ann"))
    assert real.keys() - made.keys() == {"application"}
    assert made["account"].keys() <= real["account"].keys()
    for name in ("mentions", "tags"):
        assert made[name][0].keys() == real[name][0].keys()
