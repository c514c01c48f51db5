"""`stook export` and `export_posts`: what is chosen, where it goes, and what a failure leaves."""

import gc
import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stook_analysis.export import export_posts
from stook_analysis.export.scratch import Seen, scratch_database
from stook_archive.formats.x_v2_responses import Includes
from stook_messages.errors import StookError
from tests.export.tools import DAY, MARCH_1, exported, saved, table, tweet


def test_every_record_is_accounted_for(stook, tmp_path):
    link = {"urls": [{"expanded_url": "https://example.org/owls"}]}
    original = tweet(9, "owl " * 50 + "https://t.co/x", by=8, entities=link)
    tweets = [tweet(1, "RT @User8: owl…", retweeted_status=original), tweet(2, novel=1), tweet(2)]
    source = saved(tmp_path, [*tweets, "junk", tweet(3, id_str="1.29403E+18")])
    result = stook("export", source, "-o", "OUT.CSV", "--rejects", "rejects.jsonl")
    data = (tmp_path / "OUT.CSV").read_bytes()
    repost, _ = table(data)
    assert data.startswith(b"\xef\xbb\xbfplatform,id,")
    assert (repost["text"], repost["urls"]) == (original["full_text"], "https://example.org/owls")
    assert (repost["type"], repost["reposted_id"]) == ("repost", original["id_str"])
    assert "2 posts kept, 1 duplicate, 0 other records, 2 rejected" in result.stderr
    rejects = (tmp_path / "rejects.jsonl").read_text().splitlines()
    assert [json.loads(line)["line"] for line in rejects] == [4, 5]


def test_workers_and_a_pipe_give_the_same_rows_in_input_order(stook, tmp_path):
    posts = [{"id": str(2**60 + n % 5000), "text": str(n), "pad": "x" * 3000} for n in range(7000)]
    source = saved(tmp_path, posts)
    options = ("--columns", "sfm", "--unguarded")
    from_file = stook("export", source, *options).stdout
    assert from_file == stook("export", *options, input=source.read_bytes()).stdout
    assert from_file.startswith(b"id,conversation_id,")
    assert [row["text"] for row in table(from_file)] == list(map(str, range(5000)))


@given(st.lists(st.lists(st.sampled_from(["1", "01", "2", "at://é", '"']))), st.integers(0, 5))
def test_the_first_copy_is_kept_however_posts_are_batched(batches, in_memory):
    first, kept = {}, []
    with scratch_database() as database:
        seen = Seen(database, in_memory)
        for number, ids in enumerate(batches):
            rows = [b"%d %d" % (number, place) for place in range(len(ids))]
            kept += seen.first_copies(ids, rows)
            for post_id, row in zip(ids, rows, strict=True):
                first.setdefault(post_id, row)
    assert kept == list(first.values())


@pytest.mark.parametrize(
    ("options", "texts"),
    [
        ({"since": "2023-03-02"}, "bc"),
        ({"until": "2023-03-01"}, "a"),
        ({"since": "2023-03-02T01:00:00+01:00", "until": "2023-03-02 00:00:00z"}, "b"),
        ({"authors": ["@USER8"]}, "c"),
        ({"authors": "7", "keep_duplicates": True}, "aab"),
    ],
)
def test_filters_include_both_ends(tmp_path, options, texts):
    late = tweet(1, "a", at=MARCH_1 + DAY - 1)
    others = [tweet(2, "b", at=MARCH_1 + DAY + 999), tweet(3, "c", at=MARCH_1 + 2 * DAY, by=8)]
    rows = table(exported(saved(tmp_path, [late, late, *others]), "csv", **options))
    assert "".join(row["text"] for row in rows) == texts


def test_segments_each_have_a_header_and_older_files_stay(tmp_path):
    source, older = saved(tmp_path, map(tweet, range(6))), tmp_path / "out_003.csv"
    older.write_text("mine")
    done = export_posts(source, tmp_path / "out.csv", segment_size=3)
    assert [(path.name, len(table(path.read_bytes()))) for path in done.files] == [
        ("out_001.csv", 3),
        ("out_002.csv", 3),
    ]
    assert (done.leftovers, older.read_text()) == ((older,), "mine")


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.parquet", "out.gexf"])
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, name):
    source, output = saved(tmp_path, [tweet(1)]), tmp_path / name
    output.write_text("old")

    def export_again(read, written):
        assert (written, output.read_text()) == (1, "old")
        export_posts(source, output)

    with pytest.raises(StookError, match="another export is writing"):
        export_posts(source, output, progress=export_again)
    assert output.read_text() == "old"
    assert set(tmp_path.iterdir()) == {source, output}


def test_a_named_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "ids.txt")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        export_posts(saved(tmp_path, [tweet(1)]), pipe)
        assert reader.read() == tweet(1)["id_str"] + "\n"


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ("-o in.jsonl", 2, "is also an input"),
        ("-o out.xls", 2, "stands for no format"),
        ("--columns id,txet", 2, "no column 'txet'"),
        ("--since 01/02/2023", 2, "not a date"),
        ("--segment-size 5", 2, "need a file name"),
        ("--author 1.29403E+18", 2, "rounded"),
        ("--seed s1", 2, "--collection"),
        ("-o absent/out.csv", 1, "absent/out.csv: No such file"),
    ],
)
def test_mistakes_are_named(stook, tmp_path, arguments, code, words):
    before = saved(tmp_path, [tweet(1)]).read_bytes()
    result = stook("export", "in.jsonl", *arguments.split(), expect=code)
    assert words in result.stderr
    assert (result.stdout, (tmp_path / "in.jsonl").read_bytes()) == (b"", before)


def test_no_page_outlives_its_rows(tmp_path):
    repost = {"id": "2", "text": "RT", "referenced_tweets": [{"type": "retweeted", "id": "1"}]}
    page = {"data": [repost], "includes": {"tweets": [{"id": "1", "text": "owls"}]}}
    source = saved(tmp_path, [page] * 50)

    def pages_held():
        gc.collect()
        return sum(type(thing) is Includes for thing in gc.get_objects())

    before = pages_held()
    assert table(exported(source, "csv"))[0]["text"] == "owls"
    assert pages_held() <= before


def test_a_table_in_the_input_folder_can_be_made_again(tmp_path):
    saved(tmp_path, [tweet(1)])
    assert [export_posts(tmp_path, tmp_path / "out.csv").rows for _ in range(2)] == [1, 1]
