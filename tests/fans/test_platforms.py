"""Whole studies, against the simulated platforms."""

import json
import os
import pty
import shutil
import subprocess
from datetime import timedelta

import pytest

from tests.bus.conftest import tap  # noqa: F401
from tests.fans.tools import configure, matrix, names, scores, table
from tests.operations.conftest import services  # noqa: F401
from tests.support import STOOK, eventually

HOUR = timedelta(hours=1)


def asked(sandbox, fragment):
    return [request for request in sandbox.requests if request.is_for(fragment)]


def wordpress_post(site, slug, **terms):
    lists = [[{"taxonomy": kind, "name": name} for name in some] for kind, some in terms.items()]
    title = {"rendered": f"The {slug} &amp; us"}
    post = {
        "id": 7,
        "slug": slug,
        "title": title,
        "_embedded": {"wp:term": [*lists, {"code": "x"}]},
    }
    query = f"/wp-json/wp/v2/posts?slug={slug}&_embed=wp%3Aterm"
    site.put(query, json.dumps([post]), "application/json")


@pytest.fixture
def crowd(sandbox, stook):
    """Six people with 1,000 followers, who each reposted one post."""
    configure(stook, "account: OwlNews\nwindow: 6")
    x = sandbox.x
    post = x.post("OwlNews", "#owls", at=x.now - 9 * HOUR)
    for number in range(6):
        x.set_followers(name := f"fan{number}", 1000)
        x.generate(20, author=name, seconds=3600)
        x.post(name, retweet_of=post)
    stook("fans", "posts")
    return x


def test_a_study_on_x(sandbox, stook):
    configure(stook, "account: OwlNews\nwindow: 10\nsections: [desk, section]")
    x, blog, paper = sandbox.x, sandbox.sites.add(), sandbox.sites.add()
    blog.publish("/2031/owls/", "Owls", "Owls nest in the old barn.")
    wordpress_post(blog, "owls", desk=["Nature"], category=["Ignored"], post_tag=["Birds, wild"])
    short = paper.redirect("/s", blog.url + "/2031/owls/?utm_source=x")
    rates = paper.publish("/rates", "Rates", "The bank has raised its interest rates.").url
    owls = x.post("OwlNews", f"#Owls #Night by @writer {short}", at=x.now - 30 * HOUR)
    money = x.post("OwlNews", f"RT this: {rates}", at=x.now - 20 * HOUR)
    x.post("OwlNews", "Nobody shares this", at=x.now - 10 * HOUR)
    for number in range(6):
        x.post("OwlNews", retweet_of=x.post("other", f"{number}", at=x.now - 9 * HOUR))
    for name, followers in {"ada": 1000, "bo": 2000, "shy": 9000, "left": 9000}.items():
        x.set_followers(name, followers)
        x.post(name, retweet_of=owls, at=x.now - 3 * HOUR)
    x.post("ada", retweet_of=money, at=x.now - 2 * HOUR)
    x.post("ada", "Thanks @owlnews", at=x.now - HOUR)

    rows = table(stook("fans", "posts", "--recent", 3, "--top", 2).stdout)
    columns = ("t_id", "t_retweets", "t_hashtags", "t_mentions", "w_title", "w_tags_section")
    assert [tuple(map(row.get, columns)) for row in rows] == [
        (owls, "4", "Owls,Night", "writer", "The owls & us", '"Nature"'),
        (money, "1", "", "", "Rates", '"News"'),
    ]
    refused = stook("fans", "score", expect=1).stderr
    assert "up to $0.45" in refused and "--budget" in refused and not asked(sandbox, "retweeted_by")
    sandbox.fail("/2/users$", "credits-depleted")
    stook("fans", "score", "--yes", expect=1)
    x.add_user("shy", state="protected")
    x.add_user("left", state="suspended")
    scored = stook("fans", "score", "--yes")
    assert scores(scored.stdout) == {"ada": 3000, "bo": 2000}
    assert "1 gone, 1 protected, 2 scored" in scored.stderr
    assert len(asked(sandbox, "retweeted_by")) == 2
    assert len(asked(sandbox, f"/2/users/{x.add_user('ada')}/tweets")) == 1
    pool = stook("fans", "pool").stdout
    assert matrix(pool) == {
        "ada": {"#Night": 1, "#Owls": 1, "Birds, wild": 1, "Nature": 1, "News": 1}
    }

    story = paper.publish("/more", "Interest rates", "Will the bank cut its interest rates?")
    (fan,) = stook.lines("fans", "recommend", "--url", story.url, "--json")
    assert (fan["screen_name"], fan["posts"][0]["id"]) == ("ada", money)
    before = len(sandbox.requests)
    assert stook("fans", "score").stdout == scored.stdout
    shutil.copytree(stook.home / "collections", stook.folder / "new/collections")
    assert stook("fans", "pool", STOOK_HOME=stook.folder / "new").stdout == pool
    assert len(sandbox.requests) == before

    x.add_user("ada", state="suspended")
    stook("fans", "score", "--refresh", 0, "--yes")
    assert names(stook, "--hashtag", "owls", "--by", "loyalty") == []


