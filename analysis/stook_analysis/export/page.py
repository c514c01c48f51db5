"""A table as one HTML page that loads and runs nothing."""

from contextlib import AbstractContextManager
from html import escape
from typing import BinaryIO

from stook_analysis.export.columns import Cells, Kind
from stook_analysis.export.layout import AddRows, Layout, Table, framed, joined
from stook_archive.reading import Content

_HEAD = """<!DOCTYPE html>
<html>
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Posts</title>
<style>
table { border-collapse: collapse; font: 14px system-ui, sans-serif }
th, td { border: 1px solid #ccc; padding: 4px 8px; text-align: start; vertical-align: top }
th { position: sticky; top: 0; background: #eee }
td { white-space: pre-wrap; unicode-bidi: plaintext }
th.wide { min-width: 30em }
</style>
</head>
<body>
<table>
"""
_FOOT = b"</tbody>\n</table>\n</body>\n</html>\n"


def _rows(contents: list[Content], table: Table) -> list[bytes]:
    columns = [_column(cells, column.kind) for column, cells in table.cells(contents)]
    rows = zip(*columns, strict=True)
    return [f"<tr><td>{'</td><td>'.join(row)}</td></tr>\n".encode() for row in rows]


def _column(cells: Cells, kind: Kind) -> list[str]:
    if kind in ("count", "flag"):
        return ["" if cell is None else str(cell) for cell in cells]
    texts = joined(cells) if kind == "list" else cells
    return [escape(text, quote=False) if text else "" for text in texts]


def _open(file: BinaryIO, table: Table) -> AbstractContextManager[AddRows]:
    header = "".join(f"<th>{column.name}</th>" for column in table.columns)
    header = header.replace("<th>text<", '<th class="wide">text<')
    return framed(file, f"{_HEAD}<thead><tr>{header}</tr></thead>\n<tbody>\n".encode(), _FOOT)


HTML = Layout(_rows, _open)
