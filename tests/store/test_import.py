"""`stook import` and `stook rebuild`."""

import gzip
import hashlib
import io
import json
import os
import tarfile
import zipfile

import pytest
from warcio.archiveiterator import ArchiveIterator

from stook_archive import importing
from stook_archive.collection import Collection, find_collection
from stook_archive.ledger import Progress
from stook_archive.reading import Tally
from stook_archive.warc_writer import warc_record
from stook_messages.errors import StookError
from stook_messages.harvest import HarvestStart
from stook_services.replay import import_into, rebuild
from tests.store.tools import NO_BRANDS, batch_lines, response, stored, stored_lines, tweet
from tests.support import SAMPLES, needs_samples

SECRET = b"dummy-secret-0123456789"


def imported(settings, *paths, name="c", **options):
    import_into(settings, name, paths, tally := Tally(), **options)
    return tally


def warcs(settings, name="c"):
    return find_collection(settings, name)[0].warc_paths()


def records(settings):
    """(type, WARC headers, block) of each record, once warcio has checked its digests."""
    found = []
    for path in warcs(settings):
        with path.open("rb") as file:
            for record in ArchiveIterator(file, check_digests="raise"):
                record.content_stream().read()
            file.seek(0)
            each = ArchiveIterator(file, no_record_parse=True)
            found += [(one.rec_type, one.rec_headers, one.raw_stream.read()) for one in each]
    return found


def saved(folder, name, *parts):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes(b"".join(parts))
    return folder / name


def in_tar(folder, path):
    with tarfile.open(folder / "all.tar.gz", "w:gz") as archive:
        archive.add(path, path.name)
    return folder / "all.tar.gz"


@needs_samples
def test_real_files_give_their_counts_and_the_batch_result(either):
    expected = json.loads((SAMPLES / "expected.json").read_text())
    folders = ("sfm-warc/", "twitter-threads/", "twitter-v2/", "twitter-archive/")
    names = [name for name in expected if name.startswith(folders)]
    assert len(names) > 20
    for name in names:
        tally, want = imported(either, SAMPLES / name, name=name), expected[name]
        lines = stored_lines(either, name)
        found = [json.loads(line) for line in lines]
        counts = {
            "posts": tally.kept,
            "repeated_posts": tally.duplicates,
            "other_records": tally.others,
            "unparsable_lines": tally.rejected,
            "conversations": len(found),
            "absent_parents": sum(len(each["ids_of_missing_tweets"]) for each in found),
            "largest_conversation": max((c["size_of_conversation"] for c in found), default=0),
            "max_depth": max((each["approx_depth"] for each in found), default=0),
        }
        assert counts == {key: want[key] for key in counts}, name
        assert lines == batch_lines([SAMPLES / name]), name


def test_import_twice_then_rebuild_from_the_folder_alone(either, stook, tmp_path):
    lines = [tweet(1), b"{junk\n", tweet(2, 1, user=7), tweet(2, 1, user=7), b'{"limit":{}}\n']
    posts = saved(tmp_path, "posts.jsonl", *lines)
    saved(tmp_path, "brands.csv", b"user7,7\n")
    saved(tmp_path, "mine.py", b"def size(c): return {'bytes': len(c.root.payload)}\n")
    mine = "--collection", "c", "--enrichment", "mine:size"
    first = stook("import", posts.name, *mine, "--brand_info", "brands.csv", "--rejects", "r.jsonl")
    assert first.stderr.startswith("2 posts kept, 1 duplicate, 1 other record, 1 rejected")
    reject = json.loads((tmp_path / "r.jsonl").read_text())
    assert (reject["file"], reject["line"]) == ("posts.jsonl", 2)
    (conversation,) = before = stored(either)
    assert conversation["time_to_first_brand_response"] == "00:00:01"
    assert conversation["bytes"] == len(tweet(1)) - 1

    (collection,) = find_collection(either, "c")
    ledger = (collection.folder / "ledger.jsonl").read_text()
    (warc,) = collection.warc_paths()
    assert hashlib.sha256(warc.read_bytes()).hexdigest() in ledger
    assert not list(collection.unannounced())
    again = stook("import", "-", *mine, input=gzip.compress(posts.read_bytes()))
    assert again.stderr.startswith("0 posts kept, 3 duplicates")
    assert (collection.folder / "ledger.jsonl").read_text() == ledger

    posts.unlink()
    assert stook("rebuild", *mine).stderr.startswith("2 posts kept, 1 duplicate")
    assert stored(either) == before
    elsewhere = {"STOOK_HOME": tmp_path / "new", "STOOK_MONGO_URL": ""}
    stook("rebuild", *mine[2:], "--collection", collection.folder, **elsewhere)
    show = "threads", "--stored", "--add-enrichments", "--collection", collection.folder
    assert stook.lines(*show, **elsewhere) == before


