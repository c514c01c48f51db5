import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stook_archive.formats.mastodon import plain_text
from stook_archive.formats.table import FORMATS
from stook_archive.reading import Tally, read_contents, read_posts
from stook_archive.reading.records import Recogniser
from stook_harvesters.sources.mastodon.privacy import public_part
from stook_sandbox.mastodon import render
from tests.mastodon.tools import saved, status
from tests.support import SAMPLES, needs_samples


@needs_samples
@pytest.mark.parametrize("path", sorted(SAMPLES.glob("mastodon/*")), ids=lambda path: path.name)
def test_a_sample_gives_its_counts(stook, path):
    lines = stook.lines("threads", path)
    posts = [post for line in lines for post in line["tweets"]]
    absent = sum("missing_tweet_id" in post for post in posts)
    counts = {
        "posts": len(posts) - absent,
        "replies": sum(depth > 0 for line in lines for depth in line["depths"]),
        "absent_parents": absent,
        "conversations": len(lines),
        "largest_conversation": max(len(line["tweets"]) for line in lines),
        "max_depth": max(max(line["depths"]) for line in lines),
    }
    expected = json.loads((SAMPLES / "expected.json").read_text())[f"mastodon/{path.name}"]
    assert counts == {name: expected[name] for name in counts}
    contents = list(read_contents([path], tally := Tally()))
    assert (len(contents), tally.others, tally.problems) == (counts["posts"], 0, 0)
    assert not [c.text for c in contents if "</" in c.text or "&quot;" in c.text]
    assert all(c.post.aliases[0].startswith("https://") for c in contents)


def test_contents(tmp_path, home, other):
    text = 'A "<b>" & it\'s\n#Owls\n\nhttps://example.org/a/very/long/path/to/a/story?a=1&b=2 @bob'
    other.account("bob")
    post = other.post("Ann", text, warning="Birds", images=1)
    posts = [post, home.post("cy", boost=post), home.post("cy", f"see {post.url}", quote=post)]
    posts.append(home.post("cy", "yes", reply_to=post))
    path = saved(tmp_path / "page.json", [render.status_json(home, one) for one in posts])
    first, boost, quote, reply = read_contents([path], Tally())
    assert (first.post.id, first.url, first.text) == (post.uri, post.url, f"Birds\n\n{text}")
    assert (first.hashtags, first.urls) == (("owls",), (text.split()[-2],))
    assert first.media_urls[0].startswith(other.url)
    assert first.post.time_ms // 1000 == int(post.created_at.timestamp())
    assert [user.screen_name for user in first.post.mentions] == [f"bob@{other.host}"]
    assert (first.author_handle, boost.author_handle) == (f"Ann@{other.host}", f"cy@{home.host}")
    assert (boost.kind, boost.reposted_id, boost.text) == ("repost", post.uri, first.text)
    assert (quote.kind, quote.quoted_id, quote.urls) == ("quote", post.uri, first.urls)
    assert (reply.post.parent_id, reply.post.parent_author) == (
        *first.post.aliases,
        first.post.author,
    )


def test_html_of_other_software():
    html = '<blockquote><p>a</p></blockquote><ul><li>b</li><li><a title="x>y">c</a></li></ul>'
    assert plain_text(html) == "a\n\nb\nc"
    assert plain_text("&amp;lt; &eacute; &amp;") == "&lt; é &"
    assert plain_text("<p>&amp;quot; &amp;#39; &lt;i&gt;</p>") == "&quot; &#39; <i>"


@pytest.mark.parametrize("piece", ["<", '<"', '<a "', "<a ", "</p> "])
def test_unclosed_markup_is_read_in_linear_time(tmp_path, piece):
    path = saved(tmp_path / "a.json", status("a.example", 1, 11, content=piece * 500_000))
    assert len(list(read_contents([path], Tally()))) == 1


@pytest.mark.parametrize("first", FORMATS)
def test_no_other_format_takes_mastodon_s_records(home, first):
    post = render.status_json(home, home.post("ann", "#owls"))
    holding = {
        1: [
            post,
            {"ancestors": [], "descendants": [post]},
            {"accounts": [], "statuses": [post], "hashtags": []},
            {"event": "update", "instance": home.url, "payload": post},
            {"stream": ["hashtag"], "event": "update", "payload": json.dumps(post)},
        ],
        0: [
            post["account"],
            {"event": "delete", "payload": "1"},
            {"ancestors": [], "descendants": []},
        ],
    }
    for count, items in holding.items():
        for item in items:
            recogniser = Recogniser()
            recogniser.formats = (first, *FORMATS)
            (found,) = recogniser.find(json.dumps(item).encode(), contents=True)
            assert found[0].id == post["uri"] if count else isinstance(found, int)


@pytest.mark.parametrize(
    "damage", [{"id": 1.1e17}, {"created_at": "soon"}, {"uri": "12"}, {"in_reply_to_id": "../x"}]
)
def test_a_damaged_status_is_rejected_by_its_line(tmp_path, damage):
    path = saved(
        tmp_path / "a.jsonl", status("a.example", 1, 11), status("a.example", 2, 12) | damage
    )
    assert len(list(read_posts([path], tally := Tally()))) == 1
    assert (tally.rejected, tally.first_problem.line) == (1, 2)


_LEVELS = st.sampled_from(["public", "unlisted", "private", "direct", "local"])


@given(st.lists(st.tuples(_LEVELS, _LEVELS, st.text())), st.sampled_from([None, 2]), st.booleans())
def test_only_what_is_public_is_kept(posts, indent, cut):
    def shown(level, quoted, text):
        return {"content": text, "visibility": level, "quote": {"quoted_status": quoted}}

    def is_open(level):
        return level in ("public", "unlisted")

    given = [shown(level, {"visibility": inner}, text) for level, inner, text in posts]
    body = json.dumps({"descendants": given}, indent=indent).encode()
    if cut:
        is_all_open = all(is_open(level) and is_open(inner) for level, inner, _ in posts)
        assert public_part(body[:-1]) == (body[:-1] if is_all_open else b"")
        return
    assert json.loads(public_part(body))["descendants"] == [
        shown(level, {"visibility": inner} if is_open(inner) else None, text)
        for level, inner, text in posts
        if is_open(level)
    ]
