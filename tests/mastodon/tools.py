import json

from tests.harvest.tools import records


def message(kind, *tokens, **options):
    return {"type": f"mastodon_{kind}", "seeds": [{"token": t} for t in tokens], "options": options}


def owls(server, **more):
    return {"instance": server.url, "tag": "owls", **more}


def login(server):
    return {"MASTODON_INSTANCE": server.url, "MASTODON_ACCESS_TOKEN": server.token}


def uris(statuses):
    return sorted(status.uri for status in statuses)


def values(folder):
    """Each JSON value in the WARCs' successful responses, read with warcio alone."""
    for record, body in records(folder):
        if record.rec_type == "response" and record.http_headers.get_statuscode() == "200":
            yield from map(json.loads, body.splitlines())


def collected(folder):
    """The URIs of the top-level statuses, repeats included."""
    found = []
    for value in values(folder):
        if isinstance(value, dict):
            value = value.get("ancestors", []) + value.get(
                "descendants", [value.get("payload", value)]
            )
        found += [one["uri"] for one in value if isinstance(one, dict) and "visibility" in one]
    return sorted(found)


def everything_written(folder):
    """The collection's files, and its records with their bodies decoded."""
    parts = [path.read_bytes() for path in folder.rglob("*") if path.is_file()]
    for record, body in records(folder):
        parts += [str(record.rec_headers).encode(), str(record.http_headers).encode(), body]
    return b"".join(parts)


def status(server, number, local_id, reply_to=None, **fields):
    """Post `number` of a third server, as `server` shows it."""
    account = {"id": "7", "acct": "ann@far.example", "url": "https://far.example/@ann"}
    return {
        "id": str(local_id),
        "uri": f"https://far.example/users/ann/statuses/{number}",
        "created_at": f"2026-03-01T10:{number // 60:02}:{number % 60:02}.000Z",
        "in_reply_to_id": reply_to and str(reply_to),
        "account": account,
        "content": f"<p>post {number}</p>",
        "tags": [{"name": "owls", "url": f"https://{server}/tags/owls"}] if server else [],
    } | fields


def saved(path, *items):
    path.write_text("".join(json.dumps(item) + "\n" for item in items))
    return path
