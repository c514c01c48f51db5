import gzip
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from stook_archive.collection import Collection
from stook_archive.reading import Tally, read_posts
from tests.bundles.tools import CONFIG, KEYS, run_name, tweet

SEARCH = "search/recent"


def more(sandbox, count, text):
    ids = sandbox.x.publish(count, text)
    sandbox.x.advance(timedelta(minutes=2))
    return [str(one) for one in ids]


def gaps(bundle):
    return [(gap.seed, gap.cause) for gap in Collection(bundle.root / "collection").gaps()]


@pytest.mark.parametrize("api", ["2", "1.1"])
def test_the_depth_limit_loses_nothing(bundle, sandbox, api):
    bundle.configure(CONFIG + f"  api: {api}\n")
    ids = more(sandbox, 250, "barn") + more(sandbox, 5, "tawny")
    assert "the next run goes on" in bundle("pipeline", "-d", 2)
    assert (len(bundle.ids()), gaps(bundle)) == (205, [("barn", "unfinished")])
    ids += more(sandbox, 30, "barn")
    bundle("pipeline", "--limit", 0, "-d", 0)
    assert (bundle.ids(), gaps(bundle)) == (sorted(ids), [])
    assert {post.id for post in read_posts([bundle.root / "collection"], Tally())} == set(ids)
    assert (bundle.paths("raw/*/*"), len(bundle.paths("log/succeeded/*"))) == ([], 2)


def test_waiting_terms_leave_no_run_and_the_config_is_followed(bundle, sandbox):
    bundle("collect")
    assert "within --limit" in bundle("collect")
    assert (len(bundle.paths("raw/*/*")), len(sandbox.requests)) == (1, 2)
    bundle.configure(CONFIG.replace("[tawny]", "[snowy]"))
    bundle("collect")
    bundle("collect", "--limit", 0)
    asked = [request.query["query"] for request in sandbox.requests[2:]]
    assert sorted(asked) == ["barn", "snowy", "snowy"]


def test_shared_terms_reach_every_race_and_candidate(bundle, sandbox):
    config = CONFIG.replace("[barn]", "[barn owl]").replace("[tawny]", "[barn AND owl]")
    bundle.configure(config + config.replace("Owls", "Birds"))
    ids = more(sandbox, 3, "barn owl")
    bundle("collect", "--race", "birds")
    bundle("pipeline")
    assert bundle.ids("owls") == bundle.ids("birds") == sorted(ids * 2)
    assert sandbox.x.posts_billed == 6


def test_every_platform_prunes_alike_and_rebuilds_from_the_warcs(bundle, sandbox):
    server = sandbox.mastodon.home
    platforms = f"  platforms: [X, Bluesky, Mastodon]\n  mastodon_instance: {server.url}\n"
    bundle.configure(CONFIG.replace("[barn]", '["#barn", "@ada"]') + platforms)
    login = sandbox.bluesky.credentials
    token = bundle.stook.env.pop("TWITTER_BEARER_TOKEN")
    for name in [name for name in bundle.stook.env if name.startswith("BLUESKY_")]:
        del bundle.stook.env[name]
    (bundle.root / "credentials.yaml").write_text(
        f"app_key: key\naccess_token: {token}\n"
        f"bluesky_identifier: {login['identifier']}\nbluesky_password: {login['password']}\n"
    )
    long = "@ada " + "hoot " * 80 + "end"
    original = sandbox.x.post("Ann", long)
    repost = sandbox.x.post("Bob", "", retweet_of=original)
    ids = [original, repost, *more(sandbox, 2, "#barn")]
    ids += sandbox.bluesky.generate(120, "#barn") + [s.uri for s in server.generate(50, "#barn")]
    bundle("pipeline", "-d", 0)
    rows = {str(row["id"]): row for row in bundle.rows()}
    assert sorted(rows) == sorted(ids)
    for row in rows.values():
        assert (list(row), row["candidate"]) == (KEYS, "Ada O'Neil")
        assert (
            datetime.strptime(row["date"], "%a %b %d %H:%M:%S %z %Y") and row["u"] and row["text"]
        )
    assert [rows[repost][key] for key in ("rt_id", "rt_u", "rt_text")] == [
        int(original),
        "Ann",
        long,
    ]

    bundle("uncompress")
    before = bundle.contents("raw/*/*/*") | bundle.contents("pruned/*/*")
    assert {post.id for post in read_posts([bundle.root / "raw"], Tally())} == set(ids)
    for form in ("raw", "pruned", "compressed"):
        shutil.rmtree(bundle.root / form)
    bundle("rebuild")
    assert bundle.contents("raw/*/*/*") | bundle.contents("pruned/*/*") == before
    (bundle.root / "credentials.yaml").unlink()
    for path, data in bundle.contents("**/*").items():
        data = gzip.decompress(data) if path.suffix == ".gz" else data
        assert token.encode() not in data and login["password"].encode() not in data


def test_a_failure_keeps_its_pages_and_is_retried_at_once(bundle, sandbox):
    ids = more(sandbox, 300, "barn")
    token = sandbox.x.credentials["bearer_token"]
    sandbox.fail(SEARCH, 403, after=1, body={"title": "Forbidden", "detail": f"bad {token}"})
    assert token not in bundle("pipeline", expect=1)
    assert len(bundle.ids()) == 100
    assert token not in bundle.paths("log/failed/*")[0].read_text()
    bundle("pipeline")
    assert bundle.ids() == sorted(ids)


def test_resume_adds_to_a_run_that_was_archived(bundle, sandbox):
    ids = more(sandbox, 150, "barn")
    bundle("pipeline", "-d", 1)
    bundle("collect", "--resume")
    bundle("pipeline", "-s")
    bundle("rebuild", "--all")
    assert (bundle.ids(), len(bundle.paths("compressed/*/*"))) == (sorted(ids), 1)


