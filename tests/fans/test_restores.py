"""A study follows what is withheld, also where a restored ledger looks much like the lost one."""

from contextlib import closing
from datetime import UTC, datetime

import msgspec
import pytest

from stook_analysis.fans.shelf import Shelf
from stook_analysis.fans.study import Feature
from stook_archive.collection import Collection
from stook_archive.store import Head, open_store
from stook_archive.withheld import withheld_in
from stook_messages.harvest import WarcGrew
from stook_services.fans import keeper, views
from tests.fans.tools import archive, configure, tweet

OWLS = tweet("OwlNews", 0, "Owls", tags=["Owls"])
PRAISE = {name: tweet(name, 2, "I love @OwlNews", followers=5000) for name in ("ada", "bob")}
EITHER = pytest.mark.parametrize("name", ["owls", "other"])


class Home:
    """The study draws on `owls`, and not on `other`."""

    def __init__(self, stook, settings, store):
        self.settings, self.store = settings, store
        configure(stook, "account: owlnews")
        reposts = [tweet(name, 1, followers=5000, of=OWLS) for name in PRAISE]
        archive(stook, [*reposts, *PRAISE.values()])
        Collection.for_writing(settings, "other")
        stook("fans", "score", "--collection", "owls")
        self.keeper = keeper.Keeper(settings, store, "owlnews")
        self.backup = {path: path.read_bytes() for path in settings.home.rglob("ledger.jsonl")}

    def restore(self):
        for path, data in self.backup.items():
            path.write_bytes(data)

    def forget(self, name, posts=(), accounts=()):
        Collection(self.settings.home / "collections" / name).withhold("forgotten", posts, accounts)

    def mentions(self):
        fans = views.fans_for(self.settings, "owlnews", [Feature("hashtag", "owls")])
        return {fan.screen_name: fan.mentions for fan in fans}


@pytest.fixture
def home(stook, settings):
    with closing(open_store(settings)) as store:
        yield Home(stook, settings, store)


@EITHER
@pytest.mark.parametrize("next_one", ["@bob", "@somebody_else"])  # as long a ledger, or longer
def test_as_many_accounts_but_other_ones(home, name, next_one):
    home.forget(name, accounts=["@ada"])
    assert home.mentions() == {"bob": 2}
    home.restore()
    home.forget(name, accounts=[next_one])
    assert home.mentions() == ({"ada": 2} if next_one == "@bob" else {"ada": 2, "bob": 2})


def test_as_many_posts_but_other_ones(home):
    home.forget("owls", [PRAISE["ada"]["id_str"]])
    assert home.mentions() == {"ada": 1, "bob": 2}
    home.restore()
    home.forget("owls", [PRAISE["bob"]["id_str"]])
    assert home.mentions() == {"ada": 2, "bob": 1}


def test_an_account_that_another_collection_no_longer_withholds_is_back(home):
    home.forget("other", accounts=["@ada"])
    assert home.mentions() == {"bob": 2}
    home.restore()
    assert home.mentions() == {"ada": 2, "bob": 2}


def test_an_update_in_the_middle_of_a_restore(home):
    home.forget("other", accounts=["@ada"])
    home.keeper.update()
    (ledger := home.settings.home / "collections" / "other" / "ledger.jsonl").unlink()
    home.keeper.note(keeper.Note())
    assert home.mentions() == {"bob": 2}
    ledger.write_bytes(home.backup[ledger])
    assert home.mentions() == {"ada": 2, "bob": 2}


def test_whoever_was_read_while_a_ledger_was_away_goes_when_it_is_back(home, stook):
    home.forget("other", accounts=["@ada"])
    home.keeper.update()
    ledger = home.settings.home / "collections" / "other" / "ledger.jsonl"
    away = ledger.rename(ledger.with_name("away"))
    archive(stook, [tweet("ada", 3, followers=5000, of=OWLS)])
    assert "ada" in home.mentions()
    away.rename(ledger)
    assert home.mentions() == {"bob": 2}


def test_a_post_that_was_dropped_in_a_hurry_is_back(home):
    home.forget("owls", [OWLS["id_str"]])
    fields = {"collection": {"id": "other"}, "harvest": {"id": "h", "type": "twitter_filter"}}
    fields |= {"path": "a", "open_path": "b", "start": 0, "end": 0}
    grew = msgspec.convert(fields | {"date_created": datetime.now(UTC)}, WarcGrew)
    assert not home.keeper.update(grew).stories
    home.restore()
    assert home.mentions() == {"ada": 2, "bob": 2}


def test_one_more_account_elsewhere_costs_no_reading(home):
    for account in ("@nobody", "@ada"):
        home.forget("other", accounts=[account])
        home.keeper.update()
        assert home.keeper.tally == keeper.Tally()
    assert home.mentions() == {"bob": 2}


@EITHER
def test_a_study_that_was_stored_with_sizes_and_counts(home, name):
    home.forget(name, accounts=["@ada"])
    home.keeper.update()
    root, summary = home.settings.home, Shelf(home.store, "owlnews").summary
    sizes = {path: (root / path).stat().st_size for path in summary.elsewhere}
    old = msgspec.structs.replace(
        summary,
        ledgers={path: sizes[path] for path in summary.ledgers},
        elsewhere={p: (n, len(withheld_in((root / p).parent).accounts)) for p, n in sizes.items()},
        withheld=int(name == "owls"),
    )
    version = home.store.head("\x1ffans owlnews").version
    head = Head(version + 1, msgspec.msgpack.encode(old))
    assert home.store.commit("\x1ffans owlnews", version, head, 0, [])
    assert home.mentions() == {"bob": 2}
    assert Shelf(home.store, "owlnews").summary == summary
