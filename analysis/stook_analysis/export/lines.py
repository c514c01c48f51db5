"""The formats with a line for each post: rows as JSON, whole posts, and ids."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import BinaryIO

import msgspec

from stook_analysis.export.columns import Cells
from stook_analysis.export.flatten import whole_post
from stook_analysis.export.layout import AddRows, Layout, Table, framed
from stook_archive.reading import Content

_encode = msgspec.json.Encoder().encode


def _rows(contents: list[Content], table: Table) -> list[bytes]:
    return json_lines(table.column_set.cells(contents), table)


def json_lines(columns: Iterable[Cells], table: Table) -> list[bytes]:
    names = [column.name for column in table.columns]
    rows = zip(*columns, strict=True)
    return [_encode(dict(zip(names, row, strict=True))) + b"\n" for row in rows]


def _whole_posts(contents: list[Content], table: Table) -> list[bytes]:
    return [whole_post(content) + b"\n" for content in contents]


def _ids(contents: list[Content], table: Table) -> list[bytes]:
    return [f"{content.post.id}\n".encode() for content in contents]


def _open(file: BinaryIO, table: Table) -> AbstractContextManager[AddRows]:
    return framed(file)


JSON = Layout(_rows, _open)
JSON_FULL = Layout(_whole_posts, _open, needs_payloads=True)
DEHYDRATE = Layout(_ids, _open)
