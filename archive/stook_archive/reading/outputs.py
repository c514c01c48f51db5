"""Telling whether a file that is about to be written is one that will be read."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from stook_archive.reading.containers import STDIN
from stook_archive.reading.pipeline import read_posts
from stook_archive.reading.tally import Tally
from stook_messages.errors import StookError


def is_an_input(output: Path, inputs: Iterable[Path]) -> bool:
    """Under any name. In a folder only posts count, so that a table there can be made again."""
    if not output.is_file():
        return False
    status, folders = output.stat(), output.resolve().parents
    for path in inputs:
        with suppress(OSError, ValueError, StookError):  # the reading proper reports them
            read = os.fstat(sys.stdin.fileno()) if path == STDIN else path.stat()
            if os.path.samestat(status, read):
                return True
            if path != STDIN and path.is_dir() and path.resolve() in folders:
                return any(read_posts([output], Tally()))
    return False
