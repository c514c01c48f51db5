"""Leaving a response's body for a worker to decompress must never change what is read."""

import gzip
import random

import pytest

from stook_archive.reading import Tally, map_contents, read_contents, streams
from stook_archive.reading.compression import Gzipped
from stook_archive.reading.containers import events
from stook_messages.errors import StookError
from tests.store.tools import response, tweet


def posts_of(contents):
    return [(each.post, each.source) for each in contents]


def record(rng, number):
    text = b"".join(tweet(100 * number + n, text=rng.randbytes(40).hex()) for n in range(1, 6))
    body = gzip.compress(text + rng.choice([b"", b"junk\n"]))
    spot, small_size = rng.randrange(12, len(body)), (5000).to_bytes(4, "little")
    odd = [
        body + body,
        body + b"more" + small_size,
        body[:spot] + small_size,
        body[:spot] + b"??" + body[spot + 2 :],
        body[:-4] + (len(body) + 9).to_bytes(4, "little"),
        text,
    ]
    body, headers = rng.choice(odd) if rng.random() < 0.3 else body, b""
    if rng.random() < 0.3:
        body, headers = (
            b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body),
            b"Transfer-Encoding: chunked\r\n",
        )
    whole = response(body, status=rng.choice([200] * 9 + [429]), headers=headers)
    return whole[: rng.randrange(len(whole))] if number and rng.random() < 0.05 else whole


@pytest.mark.parametrize("seed", range(30))
def test_workers_read_what_one_process_reads(tmp_path, tiny_chunks, seed):
    rng, expected, found = random.Random(seed), [], []
    (path := tmp_path / "in.warc.gz").write_bytes(b"".join(record(rng, n) for n in range(20)))
    met = events([path], leaves_gzipped=True)
    assert any(isinstance(getattr(event, "data", None), Gzipped) for event in met)
    posts = posts_of(read_contents([path], Tally(on_reject=expected.append)))
    batches = map_contents([path], Tally(on_reject=found.append), posts_of, 1 + seed % 2)
    assert [post for batch in batches for post in batch] == posts
    assert found == expected


@pytest.mark.parametrize("claim", [None, 200_000])
def test_a_body_counts_as_expansion_whatever_it_claims(tmp_path, monkeypatch, claim):
    monkeypatch.setattr(streams, "FREE_BYTES", 0)
    body = gzip.compress(b"\n" * 4_000_000 + tweet(1))
    body = body[:-4] + claim.to_bytes(4, "little") if claim else body
    (path := tmp_path / "in.warc.gz").write_bytes(response(body) * 3)
    with pytest.raises(StookError, match="expands to over"):
        list(map_contents([path], Tally(), posts_of, 1))
