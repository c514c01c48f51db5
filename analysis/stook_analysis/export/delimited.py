"""CSV and TSV, quoted as the `csv` module would, in a third of its time."""

import codecs
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import groupby
from typing import BinaryIO

import msgspec

from stook_analysis.export.columns import Cells, Column, Kind
from stook_analysis.export.layout import AddRows, Layout, Table, framed, joined
from stook_archive.reading import Content

_FORMULA = r"[\t\r]|\s*[-=+@＝＋－＠]"
_NUMBER = r"[\s($]*[.,]?[0-9][-0-9.,/:%eE+\s)]*\Z"  # or date: 007, 1e5, 3/4
# A test of one cell, and a quicker one of all cells, each after a NUL.
_EVALUATED = re.compile(_FORMULA).match, re.compile(r"\0[-=+@＝＋－＠\s]").search
_MISREAD = (
    re.compile(f"{_FORMULA}|{_NUMBER}").match,
    re.compile(r"\0[-=+@＝＋－＠\s($.,0-9]").search,
)
_QUOTE, _QUOTES = '"', '""'
_FLAGS = {None: "", True: "True", False: "False"}
_encode = msgspec.json.Encoder().encode


def as_text_cell(text: str) -> str:
    """With a mark that keeps a spreadsheet from taking it for a formula."""
    return f"'{text}" if _EVALUATED[0](text) else text


def _rows(separator: str, contents: list[Content], table: Table) -> list[bytes]:
    columns: list[Sequence[str]] = []
    for is_empty, run in groupby(table.cells(contents), _is_empty):
        if is_empty:  # a run of empty columns is joined as one
            columns.append([separator.join("" for _ in run)] * len(contents))
        else:
            columns += [_column(cells, one.kind, separator, table.guarded) for one, cells in run]
    if len(table.columns) == 1:  # an empty line is no row
        columns = [[cell or '""' for cell in columns[0]]]
    rows = map(separator.join, zip(*columns, strict=True))
    return [f"{row}\r\n".encode("latin-1") for row in rows]


def _is_empty(filled: tuple[Column, Cells]) -> bool:
    column, cells = filled
    return column.kind not in ("count", "flag") and not any(cells)  # 0 and False are values


def _column(cells: Cells, kind: Kind, separator: str, guarded: bool) -> Sequence[str]:
    """Each character stands for a byte of UTF-8, so that one emoji does not widen a whole row."""
    if kind == "count":  # three times as fast as formatting each
        return _encode(cells)[1:-1].decode().replace("null", "").split(",")
    if kind == "flag":
        return [_FLAGS[cell] for cell in cells]
    texts = joined(cells) if kind == "list" else cells
    # Most columns need nothing done, which one look at the whole column shows.
    try:
        whole = "\0".join(texts)
    except TypeError:
        whole = "\0".join(texts := [cell or "" for cell in cells])
    needs_guard, any_needs_guard = _MISREAD if kind == "text" else _EVALUATED
    if guarded and (needs_guard(texts[0]) or any_needs_guard(whole)):
        texts = [
            f"'{text}"
            if text and not text[0].isalpha() and (text[0] == "@" or needs_guard(text))
            else text
            for text in texts
        ]
    if separator in whole or '"' in whole or "\n" in whole or "\r" in whole:
        texts = [
            f'"{text.replace(_QUOTE, _QUOTES)}"'
            if separator in text or '"' in text or "\n" in text or "\r" in text
            else text
            for text in texts
        ]
    if whole.isascii():
        return texts
    return [text if text.isascii() else text.encode().decode("latin-1") for text in texts]


def _open(separator: str, file: BinaryIO, table: Table) -> AbstractContextManager[AddRows]:
    header = separator.join(column.name for column in table.columns).encode() + b"\r\n"
    return framed(file, codecs.BOM_UTF8 + header if table.byte_order_mark else header)


CSV = Layout(partial(_rows, ","), partial(_open, ","))
TSV = Layout(partial(_rows, "\t"), partial(_open, "\t"))
