"""BagIt bags (RFC 8493): sealing a folder as one, and checking one against its manifests."""

import re
from collections.abc import Mapping
from pathlib import Path

from stook_archive.care.verifying import Problem, Verdict, sha256_of, verify_collection
from stook_archive.collection import Collection
from stook_archive.files import read_text, write_file
from stook_archive.withheld import LEDGER_NAME
from stook_messages.errors import StookError

FORMAT_VERSION = 1
FORMAT_TAG = "Stook-Deposit-Format"
CONTENT_TAG = "Stook-Content"
IDS_ONLY = "ids-only"
_DECLARATION, _INFO = "bagit.txt", "bag-info.txt"
_MANIFEST, _TAG_MANIFEST = "manifest-sha256.txt", "tagmanifest-sha256.txt"
_ENTRY = re.compile(r"([0-9a-fA-F]{64})[ \t]+\*?(.+)")


def seal(folder: Path, info: Mapping[str, str], checksums: Mapping[Path, str]) -> None:
    """Add the tag files around `data/`. `checksums` are those that are known already."""
    payload = _files(folder / "data")
    oxum = f"{sum(path.stat().st_size for path in payload)}.{len(payload)}"
    fields = {**info, "Payload-Oxum": oxum, FORMAT_TAG: str(FORMAT_VERSION)}

    def manifest(paths: list[Path]) -> str:
        names = (path.relative_to(folder).as_posix() for path in paths)
        escaped = (name.replace("\r", "%0D").replace("\n", "%0A") for name in names)
        sums = (checksums.get(path) or sha256_of(path) for path in paths)
        return "".join(f"{sha256}  {name}\n" for sha256, name in zip(sums, escaped, strict=True))

    tags = {
        _DECLARATION: "BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n",
        _INFO: "".join(f"{name}: {' '.join(text.split())}\n" for name, text in fields.items()),
        _MANIFEST: manifest(payload),
    }
    for name, text in tags.items():
        write_file(folder / name, text.encode())
    write_file(folder / _TAG_MANIFEST, manifest([folder / name for name in tags]).encode())


def deposit_info(folder: Path) -> dict[str, str] | None:
    """The fields of a bag that Stook made. None for anything else."""
    if not (folder / _INFO).is_file():
        return None
    lines = (line.partition(":") for line in read_text(folder / _INFO).splitlines())
    info = {name: text.strip() for name, _, text in lines}
    if info.get(FORMAT_TAG, str(FORMAT_VERSION)) != str(FORMAT_VERSION):
        raise StookError(f"{folder} has format {info[FORMAT_TAG]}; upgrade Stook to open it")
    return info if FORMAT_TAG in info else None


def is_bag(folder: Path) -> bool:
    return any((folder / name).is_file() for name in (_DECLARATION, _MANIFEST))


def collections_in(bag: Path) -> list[Collection]:
    ledgers = sorted(bag.glob(f"data/collection*/{LEDGER_NAME}"))
    return [Collection(path.parent) for path in ledgers]


def verify_bag(bag: Path) -> Verdict:
    """Each file against the manifests, and each WARC against the ledger too."""
    verdict, listed = Verdict(), dict[Path, str]()
    for manifest in (bag / _TAG_MANIFEST, bag / _MANIFEST):
        listed |= _read_manifest(manifest, verdict.problems)
    checked: dict[Path, str] = {}
    try:
        has_warcs = (deposit_info(bag) or {}).get(CONTENT_TAG) != IDS_ONLY
        for collection in collections_in(bag) if has_warcs else ():
            verdict.add(verify_collection(collection))
            checked |= {collection.folder / warc.path: warc.sha256 for warc in collection.warcs()}
    except StookError as error:
        verdict.problems.append(Problem(str(bag), "changed", str(error)))
    for path, sha256 in listed.items():
        verdict.files += path not in checked
        if path not in checked and not path.is_file():
            verdict.problems.append(Problem(str(path), "missing", "the manifest has it"))
        elif (checked.get(path) or sha256_of(path)) != sha256:
            detail = "its SHA-256 is not the manifest's"
            verdict.problems.append(Problem(str(path), "changed", detail))
    named = {problem.file for problem in verdict.problems}
    verdict.problems += [
        Problem(str(path), "unlisted", "the manifest does not have it")
        for path in _files(bag / "data")
        if path not in listed and str(path) not in named
    ]
    return verdict


def _read_manifest(path: Path, problems: list[Problem]) -> dict[Path, str]:
    if not path.is_file():
        problems.append(Problem(str(path), "missing", "a deposit has one"))
        return {}
    listed = {}
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        entry = _ENTRY.fullmatch(line.decode(errors="replace"))
        name = Path(entry[2].replace("%0D", "\r").replace("%0A", "\n") if entry else "/")
        if entry and not (name.is_absolute() or ".." in name.parts or "\0" in entry[2]):
            listed[path.parent / name] = entry[1].lower()
        elif line.strip():
            problems.append(
                Problem(str(path), "changed", f"line {number} names no file of the bag")
            )
    return listed


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())
