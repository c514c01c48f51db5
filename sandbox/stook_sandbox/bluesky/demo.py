"""What `stook sandbox` holds unless it is told otherwise."""

from datetime import timedelta

from stook_sandbox.bluesky.platform import Bluesky

ACCOUNT = "owls.test"


def populate(bluesky: Bluesky) -> None:
    bluesky.generate(30, author=ACCOUNT)
    exchange = [
        ("walker.test", f"@{ACCOUNT} what calls in the churchyard at dusk? #owls"),
        (ACCOUNT, "A shriek is a barn owl, and a hoot a tawny."),
        ("walker.test", "A shriek, then. Thank you!"),
    ]
    parent = None
    for minutes, (author, text) in enumerate(exchange, start=-30):
        at = bluesky.now + timedelta(minutes=minutes)
        rkey = None if parent else "3kchurchyard2"  # the example seeds name it
        parent = bluesky.post(author, text, reply_to=parent, at=at, rkey=rkey)
