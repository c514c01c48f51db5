import io
import json

import pytest

from stook_analysis.batch import write_threads
from stook_analysis.brands import Brands
from stook_analysis.rendering import Rendering
from stook_archive.reading import Tally
from tests.posts import jsonl


@pytest.fixture(scope="session")
def printed(tmp_path_factory):
    """The bytes that `stook threads` prints for some records."""
    path = tmp_path_factory.mktemp("threads") / "posts.jsonl"

    def printed(*records, enriched=False, brands=(), tree=False, **options):
        path.write_bytes(jsonl(*records))
        rendering = Rendering(enriched or bool(brands), Brands.from_specs(brands), tree=tree)
        output = io.BytesIO()
        write_threads([path], Tally(), output, rendering, **options)
        return output.getvalue()

    return printed


@pytest.fixture(scope="session")
def threads(printed):
    return lambda *args, **options: list(map(json.loads, printed(*args, **options).splitlines()))
