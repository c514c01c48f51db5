import hashlib
import json

import pytest

from stook_archive.collection import Collection, find_collection
from stook_archive.ledger import Progress
from stook_archive.settings import Settings
from stook_messages.errors import StookError
from stook_messages.harvest import Credentials, HarvestStart

START = HarvestStart(type="twitter_search", id="owls", credentials=Credentials(bearer_token="t0k"))


@pytest.fixture
def collection(settings):
    return Collection.for_writing(settings, "owls")


def test_a_ledger_cut_anywhere_in_its_last_line_opens_and_goes_on(collection):
    run = collection.begin_run(START)
    path = collection.folder / "ledger.jsonl"
    before = path.read_bytes()
    collection.commit(run, Progress(done=["lost"]))
    whole = path.read_bytes()
    for end in range(len(before), len(whole), 7):
        path.write_bytes(whole[:end])
        reopened = Collection(collection.folder)
        reopened.commit(reopened.runs[run.id], Progress(done=["kept"]))
        assert Collection(collection.folder).runs[run.id].progress.done == ["kept"]
    assert b"t0k" not in whole


def test_damage_and_newer_formats_are_refused_by_line(collection):
    path = collection.folder / "ledger.jsonl"
    first = path.read_text()
    path.write_text(first + "junk\n")
    with pytest.raises(StookError, match=r"ledger\.jsonl, line 2"):
        Collection(collection.folder)
    path.write_text(json.dumps(json.loads(first) | {"format": 2}) + "\n")
    with pytest.raises(StookError, match="upgrade Stook"):
        Collection(collection.folder)


def test_a_dead_writers_warc_is_filed_up_to_its_last_checkpoint(collection):
    run = collection.begin_run(START)
    warc = collection.open_warc(run)
    warc.append([], Progress(done=["first"]))
    size = warc.size
    warc.append([], Progress(done=["second"]))
    whole = warc.path.read_bytes()
    warc.close()
    warc.path.write_bytes(whole[:-5])
    collection.recover()
    (filed,) = collection.runs[run.id].warcs
    assert collection.runs[run.id].progress.done == ["first"]
    assert (collection.folder / filed.path).read_bytes() == whole[:size]
    assert filed.sha256 == hashlib.sha256(whole[:size]).hexdigest()


def test_a_living_writers_warc_is_left_alone(collection):
    warc = collection.open_warc(collection.begin_run(START))
    warc.append([], Progress(done=["first"]))
    Collection(collection.folder).recover()
    assert warc.path.exists()
    warc.close()


@pytest.mark.parametrize("name", ["../out", "/etc", "a b", ".", "é" * 200])
def test_any_id_stays_inside_the_home_and_is_found_again(settings, name):
    folder = Collection.for_writing(settings, name).folder
    assert folder.parent == settings.home / "collections"
    assert [found.folder for found in find_collection(settings, name)] == [folder]


def test_two_folders_with_one_name_stay_two_collections(settings, tmp_path):
    one, other = (Collection.for_writing(settings, None, tmp_path / p / "data") for p in "ab")
    assert one.id == "data" != other.id
    assert [found.folder for found in find_collection(settings, other.id)] == [other.folder]


def test_a_dotenv_file_is_read_as_people_save_it_and_the_environment_wins(tmp_path, monkeypatch):
    lines = ["\ufeffSTOOK_X_URL = https://gateway.test/", "", 'export STOOK_HOME="my data"']
    (tmp_path / ".env").write_text("\r\n".join([*lines, "STOOK_OFFLINE=0"]))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.environ", {"STOOK_OFFLINE": "1"})
    settings = Settings.load()
    assert (settings.x_url, settings.offline) == ("https://gateway.test", True)
    assert settings.home == tmp_path / "my data"
