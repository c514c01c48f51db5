"""Lists of post ids as people save them: one on each line, or in a column with a title."""

import re
from typing import BinaryIO

from stook_archive.files import text_in
from stook_archive.tables import read_rows
from stook_messages.errors import StookError

_MAX_MB = 1024
# In lower case without punctuation, the surest first.
_TITLES = ("tweetid", "postid", "statusid", "idstr", "id", "tweetids", "ids", "uri", "url")
_X_SITE = re.compile(r"(?:https?://)?(?:\w+\.)?(?:(?:[fv]x)?twitter|(?:fixup|fixv)?x)\.com/", re.I)
_X_ID = re.compile(
    rf"(?:{_X_SITE.pattern}(?:#!/)?[\w/]*status(?:es)?/(\d{{1,19}})(?:[/?#].*)?"
    r"|(?:id:|tag:search\.twitter\.com,2005:)?(\d{1,19}))",
    re.A | re.I,
)
ROUNDED = re.compile(r"\d([.,]\d+)?e\+?\d+|\d+\.0+", re.I)
_FAILED_FORMULA = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_WORD = re.compile(r"[^\W\d_]{3}")


def post_id(text: str) -> str:
    """An X id, from itself or its link. Other platforms' links and URIs stay as they are."""
    text = text.strip().strip("'\"")
    if found := _X_ID.fullmatch(text):
        return str(int(found[1] or found[2]))
    # Any other link to X would be reported as a post that is gone.
    if re.fullmatch(r"(at|https?)://[^\s,]+", text) and not _X_SITE.match(text):
        return text
    if ROUNDED.fullmatch(text):
        raise StookError(f"a spreadsheet has rounded the id {text}; format its column as text")
    raise StookError(f"{text[:60]!r} is not a post's id or link")


def ids_in(file: BinaryIO) -> list[str]:
    return read_ids(text_in(file, file.name, _MAX_MB), file.name)


def read_ids(text: str, name: str) -> list[str]:
    """Each id once, in order. Titles may stand above the first; any other mistake is an error."""
    ids: dict[str, None] = {}
    column = title = doubtful = None
    for line, cells in read_rows(text, name, comments=False):
        if cells[0].startswith("#") and _is_comment(cells, column):
            continue
        try:
            if not ids and column is None and not any(map(_has_an_id, cells)):
                column, title = _id_column(cells), title or line
                doubtful = doubtful or next(((line, c) for c in cells if _may_be_an_id(c)), None)
            elif column is not None:
                if cell := "".join(cells[column : column + 1]):
                    ids[post_id(cell)] = None
            elif len(filled := [cell for cell in cells if cell]) == 1:
                ids[post_id(filled[0])] = None
            else:
                raise StookError("several values; write one id a line, or title its column `id`")
        except StookError as error:
            raise StookError(f"{name}, line {line}: {error}") from None
    if doubtful and column is None:  # above a column's title, it was no id
        raise StookError(
            f"{name}, line {doubtful[0]}: {doubtful[1][:60]!r} is not a post's id or link; "
            "if it is a title, put # before it"
        )
    if title and not ids and column is None:
        raise StookError(f"{name}, line {title}: not a post's id or link")
    return list(ids)


def _is_comment(cells: list[str], column: int | None) -> bool:
    """A row of a table may begin with a hashtag, and a spreadsheet writes #N/A for a lost id."""
    cell = "".join(cells[column : column + 1]) if column else ""
    if _has_an_id(cell) or _may_be_an_id(cell):
        return False
    if cells[0] == "#" and _id_column(cells):  # the title of a column of row numbers
        return False
    return not _FAILED_FORMULA.fullmatch(cells[0])


def _has_an_id(cell: str) -> bool:
    """True of a long id that is damaged too."""
    cell = cell.strip("'\"")
    return bool(_X_ID.fullmatch(cell) or re.search(r"\d{10}|://", cell) or ROUNDED.fullmatch(cell))


def _may_be_an_id(cell: str) -> bool:
    """Whether it looks as much like a damaged id or link as like a title, such as `May 2024`."""
    if re.search(r"\d{5}|:/|\.[a-z]+/|did:", cell) or _FAILED_FORMULA.fullmatch(cell):
        return True
    return bool(re.search(r"\d", cell) and not _WORD.search(cell))


def _id_column(cells: list[str]) -> int | None:
    titles = ["" if _may_be_an_id(cell) else re.sub(r"[^a-z]", "", cell.lower()) for cell in cells]
    return next((titles.index(title) for title in _TITLES if title in titles), None)
