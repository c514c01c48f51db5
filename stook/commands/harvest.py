"""`stook harvest`: a start message made from arguments."""

import json
from typing import Any

import click

from stook.commands.foreground import foreground_options, run_in_foreground
from stook_archive.settings import Settings
from stook_messages.errors import BadMessage
from stook_messages.harvest import Options
from stook_messages.routing import HARVEST_TYPES
from stook_messages.seed_file import read_start
from stook_services.orders import typed_token


@click.command(epilog=f"Types: {', '.join(HARVEST_TYPES)}.")
@click.argument("kind", metavar="TYPE")
@click.argument("tokens", metavar="[TOKEN]...", nargs=-1)
@click.option("--collection", metavar="ID", help="Where the posts go.  [default: default]")
@click.option("--id", "name", metavar="ID", help="Names the harvest, for `stook stop`.")
@click.option("--max-posts", type=click.IntRange(1), metavar="N", help="Stop at about this many.")
@click.option("--media", is_flag=True, help="Also capture images and videos.")
@click.option("--web-resources", is_flag=True, help="Also capture linked pages.")
@click.option("--brand", "brands", multiple=True, metavar="HANDLE", help="May be repeated.")
@click.option("--option", "others", multiple=True, metavar="NAME=VALUE", help="Any other option.")
@click.option("--print", "prints", is_flag=True, help="Print the start message, and run nothing.")
@foreground_options
def command(
    kind: str,
    tokens: tuple[str, ...],
    collection: str | None,
    name: str | None,
    max_posts: int | None,
    media: bool,
    web_resources: bool,
    brands: tuple[str, ...],
    others: tuple[str, ...],
    prints: bool,
    **running: Any,
) -> None:
    """Collect posts here, through to enriched conversations, and print the final status.

    Each TOKEN is a seed: a query, an account or a link, or a JSON object where the type takes
    one. Run it again to get what is new. A stream runs until Ctrl-C.

    \b
    Examples:
      stook harvest bluesky_user_timeline bsky.app --max-posts 200
      stook harvest twitter_search '#owls' --collection owls --print > owls.json
    """
    try:
        seeds = [{"token": typed_token(token)} for token in tokens]
    except BadMessage as error:
        raise click.UsageError(str(error)) from None
    chosen = {"max_posts": max_posts, "media": media, "web_resources": web_resources}
    message = {
        "type": kind.replace("-", "_"),
        "id": name,
        "seeds": seeds,
        "options": _given(chosen | {"brands": brands}) | dict(map(_option, others)),
        "collection": collection and {"id": collection},
    }
    text = json.dumps(_given(message), indent=2, ensure_ascii=False)
    try:
        key, start = read_start(text.encode(errors="surrogateescape"))
    except BadMessage as error:
        raise click.UsageError(str(error)) from None
    if prints:
        click.echo(text)
    else:
        run_in_foreground(Settings.load(), key, start, **running)


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def _option(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or name.replace("-", "_") not in Options.__struct_fields__:
        known = ", ".join(Options.__struct_fields__)
        raise click.UsageError(f"--option takes NAME=VALUE, and the names are {known}")
    return name, value
