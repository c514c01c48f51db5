"""The fields of events and articles, under particle's names."""

from contextlib import suppress
from typing import Any
from zoneinfo import ZoneInfo

import msgspec

from stook_analysis.export.flatten import flattened, references
from stook_archive.links.notes import Anchor, Entry, PageCounts
from stook_archive.links.pages import Article, Markup, plain_text
from stook_archive.links.urls import canonical_url
from stook_archive.reading import Content, without_lone_surrogates

Json = dict[str, Any]


def post_fields(content: Content) -> Json:
    """For the platforms that particle did not have."""
    return {
        "post_id": content.post.id,
        "post_url": content.url,
        "post_created": content.post.time_ms // 1000,
        "post_author": content.author_handle,
        "post_text": content.text,
        "post_followers": content.author_followers,
        "post_lang": content.language,
        "post_raw_links": content.urls,
        "post_hashtags": content.hashtags,
    }


def tweet_fields(content: Content, list_name: str) -> Json:
    parent = content.post.parent_author
    fields = {
        "twt_list": list_name,
        "twt_post_created": content.post.time_ms // 1000,
        "twt_id": content.post.id,
        "twt_screen_name": content.author_handle,
        "twt_text": content.text,
        "twt_followers": content.author_followers,
        "twt_friends": None,
        "twt_lang": content.language,
        "twt_raw_links": content.urls,
        "twt_hashtags": [],
        "twt_user_mentions": [],
        "twt_in_reply_to_screen_name": parent and parent.screen_name,
        "twt_in_reply_to_status_id_str": content.post.parent_id,
    }
    with suppress(AttributeError, KeyError, TypeError, ValueError):  # an unheard-of shape
        fields |= _as_in_v1(flattened(content))
    return fields


def _as_in_v1(post: Json) -> Json:
    entities = post.get("entities") or {}
    if "user" in post:
        return {
            "twt_friends": post["user"].get("friends_count"),
            "twt_hashtags": entities.get("hashtags", []),
            "twt_user_mentions": entities.get("user_mentions", []),
        }
    metrics = (post.get("author") or {}).get("public_metrics") or {}
    fields = {
        "twt_friends": metrics.get("following_count"),
        "twt_hashtags": [
            {"text": tag["tag"], "indices": [tag["start"], tag["end"]]}
            for tag in entities.get("hashtags", [])
        ],
        "twt_user_mentions": [
            {
                "screen_name": user["username"],
                "name": user.get("name"),
                "id": int(user["id"]) if user.get("id") else None,
                "id_str": user.get("id"),
                "indices": [user["start"], user["end"]],
            }
            for user in entities.get("mentions", [])
        ],
    }
    if references(post) and (name := (post.get("in_reply_to_user") or {}).get("username")):
        fields["twt_in_reply_to_screen_name"] = name
    return fields


def facebook_fields(content: Content, page: str, link: str, counts: PageCounts | None) -> Json:
    post = msgspec.json.decode(without_lone_surrogates(content.post.payload))
    attached = ((post.get("attachments") or {}).get("data") or [{}])[0]
    fields = {
        "fb_post_created": content.post.time_ms // 1000,
        "fb_raw_link": canonical_url(link),
        "fb_page_id": page,
        "fb_post_id": content.post.id,
        "fb_page_likes": counts and counts.likes,
        "fb_page_talking_about": counts and counts.talking_about,
        "fb_type": post.get("type") or attached.get("media_type") or "status",
        "fb_status_type": post.get("status_type"),
        "fb_message": post.get("message"),
    }
    if counts and counts.insights:
        fields["includes_insights"] = True
        for metric in (post.get("insights") or {}).get("data") or ():
            name, value = (
                metric.get("name"),
                (metric.get("values") or [{}])[0].get("value"),
            )
            if isinstance(value, dict):  # under the metric's name, since maps share their keys
                fields |= {f"{name}_{key}".replace(" ", "_"): part for key, part in value.items()}
            else:
                fields[str(name)] = value
    return fields


def anchor_fields(anchor: Anchor, page_url: str) -> Json:
    fields = {
        "pp_promo_url": page_url,
        "pp_link_url": anchor.href,
        "pp_headline": anchor.text,
        "pp_font_size": anchor.font_size,
        "pp_pos_x": anchor.x,
        "pp_pos_y": anchor.y,
        "pp_is_img": int(anchor.picture is not None),
    }
    if picture := anchor.picture:
        fields |= {
            "pp_img_width": picture.width,
            "pp_img_height": picture.height,
            "pp_img_area": picture.width * picture.height,
            "pp_img_src": picture.src,
        }
    return fields


def entry_fields(entry: Entry, final_url: str, page: Article | None, zone: ZoneInfo) -> Json:
    summary = Markup(entry.summary, entry.link)
    fields = {
        "rss_pub_date": entry.updated and f"{entry.updated.astimezone(zone):%Y-%m-%d %H:%M:%S}",
        "rss_raw_link": final_url,
        "rss_title": entry.title,
        "rss_content": plain_text(entry.summary),
        "rss_html": entry.summary,
        "extracted_urls": list(summary.addresses("a", "href")),
        "extracted_imgs": list(summary.addresses("img", "src")),
    }
    if page and not entry.full_text:
        fields |= {
            "extracted_title": page.title,
            "extracted_content": page.text,
            "extracted_html": page.html,
            "extracted_urls": list(page.links),
            "extracted_imgs": list(page.images),
        }
    return fields
