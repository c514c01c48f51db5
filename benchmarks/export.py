"""`stook export` against twarc-csv and json2csv, in each format, and at two sizes."""

import csv
import gzip
import io
import sys
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from benchmarks import corpora
from benchmarks.measure import STOOK, Measure, Row, in_turns, median, run, warmed
from stook_analysis.export.choices import FORMATS

SIZES = (corpora.SMALL, corpora.MEDIUM)
FEWER_ROWS, MORE_ROWS = 300_000, 1_100_000  # both have more ids than are kept in memory
_TURNS = {corpora.SMALL: 15, corpora.MEDIUM: 5, corpora.LARGE: 3}
_TWARC_CSV = "from twarc_csv import csv; csv()"  # `twarc2 csv`, without its login
_SEARCH = "https://api.twitter.com/1.1/search/tweets.json?q=example&count=100"


class _Rival(NamedTuple):
    name: str
    arguments: list[str | Path]  # of Python
    goal: int


def rows(scratch: Path) -> Iterator[Row]:
    twarc_csv = _Rival("twarc-csv", ["-c", _TWARC_CSV, "--hide-progress"], 5)
    json2csv = _Rival("json2csv", ["-P", Path(__file__).with_name("plain_json2csv.py")], 8)
    for count in SIZES:
        pages = corpora.v2_pages(scratch, count)
        yield from _against(scratch, "v2 pages", count, pages, twarc_csv)
    for count in (*SIZES, corpora.LARGE):
        warc = v1_warc(scratch, count)
        yield from _against(scratch, "v1.1 WARCs", count, warc, json2csv)
    yield from _formats(scratch)
    yield from _memory(scratch)


def _export(source: Path, target: Path, *options: str) -> Measure:
    target.unlink(missing_ok=True)  # which is no part of the time
    return run([*STOOK, "export", warmed(source), "-o", target, *options])


def _against(scratch: Path, kind: str, count: int, source: Path, rival: _Rival) -> Iterator[Row]:
    work, (name, arguments, goal) = f"{kind}, {count:,}", rival
    theirs = scratch / "baseline.csv"
    outputs = {columns: scratch / f"{columns}.csv" for columns in ("default", "sfm")}
    baseline, *ours = in_turns(
        lambda: run([sys.executable, *arguments, warmed(source), theirs]),
        *(partial(_export, source, path, "--columns", key) for key, path in outputs.items()),
        times=_TURNS[count],
    )
    for (columns, path), took in zip(outputs.items(), ours, strict=True):
        if _ids(path) != _ids(theirs):
            raise RuntimeError(f"{work}: Stook and {name} wrote different posts")
        ratio = baseline.seconds / took.seconds
        yield Row(
            f"CSV from {work}, {columns} columns",
            str(took),
            f"{name}: {baseline}",
            f"{ratio:.1f}x faster",
            f"{goal}x",
            ratio >= goal,
        )


def _ids(table: Path) -> list[str]:
    with table.open(newline="", encoding="utf-8-sig") as file:
        return [row["id"] for row in csv.DictReader(file)]


def _formats(scratch: Path) -> Iterator[Row]:
    source, count = corpora.corpus(scratch), corpora.MEDIUM
    times = {
        name: median(lambda n=name: _export(source, scratch / "output", "--format", n))
        for name in FORMATS
    }
    for name, took in times.items():
        result = (
            f"{count / took.seconds:,.0f} posts/s, {took.seconds / times['csv'].seconds:.1f}x CSV"
        )
        yield Row(f"Export as {name}, {count:,}", str(took), "", result, "", None)


def _memory(scratch: Path) -> Iterator[Row]:
    sources = [corpora.corpus(scratch, count) for count in (FEWER_ROWS, MORE_ROWS)]
    for name in ("csv", "xlsx", "parquet", "gexf"):
        few, many = (_export(source, scratch / "output", "--format", name) for source in sources)
        ratio = many.peak_mb / few.peak_mb
        yield Row(
            f"Memory for {name}, {MORE_ROWS:,} rows",
            str(many),
            f"{FEWER_ROWS:,} rows: {few}",
            f"{ratio:.2f}x the memory",
            "at most 1.3x",
            ratio <= 1.3,
        )


def v1_warc(scratch: Path, count: int) -> Path:
    """The mixed corpus as search pages, gzipped in transit as the API sent them."""
    lines = corpora.corpus(scratch, count)

    def records() -> Iterator[bytes]:
        with lines.open("rb") as file:
            while page := [line.rstrip() for line in islice(file, corpora.PAGE_SIZE)]:
                yield _response(b'{"statuses":[%b],"search_metadata":{}}' % b",".join(page))

    return corpora.cached(scratch, f"v1-{count}.warc.gz", records)


def _response(body: bytes) -> bytes:
    headers = [("content-type", "application/json"), ("content-encoding", "gzip")]
    writer = WARCWriter(buffer := io.BytesIO(), gzip=True)
    writer.write_record(
        writer.create_warc_record(
            _SEARCH,
            "response",
            payload=io.BytesIO(gzip.compress(body, 6)),
            http_headers=StatusAndHeaders("200 OK", headers, protocol="HTTP/1.1"),
        )
    )
    return buffer.getvalue()
