"""What a deposit says of itself: its ids, seeds, runs and gaps, and a methods note."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path

import msgspec

from stook_analysis.export.columns import iso_time
from stook_analysis.export.scratch import Seen, scratch_database
from stook_archive import ledger
from stook_archive.collection import Collection, Run
from stook_archive.files import replacing, write_file
from stook_archive.reading import Content, Tally, map_contents, usable_cores
from stook_archive.reading.tally import counted
from stook_archive.reading.workers import can_fork
from stook_archive.version import SOFTWARE

_SEEDS_NAMED = 20


@dataclass
class Census:
    posts: int = 0
    platforms: set[str] = field(default_factory=set)
    times_ms: list[int] = field(default_factory=list)  # the earliest and the latest
    tally: Tally = field(default_factory=Tally)


def take_census(paths: Sequence[Path], id_list: Path) -> Census:
    """Count the posts, and list each one's id once."""
    census, workers = Census(), usable_cores() if can_fork() else 1
    with scratch_database() as database, replacing(id_list) as file:
        seen = Seen(database)
        for ids, platforms, times in map_contents(paths, census.tally, _facts, workers):
            lines = seen.first_copies(ids, [f"{key}\n".encode() for key in ids])
            file.writelines(lines)
            census.posts += len(lines)
            census.platforms |= platforms
            census.times_ms = _ends(census.times_ms + times)
    return census


def _facts(contents: list[Content]) -> tuple[list[str], set[str], list[int]]:
    times = _ends([content.post.time_ms for content in contents])
    return [each.post.id for each in contents], {each.platform for each in contents}, times


def _ends(times: list[int]) -> list[int]:
    return times and [min(times), max(times)]


def write_tables(folders: Sequence[Collection], data: Path) -> None:
    runs = _runs(folders)
    _write_csv(
        data / "runs.csv",
        "run harvest type started ended status software options posts warcs",
        map(_run_row, runs),
    )
    _write_csv(
        data / "seeds.csv",
        "run started type seed token uid",
        (
            (run.id, run.started, run.start.type, seed.id, seed.token, seed.uid)
            for run in runs
            for seed in run.start.seeds
        ),
    )
    _write_csv(
        data / "gaps.csv",
        "from to seed cause refilled",
        (
            (gap.start, gap.end, gap.seed, gap.cause, gap.id in folder.refilled)
            for folder in folders
            for gap in folder.gaps()
        ),
    )
    dictionary = files(__package__).joinpath("data-dictionary.md")
    write_file(data / dictionary.name, dictionary.read_bytes())


def _runs(folders: Sequence[Collection]) -> list[Run]:
    runs = (run for folder in folders for run in folder.runs.values())
    return sorted(runs, key=lambda run: run.started)


def _run_row(run: Run) -> Sequence[object]:
    ended, status = (run.ended.date_ended, run.ended.status) if run.ended else (None, "unfinished")
    about = run.id, run.start.id, run.start.type, run.started, ended, status, run.software
    warcs = " ".join(Path(warc.path).name for warc in run.warcs)
    return *about, run.start.options, sum(run.progress.posts.values()), warcs


