"""Checking a collection's files and records against its ledger. Nothing is written."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import msgspec

from stook_archive.care.members import check_records
from stook_archive.collection import Collection
from stook_archive.ledger import WarcFile
from stook_archive.reading.workers import Workers, can_fork, usable_cores
from stook_archive.warc_writer import OPEN_SUFFIX

_TASK_BYTES = 2**23


class Problem(msgspec.Struct, frozen=True):
    file: str
    kind: Literal["changed", "cut", "missing", "unlisted"]
    detail: str

    def __str__(self) -> str:
        return f"{self.file}: {self.kind}: {self.detail}"


@dataclass
class Verdict:
    files: int = 0
    records: int = 0
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, other: "Verdict") -> None:
        self.files += other.files
        self.records += other.records
        self.problems += other.problems
        self.notes += other.notes


def verify_collection(collection: Collection) -> Verdict:
    # Listed first, since a running harvest enters a file in the ledger before it appears.
    present = sorted(collection.folder.glob("[0-9]*/**/*.warc*"))
    collection.refresh()
    verdict, places = Verdict(), []
    for warc in collection.warcs():
        path = collection.folder / warc.path
        unmoved = collection.work / (path.name + OPEN_SUFFIX)
        if (copy := collection.purged_copy(warc)).exists():
            verdict.notes.append(f"the purge of {path} was interrupted; run it again")
            path = copy
        elif unmoved.exists() and not path.exists():
            path = unmoved
        places.append((path, warc))
    with Workers(None, usable_cores() if can_fork() else 1) as workers:
        for part in workers.map(_verify_files, _tasks(places)):
            verdict.add(part)
    listed = set(collection.warc_paths())
    verdict.problems += [
        Problem(str(path), "unlisted", "the ledger does not have it")
        for path in present
        if path not in listed
    ]
    if count := len(list(collection.work.glob(f"*{OPEN_SUFFIX}"))):
        verdict.notes.append(f"{count} WARC of a running or interrupted harvest is not yet filed")
    return verdict


def _tasks(places: Sequence[tuple[Path, WarcFile]]) -> Iterator[list[tuple[Path, WarcFile]]]:
    task, size = [], 0
    for place in places:
        task.append(place)
        if (size := size + place[1].bytes + 2**14) >= _TASK_BYTES:
            yield task
            task, size = [], 0
    yield task


def _verify_files(state: None, places: list[tuple[Path, WarcFile]]) -> Verdict:
    verdict = Verdict()
    for path, warc in places:
        verdict.add(verify_warc(path, warc))
    return verdict


def verify_warc(path: Path, warc: WarcFile) -> Verdict:
    try:
        with path.open("rb", buffering=0) as file:
            size, checked = os.fstat(file.fileno()).st_size, check_records(file)
    except OSError as error:
        return Verdict(1, problems=[Problem(str(path), "missing", error.strerror or str(error))])
    verdict = Verdict(1, checked.records)
    if checked.sha256 != warc.sha256 or checked.faults:
        details = checked.faults[:3] or ["its SHA-256 is not the ledger's"]
        if size != warc.bytes:
            details = [f"{size:,} bytes, and the ledger has {warc.bytes:,}", *checked.faults[:3]]
        details.append(f"whole records: {checked.records:,}")
        kind: Literal["cut", "changed"] = "cut" if size < warc.bytes else "changed"
        verdict.problems.append(Problem(str(path), kind, "; ".join(details)))
    return verdict


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
