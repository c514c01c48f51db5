import json
import os
from pathlib import Path

import msgspec
import pytest

import stook as api
from stook_analysis.brands import Brands
from stook_analysis.export.run import run_export
from stook_archive.care.verifying import verify_collection
from stook_archive.ledger import Ledger, Progress
from stook_archive.reading import Tally
from stook_archive.warc_writer import warc_record
from stook_archive.withheld import withheld_in
from stook_harvesters.capture.records import Origin
from stook_harvesters.streaming.spool import Frame, Header, SegmentWriter, Spool
from stook_messages.conversation import ConversationUpdated
from stook_messages.errors import StookError
from stook_messages.export import ExportStart
from stook_messages.harvest import HarvestStart
from stook_messages.wire import Ref
from stook_services.export_request import work_for
from stook_services.forgetting import forget
from stook_services.pipeline import Enricher
from stook_services.replay import import_into, rebuild
from tests.care.tools import (
    ALONE,
    LEAF,
    MIDDLE,
    QUOTE,
    ROOT,
    SECRET,
    add,
    all_bytes,
    collection,
    deletion,
    ids,
    outputs,
    shape,
    v1_posts,
    v2_pages,
)
from tests.harvest.tools import records
from tests.posts import jsonl, tweet

THREAD = [(ROOT, 0), (f"[{MIDDLE}]", 1), (LEAF, 2)]
LEFT = [ROOT, LEAF, QUOTE, ALONE]


def assert_withheld(shown):
    assert SECRET.encode() not in b"".join(shown)
    assert list(map(shape, shown[0].splitlines())) == [THREAD, [(QUOTE, 0)], [(ALONE, 0)]]
    assert shown[0] == shown[1]


def quietly_add(settings, tmp_path, *posts):
    (tmp_path / "in.jsonl").write_bytes(jsonl(*posts))
    import_into(settings, "owls", [tmp_path / "in.jsonl"], Tally())


@pytest.mark.parametrize(("posts", "named"), [(v1_posts(), MIDDLE), (v2_pages(), "@Bob")])
def test_forget_then_purge(stook, posts, named):
    add(stook, *posts)
    assert "Withheld 1 post" in stook("forget", "--collection", "owls", named).stderr
    assert_withheld(shown := outputs(stook))
    assert SECRET.encode() in all_bytes(stook.home / "collections")
    assert "Purged 1 WARC" in stook("forget", "--collection", "owls", "--purge").stderr
    assert SECRET.encode() not in all_bytes(stook.home)
    stook("verify", "--collection", "owls")
    assert len(list(records(collection(stook).folder))) == 3
    assert outputs(stook) == shown
    add(stook, *reversed(posts))
    stook("rebuild", "--collection", "owls")
    assert outputs(stook) == shown


@pytest.mark.parametrize("notice_first", [True, False])
def test_an_announced_deletion_in_either_order(stook, notice_first):
    for batch in ([deletion(MIDDLE)], v2_pages())[:: 1 if notice_first else -1]:
        add(stook, *batch)
    assert_withheld(outputs(stook))


def test_loose_files_and_a_collection_that_keeps_deleted_posts(stook):
    everything = [*v1_posts(), deletion(MIDDLE)]
    assert SECRET.encode() in stook("threads", input=jsonl(*everything)).stdout
    assert (
        "4 posts kept, 0 duplicates, 1 other record, 0 rejected, 2 withheld"
        in add(stook, *everything).stderr
    )
    stook("forget", "--collection", "owls", "--keep-deleted", ALONE)
    assert '"keep_deleted":true' in (collection(stook).folder / "ledger.jsonl").read_text()
    assert len(ids(stook)) == 5
    assert SECRET.encode() in stook("threads", "--collection", "owls", "--stored").stdout
    stook("forget", "--collection", "owls", "--withhold-deleted")
    assert ids(stook) == LEFT[:3]


def test_every_other_reader(stook, settings, tmp_path, monkeypatch):
    quietly_add(settings, tmp_path, *v1_posts())
    forget(settings, "owls", [f"https://x.com/bob/status/{MIDDLE}"])
    folder, (warc,) = collection(stook).folder, collection(stook).warc_paths()
    for command in (
        ("enrich", "--collection", "owls", "--format", "tree"),
        ("threads", folder, "--fill-holes", "--join"),
        ("export", warc, "--columns", "sfm-v1"),
        ("export", folder, "--columns", "sfm-v2"),
    ):
        printed = stook(*command).stdout.decode()
        assert LEAF in printed
        assert SECRET not in printed
    monkeypatch.setenv("STOOK_HOME", str(stook.home))
    assert [content.post.id for content in api.posts(collection="owls")] == LEFT
    assert api.cases(collection="owls", brands=["ann"]) == []
    stook("import", folder, "--collection", "copy")
    assert ids(stook, "copy") == LEFT


