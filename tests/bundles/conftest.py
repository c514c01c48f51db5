import pytest

from tests.bundles.tools import Folder
from tests.harvest.conftest import sandbox

__all__ = ["sandbox"]


@pytest.fixture
def bundle(stook, tmp_path, monkeypatch):
    return Folder(tmp_path / "it's a bundle", stook, monkeypatch)
