from pathlib import Path

import pytest

from stook_analysis import id_lists
from stook_analysis.brands import read_brands
from stook_archive.ledger import Ledger
from stook_archive.settings import Settings
from stook_messages.errors import StookError


def sparse(path, size):
    with path.open("wb") as file:
        file.truncate(size)
    return path


def test_a_huge_brand_file_is_refused_by_name(tmp_path):
    with pytest.raises(StookError, match=r"brands\.csv: larger than 256 MB"):
        read_brands(sparse(tmp_path / "brands.csv", 2**28 + 1))


def test_a_huge_dotenv_is_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sparse(tmp_path / ".env", 2**20 + 1)
    with pytest.raises(StookError, match=r"\.env: larger than 1 MB"):
        Settings.load()


def test_an_endless_id_list_is_refused(monkeypatch):
    monkeypatch.setattr(id_lists, "_MAX_MB", 2)
    with Path("/dev/zero").open("rb") as file, pytest.raises(StookError, match="larger than 2 MB"):
        id_lists.ids_in(file)


def test_a_ledger_line_that_is_nested_too_deeply_is_damage(tmp_path):
    (path := tmp_path / "ledger.jsonl").write_text('{"kind":"policy","x":' + "[" * 100_000 + "\n")
    with pytest.raises(StookError, match="line 1: damaged"):
        list(Ledger(path).unread())
