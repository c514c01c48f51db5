"""The old CSV files, with no config and no network."""

import gzip
import shutil
import sys

import pytest

from stook_analysis.fans.config import read_config
from stook_analysis.fans.facts import Facts
from stook_analysis.fans.notes import apply_note
from stook_analysis.fans.pool import Pool
from stook_analysis.fans.segments import find_segments
from stook_analysis.fans.study import Feature, Study
from stook_analysis.fans.tables import posts_csv, read_files, scores_csv
from stook_messages.errors import StookError
from stook_services.fans import views
from tests.fans.tools import POSTS, SCORES, matrix, names, table
from tests.support import SAMPLES, needs_samples

FUSION = SAMPLES / "fusion-csv"
FILES = ("--posts", "posts.csv", "--scores", "scores.csv")


@pytest.fixture
def files(stook):
    (stook.folder / "posts.csv").write_text(POSTS)
    (stook.folder / "scores.csv").write_text(SCORES)
    return stook.folder / "posts.csv", stook.folder / "scores.csv"


def pool_of(posts, scores, **study):
    apply_note(facts := Facts(), read_files([posts], [scores]), 1)
    return Pool(Study(**study), facts)


@needs_samples
def test_the_original_files_give_the_published_matrix_and_evaluation(stook):
    given = "--posts", FUSION / "top100.csv", "--scores", FUSION / "influencers.csv"
    ours, published = stook("fans", "pool", *given).stdout, (FUSION / "mapping.csv").read_bytes()
    assert ours.splitlines()[0] == published.splitlines()[0]
    assert sorted(ours.splitlines()) == sorted(published.splitlines())
    fans = stook.lines("fans", "recommend", "--section", "News", "--json")
    assert sorted(fan["screen_name"] for fan in fans) == sorted(
        name for name, cells in matrix(published).items() if "News" in cells
    )
    assert [fan["score"] for fan in fans] == sorted((fan["score"] for fan in fans), reverse=True)
    (found,) = stook.lines("fans", "evaluate", "--json")
    assert (found["candidates"], found["foreseeable"]) == (1251, 13)  # as the manual reports
    assert [round(one["auc"], 2) for one in found["results"]] == [0.49, 0.49, 0.58, 0.56, 0.5]


@needs_samples
def test_posts_that_were_appended_in_batches_are_read():
    note = read_files([FUSION / "TwitterML.csv"], [])
    assert len(note.stories) == len(table((FUSION / "TwitterML.csv").read_bytes()))


def test_the_pool_is_kept_counts_nothing_twice_and_outlives_the_store(stook, either, files):
    first = stook("fans", "pool", *FILES).stdout
    birds = {"section:Birds": 1, "topic:Birds": 1, "Life, wild": 1, "#Night": 1}
    assert matrix(first) == {
        "Giant": birds | {"#Owls": 1},
        "ada": birds | {"#Owls": 2, "News": 1, "Café-life": 1},
    }
    assert stook("fans", "pool", *FILES).stdout == first
    files[1].write_text("influencer,follower,mention,t_id\nADA,2000,3,1003\nbo,3000,1,1003\n")
    grown = stook("fans", "pool", "--scores", "scores.csv").stdout
    assert (matrix(grown)["ADA"]["News"], matrix(grown)["bo"]) == (2, {"News": 1, "Money": 1})
    assert [(one.study.name, one.superfans) for one in views.studies(either)] == [("default", 3)]
    assert [(one.name, one.fans) for one in views.features(either, "default")[:2]] == [
        ("Birds", 2),
        ("News", 2),
    ]
    found = views.fans_for(either, "default", [Feature("section", "news")], limit=1)
    assert [(fan.score, [post.title for post in fan.posts]) for fan in found] == [
        (6000, ["Bank rates", "Owls nest"])
    ]
    other = stook.folder / "other"
    shutil.copytree(stook.home / "collections", other / "collections")
    assert stook("fans", "pool", STOOK_HOME=other, STOOK_MONGO_URL="").stdout == grown


