"""Each source, against the sandbox."""

import gzip
import threading
import time
from contextlib import suppress
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from stook_analysis.links.stories import story_timeline
from stook_archive.collection import find_collection
from stook_harvesters import link_cache
from stook_harvesters.control import Control
from stook_harvesters.sources import fetching
from stook_harvesters.sources.links import browser
from stook_messages.harvest import LinkRules
from stook_sandbox import facebook
from stook_services.links.config import load_config
from stook_services.links.resolving import resolve_links
from stook_services.seeding import run_here


@pytest.fixture
def private(stook):
    """This test's own server, under a name that is not allowed. Gives its URL and its requests."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def handle(self):
            asked.append(self.client_address)

    del stook.env["STOOK_OFFLINE"]  # so that the address is judged, and not the name
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://localhost:{server.server_port}/", asked
        server.shutdown()


def test_links_are_followed_once_and_a_loop_is_reported(desk, sandbox):
    loop = desk.short.redirect("/a", desk.short.redirect("/b", "/a"))
    copy = desk.site.put("/print/7", f'<link rel="canonical" href="{desk.lead.url}">')
    lazy = desk.site.put("/lazy", '<link rel="canonical" href="/">')
    urls = [f"{desk.short.url}/owl", copy, lazy, loop]
    found = resolve_links(desk.settings, urls)
    assert [found[url].url for url in urls[:3]] == [desk.lead.url, desk.lead.url, lazy]
    assert (len(found[urls[0]].hops), found[urls[0]].article.sections) == (3, ("News",))
    assert found[loop].error == "a redirect loop"
    sandbox.requests.clear()
    assert (resolve_links(desk.settings, urls), sandbox.requests) == (found, [])


def test_a_login_page_joins_no_stories(desk):
    login = desk.site.put("/login", "Sign in")
    urls = [desk.site.redirect(f"/news/{name}.html", login, 302) for name in "ab"]
    found = resolve_links(desk.settings, urls, rules=LinkRules(content_regexes=("/news/",)))
    assert [each.url for each in found.values()] == urls


def test_huge_and_slow_answers_are_cut_and_private_hops_refused(desk, private, monkeypatch):
    monkeypatch.setattr(fetching, "MAX_SECONDS", 1)
    monkeypatch.setattr(fetching, "MAX_BYTES", 10**5)
    site = desk.site
    urls = [site.put("/huge", bytes(10**7)), site.endless("/drip", b"x", 0.1)]
    urls.append(site.redirect("/in", private[0]))
    errors = [each.error for each in resolve_links(desk.settings, urls).values()]
    assert ["length" in errors[0], "time" in errors[1], "private" in errors[2]] == [True] * 3
    assert private[1] == []


@pytest.mark.parametrize(
    "framing", [b"Content-Length: 99999\r\n", b"", b"Transfer-Encoding: chunked\r\n\r\nfffff"]
)
def test_a_trickle_is_cut_however_it_is_framed(desk, monkeypatch, framing):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with suppress(OSError):
                self.wfile.write(b"HTTP/1.1 200 OK\r\n" + framing + b"\r\n")
                while self.wfile.write(b"x"):
                    time.sleep(0.05)

    monkeypatch.setattr(fetching, "MAX_SECONDS", 0.3)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        (found,) = resolve_links(
            desk.settings, [f"http://127.0.0.1:{server.server_port}/"]
        ).values()
    assert found.error == "kept only up to the limit on time"


def test_a_link_that_failed_is_followed_by_a_later_pass(desk, sandbox):
    sandbox.fail("/owl$", 503, times=None)
    assert (desk.run("twitter"), len(desk.events())) == ([], 1)
    sandbox.clear_faults()
    assert (desk.run("twitter"), len(desk.events())) == ([], 2)


def test_a_link_is_not_given_up_while_it_waits_for_a_busy_host(desk, sandbox, monkeypatch):
    monkeypatch.setattr(link_cache, "_MAX_FAILURES", 2)
    urls = [desk.short.redirect(f"/busy{number}", desk.lead.url) for number in range(12)]
    sandbox.fail("/busy", 429, times=None)
    for _ in range(2):
        resolve_links(desk.settings, urls)
    sandbox.clear_faults()
    found = resolve_links(desk.settings, urls).values()
    assert [each.error for each in found].count(None) >= 10


def test_a_list_is_made_kept_in_step_and_polled_without_loss(desk, sandbox):
    x, listed = sandbox.x, desk.config["twitter"]["lists"]["desk"]
    assert desk.run("twitter") == []
    tweet = desk.events()[0]
    assert (tweet["twt_list"], tweet["twt_hashtags"][0]["text"]) == ("desk", "owls")
    listed["screen_names"] = ["DailySheaf", x.add_user("newcomer")]
    x.post("newcomer", desk.lead.url, at=x.now - timedelta(minutes=80))
    x.generate(250, author="DailySheaf")
    assert (desk.run("twitter"), len(desk.events())) == ([], 3)
    (made,) = x.lists.values()
    assert {x.world.users[uid].username for uid in made.members} == {"DailySheaf", "newcomer"}
    sandbox.requests.clear()
    desk.run("twitter")
    assert [request.path for request in sandbox.requests] == [f"/2/lists/{made.id}/tweets"]


def test_bluesky_and_mastodon_accounts_are_followed(desk, sandbox):
    earlier = sandbox.x.now - timedelta(minutes=5)
    sandbox.bluesky.post("sheaf.example", f"Owls {desk.lead.url}", at=earlier)
    sandbox.mastodon.home.post("sheaf", f"Owls {desk.short.url}/owl", at=earlier)
    account = f"sheaf@{sandbox.url.removeprefix('https://')}"
    desk.config["bluesky"] = {"accounts": ["sheaf.example", "nobody.example"]}
    desk.config["mastodon"] = {"accounts": [account]}
    (failure,) = desk.run("bluesky,mastodon")
    assert "nobody.example" in failure
    sources = {name for event in desk.answer()["events"] for name in event}
    assert sources == {"bluesky_sheaf.example", f"mastodon_{account}"}


def test_facebook_outlasts_a_retired_metric_and_leaks_no_token(desk, sandbox, stook):
    graph = sandbox.facebook
    del graph.metrics["post_clicks"]
    graph.expires_in = 86400
    for minutes in range(120):
        graph.post("dailysheaf", "Other news", at=sandbox.x.now - timedelta(minutes=minutes))
    desk.config["facebook"] |= {"pages": ["gone", "dailysheaf"], "page_limit": 200}
    assert len(desk.run("facebook")) == 1
    assert desk.warnings == {"metric_retired", "login_expiring"}
    (post,), (insights,) = desk.events("facebook_dailysheaf"), desk.events("facebook_insights")
    assert (post["fb_raw_link"], post["fb_page_likes"]) == (desk.lead.url, 48_211)
    assert (insights["post_media_view"], "post_clicks" in insights) == (5120, False)
    graph.temp_token_is_valid = False
    assert (len(desk.run("facebook")), len(desk.events("facebook_dailysheaf"))) == (1, 1)
    (kept,) = (stook.home / "tokens").iterdir()
    assert kept.stat().st_mode & 0o777 == 0o600
    for path in stook.home.rglob("*"):
        if path.is_file() and path != kept:
            data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            assert b"EAASandbox" not in data, path
            assert facebook.CREDENTIALS["app_secret"].encode() not in data, path


def test_a_long_rate_limit_is_left_to_the_next_pass(desk, sandbox):
    sandbox.facebook.throttled = 1
    (failure,) = desk.run("facebook,twitter")
    assert ("Waiting until" in failure, len(desk.events())) == (True, 2)
    assert (desk.run("facebook"), len(desk.events())) == ([], 4)


def test_a_feed_is_asked_conditionally_and_its_articles_extracted(desk, sandbox):
    desk.config["rssfeeds"] = {"bad": desk.lead.url, "wire": f"{desk.site.url}/feed.xml"}
    assert "neither RSS nor Atom" in desk.run("rssfeeds")[0]
    article = desk.answer()["article"]["wire"]
    assert "four chicks" in article["extracted_content"]
    assert article["extracted_urls"] == [f"{desk.site.url}/meadows"]
    assert article["extracted_imgs"] == [f"{desk.site.url}/photo.jpg"]
    assert article["raw_timestamp"] == int(desk.lead.published.timestamp())
    del desk.config["rssfeeds"]["bad"]
    sandbox.requests.clear()
    assert (desk.run("rssfeeds"), [request.status for request in sandbox.requests]) == ([], [304])


def test_repeated_polls_hold_one_copy_of_their_start(desk):
    assert desk.run("rssfeeds") == desk.run("rssfeeds") == []
    desk.config["global"]["bucket"] = 5
    assert desk.run("rssfeeds") == []
    first, second, third = find_collection(desk.settings, "links")[0].runs.values()
    assert (first.start is second.start, third.start.options.links.bucket) == (True, 5)


def test_an_article_keeps_the_link_of_its_feed(desk):
    desk.config["rssfeeds"]["wire"]["full_text"] = False
    assert desk.run("rssfeeds,facebook") == []
    link = desk.answer()["article"]["wire"]["rss_raw_link"]
    assert link == f"{desk.lead.url}?utm_source=rss&utm_medium=feed"


def test_an_article_that_failed_is_fetched_after_it_has_left_the_feed(desk, sandbox):
    desk.config["rssfeeds"]["wire"]["full_text"] = False
    sandbox.fail("owls-return", 503, times=1)
    start = load_config(desk.config).chosen("rssfeeds")[0]
    run_here(desk.settings, start, Control(), fetches_links=False)
    desk.site.put("/feed.xml", '<rss version="2.0"><channel></channel></rss>', "text/xml")
    assert desk.run("rssfeeds") == []
    assert "four chicks" in desk.answer()["article"]["wire"]["extracted_content"]


def test_a_promo_page_is_measured_and_a_failure_is_a_gap(desk, sandbox, chromium):
    assert desk.run("promopages") == []
    picture, headline = sorted(desk.events(), key=lambda fields: fields["pp_pos_y"])
    assert (picture["pp_img_area"], picture["pp_headline"], picture["pp_pos_x"]) == (60_000, "", 40)
    assert (headline["pp_font_size"], headline["pp_headline"]) == (33, desk.lead.title)
    assert len(desk.answer(desk.site.stories[1].url)["events"]) == 1  # which a script added
    desk.site.put("/", "Down", status=503)
    assert desk.run("promopages") == ["links-promopages: home: HTTP 503"]
    timeline = story_timeline(desk.settings, "links", desk.lead.url)
    assert [change.kind for change in timeline.changes] == ["gap"]
    assert [gap.cause for gap in find_collection(desk.settings, "links")[0].gaps()] == [
        "page_failed"
    ]


def test_the_browser_reaches_no_private_address(desk, private, chromium):
    url, asked = private
    desk.site.put(
        "/",
        f'<a href="{desk.lead.url}">Owls</a><img src="{desk.site.redirect("/in", url)}">'
        f'<link rel="preconnect" href="{url}"><link rel="prefetch" href="{url}">'
        f'<iframe src="{url}"></iframe><script>fetch("{url}"); navigator.sendBeacon("{url}");'
        f'new WebSocket("{url.replace("http", "ws")}")</script>',
    )
    assert (desk.run("promopages"), len(desk.events()), asked) == ([], 1, [])
    assert "part_host_refused" in desk.warnings


@pytest.mark.parametrize(("limit", "value"), [("MAX_REQUESTS", 3), ("MAX_PAGE_BYTES", 5000)])
def test_a_page_that_asks_for_too_much_gets_a_warning(desk, chromium, monkeypatch, limit, value):
    monkeypatch.setattr(browser, limit, value)
    script = desk.site.put("/part.js", " " * 4000, "text/javascript")
    loader = f'async function f() {{ for (const n of "123456") await fetch("{script}?" + n) }}; f()'
    desk.site.put("/", f'<a href="{desk.lead.url}">Owls</a><script>{loader}</script>')
    assert (desk.run("promopages"), len(desk.events())) == ([], 1)
    assert "part_too_much" in desk.warnings


def test_a_page_that_never_renders_is_a_gap(desk, chromium, monkeypatch):
    monkeypatch.setattr(browser, "PAGE_SECONDS", 2)
    desk.site.put("/", "<script>while (true);</script>")
    assert desk.run("promopages") == ["links-promopages: home: not rendered in 2 s"]
    assert len(find_collection(desk.settings, "links")[0].gaps()) == 1
