"""The built-in enrichment fields. Payloads are never looked at."""

from collections.abc import Sequence
from typing import Any

from stook_analysis.brands import Brands
from stook_analysis.threads import Conversation, Placeholder
from stook_archive.post import Post, User

NO_RESPONSE = "NO_RESPONSE"
UNDEFINED = "UNDEFINED"
UNAVAILABLE = "UNAVAILABLE"
BRAND_RESPONSE = "first_brand_response"
_TWO_DIGITS = [f"{number:02d}" for number in range(60)]

Fields = dict[str, Any]


def enrich(conversation: Conversation, brands: Brands | None = None) -> Fields:
    """A conversation's enrichments. `first_brand_response` is a Post until it is rendered."""
    root, posts, depths = conversation.root, conversation.posts, conversation.depths
    missing = conversation.missing
    response = duration = NO_RESPONSE
    depth = 0
    if len(posts) > 1:
        depth = max(depths) - min(depths)
        duration = _elapsed(posts[0], posts[-1])
        for post in posts:
            if post is not root and not same_user(post.author, root.author) and _has_author(post):
                response = _elapsed(root, post)
                break
    fields: Fields = {
        "size_of_conversation": len(posts),
        "approx_depth": depth,
        "root_user": shown(root.author),
        "time_to_first_response": response,
        "duration_of_conversation": duration,
        "ids_of_missing_tweets": [post.id for post in missing] if missing else [],
    }
    if brands:
        _add_brand_fields(fields, conversation, brands)
    return fields


def same_user(one: User, other: User) -> bool:
    """Ids decide where both are known, because names change."""
    if one.user_id and other.user_id:
        return one.user_id == other.user_id
    return one.screen_name is not None and one.screen_name == other.screen_name


def shown(user: User) -> User:
    return user if user.user_id else User(user.screen_name, UNAVAILABLE)


def clock(seconds: int) -> str:
    return f"{seconds // 3600:02d}:{_TWO_DIGITS[seconds // 60 % 60]}:{_TWO_DIGITS[seconds % 60]}"


def _has_author(post: Post) -> bool:
    return not isinstance(post, Placeholder) or bool(post.author.user_id or post.author.screen_name)


def _elapsed(earlier: Post, later: Post) -> str:
    for post in (earlier, later):
        if type(post) is Placeholder and not post.timed:
            return UNDEFINED
    return clock(max(0, later.time_ms // 1000 - earlier.time_ms // 1000))


def _add_brand_fields(fields: Fields, conversation: Conversation, brands: Brands) -> None:
    root, posts = conversation.root, conversation.posts
    if len(posts) == 1:
        authors = [root.author]
        mentions: Sequence[User] = root.mentions
    else:
        authors = [post.author for post in posts]
        mentions = [user for post in posts for user in post.mentions]
    everyone = [*authors, *mentions]
    for user in everyone:
        if not (user.user_id and user.screen_name):
            everyone = _completed(everyone)
            authors, mentions = everyone[: len(posts)], everyone[len(posts) :]
            break
    ids, names = brands.ids, brands.names
    # By key, so that an account is a brand under all its names or under none.
    keys: set[str | None] = set()
    for user in everyone:
        if user.user_id in ids or user.screen_name in names:
            keys.add(user.user_id or user.screen_name)

    time: str = NO_RESPONSE
    response: Post | str = NO_RESPONSE
    if keys:
        for post, author in zip(posts, authors, strict=True):
            if (author.user_id or author.screen_name) in keys:
                if post is root:
                    time = response = UNDEFINED
                    break
                if response is NO_RESPONSE:
                    time, response = _elapsed(root, post), post
    fields["time_to_first_brand_response"] = time
    fields[BRAND_RESPONSE] = response
    fields["brands_tweeting"], fields["nonbrands_tweeting"] = _split(authors, keys)
    fields["brands_mentioned"], fields["nonbrands_mentioned"] = _split(mentions, keys)


def _completed(users: list[User]) -> list[User]:
    """Fill in absent names and ids from the same accounts' other appearances."""
    whole = [user for user in reversed(users) if user.user_id and user.screen_name]
    by_id = {user.user_id: user for user in whole}
    by_name = {user.screen_name: user for user in whole}
    return [
        user
        if user.user_id and user.screen_name
        else by_id.get(user.user_id) or by_name.get(user.screen_name) or user
        for user in users
    ]


def _split(users: Sequence[User], brand_keys: set[str | None]) -> tuple[list[User], list[User]]:
    """Brands and the rest, each account once, as it first appears."""
    if not users:
        return [], []
    if len(users) == 1 and not brand_keys and users[0].user_id:  # as in most conversations
        return [], list(users)
    brands: list[User] = []
    others: list[User] = []
    seen: set[str | None] = {None}
    for user in users:
        key = user.user_id or user.screen_name
        if key not in seen:
            seen.add(key)
            (brands if key in brand_keys else others).append(user if user.user_id else shown(user))
    return brands, others
