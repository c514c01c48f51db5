"""`python -m benchmarks [SUITE...]` prints the table of the performance page."""

import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

# Each module has `rows(scratch: Path) -> Iterator[Row]`.
SUITES = (
    "start",
    "harvest",
    "streams",
    "jetstream",
    "workers",
    "console",
    "threads",
    "store",
    "export",
    "links",
    "mastodon",
    "care",
    "bundles",
    "fans",
    "interfaces",
)


def main() -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each start would compile the source
    suites = sys.argv[1:] or SUITES
    if unknown := set(suites) - set(SUITES):
        sys.exit(f"no suite {', '.join(sorted(unknown))}; choose from {', '.join(SUITES)}")
    print("| Work | Stook | Baseline | Result | Goal | Met |\n|---|---|---|---|---|---|")
    for suite in suites:
        with tempfile.TemporaryDirectory(prefix="stook-bench-") as scratch:
            for row in import_module(f"benchmarks.{suite}").rows(Path(scratch)):
                met = {True: "yes", False: "**no**", None: ""}[row.met]
                cells = (row.work, row.stook, row.baseline, row.result, row.goal, met)
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
