"""`stook hydrate`: ids in, posts out."""

import sys
from pathlib import Path
from typing import BinaryIO

import click

from stook.commands.inputs import log_option, refuse_overwriting, summarize
from stook.commands.looking_up import api_option, cost, credentials_option, lookups


@click.command()
@click.argument("files", metavar="[FILE]...", nargs=-1, type=click.File("rb"))
@click.option("--tweet-ids", "more", multiple=True, type=click.File("rb"), help="The same as FILE.")
@click.option("--collection", metavar="ID", help="Add the posts to this collection, and its store.")
@click.option(
    "--unavailable",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="List the ids that gave no post.",
)
@credentials_option
@api_option
@log_option
def command(
    files: tuple[BinaryIO, ...],
    more: tuple[BinaryIO, ...],
    collection: str | None,
    unavailable: Path | None,
    credentials: Path | None,
    api: str,
) -> None:
    """Fetch posts by their ids or links, and print one on each line.

    FILE, or standard input, has one on each line, or a CSV column titled `id`. X bills each post.

    \b
    Example:
      stook hydrate ids.txt > posts.jsonl
    """
    from stook_analysis.id_lists import ids_in

    sources = more + files
    if not sources and sys.stdin.isatty():
        raise click.UsageError("name a file of ids, or pipe one in")
    refuse_overwriting()
    ids: dict[str, None] = {}
    for file in sources or (sys.stdin.buffer,):
        ids |= dict.fromkeys(ids_in(file))
    with lookups(collection, credentials, api) as opened:
        found = 0
        for post in opened.fetch(ids):
            sys.stdout.buffer.write(post.payload + b"\n")
            found += 1
        sys.stdout.flush()
    if unavailable:
        unavailable.write_text("".join(f"{post_id}\n" for post_id in opened.unavailable))
    summarize(
        f"{found:,} of {len(ids):,} posts fetched, {len(opened.unavailable):,} deleted, "
        f"protected or unknown{cost(opened)}"
    )
