"""The pages, in Chromium."""

import csv
import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from stook_services.web.guard import DEFAULT_PORT
from tests.console.tools import MARKUP, Console
from tests.links.conftest import Desk
from tests.operations.tools import completed, files_with, is_capturing
from tests.posts import at
from tests.support import eventually

expect.set_options(timeout=20_000)
UNNAMED = """() => [...document.querySelectorAll('input:not([type=hidden]), select, textarea')]
    .filter(field => !field.labels.length).length"""


def tile(page, name):
    return page.locator(".tile", has=page.get_by_text(name, exact=True)).locator("strong")


def crawl(page, console):
    """Visit one page of each kind that links lead to, on a narrow screen."""
    page.set_viewport_size({"width": 360, "height": 700})
    problems, seen, waiting = [], set(), [f"{console.url}/"]
    page.on("request", lambda sent: sent.url.startswith(console.url) or problems.append(sent.url))
    page.on("console", lambda said: said.type == "error" and problems.append(said.text))
    while waiting:
        path = urlsplit(url := waiting.pop()).path
        kind = re.sub(r"/collections/[^/]+", "/collections/*", path)
        kind += " with stories" * path.endswith("/links")
        if not (kind in seen or re.match("/api|/metrics", path)):
            seen.add(kind)
            assert page.goto(url).status == 200, url
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, url
            assert (page.locator("h1").count(), page.evaluate(UNNAMED)) == (1, 0), url
            links = page.evaluate("[...document.links].map(a => a.href).filter(a => a.split)")
            # The other collections lack posts of some kinds.
            wanted = r"(?!/collections/.)|/collections/(air|links$|links/stor)"
            waiting += (to for to in links if re.match(f"{re.escape(console.url)}({wanted})", to))
    assert not problems
    return seen


def test_every_page_is_reached_fits_a_phone_and_loads_nothing_from_elsewhere(page, shown):
    assert shown.stook.demo.rstrip().endswith(
        f"serve\n  Then open http://127.0.0.1:{DEFAULT_PORT}/"
    )
    within = ["posts", "record", "conversations", "conversation", "brands", "stories", "story"]
    within += [f"ledger/{part}" for part in ("seeds", "runs", "warcs", "gaps")]
    assert crawl(page, shown) == {
        *("/", "/harvests", "/harvests/new", "/collections", "/fans", "/fans/default"),
        "/fans/dailysheaf",
        *("/collections/*", "/collections/* with stories"),
        *(f"/collections/*/{name}" for name in within),
    }


def test_home_tells_what_needs_attention(page, shown):
    page.goto(shown.url)
    expect(tile(page, "Open gaps")).to_have_text("1")
    expect(tile(page, "Seeds to check")).to_have_text("2")
    expect(tile(page, "Last success")).to_contain_text("ago")
    expect(tile(page, "Disk left")).to_contain_text(re.compile("day|years"))
    expect(page.get_by_role("row", name="herons")).to_contain_text("silent")
    expect(page.get_by_role("row", name="oldname")).to_contain_text("renamed to newname")


def test_the_chart_shades_the_gap_and_its_bars_lead_to_their_posts(page, shown):
    page.goto(f"{shown.url}/collections/air")
    titles = page.locator("rect.bar title").all_text_contents()
    assert sum(int(title.split()[0]) for title in titles) == 37
    gap, bars = page.locator("rect.gap").bounding_box(), page.locator("rect.bar")
    before, after = bars.nth(1).bounding_box(), bars.nth(2).bounding_box()
    assert before["x"] < gap["x"] < gap["x"] + gap["width"] < after["x"]
    bars.first.click()
    expect(page.locator("article")).to_have_count(5)


