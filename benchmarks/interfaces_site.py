"""One size of the `interfaces` suite: its corpus, its servers, and homes to work in."""

import hashlib
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import corpora, make_corpus
from benchmarks.measure import STOOK
from benchmarks.served import Served
from stook_archive.settings import Settings
from stook_archive.store import open_store
from stook_archive.store.interface import batched
from stook_archive.store.shelf import Shelf
from stook_services.bus import Publisher
from tests.services import MongoDB, RabbitMQ, free_port
from tests.support import Stook, eventually

STORES = ("SQLite", "MongoDB")
COLLECTION = "bench"
_SHORT_SECONDS = 0.5


class Trial(NamedTuple):
    work: str
    interface: str
    seconds: float
    result: object


class Home:
    """An empty STOOK_HOME and store. Its commands and programs print to the file `output`."""

    def __init__(self, stook: Stook) -> None:
        self.stook, self.folder, self.env = stook, stook.folder, stook.env
        self.output = stook.folder / "output"

    def command(self, *words: str | Path) -> Path:
        return self._run(*STOOK, *words)

    def program(self, code: str, *words: str | Path) -> Path:
        start = "import json, sys, stook\nwrite = sys.stdout.buffer.write\n"
        return self._run(sys.executable, "-c", start + code, *words)

    @contextmanager
    def workers(self, *names: str) -> Iterator[Publisher]:
        with closing(self.stook), Publisher(self.env["STOOK_AMQP_URL"]) as publisher:
            for worker in [self.stook.start("service", name) for name in names]:
                eventually(lambda log=worker.log: "connected to" in log.read_text())
            with publisher.channel():  # it connects before the clock starts
                pass
            yield publisher

    @contextmanager
    def served(self, *words: str, ready: str = "the console is at") -> Iterator[Served]:
        with closing(self.stook):
            log = self.stook.start(*words, f"--port={(port := free_port())}").log
            eventually(lambda: ready in log.read_text())
            yield Served(port)

    @contextmanager
    def console(self) -> Iterator[Served]:
        with self.served("service", "web") as served:
            served.wait_for_index()
            yield served

    @contextmanager
    def shelf(self) -> Iterator[Shelf]:
        with closing(open_store(Settings.from_variables(self.env))) as store:
            yield Shelf(store, COLLECTION)

    def enrichments(self) -> dict[str, bytes]:
        with self.shelf() as shelf:
            rows = shelf.enrichments(thread.root for thread in shelf.all_threads())
        return {key: row.data for key, row in rows.items()}

    def enriched_at(self, wanted: dict[str, bytes]) -> float:
        """Wait until the store has these. A look ends at the first that lacks, so it is cheap."""
        waiting = list(batched(wanted, 200))

        def look() -> float | None:
            began = time.perf_counter()
            while waiting:
                rows = shelf.enrichments(waiting[-1])
                if any(key not in rows or rows[key].data != wanted[key] for key in waiting[-1]):
                    return None
                waiting.pop()
            return began

        with self.shelf() as shelf:
            return float(eventually(look, 300))

    def _run(self, *command: str | Path) -> Path:
        with self.output.open("wb") as output:
            options: dict[str, Any] = {"cwd": self.folder, "env": self.env, "stdout": output}
            done = subprocess.run(command, stderr=subprocess.PIPE, **options)
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stderr.decode(errors='replace')}")
        return self.output


class Site:
    def __init__(
        self, folder: Path, size: int, seed: int, broker: RabbitMQ, mongo: MongoDB, stack: ExitStack
    ) -> None:
        self.folder, self.size, self.seed = folder, size, seed
        self._broker, self._mongo, self._stack = broker, mongo, stack
        self.brands, self.corpus = corpora.brands_csv(folder), folder / "corpus.jsonl"
        with self.corpus.open("wb") as file:
            file.writelines(corpora.json_lines(make_corpus.generate(size, seed)))

    @cached_property
    def imported(self) -> Home:
        """A home that has the corpus as a collection, and a broker."""
        home = self._stack.enter_context(self.home(queue=True))
        home.command("import", self.corpus, "--collection", COLLECTION, "--brand-info", self.brands)
        return home

    @contextmanager
    def home(
        self, store: str = "SQLite", variables: Mapping[str, str] = {}, *, queue: bool = False
    ) -> Iterator[Home]:
        with ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(dir=self.folder))
            stook = Stook(Path(folder))
            stook.env |= variables
            if store == "MongoDB":
                stook.env["STOOK_MONGO_URL"] = stack.enter_context(self._mongo.fresh())
            if queue:
                stook.env["STOOK_AMQP_URL"] = stack.enter_context(self._broker.fresh())
            yield Home(stook)


@contextmanager
def site(folder: Path, size: int, seed: int, broker: RabbitMQ, mongo: MongoDB) -> Iterator[Site]:
    folder.mkdir()
    with ExitStack() as stack:
        yield Site(folder, size, seed, broker, mongo, stack)


def once(act: Callable[..., Any], *arguments: object) -> tuple[float, Any]:
    began = time.perf_counter()
    result = act(*arguments)
    return time.perf_counter() - began, result


def timed(act: Callable[..., Any], *arguments: object) -> tuple[float, Any]:
    """For work that can be repeated: if it is short, the median of several runs."""
    seconds, result = once(act, *arguments)
    repeats = 2 * min(int(_SHORT_SECONDS / seconds), 5)
    more = [once(act, *arguments)[0] for _ in range(repeats)]
    return statistics.median([seconds, *more]), result


def digest(output: Path | bytes) -> str:
    """Empty for no output. Only a CSV file that is named has a byte order mark."""
    content = output if isinstance(output, bytes) else output.read_bytes()
    return hashlib.sha256(content.removeprefix(b"\xef\xbb\xbf")).hexdigest() if content else ""
