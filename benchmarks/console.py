"""Each page of the console, with a hundred times the posts. It takes several minutes a store.

STOOK_BENCH_STORES, such as `SQLite`, picks among the stores.
"""

import http.client
import json
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from benchmarks import corpora
from benchmarks.measure import STOOK, Row, run
from tests.services import MongoDB, NoService, free_port

FEW, MANY = 10_000, 1_000_000
_GOAL = 3
_REPEATS = 21
_BASE = "/collections/bench"


def rows(scratch: Path) -> Iterator[Row]:
    for store in os.environ.get("STOOK_BENCH_STORES", "SQLite,MongoDB").split(","):
        with ExitStack() as stack:
            try:
                server = stack.enter_context(MongoDB()) if store == "MongoDB" else None
            except NoService as error:
                yield Row("The console on MongoDB", f"not run: {error}", "", "", "", None)
                continue
            few, many = (stack.enter_context(_console(scratch, n, server)) for n in (FEW, MANY))
            yield Row(
                f"Indexing {MANY:,} posts for the console, on {store}",
                f"{many.indexing_seconds:.0f} s, {many.index_mb:.0f} MB on disk",
                f"`stook import`: {many.import_seconds:.0f} s",
                f"{many.indexing_seconds / many.import_seconds:.1f}x the time",
                "",
                None,
            )
            for (name, small), large in zip(
                few.pages().items(), many.pages().values(), strict=True
            ):
                # In turns, so that a change in the machine's load meets both.
                pairs = [(few.time(small), many.time(large)) for _ in range(_REPEATS)]
                before, after = map(statistics.median, zip(*pairs, strict=True))
                yield Row(
                    f"Console, {name}, {MANY:,} posts, on {store}",
                    f"{after * 1000:.1f} ms",
                    f"{FEW:,} posts: {before * 1000:.1f} ms",
                    f"{after / before:.1f}x the time",
                    f"at most {_GOAL}x",
                    after <= _GOAL * before,
                )


class _Console:
    def __init__(self, port: int, import_seconds: float, home: Path) -> None:
        """Waits until the index is whole."""
        self.import_seconds, self._port, began = import_seconds, port, time.monotonic()
        while not self._is_ready():
            if time.monotonic() - began > 3600:
                raise RuntimeError("the console's index did not catch up")
            time.sleep(0.5)
        self.indexing_seconds = time.monotonic() - began
        self.index_mb = sum(path.stat().st_size for path in home.glob("console/*/*")) / 1e6

    def pages(self) -> dict[str, str]:
        latest = self._json("/conversations")["items"]
        post = next(each for each in latest if 3 <= each["size"] <= 6)["first"]["id"]
        largest = self._json("/conversations?order=largest")["items"][0]["first"]["id"]
        return {
            "home": "/",
            "posts over time": _BASE,
            "the newest posts": f"{_BASE}/posts",
            "a search for a common word": f"{_BASE}/posts?q=refund",
            "a search for a phrase and a word": f"{_BASE}/posts?q=%22late+flight%22+coffee",
            "a search by author and day": f"{_BASE}/posts?q=from:AcmeAir&until=2019-03-10",
            "a search that finds nothing": f"{_BASE}/posts?q=refund+zeppelin",
            "the latest conversations": f"{_BASE}/conversations",
            "the largest conversations": f"{_BASE}/conversations?order=largest",
            "a usual conversation": f"{_BASE}/conversation?id={post}",
            "the largest conversation": f"{_BASE}/conversation?id={largest}",
            "a WARC record": f"{_BASE}/record?id={post}",
            "response times": f"{_BASE}/brands",
            "WARC files": f"{_BASE}/ledger/warcs",
        }

    def time(self, path: str) -> float:
        began = time.perf_counter()
        self._get(path)
        return time.perf_counter() - began

    def _is_ready(self) -> bool:
        try:
            index = self._json("")["index"]
        except ConnectionRefusedError:
            return False
        if index["problem"]:
            raise RuntimeError(index["problem"])
        return bool(index["is_current"] and self._json("/brands")["is_current"])

    def _json(self, path: str) -> Any:
        return json.loads(self._get(f"/api{_BASE}{path}"))

    def _get(self, path: str) -> bytes:
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=120)
        connection.request("GET", path)
        answer = connection.getresponse()
        body = answer.read()
        connection.close()
        if answer.status != 200:
            raise RuntimeError(f"{path}: {answer.status}")
        return body


@contextmanager
def _console(scratch: Path, count: int, server: MongoDB | None) -> Iterator[_Console]:
    home, port = scratch / f"home-{count}", free_port()
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, home, ignore_errors=True)
        url = stack.enter_context(server.fresh()) if server else ""
        variables = {"STOOK_HOME": str(home), "STOOK_MONGO_URL": url, "STOOK_WEB_PASSWORD": ""}
        options = "--collection", "bench", "--brand-info", corpora.brands_csv(scratch)
        imported = run([*STOOK, "import", corpora.corpus(scratch, count), *options], env=variables)
        command = [*STOOK, "service", "web", "--host=127.0.0.1", f"--port={port}"]
        process = stack.enter_context(subprocess.Popen(command, env=os.environ | variables))
        stack.callback(process.terminate)
        yield _Console(port, imported.seconds, home)
