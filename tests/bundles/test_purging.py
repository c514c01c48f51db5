import pytest

from stook_archive.files import try_lock
from tests.bundles.tools import FIRST_ID, run_name, tweet
from tests.care.tools import ALONE, REPOST, SECRET, all_bytes, refers
from tests.posts import jsonl, page, v2


def forget(bundle, *args, **options):
    return bundle.stook("forget", "--collection", bundle.root, *args, **options).stderr


def test_a_purge_reaches_what_failures_left(bundle):
    posts = [tweet(1, SECRET), tweet(2)]
    path = bundle.add_page(1, "barn", posts)
    bundle.add_page(2, "barn", posts)
    bundle("prune")
    cut, whole = bundle.paths("pruned/*/*")
    backup = whole.read_bytes()
    forget(bundle, FIRST_ID + 1)
    bundle("prune")
    whole.write_bytes(backup)
    cut.write_bytes(backup[:-30])
    path.with_name(f".{path.name}.0a1b2c3d.tmp").write_bytes(path.read_bytes()[:-30])
    forget(bundle, "--purge")
    assert SECRET.encode() not in all_bytes(bundle.root)
    bundle("prune")
    assert bundle.ids() == [str(FIRST_ID + 2)] * 2


def test_a_damaged_file_does_not_keep_the_others_from_being_purged(bundle):
    for run in (1, 2):
        bundle.add_page(run, "barn", [tweet(1, SECRET), tweet(2)])
    bundle("pipeline", "-s")
    damaged = bundle.paths("compressed/*/*")[0]
    damaged.write_bytes(damaged.read_bytes()[:100])
    only_copy = bundle.root / "pruned/owls" / f"{run_name(3)}.json"
    only_copy.write_text('[{"id":1,"text":"cut')
    said = forget(bundle, FIRST_ID + 1, "--purge", expect=1)
    assert damaged.name in said
    assert "2 in all" in said
    assert only_copy.exists()
    damaged.unlink()
    assert SECRET.encode() not in all_bytes(bundle.root)


def test_a_purge_of_a_busy_bundle_says_what_is_left(bundle):
    bundle.add_page(1, "barn", [tweet(1, SECRET)])
    with (bundle.root / ".lock").open("ab") as lock:
        assert try_lock(lock.fileno())
        assert "purge again" in forget(bundle, FIRST_ID + 1, "--purge", expect=1)


def test_an_account_is_followed_through_a_bundle_s_own_pages(bundle):
    renamed = tweet(2, SECRET) | {"user": {"id": 1, "screen_name": "later"}}
    bundle.add_page(1, "barn", [tweet(1), tweet(3, user=2)])
    bundle("pipeline", "-s")
    bundle.add_page(2, "barn", [renamed])
    said = forget(bundle, "@user1")
    assert "warning" not in said
    assert "Withheld 1 post" in said
    assert "Withheld 0 posts" in forget(bundle, "@user1", "--purge")
    assert SECRET.encode() not in all_bytes(bundle.root)
    assert bundle.ids() == [str(FIRST_ID + 3)]


@pytest.mark.parametrize("is_pruned_first", [True, False])
def test_a_repost_goes_even_if_its_page_lacks_the_original(bundle, is_pruned_first):
    repost = v2(REPOST, "cat", text=f"RT @bob: {SECRET}", **refers("retweeted"))
    bundle.add_page(1, "barn", []).write_bytes(jsonl(page(repost, v2(ALONE, "cat"))))
    if is_pruned_first:
        bundle("prune")
    forget(bundle, "@bob")
    bundle("prune")
    assert bundle.ids() == [ALONE]


def test_smet_s_nested_races_and_spark_folders_are_deposited_and_purged(bundle, tmp_path):
    bundle.add_page(1, "barn", [tweet(1, SECRET), tweet(2)], slug="a/b/c")
    part = bundle.root / "pruned/owls" / run_name(2) / "part-00000"
    part.parent.mkdir(parents=True)
    part.write_text('{"id":5}\n')
    bundle.stook("deposit", bundle.root, "-o", tmp_path / "bag")
    assert len((tmp_path / "bag/data/ids.txt").read_text().split()) == 2
    assert (tmp_path / "bag/data/bundle" / part.relative_to(bundle.root)).is_file()
    forget(bundle, FIRST_ID + 1, "--purge")
    assert SECRET.encode() not in all_bytes(bundle.root)
