"""The studies of a home, their features and their fans, for the commands and the console."""

import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from zlib import crc32

from stook_analysis.fans.shelf import Shelf, Summary, study_names
from stook_analysis.fans.study import KINDS, Fan, Feature, FeatureCount
from stook_archive.settings import Settings
from stook_archive.store import Store, open_store
from stook_messages.errors import NotFound

_TAIL_BYTES = 4096


def studies(settings: Settings) -> list[Summary]:
    with closing(open_store(settings)) as store:
        found = (Shelf(store, name).summary for name in study_names(store))
        return [summary for summary in found if summary]


def features(settings: Settings, study: str) -> list[FeatureCount]:
    """Sections, then topics, then hashtags, each with its most followed first."""
    with closing(open_store(settings)) as store:
        found = _current(settings, store, study)[1].features
    return sorted(found, key=lambda one: (KINDS.index(one.kind), -one.fans, one.name))


def fans_for(
    settings: Settings,
    study: str,
    wanted: Sequence[Feature],
    by: str = "score",
    limit: int | None = None,
) -> list[Fan]:
    """Those who reposted a post with any of the features, once each, `by` score or loyalty."""
    with closing(open_store(settings)) as store:
        shelf, summary = _current(settings, store, study)
        return shelf.fans([_feature_named(summary, one) for one in wanted], by, limit)


def _current(settings: Settings, store: Store, name: str) -> tuple[Shelf, Summary]:
    """A ledger that has changed may withhold someone, so the study then catches up first."""
    shelf = Shelf(store, name)
    if not (shelf.summary and _is_fresh(settings, shelf.summary)):
        from stook_services.fans.keeper import Keeper

        Keeper(settings, store, name).update()
        shelf = Shelf(store, name)
    assert shelf.summary
    return shelf, shelf.summary


def stamp_of(ledger: Path) -> int:
    """Of its size and its end, since a restored ledger may grow to the size of the lost one."""
    with ledger.open("rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        tail = os.pread(file.fileno(), min(size, _TAIL_BYTES), max(size - _TAIL_BYTES, 0))
    return size % 2**31 << 32 | crc32(tail)


def home_ledgers(settings: Settings) -> dict[str, int]:
    """The stamp of every collection's ledger, by its path in the home."""
    home = settings.home
    paths = [*home.glob("collections/*/ledger.jsonl"), *home.glob("elsewhere/*/*/ledger.jsonl")]
    return {str(path.relative_to(home)): stamp_of(path) for path in paths}


def _is_fresh(settings: Settings, summary: Summary) -> bool:
    for path, stamp in summary.ledgers.items():
        if not (ledger := settings.home / path).exists() or stamp_of(ledger) != stamp:
            return False
    for path, stamp in home_ledgers(settings).items():
        known_stamp, accounts = summary.elsewhere.get(path, (0, 0))
        if stamp != known_stamp:
            from stook_archive.withheld import withheld_in

            if withheld_in((settings.home / path).parent).account_roll.fingerprint != accounts:
                return False
    return True


def _feature_named(summary: Summary, wanted: Feature) -> Feature:
    name = wanted.name.strip()
    wanted = Feature(wanted.kind, name.removeprefix("#") if wanted.kind == "hashtag" else name)
    known = [Feature(one.kind, one.name) for one in summary.features]
    if any(one.key == wanted.key for one in known):
        return wanted
    from difflib import get_close_matches

    folded = wanted.name.casefold()[:100]
    names = {one.name.casefold() for one in known}
    near = get_close_matches(folded, names, n=5)
    near += sorted(name for name in names if folded in name and name not in near)
    hints = [f"{one.kind} {one.name!r}" for n in near for one in known if one.name.casefold() == n]
    hint = f"did you mean {', '.join(hints[:5])}?" if hints else "`stook fans recommend` lists them"
    raise NotFound(f"there is no {wanted.kind} {wanted.name[:100]!r}; {hint}")