def test_recommendations(stook, files):
    assert "stook fans posts" in stook("fans", "recommend", expect=1).stderr
    stook("fans", "pool", *FILES)
    assert names(stook, "--hashtag", "#OWLS") == ["Giant", "ada"]
    assert names(stook, "--hashtag", "owls", "--by", "loyalty") == ["daily", "ada", "Giant"]
    assert names(stook, "--section", "News", "--topic", "Birds") == ["Giant", "ada"]
    assert names(stook, "--url", "https://www.n.test/2/?utm_source=x") == ["ada", "Giant"]
    assert (
        b"https://twitter.com/i/web/status/1002"
        in stook("fans", "recommend", "--section", "News").stdout
    )
    assert b"topic    Money" in stook("fans", "recommend").stdout
    assert (
        "did you mean section 'News'"
        in stook("fans", "recommend", "--topic", "Nwes", expect=1).stderr
    )
    stook("fans", "pool", "--threshold", "p25")
    assert names(stook, "--hashtag", "owls") == ["Giant", "ada", "edge"]


def test_whoever_is_forgotten_in_any_collection_is_in_no_list(stook, files):
    stook("fans", "pool", *FILES)
    stook("forget", "--collection", "fans-default", "@ada")
    assert names(stook, "--hashtag", "owls") == ["Giant"]
    post = '{"id_str": "5", "text": "hi", "user": {"id_str": "9", "screen_name": "giant"}}'
    stook("import", "-", "--collection", "other", input=post)
    stook("forget", "--collection", "other", "@giant")
    assert names(stook, "--hashtag", "owls", "--by", "loyalty") == ["daily"]
    assert matrix(stook("fans", "pool", "--rebuild", *FILES).stdout) == {}


def test_a_purge_takes_people_and_posts_out_of_imported_files(stook, files):
    stook("fans", "pool", *FILES)
    stook("forget", "--collection", "fans-default", "@giant", "1002", "--purge")
    kept = b"".join(gzip.decompress(path.read_bytes()) for path in stook.home.rglob("*.warc.gz"))
    assert b"daily" in kept and b"Giant" not in kept and b"More owls" not in kept
    assert b"Giant" not in b"".join(path.read_bytes() for path in stook.home.glob("store*"))
    assert names(stook, "--hashtag", "owls") == ["ada"]
    assert "News" not in matrix(stook("fans", "pool", "--rebuild").stdout)["ada"]


@needs_samples
def test_the_published_matrix_goes_in_and_comes_out(stook):
    published = sorted((FUSION / "mapping.csv").read_bytes().splitlines())
    scores, posts = ("--scores", FUSION / "influencers.csv"), ("--posts", FUSION / "top100.csv")
    for more in ((), scores, posts):
        ours = stook("fans", "pool", "--mapping", FUSION / "mapping.csv", *more).stdout
        assert sorted(ours.splitlines()) == published


def test_a_matrix_adds_interests_counts_nothing_twice_and_is_purged(stook, files):
    text = "Our pool\n;#OWLS;News;Tides;'=x\nada;1,0;5;;0\nGiant;0;0;2;1\nnew;0;0;1;0\n"
    (stook.folder / "old.csv").write_text(text)
    pooled = stook("fans", "pool", *FILES, "--mapping", "old.csv")
    cells = matrix(pooled.stdout)
    assert (cells["ada"]["#Owls"], cells["ada"]["News"], cells["new"]) == (2, 5, {"Tides": 1})
    assert "1 row with no score" in pooled.stderr
    assert names(stook, "--topic", "tides") == names(stook, "--topic", "=x") == ["Giant"]
    (stook.folder / "ours.csv").write_bytes(pooled.stdout)
    assert stook("fans", "pool", "--mapping", "ours.csv").stdout == pooled.stdout
    files[1].write_text("influencer,follower,mention,t_id\nnew,9000,1,5\nada,2000,3,1001\n")
    stook("fans", "pool", "--scores", "scores.csv")
    assert names(stook, "--topic", "tides", "--by", "loyalty") == ["Giant", "new"]
    stook("forget", "--collection", "fans-default", "@giant", "--purge")
    kept = b"".join(gzip.decompress(path.read_bytes()) for path in stook.home.rglob("*.warc.gz"))
    assert b"Giant" not in kept and names(stook, "--topic", "tides") == ["new"]
    with pytest.raises(StookError, match="no header of a matrix"):
        read_files([], [], [files[0]])


