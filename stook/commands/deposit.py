"""`stook deposit`: a collection as a BagIt bag."""

from pathlib import Path

import click


@click.command()
@click.argument("folder", required=False, type=click.Path(exists=True, file_okay=False))
@click.option("--collection", "name", metavar="ID", help="Its id, or its folder.")
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="A new or empty folder.",
)
@click.option("--ids-only", is_flag=True, help="Leave the posts out, as X's terms ask for sharing.")
def command(folder: str | None, name: str | None, output: Path, ids_only: bool) -> None:
    """Write a BagIt bag: WARCs, ledger, seeds, gaps, ids, a data dictionary and a methods note.

    FOLDER is a collection's or a bundle. Secrets and withheld posts stay out, and `stook import`
    restores the rest.

    \b
    Example:
      stook deposit --collection owls -o owls-deposit
    """
    from stook_analysis.deposit.writing import write_deposit
    from stook_archive.care.finding import find_kept
    from stook_archive.reading.tally import counted
    from stook_archive.settings import Settings

    if bool(folder) == bool(name):
        raise click.UsageError("give either a folder or --collection")
    kept = find_kept(Settings.load(), str(Path(folder).resolve() if folder else name))
    census = write_deposit(kept.name, kept.folders, output, ids_only=ids_only, bundle=kept.bundle)
    if any(path for each in kept.folders for path in each.work.glob("*.open")):
        click.echo("warning: a running harvest's latest posts are not in the deposit", err=True)
    if unread := census.tally.rejected + census.tally.damaged:
        click.echo(f"warning: {counted(unread, 'record')} in it cannot be read", err=True)
    what = counted(census.posts, "id" if ids_only else "post")
    click.echo(f"Deposited {what} in {output}.", err=True)
