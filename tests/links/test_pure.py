"""URLs, buckets, pages, feeds and configs."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stook_archive.links.pages import Markup, decode_page, with_text
from stook_archive.links.rules import bucket_of
from stook_archive.links.urls import Matcher, slug
from stook_archive.reading import Tally, read_contents
from stook_harvesters.sources.links.feed import read_feed
from stook_messages.harvest import LinkRules
from stook_services.links.config import load_config
from stook_services.links.section import ParticleConfigException
from tests.support import SAMPLES, needs_samples

GLOBAL = {"bucket": 10, "newsroom_timezone": "Europe/Lisbon", "content_regexes": []}
DATED = Matcher(LinkRules(content_regexes=(r".*\.example\.org/\d{4}/",)))


@pytest.mark.parametrize(
    "url",
    [
        "http://example.org/2031/owls/?utm_source=x#top",
        "https://m.example.org/2031/owls?anything=1",
        "https://amp.example.org/2031/owls/amp/",
        "HTTPS://WWW.Example.org:443/2031/%6Fwls;jsessionid=1",
        "https://www.google.com/amp/s/www.example.org/2031/owls.amp",
        "https://www-example-org.cdn.ampproject.org/c/s/www.example.org/amp/2031/owls",
        "https://l.facebook.com/l.php?u=https%3A%2F%2Fwww.example.org%2F2031%2Fowls&h=1",
    ],
)
def test_forms_of_one_url_share_a_key(url):
    assert (DATED.key(url), DATED.is_content(url)) == ("example.org/2031/owls", True)


@pytest.mark.parametrize("regexes", [(), (r"\?p=\d+",), (r"\.example",)])
def test_hosts_and_meaningful_queries_stay_apart(regexes):
    key = Matcher(LinkRules(content_regexes=regexes)).key
    urls = ["https://a.example/?p=12", "https://a.example/?p=13", "https://b.example/?p=12"]
    assert len(set(map(key, urls))) == 3
    assert key("https://a.example/?fbclid=1&p=12") == key(urls[0])


@pytest.mark.parametrize(
    "other",
    [
        "https://www.example.org/login?next=https://www.example.org/2031/owls&x=1",
        "https://social.example/share?u=http://www.example.org/2031/owls",
    ],
)
def test_a_page_with_a_story_in_its_query_is_not_content(other):
    story = "https://www.example.org/2031/owls"
    assert (DATED.is_content(other), DATED.story_among([story, other], None)) == (False, story)
    assert Matcher(LinkRules(content_regexes=(r"=https?://",))).is_content(other)


def test_short_hosts_are_whole_names_and_regexes_add_to_them():
    is_short = Matcher(LinkRules(short_regexes=(r"exm\.pl/\w+",))).is_short
    urls = "https://t.co/a", "https://exm.pl/a", "https://anypost.com/a"
    assert list(map(is_short, urls)) == [True, True, False]
    assert slug("https://example.org/2031/05/Owls_Return.html?x=1") == "2031-05-owls-return"


@given(st.lists(st.sampled_from([*"/?#&=%;:[@.é <>\"'", "amp", "%2f", "a", "<a href=", "<meta "])))
def test_any_text_is_a_url_with_a_key_or_none(pieces):
    text = "".join(pieces)
    assert DATED.key("https://a.example/" + text).startswith("a.example")
    assert (DATED.key("https://" + text) is None) == (DATED.canonical("https://" + text) is None)
    assert Markup(text + "<title>T</title>", "https://a.example/").article().title == "T"


def test_the_repeated_hour_has_buckets_of_its_own():
    zone = ZoneInfo("America/New_York")
    first, second = (
        int(datetime(2026, 11, 1, 1, 58, 7, tzinfo=zone, fold=fold).timestamp()) for fold in (0, 1)
    )
    assert [time - bucket_of(time, 25, zone) for time in (first, second)] == [487, 487]


@given(
    st.integers(10**9, 2 * 10**9), st.integers(1, 90), st.sampled_from(["Asia/Kathmandu", "CET"])
)
def test_a_bucket_starts_on_a_local_multiple(time, minutes, name):
    start = datetime.fromtimestamp(bucket_of(time, minutes, ZoneInfo(name)), ZoneInfo(name))
    assert (start.minute % minutes, start.second) == (0, 0)
    assert 0 <= time - start.timestamp() < 60 * min(minutes, 60)


@needs_samples
@pytest.mark.parametrize(
    ("start", "count", "word"),
    [
        ("MacCyr", 30, "Турции"),
        ("EUC-JP", 15, "ゲーム"),
        ("Big5", 9, "蕭邦"),
        ("windows-1255", 34, "המדריך"),
        ("GB2312", 8, "中国银联"),
        ("TechCrunch", 20, "Angie’s"),
        ("SamRuby", 20, "Plex"),
        ("windows-1250", 20, "hétfő"),
        ("SHIFT", 15, "つくば"),
        ("KOI8", 8, "Новым"),
        ("youtube", 15, "Google"),
    ],
)
def test_real_feeds_have_their_own_characters(start, count, word):
    (path,) = (SAMPLES / "feeds").glob(f"{start}*")
    wrong = {"content-type": "text/xml; charset=iso-8859-1"}
    entries, _ = read_feed(path.read_bytes(), wrong, "http://a.example/", "wire", True)
    assert (len(entries), word in entries[0].title) == (count, True)


@pytest.mark.parametrize(
    ("title", "text"),
    [
        ('<title type="html"><![CDATA[Q&#038;A: <i>Ada&#8217;s</i>]]></title>', "Q&A: Ada\u2019s"),
        ('<title type="text">The &lt;b&gt; tag</title>', "The <b> tag"),
    ],
)
def test_a_title_is_plain_text(title, text):
    entry = f'<entry>{title}<link href="/a"/></entry>'
    feed = f'<feed xmlns="http://www.w3.org/2005/Atom">{entry}</feed>'
    assert read_feed(feed.encode(), {}, "http://a.example/", "wire", True)[0][0].title == text


@needs_samples
def test_real_article_posts_and_config():
    page = (SAMPLES / "html" / "nytimes-article.html").read_bytes()
    html, url = decode_page(page), "https://a.example/"
    article = with_text(Markup(html, url).article(), html, url)
    assert (article.title, article.sections[0]) == (
        "United States to Lift Sudan Sanctions",
        "Africa",
    )
    assert "Sudan" in article.topics
    assert article.text.startswith("LONDON — After nearly 20 years")
    posts = list(read_contents([SAMPLES / "facebook"], Tally()))
    assert (len(posts), posts[1].platform) == (25, "facebook")
    assert posts[1].urls[0].startswith("http://highlighthollywood.com/2014/09/")
    config = load_config(SAMPLES / "configs" / "particle-nytimes.yml")
    assert [len(start.seeds) for start in config.chosen(None)] == [2, 23, 1, 3]
    assert config.starts["twitter"][0].seeds[0].token["members"][0] == "17659329"


@pytest.mark.parametrize(
    "section",
    [
        {"lists": {"desk": {"owner": "ada", "limit": 50, "screen_names": ["@bob"]}}},
        {"limit": 50, "lists": {"desk": {"list_owner": "ada", "list_screen_names": ["bob"]}}},
        {"list_owner": "ada", "list_slug": "desk", "list_screen_names": "bob", "limit": "50"},
    ],
)
def test_the_three_twitter_forms_agree(section):
    (start,) = load_config({"global": GLOBAL, "twitter": section}).chosen("twitter")
    assert start.seeds[0].token == {"list": "ada/desk", "members": ["bob"], "limit": 50}


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("10", "ten", "line 2: `global.bucket` must be a whole number"),
        ("UTC", "Mars", "'Mars' is no zone"),
        ("[]", "['(']", "is not a regex"),
        ("rssfeeds", "rssfeed", "did you mean `rssfeeds`"),
        ("https://", "", "line 6: `rssfeeds.wire.feed_url` must be an http"),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, said):
    text = (
        "global:\n  bucket: 10\n  newsroom_timezone: UTC\n  content_regexes: []\n"
        "rssfeeds:\n  wire: {feed_url: 'https://a.example/rss'}\n"
    )
    (path := tmp_path / "particle.yaml").write_text(text.replace(old, new))
    with pytest.raises(ParticleConfigException, match=said):
        load_config(path)
