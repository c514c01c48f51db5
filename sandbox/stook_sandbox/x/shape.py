"""Which fields and expansions a v2 request asks for, in either vocabulary."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from stook_sandbox.web import Request
from stook_sandbox.x.parameters import Parameters

Vocabulary = Literal["tweet", "post"]


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_METRICS = "public_metrics non_public_metrics organic_metrics promoted_metrics"
FIELDS = {
    "tweet.fields": _names(
        "article attachments author_id card_uri community_id context_annotations conversation_id "
        "created_at display_text_range edit_controls edit_history_tweet_ids entities geo id "
        "in_reply_to_user_id lang matched_media_notes media_metadata note_request_suggestions "
        "note_tweet paid_partnership possibly_sensitive referenced_tweets reply_settings scopes "
        f"source suggested_source_links suggested_source_links_with_counts text withheld {_METRICS}"
    ),
    "user.fields": _names(
        "affiliation confirmed_email connection_status created_at description entities id "
        "is_identity_verified location most_recent_tweet_id name parody pinned_tweet_id "
        "profile_banner_url profile_image_url protected public_metrics receives_your_dm "
        "subscription subscription_type url username verified verified_followers_count "
        "verified_type withheld"
    ),
    "media.fields": _names(
        "alt_text duration_ms height media_key preview_image_url type url variants width "
        + _METRICS
    ),
    "poll.fields": _names("duration_minutes end_datetime id options voting_status"),
    "place.fields": _names(
        "contained_within country country_code full_name geo id name place_type"
    ),
}
POST_EXPANSIONS = _names(
    "article.cover_media article.media_entities attachments.media_keys "
    "attachments.media_source_tweet attachments.poll_ids author_id edit_history_tweet_ids "
    "entities.mentions.username entities.note.mentions.username geo.place_id in_reply_to_user_id "
    "referenced_tweets.id referenced_tweets.id.attachments.media_keys "
    "referenced_tweets.id.author_id"
)
USER_EXPANSIONS = _names("affiliation.user_id most_recent_tweet_id pinned_tweet_id")

# Names that only the "post" vocabulary has, each with the name that it is kept under.
_NEW_FIELDS = {
    "tweet.fields": {"note_post": "note_tweet", "article_title": "article_title"},
    "user.fields": {"subscribes_to_you": "subscribes_to_you"},
}
_NEW_EXPANSIONS = {
    POST_EXPANSIONS: {
        "edit_history_post_ids": "edit_history_tweet_ids",
        "referenced_posts": "referenced_tweets.id",
        "username": "username",
    },
    USER_EXPANSIONS: {
        "affiliation": "affiliation.user_id",
        "most_recent_post_id": "most_recent_tweet_id",
        "pinned_post_id": "pinned_tweet_id",
    },
}
_DEFAULTS = {
    "tweet.fields": _names("id text edit_history_tweet_ids withheld"),
    "user.fields": _names("id name username withheld"),
    "media.fields": _names("media_key type"),
    "poll.fields": _names("id options"),
    "place.fields": _names("id full_name"),
}


class Shape(NamedTuple):
    post: frozenset[str]
    user: frozenset[str]
    media: frozenset[str]
    poll: frozenset[str]
    place: frozenset[str]
    expansions: frozenset[str]


def read_shape(
    request: Request,
    own: Collection[str],
    vocabulary: Vocabulary,
    expansions: frozenset[str] = POST_EXPANSIONS,
) -> tuple[Parameters, Shape]:
    """Check a request whose endpoint takes the parameters `own` besides fields and expansions."""
    renamed = vocabulary == "post"
    kinds = list(FIELDS) if expansions == POST_EXPANSIONS else ["tweet.fields", "user.fields"]
    given = Parameters(request, [*own, "expansions", *kinds, *["post.fields"] * renamed])

    def chosen(name: str, old: frozenset[str], new: dict[str, str]) -> frozenset[str]:
        picked = given.choices(name, old.union(new) if renamed else old)
        return frozenset(new.get(each, each) for each in picked)

    post, user, media, poll, place = (
        _DEFAULTS[name] | chosen(name, FIELDS[name], _NEW_FIELDS.get(name, {})) for name in FIELDS
    )
    post |= chosen("post.fields", FIELDS["tweet.fields"], _NEW_FIELDS["tweet.fields"])
    expanded = chosen("expansions", expansions, _NEW_EXPANSIONS[expansions])
    # An expansion brings the field that it starts from.
    implied = {name.partition(".")[0] for name in expanded}
    if expansions == POST_EXPANSIONS:
        post |= implied
        if "referenced_tweets.id.author_id" in expanded:
            post |= {"author_id"}
    else:
        user |= implied
    return given, Shape(post, user, media, poll, place, expanded)
