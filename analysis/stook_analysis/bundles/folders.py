"""A bundle's folders. They are its only index: a run exists if any of them holds it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from stook_analysis.bundles.config import Race, read_config
from stook_archive.bundle_layout import COLLECTION_FOLDER, CONFIG_NAME
from stook_archive.files import make_folder, sync_folder, try_lock
from stook_messages.errors import StookError

RAW, PRUNED, COMPRESSED = "raw", "pruned", "compressed"
SUMMARIES = ("metadata", "hashtag")
RUN_SUFFIX = "_run"
_SUFFIXES = {RAW: "", PRUNED: ".json", COMPRESSED: ".tar.bz2"}
_TIME = "%Y-%m-%d-%H-%M-%S-%f"


def stamp(time: datetime | None = None) -> str:
    return (time or datetime.now(UTC)).strftime(_TIME)


@dataclass(frozen=True)
class RunFiles:
    """Where one run of one race is kept, in each of its forms."""

    root: Path
    slug: str
    name: str

    def __str__(self) -> str:
        return f"{self.slug}/{self.name}"

    @property
    def raw(self) -> Path:
        return self._place(RAW)

    @property
    def pruned(self) -> Path:
        return self._place(PRUNED)

    @property
    def pruned_parts(self) -> Path:
        """The folder that SMET's Spark pruning wrote in place of a file."""
        return self.pruned.with_name(self.name)

    @property
    def compressed(self) -> Path:
        return self._place(COMPRESSED)

    def summary(self, kind: str) -> Path:
        return self.root / "analyzed" / self.slug / kind / f"{self.name}.json"

    def drop_summaries(self) -> None:
        for kind in SUMMARIES:
            remove(self.summary(kind))

    def drop_derived(self) -> None:
        self.drop_summaries()
        remove(self.pruned)
        remove(self.pruned_parts)

    def _place(self, form: str) -> Path:
        return self.root / form / self.slug / (self.name + _SUFFIXES[form])


class Bundle:
    def __init__(self, root: Path) -> None:
        if not (root / CONFIG_NAME).is_file():
            raise StookError(f"{root} has no {CONFIG_NAME}; `stook bundle init` makes a bundle")
        self.root = root
        self.collection_folder = root / COLLECTION_FOLDER
        self.races: dict[str, Race] = {race.slug: race for race in read_config(root / CONFIG_NAME)}

    def slugs(self, only: str | None = None) -> list[str]:
        """Races that have left the config keep their data, so they count too."""
        on_disk = sorted(name for form in _SUFFIXES for name in visible(self.root / form))
        known = list(dict.fromkeys([*self.races, *on_disk]))
        if only is not None and only not in known:
            raise StookError(f"there is no race {only!r}; choose from {', '.join(known)}")
        return known if only is None else [only]

    def names(self, slug: str, *forms: str) -> set[str]:
        """The runs that are held in any of these forms."""
        found = (
            name.removesuffix(_SUFFIXES[form])
            for form in forms or _SUFFIXES
            for name in visible(self.root / form / slug)
        )
        return {name for name in found if name.endswith(RUN_SUFFIX)}

    def run(self, slug: str, name: str) -> RunFiles:
        return RunFiles(self.root, slug, name)

    def newest_first(self, slug: str, names: set[str]) -> Iterator[RunFiles]:
        return (self.run(slug, name) for name in sorted(names, reverse=True))

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        with (self.root / ".lock").open("ab") as lock:
            if not try_lock(lock.fileno()):
                raise StookError(f"another command is working on {self.root}; nothing was done")
            self._flatten_nested_races()
            self._clear_leftovers()
            yield

    def _flatten_nested_races(self) -> None:
        """SMET made nested folders of a race with a slash in its name."""
        for slug, race in self.races.items():
            nested = race.name.lower().replace(" ", "-")
            if "/" in nested and {"", ".", ".."}.isdisjoint(nested.split("/")):
                for parent in (self.root / form for form in (*_SUFFIXES, "analyzed")):
                    if (parent / nested).is_dir() and not (parent / slug).exists():
                        (parent / nested).rename(parent / slug)

    def _clear_leftovers(self) -> None:
        """What a killed command was writing or deleting."""
        for form in _SUFFIXES:
            for slug in visible(self.root / form):
                for name in _listed(self.root / form / slug):
                    if name[0] == "." and name.endswith(".tmp") and RUN_SUFFIX in name:
                        _delete(self.root / form / slug / name)


def visible(folder: Path) -> list[str]:
    return [name for name in _listed(folder) if name[0] != "."]


def _listed(folder: Path) -> list[str]:
    return os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208 (much faster)


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Fill a folder that appears whole, or not at all. The caller syncs its files."""
    make_folder(folder.parent)
    (temporary := _hidden(folder)).mkdir()
    try:
        yield temporary
        sync_folder(temporary)
        temporary.rename(folder)
        sync_folder(folder.parent)
    finally:
        _delete(temporary)


def remove(path: Path) -> None:
    """Delete a file or a folder in one step, so that half of one is never taken for all."""
    if os.path.lexists(path):
        hidden = path.rename(_hidden(path))
        sync_folder(path.parent)
        _delete(hidden)


def _hidden(path: Path) -> Path:
    return path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
