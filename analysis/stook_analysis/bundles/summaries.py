"""SMET's two analyses of a pruned run: totals, and sums by hashtag, for each candidate."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from stook_analysis.bundles.folders import Bundle, RunFiles
from stook_analysis.bundles.pruned_files import Row, read_rows
from stook_analysis.bundles.withholding import Withholding
from stook_archive.files import make_folder, replacing
from stook_archive.formats.x import parse_time

_SUMS = ("rtc", "rt_rtc", "fav", "rt_fav")


def summarize_run(run: RunFiles, withholding: Withholding) -> None:
    groups = _by_candidate(row for row in read_rows(run, Row) if not withholding.hides_row(row))
    total = sum(len(rows) for _, rows in groups)
    metadata = [
        {"tweetcount": total, "runname": run.name, "name": name, **_totals(rows)}
        for name, rows in groups
    ]
    hashtags = [
        {"name": name, "runname": run.name, "counts": _hashtag_sums(rows)} for name, rows in groups
    ]
    _write(run.summary("metadata"), metadata)
    _write(run.summary("hashtag"), hashtags)


def write_analysis_config(bundle: Bundle) -> None:
    races = [
        {"slug": slug, "candidates": [{"name": c.name, "terms": c.terms} for c in race.candidates]}
        for slug, race in bundle.races.items()
    ]
    _write(bundle.root / "analyzed" / "analysis_config.json", races)


def _by_candidate(rows: Iterable[Row]) -> list[tuple[str | None, list[Row]]]:
    groups: dict[str | None, list[Row]] = {}
    expanded = set()
    for row in rows:
        if row.q is not None:
            if (row.candidate, row.id) in expanded:
                continue
            expanded.add((row.candidate, row.id))
        groups.setdefault(row.candidate, []).append(row)
    return sorted(groups.items(), key=lambda group: group[0] or "")


def _totals(rows: Sequence[Row]) -> dict[str, Any]:
    dates = sorted({row.date for row in rows if row.date}, key=parse_time)
    return {
        "idcount": len(rows),
        "user_idcount": len({row.uid for row in rows} - {None}),
        "rt_idcount": len({row.rt_id for row in rows} - {None}),
        "rt_rtcount": max((row.rt_rtc for row in rows if row.rt_rtc is not None), default=None),
        "min_datetime": dates[0] if dates else None,
        "max_datetime": dates[-1] if dates else None,
    }


def _hashtag_sums(rows: Sequence[Row]) -> list[dict[str, Any]]:
    sums: dict[str, dict[str, int]] = {}
    for row in rows:
        for tag in {tag.lower() for tag in row.hashtags or ()}:
            its_sums = sums.setdefault(tag, dict.fromkeys(_SUMS, 0))
            for name in _SUMS:
                its_sums[name] += getattr(row, name) or 0
    tags = sorted(sums, key=lambda tag: (-sums[tag]["rt_fav"], tag))
    return [{"tag": tag, **sums[tag]} for tag in tags if min(sums[tag].values()) > 0]


def _write(path: Path, value: object) -> None:
    make_folder(path.parent)
    with replacing(path) as file:
        file.write(msgspec.json.encode(value) + b"\n")
