"""Every format, in the order in which they are first tried."""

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
    x_v2_responses,
    zeeschuimer,
)

FORMATS = (
    x_v1.TWEET,
    x_v2.POST,
    facebook.LISTING,
    x_v2_responses.RESPONSE,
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
