import csv
import gzip
import json
import shutil
import tarfile
import zlib
from datetime import UTC, datetime
from io import BytesIO

import bagit
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stook_archive.care.members import check_records
from stook_archive.ledger import Gap, Progress
from stook_archive.reading import Tally
from stook_archive.warc_writer import warc_record
from stook_messages.harvest import HarvestStart, Seed
from stook_services.replay import import_into
from tests.care.tools import (
    ALONE,
    MIDDLE,
    SECRET,
    add,
    all_bytes,
    collection,
    ids,
    outputs,
    v1_posts,
    v2_pages,
)
from tests.harvest.tools import search
from tests.posts import at, jsonl, tweet
from tests.support import Stook


@pytest.fixture
def owls(stook, settings, tmp_path):
    (tmp_path / "in.jsonl").write_bytes(jsonl(*v1_posts()))
    import_into(settings, "owls", [tmp_path / "in.jsonl"], Tally())
    return collection(stook)


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_a_deposit_restores_everything_on_an_empty_machine(stook, seeder, sandbox, tmp_path):
    sandbox.x.generate(150, "owls")
    stook("seed", seeder.file(search() | {"collection": {"id": "owls"}}))
    add(stook, *v2_pages())
    stook("forget", "--collection", "owls", ids(stook)[0], "@bob")
    owls = collection(stook)
    run = owls.begin_run(HarvestStart(type="twitter_search", id="x", seeds=(Seed(token="=1+1"),)))
    owls.commit(run, Progress(gaps=[Gap("g", "owls", None, datetime.now(UTC), "too_old")]))
    stook("deposit", "--collection", "owls", "-o", "bag")
    bag, shown = tmp_path / "bag", outputs(stook)
    bagit.Bag(str(bag)).validate()
    assert "all sound" in stook("verify", "bag").stderr
    held = all_bytes(bag)
    assert SECRET.encode() not in held
    assert b'"@bob"' not in held
    secrets = [value for name, value in sandbox.variables.items() if "TOKEN" in name]
    assert secrets
    assert not any(secret.encode() in held for secret in secrets)
    assert (bag / "data/ids.txt").read_text().split() == ids(stook)
    assert [row["token"] for row in table(bag / "data/seeds.csv")] == ["owls", "'=1+1"]
    assert [row["cause"] for row in table(bag / "data/gaps.csv")] == ["too_old"]
    assert "153 distinct posts" in (bag / "data/README.md").read_text()
    dictionary = (bag / "data/data-dictionary.md").read_text()
    columns = shown[2].splitlines()[0].decode().split(",")
    assert all(f"`{name}`" in dictionary for name in [*columns, *table(bag / "data/runs.csv")[0]])

    (tmp_path / "elsewhere").mkdir()
    empty = Stook(tmp_path / "elsewhere")
    assert "153 posts kept" in empty("import", bag, "--collection", "again").stderr
    ledger = (collection(empty, "again").folder / "ledger.jsonl").read_bytes()
    empty("import", bag, "--collection", "again")
    assert (collection(empty, "again").folder / "ledger.jsonl").read_bytes() == ledger
    assert outputs(empty, "again") == shown
    empty("verify", "--collection", "again")
    # Back where it came from, it neither purges nor repeats anything.
    stook("import", bag, "--collection", "owls")
    assert SECRET.encode() in all_bytes(owls.folder)
    stook("verify", "--collection", "owls")


def test_ids_only(stook, owls, tmp_path):
    stook("deposit", "--collection", "owls", "-o", "bag", "--ids-only")
    bagit.Bag(str(tmp_path / "bag")).validate()
    stook("verify", "--collection", "bag")
    assert len((tmp_path / "bag/data/ids.txt").read_text().split()) == 6
    assert SECRET.encode() not in all_bytes(tmp_path / "bag")
    assert "stook hydrate" in stook("import", "bag", "--collection", "new", expect=1).stderr
    assert "exists" in stook("deposit", owls.folder, "-o", "bag", expect=1).stderr


