"""`stook demo`: the whole pipeline on a simulated platform."""

import json
import shlex
import shutil
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from stook_archive.settings import Settings
    from stook_messages.harvest import HarvestStatus

_COLLECTION = "demo"
_MARK = ".stook-demo"


@click.command()
@click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    default="stook-demo",
    show_default=True,
    help="Where the data goes. An earlier demo there is replaced.",
)
def command(folder: Path) -> None:
    """Harvest a fictional airline's posts from the sandbox, and show what comes of them.

    It needs no keys, broker or database, and sends nothing beyond this machine.

    \b
    Example:
      stook demo
    """
    from stook.commands.harvesting import summary
    from stook_analysis.brands import Brands
    from stook_archive.collection import find_collection
    from stook_archive.settings import Settings
    from stook_harvesters.control import Control
    from stook_messages.errors import StookError
    from stook_messages.seed_file import read_start
    from stook_sandbox import Sandbox, demo
    from stook_services.pipeline import InProcess
    from stook_services.seeding import run_here

    _make_empty(folder)
    message = {
        "id": "acme-air",
        "type": "twitter_search",
        "seeds": [{"token": demo.QUERY}],
        "options": {"brands": demo.BRANDS},
        "collection": {"id": _COLLECTION},
    }
    _heading("1. A start message")
    fields = (f"  {json.dumps(name)}: {json.dumps(value)}" for name, value in message.items())
    click.echo("{\n" + ",\n".join(fields) + "\n}")

    _heading("2. The harvest: twarc, through warcprox, from a simulated X")
    _, start = read_start(json.dumps(message).encode())
    with tempfile.TemporaryDirectory() as keys, Sandbox(Path(keys)) as sandbox:
        demo.populate(sandbox)
        settings = Settings.from_variables(sandbox.variables | {"STOOK_HOME": str(folder)})
        with InProcess(settings, Brands(), ()) as pipeline:
            status: HarvestStatus = run_here(
                settings, start, Control(), downstream=pipeline.publish
            ).status
    if status.errors:
        raise StookError(status.errors[0].message)
    click.echo(f"{summary(status)}\n(The cost is what X would bill. The sandbox is free.)")

    _heading("3. The WARC, as the collection's ledger has it")
    (collection,) = find_collection(settings, _COLLECTION)
    for warc in (warc for run in collection.runs.values() for warc in run.warcs):
        path = folder / collection.folder.relative_to(settings.home) / warc.path
        click.echo(f"{path}\n{warc.bytes:,} bytes, SHA-256 {warc.sha256}")

    _show_longest(settings)
    _show_story(folder)
    _show_fans(folder)
    _show_next_steps(folder)


def _make_empty(folder: Path) -> None:
    if (folder / _MARK).exists():
        shutil.rmtree(folder)
    elif folder.exists() and any(folder.iterdir()):
        raise click.UsageError(f"{folder} holds files that are not a demo's; pass another --folder")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARK).touch()


def _show_longest(settings: "Settings") -> None:
    from stook_analysis.lines import read_line
    from stook_analysis.rendering import Rendering
    from stook_analysis.stored import stored_conversations
    from stook_archive.reading import parse_post

    lines = stored_conversations(settings, _COLLECTION, enriched=True)
    stored = [read_line(line, parse_post) for line in lines]
    conversation, fields = max(stored, key=lambda line: len(line[0].posts))
    replied = sum(len(each.posts) > 1 for each, _ in stored)
    count = f"{len(stored)} conversations ({replied} with a reply)"
    _heading(f"4. The longest of {count}, and its enrichments")
    text = b"".join(Rendering(tree=True).parts(conversation, kept=fields))
    click.echo(text.rstrip())


