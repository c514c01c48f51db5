"""A page of v1.1 tweets is cut by a guess or skimmed, which must never change what is read."""

import json
import random

import pytest

from stook_analysis.export import sfm
from stook_analysis.export.columns import default_columns
from stook_archive.formats import x_v1
from stook_archive.reading.chunks import Chunk, Source
from stook_archive.reading.records import Reading
from tests.posts import at, tweet

LOOKALIKE = {"created_at": "x", "id": 1, "user": {"id": 2}}
TWISTS = [
    {},
    {"text": ',{"created_at":"x"}],"search_metadata":{}}'},
    {"list": [LOOKALIKE, LOOKALIKE]},
    {"list": [], "search_metadata": {}},
    {"text": "half \ud83d"},
    {"id_str": "1.2e+18"},
    {"user": "somebody"},
    {"user": None, "text": None},
]
FRAMES = [
    b"[%b]",
    b'{"statuses":[%b],"search_metadata":{"count":1}}',
    b'{"statuses":[%b],"search_metadata":{"list":[1,{"created_at":1}]}}',
    b'{"statuses":[%b],"search_metadata":{},"statuses":[]}',
    b'{"statuses":[%b],"other":[1],"search_metadata":{}}',
    b'{"statuses":[%b],"search_metadata":{"count":}}',
    b'{"statuses":[%b],"search_metadata":{}} {}',
    b"[%b ]",
    b"[%b,]",
    b"[%b]]",
]


def page(frame, twists):
    tweets = [{"created_at": None} | tweet(at(n)) | twist for n, twist in enumerate(twists)]
    return frame % b",".join(json.dumps(one, separators=(",", ":")).encode() for one in tweets)


@pytest.mark.parametrize("frame", FRAMES[:2])
def test_an_ordinary_page_is_cut_between_its_tweets(frame):
    data = b"\n" + page(frame, [{}] * 3)
    assert len(x_v1.cut_page(data[1:])[1]) == 3
    reading = Reading(Chunk(Source("page"), data), contents=False)
    for post, offset in zip(reading.posts, reading.offsets, strict=True):
        assert data[offset:].startswith(post.payload)


@pytest.mark.parametrize("contents", [False, True])
def test_the_guess_changes_nothing(monkeypatch, contents):
    rng = random.Random(4)
    pages = [
        page(rng.choice(FRAMES), rng.choices(TWISTS, [12] + [1] * 7, k=rng.randint(1, 4)))
        for _ in range(600)
    ]

    def read_all():
        readings = [Reading(Chunk(Source("page"), data), contents=contents) for data in pages]
        return [(one.posts, one.contents, one.report) for one in readings]

    guessed = read_all()
    monkeypatch.setattr(x_v1, "cut_page", lambda line: (0, []))
    assert guessed == read_all()
    monkeypatch.setattr(Reading, "take_all", lambda *given: False)
    assert guessed == read_all()


@pytest.mark.parametrize("columns", [default_columns(), sfm.V1, sfm.V2])
def test_skimming_changes_no_cell(columns):
    rng = random.Random(5)
    inner = {"created_at": None} | tweet(at(9)) | {"favorite_count": 3}
    twists = TWISTS + [
        {name: value}
        for name in ("retweeted_status", "quoted_status")
        for value in (inner, inner | {"quoted_status": inner}, inner | {"text": 5}, {}, None, 1)
    ]
    twists += [{"source": 1}, {"place": {"full_name": "Oslo"}}, {"retweet_count": "100+"}]
    twists += [{"user": {"id_str": "7", "profile_banner_url": 0}}]
    skimmed = 0
    for _ in range(1000):
        chosen = rng.choices(twists, [30] + [1] * (len(twists) - 1), k=rng.randint(1, 4))
        if rng.random() < 0.3:
            data = b"".join(page(b"%b\n", [twist]) for twist in chosen)
        else:
            data = page(rng.choice(FRAMES + FRAMES[:2] * 5), chosen)
        chunk = Chunk(Source("page"), data)
        full, quick = (Reading(chunk, contents=True, skim=skim) for skim in (None, columns.skim))
        assert quick.report == full.report
        assert columns.cells(quick.contents) == columns.cells(full.contents)
        skimmed += any(not post.payload for post in quick.posts)
    assert skimmed > 300
