"""Pruning against the same projection in jq, and `pipeline` as a bundle's history grows."""

import json
import shutil
from collections.abc import Iterator
from datetime import timedelta
from itertools import islice
from pathlib import Path

from benchmarks import corpora
from benchmarks.measure import STOOK, Measure, Row, median, run
from stook_analysis.bundles.report import Report
from stook_archive.settings import Settings
from stook_harvesters.control import Control
from stook_sandbox import Sandbox
from stook_services.bundles.collecting import collect
from stook_services.bundles.opened import open_bundle
from stook_services.bundles.starts import Request

OWNERS = {"barn": "Barn Owl", "tyto": "Barn Owl", "tawny": "Tawny Owl", "strix": "Tawny Owl"}
CONFIG = """\
- race: Owls
  candidates:
  - {name: Barn Owl, search: [barn, tyto]}
  - {name: Tawny Owl, search: [tawny, strix]}
"""
RUN = "2031-01-01-00-00-00-000000_run"
FEW_RUNS = 100
NEW_POSTS = 250  # for each term
TURNS = 7
NOISE = 1.15


def rows(scratch: Path) -> Iterator[Row]:
    yield _pruning(scratch, corpora.MEDIUM, goal=3)
    yield _pruning(scratch, corpora.SMALL, goal=None)
    yield _pipeline(scratch)


def _new_bundle(root: Path) -> Path:
    root.mkdir()
    (root / "config.yaml").write_text(CONFIG)
    return root


def _pruning(scratch: Path, posts: int, goal: int | None) -> Row:
    if not shutil.which("jq"):
        raise RuntimeError("the baseline needs jq on the PATH")
    root = _new_bundle(scratch / f"prune-{posts}")
    pages = list(_write_pages(corpora.corpus(scratch, posts), root / "raw" / "owls" / RUN))
    ours, theirs = root / "pruned" / "owls" / f"{RUN}.json", scratch / "jq.json"

    def prune() -> Measure:
        ours.unlink(missing_ok=True)
        return run([*STOOK, "bundle", "prune", root])

    program = Path(__file__).with_name("prune.jq")
    jq = ["jq", "-nc", "--argjson", "owners", json.dumps(OWNERS), "-f", program, *pages]
    stook, baseline = median(prune), run(jq, stdout=theirs)
    if _comparable(ours) != _comparable(theirs):
        raise RuntimeError("Stook and jq pruned to different rows")
    shutil.rmtree(root)
    ratio = baseline.seconds / stook.seconds
    return Row(
        f"Prune {posts:,} posts",
        str(stook),
        f"jq: {baseline}",
        f"{ratio:.1f}x faster",
        f"{goal}x" if goal else "",
        ratio >= goal if goal else None,
    )


def _write_pages(corpus: Path, folder: Path) -> Iterator[Path]:
    folder.mkdir(parents=True)
    with corpus.open("rb") as lines:
        batches = iter(lambda: list(islice(lines, corpora.PAGE_SIZE)), [])
        for number, batch in enumerate(batches):
            term = list(OWNERS)[number % len(OWNERS)].encode()
            statuses = b",".join(map(bytes.strip, batch))
            path = folder / f"2031-01-01-00-00-00-{number:06}.json"
            path.write_bytes(
                b'{"statuses":[%b],"search_metadata":{"query":"%b"}}' % (statuses, term)
            )
            yield path


def _comparable(path: Path) -> list[dict[str, object]]:
    """jq 1.6 holds numbers as floats, and keeps a hashtag that a post repeats."""
    pruned = json.loads(path.read_bytes(), parse_int=float)
    return [row | {"hashtags": set(row["hashtags"])} for row in pruned]


def _pipeline(scratch: Path) -> Row:
    young, old = _new_bundle(scratch / "young"), _new_bundle(scratch / "old")
    with Sandbox(scratch / "sandbox") as sandbox:
        sandbox.x.lift_rate_limits()
        variables = sandbox.variables | {"STOOK_HOME": str(scratch / "home")}
        for root, runs in ((old, 10 * FEW_RUNS), (young, FEW_RUNS)):
            _grow(root, runs, sandbox, Settings.from_variables(variables))
        _grow(old, 1, sandbox, Settings.from_variables(variables))  # now neither is behind
        times: dict[Path, list[Measure]] = {young: [], old: []}
        for _ in range(TURNS):  # in turns and on the same posts, so that both meet the same load
            _publish(sandbox, NEW_POSTS)
            for root, measures in times.items():
                command = [*STOOK, "bundle", "pipeline", "--limit", "0", "-d", "0", str(root)]
                measures.append(run(command, env=variables))
    few, many = (median(times[root].pop, TURNS) for root in (young, old))
    ratio = many.seconds / few.seconds
    return Row(
        f"`pipeline` for {NEW_POSTS * len(OWNERS):,} new posts, after {10 * FEW_RUNS:,} runs",
        str(many),
        f"after {FEW_RUNS} runs: {few}",
        f"{ratio:.2f}x the time",
        f"the same, within {NOISE - 1:.0%}",
        ratio <= NOISE,
    )


def _publish(sandbox: Sandbox, posts: int) -> None:
    for term in OWNERS:
        sandbox.x.publish(posts, term)
    sandbox.x.advance(timedelta(minutes=2))


def _grow(root: Path, runs: int, sandbox: Sandbox, settings: Settings) -> None:
    """Give a bundle a history of real runs."""
    with open_bundle(root, report := Report()) as opened:
        for _ in range(runs):
            _publish(sandbox, 1)
            collect(opened, settings, None, Request(wait_hours=0, pages=0), Control())
        upkeep = opened.upkeep()
        for step in (upkeep.prune, upkeep.compress, upkeep.archive):
            step()
    if report.failures:
        raise RuntimeError("the bundle's history could not be collected")
