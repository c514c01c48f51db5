import json
from datetime import timedelta

import pytest

from stook_harvesters.control import Control
from stook_harvesters.sources.mastodon.addresses import (
    account_address,
    is_within,
    post_address,
    server_of,
)
from stook_messages.errors import BadMessage
from stook_messages.harvest import HarvestStart
from stook_sandbox.mastodon import demo
from tests.harvest.tools import codes, total
from tests.mastodon.tools import collected, everything_written, login, message, owls, uris
from tests.support import ROOT, eventually

SUCCESS, FAILURE = "completed success", "completed failure"


def chain(server, length):
    posts = [server.post("ann", "first")]
    while len(posts) < length:
        posts.append(server.post("bob", "more", reply_to=posts[-1]))
    return posts


@pytest.mark.parametrize("serial", [None, 5])
def test_a_tag_is_paged_to_its_end_and_then_polled(seeder, home, serial):
    home.next_serial = serial
    posts = home.generate(95)
    home.post("ann", "#larks")
    assert total(seeder(message("tag", owls(home)))) == 95
    posts += [home.post("ann", "#Owls") for _ in range(50)]
    status = seeder(message("tag", f"{home.url}/tags/Owls"))
    assert (status.status, total(status), status.service) == (SUCCESS, 50, "Mastodon Harvester")
    assert (collected(seeder.folder), seeder.gaps) == (uris(posts), [])


def test_a_refusal_on_page_two_keeps_page_one_and_holds_the_cursor(seeder, sandbox, home):
    posts = home.generate(100)
    sandbox.fail("/timelines/", 403, after=1, body={"error": "This action is not allowed"})
    status = seeder(message("tag", owls(home)))
    assert (status.status, total(status)) == (FAILURE, 40)
    assert "login needed" in status.errors[0].message
    assert seeder(message("tag", owls(home))).status == SUCCESS
    assert (collected(seeder.folder), seeder.gaps) == (uris(posts), [])


def test_the_paging_limit_is_waited_out(seeder, sandbox, home):
    posts = home.generate(130)
    home.limits["paging"] = (2, 10**6)
    outcome = seeder.outcome(message("tag", owls(home)), Control(patience_seconds=0))
    assert (total(outcome.status), outcome.status.status) == (120, "running")
    assert outcome.status.infos[-1].message.startswith("Waiting until")
    assert 0 < outcome.resume_in <= 24 * 3600
    home.lift_rate_limits()
    assert seeder(message("tag", owls(home))).status == SUCCESS
    assert collected(seeder.folder) == uris(posts)


@pytest.mark.parametrize("serial", [None, 5])
def test_since_and_max_posts(seeder, home, serial):
    home.next_serial, now = serial, home.network.now
    for _ in range(90):
        home.post("ann", "#owls", at=now - timedelta(days=9))
    recent = home.generate(50)
    token = owls(home, since=f"{now - timedelta(days=2):%Y-%m-%d}")
    assert total(seeder(message("tag", token, max_posts=7))) == 7
    seeder(message("tag", token))
    found = collected(seeder.folder)
    assert set(uris(recent)) <= set(found)
    assert len(found) == (87 if serial else 50)  # with no time in ids, the last page overshoots


def test_a_feed_that_is_off_is_an_error_and_other_servers_go_on(seeder, home, other):
    posts = [home.post("ann", "#owls"), other.post("bob", "#owls")]
    home.access["hashtag_feeds"] = {"local": "disabled", "remote": "disabled"}
    status = seeder(message("tag", owls(home), owls(other)))
    assert (status.status, codes(status.errors)) == (FAILURE, ["feed_disabled"])
    assert collected(seeder.folder) == uris(posts)
    home.access["live_feeds"]["remote"] = "disabled"
    status = seeder(message("public", home.url))
    assert (total(status), codes(status.warnings)) == (1, ["feed_partial"])


@pytest.mark.parametrize("version", [(4, 6), (4, 2), (3, 5)])
def test_a_feed_that_needs_a_login_says_so(seeder, home, version):
    home.generate(3)
    home.version, home.access["live_feeds"] = (
        version,
        dict.fromkeys(["local", "remote"], "authenticated"),
    )
    status = seeder(message("public", {"instance": home.host}))
    assert codes(status.errors) == ["login_needed"]
    assert total(seeder(message("public", {"instance": home.host}), **login(home))) == 3


