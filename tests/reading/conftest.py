from dataclasses import dataclass

import pytest

from stook_archive.reading import Tally, chunks, pipeline, read_contents, read_posts


@dataclass
class Read:
    posts: list
    contents: list
    tally: Tally
    rejects: list

    @property
    def ids(self):
        return [post.id for post in self.posts]


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Read bytes or a path both ways, as posts and as contents, which must agree."""
    folder = tmp_path_factory.mktemp("read")

    def read(data, name="input"):
        path = data
        if isinstance(data, bytes):
            path = folder / name
            path.write_bytes(data)
        rejects = []
        tally = Tally(on_reject=rejects.append)
        posts = list(read_posts([path], tally))
        contents = list(read_contents([path], Tally()))
        assert [content.post for content in contents] == posts
        return Read(posts, contents, tally, rejects)

    return read


@pytest.fixture
def tiny_chunks(monkeypatch):
    """Make small inputs cross as many cuts as large ones do."""
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 300)
    monkeypatch.setattr(pipeline, "TASK_BYTES", 600)
