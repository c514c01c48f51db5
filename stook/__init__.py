"""Stook collects social media into WARC files and turns them into conversations."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stook.api import *  # noqa: F403
    from stook.particle import *  # noqa: F403


def __getattr__(name: str) -> Any:
    """The API loads at first use, so that the command starts quickly."""
    if name.startswith("Particle"):
        return getattr(import_module("stook.particle"), name)
    if name not in ("api", "particle", "cli", "commands", "__main__"):
        api = import_module("stook.api")
        if name == "__all__" or name in api.__all__:
            globals()[name] = found = getattr(api, name)  # a loop asks for it again and again
            return found
    raise AttributeError(f"module 'stook' has no attribute {name!r}")
