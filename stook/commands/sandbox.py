"""`stook sandbox`: the simulated platform alone."""

import json
import shlex
import signal
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

import click

from stook.commands.numbers import Number
from stook_messages.errors import StookError
from stook_sandbox import Sandbox, demo, newsroom
from stook_sandbox.bluesky import demo as bluesky_demo
from stook_sandbox.mastodon import demo as mastodon_demo

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_COUNT = click.IntRange(min=0)
_TICK_SECONDS = 0.02
_MOST_BLUESKY_POSTS = 10_000
_MOST_STATUSES = 50_000


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: any free port.")
@click.option("--host", default="127.0.0.1", show_default=True, help="Address to listen on.")
@click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep the certificate authority here, across restarts.",
)
@click.option("--load", multiple=True, type=_FILE, help="Serve the posts of these files.")
@click.argument("more_files", nargs=-1, type=_FILE, metavar="")
@click.option(
    "--generate",
    type=click.IntRange(0, 1_000_000),
    default=0,
    help="Serve this many posts about owls.",
)
@click.option(
    "--stream-rate",
    type=Number(0, 5000),
    default=0,
    help="Publish this many posts about owls a second.",
)
@click.option(
    "--stream-burst", type=_COUNT, default=0, help="Send each new stream this many, at full speed."
)
@click.option("--no-rate-limits", is_flag=True, help="Lift the rate limits.")
@click.option(
    "--vocabulary",
    type=click.Choice(["tweet", "post"]),
    default="tweet",
    show_default=True,
    help="The field names of API v2.",
)
@click.option(
    "--newsroom",
    "particle_config",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Serve a newspaper too, and write its config for `stook links` here.",
)
def command(
    port: int,
    host: str,
    folder: Path | None,
    load: tuple[Path, ...],
    more_files: tuple[Path, ...],
    generate: int,
    stream_rate: float,
    stream_burst: int,
    no_rate_limits: bool,
    vocabulary: Literal["tweet", "post"],
    particle_config: Path | None,
) -> None:
    """Serve the simulated platforms until Ctrl-C or SIGTERM.

    Once it is ready, it prints the variables that point Stook at it. Without --load or --generate
    it holds the demo's posts.

    \b
    Example:
      stook sandbox --generate 5000 > sandbox.env
      source sandbox.env && stook seed owls.json    # in another terminal
    """
    if more_files and not load:
        raise click.UsageError("Put --load before the files.")
    with ExitStack() as stack:
        folder = folder or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        sandbox = Sandbox(folder, port, host)
        sandbox.x.vocabulary = vocabulary
        if no_rate_limits:
            sandbox.x.lift_rate_limits()
        if stream_burst:
            sandbox.x.burst_on_connect(stream_burst)
        try:
            _fill(sandbox, load + more_files, generate)
            stack.enter_context(sandbox)
            _fill_bluesky(sandbox, generate)
            _fill_mastodon(sandbox, generate, no_rate_limits)
            if particle_config:
                particle_config.write_text(json.dumps(newsroom.populate(sandbox).config, indent=2))
        except ValueError as error:
            raise StookError(str(error)) from error
        _serve(sandbox, stream_rate)


def _fill(sandbox: Sandbox, files: tuple[Path, ...], generate: int) -> None:
    for file in files:
        if not (ids := sandbox.x.load(file)):
            raise StookError(f"{file}: it holds no posts of X")
        click.echo(f"{file}: {len(ids)} posts match: {sandbox.x.everything}", err=True)
    if generate:
        click.echo(f"{len(sandbox.x.generate(generate))} posts match: owls", err=True)
    if not files and not generate:
        click.echo(f"{len(demo.populate(sandbox))} posts match: {demo.QUERY}", err=True)


def _fill_bluesky(sandbox: Sandbox, generate: int) -> None:
    if generate:
        sandbox.bluesky.generate(min(generate, _MOST_BLUESKY_POSTS), author=bluesky_demo.ACCOUNT)
    else:
        bluesky_demo.populate(sandbox.bluesky)
    click.echo(f"On Bluesky, {bluesky_demo.ACCOUNT} has posts tagged #owls", err=True)


def _fill_mastodon(sandbox: Sandbox, generate: int, no_rate_limits: bool) -> None:
    home = sandbox.mastodon.home
    if generate:
        home.generate(min(generate, _MOST_STATUSES))
    else:
        mastodon_demo.populate(sandbox.mastodon)
    for instance in sandbox.mastodon.instances:
        if no_rate_limits:
            instance.lift_rate_limits()
        click.echo(f"Mastodon at {instance.url} has posts tagged #owls", err=True)


def _serve(sandbox: Sandbox, rate: float) -> None:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    variables = sandbox.variables.items()
    click.echo("\n".join(f"export {name}={shlex.quote(value)}" for name, value in variables))
    click.echo(f"Serving simulated platforms at {sandbox.url}. Ctrl-C stops it.", err=True)
    start, published = time.monotonic(), 0
    # Waking now and then also lets this thread handle a signal that another one received.
    while not stop.wait(_TICK_SECONDS if rate else 0.2):
        due = min(int((time.monotonic() - start) * rate) - published, int(rate) + 1)
        if due and sandbox.mastodon.home.streams.open:
            sandbox.mastodon.home.generate(due)
        for _ in range(due if sandbox.bluesky.jetstream.connects else 0):
            sandbox.bluesky.post(bluesky_demo.ACCOUNT, "Another of the #owls")
        published += len(sandbox.x.publish(due))
