"""warcprox's proxy module, loaded without the rest of warcprox.

Importing the package loads its controller, its certificate authority, RethinkDB and setuptools.
Stook uses none of them, and they would take longer to load than a one-page harvest takes.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

_UNUSED = (
    "bigtable certauth controller crawl_log dedup mime_type_filter playback stats warc "
    "warcproxy writer writerthread"
)


class _Placeholder(ModuleType):
    CertificateAuthority = None


def _load() -> Any:
    if "warcprox" in sys.modules:
        return import_module("warcprox.mitmproxy")
    sys.modules.update({f"warcprox.{name}": _Placeholder(name) for name in _UNUSED.split()})
    try:
        return import_module("warcprox.mitmproxy")
    finally:
        # A program that imports warcprox itself must get all of it.
        for name in [name for name in sys.modules if name.partition(".")[0] == "warcprox"]:
            del sys.modules[name]


mitmproxy = _load()
