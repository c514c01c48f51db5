"""Reading pruned files back, in each form that SMET wrote."""

import codecs
import os
from decimal import Decimal
from typing import TypeVar

import msgspec

from stook_analysis.bundles.folders import RunFiles, visible
from stook_archive.reading.records import without_lone_surrogates
from stook_messages.errors import StookError

_T = TypeVar("_T")
EXACT_IN_FLOATS = 2**53


class Row(msgspec.Struct, gc=False):
    id: int | str | float
    text: str | None = None
    date: str | None = None
    fav: int | None = None
    rtc: int | None = None
    u: str | None = None
    uid: int | str | float | None = None
    hashtags: list[str] | None = None
    rt_id: int | str | float | None = None
    rt_fav: int | None = None
    rt_rtc: int | None = None
    rt_u: str | None = None
    rt_uid: int | str | float | None = None
    candidate: str | None = None
    q: str | None = None  # only in the expanded form, which has a row for each query


def is_pruned(run: RunFiles) -> bool:
    """SMET's failures left files that are empty or cut short."""
    if not run.pruned.is_file():
        return run.pruned_parts.is_dir()
    with run.pruned.open("rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - 64))
        ending = b"".join(file.read().split())
    return ending.endswith(b"}]") or ending == b"[]"


def read_rows(run: RunFiles, kind: type[_T]) -> list[_T]:
    parts = [run.pruned_parts / name for name in visible(run.pruned_parts) if name[0] != "_"]
    rows: list[_T] = []
    for path in [run.pruned] if run.pruned.is_file() else sorted(parts):
        data = without_lone_surrogates(path.read_bytes().removeprefix(codecs.BOM_UTF8).strip())
        try:
            if data.startswith(b"{") or not (data or path == run.pruned):
                rows += msgspec.json.Decoder(kind).decode_lines(data)
            else:
                rows += msgspec.json.decode(data, type=list[kind])  # type: ignore[valid-type]
        except (ValueError, RecursionError) as error:
            raise StookError(f"{path}: {error}; `rebuild` writes it again") from None
    return rows


def is_doubtful(run: RunFiles) -> bool:
    """Whether a pruned file is missing, damaged or empty, or has ids that jq rounded."""
    try:
        rows = read_rows(run, Row)
    except StookError:
        return True
    long = [row.id for row in rows if not isinstance(row.id, str) and row.id > EXACT_IN_FLOATS]
    return not rows or (bool(long) and all(map(could_be_rounded, long)))


def could_be_rounded(number: float) -> bool:
    return isinstance(number, float) or number >= 2**64 or Decimal(repr(float(number))) == number