def test_accounts(seeder, home, other):
    first = home.post("Ann", "hello")
    posts = [first, home.post("Ann", boost=other.post("bob", "hi")), other.post("cy", "hi")]
    home.account("gone").suspended = True
    other.account("cy").moved_to = home.account("cy")
    tokens = [f"@ann@{home.host}", f"{other.url}/@cy/", f"no@{home.host}", f"gone@{home.host}"]
    status = seeder(message("user_timeline", *tokens))
    assert (status.status, collected(seeder.folder)) == (SUCCESS, uris(posts))
    assert codes(status.warnings) == ["account_moved", "token_not_found", "token_suspended"]
    assert status.uids[tokens[0]] == first.author.url


def test_a_handle_whose_domain_is_not_its_server(seeder, home, other):
    post = other.post("ann", "hello")
    home.web_domain = other
    seeder(message("user_timeline", f"ann@{home.host}"))
    assert collected(seeder.folder) == [post.uri]


def test_private_posts_stay_out_unless_asked_for(seeder, home):
    public = [home.post("ann", "open")]
    hidden = [home.post("ann", "whisper", visibility=level) for level in ["private", "direct"] * 45]
    hidden.append(home.post("ann", "whisper", visibility="direct", reply_to=public[0]))
    public.append(home.post("ann", "quoting", quote=hidden[0], visibility="unlisted"))
    assert total(seeder(message("user_timeline", f"ann@{home.host}"), **login(home))) == 2
    assert collected(seeder.folder) == uris(public)
    status = seeder(message("thread", public[0].url, hidden[0].url), **login(home))
    assert (total(status), codes(status.warnings)) == (1, ["token_private"])
    for asked in ([hidden[0].uri], uris(hidden[:2])):
        status = seeder(message("lookup", *asked), **login(home))
        assert (total(status), codes(status.warnings)) == (0, ["posts_unavailable"])
    assert b"whisper" not in everything_written(seeder.folder)
    everything = message("user_timeline", f"ann@{home.host}", private_posts=True, incremental=False)
    assert total(seeder(everything, **login(home))) == 93


def test_a_token_goes_to_its_own_server_only_and_is_never_written(seeder, sandbox, home, other):
    home.generate(3)
    moved = {"location": f"{other.url}/api/v1/timelines/tag/owls"}
    sandbox.fail("/timelines/", 302, headers=moved)
    sandbox.fail("/lookup", 401, body={"error": f"{home.token} has expired"})
    seeder(message("tag", owls(home), owls(other)), **login(home))
    status = seeder(message("user_timeline", f"ann@{home.host}"), **login(home))
    sent = {(r.headers["Host"], r.headers["Authorization"]) for r in sandbox.requests}
    assert sent == {(home.host, f"Bearer {home.token}"), (other.host, None)}
    assert "has expired" in status.errors[0].message
    assert home.token not in str(seeder.published)
    assert home.token.encode() not in everything_written(seeder.folder)


def test_a_token_needs_one_server(seeder, sandbox, home, other):
    given = {"credentials": {"access_token": home.token}}
    assert codes(seeder(message("tag", owls(home), owls(other)) | given).errors) == ["bad_request"]
    status = seeder(message("tag", owls(other)), MASTODON_ACCESS_TOKEN=home.token)
    assert "MASTODON_INSTANCE must name" in status.errors[0].message
    assert sandbox.requests == []
    home.needs_login = other.needs_login = True
    assert seeder(message("tag", owls(home)) | given).status == SUCCESS
    second = {"MASTODON_2_INSTANCE": other.host, "MASTODON_2_ACCESS_TOKEN": other.token}
    assert (
        seeder(message("tag", owls(home), owls(other)), **login(home), **second).status == SUCCESS
    )


def test_a_thread_is_followed_past_every_cap(seeder, home):
    posts = chain(home, 130)
    posts += [home.post("cy", "aside", reply_to=posts[index]) for index in (0, 3, 60, 128)]
    status = seeder(message("thread", posts[100].url))
    assert (status.status, total(status), seeder.gaps) == (SUCCESS, len(posts), [])
    assert sorted(set(collected(seeder.folder))) == uris(posts)


def test_a_thread_goes_on_after_each_rate_limit(seeder, home):
    posts = chain(home, 130)
    home.limits["api"] = (2, 10**6)
    for _ in range(10):
        home.windows.clear()
        outcome = seeder.outcome(message("thread", posts[0].uri), Control(patience_seconds=0))
        if outcome.resume_in is None:
            break
    assert (outcome.status.status, total(outcome.status), seeder.gaps) == (SUCCESS, 130, [])
    assert sorted(set(collected(seeder.folder))) == uris(posts)


