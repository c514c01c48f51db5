"""Small posts in each format, for tests of reading and threading."""

import json

EPOCH_MS = 1_288_834_974_657
START_MS = 1_551_398_400_000  # 2019-03-01T00:00:00Z
USERS = {"ann": "1", "bob": "2", "cat": "3", "acme": "900", "acmehelp": "901"}


def at(seconds, serial=0):
    """The id of a post made so many seconds after the start."""
    return str((START_MS + round(seconds * 1000) - EPOCH_MS) << 22 | serial)


def account(name):
    return {"id": int(USERS[name.lower()]), "id_str": USERS[name.lower()], "screen_name": name}


def tweet(post_id, by="ann", to=None, to_user="ann", mentions=(), **more):
    return {
        "id": int(post_id),
        "id_str": str(post_id),
        "text": f"post {post_id}",
        "user": account(by),
        "in_reply_to_status_id_str": to and str(to),
        "in_reply_to_screen_name": to and to_user,
        "in_reply_to_user_id_str": to and USERS[to_user.lower()],
        "entities": {"user_mentions": [account(name) for name in mentions]},
    } | more


def activity(post_id, by="ann", to=None, to_user="ann", **more):
    reply = {"inReplyTo": {"link": f"http://twitter.com/{to_user}/statuses/{to}"}} if to else {}
    return {
        "id": f"tag:search.twitter.com,2005:{post_id}",
        "verb": "post",
        "body": f"post {post_id}",
        "actor": {"id": f"id:twitter.com:{USERS[by.lower()]}", "preferredUsername": by},
        **reply,
        **more,
    }


def v2(post_id, by="ann", to=None, to_user="ann", **more):
    post = {"id": post_id, "text": f"post {post_id}", "author_id": USERS[by]}
    if to:
        post["in_reply_to_user_id"] = USERS[to_user]
        post["referenced_tweets"] = [{"type": "replied_to", "id": to}]
    return post | more


def page(*posts, **includes):
    users = [{"id": user_id, "username": name.title()} for name, user_id in USERS.items()]
    return {"data": list(posts), "includes": {"users": users, **includes}, "meta": {}}


def jsonl(*records):
    """JSON Lines. Bytes go in as they are."""
    lines = (one if isinstance(one, bytes) else json.dumps(one).encode() for one in records)
    return b"".join(line + b"\n" for line in lines)
