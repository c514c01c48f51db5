"""Social Feed Manager's columns for API v2, which are those of twarc-csv 0.7.1."""

import json
from collections.abc import Sequence
from typing import Any

import msgspec

from stook_analysis.export.columns import Cells, Column
from stook_analysis.export.flatten import Json, flattened, references
from stook_archive.formats import x, x_v2
from stook_archive.reading import Content
from stook_archive.reading.values import TOO_DEEP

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
_COUNTS = int, str, float
_NOTHING: Json = {}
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


def fields_of(content: Content) -> Json:
    """Under the columns' names. Empty if it is no v2 post, or has a field of unheard-of shape."""
    if content.format != x_v2.NAME:
        return _NOTHING
    try:
        return _fields_of(content)
    except (AttributeError, KeyError, TypeError, ValueError, msgspec.DecodeError, RecursionError):
        return _NOTHING


def cells(posts: list[Json]) -> list[list[Any]]:
    """Each column of what `fields_of` gave."""
    found: dict[int, list[Any]] = {}
    _fill(found, posts, _TREE)
    return [found.get(place) or [None] * len(posts) for place in range(len(COLUMNS))]


def _fields_of(content: Content) -> Json:
    post = flattened(content, brief=True)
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
    return post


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


def _fill(found: dict[int, list[Any]], objects: list[Json], tree: Json) -> None:
    present = set[str]().union(*objects)
    for name in filter(present.__contains__, tree):
        values, branch = [each.get(name) for each in objects], tree[name]
        if type(branch) is dict:
            _fill(found, [each if type(each) is dict else _NOTHING for each in values], branch)
            continue
        place, wanted = branch
        values = _as(wanted, values)
        # Some fields have two names.
        found[place] = filled_from(values, found[place]) if place in found else values


def filled_from(column: Cells, other: Cells) -> list[Any]:
    return [spare if cell is None else cell for cell, spare in zip(column, other, strict=True)]


def _as(wanted: type, values: list[Any]) -> list[Any]:
    if wanted is int:
        return [x.count(value) if type(value) in _COUNTS else None for value in values]
    if wanted is bool:
        return [value if type(value) is bool else None for value in values]
    texts = [value if type(value) is str or value is None else _dumps(value) for value in values]
    whole = "".join(filter(None, texts))
    return [text and one_line(text) for text in texts] if "\n" in whole or "\r" in whole else texts


def _dumps(value: Any) -> str:
    """As `json.dumps` spells it, which is slow to start."""
    try:
        compact = _encode(value)
        if compact.isascii() and 0x7F not in compact:
            return msgspec.json.format(compact, indent=0).decode()
        return json.dumps(value)
    except RecursionError:
        return TOO_DEEP


def one_line(text: str) -> str:
    return text.replace("\r", "").replace("\n", r"\n")


def listed(values: Sequence[object]) -> str | None:
    return _dumps(values) if values else None
