"""What an output format gives the exporter."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import BinaryIO, NamedTuple

from stook_analysis.export.columns import Cells, Column, ColumnSet
from stook_archive.reading import Content

AddRows = Callable[[list[bytes]], object]


class Table(NamedTuple):
    """How rows are to look."""

    column_set: ColumnSet
    guarded: bool = True  # against a spreadsheet's reading of delimited text
    byte_order_mark: bool = False

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.column_set.columns

    def cells(self, contents: list[Content]) -> Iterable[tuple[Column, Cells]]:
        return zip(self.columns, self.column_set.cells(contents), strict=True)


class Layout(NamedTuple):
    """`rows` runs in worker processes and does nearly all the work; `open` frames its rows."""

    rows: Callable[[list[Content], Table], list[bytes]]  # one for each of at least one post
    open: Callable[[BinaryIO, Table], AbstractContextManager[AddRows]]
    needs_payloads: bool = False


@contextmanager
def framed(file: BinaryIO, head: bytes = b"", foot: bytes = b"") -> Iterator[AddRows]:
    file.write(head)
    yield lambda rows: file.write(b"".join(rows))
    file.write(foot)


def joined(lists: Cells) -> list[str]:
    """A column of lists as text."""
    return [" ".join(items) if items else "" for items in lists]
