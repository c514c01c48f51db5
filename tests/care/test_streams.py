"""Deletions that arrive on live streams."""

import json

from stook_archive.care.verifying import verify_collection
from stook_archive.withheld import withheld_in
from stook_services.forgetting import forget
from tests.bluesky import tools as sky
from tests.care.tools import SECRET, add, all_bytes, collection, ids
from tests.harvest.tools import records
from tests.support import eventually


def test_jetstream(stook, settings, seeder, sandbox):
    bluesky = sandbox.bluesky
    process = stook.start("seed", seeder.file(sky.message("filter", {"track": "owls"})))
    eventually(lambda: bluesky.jetstream.connections)
    root = bluesky.post("a.test", "owls")
    gone = bluesky.post("b.test", f"owls {SECRET}", reply_to=root)

    def stored():
        return stook("threads", "--stored", "--collection", "default").stdout.decode()

    eventually(lambda: seeder.folder.joinpath("ledger.jsonl").exists() and SECRET in stored())
    bluesky.delete(gone)
    eventually(lambda: withheld_in(seeder.folder).has_id(gone))  # while the WARC is still open
    assert SECRET not in (line := stored())
    assert {post.get("missing_tweet_id") for post in json.loads(line)["tweets"]} == {None, gone}
    process.terminate()
    process.wait(30)
    assert ids(stook, "default") == [root]
    forget(settings, "default", purge=True)
    assert SECRET.encode() not in all_bytes(stook.home)
    assert not verify_collection(collection(stook, "default")).problems
    assert list(records(seeder.folder))
    assert ids(stook, "default") == [root]


def status(server, local_id, uri):
    account = {"id": "1", "acct": "ann@origin.example", "url": "https://origin.example/@ann"}
    payload = {"id": local_id, "uri": uri, "created_at": "2025-01-01T00:00:00Z"}
    payload |= {"account": account, "content": SECRET if uri.endswith("gone") else "stays"}
    return {"event": "update", "instance": f"https://{server}.example", "payload": payload}


def test_mastodon_withholds_the_copies_of_other_servers_and_nothing_else(stook):
    gone, stays = "https://origin.example/notes/gone", "https://origin.example/notes/stays"
    posts = [status("b", "9", gone), status("a", "5", gone), status("b", "5", stays)]
    notice = [{"event": "delete", "instance": "https://a.example", "payload": "5"}]
    for name, batches in {"after": (posts, notice), "before": (notice, posts)}.items():
        for batch in batches:
            add(stook, *batch, name=name)
        assert ids(stook, name) == [stays]
        stored = stook("threads", "--stored", "--collection", name).stdout
        assert stored == stook("threads", "--collection", name).stdout
