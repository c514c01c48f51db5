import json
from datetime import UTC, datetime, timedelta

import pytest

from stook_harvesters.control import Control
from tests.harvest.tools import codes, total

pytestmark = pytest.mark.parametrize("api", ["2", "1.1"])


def timelines(*seeds, **options):
    return {"type": "twitter_user_timeline", "seeds": seeds, "options": options}


def test_each_account_is_reported_and_the_rest_go_on(seeder, sandbox, api):
    x = sandbox.x
    by_name, by_id = x.add_user("Barn_Owl"), x.add_user("tawny_now")
    x.add_user("hidden", state="protected")
    banned = x.add_user("banned", state="suspended")
    ids = x.generate(230, author="Barn_Owl") + x.generate(3, author="tawny_now")
    status = seeder(
        timelines(
            {"id": "s1", "token": "@barn_owl"},
            {"id": "s2", "token": "tawny_before", "uid": int(by_id)},
            {"id": "s3", "token": "hidden"},
            {"id": "s4", "uid": banned},
            {"id": "s5", "token": "nobody"},
            {"id": "s6", "token": "not a name"},
            api=api,
        )
    )
    assert (status.status, seeder.ids) == ("completed success", sorted(ids)), status.errors
    assert status.uids["s1"] == by_name
    assert status.token_updates == {"s1": "Barn_Owl", "s2": "tawny_now"}
    assert {warning.seed_id: warning.code for warning in status.warnings} == {
        "s3": "token_unauthorized",
        "s4": "uid_suspended",
        "s5": "token_not_found",
        "s6": "token_not_found",
    }


def test_a_name_is_followed_through_a_rename(seeder, sandbox, api):
    uid = sandbox.x.add_user("before")
    ids = sandbox.x.generate(5, author="before")
    message = timelines({"token": "https://x.com/before"}, api=api)
    seeder(message)
    sandbox.x.rename(uid, "after")
    sandbox.x.generate(2, author="before")  # a stranger takes the old name
    ids.append(sandbox.x.post("after", "still here"))
    status = seeder(message)
    assert (list(status.token_updates.values()), seeder.ids) == (["after"], sorted(ids))


def test_posts_beyond_the_platforms_cap_are_a_gap(seeder, sandbox, api):
    sandbox.x.post("busy", "first", at=datetime.now(UTC) - timedelta(days=2))
    message = timelines({"token": "busy"}, api=api)
    seeder(message)
    sandbox.x.advance(timedelta(days=1))
    sandbox.x.generate(3300, author="busy")
    status = seeder(message)
    assert (total(status), codes(status.warnings)) == (3200, ["gap"])
    assert [gap.cause for gap in seeder.gaps] == ["platform_cap"]


def test_a_cap_does_not_starve_later_accounts(seeder, sandbox, api):
    ids = sandbox.x.generate(20, author="first") + sandbox.x.generate(20, author="second")
    for _ in range(4):
        seeder(timelines({"token": "first"}, {"token": "second"}, api=api, max_posts=15))
    assert seeder.ids == sorted(ids)


def test_an_existing_state_file_is_honoured(seeder, sandbox, api):
    uid = sandbox.x.add_user("barn_owl")
    ids = sorted(sandbox.x.generate(9, author="barn_owl"))
    seeder.folder.mkdir(parents=True)
    state = {"__main__": {f"timeline.{uid}.since_id": int(ids[5])}}
    (seeder.folder / "state.json").write_text(json.dumps(state))
    seeder(timelines({"uid": uid}, api=api))
    assert seeder.ids == ids[6:]


def test_posts_are_looked_up_by_id(seeder, sandbox, api):
    ids = sandbox.x.generate(150)
    sandbox.x.delete(ids.pop())
    seeds = [{"token": ",".join(ids)}, {"token": 12345}]
    status = seeder({"type": "twitter_lookup", "seeds": seeds, "options": {"api": api}})
    assert (seeder.ids, codes(status.warnings)) == (sorted(ids), ["posts_unavailable"])


def test_a_run_in_slices_looks_each_account_up_once(seeder, sandbox, api):
    ids = [post for name in ("ann", "bob") for post in sandbox.x.generate(210, author=name)]
    message = timelines("ann", {"uid": sandbox.x.add_user("bob")}, api=api) | {"id": "sliced"}
    slices = 1
    while seeder.outcome(message, Control(slice_seconds=0)).resume_in is not None:
        slices += 1
    look_ups = [r for r in sandbox.requests if r.path.endswith(("users", "by", "lookup.json"))]
    assert (slices > 3, len(look_ups), seeder.ids) == (True, 2, sorted(ids))