def test_the_keyboard_leads_from_a_search_to_a_conversation_and_its_record(page, shown):
    def go_to(name):
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.name || document.activeElement.text") == name:
                return
        pytest.fail(f"Tab does not reach {name}")

    def follow(name, typed=""):
        go_to(name)
        page.keyboard.type(typed)
        with page.expect_navigation():
            page.keyboard.press("Enter")

    page.goto(f"{shown.url}/collections/air")
    follow("q", "tracing")
    follow("Conversation")
    turns = page.locator(".tree li")
    assert [turn.locator(".who").inner_text() for turn in turns.all()] == [
        *("@ann", "@acme", "@ann", "@bob", "@cat")
    ]
    lefts = [turn.locator("article").bounding_box()["x"] for turn in turns.all()]
    assert lefts[0] < lefts[1] and len(set(lefts[1:])) == 1
    expect(page.locator("aside")).to_contain_text("Time to first brand response00:07:00")
    follow("WARC record")
    expect(page.locator("pre")).to_contain_text(f'"id_str": "{at(420)}"')


def test_a_post_and_a_search_stay_text(page, shown):
    for path in ("posts?q=script", f"conversation?id={at(500)}", f"record?id={at(500)}"):
        page.goto(f"{shown.url}/collections/air/{path}")
        expect(page.get_by_text(MARKUP, exact=True)).to_be_visible()
        assert page.locator("main script, main img").count() == 0 and page.title() != "ran"
    page.goto(f"{shown.url}/collections/air/posts")
    page.get_by_label("Words").fill(f'">{MARKUP} zebra')
    page.get_by_role("button", name="Search").click()
    expect(page.get_by_text("No posts match.")).to_be_visible()
    expect(page.get_by_label("Words")).to_have_value(f'">{MARKUP} zebra')


def test_an_export_downloads(page, shown):
    page.goto(f"{shown.url}/collections/air")
    page.get_by_role("form", name="Export").get_by_label("To", exact=True).fill("2019-03-01T01:00")
    with page.expect_download() as started:
        page.get_by_role("button", name="Download").click()
    assert started.value.suggested_filename == "air.csv"
    with started.value.path().open(encoding="utf-8-sig", newline="") as file:
        assert len(list(csv.DictReader(file))) == 5


def test_superfans_by_topic(page, shown):
    page.goto(f"{shown.url}/fans/default")
    page.locator(".ranking").get_by_role("link", name="#night").click()
    wanted = shown.stook.lines("fans", "recommend", "--hashtag=night", "--json")
    handles = [f"@{fan['screen_name']}" for fan in wanted]
    expect(page.locator("td strong")).to_have_text(handles)
    assert handles == ["@Giant", "@ada"]


def test_on_a_phone_a_tap_on_a_topic_shows_its_fans(page, shown):
    page.set_viewport_size({"width": 390, "height": 500})
    page.goto(f"{shown.url}/fans/dailysheaf")
    for name, first in (("#council", "@demo_clerk"), ("Loyalty", "@demo_miller")):
        with page.expect_navigation():
            page.get_by_role("link", name=name).click()
        expect(page.locator("td strong").first).to_have_text(first)
        expect(page.locator("td strong").first).to_be_in_viewport()


def test_the_demo_reads_plainly_on_a_phone(page, shown):
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto(shown.url)
    row = page.locator("tr", has=page.get_by_role("link", name="demo", exact=True))
    expect(row.locator("[data-name='Conversations with a reply']")).to_have_text("6")
    eventually(lambda: shown.api("/collections/demo/brands")["brands"])
    page.goto(f"{shown.url}/collections/demo/brands")
    expect(page.locator(".tick:visible")).to_have_text(["1 min", "10 min", "1 h"])
    page.goto(f"{shown.url}/collections/demo/conversations?order=largest")
    page.get_by_role("link", name="Read 10 posts").click()
    page.get_by_role("link", name="The reply by @acmeairhelp").click()
    expect(page.locator("li:target")).to_contain_text("What is the number on the bag tag?")
    page.goto(f"{shown.url}/collections/links/stories?q=zebra")
    page.get_by_role("link", name="see all stories").click()
    page.get_by_role("link", name="Owls return").click()
    figures = page.locator("td[data-name=Event]").last
    expect(figures).to_contain_text("views: 5,120, viewers: 4,033, clicks: 311, link clicks: 260")
    expect(figures).to_have_css("text-align", "left")
    expect(page.get_by_text("Position on the home page")).to_have_count(0)


