"""Plain columns that read well on a terminal and cut nothing off in a pipe."""

from collections.abc import Iterable, Sequence

import click


def echo_table(rows: Iterable[Sequence[str]], err: bool = False) -> None:
    """By columns and in one write, since a table may have many thousands of rows."""
    if columns := list(map(_printable, zip(*rows, strict=True))):
        widths = [max(map(len, column)) for column in columns[:-1]]
        layout = "".join(f"%-{width}s  " for width in widths) + "%s"
        lines = [(layout % row).rstrip() for row in zip(*columns, strict=True)]
        click.echo("\n".join(lines), err=err, color=True)  # there are no styles to strip


def _printable(cells: Sequence[str]) -> Sequence[str]:
    if "".join(cells).isprintable():
        return cells
    from stook_services.logs import printable

    return list(map(printable, cells))
