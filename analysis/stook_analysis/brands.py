"""Brands: the accounts whose responses are measured, from a CSV file or a start message."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from stook_archive.files import read_text
from stook_archive.post import User
from stook_archive.tables import read_rows
from stook_messages.errors import BadMessage, StookError
from stook_messages.harvest import Brand, BrandSpec

# Column titles in lower case without punctuation, the surest first.
_HANDLE_TITLES = ("screenname", "handle", "username", "account", "user", "brand", "name")
_ID_TITLES = ("userid", "idstr", "id", "uid", "accountid", "did")
_TITLE_PREFIX = re.compile(r"^(twitter|brand|x)+(?=.)")
_HANDLE = re.compile(
    r"(?:(?:https?://)?(?:\w+\.)?(?:twitter|x)\.com/)?@?(\w[\w.@-]*(?::\d+)?)/?", re.A
)
_NUMBER = re.compile(r"(\d+|\d{1,3}(?:([,.'’\s])\d{3})(?:\2\d{3})*)(?:[.,]00?)?")
_URI = re.compile(r"did:|https://[^/]+/@")  # Bluesky's ids, and Mastodon's profiles
_ROUNDED = re.compile(r"\d[.,]\d+e\+?\d+|\de\+\d+", re.I)


class Brands(msgspec.Struct, frozen=True):
    """A user is a brand if its name or its id is listed. With none listed, this is false."""

    names: frozenset[str] = frozenset()
    ids: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.names or self.ids)

    def __contains__(self, user: User) -> bool:
        return user.user_id in self.ids or user.screen_name in self.names

    def __or__(self, other: "Brands") -> "Brands":
        return Brands(self.names | other.names, self.ids | other.ids)

    @classmethod
    def from_csv(cls, path: Path) -> "Brands":
        return cls.from_specs(read_brands(path))

    @classmethod
    def from_specs(cls, specs: Iterable[BrandSpec], field: str = "options.brands") -> "Brands":
        """Raises BadMessage for an entry that is neither a handle nor an id."""
        try:
            brands = [_from_spec(spec) for spec in specs]
        except ValueError as error:
            raise BadMessage(f"{field}: {error}") from None
        return cls(
            frozenset(brand.screen_name for brand in brands if brand.screen_name),
            frozenset(str(brand.user_id) for brand in brands if brand.user_id),
        )


def read_brands(path: Path) -> tuple[Brand, ...]:
    """Read `handle,id` rows. Column titles, and whatever stands above them, are optional."""
    rows = list(read_rows(read_text(path), path))
    columns = None
    for index, (_, cells) in enumerate(rows):
        if any(_NUMBER.fullmatch(cell) for cell in cells[1:]):
            break
        if found := _columns(cells):
            if None in found and not columns and any(_is_entry(row) for _, row in rows[:index]):
                break  # a brand with a name like a title, in a list that has begun
            columns, first = found, index + 1
            if None not in found:
                break
    brands = []
    for line, cells in rows[first:] if columns else rows:
        try:
            if columns:
                handle, user_id = (
                    "" if i is None or i >= len(cells) else cells[i] for i in columns
                )
                brands.append(_brand(handle, user_id))
            else:
                brands.append(_from_cells(cells))
        except ValueError as error:
            raise StookError(f"{path}, line {line}: {error}") from None
    listed = tuple(brand for brand in brands if brand.screen_name or brand.user_id)
    if not listed:
        raise StookError(f"{path} lists no brands; write one handle,id pair a line")
    return listed


def _columns(cells: list[str]) -> tuple[int | None, int | None] | None:
    """Where the handle and the id are, if this row holds column titles."""
    titles = [
        "" if cell.startswith("@") else _TITLE_PREFIX.sub("", re.sub(r"[\W_]", "", cell.lower()))
        for cell in cells
    ]
    handle, user_id = (
        next((titles.index(title) for title in known if title in titles), None)
        for known in (_HANDLE_TITLES, _ID_TITLES)
    )
    return None if handle is None and user_id is None else (handle, user_id)


def _is_entry(cells: list[str]) -> bool:
    return bool(_HANDLE.fullmatch(cells[0]))


def _from_spec(spec: BrandSpec) -> Brand:
    if isinstance(spec, Brand):
        return _brand(spec.screen_name or "", str(spec.user_id or ""))
    cells = spec.split(",") if isinstance(spec, str) else map(str, spec)
    return _from_cells([cell.strip() for cell in cells])


def _from_cells(cells: Sequence[str]) -> Brand:
    handle, user_id, *extra = [*filter(None, cells), "", ""]
    if _is_id(handle) and not _is_id(user_id):
        handle, user_id = user_id, handle
    if _is_id(next(iter(extra), "")):
        raise ValueError("more than one id; write one handle,id pair a line")
    return _brand(handle, user_id)


def _is_id(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _ROUNDED.fullmatch(cell) or _URI.match(cell))


def _brand(handle: str, user_id: str) -> Brand:
    handle, user_id = handle.strip().strip("'"), user_id.strip().strip("'")
    named = _HANDLE.fullmatch(handle)
    if handle and not named:
        raise ValueError(f"{handle[:40]!r} is not a handle")
    if _ROUNDED.fullmatch(user_id):
        raise ValueError(f"a spreadsheet has rounded the id {user_id}; format its column as text")
    if number := _NUMBER.fullmatch(user_id):
        user_id = "".join(str(int(digit)) for digit in re.findall(r"\d", number[1]))
    elif user_id and not user_id.startswith(("did:", "https://")):
        raise ValueError(f"{user_id[:40]!r} is not a user id")
    return Brand(screen_name=named[1].lower() if named else None, user_id=user_id or None)
