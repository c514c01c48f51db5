"""The formats that posts come in: one module each, and a row in this table."""

from stook_archive.formats import (
    bluesky,
    bluesky_answers,
    conversation,
    facebook,
    gnip,
    mastodon,
    withheld,
    x_archive,
    x_v1,
    x_v2,
    zeeschuimer,
)

FORMATS = (
    x_v1.TWEET,
    x_v2.POST,
    facebook.LISTING,
    x_v2.RESPONSE,
    x_v1.SEARCH_PAGE,
    x_archive.ENTRY,
    gnip.ACTIVITY,
    gnip.ENVELOPE,
    zeeschuimer.ITEM,
    mastodon.STATUS,
    mastodon.ENVELOPE,
    bluesky.VIEW,
    bluesky.EVENT,
    bluesky_answers.ANSWER,
    facebook.POST,
    withheld.MARK,
    conversation.CONVERSATION,
    x_v1.OTHER,
)
