"""Spreading work over processes, with results in order and a bound on what is in flight."""

import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from stook_messages.errors import StookError

if TYPE_CHECKING:
    from concurrent.futures import Future, ProcessPoolExecutor

State = TypeVar("State")
Task = TypeVar("Task")
Result = TypeVar("Result")

MAX_WORKERS = 4  # beyond this, the one process that feeds them is the limit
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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        if self._pool:
            if failure[0]:  # they may be waiting for one another, or for a reader
                for process in list(self._pool._processes.values()):
                    process.kill()
            self._pool.shutdown(cancel_futures=True)

    def map(self, work: Callable[[State, Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        tasks = iter(tasks)
        first = list(islice(tasks, _FEW_TASKS + 1 if self._count > 1 else 0))
        if len(first) > _FEW_TASKS:
            return self._spread(work, chain(first, tasks))
        return (work(self._state, task) for task in chain(first, tasks))

    def _spread(
        self, work: Callable[[State, Task], Result], tasks: Iterable[Task]
    ) -> Iterator[Result]:
        from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
        from multiprocessing import get_context

        if self._pool is None:
            context = get_context("fork" if can_fork() else "spawn")
            self._pool = ProcessPoolExecutor(self._count, context, _begin, (self._state,))
        running: deque[Future[Result]] = deque()
        try:
            for task in tasks:
                running.append(self._pool.submit(_run, work, task))
                if len(running) > 3 * self._count:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        except BrokenProcessPool:
            raise StookError("a worker process died; is memory short?") from None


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
