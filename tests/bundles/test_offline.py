import gzip
import io
import json
import random
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from stook_analysis.bundles import pruning
from stook_analysis.bundles.folders import Bundle
from stook_archive.bundle_layout import bundle_layout
from stook_archive.collection import Collection
from tests.bundles.tools import CONFIG, FIRST_ID, KEYS, run_name, tweet
from tests.support import SAMPLES, needs_samples


def facts(status):
    user = status.get("user", {})
    own = [
        status.get(key) for key in ("id", "text", "created_at", "favorite_count", "retweet_count")
    ]
    return own + [user.get(key) for key in ("screen_name", "id", "followers_count")]


@needs_samples
def test_real_pages_prune_to_exactly_what_they_say(bundle):
    source = SAMPLES / "smet" / "chicago-2015"
    shutil.copyfile(source / "config.yaml", bundle.root / "config.yaml")
    shutil.copytree(source / "search_results", bundle.stook.folder / "old" / "search_results")
    bundle("import_raw", bundle.stook.folder / "old")
    assert bundle.process("-q", "pipeline", "-s").stderr == ""
    expected = {}
    for path in sorted(source.glob("search_results/*/*")):
        data = path.read_bytes()
        page = json.loads(gzip.decompress(data) if path.suffix == ".gz" else data)
        query = page["search_metadata"]["query"]
        name = "Rahm Emanuel" if "Rahm" in query else 'Jesus G. "Chuy" Garcia'
        for status in page["statuses"]:
            tags = [tag["text"] for tag in status["entities"]["hashtags"]]
            values = [*facts(status), tags, *facts(status.get("retweeted_status", {})), name, []]
            row = expected.setdefault((name, status["id"]), dict(zip(KEYS, values, strict=True)))
            row["qs"].append(query)
    assert bundle.rows() == [expected[key] for key in sorted(expected)]
    assert len(set(bundle.ids())) == 1270
    assert list(bundle.rows()[0]) == KEYS
    assert bundle.paths("raw/*/*") == []


def test_rows_follow_their_terms(bundle):
    bundle.configure(CONFIG.replace("[barn]", "[a/b, O'Neil, tawny]"))
    bundle.add_page(1, "a%2Fb", [tweet(2, "first"), tweet(1, "half \ud83d"), {"junk": 1}])
    bundle.add_page(1, "O%27Neil", [tweet(2, "second")])
    bundle.add_page(1, "tawny", [tweet(3)])
    bundle.add_page(1, "unknown", [tweet(4)])
    bundle.add_page(2, "tawny", [])
    assert "000000.json, record 3: not a post" in bundle("-q", "prune")
    assert [(r["candidate"], r["id"] - FIRST_ID, r["text"], r["qs"]) for r in bundle.rows()] == [
        (None, 4, "hoot", ["unknown"]),
        ("Ada O'Neil", 1, "half \ufffd", ["a%2Fb"]),
        ("Ada O'Neil", 2, "first", ["a%2Fb", "O%27Neil"]),
        ("Ada O'Neil", 3, "hoot", ["tawny"]),
        ("Bo", 3, "hoot", ["tawny"]),
    ]
    assert bundle.paths("pruned/owls/*")[1].read_text() == "[]\n"


def test_workers_give_the_same_file(bundle, monkeypatch):
    rng = random.Random(1)
    for page in range(12):
        tweets = [tweet(rng.randrange(60), f"page {page}") for _ in range(10)]
        bundle.add_page(1, rng.choice(["barn", "tawny"]), tweets)
    bundle("prune")
    alone = bundle.contents("pruned/*/*")
    monkeypatch.setattr(pruning, "TASK_BYTES", 1)
    monkeypatch.setattr(pruning, "usable_cores", lambda: 2)
    bundle("rebuild", "--all")
    assert bundle.contents("pruned/*/*") == alone


def test_a_broken_page_fails_its_own_run_only(bundle):
    bundle.add_page(1, "barn", [tweet(1)])
    page = bundle.add_page(2, "barn", [tweet(2)])
    page.write_bytes(page.read_bytes()[:50])
    assert str(page) in bundle("pipeline", "-s", "-d", 1, expect=1)
    assert (bundle.ids(), bundle.paths("raw/*/*/*")) == ([str(FIRST_ID + 1)], [page])
    (log,) = bundle.paths("log/*/*")
    assert (log.parent.name, page.name in log.read_text()) == ("failed", True)


