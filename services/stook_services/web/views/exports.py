"""Downloads, made by `stook export` in a process of its own, so that pages stay quick."""

import subprocess
import sys
import tempfile
import threading
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO

from stook_analysis.export.choices import FORMATS, format_name
from stook_analysis.export.selection import Period
from stook_archive.files import make_folder
from stook_messages.errors import StookError, Unavailable
from stook_services.web.views.context import Home

_turns = threading.BoundedSemaphore(2)


def formats() -> list[str]:
    """Those that this installation can write."""
    return [name for name in FORMATS if name != "parquet" or find_spec("pyarrow")]


def export(
    home: Home, slug: str, format: str, since: str = "", until: str = ""
) -> tuple[str, BinaryIO]:
    """A name, and the whole export as a file that is gone once it is closed."""
    Period.between(since or None, until or None)
    collection, format = home.id_of(slug), format_name(format)
    name = slug + FORMATS[format].endings[0]
    options = {"collection": collection, "format": format, "since": since, "until": until}
    if not _turns.acquire(blocking=False):
        raise Unavailable("two exports are being made; try again when one has ended")
    try:
        make_folder(scratch := home.settings.home / "console")
        with tempfile.TemporaryDirectory(prefix=".export-", dir=scratch) as folder:
            command = [sys.executable, "-P", "-m", "stook", "export", f"--output={folder}/{name}"]
            command += [f"--{option}={value}" for option, value in options.items() if value]
            done = subprocess.run(
                command, env=home.variables, stdin=subprocess.DEVNULL, capture_output=True
            )
            if done.returncode:
                said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
                raise StookError(f"the export failed: {said.removeprefix('stook: ')}")
            return name, Path(folder, name).open("rb")
    finally:
        _turns.release()
