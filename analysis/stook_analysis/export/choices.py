"""The formats and column sets, by the names that people give them."""

from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from stook_analysis.export.columns import DEFAULT_NAMES, ColumnSet, default_columns
from stook_analysis.export.layout import Layout
from stook_messages.errors import StookError


class BadChoice(StookError):
    """Options that cannot be acted on, whatever the posts are."""


class Format(NamedTuple):
    module: str  # imported only if it is used; it has the layout under the format's name
    endings: tuple[str, ...]  # the first is given to files


FORMATS = {
    "csv": Format("delimited", (".csv",)),
    "tsv": Format("delimited", (".tsv", ".tab")),
    "xlsx": Format("xlsx", (".xlsx",)),
    "json": Format("lines", (".json", ".jsonl", ".ndjson")),
    "json_full": Format("lines", (".json",)),
    "dehydrate": Format("lines", (".txt",)),
    "html": Format("page", (".html", ".htm")),
    "parquet": Format("parquet", (".parquet",)),
    "gexf": Format("gexf", (".gexf",)),
}
BINARY = ("xlsx", "parquet")


def format_name(name: str | None, output: Path | None = None) -> str:
    """The format that was named, or else the one that the file's ending stands for."""
    known = ", ".join(FORMATS)
    if name is not None:
        if (plain := name.strip().lower().replace("-", "_")) not in FORMATS:
            raise BadChoice(f"there is no format {name[:40]!r}; the formats are {known}")
        return plain
    if output is None:
        return "csv"
    for candidate, format in FORMATS.items():
        if output.suffix.lower() in format.endings:
            return candidate
    raise BadChoice(f"the ending of {output} stands for no format; name one of {known}")


def layout_of(name: str) -> Layout:
    layout: Layout = getattr(import_module(f"{__package__}.{FORMATS[name].module}"), name.upper())
    return layout


def column_set(choice: str) -> ColumnSet | None:
    """None is for `sfm`, which waits for the first post."""
    choice = choice.strip().lower().replace("-", "_")
    if choice == "default":
        return default_columns()
    if choice == "sfm":
        return None
    if choice in ("sfm_v1", "sfm_v2"):
        from stook_analysis.export import sfm

        return sfm.V1 if choice == "sfm_v1" else sfm.V2
    names = list(dict.fromkeys(choice.replace(",", " ").split())) or [choice]
    for name in names:
        if name not in DEFAULT_NAMES:
            raise BadChoice(
                f"there is no column {name[:40]!r}; choose default, sfm, sfm-v1, sfm-v2, "
                f"or some of {', '.join(DEFAULT_NAMES)}"
            )
    return default_columns(names)