def test_depth_order_and_the_round_trip(bundle):
    for run in (1, 2, 3):
        bundle.add_page(run, "barn", [tweet(run)])
    raw = bundle.contents("raw/*/*/*")

    def days(form):
        return [int(path.name[8:10]) for path in bundle.paths(f"{form}/owls/*")]

    bundle("compress")
    assert days("compressed") == []
    bundle("prune", "-d", 2)
    bundle("compress", "-d", 1)
    assert (days("pruned"), days("compressed")) == ([2, 3], [3])
    bundle("prune", "--race", "owls")
    bundle("compress", "-d", 0)
    bundle("archive", "-d", 1)
    assert days("raw") == [2, 3]
    bundle("archive")
    bundle("uncompress", "--maxdepth", 1)
    assert days("raw") == [3]
    bundle("uncompress")
    assert bundle.contents("raw/*/*/*") == raw
    with tarfile.open(bundle.paths("compressed/owls/*")[0]) as archive:
        assert archive.getnames() == [f"{run_name(1)}/{next(iter(raw)).name}"]
    assert "choose from owls" in bundle("prune", "--race", "larks", expect=1)


@pytest.mark.parametrize("harm", ["same size", "new page", "cut", "cut trailer", "flipped"])
def test_raw_pages_stay_unless_the_archive_holds_them(bundle, harm):
    page = bundle.add_page(1, "barn", [tweet(1)])
    bundle("prune")
    bundle("compress")
    (archive,) = bundle.paths("compressed/owls/*")
    data = archive.read_bytes()
    if harm == "same size":
        page.write_bytes(page.read_bytes().replace(b"hoot", b"toot"))
    elif harm == "new page":
        bundle.add_page(1, "barn", [])
    else:
        flipped = data[:200] + bytes([data[200] ^ 1]) + data[201:]
        archive.write_bytes({"cut": data[:200], "cut trailer": data[:-4], "flipped": flipped}[harm])
    assert archive.name in bundle("archive", expect=1)
    assert page.exists()


@pytest.mark.parametrize("name", ["../out.json", f"{run_name(1)}/../../out.json", "link"])
def test_an_archive_writes_nothing_outside_its_run(bundle, name):
    (folder := bundle.root / "compressed" / "owls").mkdir(parents=True)
    member = tarfile.TarInfo(name)
    if name == "link":
        member.name, member.type, member.linkname = f"{run_name(1)}/a", tarfile.SYMTYPE, ".."
    with tarfile.open(folder / f"{run_name(1)}.tar.bz2", "w:bz2") as archive:
        archive.addfile(member, io.BytesIO())
    assert "not a plain file of this run" in bundle("uncompress", expect=1)
    assert bundle.paths("raw/*/*") == list(bundle.stook.folder.rglob("out.json")) == []


def test_rebuild_mends_what_smet_got_wrong(bundle):
    for run in (1, 2, 3, 4):
        bundle.add_page(run, "barn", [tweet(run)])
    bundle.add_page(5, "barn", [])
    bundle("pipeline", "-s", "-d", 0)
    right = bundle.contents("pruned/*/*")
    rounded, empty, missing, *_ = right
    rounded.write_text(rounded.read_text().replace(str(FIRST_ID + 1), "1294030472427835400"))
    empty.write_text("[]")
    missing.unlink()
    assert bundle("rebuild", "-d", 3).count("Rebuilt") == 3
    assert bundle.contents("pruned/*/*") == right


def test_purge_takes_only_the_chosen_runs_without_pages(bundle):
    for slug, run in [("owls", 1), ("owls", 2), ("owls", 3), ("larks", 1)]:
        bundle.add_page(run, "barn", [tweet(run)], slug)
    bundle("prune")
    bundle("analyze")
    for folder in bundle.paths("raw/*/*")[:-1]:
        shutil.rmtree(folder)
    assert bundle("purge").count("_run") == 3
    bundle("purge", "-e", "--race", "owls", "--run", run_name(1))
    assert (len(bundle.paths("pruned/*/*")), len(bundle.paths("analyzed/*/*/*"))) == (3, 6)
    bundle("purge", "--execute")
    assert [path.stem for path in bundle.paths("pruned/*/*")] == [run_name(3)]
    assert "no run" in bundle("purge", "--run", "yesterday", expect=1)


