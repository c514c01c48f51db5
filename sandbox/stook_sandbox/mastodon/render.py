"""Accounts and posts as one server shows them."""

import html
import re
from datetime import datetime
from typing import TYPE_CHECKING

from stook_sandbox.mastodon.model import OPEN, Account, Status
from stook_sandbox.web import Json

if TYPE_CHECKING:
    from stook_sandbox.mastodon.instance import Instance

_PIECES = re.compile(r"(https?://\S+|(?<![\w/])[#@]\w+)")
_SHOWN_OF_A_URL = 30


def escape(text: str) -> str:
    """As Rails spells it."""
    return html.escape(text).replace("&#x27;", "&#39;")


def timestamp(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def mention_json(server: "Instance", account: Account) -> Json:
    return {
        "id": server.account_id(account),
        "username": account.name,
        "url": account.url,
        "acct": account.name if account.home is server else account.handle,
    }


def account_json(server: "Instance", account: Account) -> Json:
    named = mention_json(server, account)
    cache = "" if account.home is server else "/cache"
    avatar = f"{server.url}/system{cache}/accounts/avatars/{named['id']}/original/avatar.png"
    header = f"{server.url}/headers/original/missing.png"
    shown: Json = named | {
        "display_name": account.name.replace("_", " ").title(),
        "locked": False,
        "bot": False,
        "discoverable": True,
        "indexable": False,
        "group": False,
        "created_at": "2022-11-07T00:00:00.000Z",
        "note": f"<p>The simulated account of {escape(account.name)}.</p>",
        "uri": account.uri,
        "avatar": avatar,
        "avatar_static": avatar,
        "header": header,
        "header_static": header,
        "followers_count": account.followers or 100 + len(account.name),
        "following_count": 50,
        "statuses_count": 0,
        "last_status_at": None,
        "emojis": [],
        "fields": [],
    }
    if account.suspended:
        shown["suspended"] = True
    if account.moved_to:
        shown["moved"] = account_json(server, account.moved_to)
    return shown


def status_json(server: "Instance", status: Status, logged_in: bool = False) -> Json:
    parent = status.parent if status.parent in server.ids else None
    replies = (one for one in status.replies if one in server.ids and one.visibility in OPEN)
    return {
        "id": server.ids[status],
        "created_at": timestamp(status.created_at),
        "in_reply_to_id": server.ids[parent] if parent else None,
        "in_reply_to_account_id": server.account_id(parent.author) if parent else None,
        "sensitive": bool(status.warning),
        "spoiler_text": status.warning,
        "visibility": status.visibility,
        "language": None if status.boosted else "en",
        "uri": status.uri,
        "url": status.url,
        "replies_count": sum(1 for _ in replies),
        "reblogs_count": sum(boost in server.ids for boost in status.boosts),
        "favourites_count": len(status.text) % 7,
        "quotes_count": 0,
        "edited_at": timestamp(status.edited_at) if status.edited_at else None,
        "content": _html(status),
        "reblog": _inner(server, status.boosted, logged_in),
        "account": account_json(server, status.author),
        "media_attachments": [_image(server, status, number) for number in range(status.images)],
        "mentions": [mention_json(server, account) for account in status.mentions],
        "tags": [{"name": tag, "url": f"{server.url}/tags/{tag}"} for tag in status.tags],
        "emojis": [],
        "quote": _quote(server, status.quoted, logged_in) if status.quoted else None,
        "card": None,
        "poll": None,
    }


def _inner(server: "Instance", status: Status | None, logged_in: bool) -> Json | None:
    is_shown = status is not None and server.shows(status, logged_in)
    return status_json(server, status, logged_in) if status and is_shown else None


def _quote(server: "Instance", quoted: Status, logged_in: bool) -> Json:
    shown = _inner(server, quoted, logged_in)
    return {"state": "accepted" if shown else "unauthorized", "quoted_status": shown}


def _image(server: "Instance", status: Status, number: int) -> Json:
    path = f"media_attachments/files/{status.id}/{number}.png"
    is_local = status.author.home is server
    return {
        "id": f"{server.ids[status]}{number}",
        "type": "image",
        "url": f"{server.url}/system/{'' if is_local else 'cache/'}{path}",
        "remote_url": None if is_local else f"{status.author.home.url}/system/{path}",
        "description": None,
    }


def _html(status: Status) -> str:
    paragraphs = (
        "".join(
            _link(status, piece) if index % 2 else escape(piece).replace("\n", "<br />")
            for index, piece in enumerate(_PIECES.split(paragraph))
        )
        for paragraph in status.text.split("\n\n")
    )
    return "".join(f"<p>{paragraph}</p>" for paragraph in paragraphs if paragraph)


def _link(status: Status, piece: str) -> str:
    name = piece[1:]
    if piece[0] == "#":
        href = f"{status.author.home.url}/tags/{name}"
        return f'<a href="{href}" class="mention hashtag" rel="tag">#<span>{name}</span></a>'
    if piece[0] == "@":
        if not (href := next((one.url for one in status.mentions if one.name == name), "")):
            return piece
        anchor = f'<a href="{href}" class="u-url mention">@<span>{name}</span></a>'
        return f'<span class="h-card" translate="no">{anchor}</span>'
    scheme, _, rest = piece.partition("://")
    shown, hidden = escape(rest[:_SHOWN_OF_A_URL]), escape(rest[_SHOWN_OF_A_URL:])
    return (
        f'<a href="{escape(piece)}" target="_blank" rel="nofollow noopener" translate="no">'
        f'<span class="invisible">{scheme}://</span>'
        f'<span class="{"ellipsis" if hidden else ""}">{shown}</span>'
        f'<span class="invisible">{hidden}</span></a>'
    )