def test_replies_out_of_reach_are_a_gap(seeder, home):
    root = home.post("ann", "ask")
    for _ in range(70):
        home.post("bob", "answer", reply_to=root)
    status = seeder(message("thread", root.url))
    assert (total(status), [gap.cause for gap in seeder.gaps]) == (61, ["login_needed"])
    status = seeder(message("thread", root.url), **login(home))
    assert (total(status), status.warnings) == (71, ())


@pytest.mark.parametrize("version", [(4, 6), (4, 2)])
def test_look_ups(seeder, home, other, version):
    home.version, other.needs_login = version, True
    gone, *posts = home.generate(30)
    home.delete(gone)
    closed = other.post("bob", "hi")
    lost = [gone.uri, closed.uri, "mastodon:12", "tag:old.example,2017-04-01:objectId=9"]
    first, second, *rest = posts
    tokens = [f"{first.url} \n{home.url}/api/v1/statuses/{second.id},", ",".join(uris(rest) + lost)]
    status = seeder(message("lookup", *tokens))
    assert (status.status, collected(seeder.folder)) == (SUCCESS, uris(posts))
    (failure,) = [one for one in status.warnings if one.code != "posts_unavailable"]
    assert (failure.code, failure.message.startswith(other.host)) == ("server_failed", True)
    named = ",".join(one.message.partition(": ")[2] for one in status.warnings if one != failure)
    assert sorted(named.split(",")) == sorted(",".join(lost).split(","))


@pytest.mark.parametrize(
    ("kind", "token", "words"),
    [
        ("tag", "#owls", "`instance`"),
        ("tag", "owls", "`tag`"),
        ("tag", {"instance": "a.example", "tag": "a b"}, "one hashtag"),
        ("tag", {"instance": "a.example", "tag": "a", "since": "May"}, "`since`"),
        ("public", {"instance": "ftp://a.example"}, "host name"),
        ("public", {"server": "a.example"}, "instance"),
        ("user_timeline", "ann", "user@instance"),
        ("thread", "https://a.example/@ann", "URL of a post"),
        ("lookup", "12345", "URL of a post"),
    ],
)
def test_a_mistaken_seed_is_named(seeder, kind, token, words):
    (error,) = seeder(message(kind, token)).errors
    assert (error.code, words in error.message) == ("bad_request", True)


def test_links_and_media_become_a_web_harvest(seeder, home):
    post = home.post("ann", "#owls @ann https://example.org/a?b=1&c=2", images=1)
    seeder(message("tag", owls(home), media=True, web_resources=True))
    (web,) = seeder.messages(HarvestStart)
    image = f"{home.url}/system/media_attachments/files/{post.id}/0.png"
    assert [seed.token for seed in web.seeds] == ["https://example.org/a?b=1&c=2", image]


def test_a_worker_takes_the_harvest_from_the_queue(stook, seeder, home, amqp_url):
    posts = home.generate(50)
    stook.env["STOOK_AMQP_URL"] = amqp_url
    stook("publish", seeder.file(message("tag", owls(home))))
    stook.start("service", "harvester")
    eventually(lambda: collected(seeder.folder) == uris(posts), 60)


def test_addresses():
    for text in ("A.example", " https://a.example:443/about ", "a.example/"):
        assert server_of(text) == "https://a.example"
    assert server_of("bücher.example") == "https://xn--bcher-kva.example"
    for text in ("", "https://a.example@b.example", "a.example:x", "https://a.example\\.b.example"):
        with pytest.raises(BadMessage):
            server_of(text)
    for text in ("acct:ann@a.example", "a.example/@ann", "https://a.example/users/ann?x=1"):
        assert account_address(text) == ("https://a.example", "ann")
    for path in ("@a/12", "deck/@a@b.example/12/", "ap/users/7/statuses/12/activity", "notice/12"):
        assert post_address(f"https://a.example/{path}") == ("https://a.example", "12")
    assert is_within("https://streaming.a.example", "https://a.example")
    for server in ("http://s.a.example", "https://nota.example", "https://a.example:8"):
        assert not is_within(server, "https://a.example")


@pytest.mark.parametrize("kind", ["tag", "public", "user_timeline", "thread"])
def test_the_example_collects_posts(seeder, sandbox, home, kind):
    demo.populate(sandbox.mastodon)
    home.next_serial = 1
    home.post("Mastodon", "hello")
    text = (ROOT / "harvesters" / "examples" / f"mastodon_{kind}.json").read_text()
    status = seeder(json.loads(text.replace("mastodon.social", home.host)))
    assert (status.status, total(status) > 0) == (SUCCESS, True)
