import gzip
import json
import stat
from datetime import UTC, datetime, timedelta

import pytest

from stook_harvesters.control import Control
from stook_sandbox.bluesky import demo
from tests.bluesky.tools import ANONYMOUS, message, uris
from tests.harvest.tools import codes, total
from tests.support import ROOT


def asked(sandbox, method):
    return [request for request in sandbox.requests if method in request.path]


def in_slices(seeder, start):
    """As a queue's worker runs it, but yielding after every request."""
    for _ in range(200):
        outcome = seeder.outcome(start, Control(slice_seconds=0))
        if outcome.resume_in is None:
            return outcome.status
    raise AssertionError("it makes no progress")


@pytest.mark.parametrize("sliced", [False, True])
def test_a_search_pages_past_the_cap_through_ties(seeder, bluesky, sliced):
    bluesky.appview.search_cap, now = 100, bluesky.now
    made = {bluesky.post("a.test", "owls", at=now - timedelta(seconds=n // 7)) for n in range(250)}
    start = message("search", "owls")
    status = in_slices(seeder, start) if sliced else seeder(start)
    assert (status.status, total(status), seeder.gaps) == ("completed success", 250, [])
    assert uris(seeder.folder) == made
    bluesky.advance(timedelta(minutes=1))
    late = bluesky.post("a.test", "owls", created_at=now - timedelta(seconds=20))
    assert total(seeder(start)) == 1
    assert late in uris(seeder.folder)


@pytest.mark.parametrize("older", [0, 5])
def test_more_than_the_cap_at_one_instant_is_a_gap(seeder, bluesky, older):
    bluesky.appview.search_cap, now = 100, bluesky.now
    bluesky.generate(older)
    for _ in range(101):
        bluesky.post("a.test", "owls", at=now)
    assert total(seeder(message("search", "owls"))) == 100 + older
    (gap,) = seeder.gaps
    assert (gap.cause, gap.start <= now <= gap.end) == ("platform_cap", True)


def test_a_post_from_the_year_one_hides_no_others(seeder, bluesky):
    bluesky.appview.search_cap = 100
    made = {*bluesky.generate(150)}
    made.add(bluesky.post("a.test", "owls", created_at=datetime(1, 1, 1, tzinfo=UTC)))
    assert (total(seeder(message("search", "owls"))), uris(seeder.folder)) == (151, made)


def test_time_operators_become_bounds(seeder, sandbox, bluesky):
    days = [bluesky.post("a.test", "owls", at=datetime(2025, 1, n, tzinfo=UTC)) for n in (1, 2, 3)]
    seeder(message("search", "owls since:2025-01-02 until:2025-01-03"))
    assert (uris(seeder.folder), sandbox.requests[-1].query["q"]) == ({days[1]}, "owls")


def test_page_two_needs_a_login_and_the_cursor_holds(seeder, bluesky):
    made = bluesky.generate(250)
    status = seeder(message("search", "owls"), **ANONYMOUS)
    assert (status.status, codes(status.errors)) == ("completed failure", ["login_needed"])
    assert (uris(seeder.folder), len(seeder.gaps)) == (set(made[-100:]), 1)
    assert total(seeder(message("search", "owls"))) == 150
    assert (uris(seeder.folder), seeder.gaps) == (set(made), [])


def test_a_login_is_kept_renewed_and_never_leaks(stook, seeder, sandbox, bluesky):
    bluesky.generate(3)
    start = message("user_timeline", "owls.test")
    for hours in (0, 1, 3):
        bluesky.advance(timedelta(hours=hours))
        assert seeder(start).status == "completed success"
    assert [len(asked(sandbox, name)) for name in ("createSession", "refreshSession")] == [1, 1]
    bluesky.pds.tokens, secrets = {}, [*bluesky.pds.tokens, bluesky.credentials["password"]]
    assert (seeder(start).status, len(bluesky.pds.logins)) == ("completed success", 2)
    secrets += bluesky.pds.tokens
    sandbox.fail("getProfile", 400, body={"error": "Odd", "message": " ".join(secrets[-3:])})
    assert seeder(start).status == "completed failure"

    (kept,) = stook.home.glob("logins/*.json")
    assert stat.S_IMODE(kept.stat().st_mode) == 0o600
    written = repr(seeder.published).encode()
    for path in (path for path in seeder.folder.rglob("*") if path.is_file()):
        written += gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    assert [secret for secret in secrets if secret.encode() in written] == []

    borrower = start | {"credentials": bluesky.credentials | {"password": "not the password"}}
    assert codes(seeder(borrower).errors) == ["bad_credentials"]


def test_a_rate_limit_says_how_long(seeder, sandbox):
    sandbox.fail("searchPosts", 429, headers={"Retry-After": 900})
    outcome = seeder.outcome(message("search", "owls"), Control(patience_seconds=5))
    assert (outcome.resume_in, codes(outcome.status.infos)) == (901, ["rate_limited"])


@pytest.mark.parametrize("token", ["@Owls.Test", "https://bsky.app/profile/owls.test/"])
def test_a_timeline_follows_its_account_through_a_rename(seeder, bluesky, token):
    made = bluesky.generate(230)
    made.append(bluesky.post("other.test", "old news", at=bluesky.now - timedelta(days=9)))
    bluesky.repost("owls.test", made[-1])
    start = message("user_timeline", token)
    status = seeder(start, **ANONYMOUS)
    assert (total(status), status.uids) == (231, {token: bluesky.add_account("owls.test")})
    bluesky.rename("owls.test", "night.test")
    bluesky.post("owls.test", "I have taken the old handle")
    made.append(bluesky.post("night.test", "renamed"))
    status = seeder(start, **ANONYMOUS)
    assert (total(status), status.token_updates) == (1, {token: "night.test"})
    assert uris(seeder.folder) == set(made)


def test_a_poll_is_short_unless_a_post_was_backdated(seeder, sandbox, bluesky):
    bluesky.generate(230)
    bluesky.post("owls.test", "later", at=bluesky.now + timedelta(hours=1))
    start = message("user_timeline", "owls.test")
    assert total(in_slices(seeder, start)) == 231
    sandbox.requests.clear()
    assert (total(seeder(start)), len(asked(sandbox, "getAuthorFeed"))) == (0, 1)
    bluesky.advance(timedelta(hours=2))
    imported = bluesky.post("owls.test", "imported", created_at=datetime(2012, 1, 1, tzinfo=UTC))
    assert (total(seeder(start)), imported in uris(seeder.folder)) == (1, True)


def test_unreadable_accounts_get_warnings(seeder, bluesky):
    bluesky.add_account("banned.test", "takendown")
    bluesky.generate(2)
    status = seeder(message("user_timeline", "banned.test", "nobody.test", "a b", "owls.test"))
    assert codes(status.warnings) == ["token_suspended", "token_not_found", "token_not_found"]
    assert (status.status, total(status)) == ("completed success", 2)


@pytest.mark.parametrize("seed_at", [0, 12, 24])
def test_a_thread_goes_past_the_depth_cap(seeder, bluesky, seed_at):
    chain = [None]
    for _ in range(25):
        chain.append(bluesky.post("a.test", "on", reply_to=chain[-1]))
    made = {*chain[1:], *(bluesky.post("b.test", "aside", reply_to=uri) for uri in chain[1::6])}
    bluesky.post("b.test", "another matter")
    url = f"https://bsky.app/profile/a.test/post/{chain[1 + seed_at].rpartition('/')[2]}"
    status = in_slices(seeder, message("thread", url))
    assert (total(status), uris(seeder.folder), status.warnings) == (len(made), made, ())


def test_a_thread_with_a_deleted_post_is_found_on_both_sides(seeder, bluesky):
    root = bluesky.post("a.test", "first")
    gone = bluesky.post("b.test", "second", reply_to=root)
    last = bluesky.post("a.test", "third", reply_to=gone)
    bluesky.delete(gone)
    status = seeder(message("thread", last, gone))
    assert (uris(seeder.folder), codes(status.warnings)) == ({root, last}, ["token_not_found"])


def test_a_lookup_names_what_is_unavailable(seeder, bluesky):
    made = bluesky.generate(60)
    bluesky.delete(made[7])
    url = f"https://bsky.app/profile/owls.test/post/{made[0].rpartition('/')[2]}"
    status = seeder(message("lookup", f"{url},\n" + " ".join(made[1:])))
    assert (total(status), codes(status.warnings)) == (59, ["posts_unavailable"])
    assert status.warnings[0].message.endswith(f": {made[7]}")
    assert codes(seeder(message("lookup", "12345")).errors) == ["bad_request"]


@pytest.mark.parametrize("kind", ["search", "user_timeline", "thread", "lookup"])
def test_the_example_ends_in_conversations(stook, sandbox, bluesky, kind):
    demo.populate(bluesky)
    path = ROOT / "harvesters" / "examples" / f"bluesky_{kind}.json"
    status = json.loads(stook("seed", path).stdout)
    assert (status["status"], total(status) > 0) == ("completed success", True)
    assert stook.lines("threads", "--collection", "owls")