def at_a_terminal(stook, typed, *words):
    keyboard, terminal = pty.openpty()
    with os.fdopen(keyboard, "r+b", buffering=0) as user, os.fdopen(terminal, "wb") as screen:
        user.write(typed)
        here = {"cwd": stook.folder, "env": stook.env, "stdout": subprocess.PIPE}
        result = subprocess.run([*STOOK, *words], stdin=screen, stderr=screen, **here)
        os.write(terminal, b"\0")
        shown = b""
        while not shown.endswith(b"\0"):
            shown += user.read(4096)
    return result.returncode, shown.decode()


def test_choosing_posts_on_x_asks_a_person_first(sandbox, stook):
    configure(stook, "account: OwlNews")
    sandbox.x.generate(7, author="OwlNews")
    status, shown = at_a_terminal(stook, b"\n", "fans", "posts", "--top", "5")
    assert (status, "$16.00" in shown, sandbox.requests) == (1, True, [])
    assert (at_a_terminal(stook, b"y\n", "fans", "posts")[0], sandbox.x.posts_billed) == (0, 7)
    status, shown = at_a_terminal(stook, b"n\n", "fans", "posts", "--yes")
    assert (status, "Spend" in shown) == (0, False)


def test_choosing_posts_buys_a_timeline_once_and_keeps_to_a_budget(sandbox, stook):
    configure(stook, "account: OwlNews")
    x = sandbox.x
    own = [x.post("OwlNews", "#owls", at=x.now - (99 - n) * HOUR) for n in range(10)]
    for n in range(60):
        x.post(
            "OwlNews",
            retweet_of=x.post("other", at=x.now - 70 * HOUR, text="hi"),
            at=x.now - (60 - n) * HOUR,
        )
    rows = table(stook("fans", "posts", "--recent", 10).stdout)
    assert sorted(row["t_id"] for row in rows) == own
    assert x.posts_billed <= 70 + len(asked(sandbox, "/tweets$"))  # passes overlap by a second
    for options in (["--recent", 10], ["--top", 3], ["--since", "2020-01-01"]):
        x.posts_billed, sandbox.requests[:] = 0, []
        said = stook("fans", "posts", *options, "--budget", 0.2).stderr
        assert 0.1 < x.posts_billed * 0.005 + len(asked(sandbox, "/2/users$")) * 0.01 <= 0.2
        assert "the budget ran out" in said
    assert "ran out" not in stook("fans", "posts", "--top", 3, "--budget", 1).stderr
    sandbox.requests.clear()
    assert "budget" in stook("fans", "posts", "--budget", 0, expect=1).stderr
    assert not sandbox.requests


@pytest.mark.parametrize("pages", [1, 3])
def test_choosing_posts_after_a_failure_keeps_the_pages_that_were_bought(sandbox, stook, pages):
    configure(stook, "account: OwlNews")
    x = sandbox.x
    own = [x.post("OwlNews", "#owls", at=x.now - (999 - n) * HOUR) for n in range(350)]
    for n in range(50):
        x.post(
            "OwlNews",
            retweet_of=x.post("other", "hi", at=x.now - 200 * HOUR),
            at=x.now - (50 - n) * HOUR,
        )
    sandbox.fail("/tweets$", "credits-depleted", after=pages)
    stook("fans", "posts", expect=1)
    assert sorted(row["t_id"] for row in table(stook("fans", "posts").stdout)) == own[-200:]


def test_a_budget_is_never_exceeded_and_the_next_run_goes_on(sandbox, stook, crowd):
    before = crowd.posts_billed
    first = stook("fans", "score", "--budget", 0.2)
    people = sum(int(request.query["max_results"]) for request in asked(sandbox, "retweeted_by"))
    people += sum(len(request.query["ids"].split(",")) for request in asked(sandbox, "/2/users$"))
    assert 0.1 < (crowd.posts_billed - before) * 0.005 + people * 0.01 <= 0.2
    assert "The budget left out" in first.stderr and 0 < len(scores(first.stdout)) < 6
    assert scores(stook("fans", "score", "--budget", 1).stdout) == {
        f"fan{n}": 1000 for n in range(6)
    }
    assert crowd.posts_billed - before == 6 * 6


def test_a_killed_run_buys_no_timeline_twice(sandbox, stook, crowd):
    before, gate = crowd.posts_billed, sandbox.hold("/tweets$", after=3)
    process = stook.start("fans", "score", "--yes")
    assert gate.reached.wait(60)
    process.kill()
    process.wait()
    assert len(scores(stook("fans", "score", "--yes").stdout)) == 6
    assert crowd.posts_billed - before == 6 * 6
    stook("forget", "--collection", "fans-owlnews", "@fan2", "--purge")
    after = stook("fans", "score")
    assert (len(scores(after.stdout)), "warning" in after.stderr) == (5, False)


