"""Brands' response times, as `stook cases` finds them, kept ready for a page."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from msgspec.structs import asdict

from stook_analysis.cases import Case, answered_by, cases_in, summarize
from stook_analysis.inputs import Inputs
from stook_archive.collection import Collection
from stook_archive.withheld import fingerprint, withheld_in

WITHIN = timedelta(hours=24)
_CURVE_POINTS = 200


@dataclass
class BrandTimes:
    brand: str
    cases: int
    answered: int
    unanswered: int
    unknown: int
    share_answered_in_time: float | None
    median_seconds: int | None
    p90_seconds: int | None
    curve: list[tuple[int, float]]  # seconds, and the share answered by then


@dataclass
class Measured:
    basis: str
    at: datetime
    brands: list[BrandTimes]


def basis_of(folders: list[Collection]) -> str:
    """Changes whenever the result may. Pass it to `Ledgers.summed`."""
    facts = [
        (len(each.warcs()), each.gaps(), len(each.refilled), fingerprint(withheld_in(each.folder)))
        for each in folders
    ]
    checks = [cursor.checked for each in folders for cursor in each.cursors.values()]
    return hashlib.sha256(repr((facts, checks)).encode(errors="replace")).hexdigest()


def measure(inputs: Inputs, basis: str) -> Measured:
    began, brands = datetime.now(UTC), inputs.brands()
    by_brand: dict[str, list[Case]] = {}
    for case in cases_in(inputs, brands, WITHIN) if brands else ():
        by_brand.setdefault(case.brand, []).append(case)
    times = [
        BrandTimes(**asdict(summarize(cases, WITHIN)[0]), curve=_thinned(answered_by(cases)))
        for cases in by_brand.values()
    ]
    return Measured(basis, began, sorted(times, key=lambda each: (-each.cases, each.brand)))


def _thinned(curve: list[tuple[int, float]]) -> list[tuple[int, float]]:
    steps = {int(share * _CURVE_POINTS): (seconds, round(share, 4)) for seconds, share in curve}
    return list(steps.values())