@pytest.mark.parametrize("api", ["2", "1.1"])
def test_until_leaves_the_later_posts_to_be_collected(bundle, sandbox, api):
    bundle.configure(CONFIG + f"  api: {api}\n")
    old = sandbox.x.post("ann", "barn", at=sandbox.x.now - timedelta(days=3))
    new = more(sandbox, 1, "barn")
    bundle("collect", "-u", f"{sandbox.x.now - timedelta(days=1):%Y-%m-%d}")
    bundle("prune")
    assert bundle.ids() == [old]
    bundle("pipeline")
    assert set(bundle.ids()) == {old, *new}


def test_until_on_the_other_platforms(bundle, sandbox):
    bundle.configure(CONFIG.replace("[barn]", '["#barn"]') + "  platforms: bluesky, mastodon\n")
    then, server = sandbox.x.now - timedelta(days=3), sandbox.mastodon.home
    old = [sandbox.bluesky.post("a.test", "#barn", at=then), server.post("a", "#barn", at=then).uri]
    sandbox.bluesky.generate(2, "#barn")
    server.generate(2, "#barn")
    bundle("collect", "-u", f"{then + timedelta(days=2):%Y-%m-%d}")
    bundle("prune")
    assert bundle.ids() == old


def test_a_mastodon_token_goes_only_to_its_named_server(bundle, sandbox):
    bundle.configure(CONFIG.replace("[barn]", '["#barn"]') + "  platforms: [mastodon]\n")
    (bundle.root / "credentials.yaml").write_text("mastodon_access_token: hunter2")
    assert "the same `mastodon_instance`" in bundle("collect", expect=1)
    assert sandbox.requests == []


def write_status_db(bundle, searches):
    """`searches` holds (max_id, hours ago, whether its run ended)."""
    with closing(sqlite3.connect(bundle.root / "status.db")) as database, database:
        database.executescript("""
            CREATE TABLE race (id INTEGER PRIMARY KEY, name, year, slug, active);
            CREATE TABLE candidate (id INTEGER PRIMARY KEY, name, party, race_id, active);
            CREATE TABLE search_term (id INTEGER PRIMARY KEY, term, candidate_id, active);
            CREATE TABLE run (id INTEGER PRIMARY KEY, race_id, start, "end", results_folder);
            CREATE TABLE search (id INTEGER PRIMARY KEY, date, max_id, earliest, latest,
                tweet_count, results_path, run_id, search_term_id);
            INSERT INTO race VALUES (1, 'Owls', 2031, 'owls', 1);
            INSERT INTO candidate VALUES (1, 'Ada', NULL, 1, 1), (2, 'Withdrawn', NULL, 1, 1);
            INSERT INTO search_term VALUES (1, 'barn', 1, 1), (2, 'snowy', 2, 1);
        """)
        for row, (max_id, hours, ended) in enumerate(searches, 1):
            time = f"{datetime.now(UTC) - timedelta(hours=hours):%Y-%m-%d %H:%M:%S.%f}"
            run = (row, time, time if ended else None, run_name(row))
            database.execute("INSERT INTO run VALUES (?, 1, ?, ?, ?)", run)
            search = (row, time, int(max_id), time, time, row)
            database.execute("INSERT INTO search VALUES (?, ?, ?, ?, ?, NULL, '', ?, 1)", search)


def test_an_old_bundle_continues_from_its_database(bundle, sandbox):
    ids = sandbox.x.generate(30, "barn")
    write_status_db(bundle, [(ids[4], 5, True), (ids[9], 4, True), (ids[19], 3, False)])
    bundle.add_page(1, "snowy", [tweet(1)])
    database = bundle.contents("status.db")
    bundle("collect", "--limit", 3.5)
    assert [request.query["query"] for request in sandbox.requests] == ["tawny"]
    bundle("pipeline")
    assert bundle.rows()[0]["candidate"] == "Withdrawn"
    assert [str(row["id"]) for row in bundle.rows()[1:]] == ids[10:]
    assert bundle.contents("status.db") == database
    assert bundle("purge", "-e").count("_run") == 2
    assert "_run" not in bundle("purge")


def test_raw_runs_give_the_starting_point_without_a_database(bundle, sandbox):
    ids = sandbox.x.generate(30, "barn")
    bundle.add_page(1, "barn", [tweet(0, id=int(ids[9]), id_str=ids[9])])
    bundle("pipeline")
    assert (bundle.ids(), sandbox.x.posts_billed) == (ids[9:], 20)


def test_missing_credentials_and_a_damaged_database_are_explained(bundle, sandbox):
    del bundle.stook.env["TWITTER_BEARER_TOKEN"]
    assert "`access_token` in credentials.yaml" in bundle("collect", expect=1)
    bundle.configure(CONFIG.replace("Owls", "Larks"))
    (bundle.root / "status.db").write_text("junk" * 100)
    assert "status.db: file is not a database" in bundle("collect", expect=1)
    assert bundle.paths("raw/*/*") == []


def test_a_killed_collect_and_an_overlapping_one_lose_nothing(bundle, sandbox):
    ids = more(sandbox, 250, "barn")
    gate = sandbox.hold(SEARCH, after=2)
    first = bundle.stook.start("bundle", "pipeline", bundle.root)
    assert gate.reached.wait(60)
    assert "another command" in bundle("pipeline", expect=1)
    first.kill()
    first.wait()
    gate.release()
    bundle("prune")
    assert len(bundle.ids()) == 200
    bundle("pipeline")
    assert bundle.ids() == sorted(ids)
    assert [path.parent.name for path in bundle.paths("log/*/*")] == ["failed", "succeeded"]
