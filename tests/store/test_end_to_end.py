"""Real posts, from the sandbox through RabbitMQ and worker processes into the store."""

import json
from itertools import chain

from stook_analysis.brands import Brands
from stook_archive.reading import parse_post
from tests.bus.conftest import sandbox, service, tap  # noqa: F401
from tests.bus.tap import posts_in
from tests.store.tools import batch_lines, stored
from tests.support import SAMPLES, eventually, needs_samples

BRANDS = ["bbcbreaking", "cbcnews"]


def outline(conversation):
    """All that survives v2, which gives renamed authors one name and old mentions no id."""

    def post_id(post):
        return post.get("missing_tweet_id") or parse_post(json.dumps(post).encode()).id

    answer = conversation.get("first_brand_response")
    return conversation | {
        "tweets": [post_id(post) for post in conversation["tweets"]],
        "root_user": conversation["root_user"]["user_id"],
        "nonbrands_tweeting": [user["user_id"] for user in conversation["nonbrands_tweeting"]],
        "nonbrands_mentioned": [u["screen_name"] for u in conversation["nonbrands_mentioned"]],
        "first_brand_response": post_id(answer) if isinstance(answer, dict) else answer,
    }


@needs_samples
def test_harvested_posts_give_the_same_conversations_as_their_files(either, request):
    broker, platform, start = map(request.getfixturevalue, ("tap", "sandbox", "service"))
    patterns = "sfm-warc/*.warc.gz", "twitter-threads/*.jsonl*", "twitter-v2/*.jsonl*"
    files = sorted(chain.from_iterable(map(SAMPLES.glob, patterns)))
    ids = [post_id for path in files for post_id in platform.x.load(path)]
    platform.x.lift_rate_limits()
    lines = batch_lines(files, Brands.from_specs(BRANDS))
    expected = {(each := outline(json.loads(line)))["tweets"][0]: each for line in lines}

    broker.listen("listener", "conversation.enriched")
    workers = [
        start("harvester", "--slice-seconds=0"),
        *map(start, ("threads", "threads", "enricher")),
    ]
    # The archive's search gives a page a second, so it brings one week, and look-ups bring all.
    week = {"query": platform.x.everything, "start_time": "2014-10-10", "end_time": "2014-10-17"}
    harvests = {"twitter_academic_search": week, "twitter_lookup": ",".join(reversed(ids))}
    for kind, token in harvests.items():
        message = {"id": kind, "type": kind, "seeds": [{"token": token}], "collection": {"id": "c"}}
        broker.send(f"harvest.start.twitter2.{kind}", message | {"options": {"brands": BRANDS}})
        final = broker.final(kind, 120)
        assert final["status"] == "completed success" and posts_in(final)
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
