"""Damage costs only what it touches, and is never silent."""

import gzip
import io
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
