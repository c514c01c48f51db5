"""Damage costs only what it touches, and is never silent."""

import gzip
import io
import json
import random
import tarfile
import zipfile

import pytest

from tests.posts import at, jsonl, tweet

LINES = [jsonl(tweet(at(n), text="owl " * 100)) for n in range(1000)]
IDS = [str(at(n)) for n in range(1000)]


def tar(*parts, name="{}.jsonl"):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for number, part in enumerate(parts):
            member = tarfile.TarInfo(name.format(number))
            member.size = len(part)
            archive.addfile(member, io.BytesIO(part))
    return file.getvalue()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("name", ["{}.jsonl", "long/" * 40 + "{}.jsonl"], ids=["short", "long"])
def test_joined_tars_are_read_whole(read, pack, name):
    found = read(pack(tar(*LINES[:2], name=name)) + pack(tar(*LINES[2:5], name=name)))
    assert (found.ids, found.rejects) == (IDS[:5], [])


@pytest.mark.parametrize("seed", range(30))
def test_a_ruined_tar_header_costs_its_member_and_is_reported(read, seed):
    rng, data = random.Random(seed), bytearray(tar(*LINES[:5]))
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        start = archive.getmembers()[number := rng.randrange(1, 5)].offset
    ruin = rng.choice([bytes(512), bytes(700), rng.randbytes(9), rng.randbytes(512)])
    data[start : start + len(ruin)] = ruin
    found = read(bytes(data))
    assert (found.ids, found.tally.damaged) == (IDS[:number] + IDS[number + 1 : 5], 1)


def test_every_cut_of_a_tar_is_reported(read):
    whole = tar(*LINES[:3])
    for size in range(2048, len(whole.rstrip(b"\0")) + 1024, 128):
        assert read(whole[:size]).tally.damaged, size


def test_a_sparse_member_is_named(read):
    member = tarfile.TarInfo("holes.jsonl")
    member.type = tarfile.GNUTYPE_SPARSE
    found = read(member.tobuf(tarfile.GNU_FORMAT) + tar(LINES[0]))
    assert (found.ids, found.tally.skipped) == (IDS[:1], 1)


@pytest.mark.parametrize("before", [b"", tar(LINES[9])], ids=["alone", "joined"])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_members_that_became_zeros_are_reported(read, before, count):
    data = bytearray(tar(*LINES[:6]))
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        start, end = (archive.getmembers()[number].offset for number in (1, 1 + count))
    data[start:end] = bytes(end - start)
    found = read(before + data)
    assert (found.ids[bool(before) :], found.tally.damaged) == (IDS[:1] + IDS[1 + count : 6], 1)


def test_joined_tars_need_not_fill_their_records(read):
    found = read(tar(LINES[0])[:1536] + bytes(1024) + tar(LINES[1]) + tar(LINES[2]))
    assert (found.ids, found.rejects) == (IDS[:3], [])


def header(kind, size=0, *, at=0, put=b""):
    member = tarfile.TarInfo("odd.jsonl")
    member.type, member.size = kind, size
    block = bytearray(member.tobuf(tarfile.GNU_FORMAT))
    block[at : at + len(put)], block[148:156] = put, b" " * 8
    block[148:156] = b"%06o\0 " % sum(block)
    return bytes(block)


def test_an_appended_member_of_the_oldest_format_is_read(read):
    old = header(tarfile.AREGTYPE, len(LINES[1]), at=257, put=bytes(8))
    found = read(tar(LINES[0])[:1536] + old + LINES[1].ljust(2048, b"\0"))
    assert (found.ids, found.rejects) == (IDS[:2], [])


@pytest.mark.parametrize(
    "odd",
    [
        header(tarfile.GNUTYPE_LONGNAME, 2**80),
        header(tarfile.XHDTYPE, 2**80),
        header(tarfile.GNUTYPE_LONGNAME) * 2000,
        header(tarfile.GNUTYPE_SPARSE, at=482, put=b"\1"),
    ],
    ids=["huge name", "huge pax header", "endless names", "cut sparse map"],
)
def test_an_impossible_tar_header_is_damage(read, odd):
    found = read(tar(LINES[0])[:1536] + odd)
    assert (found.ids, found.tally.damaged) == (IDS[:1], 1)


def bad_gzip(data):
    packed = gzip.compress(data)
    return packed[:-8] + b"????" + packed[-4:]


def bad_zip(data):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("posts.jsonl", data)
    return file.getvalue().replace(b"owl", b"fox", 1)


@pytest.mark.parametrize("pack", [bad_gzip, bad_zip])
def test_a_failed_checksum_costs_little_and_the_summary_warns_of_altered_posts(read, pack):
    found = read(pack(b"".join(LINES)))
    assert len(found.ids) >= len(LINES) - 2**16 // len(LINES[0]) - 1
    assert "may be altered" in found.tally.summary()


@pytest.mark.parametrize("torn", [b"", LINES[1][:50]])
def test_the_post_after_the_nuls_of_a_crash_is_kept(read, torn):
    found = read(LINES[0] + torn + bytes(4000) + LINES[2] + LINES[3])
    assert found.ids == [IDS[0], IDS[2], IDS[3]]
    assert [reject.line for reject in found.rejects] == [2]


@pytest.mark.parametrize("odd", ["nan", "inf", "-inf"])
@pytest.mark.parametrize("place", range(3))
def test_a_number_that_json_lacks_costs_one_post_of_an_array(read, odd, place):
    posts = [
        tweet(at(n)) | {"text": "NaN", "geo": float(odd) if n == place else 0} for n in range(3)
    ]
    found = read(json.dumps(posts).encode())
    assert (len(found.posts), found.tally.rejected, found.tally.damaged) == (2, 1, 0)
    assert all(b'"NaN"' in post.payload for post in found.posts)
