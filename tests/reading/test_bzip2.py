import bz2
import io
import random
import tarfile

import pytest

from stook_archive.reading import bzip2
from stook_archive.reading.streams import Allowance, Damage, Stream
from stook_messages.errors import StookError
from tests.posts import at, jsonl, tweet

WORDS = random.Random(1)
LINES = jsonl(*(tweet(at(n), text=WORDS.randbytes(100).hex()) for n in range(1500)))
PACKED = bz2.compress(LINES, 1)  # in blocks of 100 KB
BLOCKS = [bit // 8 for bit in bzip2._marks(PACKED)]


def unpack(data):
    """The blocks that were read, and the damage that was reported."""
    stream = Stream(io.BytesIO(data).read, lambda size: None)
    pull = bzip2.Bzip2(stream, Allowance("input", len(data))).pull
    blocks, damage = [], []
    while True:
        try:
            if not (block := pull(0)):
                return blocks, damage
            blocks.append(block)
        except Damage as error:
            damage.append(str(error))


@pytest.mark.parametrize("seed", range(20))
def test_streams_in_a_row_give_what_bz2_gives(monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(bzip2, "BLOCK", rng.choice([1001, 4096, 2**20]))
    parts = [LINES[: rng.choice([0, 1, 500, 250_000])] for _ in range(rng.randint(1, 4))]
    packed = [bz2.compress(part, rng.randint(1, 9)) + bytes(rng.choice([0, 9])) for part in parts]
    blocks, damage = unpack(b"".join(packed))
    assert (b"".join(blocks), damage) == (b"".join(parts), [])


@pytest.mark.parametrize("seed", range(40))
def test_damage_is_reported_and_costs_at_most_two_blocks(capfd, seed):
    rng, whole = random.Random(seed), unpack(PACKED)[0]
    near_a_mark = rng.choice(BLOCKS[:-1]) + rng.randrange(1, 40)
    spot = near_a_mark if seed % 2 else rng.randrange(4, BLOCKS[-1])
    blocks, damage = unpack(PACKED[:spot] + rng.randbytes(rng.choice([2, 9])) + PACKED[spot + 5 :])
    assert damage
    assert blocks == [block for block in whole if block in blocks]
    assert len(blocks) >= len(whole) - 2 >= 4
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("size", [4, BLOCKS[2], BLOCKS[2] + 7, 40_000, -8, -2])
def test_a_cut_is_reported(size):
    blocks, damage = unpack(PACKED[:size])
    assert LINES.startswith(b"".join(blocks))
    assert damage == ["the compressed data is cut short"]


@pytest.mark.parametrize("mark", [1, -1])
@pytest.mark.parametrize("into", range(1, 8))
def test_a_cut_inside_a_mark_keeps_the_block_before_it(mark, into):
    blocks, damage = unpack(PACKED[: BLOCKS[mark] + into])
    assert blocks == unpack(PACKED)[0][: mark % len(BLOCKS)]
    assert damage == ["the compressed data is cut short"]


def test_a_missing_block_is_reported():
    marks, between = bzip2._marks(PACKED), bzip2._Bits.between
    spliced = between(PACKED, 0, marks[1]).then(between(PACKED, marks[2], marks[-1] + 80))
    assert unpack(spliced.padded() + PACKED)[1] == ["the compressed data is corrupt"]


@pytest.mark.parametrize("junk", [b"more", b"x" * 2**23])
def test_what_follows_a_stream_is_reported_and_the_next_is_read(junk):
    blocks, damage = unpack(PACKED + junk + PACKED + bytes(2**23))
    assert b"".join(blocks) == 2 * LINES
    assert damage == ["the compressed data is followed by something else"]


def test_a_mark_that_occurs_inside_a_block_does_no_harm(monkeypatch):
    marks = sorted([*bzip2._marks(PACKED), 8 * BLOCKS[1] + 999])
    monkeypatch.setattr(bzip2, "_marks", lambda data: marks if data == PACKED else [])
    blocks, damage = unpack(PACKED)
    assert (b"".join(blocks), damage) == (LINES, [])


def test_corrupt_blocks_count_as_expansion_over_all_members_of_an_archive(read):
    packed = bytearray(bz2.compress(bytes(100_000)))
    packed[11] ^= 1  # the block's checksum
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz") as tar:
        for number in range(100):
            member = tarfile.TarInfo(f"{number}.bz2")
            member.size = len(packed)
            tar.addfile(member, io.BytesIO(packed))
    with pytest.raises(StookError, match="expands to over 500 times"):
        read(archive.getvalue())


def test_posts_after_a_corrupt_block_are_kept(read):
    spot = BLOCKS[2] + 500
    found = read(PACKED[:spot] + b"??" + PACKED[spot + 2 :])
    assert found.tally.damaged == 1
    assert found.ids[-1] == str(at(1499))
    assert len(found.ids) > 1100
