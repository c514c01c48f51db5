import gzip
import io
import json
import subprocess

import pytest

from benchmarks import make_corpus
from stook_analysis.batch import thread_files
from stook_analysis.brands import Brands
from stook_analysis.enrichments import enrich
from stook_analysis.lines import conversation_line
from stook_analysis.rendering import Rendering
from stook_analysis.rereading import read_conversations, rewrite_conversations
from stook_analysis.threads import build_conversations
from stook_archive.reading import Tally, read_posts
from stook_messages.errors import StookError
from tests.posts import at, jsonl, page, tweet, v2
from tests.support import STOOK

A, B, C = at(0), at(10), at(20)
POSTS = jsonl(tweet(A), tweet(B, "acme", A), tweet(C, "bob", at(15)))
PLUGIN = """
import json

def words(conversation):
    texts = [json.loads(post.payload)["text"] for post in conversation.posts if post.payload]
    return {"words": sum(len(text.split()) for text in texts)}

def broken(conversation):
    return {"ratio": 1 / (len(conversation.posts) - 2)}
"""


@pytest.fixture
def files(stook):
    (stook.folder / "posts.jsonl").write_bytes(POSTS)
    (stook.folder / "brands.csv").write_text("acme,900\nAcmeAir,10000019\n")
    (stook.folder / "mine.py").write_text(PLUGIN)
    return stook.folder


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Enough for both passes to be spread over processes, and its output from one process."""
    path = tmp_path_factory.mktemp("large") / "large.jsonl"
    path.write_bytes(jsonl(*make_corpus.generate(8000), page(v2(A), v2(B, to=A))))
    brands = Brands.from_specs(["acme,900", "AcmeAir,10000019"])
    conversations = build_conversations(read_posts([path], Tally()))
    return path, b"".join(conversation_line(one, enrich(one, brands)) for one in conversations)


def test_every_route_gives_the_same_bytes(stook, files, large):
    path, expected = large
    brands = ("--brand_info", "brands.csv")
    assert stook("threads", path, "--add_enrichments", *brands).stdout == expected
    piped = stook("threads", input=gzip.compress(path.read_bytes(), 1)).stdout
    assert piped == b"".join(map(conversation_line, thread_files([path], Tally())))
    assert stook("enrich", *brands, input=piped).stdout == expected
    (files / "plain.jsonl").write_bytes(piped)
    assert stook("enrich", "--input", "plain.jsonl", *brands).stdout == expected
    assert stook("threads", "plain.jsonl").stdout == piped


def test_a_closed_pipe_ends_it_quietly(stook, large):
    command = [*STOOK, "threads", large[0]]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=stook.env
    ) as process:
        assert process.stdout.readline().startswith(b'{"depths"')
        process.stdout.close()
        assert process.stderr.read() == b""


def test_the_old_flags(stook, files):
    old = "--input posts.jsonl --add_enrichments --brand_info brands.csv --max_in_memory_value 1"
    lines = stook.lines("threads", *old.split(), "--log", "run.log")
    assert [line["time_to_first_brand_response"] for line in lines] == ["00:00:10", "NO_RESPONSE"]
    assert "3 posts kept" in (files / "run.log").read_text()


def test_brands_alone_add_nothing_and_say_so(stook, files):
    result = stook("threads", "posts.jsonl", "--brand_info", "brands.csv")
    assert b"root_user" not in result.stdout
    assert "no effect without --add-enrichments" in result.stderr


def test_the_summary_accounts_for_every_record(stook, files):
    (files / "more.jsonl").write_bytes(jsonl(tweet(A), {"limit": {}}, b"null", b"[]", b"\xff"))
    result = stook("threads", "posts.jsonl", "more.jsonl", "--rejects", "rejects.jsonl")
    assert result.stderr.startswith(
        "2 conversations; 3 posts kept, 1 duplicate, 2 other records, 2 rejected "
        "(first: more.jsonl, line 3"
    )
    listed = map(json.loads, (files / "rejects.jsonl").read_text().splitlines())
    assert [(one["file"], one["line"]) for one in listed] == [("more.jsonl", 3), ("more.jsonl", 5)]


@pytest.mark.parametrize(
    ("args", "status", "message"),
    [
        ("threads posts.jsonl brands.csv", 1, "brands.csv: nothing in it is recognised as posts"),
        ("threads absent.jsonl", 1, "absent.jsonl: No such file"),
        ("threads --collection absent", 1, "no collection 'absent'"),
        ("threads posts.jsonl --collection c", 2, "not both"),
        ("threads posts.jsonl --stored", 2, "--stored needs --collection"),
        ("threads posts.jsonl --rejects posts.jsonl", 2, "would overwrite"),
        ("threads posts.jsonl --log posts.jsonl", 2, "would overwrite"),
        ("threads . --rejects posts.jsonl", 2, "would overwrite"),
        ("cases posts.jsonl --brand_info brands.csv --rejects brands.csv", 2, "would overwrite"),
        ("import posts.jsonl --collection c --rejects posts.jsonl", 2, "would overwrite"),
        ("hydrate --credentials posts.jsonl --unavailable posts.jsonl", 2, "would overwrite"),
        ("export . -o posts.jsonl", 2, "is also an input"),
        ("threads posts.jsonl --enrichment mine:absent", 1, "mine:absent cannot be loaded"),
        ("threads posts.jsonl --enrichment mine:broken", 1, f"failed on conversation {A}: Zero"),
        ("enrich posts.jsonl", 1, "nothing in it is recognised as conversations"),
    ],
)
def test_errors(stook, files, args, status, message):
    result = stook(*args.split(), expect=status)
    assert message in result.stderr
    assert (result.stdout, (files / "posts.jsonl").read_bytes()) == (b"", POSTS)


def test_an_enrichment_that_fails_in_a_worker_ends_the_command(stook, files, large):
    result = stook("threads", large[0], "--enrichment", "mine:broken", expect=1)
    assert "mine:broken failed on conversation" in result.stderr


def test_own_enrichments_by_name_and_by_entry_point(stook, files):
    named = stook.lines("threads", "posts.jsonl", "--enrichment", "mine:words")
    assert [line["words"] for line in named] == [4, 2]
    info = files / "mine-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[stook.enrichments]\nwords = mine:words\n")
    plain = stook("threads", "posts.jsonl", PYTHONPATH=files).stdout
    assert b"words" not in plain
    assert stook.lines("enrich", input=plain, PYTHONPATH=files) == named


def test_a_collection_from_its_warcs_and_from_the_store(stook, files):
    stook("import", "posts.jsonl", "--collection", "c")
    expected = stook("threads", "posts.jsonl", "--add-enrichments").stdout
    assert stook("enrich", "--collection", "c").stdout == expected
    for name in ("c", stook.home / "collections" / "c"):
        assert stook("threads", "--collection", name, "--add-enrichments").stdout == expected
        assert (
            stook("threads", "--collection", name, "--add-enrichments", "--stored").stdout
            == expected
        )
    tree = ("threads", "--collection", "c", "--add-enrichments", "--format", "tree")
    assert stook(*tree, "--stored").stdout == stook(*tree).stdout


def test_a_collections_brands_come_from_its_ledger(stook, files):
    stook("import", "posts.jsonl", "--collection", "c", "--brand-info", "brands.csv")
    first, _ = stook.lines("threads", "--collection", "c", "--add-enrichments")
    assert first["time_to_first_brand_response"] == "00:00:10"


def test_the_tree(printed):
    posts = [tweet(B, "bob", A, text="two\nlines \x1b[2J"), tweet(C, "cat", A), tweet(at(30), to=B)]
    assert printed(*posts, tree=True).decode().splitlines() == [
        f"Conversation {A}, 4 posts",
        f"● @ann  (missing)  {A}",
        f"├─● @bob  2019-03-01 00:00:10 UTC  {B}",
        "│ │ two",
        "│ │ lines \\x1b[2J",
        f"│ ● @ann  2019-03-01 00:00:30 UTC  {at(30)}",
        f"│   post {at(30)}",
        f"└─● @cat  2019-03-01 00:00:20 UTC  {C}",
        f"    post {C}",
        "",
    ]


@pytest.mark.parametrize("indent", [None, 2])
def test_enrich_overwrites_its_own_keys_and_keeps_the_rest(tmp_path, indent):
    hole = {"missing_tweet_id": A, "screen_name": "ann", "user_id": "UNAVAILABLE"}
    old = {"tweets": [hole, tweet(B, "bob", A, text="\ud83d")], "depths": [-1, 0], "mine": "\udc00"}
    line = json.dumps(old | {"approx_depth": 9}, indent=indent).encode()
    (tmp_path / "in").write_bytes(jsonl(line, {"tweets": [], "depths": [0]}, line[:20]))
    output, tally = io.BytesIO(), Tally()
    rewrite_conversations([tmp_path / "in"], tally, output, Rendering(enriched=True))
    (new,) = map(json.loads, output.getvalue().splitlines())
    assert {key: new[key] for key in old} == old
    assert (new["approx_depth"], new["time_to_first_response"]) == (1, "00:00:10")
    assert (tally.kept, tally.rejected) == (1, 2)


def test_lines_are_read_back_as_they_were_written(tmp_path, large):
    (tmp_path / "in").write_bytes(large[1])
    lines = read_conversations([tmp_path / "in"], Tally())
    assert b"".join(conversation_line(*line) for line in lines) == large[1]


def test_a_file_that_is_rewritten_between_the_passes_is_an_error(tmp_path, large):
    path = tmp_path / "posts.jsonl"
    path.write_bytes(large[0].read_bytes())
    conversations = thread_files([path], Tally())
    next(conversations)
    path.write_bytes(b" " * path.stat().st_size)
    with pytest.raises(StookError, match="rewritten while it was being read"):
        list(conversations)