def test_a_story_shows_its_sources_and_its_place_on_the_home_page(page, sandbox, stook):
    desk = Desk(stook, sandbox)
    desk.save()
    said = stook("links", "run", "-c", "particle.yml").stderr
    assert "following links: completed success" in said and not re.search("[0-9a-f]{32}", said)
    console = Console(stook)
    page.goto(f"{console.url}/collections/links/stories?q=owls")
    page.get_by_role("link", name="Owls return").click()
    highest = min(event["pp_pos_y"] for event in desk.events("home"))
    (place,) = console.api("/collections/links/story", url=desk.lead.url)["positions"]["home"]
    assert place["pixels_down"] == round(highest)
    expect(page.get_by_role("row", name="published")).to_contain_text("wire")
    expect(page.get_by_role("row", name="twitter_desk")).to_have_count(2)
    expect(page.locator(".series circle")).to_have_count(1)


def test_harvests_are_started_scheduled_and_stopped_from_the_form(page, sandbox, stook):
    sandbox.x.generate(12, text="herons")
    token = stook.env["TWITTER_BEARER_TOKEN"]
    console = Console(stook, "serve")
    eventually(lambda: "serving" in console.process.log.read_text())
    page.goto(console.url)
    expect(page.get_by_text("There are no collections yet.")).to_be_visible()

    def submit(kind, **fields):
        page.goto(f"{console.url}/harvests/new")
        page.get_by_label("Type").select_option(kind)
        page.locator("summary").click()
        for name, text in fields.items():
            page.locator(f"[name={name}]").fill(text)
        with page.expect_navigation():
            page.get_by_role("button", name="Start").click()
        assert token not in page.content()

    submit("twitter_search", seeds="herons", every="often", bearer_token=token)
    expect(page.get_by_role("alert")).to_contain_text("'often' is not an interval")
    expect(page.get_by_label("Seeds")).to_have_value("herons")
    submit("twitter_search", seeds="herons", every="1h", id="a/b & c", bearer_token=token)
    expect(page.get_by_role("status")).to_have_text("Scheduled a/b & c: every 1h.")
    submit("twitter_filter_stream", seeds='{"rule": "owls"}', id="owls")
    assert completed(stook, "a/b & c") == 12
    for path in ("/", "/harvests", "/api/schedules", "/api/harvests", "/api/overview", "/metrics"):
        assert token not in console.ask(path).text

    is_capturing(sandbox, stook)
    eventually(lambda: console.found("default", "owls"))  # while its WARC is still open
    page.goto(console.url)
    expect(tile(page, "Running")).to_have_text("1")
    page.get_by_role("button", name="Stop owls").click()
    posts = completed(stook)
    page.get_by_role("button", name="Remove the schedule of a/b & c").click()
    expect(page.get_by_text("Nothing is scheduled.")).to_be_visible()
    console.indexed("default", posts + 12)
    eventually(lambda: not files_with(stook.home, token))


def test_a_password_is_asked_for_and_another_site_cannot_write(browser, stook):
    console = Console(stook, STOOK_WEB_PASSWORD="correct horse")
    assert console.ask("/").status_code == 401 and console.ask("/healthz").text == "ok\n"
    page = browser.new_page(http_credentials={"username": "any", "password": "correct horse"})
    assert page.goto(console.url).status == 200
    # The same server under its other name is another site to the browser.
    other = console.url.replace("127.0.0.1", "localhost")
    form = f'<form method="post" action="{console.url}/harvests/stop?id=a"><button>Go'
    page.route(f"{other}/", lambda route: route.fulfill(body=form, content_type="text/html"))
    page.goto(f"{other}/")
    with page.expect_navigation() as navigation:
        page.get_by_role("button").click()
    assert navigation.value.status == 403
    page.close()
