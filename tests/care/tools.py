import bz2
import gzip
import json
import zlib

from stook_archive.collection import Collection
from tests.posts import at, jsonl, page, tweet, v2

SECRET = "wordsThatMustGo"
ROOT, MIDDLE, LEAF, REPOST, QUOTE, ALONE = (at(seconds) for seconds in range(6))


def v1_posts():
    middle = tweet(MIDDLE, "bob", ROOT, text=SECRET)
    return [
        tweet(ROOT),
        middle,
        tweet(LEAF, "ann", MIDDLE, "bob"),
        tweet(REPOST, "cat", text=f"RT @bob: {SECRET}", retweeted_status=middle),
        tweet(QUOTE, "cat", quoted_status_id_str=MIDDLE, quoted_status=middle),
        tweet(ALONE, "cat"),
    ]


def v2_pages():
    middle = v2(MIDDLE, "bob", ROOT, text=SECRET, attachments={"media_keys": ["3_77"]})
    context = {"tweets": [middle], "media": [{"media_key": "3_77", "alt_text": SECRET}]}
    repost = v2(REPOST, "cat", text=f"RT @bob: {SECRET}", **refers("retweeted"))
    return [
        page(v2(ROOT), middle, media=context["media"]),
        page(v2(LEAF, "ann", MIDDLE, "bob"), repost, **context),
        page(v2(QUOTE, "cat", **refers("quoted")), v2(ALONE, "cat"), **context),
    ]


def refers(kind):
    return {"referenced_tweets": [{"type": kind, "id": MIDDLE}]}


def deletion(post_id):
    return {"delete": {"status": {"id": int(post_id), "id_str": post_id, "user_id": 2}}}


def add(stook, *records, name="owls", **variables):
    return stook("import", "-", "--collection", name, input=jsonl(*records), **variables)


def collection(stook, name="owls"):
    return Collection(stook.home / "collections" / name)


def outputs(stook, name="owls", **variables):
    commands = (
        ("threads", "--add-enrichments"),
        ("threads", "--stored", "--add-enrichments"),
        ("export", "--format", "csv"),
        ("export", "--format", "json_full"),
        ("gaps", "--json"),
    )
    return [stook(*command, "--collection", name, **variables).stdout for command in commands]


def ids(stook, name="owls"):
    return stook("export", "--collection", name, "--format", "dehydrate").stdout.decode().split()


def all_bytes(folder):
    """Every file below, decompressed, and every zlib block that a database holds."""
    found = []
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        data = path.read_bytes()
        unpack = {b"\x1f\x8b": gzip.decompress, b"BZ": bz2.decompress}.get(data[:2], bytes)
        found.append(unpack(data))
        for start in (n for n, byte in enumerate(data) if byte == 0x78 and "sqlite" in path.name):
            try:
                found.append(zlib.decompressobj().decompress(data[start : start + 8192]))
            except zlib.error:
                continue
    return b"\n".join(found)


def shape(line):
    """Each post's id and depth; a withheld one's id is in brackets."""
    found = json.loads(line)
    names = (
        f"[{post['missing_tweet_id']}]" if post.get("withheld") else str(post["id"])
        for post in found["tweets"]
    )
    return list(zip(names, found["depths"], strict=True))
