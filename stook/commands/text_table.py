"""Plain columns that read well on a terminal and cut nothing off in a pipe."""

from collections.abc import Iterable, Sequence

import click

from stook_services.logs import printable


def echo_table(rows: Iterable[Sequence[str]], err: bool = False) -> None:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip(), err=err)