def _write_csv(path: Path, names: str, rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows([names.split(), *([*map(_cell, row)] for row in rows)])
    write_file(path, text.getvalue().encode(errors="replace"))


def _cell(value: object) -> str:
    text = _text(value)
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def _text(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat(timespec="seconds")
    return msgspec.json.encode(value).decode()


def methods_note(
    name: str, folders: Sequence[Collection], census: Census, *, ids_only: bool, is_bundle: bool
) -> str:
    today, runs = datetime.now(UTC), _runs(folders)
    held = f"The collection has {counted(census.posts, 'distinct post')}"
    if census.times_ms:
        first, last = (iso_time(time)[:10] for time in census.times_ms)
        held += f" from {', '.join(sorted(census.platforms))}, dated {first} to {last} (UTC)"
    if problems := census.tally.rejected + census.tally.damaged:
        held += f". {counted(problems, 'record')} could not be read"
    older = "It is a SMET bundle, whose searches are in `bundle/config.yaml`. " if is_bundle else ""
    use = (
        "It holds ids and no posts. `stook hydrate data/ids.txt` fetches those still available."
        if ids_only
        else "`stook import DEPOSIT --collection ID` restores it, with no network."
    )
    sections = {
        f"# Collection {_code(name)}": f"{held}.",
        "## Methods": older + _methods(runs),
        "## Completeness": _completeness(folders, runs),
        "## Deletion": _deletion(folders),
        "## Use": f"`stook verify DEPOSIT`, or any BagIt tool, checks this deposit. {use} "
        "`data-dictionary.md` describes each file. The platforms' terms govern further sharing.",
        "## Citation": f"{_code(name)} [data set], {counted(census.posts, 'post')}. Deposited on "
        f"{today:%Y-%m-%d} with {SOFTWARE}. The SHA-256 of `manifest-sha256.txt`, which "
        "`tagmanifest-sha256.txt` gives, identifies this version.",
    }
    return "\n".join(f"{title}\n\n{text}\n" for title, text in sections.items())


def _methods(runs: Sequence[Run]) -> str:
    if not runs:
        return "Stook ran no harvest for it."
    kinds = Counter(run.start.type for run in runs)
    named = (seed.token or seed.uid for run in runs for seed in run.start.seeds)
    seeds = list(dict.fromkeys(_text(each)[:200] for each in named if each))
    last = max((run.ended and run.ended.date_ended) or run.started for run in runs)
    text = (
        f"It was gathered between {runs[0].started:%Y-%m-%d} and {last:%Y-%m-%d} (UTC) with "
        f"{', '.join(sorted({run.software for run in runs}))}, in {counted(len(runs), 'run')}: "
        f"{', '.join(f'{count:,} of type `{kind}`' for kind, count in kinds.items())}. A harvest "
        "records the platform's answers in WARC files; an import copies files that were collected "
        "by other means. `runs.csv` has each run's options."
    )
    if seeds:
        listed = "".join(f"\n- {_code(seed)}" for seed in seeds[:_SEEDS_NAMED])
        text += (
            f"\n\nIt had {counted(len(seeds), 'seed')}, all in `seeds.csv`, among them:\n{listed}"
        )
    return text


def _completeness(folders: Sequence[Collection], runs: Sequence[Run]) -> str:
    refilled = [gap.id in folder.refilled for folder in folders for gap in folder.gaps()]
    short = sum(not run.ended or run.ended.status != "completed success" for run in runs)
    return (
        f"`gaps.csv` lists the times in which posts may have been missed: "
        f"{refilled.count(False):,} open, {sum(refilled):,} refilled. "
        f"{counted(short, 'run')} failed or had not finished. "
        "What a platform left out of its answers without saying so cannot be known."
    )


def _deletion(folders: Sequence[Collection]) -> str:
    posts: dict[str, set[str]] = {"deleted": set(), "forgotten": set()}
    accounts: dict[str, set[str]] = {"deleted": set(), "forgotten": set()}
    for entry in (entry for folder in folders for entry in folder.history()):
        if isinstance(entry, ledger.Withholding):
            posts[entry.cause].update(entry.posts)
            accounts[entry.cause].update(entry.accounts)
    deleted, forgotten = (
        f"{counted(len(posts[cause]), 'post id')} and {counted(len(accounts[cause]), 'account')}"
        for cause in posts
    )
    keeps = any(folder.keeps_deleted for folder in folders)
    return (
        f"Platforms announced the deletion of {deleted}. "
        f"{'The collection chose to keep those' if keeps else 'Those are withheld'}. On request, "
        f"{forgotten} are withheld. Reposts of a withheld post go with it, and quotes lose their "
        "copy of it. Posts deleted without notice are still here."
    )


def _code(text: str) -> str:
    return f"`{' '.join(text.replace('`', ' ').split())}`"
