"""A made-up conversation about owls, across two servers."""

from datetime import timedelta

from stook_sandbox.mastodon.model import Status
from stook_sandbox.mastodon.network import Fediverse


def populate(network: Fediverse) -> list[Status]:
    """The first post is the conversation's root."""
    home, other = network.home, network.add_instance()
    times = (network.now - timedelta(minutes=minutes) for minutes in range(60, 0, -7))
    root = home.post("night_watch", "Who else hears #owls by the river?", at=next(times))
    reply = other.post("barn_keeper", "Two tawny #owls, nightly.", reply_to=root, at=next(times))
    answer = home.post("night_watch", "@barn_keeper Thanks!", reply_to=reply, at=next(times))
    return [
        root,
        reply,
        answer,
        other.post("field_notes", "None on my side.", reply_to=root, at=next(times)),
        home.post("night_watch", boost=reply, at=next(times)),
        other.post("field_notes", "A guide to #owls https://example.org/owls", at=next(times)),
        home.post("night_watch", "Where the #owls nest", visibility="private", at=next(times)),
    ]