def test_summaries(bundle):
    original = tweet(0, favorite_count=10, retweet_count=20)
    tweets = [
        tweet(5, tags=["Owl"], retweeted_status=original),
        tweet(6, tags=["owl", "lark"], user=2, created_at="Fri Aug 14 01:00:00 +0000 2020"),
    ]
    bundle.add_page(1, "barn", tweets)
    bundle.add_page(1, "tawny", [tweet(7)])
    bundle("prune")
    bundle("analyze")
    written = bundle.contents("analyzed/owls/*/*")
    hashtags, metadata = map(json.loads, written.values())
    assert hashtags[0]["counts"] == [{"tag": "owl", "rtc": 4, "rt_rtc": 20, "fav": 2, "rt_fav": 10}]
    assert metadata[0] == {
        "tweetcount": 3,
        "runname": run_name(1),
        "name": "Ada O'Neil",
        "idcount": 2,
        "user_idcount": 2,
        "rt_idcount": 1,
        "rt_rtcount": 20,
        "min_datetime": tweets[0]["created_at"],
        "max_datetime": tweets[1]["created_at"],
    }
    expanded = [json.dumps(row | {"q": query}) for row in bundle.rows() for query in "ab"]
    shutil.rmtree(bundle.root / "analyzed")
    bundle.paths("pruned/owls/*")[0].unlink()
    (parts := bundle.root / "pruned" / "owls" / run_name(1)).mkdir()
    (parts / "part-00000").write_text("\n".join(expanded))
    assert "no runs" in bundle("prune")
    bundle("analyze")
    assert bundle.contents("analyzed/owls/*/*") == written


def test_withheld_posts_leave_old_and_new_files(bundle, settings):
    tweets = [
        tweet(1, "secret"),
        tweet(2000, "RT secret", retweeted_status=tweet(1, "secret")),
        tweet(3000, "secret", user=7),
        tweet(4000, "kept"),
    ]
    bundle.add_page(1, "barn", tweets)
    bundle("pipeline", "-s")
    bundle("analyze")
    (old,) = bundle.paths("pruned/*/*")
    old.write_text(old.read_text().replace(str(FIRST_ID + 1), "1294030472427835400", 1))
    bundle.add_page(2, "barn", tweets)
    collection = Collection.for_writing(settings, "owls", bundle.root / "collection")
    collection.withhold("deleted", [str(FIRST_ID + 1)], [])
    collection.withhold("forgotten", [], ["@user7"])
    bundle("prune")
    assert [row["text"] for row in bundle.rows()] == ["kept", "kept"]
    assert json.loads(bundle.paths("analyzed/*/metadata/*")[0].read_text())[0]["idcount"] == 1
    bundle("rebuild", "--all")
    assert [row["text"] for row in bundle.rows()] == ["kept", "kept"]


def test_a_race_with_a_slash_gets_one_folder(bundle):
    bundle.configure(CONFIG.replace("Owls", "Owls 2030/31"))
    bundle.add_page(1, "barn", [tweet(1)], slug="owls-2030/31")
    bundle("prune")
    assert [row["candidate"] for row in bundle.rows("owls-2030-31")] == ["Ada O'Neil"]


def test_a_second_command_leaves_a_busy_bundle_alone(bundle):
    bundle.add_page(1, "barn", [tweet(1)])
    with Bundle(bundle.root).exclusively():
        assert "another command" in bundle.process("pipeline", "-s", expect=1).stderr
    assert bundle.rows() == []


def test_a_deposit_is_offered_no_credentials(bundle):
    bundle.add_page(1, "barn", [tweet(1)])
    (bundle.root / "credentials.yaml").write_text("access_token: hunter2")
    bundle("pipeline", "-s")
    layout = bundle_layout(bundle.root)
    names = [path.name for path in layout.descriptions + layout.pages + layout.derived]
    assert names == ["config.yaml", f"{run_name(1)}.tar.bz2", f"{run_name(1)}.json"]
    assert bundle_layout(bundle.root / "raw") is None


def test_it_is_also_smet_collect(bundle):
    script = Path(sys.executable).with_name("smet-collect")
    result = subprocess.run([script, "prune", "--race=x", bundle.root], capture_output=True)
    assert (result.returncode, result.stderr[:31]) == (1, b"smet-collect: there is no race ")
