"""Small v1.1 posts, written by hand."""

import json
import zlib
from datetime import UTC, datetime, timedelta

START = datetime(2024, 5, 1, tzinfo=UTC)


def account(name):
    return {"screen_name": name, "id_str": str(zlib.crc32(name.encode()))}


def post(minute, author, to=None, mentions=(), **more):
    """Its id tells its time, as X's ids do. `to` is the post that it answers."""
    time = START + timedelta(minutes=minute)
    snowflake = (int(time.timestamp() * 1000) - 1288834974657) << 22
    return {
        "id_str": str(snowflake + zlib.crc32(author.encode()) % 1000),
        "created_at": f"{time:%a %b %d %H:%M:%S +0000 %Y}",
        "text": "words",
        "user": account(author),
        "in_reply_to_status_id_str": to and to["id_str"],
        "in_reply_to_screen_name": to and to["user"]["screen_name"],
        "in_reply_to_user_id_str": to and to["user"]["id_str"],
        "entities": {"user_mentions": [account(name) for name in mentions]},
    } | more


def lines(*posts):
    return "".join(json.dumps(each) + "\n" for each in posts)
