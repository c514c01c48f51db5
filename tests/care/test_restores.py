"""The store follows a ledger that withholds other posts than it did, however many."""

import hashlib
from contextlib import closing

import pytest

from stook_archive.store import Table, open_store
from stook_archive.store.shelf import Shelf
from stook_archive.withheld import Withheld, fingerprint
from tests.care.test_streams import status
from tests.care.tools import SECRET, add, collection, ids

GONE, STAYS = "https://origin.example/notes/gone", "https://origin.example/notes/stays"


def deletion(local_id):
    return {"event": "delete", "instance": "https://a.example", "payload": local_id}


@pytest.fixture
def ledger(stook):
    add(stook, status("b", "9", GONE), status("a", "5", GONE), status("b", "5", STAYS))
    return collection(stook).folder / "ledger.jsonl"


def assert_gone(stook):
    assert ids(stook, "owls") == [STAYS]
    assert SECRET.encode() not in stook("threads", "--stored", "--collection", "owls").stdout


@pytest.mark.parametrize("lost", [["1"], ["1", "2", "3"]])
def test_a_deletion_after_a_restore_reaches_other_servers_copies(stook, ledger, lost):
    backup = ledger.read_bytes()
    add(stook, *map(deletion, lost))
    ledger.write_bytes(backup)
    add(stook, deletion("5"))
    assert_gone(stook)


def test_a_deletion_that_was_kept_for_a_while(stook, ledger):
    owls = collection(stook)
    owls.keep_deleted(True)
    add(stook, deletion("5"))
    owls.withhold("forgotten", ["1"], ())
    add(stook, deletion("2"))
    owls.keep_deleted(False)
    add(stook, deletion("3"))
    assert_gone(stook)


def test_a_store_that_has_only_a_count(stook, settings, ledger):
    with closing(open_store(settings)) as store:
        shelf = Shelf(store, "owls")
        marks = [row.key for row in store.scan(shelf.part, Table.WARCS, "withheld")]
        store.remove(shelf.part, Table.WARCS, marks)
        shelf.mark_read(f"withheld {ledger.parent.resolve()}", 1)
    add(stook, deletion("5"))
    assert_gone(stook)


def test_a_fingerprint_is_of_the_names_and_their_kinds_in_any_order():
    assert fingerprint(Withheld()) == 0
    assert fingerprint(Withheld("12", "3")) == fingerprint(Withheld("21", "3"))
    assert fingerprint(Withheld("1", "2")) != fingerprint(Withheld("2", "1"))


def test_only_new_names_are_hashed_and_told(monkeypatch):
    withheld = Withheld(map(str, range(100)))
    roll, hashed, blake2b = withheld.post_roll, [], hashlib.blake2b
    earlier = roll.fingerprint
    monkeypatch.setattr(hashlib, "blake2b", lambda data: hashed.append(data) or blake2b(data))
    withheld.add(["5", "new"], ())
    new, now = roll.since(earlier)
    assert (new, roll.since(now), fingerprint(withheld)) == (["new"], ([], now), now)
    assert set(hashed) == {b"pnew"}
    assert roll.since(0) == (withheld.names, now)
    assert roll.since(fingerprint(Withheld(["other"]))) == (None, now)
