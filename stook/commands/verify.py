"""`stook verify`: a collection or a deposit, checked against its ledger."""

import sys
from pathlib import Path

import click


@click.command()
@click.argument("folder", required=False, type=click.Path(exists=True, file_okay=False))
@click.option("--collection", "name", metavar="ID", help="Its id, or its folder.")
@click.option("--json", "as_json", is_flag=True, help="One JSON object for each problem.")
def command(folder: str | None, name: str | None, as_json: bool) -> None:
    """Check each file and record, and name what is changed, cut, missing or unlisted.

    FOLDER is a collection's, a bundle or a deposit. The exit status is 1 if anything is wrong.

    \b
    Examples:
      stook verify --collection owls
      stook verify owls-deposit/
    """
    import msgspec

    from stook_archive.care.bags import is_bag, verify_bag
    from stook_archive.care.finding import find_kept
    from stook_archive.care.purging import purge_notes
    from stook_archive.care.verifying import Verdict, verify_collection
    from stook_archive.reading.tally import counted
    from stook_archive.settings import Settings

    if bool(folder) == bool(name):
        raise click.UsageError("give either a folder or --collection")
    target, verdict = str(Path(folder).resolve() if folder else name), Verdict()
    if is_bag(Path(target)):
        verdict = verify_bag(Path(target))
    else:
        kept = find_kept(Settings.load(), target)
        for collection in kept.folders:
            verdict.add(verify_collection(collection))
        if not verdict.problems:
            verdict.notes += purge_notes(kept.folders)
        if kept.bundle:
            verdict.notes.append("a bundle's ledger covers its WARCs, and not its other files")
    for problem in verdict.problems:
        click.echo(msgspec.json.encode(problem) if as_json else str(problem))
    for note in verdict.notes:
        click.echo(f"note: {note}", err=True)
    found = counted(len(verdict.problems), "problem") if verdict.problems else "all sound"
    checked = f"{counted(verdict.files, 'file')} and {counted(verdict.records, 'record')}"
    click.echo(f"Checked {checked}: {found}.", err=True)
    sys.exit(1 if verdict.problems else 0)
