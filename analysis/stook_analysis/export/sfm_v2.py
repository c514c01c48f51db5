"""Social Feed Manager's columns for API v2, which are those of twarc-csv 0.7.1."""

import json
from collections.abc import Sequence
from typing import Any

import msgspec

from stook_analysis.export.columns import Column
from stook_analysis.export.flatten import Json, flattened, references
from stook_archive.reading import Content

# Each name is a path into the flattened post. A kind holds for the names that follow it.
_TABLE = """
name: id conversation_id referenced_tweets.replied_to.id referenced_tweets.retweeted.id
  referenced_tweets.quoted.id author_id in_reply_to_user_id
text: in_reply_to_username  name: retweeted_user_id  text: retweeted_username
name: quoted_user_id  text: quoted_username  time: created_at  text: text  name: lang  text: source
count: public_metrics.impression_count public_metrics.reply_count public_metrics.retweet_count
  public_metrics.quote_count public_metrics.like_count
name: reply_settings edit_history_tweet_ids  count: edit_controls.edits_remaining
name: edit_controls.editable_until  flag: edit_controls.is_edit_eligible possibly_sensitive
name: withheld.scope  flag: withheld.copyright
name: withheld.country_codes entities.annotations entities.cashtags entities.hashtags
  entities.mentions entities.urls context_annotations attachments.media attachments.media_keys
count: attachments.poll.duration_minutes
name: attachments.poll.end_datetime attachments.poll.id attachments.poll.options
  attachments.poll.voting_status attachments.poll_ids author.id author.created_at
text: author.username author.name author.description
name: author.entities.description.cashtags author.entities.description.hashtags
  author.entities.description.mentions author.entities.description.urls author.entities.url.urls
  author.url
text: author.location  name: author.pinned_tweet_id author.profile_image_url  flag: author.protected
count: author.public_metrics.followers_count author.public_metrics.following_count
  author.public_metrics.listed_count author.public_metrics.tweet_count
flag: author.verified  name: author.verified_type author.withheld.scope
flag: author.withheld.copyright
name: author.withheld.country_codes geo.coordinates.coordinates geo.coordinates.type geo.country
  geo.country_code
text: geo.full_name  name: geo.geo.bbox geo.geo.type geo.id  text: geo.name
name: geo.place_id geo.place_type matching_rules __twarc.retrieved_at __twarc.url __twarc.version
"""
_INHERITED = ("entities", "attachments", "context_annotations", "public_metrics")
_USER_COLUMNS = {"replied_to": "in_reply_to", "retweeted": "retweeted", "quoted": "quoted"}
_MARKED = {"cashtags": ("$", "tag"), "hashtags": ("#", "tag"), "mentions": ("@", "username")}
_encode = msgspec.json.Encoder().encode


def _columns() -> tuple[Column, ...]:
    columns = []
    kind: Any = None
    for word in _TABLE.split():
        if word.endswith(":"):
            kind = word[:-1]
        else:
            columns.append(Column(word, kind))
    return tuple(columns)


def _tree() -> Json:
    """Nested as a post is, with each column's place and type as the leaves."""
    tree: Json = {}
    for place, (name, kind) in enumerate(COLUMNS):
        *path, last = name.split(".")
        branch = tree
        for step in path:
            branch = branch.setdefault(step, {})
        branch[last] = place, {"count": int, "flag": bool}.get(kind, str)
    tree["public_metrics"]["repost_count"] = tree["public_metrics"]["retweet_count"]
    counts = tree["author"]["public_metrics"]
    counts["post_count"] = counts["tweet_count"]
    tree["author"]["pinned_post_id"] = tree["author"]["pinned_tweet_id"]
    tree["edit_history_post_ids"] = tree["edit_history_tweet_ids"]
    return tree


COLUMNS = _columns()
_TREE = _tree()


def row(content: Content) -> list[Any]:
    """Of a v2 post. A field of an unheard-of shape raises AttributeError, KeyError or TypeError."""
    post = flattened(content)
    post["entities"] = _long_entities(post)
    linked = {reference["type"]: reference for reference in references(post)}
    for kind, other in linked.items():
        prefix = _USER_COLUMNS.get(kind)
        post.setdefault(f"{prefix}_user_id", other.get("author_id"))
        post[f"{prefix}_username"] = (other.get("author") or {}).get("username")
    if original := linked.get("retweeted"):
        post.update({name: original[name] for name in _INHERITED if name in original})
        post["entities"] = _long_entities(original) or post["entities"]
    post["referenced_tweets"] = linked
    post["text"] = content.text
    post["entities"] = _brief(post["entities"])
    if (author := post.get("author")) and author.get("entities"):
        post["author"] = author | _brief_profile(author["entities"])
    cells: list[Any] = [None] * len(COLUMNS)
    _fill(cells, post, _TREE)
    return cells


def _long_entities(post: Json) -> Json | None:
    note = post.get("note_tweet") or post.get("note_post")
    return (note and note.get("entities")) or post.get("entities")


def _brief(entities: Json | None) -> Json | None:
    if not entities:
        return None
    brief = dict(entities)
    for name, found in entities.items():
        if name in _MARKED:
            mark, field = _MARKED[name]
            brief[name] = [mark + one[field] for one in found]
        elif name == "urls":
            brief[name] = [_address(link) for link in found]
    return brief


def _address(link: Json) -> Any:
    shown = link.get("display_url") if "media_key" in link else link.get("expanded_url")
    return shown or link.get("url")


def _brief_profile(entities: Json) -> Json:
    home = _brief(entities.get("url"))
    profile = {"entities": {"url": home, "description": _brief(entities.get("description"))}}
    return profile | {"url": home["urls"][-1]} if home and home.get("urls") else profile


def _fill(cells: list[Any], fields: Json, tree: Json) -> None:
    for name, value in fields.items():
        if value is None or (branch := tree.get(name)) is None:
            continue
        if type(branch) is dict:
            if type(value) is dict:
                _fill(cells, value, branch)
            continue
        place, wanted = branch
        if type(value) is wanted:
            broken = wanted is str and ("\n" in value or "\r" in value)
            cells[place] = one_line(value) if broken else value
        elif wanted is str:
            cells[place] = _dumps(value)


def _dumps(value: Any) -> str:
    """As `json.dumps` spells it, which is slow to start."""
    compact = _encode(value)
    if compact.isascii() and b"\x7f" not in compact:
        return msgspec.json.format(compact, indent=0).decode()
    return json.dumps(value)


def one_line(text: str) -> str:
    return text.replace("\r", "").replace("\n", r"\n")


def listed(values: Sequence[object]) -> str | None:
    return _dumps(values) if values else None