def test_the_queue_s_export_of_a_year_that_was_moved_to_another_disk(settings, tmp_path):
    quietly_add(settings, tmp_path, *v1_posts())
    (year,) = collection(settings).folder.glob("2*")
    year.symlink_to(year.rename(tmp_path / "cold"))
    forget(settings, "owls", [MIDDLE])
    fields = {"id": "e", "type": "twitter_search", "format": "dehydrate"}
    fields |= {"path": str(settings.home / "out"), "collection": {"id": "owls"}}
    start = msgspec.convert(fields, ExportStart)
    work = work_for(msgspec.structs.replace(settings, data_roots=(tmp_path,)), start, None)
    (file,) = run_export(work.warcs, Tally(), work.plan, tmp_path / "ids.txt", 1).files
    assert file.read_text().split() == LEFT


def test_enrichments_never_see_what_is_withheld(settings, tmp_path):
    quietly_add(settings, tmp_path, *v1_posts())
    # As a stream does, before any thread-builder has heard of it.
    collection(settings).withhold("deleted", [MIDDLE], ())
    published = []

    def payloads(conversation):
        return {"all": [post.payload.decode() for post in conversation.posts]}

    with Enricher(settings, lambda _, told: published.append(told), Brands(), [payloads]) as worker:
        worker.handle(ConversationUpdated(collection=Ref(id="owls"), ids=(ROOT, QUOTE)))
    assert len(published) == 2
    assert SECRET not in repr(published)
    assert all(any(told.enrichments["all"]) for told in published)


def test_recover_and_hydrate_do_not_ask_for_a_withheld_post(stook, sandbox):
    add(stook, tweet(ROOT), tweet(MIDDLE, "bob", ROOT), tweet(LEAF, "ann", MIDDLE, "bob"))
    add(stook, tweet(ALONE, "ann", QUOTE, "cat"))
    stook("forget", "--collection", "owls", MIDDLE, "@cat")
    result = stook("recover", "--collection", "owls")
    assert shape(line := result.stdout.splitlines()[0]) == THREAD
    assert "0 recovered, 0 unrecoverable, 2 withheld" in result.stderr
    assert shape(stook("recover", input=line).stdout) == THREAD
    assert not stook("hydrate", "--collection", "owls", input=MIDDLE).stdout
    assert not sandbox.requests


class Crash(BaseException):
    pass


def test_a_purge_survives_a_crash_at_any_step(settings, tmp_path, monkeypatch):
    for step in range(1, 40):
        settings = type(settings).from_variables({"STOOK_HOME": str(tmp_path / str(step))})
        for posts in (v1_posts(), v2_pages()):
            quietly_add(settings, tmp_path, *posts)
        forget(settings, "owls", [MIDDLE])
        calls = []

        def dying(real, calls=calls, step=step):
            def call(*args):
                calls.append(args)
                if len(calls) >= step:
                    raise Crash
                return real(*args)

            return call

        with monkeypatch.context() as patch:
            for owner, name in ((Path, "replace"), (os, "fsync"), (Ledger, "append")):
                patch.setattr(owner, name, dying(getattr(owner, name)))
            try:
                forget(settings, "owls", purge=True)
                break
            except Crash:
                pass
        folder = collection(settings).folder
        assert not verify_collection(collection(settings)).problems
        assert [content.post.id for content in api.posts(folder)] == LEFT
        forget(settings, "owls", purge=True)
        assert not verify_collection(collection(settings)).problems
        assert SECRET.encode() not in all_bytes(folder)
    assert 10 < step < 39


def test_a_purge_reaches_spools_and_pictures_and_waits_for_a_writer(stook, settings, tmp_path):
    picture = "https://pbs.example/1.jpg"
    post = tweet(MIDDLE, text=SECRET, entities={"media": [{"media_url": picture}]})
    quietly_add(settings, tmp_path, post)
    owls = collection(stook)
    warc = owls.open_warc(owls.begin_run(HarvestStart(type="web", id="web")))
    for url, body in ((picture, SECRET), ("https://pbs.example/2.jpg", "another picture")):
        headers = {"WARC-Target-URI": url, "Stook-Content": "web"}
        block = b"HTTP/1.1 200 OK\r\n\r\n" + body.encode()
        warc.append(
            [warc_record("response", block, "application/http", headers=headers)], Progress()
        )
    spool = Spool(owls.work / "spool-stream")
    spool.show_life()
    segment = SegmentWriter(spool.folder, Header(1, 0, Origin("", "", b"", b"")))
    segment.add(Frame(0, jsonl(post, tweet(ALONE)), 2))
    segment.close()
    refusal = stook("forget", "--collection", "owls", MIDDLE, "--purge", expect=1)
    assert "stop it" in refusal.stderr
    assert ids(stook) == []
    owls.file_warc(warc)
    forget(settings, "owls", purge=True)
    assert SECRET.encode() not in (left := all_bytes(stook.home))
    assert b"another picture" in left
    (waiting,) = spool.finished_segments()
    assert json.loads(waiting.frames[0].lines.splitlines()[1]) == tweet(ALONE)


