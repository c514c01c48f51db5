import pytest

from stook_sandbox import Sandbox, demo
from stook_sandbox.bluesky import demo as bluesky_demo
from stook_sandbox.mastodon import demo as mastodon_demo
from tests.manual.reader import PAGES, Reader
from tests.support import clean_environment


@pytest.fixture
def page(request, tmp_path):
    """The page that the test is named after: `test_getting_started` for getting-started.md."""
    name = request.node.originalname.removeprefix("test_")
    (path,) = (each for each in PAGES if each.stem.lower().replace("-", "_") == name)
    reader = Reader(path, tmp_path, clean_environment(tmp_path / "home"))
    yield reader
    reader.close()


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    """However far a test reads, the rest of its page is run too."""
    result = yield
    if isinstance(reader := pyfuncitem.funcargs.get("page"), Reader):
        reader.finish()
    return result


@pytest.fixture
def sandbox(page, tmp_path):
    """It holds what `stook sandbox` does. `airline` has the ids of the posts on X."""
    with Sandbox(tmp_path / "sandbox") as running:
        running.airline = demo.populate(running)
        bluesky_demo.populate(running.bluesky)
        mastodon_demo.populate(running.mastodon)
        page.env |= running.variables
        yield running
        page.close()
