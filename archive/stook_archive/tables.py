"""Rows of a CSV file that a person or a spreadsheet wrote."""

import csv
import io
import re
from collections.abc import Iterator

from stook_messages.errors import StookError


def read_rows(text: str, name: object, *, comments: bool = True) -> Iterator[tuple[int, list[str]]]:
    """Each row's line and trimmed cells. Empty rows and `#` comments are left out."""
    unquoted = re.sub(r'"[^"]*"', "", text[:100_000]).splitlines()
    separator = max("\t;|,", key=lambda mark: sum(mark in line.strip() for line in unquoted))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells) and not cells[0].startswith(("#", "sep=") if comments else "sep="):
                yield reader.line_num, cells
    except csv.Error as error:
        raise StookError(f"{name}, line {reader.line_num}: {error}") from None