def test_a_bundle(stook, tmp_path):
    run = tmp_path / "race" / "raw" / "mayor" / "2015-08-09-00-51-53-061425_run"
    run.mkdir(parents=True)
    (tmp_path / "race/config.yaml").write_text(
        "- race: mayor\n  year: 2015\n  candidates:\n  - name: Ann\n    search: [owls]\n"
    )
    (tmp_path / "race/credentials.yaml").write_text("app_key: dummy-secret\n")
    (run / "1.json").write_text(json.dumps({"statuses": v1_posts()}, indent=2))
    (run / "2.json.gz").write_bytes(gzip.compress(jsonl({"statuses": v1_posts()})))
    (tmp_path / "race/compressed/mayor").mkdir(parents=True)
    with tarfile.open(tmp_path / f"race/compressed/mayor/{run.name}.tar.bz2", "w:bz2") as archive:
        archive.add(run, run.name)
    stook("bundle", "prune", "race")
    stook("deposit", "race", "-o", "whole")
    assert SECRET.encode() in all_bytes(tmp_path / "whole")
    stook("forget", "--collection", "race", MIDDLE)
    stook("deposit", "race", "-o", "bag")
    bagit.Bag(str(tmp_path / "bag")).validate()
    held = all_bytes(tmp_path / "bag")
    assert SECRET.encode() not in held
    assert b"dummy-secret" not in held
    stook("import", "bag", "--collection", "again")
    assert ids(stook, "again") == (tmp_path / "bag/data/ids.txt").read_text().split()
    assert len(ids(stook, "again")) == 4
    stook("forget", "--collection", "race", "--purge")
    stook("bundle", "archive", "race")
    assert not run.exists()
    stook("bundle", "uncompress", "race")
    assert SECRET.encode() not in all_bytes(tmp_path / "race")
    assert ALONE.encode() in all_bytes(run)


def last_boundary(data):
    start = 0
    while (member := zlib.decompressobj(31)).decompress(data[start:]) and member.unused_data:
        start = len(data) - len(member.unused_data)
    return start


@pytest.mark.parametrize(
    ("harm", "kind", "detail", "salvaged"),
    [
        (lambda data: data[:-40], "cut", "is cut short; whole records: 2", 6),
        (lambda data: data[: last_boundary(data)], "cut", "whole records: 2", 6),
        (lambda data: data[:600] + b"?" * 4 + data[604:], "changed", "whole records: 2", None),
        (lambda data: data + gzip.compress(b"more"), "changed", "does not match its digest", 6),
        (None, "missing", "No such file", None),
    ],
)
def test_verify_names_what_is_wrong(stook, owls, harm, kind, detail, salvaged):
    (warc,) = owls.warc_paths()
    warc.write_bytes(harm(warc.read_bytes())) if harm else warc.unlink()
    (problem,) = stook.lines("verify", "--collection", "owls", "--json", expect=1)
    assert (problem["file"], problem["kind"]) == (str(warc), kind)
    assert detail in problem["detail"]
    if salvaged:
        assert len(ids(stook)) == salvaged


def test_a_harmed_deposit_is_named_and_refused(stook, owls, tmp_path):
    stook("deposit", "--collection", "owls", "-o", "bag")
    data = tmp_path / "bag/data"
    (data / "ids.txt").write_text(ALONE)
    (data / "gaps.csv").unlink()
    (warc,) = data.rglob("*.warc.gz")
    shutil.copy(warc, warc.with_name("stray.warc.gz"))
    found = stook.lines("verify", "bag", "--json", expect=1)
    assert sorted((each["kind"], each["file"].rpartition("/")[2]) for each in found) == [
        ("changed", "ids.txt"),
        ("missing", "gaps.csv"),
        ("unlisted", "stray.warc.gz"),
    ]
    assert "Nothing is imported" in stook("import", "bag", "--collection", "b", expect=1).stderr
    ledger = data / "collection/ledger.jsonl"
    ledger.write_text(ledger.read_text().replace('"path":"2', '"path":"../2'))
    assert b"leads out of its collection" in stook("verify", "bag", expect=1).stdout


RECORDS = [warc_record("resource", jsonl(tweet(at(n))) * n**5, "text/json") for n in range(8)]


@given(st.integers(0, len(b"".join(RECORDS))))
def test_a_cut_anywhere_leaves_the_records_before_it(size):
    ends = [len(b"".join(RECORDS[:count])) for count in range(len(RECORDS) + 1)]
    checked = check_records(BytesIO(b"".join(RECORDS)[:size]))
    assert checked.records == sum(0 < end <= size for end in ends)
    assert bool(checked.faults) == (size not in ends)