def test_a_study_on_bluesky_follows_new_reposts(sandbox, stook):
    configure(stook, "account: owls.test\nwindow: 3")
    sky = sandbox.bluesky
    old = sky.post("owls.test", "#old", at=sky.now - 100 * HOUR)
    post = sky.post("owls.test", "#owls", at=sky.now - 5 * HOUR)
    sky.post("ada.test", "@owls.test is out of the window", at=sky.now - 4 * HOUR)
    sky.post("ada.test", "hello @owls.test", at=sky.now - 3 * HOUR)
    for name, uri in [("ada", post), ("ada", old), ("left", post)]:
        sky.set_followers(f"{name}.test", 1000)
        sky.repost(f"{name}.test", uri)
    sky.add_account("left.test", "deactivated")
    since = (sky.now - 48 * HOUR).date()
    assert [row["t_id"] for row in table(stook("fans", "posts", "--since", since).stdout)] == [post]
    scored = stook("fans", "score")
    assert (scores(scored.stdout), "warning" in scored.stderr) == ({"ada.test": 3000}, False)
    assert matrix(stook("fans", "pool").stdout) == {"ada.test": {"#owls": 1}}
    process = stook.start("fans", "follow", "--every", 0.01)
    sky.set_followers("bo.test", 5000)
    sky.repost("bo.test", post)
    eventually(lambda: "2 superfans" in process.log.read_text(), 60)
    process.terminate()
    assert (process.wait(30), names(stook, "--hashtag", "owls")) == (0, ["bo.test", "ada.test"])


def test_a_study_on_mastodon_asks_each_person_s_own_server(sandbox, stook):
    home, far = sandbox.mastodon.home, sandbox.mastodon.add_instance()
    closed = sandbox.mastodon.add_instance()
    configure(stook, f"account: owls@{home.host}")
    post = home.post("owls", "#owls", at=sandbox.mastodon.now - HOUR)
    far.account("ada").followers = 1500
    far.post("ada", boost=post)
    far.post("ada", "@owls is not the same account here")
    home.account("bo").followers = 1500
    home.post("bo", boost=post)
    home.post("bo", "Thanks @owls")
    closed.post("hidden", boost=post)
    closed.needs_login = True
    stook("fans", "posts", "--top", 1)
    scored = stook("fans", "score")
    assert scores(scored.stdout) == {f"ada@{far.host}": 1500, f"bo@{home.host}": 3000}
    assert "2 scored, 1 unscored" in scored.stderr
    assert names(stook, "--hashtag", "owls") == [f"bo@{home.host}"]


@pytest.mark.parametrize("platform", ["twitter", "bluesky", "mastodon"])
def test_a_long_list_of_reposters_is_paged_and_goes_on_after_a_cap(sandbox, stook, platform):
    x, sky, home = sandbox.x, sandbox.bluesky, sandbox.mastodon.home
    tweet, skeet, toot = x.post("owls", "hi"), sky.post("owls.test", "hi"), home.post("owls", "hi")
    for number in range(230):
        x.post(f"fan{number}", retweet_of=tweet)
        sky.repost(f"fan{number}.test", skeet)
        home.post(f"fan{number}", boost=toot)
    token = {"twitter": tweet, "bluesky": skeet, "mastodon": toot.url}[platform]
    harvest = "harvest", f"{platform}_reposters", token, "--collection", "c", "--harvest-only"
    statuses = stook.lines(*harvest, "--max-posts", 110) + stook.lines(*harvest)
    counts = [sum(sum(day.values()) for day in each["stats"].values()) for each in statuses]
    assert counts == [110, 120]
    assert "230 other records, 0 rejected" in stook("export", "--collection", "c").stderr


@pytest.mark.parametrize("way", ["here", "bus"])
def test_a_stream_of_reposts_updates_the_pool(sandbox, stook, request, way):
    configure(stook, "account: OwlNews\nwordpress: off")
    x, url = sandbox.x, sandbox.sites.add().publish("/owls", "Owls", "They are back.").url
    post = x.post("OwlNews", f"#owls {url}")
    x.set_followers("ada", 5000)
    if way == "bus":
        request.getfixturevalue("services")("streams", "threads", "fans")
        (stook.folder / "live.json").write_bytes(stook("fans", "follow", "--yes", "--print").stdout)
        stook("publish", "live.json")
    else:
        assert "--budget" in stook("fans", "follow", expect=1).stderr
        stook.start("fans", "follow", "--budget", 1)
    eventually(lambda: x.connections, 60)
    x.post("ada", retweet_of=post)
    eventually(lambda: b"News" in stook("fans", "recommend").stdout, 60)
    assert names(stook, "--section", "News") == ["ada"]
    assert x.connections == 1  # so its WARC is still open
