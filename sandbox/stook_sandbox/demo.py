"""A day in the life of a fictional airline, for the demo."""

from datetime import timedelta
from typing import NamedTuple

from stook_sandbox.sandbox import Sandbox

_BRAND_IDS = {"AcmeAir": "1000000101", "AcmeAirHelp": "1000000102"}

BRANDS = [f"{handle},{user_id}" for handle, user_id in _BRAND_IDS.items()]
QUERY = "@AcmeAir OR @AcmeAirHelp OR from:AcmeAir OR from:AcmeAirHelp OR #AcmeAir"


class _Said(NamedTuple):
    minutes: int  # after its thread began
    author: str
    text: str
    parent: int | None = None  # the place in the thread of the post that it answers
    deleted: bool = False
    media: tuple[str, ...] = ()
    lang: str = "en"


_LOST_CELLO = [
    _Said(0, "demo_cellist", "@AcmeAir I have landed in Lisbon and my cello has not. Flight 212."),
    _Said(7, "AcmeAirHelp", "@demo_cellist We are sorry. What is the number on the bag tag?", 0),
    _Said(11, "demo_cellist", "@AcmeAirHelp AC482913. The concert is at eight tonight!", 1),
    _Said(15, "demo_quartet", "@demo_cellist @AcmeAir Without it we are a trio. Please hurry.", 0),
    _Said(24, "AcmeAirHelp", "@demo_cellist Found it in Porto. It is on the next flight south.", 2),
    _Said(26, "AcmeAirHelp", "@demo_quartet A courier will take it straight to the hall.", 3),
    _Said(31, "demo_cellist", "@AcmeAirHelp Will it be there by six? It needs tuning.", 4),
    _Said(38, "AcmeAirHelp", "@demo_cellist By 17:15. Track it: https://acmeair.example/bags", 6),
    _Said(
        290,
        "demo_cellist",
        "@AcmeAirHelp Here it is, without a scratch. Thank you! 🎻",
        7,
        media=("https://media.acmeair.example/cello.jpg",),
    ),
    _Said(296, "AcmeAirHelp", "@demo_cellist Wonderful. Have a fine concert.", 8),
]
_NEW_ROUTE = [
    _Said(0, "AcmeAir", "From May we fly daily to Tromsø. https://acmeair.example/north #AcmeAir"),
    _Said(9, "demo_skier", "@AcmeAir Do skis count as a checked bag?", 0),
    _Said(14, "demo_birder", "@AcmeAir Just in time for the puffins. Booked!", 0),
    _Said(21, "AcmeAirHelp", "@demo_skier One pair of skis & boots flies free on this route.", 1),
    _Said(33, "demo_skier", "@AcmeAirHelp Perfect, thanks.", 3),
    _Said(58, "demo_commuter", "@AcmeAir Lovely. Now make the 07:05 leave at 07:05.", 0),
]
_MISSING_ROOT = [
    _Said(0, "demo_hasty", "@AcmeAir You charged my card twice!", deleted=True),
    _Said(12, "AcmeAirHelp", "@demo_hasty Please delete that post: it shows your booking code.", 0),
    _Said(16, "demo_hasty", "@AcmeAirHelp Deleted. What about the second charge?", 1),
    _Said(41, "AcmeAirHelp", "@demo_hasty It is refunded, and will show within three days.", 2),
]
_UNANSWERED = [
    _Said(0, "demo_stranded", "@AcmeAir Flight 88 is cancelled and the desk is empty. What now?"),
    _Said(95, "demo_stranded", "@AcmeAir @AcmeAirHelp Still here. Is anyone reading this?", 0),
    _Said(110, "demo_commuter", "@demo_stranded @AcmeAir Same flight. Try the desk at gate 4.", 1),
]
_LONG_POST = [
    _Said(
        0,
        "demo_reviewer",
        "Twelve flights with @AcmeAir this year, so here is my report. The crews are kind, the "
        "seats are honest about their size, and the coffee is best treated as a warning. Nine "
        "flights left on time. Two were late for weather, which I forgive, and one for a missing "
        "sandwich trolley, which I do not. The app forgets me weekly. Even so I would book again, "
        "because when something goes wrong a person answers. Every flight is scored at "
        "https://reviews.example/acmeair #travel",
    ),
    _Said(47, "AcmeAir", "@demo_reviewer Fair on every count. New coffee arrives in spring.", 0),
]
_IN_SPANISH = [
    _Said(0, "demo_viajera", "@AcmeAirHelp ¿Puedo llevar a mi gato en cabina?", lang="es"),
    _Said(18, "AcmeAirHelp", "@demo_viajera Sí, hasta 8 kg con su transportín.", 0, lang="es"),
]
_ALONE = [
    _Said(0, "demo_spotter", "The new #AcmeAir livery looks splendid in the evening light."),
    _Said(40, "AcmeAir", "Fog may delay the first departures tomorrow. Check before you set out."),
    _Said(75, "demo_napper", "Slept from take-off to landing. Five stars, @AcmeAir."),
]
# Each thread, and how many hours ago it began.
_THREADS = [
    (_NEW_ROUTE, 22),
    (_MISSING_ROOT, 18),
    (_LONG_POST, 14),
    (_IN_SPANISH, 11),
    (_LOST_CELLO, 8),
    (_UNANSWERED, 5),
    (_ALONE, 2),
]


def populate(sandbox: Sandbox) -> list[str]:
    """Add the airline's posts, and return the ids of those that `QUERY` finds."""
    x, now = sandbox.x, sandbox.x.now
    for handle, user_id in _BRAND_IDS.items():
        x.add_user(handle, user_id)
    kept = []
    for thread, hours_ago in _THREADS:
        ids: list[str] = []
        for said in thread:
            at = now - timedelta(hours=hours_ago) + timedelta(minutes=said.minutes)
            parent = None if said.parent is None else ids[said.parent]
            ids.append(x.post(said.author, said.text, parent, at, media=said.media, lang=said.lang))
        for said, post_id in zip(thread, ids, strict=True):
            if said.deleted:
                x.delete(post_id)
            else:
                kept.append(post_id)
    return kept