def test_a_large_file_is_one_record_with_the_same_bytes(stook, settings, tmp_path):
    lines = (tweet(i, i // 2, text=os.urandom(2000).hex()) for i in range(1, 5000))
    path = saved(tmp_path, "large.jsonl", b"\xef\xbb\xbf", *lines)
    stook("import", path, "--collection", "c")
    ((headers, block),) = [(h, block) for kind, h, block in records(settings) if kind == "resource"]
    assert block == path.read_bytes()
    assert headers["WARC-Block-Digest"] == f"sha256:{hashlib.sha256(block).hexdigest()}"
    assert block in gzip.decompress(warcs(settings)[0].read_bytes())
    assert stored_lines(settings) == batch_lines([path])


@pytest.mark.parametrize("wrap", [lambda folder, path: path, in_tar])
def test_a_foreign_warc_comes_without_its_secrets(settings, tmp_path, wrap):
    def request(url, rest):
        block = b"POST /x?access_token=%b HTTP/1.1\r\n%b" % (SECRET, rest)
        kind = "application/http; msgtype=request"
        return warc_record("request", block, kind, headers={"WARC-Target-URI": url})

    api, form = "https://api.twitter.com", b"Content-Type: application/x-www-form-urlencoded\r\n"
    large = b"".join(tweet(i, text="x" * 2000) for i in range(2, 800))
    path = saved(
        tmp_path,
        "old.warc.gz",
        response(b'{"token_type":"bearer","access_token":"%b"}' % SECRET, f"{api}/oauth2/token"),
        request(f"{api}/oauth2/token", b"\r\ngrant=%b" % SECRET),
        response(tweet(1), f"{api}/1.1/s.json?q=owls&oauth_token={SECRET.decode()}"),
        request(f"{api}/1.1/s.json", b"authorization: OAuth %b\r\n\r\n" % SECRET),
        response(large, headers=b"Set-Cookie: auth=%b\r\n" % SECRET),
        request(f"{api}/1.1/filter.json", form + b"\r\noauth_token=%b&track=owls" % SECRET),
        response(b'{"errors":[{"message":"bad token %b"}]}' % SECRET, status=401),
    )
    assert imported(settings, wrap(tmp_path, path)).kept == 799
    assert stored_lines(settings) == batch_lines([path])
    (warc,) = warcs(settings)
    copy = gzip.decompress(warc.read_bytes())
    assert SECRET not in copy + (warc.parents[4] / "ledger.jsonl").read_bytes()
    assert large in copy
    kinds = [kind for kind, _, _ in records(settings)]
    if wrap is not in_tar:
        assert (kinds.count("request"), kinds.count("response")) == (3, 4)
        assert b"track=owls" in copy
    assert imported(settings, wrap(tmp_path, path), warc).kept == 0
    assert warcs(settings) == [warc]


@pytest.mark.parametrize("name", ["cut.warc.gz", "cut.jsonl.gz"])
def test_damaged_input_gives_what_can_be_read_of_it(settings, tmp_path, name):
    pack = response if "warc" in name else gzip.compress
    first, cut, last = (
        pack(b"".join(tweet(i, text=os.urandom(100).hex()) for i in range(start, start + 1000)))
        for start in (1, 2000, 4000)
    )
    path = saved(tmp_path, name, first, cut[:80_000], last, cut[:100_000])
    tally = imported(settings, path)
    assert tally.damaged and tally.kept > 2000
    assert stored_lines(settings) == batch_lines([path])
    assert records(settings)


def test_an_account_archive_keeps_its_author_and_leaves_private_parts_behind(settings, tmp_path):
    entry = {"tweet": {k: v for k, v in json.loads(tweet(1)).items() if k != "user"}}
    account = {"account": {"accountId": "9", "username": "Heron", "email": SECRET.decode()}}
    parts = {"tweets": entry, "account": account, "direct_messages": {"text": SECRET.decode()}}
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, value in parts.items():
            script = f"window.YTD.{name}.part0 = {json.dumps([value], indent=2)}"
            archive.writestr(f"data/{name}.js", script)
    saved(tmp_path, "in/archive.zip", packed.getvalue())
    saved(tmp_path, "in/credentials.json", b'{"consumer_secret": "%b"}' % SECRET)
    saved(tmp_path, "in/me.json", b'{"screen_name": "a", "oauth_token_secret": "%b"}' % SECRET)
    assert imported(settings, tmp_path / "in").kept == 1
    assert stored(settings)[0]["root_user"] == {"screen_name": "heron", "user_id": "9"}
    assert not any(SECRET in block for _, _, block in records(settings))


def test_the_first_copy_wins_across_files_warcs_and_imports(settings, tmp_path, monkeypatch):
    monkeypatch.setattr(importing, "ROLLOVER_BYTES", 1)
    paths = [saved(tmp_path, f"{n}.json", tweet(1, text=f"{n}"), tweet(2 + n)) for n in range(4)]
    assert [imported(settings, *some).duplicates for some in (paths[:3], paths[3:])] == [2, 1]
    assert len(warcs(settings)) == 4
    assert stored_lines(settings) == batch_lines(paths)


def test_the_same_file_with_new_brands_is_enriched_again(settings, tmp_path):
    path = saved(tmp_path, "posts.jsonl", tweet(1), tweet(2, 1, user=7))
    for brands in ((), ("user7",), ("user7",)):
        imported(settings, path, brands=brands)
    assert [kind for kind, _, _ in records(settings)].count("resource") == 1
    assert len(warcs(settings)) == 2
    assert stored(settings)[0]["time_to_first_brand_response"] == "00:00:01"


def test_bad_input_is_named_and_leaves_no_warc(stook, settings, tmp_path):
    saved(tmp_path, "good.json", tweet(1))
    saved(tmp_path, "notes.txt", b"milk, eggs\n")
    absent = stook("import", "good.json", "absent.json", "--collection", "c", expect=1)
    assert "absent.json: No such file" in absent.stderr
    assert not settings.home.exists()
    assert "notes.txt: nothing" in stook("import", "notes.txt", "--collection=c", expect=1).stderr
    assert not settings.home.exists()
    assert "no collection 'd'" in stook("rebuild", "--collection", "d", expect=1).stderr


def test_an_import_that_died_is_finished_by_the_next(settings, tmp_path):
    path = saved(tmp_path, "posts.jsonl", tweet(1))
    collection = Collection.for_writing(settings, "c")
    warc = collection.open_warc(collection.begin_run(HarvestStart(type="import", id="dead")))
    done = Progress(done=[f"sha256:{hashlib.sha256(tweet(1)).hexdigest()}"])
    warc.append([warc_record("resource", tweet(1), "application/json")], done)
    warc.close()
    with warc.path.open("ab") as file:
        file.write(warc_record("resource", tweet(2), "application/json")[:-30])
    assert imported(settings, path).kept == 1
    assert (len(warcs(settings)), stored_lines(settings)) == (1, batch_lines([path]))


def test_rebuild_keeps_the_store_when_a_warc_is_missing(settings, tmp_path):
    for number in (1, 2):
        imported(settings, saved(tmp_path, "posts.jsonl", tweet(number)))
    imported(settings, tmp_path / "posts.jsonl", name="other")
    warcs(settings)[0].unlink()
    with pytest.raises(StookError, match="which is missing"):
        rebuild(settings, "c", Tally(), NO_BRANDS)
    assert len(stored(settings)) == 2
    rebuild(settings, "c", tally := Tally(), NO_BRANDS, skip_missing=True)
    assert (tally.kept, tally.skipped) == (1, 1)
    assert stored(settings) == stored(settings, "other") != []


def test_the_ledger_remembers_that_an_import_was_damaged(settings, tmp_path):
    lines = [tweet(n) + b"\n" for n in (1, 2)]
    (whole := tmp_path / "whole").write_bytes(lines[0])
    (cut := tmp_path / "cut.gz").write_bytes(gzip.compress(lines[1] + b"junk\n")[:-4])
    imported(settings, whole)
    imported(settings, cut)
    clean, damaged = find_collection(settings, "c")[0].runs.values()
    assert (clean.ended.warnings, [w.code for w in damaged.ended.warnings]) == (
        (),
        ["input_damaged"],
    )
    assert "1 record rejected, damage in 1 place" in damaged.progress.warnings[0].message


@pytest.mark.parametrize("size", [10, 2**24], ids=["small", "spooled to disk"])
def test_a_failed_import_makes_no_collection(settings, tmp_path, size):
    notes = saved(tmp_path, "notes.txt", os.urandom(size).hex("\n", 2**12).encode(), b"milk\n")
    with pytest.raises(StookError, match="nothing in it"):
        imported(settings, notes)
    assert not settings.home.exists()


def test_an_interrupted_import_makes_no_collection(settings, tmp_path, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr(importing, "deletions_in", interrupt)
    with pytest.raises(KeyboardInterrupt):
        imported(settings, saved(tmp_path, "posts.jsonl", tweet(1)))
    assert not settings.home.exists()


def test_a_failed_import_leaves_a_collection_that_is_empty_or_made_meanwhile(settings, tmp_path):
    notes = saved(tmp_path, "notes.txt", b"milk, eggs\n")
    imported(settings, saved(tmp_path, "empty.jsonl"))
    with pytest.raises(StookError, match="nothing in it"):
        imported(settings, notes)
    assert warcs(settings) == []
    meanwhile = Tally(on_reject=lambda _: Collection.for_writing(settings, "d"))
    with pytest.raises(StookError, match="nothing in it"):
        import_into(settings, "d", [notes], meanwhile)
    assert warcs(settings, "d") == []
