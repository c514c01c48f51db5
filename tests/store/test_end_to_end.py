"""Real posts, from the sandbox through RabbitMQ and three worker processes into the store."""

import json
from itertools import chain

from stook_analysis.brands import Brands
from stook_archive.reading import parse_post
from tests.bus.conftest import sandbox, service, tap  # noqa: F401
from tests.store.tools import batch_lines, stored
from tests.support import SAMPLES, eventually, needs_samples

BRANDS = ["bbcbreaking", "cbcnews"]


def outline(conversation):
    """All but the payloads, since the sandbox serves v1.1 tweets as v2 posts."""

    def post_id(post):
        return post.get("missing_tweet_id") or parse_post(json.dumps(post).encode()).id

    answer = conversation.get("first_brand_response")
    return conversation | {
        "tweets": [post_id(post) for post in conversation["tweets"]],
        "first_brand_response": post_id(answer) if isinstance(answer, dict) else answer,
    }


@needs_samples
def test_harvested_posts_give_the_same_conversations_as_their_files(either, request):
    broker, platform, start = map(request.getfixturevalue, ("tap", "sandbox", "service"))
    patterns = "sfm-warc/*.warc.gz", "twitter-threads/*.jsonl*", "twitter-v2/*.jsonl*"
    files = sorted(chain.from_iterable(map(SAMPLES.glob, patterns)))
    for path in files:
        platform.x.load(path)
    platform.x.lift_rate_limits()
    lines = batch_lines(files, Brands.from_specs(BRANDS))
    expected = {(each := outline(json.loads(line)))["tweets"][0]: each for line in lines}

    broker.listen("listener", "conversation.enriched")
    workers = [start("harvester", "--slice-seconds=0"), *map(start, ("threads", "enricher"))]
    seed = {"token": {"query": platform.x.everything, "start_time": "2006-03-22"}}
    broker.send(
        "harvest.start.twitter2.twitter_academic_search",
        {
            "id": "real",
            "type": "twitter_academic_search",
            "seeds": [seed],
            "options": {"brands": BRANDS},
            "collection": {"id": "c"},
        },
    )
    assert broker.final("real", 120)["status"] == "completed success"
    assert len(broker.warcs()) > 1

    def all_are_told():
        heard = sorted(
            (body for _, body, _ in broker.heard("listener")), key=lambda b: b["version"]
        )
        sizes = {body["id"]: body["enrichments"]["size_of_conversation"] for body in heard}
        return all(sizes.get(key) == len(each["tweets"]) for key, each in expected.items())

    def caught_up():
        found = stored(either)
        return all("root_user" in each for each in found) and found

    eventually(all_are_told, 60)
    assert [outline(each) for each in eventually(caught_up)] == list(expected.values())
    assert broker.waiting("stook_parked") == 0
    assert not any("Traceback" in worker.log.read_text() for worker in workers)
