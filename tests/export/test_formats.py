"""Each format, read back by a library that shares no code with the writer."""

import io
import json
from datetime import UTC, datetime
from functools import reduce
from html.parser import HTMLParser
from operator import getitem
from xml.etree import ElementTree

import openpyxl
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.utils.escape import unescape

from stook_analysis.export import export_posts, xlsx
from stook_analysis.export.choices import FORMATS
from stook_analysis.export.columns import DEFAULT_NAMES, iso_time
from tests.export.tools import exported, saved, table, tweet
from tests.support import ROOT

FORMULAS = ["=1+1", "@brand hi", "-5", "+1", "\t=1", " =1", "007", "1e5", "3/4"]
LONG_ID = "1294030472427835393"


def sheets(data):
    return [list(sheet.iter_rows()) for sheet in openpyxl.load_workbook(io.BytesIO(data))]


def parquet(data):
    return pyarrow.parquet.read_table(pyarrow.BufferReader(data), use_threads=False)


class Page(HTMLParser):
    def __init__(self, data):
        super().__init__()
        self.tags, self.cells = set(), []
        self.feed(data.decode())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.cells += [""] * (tag == "td")

    def handle_data(self, data):
        if self.cells:
            self.cells[-1] += data


@given(st.lists(st.text(st.sampled_from('a,"\t\r\n\0\x01<&=_x0é🙂 ')) | st.text(), max_size=5))
def test_any_text_comes_back_whole(tmp_path_factory, texts):
    texts = [*texts, "_x0041_"]
    source = saved(tmp_path_factory.getbasetemp(), [tweet(*each) for each in enumerate(texts)])
    for format, delimiter in (("csv", ","), ("tsv", "\t")):
        rows = table(exported(source, format, unguarded=True, columns="text"), delimiter)
        assert [row["text"] for row in rows] == texts
        for row, text in zip(table(exported(source, format), delimiter), texts, strict=True):
            assert row["text"] in (text, f"'{text}")
            assert not row["text"].lstrip().startswith(tuple("=+-@"))
    assert [json.loads(line)["text"] for line in exported(source, "json").splitlines()] == texts
    assert parquet(exported(source, "parquet"))["text"].to_pylist() == texts
    (rows,) = sheets(exported(source, "xlsx", columns="id,text"))
    assert [unescape(row[1].value or "") for row in rows[1:]] == texts