def _show_story(folder: Path) -> None:
    from stook.commands.links import echo_timeline
    from stook_analysis.links.stories import Stories
    from stook_archive.settings import Settings
    from stook_harvesters.control import Control
    from stook_messages.errors import StookError
    from stook_sandbox import Sandbox, newsroom
    from stook_services.links.config import load_config
    from stook_services.links.tracking import failures, run_pass

    _heading("5. One story of a simulated newspaper, joined across its feed, X and Facebook")
    with tempfile.TemporaryDirectory() as keys, Sandbox(Path(keys)) as sandbox:
        paper = newsroom.populate(sandbox)
        settings = Settings.from_variables(sandbox.variables | {"STOOK_HOME": str(folder)})
        starts = load_config(paper.config).chosen("rssfeeds,twitter,facebook")
        if failed := failures(run_pass(settings, starts, Control())):
            raise StookError(failed[0])
    with Stories(settings) as stories:
        timeline = stories.timeline(paper.lead.url)
        assert timeline
        echo_timeline(timeline, stories)


def _show_fans(folder: Path) -> None:
    from stook.commands.text_table import echo_table
    from stook_analysis.brands import Brands
    from stook_analysis.fans.notes import Note
    from stook_analysis.fans.study import Feature, Study
    from stook_archive.settings import Settings
    from stook_archive.store import open_store
    from stook_messages.harvest import HarvestStart, Seed
    from stook_messages.wire import Ref
    from stook_sandbox import Sandbox, readers
    from stook_services.fans.harvests import Harvests
    from stook_services.fans.keeper import Keeper
    from stook_services.fans.views import fans_for
    from stook_services.pipeline import InProcess

    _heading("6. The newspaper's superfans who repost #owls, by followers x mentions")
    study, seeds = Study(readers.ACCOUNT, account=readers.ACCOUNT), (Seed("all", readers.QUERY),)
    into = Ref(id="readers")
    start = HarvestStart("twitter_search", "readers", seeds=seeds, collection=into)
    with tempfile.TemporaryDirectory() as keys, Sandbox(Path(keys)) as sandbox:
        readers.populate(sandbox)
        settings = Settings.from_variables(sandbox.variables | {"STOOK_HOME": str(folder)})
        with InProcess(settings, Brands(), ()) as pipeline:
            Harvests(settings).start(start, pipeline.publish)
    with closing(open_store(settings)) as store:
        keeper = Keeper(settings, store, study.name)
        keeper.note(Note(study=study))
        keeper.note(keeper.drawing_on("readers", all_posts=True))
        keeper.update()
    fans = fans_for(settings, study.name, [Feature("hashtag", "owls")])
    echo_table((f"@{fan.screen_name}", f"{fan.score:,}") for fan in fans)


def _show_next_steps(folder: Path) -> None:
    from stook_services.web.guard import DEFAULT_PORT
    from stook_services.web.server import missing_extra

    stook = "stook" if shutil.which("stook") else shlex.quote(_short(Path(sys.argv[0])))
    home = f"STOOK_HOME={shlex.quote(str(folder))}"
    _heading("Explore this data")
    click.echo(
        f"  {home} {stook} threads --collection demo --format tree\n"
        f"  {home} {stook} cases --collection demo\n"
        f"  {home} {stook} export --collection demo -o demo.xlsx"
    )
    _heading("Do the same on real data (X bills each post)")
    click.echo(
        "  echo 'TWITTER_BEARER_TOKEN=your-token' >> .env\n"
        """  echo '{"type": "twitter_search", "seeds": [{"token": "#owls"}],"""
        """ "options": {"max_posts": 100}}' > owls.json\n"""
        f"  {stook} seed owls.json\n"
        f"  {stook} threads --collection default --add_enrichments --format tree"
    )
    _heading("See the demo's data in the console")
    click.echo(f"  {home} {stook} serve\n  Then open http://127.0.0.1:{DEFAULT_PORT}/")
    if advice := missing_extra():
        click.echo(f"  ({advice})")


def _short(program: Path) -> str:
    return str(program.relative_to(Path.cwd()) if program.is_relative_to(Path.cwd()) else program)


def _heading(text: str) -> None:
    click.secho(f"\n{text}\n", bold=True)
