"""A rest for the garbage collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_gc() -> Iterator[None]:
    """For making very many small objects of which none is in a cycle, so collecting only costs."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:  # else it is left alone: the thread that disabled it may have finished
            gc.enable()
