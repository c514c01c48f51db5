"""`stook forget`: posts and accounts that a collection must no longer show, or hold."""

from pathlib import Path
from typing import BinaryIO

import click

from stook.commands.inputs import brand_info_option, enrichment_option


@click.command()
@click.argument("named", metavar="[POST | @HANDLE]...", nargs=-1)
@click.option("--collection", "name", required=True, metavar="ID", help="Its id, or its folder.")
@click.option("--post", "posts", multiple=True, metavar="ID", help="An id or a link.")
@click.option("--account", "accounts", multiple=True, metavar="WHO", help="A handle, id or link.")
@click.option(
    "--ids", "lists", multiple=True, type=click.File("rb"), help="A file of post ids or links."
)
@click.option("--purge", is_flag=True, help="Remove the bytes of all that is withheld, for good.")
@click.option(
    "--keep-deleted/--withhold-deleted",
    "keep",
    default=None,
    help="Whether to show posts whose deletion a platform announced.  [default: withhold]",
)
@brand_info_option
@enrichment_option
def command(
    named: tuple[str, ...],
    name: str,
    posts: tuple[str, ...],
    accounts: tuple[str, ...],
    lists: tuple[BinaryIO, ...],
    purge: bool,
    keep: bool | None,
    brand_info: Path | None,
    enrichments: tuple[str, ...],
) -> None:
    """Withhold posts and accounts from every export, conversation and deposit of a collection.

    It cannot be undone. Stored conversations are enriched anew, so give --brand-info and
    --enrichment as for `stook rebuild`.

    \b
    Examples:
      stook forget --collection owls 1630000000000000001 @someone
      stook forget --collection owls --purge
    """
    from stook_analysis.brands import Brands
    from stook_analysis.id_lists import ids_in
    from stook_analysis.plugins import load_enrichments
    from stook_archive.reading.tally import counted
    from stook_archive.settings import Settings
    from stook_services.forgetting import forget, keep_deleted

    if not (named or posts or accounts or lists or purge or keep is not None):
        raise click.UsageError("name a post or an account, or give --purge")
    accounts += tuple(text for text in named if text.startswith(("@", "did:")))
    posts += tuple(text for text in named if not text.startswith(("@", "did:")))
    for file in lists:
        if not (listed := ids_in(file)):
            click.echo(f"warning: {file.name} has no ids", err=True)
        posts += tuple(listed)
    settings, functions = Settings.load(), load_enrichments(enrichments)
    brands = Brands.from_csv(brand_info) if brand_info else Brands()
    if keep is not None:
        keep_deleted(settings, name, keep, brands, functions)
        click.echo(f"{name} now {'keeps' if keep else 'withholds'} deleted posts.", err=True)
    done = forget(
        settings,
        name,
        posts,
        accounts,
        purge=purge,
        brands=brands,
        enrichments=functions,
        on_unread=lambda path, why: click.echo(f"warning: {path}: {why}", err=True),
    )
    if done.unread:
        click.echo(
            f"warning: {counted(len(done.unread), 'file')} could not be read whole, so copies "
            "under another handle or id may still show. Run stook verify, restore what it names "
            "and run this again",
            err=True,
        )
    if done.unmatched:
        more = f" (and {len(done.unmatched) - 1:,} more)" if done.unmatched[1:] else ""
        where = "what could be read" if done.unread else "the collection"
        absent = f"{done.unmatched[0]}{more} is not in {where}"
        click.echo(f"warning: {absent}; it is withheld wherever it turns up", err=True)
    if posts or accounts or lists:
        click.echo(f"Withheld {counted(done.posts, 'post')}, with any reposts.", err=True)
    if purge:
        click.echo(f"Purged {counted(done.purged_warcs, 'WARC')} and the store.", err=True)
