"""Rows of a CSV file that a person or a spreadsheet wrote."""

import csv
import io
import re
from collections.abc import Iterator
from functools import partial

from stook_messages.errors import StookError


def read_rows(text: str, name: object, *, comments: bool = True) -> Iterator[tuple[int, list[str]]]:
    """Each row's line and trimmed cells. Empty rows and `#` comments are left out."""
    unquoted = re.sub(r'"[^"]*"', "", text[:100_000]).splitlines()
    separator = max("\t;|,", key=lambda mark: sum(mark in line.strip() for line in unquoted))
    parse = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    reader = parse(file := io.StringIO(text, newline=""))
    padding = re.compile(rf'(?<=") +(?=[{separator}\r\n]|\Z)')  # which strict reading refuses
    line, start = 1, 0
    try:
        for row in reader:
            if reader.line_num > line:  # a stray quote would swallow the rows below it
                record = padding.sub("", text[start : file.tell()])
                next(parse(io.StringIO(record, newline=""), strict=True))
            line, start = reader.line_num + 1, file.tell()
            cells = [cell.strip() for cell in row]
            if any(cells) and not cells[0].startswith(("#", "sep=") if comments else "sep="):
                yield reader.line_num, cells
    except csv.Error as error:
        cause = "a quotation mark is not closed" if reader.line_num > line else error
        raise StookError(f"{name}, line {line}: {cause}") from None
