"""A morning at a fictional newspaper, for the demo."""

from datetime import timedelta
from typing import NamedTuple

from stook_sandbox.news import Site, Story
from stook_sandbox.sandbox import Sandbox
from stook_sandbox.web import Json
from stook_sandbox.x.lists import OWNER

_OWLS = """Barn owls are nesting in the old mill for the first time in forty years.
A volunteer counted four chicks on Sunday, in a box that the village school built last spring.
The trust credits the <a href="/meadows">restored meadows</a>, where voles have doubled."""
_BRIDGE = """The footbridge opens again on Friday, three weeks early.
Engineers replaced all of its oak planks, and two of the piers that the winter flood had cracked."""
_BUDGET = """The parish council passed its budget without a debate.
Spending on hedges rises by two percent, and the clock will at last be wound by a motor."""


class Newsroom(NamedTuple):
    config: Json  # as particle.yml has it
    site: Site
    shortener: Site
    lead: Story


def populate(sandbox: Sandbox) -> Newsroom:
    """Three stories. Every source links to the lead by another URL, and none to the budget."""
    site, short, x = sandbox.sites.add(), sandbox.sites.add(), sandbox.x
    began = x.now - timedelta(hours=3)
    at = [began + timedelta(minutes=minutes) for minutes in (0, 4, 19, 47, 95)]
    lead = site.publish("/news/owls-return.html", "Owls return to the old mill", _OWLS, at[0])
    bridge = site.publish("/news/footbridge.html", "Footbridge to reopen early", _BRIDGE, at[1])
    site.publish("/news/parish-budget.html", "Parish budget passes", _BUDGET, at[2])
    short_link = short.redirect("/owl", short.refresh("/wait", f"{lead.url}?smid=tw-share"))
    amp = lead.url.replace(".html", ".amp.html")
    x.add_user(OWNER)
    x.post("DailySheaf", f"After forty years, the #owls are back. {short_link}", at=at[1])
    x.post("DailySheaf", f"Good news for walkers. {bridge.url}", at=at[3])
    x.post("sheaf_nature", f"My story for @DailySheaf, with four chicks: {amp}", at=at[4])
    sandbox.facebook.post("dailysheaf", "Meet our new neighbours.", f"{lead.url}?fbclid=Iw1", at[2])
    desk = {"owner": OWNER, "screen_names": ["DailySheaf", "sheaf_nature"]}
    config = {
        "global": {
            "bucket": 10,
            "newsroom_timezone": "Europe/London",
            "content_regexes": [r"/news/[\w-]+\.html"],
            "short_regexes": [short.url.removeprefix("https://") + r"/\w+"],
        },
        "twitter": {**x.credentials, "lists": {"desk": desk}},
        "facebook": {
            **sandbox.facebook.credentials,
            "pages": ["dailysheaf"],
            "insights_pages": ["dailysheaf"],
        },
        "rssfeeds": {"wire": {"feed_url": f"{site.url}/feed.xml", "full_text": True}},
        "promopages": {"home": site.front_page(lead, bridge)},
    }
    return Newsroom(config, site, short, lead)
