"""Bluesky and Mastodon through the workers, and then through each conversation tool."""

import csv
import io
import json
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pytest

from tests.support import eventually


def bluesky(sandbox, times):
    say = sandbox.bluesky.post
    ask = say("ann.test", "my bag is lost", at=times[0])
    answer = say("acme.test", "we will look", reply_to=ask, at=times[1])
    say("ann.test", "=1+1 thanks #owls", reply_to=answer, at=times[2])
    return "bluesky_search", "#owls", "acme.test"


def mastodon(sandbox, times):
    home = sandbox.mastodon.home
    ask = home.post("ann", "my bag is lost", at=times[0])
    answer = home.post("acme", "we will look", reply_to=ask, at=times[1])
    home.post("ann", "=1+1 thanks #owls", reply_to=answer, at=times[2])
    return (
        "mastodon_tag",
        {"instance": home.url, "tag": "owls"},
        f"acme@{urlsplit(home.url).netloc}",
    )


@pytest.mark.parametrize("platform", [bluesky, mastodon])
def test_a_reply_is_harvested_recovered_measured_and_exported(
    platform, tap, sandbox, service, stook
):
    began = datetime.now(UTC) - timedelta(hours=1)
    kind, token, brand = platform(sandbox, [began + timedelta(minutes=m) for m in (0, 5, 9)])
    tap.listen("results", "conversation.enriched")
    for name in ("harvester", "threads", "enricher"):
        service(name)
    stook("publish", "-", "--wait", input=json.dumps({"type": kind, "seeds": [{"token": token}]}))
    (_, enriched, _), *_ = eventually(lambda: tap.heard("results"))
    assert len(enriched["enrichments"]["ids_of_missing_tweets"]) == 1

    here = ("--collection", "default")
    (whole,) = stook.lines("recover", *here)
    assert (whole["depths"], len(whole["recovered_tweets"])) == ([0, 1, 2], 2)
    assert stook("threads", *here, "--stored").stdout == stook("threads", *here).stdout
    (case,) = stook.lines("cases", *here, "--brand", brand)
    assert (case["status"], case["seconds"]) == ("answered", 300)
    table = stook("export", *here, "--format", "csv").stdout.decode()
    texts = {row["text"] for row in csv.DictReader(io.StringIO(table))}
    assert texts == {"my bag is lost", "we will look", "'=1+1 thanks #owls"}
