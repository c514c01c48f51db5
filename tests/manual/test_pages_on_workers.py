"""The pages that start workers or send them messages."""

import json
import re
import zipfile
from contextlib import closing
from datetime import timedelta

from tests.bus.tap import SEARCH, Tap
from tests.fans.tools import POSTS, SCORES
from tests.manual.reader import harvested, needs
from tests.services import LOOPBACK, free_port
from tests.support import eventually

HOUR = timedelta(hours=1)


def test_services(page, sandbox, amqp_url, mongo_url):
    page.addresses["amqp://stook:PASSWORD@localhost"] = amqp_url
    page.env["STOOK_MONGO_URL"] = mongo_url
    (page / "brands.csv").write_text("owls.test\n")
    with closing(Tap(amqp_url)) as tap:
        tap.listen("enriched", "conversation.enriched")
        assert harvested(page.run("stook publish")) > 30
        assert re.search("owls +bluesky_user_timeline", page.run("stook status"))
        eventually(lambda: "brands_tweeting" in str(tap.heard("enriched")), 60)


def test_sources(page, sandbox, amqp_url):
    page.env["STOOK_AMQP_URL"] = amqp_url
    assert harvested(page.run("stook harvest")) > 30
    assert harvested(page.run("stook seed")) == 0
    assert "it waits for `stook service harvester`" in page.run("stook publish")


def test_operations(page, sandbox, rabbitmq, amqp_url):
    sandbox.x.generate(20)
    assert harvested(page.run("--wait")) == 20
    listed = [line.split()[0] for line in page.run("stook status").splitlines()[1:]]
    assert sorted(listed) == ["live", "owls"]
    page.run("stook stop")
    assert '"completed success"' in page.own("stook status live --follow")
    page.interrupt()

    login = f"{LOOPBACK}:{rabbitmq.port} {rabbitmq.user} {rabbitmq.password}"
    page.addresses["localhost stook PASSWORD"] = login
    assert "twitter_harvester" in page.run("stook service streams")
    page.interrupt()
    assert "0 6 * * mon-fri" in page.run("stook schedule list")
    page.run("stook schedule remove")

    page.env["STOOK_AMQP_URL"] = amqp_url
    page.own("stook service harvester")
    with closing(Tap(amqp_url)) as tap:
        for name in ("one", "two"):
            tap.send(SEARCH, {"id": name})
        eventually(lambda: tap.waiting("stook_parked") == 2, 60)
    page.interrupt()
    page.addresses["3fa9c01e"] = page.run("stook parked list").splitlines()[1].split()[0]
    assert "Dropped 1 message." in page.run("stook parked drop")
    assert "Requeued 1 message." in page.run("stook parked retry")


def test_console(page, sandbox):
    needs("curl")
    page.addresses["--port 9000"] = f"--port {free_port()}"
    page.run("stook service web")
    page.interrupt()
    index = "curl -s http://127.0.0.1:8470/api/collections/demo"
    eventually(lambda: json.loads(page.own(index))["index"]["is_current"], 60)
    assert "my cello has not" in page.run("q=cello")
    page.run("format=xlsx")
    assert zipfile.is_zipfile(page / "demo.xlsx")
    schedules = page / "stook-demo/schedules"
    page.run("every=15m")
    assert list(schedules.glob("*.json"))
    page.run("DELETE")
    assert not list(schedules.glob("*.json"))


def test_fans(page, sandbox, amqp_url):
    sky, x, site = sandbox.bluesky, sandbox.x, sandbox.sites.add()
    story = site.put("/owls", '<title>Owls</title><meta name="keywords" content="Birds">')
    uri = sky.post("owls.bsky.social", story, at=sky.now - HOUR)
    sky.set_followers("ada.test", 5000)
    sky.repost("ada.test", uri)
    assert "ada.test" in page.run("--topic Birds")
    page.own("stook harvest bluesky_user_timeline owls.bsky.social ada.test --collection owls")
    assert "1 superfan" in page.run("--collection owls")

    x.set_followers("bo", 5000)
    news = x.post("OwlNews", "#owls", at=x.now - HOUR)
    x.post("bo", retweet_of=news)
    page.run("fans follow")
    eventually(lambda: x.connections, 60)
    page.interrupt()
    page.env["STOOK_AMQP_URL"] = amqp_url
    assert "it waits for `stook service streams`" in page.run("stook publish")

    page.own("mkdir old && cd old")
    (page / "top100.csv").write_text(POSTS)
    (page / "influencers(20 posts).csv").write_text(SCORES)
    assert "ada" in page.run("--section News")
    page.inline("stook fans pool --mapping mapping.csv")
    page.inline("stook fans pool --rebuild")

    page.own("mkdir ../x && cd ../x && cp ../x.yml fans.yml")
    page.inline("stook fans posts --recent 200 -o TwitterML.csv")
    page.inline("stook fans posts --top 100 -o top100.csv")
    page.addresses["--budget USD"] = "--budget 5"
    page.inline("stook fans score --posts top100.csv --budget USD -o influencers.csv")
    assert ",bo," in (page / "influencers.csv").read_text()
