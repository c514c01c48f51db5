"""The pages that harvest, against the sandbox."""

import json
import re
import zipfile
from datetime import timedelta

import yaml

from stook_sandbox import newsroom
from stook_sandbox.x import lists
from tests.manual.reader import harvested, needs
from tests.support import ROOT, eventually

HOUR = timedelta(hours=1)


def test_readme(page, sandbox):
    needs("curl")
    sandbox.bluesky.post("bsky.app", "Hello from the sandbox")
    assert "Hello from the sandbox" in page.run("stook threads")
    page.run("stook serve")
    assert zipfile.is_zipfile(page / "posts.xlsx")
    assert "default" in page.own("curl -f http://127.0.0.1:8470/")


def test_getting_started(page):
    page.inline("stook sandbox > sandbox.env")
    page.inline("source sandbox.env")
    assert harvested(page.run("owls.test")) > 30
    (page / "tweets.jsonl").write_text('{"id": "20", "text": "hi", "author_id": "12"}\n')
    assert "1 post kept" in page.run("stook import")
    assert "my cello has not" in page.run("stook threads")
    assert '"status":"answered"' in page.run("stook cases")
    page.run("stook deposit")
    assert zipfile.is_zipfile(page / "owls.xlsx") and (page / "owls-bag/bagit.txt").exists()


def test_messages(page, sandbox):
    sandbox.x.generate(250, "#owls")
    (page / "owls.json").write_text(page.shown("json"))
    assert harvested(page.own("stook seed owls.json")) == 200


def test_formats(page, sandbox):
    page.own(
        """echo '{"id": "owls", "type": "twitter_search", "seeds": ["cello"]}' | stook seed -"""
    )
    folder = page / "stook-data/collections/default"
    names = [str(path.relative_to(folder)) for path in folder.rglob("*")]
    for line in page.shown("text").splitlines():
        pattern = re.sub(r"[0-9a-f]{2,}\b", lambda run: rf"\w{{{len(run[0])}}}", line.split()[0])
        assert any(re.fullmatch(pattern.rstrip("/"), name) for name in names), (line, names)


def test_architecture(page):
    named = re.findall(r"\b[a-z]+[._][a-z]+\b", page.shown("text"))
    examples = {path.stem for path in (ROOT / "messages/examples").iterdir()}
    assert named and set(named) <= examples


def test_bluesky(page, sandbox):
    assert harvested(page.run("bluesky_user_timeline")) > 30
    page.run("bluesky_filter")
    eventually(lambda: sandbox.bluesky.jetstream.connections, 60)
    sandbox.bluesky.post("walker.test", "A barn owl, just now")
    eventually(lambda: "just now" in page.own("stook threads --collection default --stored"), 60)


def test_mastodon(page, sandbox):
    home, other = sandbox.mastodon.instances
    home.post("Mastodon", "Hello")
    home.needs_login = True
    page.addresses |= {"mastodon.social": home.host, "fosstodon.org": other.host}
    login = page.shown("dotenv").replace("...", home.token, 1).replace("...", other.token)
    (page / ".env").write_text(login)
    page.env = {name: value for name, value in page.env.items() if "MASTODON" not in name}
    assert harvested(page.run("mastodon_user_timeline")) == 1
    assert harvested(page.run("mastodon_tag")) > 1

    shown = json.loads(page.shown("json"))
    page.own("stook harvest mastodon_filter owls@mastodon.social --collection live")
    home.streams.wait_for_listener()
    post = home.post("night_watch", "#owls")
    shown["payload"] = home.ids[post]
    home.delete(post)
    line, folder = json.dumps(shown, separators=(",", ":")), "stook-data/collections/live"
    eventually(lambda: line in page.own(f"find {folder} -type f -exec zcat -fq {{}} + || true"), 60)
    page.interrupt()

    page.inline("stook sandbox > sandbox.env")
    assert harvested(page.run("source sandbox.env")) > 1


def test_sandbox(page):
    assert harvested(page.run("stook seed")) == 5000
    page.interrupt()
    statuses, billed = page.run("import Sandbox").splitlines()[1].rsplit(" ", 1)
    assert (json.loads(statuses), billed) == ([200, 503, 200, 200], "250")


def test_recovery(page, sandbox):
    (page / "ids.txt").write_text("\n".join([*sandbox.airline, "20"]))
    page.run("stook hydrate")
    posts = (page / "posts.jsonl").read_text().splitlines()
    assert (len(posts), (page / "gone.txt").read_text()) == (len(sandbox.airline), "20\n")
    (page / "tweets.jsonl").write_text(next(post for post in posts if "a fine concert" in post))
    (page / "brands.csv").write_text("AcmeAirHelp\n")
    whole = json.loads(page.run("stook recover").splitlines()[0])
    assert (whole["approx_depth"], whole["time_to_first_brand_response"]) == (7, "00:07:00")


def test_bundles(page, sandbox):
    home = sandbox.mastodon.home
    sandbox.x.post("ann", "A barn owl", at=sandbox.x.now - HOUR)
    home.post("cy", "#barnowl", at=sandbox.x.now - HOUR)
    page.run("bundle init")
    (page / "owls/config.yaml").write_text(page.shown("yaml"))
    page.run("bundle analyze")
    (summary,) = (page / "owls/analyzed/owl-of-the-year/metadata").iterdir()
    assert [(one["name"], one["idcount"]) for one in json.loads(summary.read_text())] == [
        ("Barn Owl", 3)
    ]
    assert page.inline("smet-collect -q pipeline --limit 0.9 ~/owls") == ""
    assert "Wrote 3 posts" in page.run("stook export")


def test_links(page, sandbox):
    needs("chromium")
    timeline = page.run("stook links show")
    assert all(source in timeline for source in ("twitter_desk", "facebook_dailysheaf", "home"))
    assert "Owls return to the old mill" in page.run("import Particle")
    page.inline("stook rebuild --collection links")
    page.interrupt()

    page.own("mkdir own && cd own")
    page.env |= sandbox.variables
    x, now, paper = sandbox.x, sandbox.x.now, newsroom.populate(sandbox)
    story = paper.site.publish("/2031/05/owls.html", "Owls", "They are back.", now - HOUR)
    paper.site.redirect("/rss", "/feed.xml")
    page.addresses |= {
        "https://example.org": paper.site.url,
        r"example\.org": paper.site.url.removeprefix("https://"),
        r"exm\.pl": paper.shortener.url.removeprefix("https://"),
        "example.social": sandbox.mastodon.home.host,
    }
    config = yaml.safe_load(page.shown("yaml"))
    for name, keys in {"twitter": x.credentials, "facebook": sandbox.facebook.credentials}.items():
        config[name] |= {key: value for key, value in keys.items() if key in config[name]}
    (page / "particle.yml").write_text(json.dumps(config))
    x.post("ada", story.url, at=now - HOUR)
    x.add_user("bob")
    lists.add(x, "cityhall", "council")
    sandbox.facebook.post("examplenews", "Owls", story.url, now - HOUR)
    sandbox.bluesky.post("example.org", story.url, at=now - HOUR)
    sandbox.mastodon.home.post("news", story.url, at=now - HOUR)
    page.own("stook links run")
    timeline = page.own(f"stook links show {story.url}")
    assert all(name in timeline for name in ("twitter_desk", "facebook_", "bluesky_", "mastodon_"))
