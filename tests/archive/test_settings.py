import pytest

from stook_archive.settings import Settings
from stook_messages.errors import StookError


def test_a_line_of_dotenv_that_cannot_be_read_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_text("# mine\nA=1\n\nSTOOK_MONGO_URL: mongodb://a:s3cr3t@db\n")
    with pytest.raises(StookError, match=r"\.env, line 4: expected NAME=value") as caught:
        Settings.load()
    assert "s3cr3t" not in str(caught.value)
