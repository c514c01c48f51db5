"""Real files, against their known counts and against twarc."""

import gzip
import json

import pytest
from twarc import ensure_flattened, json2csv

from tests.export.tools import exported, table
from tests.support import SAMPLES, needs_samples

pytestmark = needs_samples
FOLDERS = ("sfm-warc/", "twitter-v1/", "twitter-v2/", "gnip/", "zeeschuimer/")


def records(name):
    return [
        json.loads(line) for line in gzip.decompress((SAMPLES / name).read_bytes()).splitlines()
    ]


@pytest.mark.parametrize("columns", ["default", "sfm-v1", "sfm-v2"])
def test_each_post_has_one_row(columns):
    for name, counts in json.loads((SAMPLES / "expected.json").read_text()).items():
        if name.startswith(FOLDERS):
            rows = table(exported(SAMPLES / name, "csv", columns=columns))
            assert len({row["id"] for row in rows}) == len(rows) == counts["posts"], name
            assert all(row["text"] and row["created_at"] for row in rows), name
            if name.startswith("sfm-warc/") and columns == "default":
                assert all(name.endswith(row["warc_file"]) for row in rows)
                assert all(row["warc_record_id"].startswith("<urn:uuid:") for row in rows)


def test_the_v1_columns_are_those_of_json2csv():
    name = "twitter-v1/twut-500-sample.jsonl.gz"
    tweets = {each["id_str"]: each for each in records(name) if "user" in each}
    rows = table(exported(SAMPLES / name, "csv", columns="sfm", unguarded=True))
    assert list(rows[0]) == json2csv.get_headings()
    for row in rows:
        tweet = tweets[row["id"]]
        cells = ["" if cell is None else str(cell) for cell in json2csv.get_row(tweet, excel=True)]
        theirs = dict(zip(row, cells, strict=True))
        if "retweeted_status" in tweet or "extended_tweet" in tweet:
            # json2csv reads these from the clipped text.
            theirs |= {column: row[column] for column in ("hashtags", "media", "urls")}
        theirs["hashtags"] = " ".join(dict.fromkeys(theirs["hashtags"].split()))
        assert row == theirs | {"urls": " ".join(theirs["urls"].split())}


def test_a_page_gives_the_rows_of_its_flattened_posts():
    page, flat = (
        table(exported(SAMPLES / f"twitter-v2/twarc-csv-{name}.jsonl.gz", "csv", columns="sfm"))
        for name in ("noflat", "flat")
    )
    assert len(page[0]) == 83
    for column in ("id", "text", "author.username", "retweeted_username", "attachments.media"):
        assert [row[column] for row in page] == [row[column] for row in flat]
        assert any(row[column] for row in page)


def test_whole_posts_are_flattened_as_twarc_does_it():
    def near(post):
        """twarc expands references of references only if the page happens to list them first."""
        linked = post.get("referenced_tweets", [])
        return post | {"referenced_tweets": [one | {"referenced_tweets": 0} for one in linked]}

    name = "twitter-v2/twarc-network-search.jsonl.gz"
    theirs = {post["id"]: near(post) for page in records(name) for post in ensure_flattened(page)}
    ours = [json.loads(line) for line in exported(SAMPLES / name, "json_full").splitlines()]
    assert {post["id"]: near(post) for post in ours} == theirs


def test_the_v2_columns_are_those_of_twarc_csv():
    twarc_csv = pytest.importorskip("dataframe_converter", reason="needs the bench group")
    name = "twitter-v2/tidy_tweet-timeline.jsonl.gz"
    with pytest.warns(FutureWarning):
        frame = twarc_csv.DataFrameConverter().process(records(name))
    rows = table(exported(SAMPLES / name, "csv", columns="sfm", unguarded=True))
    theirs = table(frame[list(rows[0])].to_csv(index=False, float_format="%.0f").encode())
    assert rows == theirs
