import shlex
import signal
from types import SimpleNamespace

import pytest

from stook_sandbox import demo
from tests.sandbox.clients import RECENT, RULES, STREAM, Client, messages
from tests.support import eventually


def start(stook, *args):
    process = stook.start("sandbox", *args)
    eventually(lambda: process.out.read_text() or process.poll() is not None)
    words = shlex.split(process.out.read_text())
    assert set(words[::2]) == {"export"}, process.log.read_text()
    variables = dict(word.split("=", 1) for word in words[1::2])
    served = SimpleNamespace(
        url=variables["STOOK_X_URL"],
        ca_file=variables["STOOK_CA_BUNDLE"],
        x=SimpleNamespace(credentials={"bearer_token": variables["TWITTER_BEARER_TOKEN"]}),
    )
    return process, Client(served)


def test_the_demo_query_finds_every_demo_post(sandbox, app):
    ids = demo.populate(sandbox)
    posts = app.posts(RECENT, query=demo.QUERY, tweet_fields="conversation_id,note_tweet,author_id")
    assert [post["id"] for post in posts] == sorted(ids, reverse=True)
    assert len({post["conversation_id"] for post in posts} - set(ids)) == 1
    assert sum("note_tweet" in post for post in posts) == 1
    assert {brand.split(",")[1] for brand in demo.BRANDS} < {post["author_id"] for post in posts}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_it_serves_the_demo_until_a_signal(stook, number):
    process, client = start(stook)
    assert len(client.ids(RECENT, query=demo.QUERY)) == 29
    process.send_signal(number)
    assert process.wait(30) == 0


def test_made_up_posts_and_streams(stook):
    flags = "--generate 120 --stream-burst 30 --stream-rate 50 --no-rate-limits --vocabulary post"
    _, client = start(stook, *flags.split())
    page = client.ask(RECENT, query="owls", max_results=100)
    assert "edit_history_post_ids" in page.json()["data"][99]
    assert int(page.headers["x-rate-limit-limit"]) > 450
    client.post(RULES, json={"add": [{"value": "owls"}]})
    lines = messages(client.get(STREAM, stream=True))
    assert len({next(lines)["data"]["id"] for _ in range(35)}) == 35


def test_it_loads_several_files(stook):
    for number in (1, 2):
        (stook.folder / f"{number}.jsonl").write_text(f'{{"id": "{number}", "text": "owls"}}')
    _, client = start(stook, "--load", "1.jsonl", "2.jsonl")
    assert len(client.read("/2/tweets", ids="1,2")["data"]) == 2


@pytest.mark.parametrize("name", ["notes.jsonl", "notes.jsonl.gz", "notes.warc"])
def test_a_file_without_posts_is_named(stook, name):
    (stook.folder / name).write_text("not posts at all, only a note\n")
    assert f"stook: {name}: " in stook("sandbox", "--load", name, expect=1).stderr


def test_a_port_in_use_is_named(stook, sandbox):
    assert str(sandbox.port) in stook("sandbox", "--port", sandbox.port, expect=1).stderr
