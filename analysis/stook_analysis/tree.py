"""Conversations as indented text, for people."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from stook_analysis.enrichments import UNAVAILABLE
from stook_analysis.threads import Conversation, Placeholder
from stook_archive.post import Post, User

_MAX_INDENT = 12  # forks; past it, a reply names its parent instead
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Terminal controls, direction overrides, line separators and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def conversation_tree(
    conversation: Conversation,
    text_of: Callable[[Post], str],
    fields: Mapping[str, Any] | None = None,
) -> str:
    """The text ends with an empty line. `text_of` never sees a placeholder."""
    size = len(conversation.posts)
    lines = [f"Conversation {conversation.id}, {size} post{'s' * (size != 1)}"]
    lines += _posts(conversation, text_of)
    lines += (
        f"  {name}: {field_text(value, conversation.posts)}"
        for name, value in (fields or {}).items()
    )
    return "".join(f"{_UNSAFE.sub(_escaped, line).rstrip()}\n" for line in lines) + "\n"


def replies_in(conversation: Conversation) -> dict[str | None, list[Post]]:
    """The replies to each post, oldest first."""
    known = {post.id for post in conversation.posts}
    replies: dict[str | None, list[Post]] = {}
    for post in conversation.posts:
        if post is not conversation.root:
            parent_id = post.parent_id if post.parent_id in known else conversation.id
            replies.setdefault(parent_id, []).append(post)
    return replies


def _posts(conversation: Conversation, text_of: Callable[[Post], str]) -> Iterator[str]:
    """Only a fork indents, so a long exchange reads straight down."""
    replies = replies_in(conversation)
    stack = [(conversation.root, "", "", "")]
    while stack:
        post, lead, margin, note = stack.pop()
        below = replies.pop(post.id, [])
        yield f"{lead}● {_heading(post)}{note}"
        if not isinstance(post, Placeholder):
            for line in text_of(post).expandtabs(4).splitlines():
                yield f"{margin}{'│' if below else ' '} {line}"
        if len(below) == 1:
            stack.append((below[0], margin, margin, ""))
        elif len(margin) >= 2 * _MAX_INDENT:
            stack += ((reply, margin, margin, f"  (to {post.id})") for reply in reversed(below))
        elif below:
            stack.append((below[-1], f"{margin}└─", f"{margin}  ", ""))
            stack += ((reply, f"{margin}├─", f"{margin}│ ", "") for reply in below[-2::-1])


def _heading(post: Post) -> str:
    if isinstance(post, Placeholder):
        if post.withheld:
            return f"(withheld)  {post.id}"
        return f"{user_text(post.author)}  (missing)  {post.id}"
    time = _EPOCH + timedelta(seconds=post.time_ms // 1000)
    return f"{user_text(post.author)}  {time:%Y-%m-%d %H:%M:%S} UTC  {post.id}"


def user_text(user: User) -> str:
    if user.screen_name:
        return f"@{user.screen_name}"
    return "unknown user" if user.user_id in (None, UNAVAILABLE) else f"user {user.user_id}"


def field_text(value: Any, posts: Sequence[Post]) -> str:
    match value:
        case msgspec.Raw():  # as it was read back, or as a user's enrichment made it
            text = bytes(value)
            same = (post for post in posts if post.payload == text)
            return field_text(next(same, None) or json.loads(text), posts)
        case {"screen_name": str() | None as name, "user_id": str() as user_id} if len(value) == 2:
            return user_text(User(name, user_id))
        case User():
            return user_text(value)
        case Post():
            return f"{value.id} by {user_text(value.author)}"
        case list():
            return ", ".join(field_text(item, posts) for item in value) or "none"
        case str():
            return value
    return json.dumps(value, ensure_ascii=False)


def _escaped(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()
