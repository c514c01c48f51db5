"""`stook cases`: how brands answer each customer's request."""

import sys
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stook.commands.inputs import InputChoice, brand_info_option, input_options
from stook.commands.numbers import Number

if TYPE_CHECKING:
    from stook_analysis.cases import BrandSummary


@click.command()
@input_options
@brand_info_option
@click.option("--brand", "handles", multiple=True, metavar="HANDLE", help="May be repeated.")
@click.option(
    "--within",
    "hours",
    type=Number(0, 100_000),
    default=24,
    show_default=True,
    metavar="HOURS",
    help="How long a request must be seen to wait before it counts as unanswered.",
)
@click.option("--until", metavar="TIME", help="When collecting ended.  [default: at its last post]")
@click.option("--summary", is_flag=True, help="Print one line for each brand, not each case.")
def command(
    given: InputChoice,
    brand_info: Path | None,
    handles: tuple[str, ...],
    hours: float,
    until: str | None,
    summary: bool,
) -> None:
    """List each customer's request to a brand as answered, unanswered or unknown.

    INPUT is posts or conversations. It must hold the brands' replies too.

    \b
    Example:
      stook cases tweets.jsonl --brand AcmeAir --brand AcmeAirHelp > cases.jsonl
    """
    import msgspec

    from stook_analysis.brands import Brands
    from stook_analysis.cases import cases_in, summarize
    from stook_messages.errors import BadMessage

    within = timedelta(hours=hours)
    try:
        named = Brands.from_specs(handles, "--brand")
    except BadMessage as error:
        raise click.UsageError(f"{error}; repeat the option for each brand") from None
    with given.open() as inputs:
        brands = inputs.brands(brand_info) | named
        if not brands:
            raise click.UsageError("name the brands, with --brand-info CSV or --brand HANDLE")
        cases = cases_in(inputs, brands, within, until)
    summaries = summarize(cases, within)
    sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(summaries if summary else cases))
    sys.stdout.flush()
    _show(summaries, hours)


def _show(summaries: list["BrandSummary"], hours: float) -> None:
    from stook.commands.text_table import echo_table
    from stook_analysis.enrichments import clock

    if not summaries:
        click.echo("No post is addressed to these brands.", err=True)
        return
    titles = ("BRAND", "CASES", "ANSWERED", "UNANSWERED", "UNKNOWN", f"IN {hours:g} H", "MEDIAN")
    rows = [
        (
            each.brand,
            *(f"{n:,}" for n in (each.cases, each.answered, each.unanswered, each.unknown)),
            "" if (share := each.share_answered_in_time) is None else f"{share:.0%}",
            "not reached" if each.median_seconds is None else clock(each.median_seconds),
        )
        for each in summaries
    ]
    echo_table([titles, *rows], err=True)
    if not any(each.answered for each in summaries):
        click.echo("warning: no case has an answer; were the brands' replies collected?", err=True)
