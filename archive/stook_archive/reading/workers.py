"""Spreading work over processes, with results in order and a bound on what is in flight."""

import fcntl
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from msgspec.structs import replace

from stook_archive.reading.chunks import Chunk, Extent
from stook_messages.errors import StookError

if TYPE_CHECKING:
    from concurrent.futures import Future, ProcessPoolExecutor

State = TypeVar("State")
Task = TypeVar("Task")
Result = TypeVar("Result")

MAX_WORKERS = 4  # beyond this, the one process that feeds them is the limit
_AHEAD = 3  # tasks in flight for each worker
_SLOT_BYTES = 2**23
_FEW_TASKS = 3  # done sooner than processes start

_state: Any = None


def usable_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return min(MAX_WORKERS, len(affinity(0)) if affinity else os.cpu_count() or 1)


def can_fork() -> bool:
    """A fork would copy the locks of other threads, but not the threads that release them."""
    return threading.active_count() == 1


class Workers(Generic[State]):
    """Processes that each hold a copy of `state`. Unless `can_fork()`, it must be picklable."""

    def __init__(self, state: State, count: int) -> None:
        self._state = state
        self._count = count
        self._pool: ProcessPoolExecutor | None = None
        self._forks = can_fork()
        shares = count > 1 and self._forks and hasattr(os, "memfd_create")
        self._shared = os.memfd_create("stook") if shares else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        if self._pool:
            if failure[0]:  # they may be waiting for one another, or for a reader
                for process in list(self._pool._processes.values()):
                    process.kill()
            self._pool.shutdown(cancel_futures=True)
        if self._shared is not None:
            os.close(self._shared)

    def share(self, chunk: Chunk, task: int, before: int) -> Chunk:
        """Move a chunk to memory that the forks read, which is quicker than a pipe.

        `before` counts the bytes of its task's earlier chunks.
        """
        data, shared = chunk.data, self._shared
        if shared is None or not isinstance(data, bytes) or before + len(data) > _SLOT_BYTES:
            return chunk
        # A slot is written again only when its last task is long done.
        offset = task % (_AHEAD * self._count + _FEW_TASKS + 2) * _SLOT_BYTES + before
        with suppress(OSError):  # a limit on the size of files holds here too
            if os.pwrite(shared, data, offset) == len(data):
                return replace(chunk, data=Extent(shared, offset, len(data)))
        return chunk

    def map(self, work: Callable[[State, Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        tasks = iter(tasks)
        first = list(islice(tasks, _FEW_TASKS + 1 if self._count > 1 else 0))
        if len(first) > _FEW_TASKS:
            return self._spread(work, chain(first, tasks))
        return (self.here(work, task) for task in chain(first, tasks))

    def here(self, work: Callable[[State, Task], Result], task: Task) -> Result:
        return work(self._state, task)

    def _spread(
        self, work: Callable[[State, Task], Result], tasks: Iterable[Task]
    ) -> Iterator[Result]:
        from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
        from multiprocessing import get_context

        if self._pool is None:
            context = get_context("fork" if self._forks else "spawn")
            self._pool = ProcessPoolExecutor(self._count, context, _begin, (self._state,))
            _widen_pipes(self._pool)
        running: deque[Future[Result]] = deque()
        try:
            for task in tasks:
                running.append(self._pool.submit(_run, work, task))
                if len(running) > _AHEAD * self._count:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        except BrokenProcessPool:
            raise StookError("a worker process died; is memory short?") from None


def _widen_pipes(pool: Any) -> None:
    """Or a process waits at each 64 KB of a task or a result."""
    with suppress(OSError, AttributeError):
        for queue in (pool._call_queue, pool._result_queue):
            fcntl.fcntl(queue._writer, fcntl.F_SETPIPE_SZ, 2**20)


def _begin(state: Any) -> None:
    global _state
    _state = state
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers it, and ends its workers
    threading.Thread(target=_die_with_parent, daemon=True).start()


def _die_with_parent() -> None:
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)


def _run(work: Callable[[Any, Task], Result], task: Task) -> Result:
    return work(_state, task)
