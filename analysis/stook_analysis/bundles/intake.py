"""Starting a bundle, and bringing another one's raw runs into it."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from stook_analysis.bundles.folders import (
    COMPRESSED,
    RAW,
    RUN_SUFFIX,
    Bundle,
    new_folder,
    visible,
)
from stook_analysis.bundles.pages import page_paths
from stook_analysis.bundles.report import Report
from stook_archive.bundle_layout import CONFIG_NAME, CREDENTIALS_NAME
from stook_archive.files import make_folder, replacing
from stook_archive.reading.tally import counted
from stook_messages.errors import StookError

_CONFIG = """\
# Each race is collected on its own. Terms that start with # or @ need quotes.
- race: Owl of the Year
  platforms: [x]  # any of x, bluesky and mastodon
  candidates:
  - name: Barn Owl
    search: [barn owl, "#barnowl"]
  - name: Tawny Owl
    search: [tawny owl, "#tawnyowl"]
    active: Yes
"""
_CREDENTIALS = """\
# Keep this file private. What is left empty is taken from the environment.
access_token:  # X's bearer token
bluesky_identifier:
bluesky_password:
mastodon_access_token:
"""


def init_bundle(root: Path) -> list[Path]:
    """Write whichever starting files are missing, and give their paths."""
    if (root / CONFIG_NAME).exists():
        raise StookError(f"{root / CONFIG_NAME} already exists, and is left as it is")
    make_folder(root)
    written = []
    for name, text, mode in (
        (CREDENTIALS_NAME, _CREDENTIALS, 0o600),
        (".gitignore", f"{CREDENTIALS_NAME}\n", 0o666),
        (CONFIG_NAME, _CONFIG, 0o666),
    ):
        if not (root / name).exists():
            with replacing(root / name, mode=mode) as file:
                file.write(text.encode())
            written.append(root / name)
    return written


def import_raw(source: Path, bundle: Bundle, report: Report) -> None:
    found = list(_runs_under(source))
    if not found:
        raise StookError(f"{source} has no pages in raw/RACE/TIME{RUN_SUFFIX}/")
    held = {slug: bundle.names(slug, RAW, COMPRESSED) for slug in bundle.races}
    for slug in sorted({slug for slug, _, _ in found} - held.keys()):
        report.fail(f"{slug} was left out, as it is no race of {bundle.root / CONFIG_NAME}")
    for slug, name, pages in found:
        run = bundle.run(slug, name)
        if name in held.get(slug, ()):
            report.say(f"Already has {run}")
        elif slug in held:
            with report.attempt(run):
                with new_folder(run.raw) as folder:
                    for page in pages:
                        _link_or_copy(page, folder / page.name)
                held[slug].add(name)
                report.say(f"Imported {run}: {counted(len(pages), 'page')}")


def _runs_under(source: Path) -> Iterator[tuple[str, str, list[Path]]]:
    """Pages that lie directly in a race's folder, as SMET's first layout had them, are one run."""
    for parent in (source / RAW, source / "search_results"):
        for slug in sorted(visible(parent)):
            if loose := page_paths(parent / slug):
                yield slug, loose[0].name.partition(".")[0] + RUN_SUFFIX, loose
            for name in sorted(visible(parent / slug)):
                if name.endswith(RUN_SUFFIX) and (pages := page_paths(parent / slug / name)):
                    yield slug, name, pages


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source.resolve(), target)
    except OSError:  # another disk, or one without links
        with source.open("rb") as original, replacing(target) as copy:
            shutil.copyfileobj(original, copy)
