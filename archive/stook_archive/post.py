"""The one post model that every format is read into."""

import msgspec


class User(msgspec.Struct, frozen=True, gc=False):
    screen_name: str | None  # in lower case
    user_id: str | None


class Post(msgspec.Struct, gc=False):
    """What threading and enrichment need of a post, beside its untouched JSON."""

    id: str
    time_ms: int  # Unix time
    author: User
    parent_id: str | None
    parent_author: User | None  # as far as the reply names it
    conversation_id: str | None  # the platform's own id of the thread's first post
    mentions: tuple[User, ...]
    payload: bytes  # one JSON object with no line breaks
    aliases: tuple[str, ...] = ()  # other ids of it, by which replies may name it
    withheld: bool = False  # it only holds the place of a post, in its thread