def test_a_purge_does_not_pass_damage_off_as_sound(stook, settings, tmp_path):
    quietly_add(settings, tmp_path, *v1_posts())
    (warc,) = collection(stook).warc_paths()
    warc.write_bytes(warc.read_bytes()[:-20])
    result = stook("forget", "--collection", "owls", MIDDLE, "--purge", expect=1)
    assert warc.name in result.stderr
    assert verify_collection(collection(stook)).problems


def test_mongodb(stook, mongo_url):
    stook.env["STOOK_MONGO_URL"] = mongo_url
    add(stook, *v1_posts())
    add(stook, deletion(MIDDLE))
    stored = ("threads", "--stored", "--add-enrichments", "--collection", "owls")
    assert shape((before := stook(*stored).stdout).splitlines()[0]) == THREAD
    stook("forget", "--collection", "owls", "--purge")
    assert stook(*stored).stdout == before


def test_mistakes(stook, settings, tmp_path):
    quietly_add(settings, tmp_path, *v1_posts())
    assert "no collection" in stook("forget", "--collection", "olws", "1", expect=1).stderr
    assert "rounded" in stook("forget", "--collection", "owls", "1.1e18", expect=1).stderr
    stook("forget", "--collection", "owls", expect=2)
    assert forget(settings, "owls", [ROOT, "5"], ["nobody"]).unmatched == ["5", "nobody"]


def test_a_purged_post_that_comes_again_makes_a_purge_due(stook):
    def is_due():
        return "purge is due" in stook("verify", "--collection", "owls").stderr

    add(stook, tweet(ALONE))
    stook("forget", "--collection", "owls", MIDDLE, "--purge")  # with nothing to remove yet
    assert "purge is due" not in add(stook, tweet(ROOT)).stderr
    assert not is_due()
    assert "purge is due" in add(stook, *v1_posts()).stderr
    assert is_due()
    stook("forget", "--collection", "owls", "--purge")
    assert not is_due()
    assert SECRET.encode() not in all_bytes(stook.home)


def refuse_to_open(monkeypatch, refused):
    """Permissions would not stop root."""
    plain = Path.open

    def guarded(path, *args, **named):
        if path == refused:
            raise PermissionError(13, "Permission denied", str(path))
        return plain(path, *args, **named)

    monkeypatch.setattr(Path, "open", guarded)


HARMS = {
    "zeroed": lambda warc: warc.write_bytes(bytes(warc.stat().st_size)),
    "missing": Path.unlink,
    "emptied": lambda warc: warc.write_bytes(b""),
    "cut": lambda warc: warc.write_bytes(warc.read_bytes()[:-150]),
    "overwritten": lambda warc: warc.write_bytes(warc.read_bytes()[:-150] + bytes(150)),
}


@pytest.mark.parametrize("harm", HARMS)
def test_forget_reads_past_bad_warcs_and_names_each(stook, settings, tmp_path, harm):
    for post in (tweet(ROOT), tweet(LEAF), tweet(MIDDLE, "bob")):
        quietly_add(settings, tmp_path, post)
    *bad, sound = collection(stook).warc_paths()
    for warc in bad:
        HARMS[harm](warc)
    said = stook("forget", "--collection", "owls", "@bob", "@nobody").stderr
    assert [said.count(warc.name) for warc in (*bad, sound)] == [1, 1, 0]
    assert "Withheld 1 post" in said
    assert "@nobody is not in what could be read" in said
    assert withheld_in(collection(stook).folder).accounts == {"2", "@bob", "@nobody"}
    said = stook("forget", "--collection", "owls", "--purge", expect=1).stderr
    assert [warc.name in said for warc in (*bad, sound)] == [True, True, False]


def test_a_warc_that_cannot_be_opened_stops_neither_forgetting_nor_purging(
    stook, settings, tmp_path, monkeypatch
):
    quietly_add(settings, tmp_path, tweet(ALONE, "cat"))
    quietly_add(settings, tmp_path, tweet(ROOT), tweet(MIDDLE, "bob", text=SECRET))
    shut, _ = collection(stook).warc_paths()
    with monkeypatch.context() as patch:
        refuse_to_open(patch, shut)
        done = forget(settings, "owls", accounts=["@bob"])
        assert (done.posts, done.unread) == (1, {shut: "Permission denied"})
        with pytest.raises(StookError, match=shut.name):
            forget(settings, "owls", purge=True)
        with pytest.raises(StookError, match="store is left as it is"):
            rebuild(settings, "owls", Tally(), Brands())
    assert SECRET.encode() not in all_bytes(stook.home)
    assert ROOT.encode() in stook("threads", "--stored", "--collection", "owls").stdout


@pytest.mark.parametrize("text", ["", "tweet_id,note\n"])
def test_a_list_without_ids_is_named(stook, settings, tmp_path, text):
    quietly_add(settings, tmp_path, tweet(ROOT))
    (tmp_path / "requests.csv").write_text(text)
    said = stook("forget", "--collection", "owls", "--ids", "requests.csv").stderr
    assert "requests.csv has no ids" in said
