"""Parquet. Workers send rows as JSON, which Arrow parses without a Python object for each cell."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from stook_analysis.export.layout import AddRows, Layout, Table
from stook_analysis.export.lines import json_lines
from stook_archive.extras import needs_extra
from stook_archive.reading import Content
from stook_messages.errors import StookError

ROW_GROUP_BYTES = 2**24  # of JSON

try:
    import pyarrow
    import pyarrow.json
    import pyarrow.parquet
except ImportError:
    raise StookError(needs_extra("Parquet", "parquet")) from None

_TYPES = {
    "name": pyarrow.string(),
    "text": pyarrow.string(),
    "list": pyarrow.list_(pyarrow.string()),
    "time": pyarrow.timestamp("ms", "UTC"),
    "count": pyarrow.int64(),
    "flag": pyarrow.bool_(),
}


def _rows(contents: list[Content], table: Table) -> list[bytes]:
    """A count beyond 64 bits is no real one, and must not cost the whole file."""
    columns = (
        [n if n is None or abs(n) < 2**63 else None for n in cells] if kind == "count" else cells
        for (_, kind), cells in table.cells(contents)
    )
    return json_lines(columns, table)


@contextmanager
def _open(file: BinaryIO, table: Table) -> Iterator[AddRows]:
    schema = pyarrow.schema([(column.name, _TYPES[column.kind]) for column in table.columns])
    group = bytearray()

    def add(rows: list[bytes]) -> None:
        nonlocal group
        group += b"".join(rows)
        if len(group) >= ROW_GROUP_BYTES:
            writer.write_table(_parsed(group, schema))
            group = bytearray()

    with pyarrow.parquet.ParquetWriter(file, schema, compression="zstd") as writer:
        yield add
        if group:
            writer.write_table(_parsed(group, schema))


def _parsed(lines: bytearray, schema: Any) -> Any:
    try:
        return pyarrow.json.read_json(
            pyarrow.BufferReader(lines),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines)),
            pyarrow.json.ParseOptions(explicit_schema=schema),
        )
    except pyarrow.ArrowInvalid as error:
        raise StookError(f"a value does not fit its Parquet column: {error}") from None


PARQUET = Layout(_rows, _open)