@pytest.mark.parametrize(("last", "kept"), [("Total,3,0", 2), ("```", 2), ("total,1,0", 3)])
def test_a_matrix_s_total_or_remark_is_nobody(tmp_path, last, kept):
    (path := tmp_path / "mapping.csv").write_text(f",News,Tides\nada,1,0\nbo,2,0\n{last}\n")
    assert len(read_files([], [], [path]).matrix) == kept


def test_what_is_written_reads_back_and_holds_no_formula(files):
    pool = pool_of(*files)
    written = posts_csv(pool, pool.stories.values()), scores_csv(pool)
    assert table(written[0])[1]["t_text"] == "'=More owls"
    for path, data in zip(files, written, strict=True):
        path.write_bytes(data)
    again = pool_of(*files)
    assert (posts_csv(again, again.stories.values()), scores_csv(again)) == written


def test_a_file_from_a_spreadsheet_reads_as_the_clean_one(files):
    clean = scores_csv(pool_of(*files))
    text = SCORES.replace(",", ";").replace("100000", "100,000").replace("follower", "Followers")
    text = text.replace("\n0;", "\n# a remark\n#N/A;")
    files[1].write_text(f"\ufeffOur fans\n\n{text}\n;;;;;\n", newline="\r\n")
    assert scores_csv(pool_of(*files)) == clean


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("1003\n", "6.18E+17\n", "line 5: `t_id` is '6.18E+17', not a post's id"),
        ("1001,ada", "1.001,ada", "line 7: `follower` is '1.001', not a whole number"),
        ("influencer", "who", "no header with the columns influencer"),
        ("Giant", "Gi,ant", "line 2: more cells"),
    ],
)
def test_bad_scores_are_named(files, old, new, said):
    files[1].write_text(SCORES.replace(old, new))
    with pytest.raises(StookError, match=r"scores\.csv") as error:
        pool_of(*files)
    assert said in str(error.value)


@pytest.mark.parametrize(
    ("account", "platform", "handle"),
    [
        ('"@OwlNews"', "twitter", "owlnews"),
        ("https://x.com/OwlNews", "twitter", "owlnews"),
        ("https://bsky.app/profile/owls.example", "bluesky", "owls.example"),
        ("https://birds.example/@Owls", "mastodon", "owls@birds.example"),
        ("owls@birds.example", "mastodon", "owls@birds.example"),
    ],
)
def test_an_account_tells_its_platform(tmp_path, account, platform, handle):
    (path := tmp_path / "fans.yml").write_text(f"Account: {account}\nthreshold: 90%\ntopics: a, B")
    study = read_config(path)
    assert (study.platform, study.account) == (platform, handle)
    assert (study.threshold, study.topics) == ("p90", ("a", "b"))


@pytest.mark.parametrize("line", ["windw: 5", "window: 0", "threshold: high", "name: ../up"])
def test_a_bad_setting_is_named_by_its_line(tmp_path, line):
    (path := tmp_path / "fans.yml").write_text(f"account: owls\n{line}")
    with pytest.raises(StookError, match="line 2"):
        read_config(path)


def test_segments_are_named_and_find_lookalikes_below_the_bar(files, monkeypatch):
    rows = [f"owl{n},{3000 + n},1,1001" for n in range(5)] + ["small,9,1,1001", "other,9,1,1002"]
    rows += [f"banker{n},{3000 + n},1,1003" for n in range(4)]
    files[1].write_text("\n".join(["influencer,follower,mention,t_id", *rows]))
    owls, money = find_segments(pool := pool_of(*files))
    assert {fan.screen_name[:-1] for fan in owls.fans} == {"owl"} and "Money" in money.name
    assert ([fan.screen_name for fan in owls.suggested], money.suggested) == (["small"], [])
    with pytest.raises(StookError, match="too few for 3"):
        find_segments(pool, 3)
    monkeypatch.setitem(sys.modules, "sklearn.feature_extraction", None)
    with pytest.raises(StookError, match="the `fans` extra"):
        find_segments(pool)