@given(st.integers(0, 4 * 10**12))
def test_times_are_spelt_as_datetime_spells_them(time_ms):
    assert iso_time(time_ms) == datetime.fromtimestamp(time_ms // 1000, UTC).isoformat()


@pytest.mark.parametrize("columns", ["default", "sfm-v1", "sfm-v2"])
def test_text_is_never_a_formula(tmp_path, columns):
    tweets = [tweet(number, text, lang="=2") for number, text in enumerate(FORMULAS)]
    source = saved(tmp_path, tweets)
    rows = table(exported(source, "csv", columns=columns))
    assert [row["text"] for row in rows] == [f"'{text}" for text in FORMULAS]
    assert {row.get("lang") or row["language"] for row in rows} == {"'=2"}
    (cells,) = sheets(exported(source, "xlsx", columns=columns))
    place = [cell.value for cell in cells[0]].index("text")
    assert [(row[place].value, row[place].data_type) for row in cells[1:]] == [
        (text, "s") for text in FORMULAS
    ]


def test_markup_stays_text_in_a_page(tmp_path):
    text = '</td><script>alert("&amp;")</script>'
    page = Page(exported(saved(tmp_path, [tweet(1, text)]), "html", columns="text,id"))
    assert page.cells[0] == text
    assert "script" not in page.tags


def test_ids_are_exact_in_a_column_with_blanks(tmp_path):
    source = saved(tmp_path, [tweet(1), tweet(2, in_reply_to_status_id=int(LONG_ID))])
    (rows,) = sheets(exported(source, "xlsx", columns="id,reply_to_id"))
    assert [row[1].value for row in rows[1:]] == [None, LONG_ID]
    stored = parquet(exported(source, "parquet"))
    assert stored["reply_to_id"].to_pylist() == [None, LONG_ID]
    assert stored["created_at"][0].as_py() == datetime(2023, 3, 1, tzinfo=UTC)
    assert [row["reply_to_id"] for row in table(exported(source, "csv"))] == ["", LONG_ID]


def test_sheets_split_and_a_long_cell_says_that_it_is_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(xlsx, "SHEET_ROWS", 2)
    source = saved(tmp_path, [tweet(number, "🙂" * 20_000) for number in range(5)])
    book = sheets(exported(source, "xlsx", columns="text"))
    assert [(rows[0][0].value, len(rows)) for rows in book] == [("text", n) for n in (3, 3, 2)]
    text = book[0][1][0].value
    assert text.endswith(xlsx.CUT_MARK)
    assert len(text.encode("utf-16-le")) <= 2 * 32_767


def test_the_network_counts_replies_and_reposts_between_accounts(tmp_path):
    reply = {"in_reply_to_status_id": 5, "in_reply_to_screen_name": "User8"}
    tweets = [
        tweet(1, **reply, in_reply_to_user_id=8),
        tweet(2, **reply),  # names the account by its handle alone
        tweet(3, retweeted_status=tweet(9, by=8)),
        tweet(3, retweeted_status=tweet(9, by=8)),
        tweet(4, user={"id_str": "9", "screen_name": '<"\x01'}),
    ]
    root = ElementTree.fromstring(exported(saved(tmp_path, tweets), "gexf"))
    nodes = {node.get("id"): node.get("label") for node in root.iterfind(".//{*}node")}
    assert nodes == {"7": "user7", "8": "user8", "9": '<"\ufffd'}
    (edge,) = root.iterfind(".//{*}edge")
    assert [edge.get(name) for name in ("source", "target", "weight")] == ["7", "8", "3"]
    assert [value.get("value") for value in edge.iterfind(".//{*}attvalue")] == ["2", "1"]


def test_whole_posts_pass_through_byte_for_byte(tmp_path):
    source = saved(tmp_path, [tweet(1, "half a pair \ud83d"), tweet(2, "é")])
    assert exported(source, "json_full") == source.read_bytes()
    assert table(exported(source, "csv", columns="sfm"))[0]["text"] == "half a pair \ufffd"


@pytest.mark.parametrize("format", FORMATS)
def test_no_posts_make_an_empty_table(tmp_path, format):
    data = exported(saved(tmp_path, [tweet(1)]), format, since="2030-01-01")
    count = {
        "xlsx": lambda: len(sheets(data)[0]) - 1,
        "parquet": lambda: parquet(data).num_rows,
        "html": lambda: len(Page(data).cells),
        "gexf": lambda: len(ElementTree.fromstring(data).findall(".//{*}node")),
    }.get(format, lambda: len(data.splitlines()) - format.endswith("sv"))
    assert count() == 0


def test_every_default_column_is_documented():
    manual = (ROOT / "docs" / "export.md").read_text()
    assert [name for name in DEFAULT_NAMES if f"`{name}`" not in manual] == []


def test_a_count_beyond_64_bits_does_not_cost_the_parquet_file(tmp_path):
    source = saved(tmp_path, [tweet(n, "hi") | {"favorite_count": 10**n} for n in (1, 30)])
    assert parquet(exported(source, "parquet"))["like_count"].to_pylist() == [10, None]


@pytest.mark.parametrize("odd", [{"place": "Oslo"}, {"retweeted_status": {"text": 5}}])
def test_a_field_of_an_odd_shape_costs_only_its_own_cells(tmp_path, odd):
    source = saved(tmp_path, [tweet(1, "half \ud83d", source="An app", **odd)])
    [row] = table(exported(source, "csv", columns="sfm"))
    assert (row["source"], row["place"], row["text"]) == ("An app", "", "half \ufffd")


@pytest.mark.parametrize("first", ["=1+1", " @a", "007"])
def test_the_first_cell_of_a_column_is_guarded_like_the_rest(tmp_path, first):
    source = saved(tmp_path, [tweet(1, first), tweet(2, "plain")])
    assert [row["text"] for row in table(exported(source, "csv"))] == [f"'{first}", "plain"]


def test_an_odd_field_deep_in_a_retweet_leaves_its_author_and_likes(tmp_path):
    quoted = tweet(1, by=1, lang=1)
    original = tweet(2, by=2, favorite_count=500, quoted_status=quoted)
    source = saved(tmp_path, [tweet(3, retweeted_status=original, quoted_status=quoted)])
    [row] = table(exported(source, "csv", columns="sfm"))
    assert (row["favorite_count"], row["retweet_or_quote_screen_name"]) == ("500", "User2")


def paths_in(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from paths_in(inner, (*path, key))


def with_each_field_spoilt(record):
    for *parents, last in list(paths_in(record))[1:]:
        for odd in (12, 1.5, "x", "", True, None, [], ["x"], [{}], {}, {"x": 1}):
            spoilt = json.loads(json.dumps(record))
            reduce(getitem, parents, spoilt)[last] = odd
            yield spoilt


@pytest.mark.parametrize("columns", ["default", "sfm-v1", "sfm-v2"])
def test_no_shape_of_any_field_stops_an_export(tmp_path, columns):
    links = {"urls": [{"expanded_url": "https://example.org"}]}
    reply = {"in_reply_to_status_id_str": "5", "in_reply_to_user_id_str": "6", "entities": links}
    v1 = tweet(2, retweeted_status=tweet(1, favorite_count=1), place={"full_name": "a"}, **reply)
    post = {"id": "1", "text": "a", "author_id": "7", "entities": links, "geo": {"place_id": "p"}}
    user = {"id": "7", "username": "a", "entities": {"url": links, "description": links}}
    v2 = {
        "data": [post | {"id": "2", "referenced_tweets": [{"type": "retweeted", "id": "1"}]}],
        "includes": {"tweets": [post], "users": [user]},
    }
    source = saved(tmp_path, [v1, *with_each_field_spoilt(v1), *with_each_field_spoilt(v2)])
    done = export_posts(source, tmp_path / "out.csv", columns=columns, keep_duplicates=True)
    assert len(table(done.files[0].read_bytes())) == done.tally.posts > 400


@pytest.mark.parametrize("original", [{"id": 5}, {"id_str": "5", "user": {}, "lang": 1}])
def test_a_retweet_of_a_stub_or_a_damaged_post_is_still_a_repost(tmp_path, original):
    [row] = table(exported(saved(tmp_path, [tweet(1, retweeted_status=original)]), "csv"))
    assert (row["type"], row["reposted_id"]) == ("repost", "5")


@pytest.mark.parametrize("likes", [13, 13.0, "13"])
def test_a_v2_count_may_be_spelt_as_a_data_frame_leaves_it(tmp_path, likes):
    source = saved(tmp_path, [{"id": "1", "text": "a", "public_metrics": {"like_count": likes}}])
    [row] = table(exported(source, "csv", columns="sfm"))
    assert row["public_metrics.like_count"] == "13"
