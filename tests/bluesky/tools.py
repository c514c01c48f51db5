"""Reads what a harvest left, with warcio alone."""

import json

from tests.harvest.tools import records

ANONYMOUS = {"BLUESKY_IDENTIFIER": "", "BLUESKY_PASSWORD": ""}


def message(kind, *tokens, **options):
    seeds = [{"token": token} for token in tokens]
    return {"type": f"bluesky_{kind}", "seeds": seeds, "options": options}


def uris(folder):
    """Of every post view in the responses."""
    found = set()

    def note(value):
        if "record" in value and "indexedAt" in value:
            found.add(value["uri"])
        return value

    for record, body in records(folder):
        if record.rec_type == "response" and body.startswith(b"{"):
            json.loads(body, object_hook=note)
    return found


def events(folder):
    """(operation or kind, URI or DID) for each frame, in order and with any repeats."""
    found = []
    for record, body in records(folder):
        for line in body.splitlines() if record.rec_type == "resource" else ():
            event = json.loads(line)
            event = event.get("payload") or event | event.get("commit", {})
            if "operation" in event:
                uri = f"at://{event['did']}/{event['collection']}/{event['rkey']}"
                found.append((event["operation"], uri))
            else:
                found.append(("account" if "account" in event else "identity", event["did"]))
    return found
