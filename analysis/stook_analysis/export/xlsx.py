"""Excel workbooks.

Rows are written as sheet XML here, in the worker processes, because a library's call for each
cell takes ten times as long as reading the post. Text is an inline string, never a formula.
"""

import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from html import escape
from typing import BinaryIO

from stook_analysis.export.columns import Cells, Kind
from stook_analysis.export.layout import AddRows, Layout, Table, joined
from stook_archive.reading import Content

SHEET_ROWS = 1_048_575  # below the header
SHEET_BYTES = 2**31 - 2**28  # a larger part needs Zip64, which some spreadsheets cannot read
CELL_LENGTH = 32_767  # in UTF-16 units
CUT_MARK = " [cut: too long for a cell]"

_DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f"{_SCHEMAS}/spreadsheetml/2006/main"
_RELATIONS = f"{_SCHEMAS}/officeDocument/2006/relationships"
_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml"
_SHEET_HEAD = (
    f'{_DECLARATION}<worksheet xmlns="{_MAIN}"><sheetViews><sheetView workbookViewId="0">'
    '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/></sheetView>'
    '</sheetViews><sheetFormatPr defaultColWidth="21" defaultRowHeight="15"/><sheetData>'
)
# Style 1 is the Text format, in which a cell stays text when somebody edits it.
_STYLES = (
    f'<styleSheet xmlns="{_MAIN}"><fonts count="1"><font><sz val="11"/><name val="Calibri"/>'
    '</font></fonts><fills count="2"><fill><patternFill patternType="none"/></fill><fill>'
    '<patternFill patternType="gray125"/></fill></fills><borders count="1"><border/></borders>'
    '<cellStyleXfs count="1"><xf/></cellStyleXfs><cellXfs count="2"><xf xfId="0"/>'
    '<xf numFmtId="49" xfId="0" applyNumberFormat="1"/></cellXfs><cellStyles count="1">'
    '<cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>'
)
# What XML cannot hold is spelt _x0001_, so text that looks like that is spelt out too.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_SPELT = re.compile(r"_(?=x[0-9A-Fa-f]{4}_)")


def _rows(contents: list[Content], table: Table) -> list[bytes]:
    columns = [_column(cells, column.kind) for column, cells in table.cells(contents)]
    return [f"<row>{''.join(row)}</row>".encode() for row in zip(*columns, strict=True)]


def _column(cells: Cells, kind: Kind) -> list[str]:
    if kind == "count":
        return ["<c/>" if cell is None else f"<c><v>{cell}</v></c>" for cell in cells]
    if kind == "flag":
        return ["<c/>" if cell is None else f'<c t="b"><v>{cell:d}</v></c>' for cell in cells]
    texts = joined(cells) if kind == "list" else [cell or "" for cell in cells]
    if max(map(len, texts)) > CELL_LENGTH // 2:
        texts = [_fitted(text) for text in texts]
    whole = "".join(texts)
    if "_x" in whole or _CONTROL.search(whole):
        texts = [_CONTROL.sub(_spell, _SPELT.sub(_spell, text)) for text in texts]
    if "&" in whole or "<" in whole or ">" in whole or "\r" in whole:
        texts = [text and escape(text, quote=False).replace("\r", "&#13;") for text in texts]
    start = '<t xml:space="preserve">' if kind == "text" else "<t>"
    return [
        f'<c t="inlineStr" s="1"><is>{start}{text}</t></is></c>' if text else "<c/>"
        for text in texts
    ]


def _spell(match: re.Match[str]) -> str:
    return f"_x{ord(match[0]):04X}_"


def _fitted(text: str) -> str:
    units = text.encode("utf-16-le")
    if len(units) <= 2 * CELL_LENGTH:
        return text
    return units[: 2 * (CELL_LENGTH - len(CUT_MARK))].decode("utf-16-le", "ignore") + CUT_MARK


class _Sheets:
    def __init__(self, book: zipfile.ZipFile, table: Table, files: ExitStack) -> None:
        self.count = 0
        self._book = book
        self._files = files
        names = _column([column.name for column in table.columns], "name")
        self._head = f"{_SHEET_HEAD}<row>{''.join(names)}</row>".encode()
        self._begin()

    def add(self, rows: list[bytes]) -> None:
        while rows:
            if self._rows == SHEET_ROWS or self._bytes > SHEET_BYTES:
                self._begin()
            room = SHEET_ROWS - self._rows
            fitting, rows = rows[:room], rows[room:]
            self._bytes += self._sheet.write(b"".join(fitting))
            self._rows += len(fitting)

    def _begin(self) -> None:
        self._files.close()
        self.count += 1
        self._rows = self._bytes = 0
        name = f"xl/worksheets/sheet{self.count}.xml"
        self._sheet = self._files.enter_context(self._book.open(name, "w"))
        self._files.callback(self._sheet.write, b"</sheetData></worksheet>")
        self._sheet.write(self._head)


@contextmanager
def _open(file: BinaryIO, table: Table) -> Iterator[AddRows]:
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        with ExitStack() as files:
            sheets = _Sheets(book, table, files)
            yield sheets.add
        for name, xml in _parts(sheets.count).items():
            with book.open(name, "w") as part:  # unlike `writestr`, the same bytes at any time
                part.write((_DECLARATION + xml).encode())


def _parts(count: int) -> dict[str, str]:
    numbers = range(1, count + 1)
    inner = [("worksheet", f"worksheets/sheet{number}.xml") for number in numbers]
    inner.append(("styles", "styles.xml"))
    sheets = "".join(
        f'<sheet name="Posts{"" if n == 1 else f" {n}"}" sheetId="{n}" r:id="rId{n}"/>'
        for n in numbers
    )
    types = "".join(
        f'<Override PartName="/xl/{path}" ContentType="{_TYPE}.{kind}+xml"/>'
        for kind, path in [("sheet.main", "workbook.xml"), *inner]
    )
    return {
        "[Content_Types].xml": f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
        '<Default Extension="xml" ContentType="application/xml"/><Default Extension="rels" '
        f'ContentType="application/vnd.openxmlformats-package.relationships+xml"/>{types}</Types>',
        "_rels/.rels": _relations([("officeDocument", "xl/workbook.xml")]),
        "xl/_rels/workbook.xml.rels": _relations(inner),
        "xl/workbook.xml": f'<workbook xmlns="{_MAIN}" xmlns:r="{_RELATIONS}">'
        f"<bookViews><workbookView/></bookViews><sheets>{sheets}</sheets></workbook>",
        "xl/styles.xml": _STYLES,
    }


def _relations(targets: list[tuple[str, str]]) -> str:
    each = "".join(
        f'<Relationship Id="rId{number}" Type="{_RELATIONS}/{kind}" Target="{path}"/>'
        for number, (kind, path) in enumerate(targets, 1)
    )
    return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{each}</Relationships>'


XLSX = Layout(_rows, _open)
