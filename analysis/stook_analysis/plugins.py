"""Users' own enrichments: plain functions from a Conversation to a dict of fields."""

import sys
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec

from stook_analysis.threads import Conversation
from stook_messages.errors import BadMessage, StookError

ENTRY_POINTS = "stook.enrichments"

Enrichment = Callable[[Conversation], Mapping[str, Any]]


class EnrichmentFailed(BadMessage):
    """A user's enrichment fails on a conversation, and would fail on it again."""


def load_enrichments(names: Iterable[str] = ()) -> list[Enrichment]:
    """Every installed enrichment, by name, then those given as `module:function`."""
    from importlib.metadata import entry_points

    points = sorted(entry_points(group=ENTRY_POINTS), key=lambda point: point.name)
    installed = {point.name: f"{point.module}:{point.attr}" for point in points}
    targets = [*installed.values(), *(installed.get(name, name) for name in names)]
    return [_load(target) for target in dict.fromkeys(targets)]


def plugin_fields(conversation: Conversation, enrichments: Iterable[Enrichment]) -> dict[str, Any]:
    """What the enrichments add; a later one wins. The posts must have their payloads."""
    fields: dict[str, Any] = {}
    for enrichment in enrichments:
        try:
            added = enrichment(conversation)
            if not isinstance(added, Mapping):
                raise TypeError(f"it returned {type(added).__name__}, not a dict")
            for key, value in added.items():
                if not isinstance(key, str) or key in ("tweets", "depths"):
                    raise ValueError(f"{key!r} cannot be the name of a field")
                fields[key] = msgspec.Raw(msgspec.json.encode(value))
        except Exception as error:
            name = f"{enrichment.__module__}:{getattr(enrichment, '__name__', enrichment)}"
            raise EnrichmentFailed(
                f"enrichment {name} failed on conversation {conversation.id}: {_cause(error)}"
            ) from error
    return fields


def _load(target: str) -> Enrichment:
    module, _, function = target.partition(":")
    if not module or not function:
        raise StookError(f"enrichment {target!r} is not installed; name it as module:function")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # last, so that a stray file shadows no library
    try:
        found: Any = import_module(module.removesuffix(".py"))
        for attribute in function.split("."):
            found = getattr(found, attribute)
    except Exception as error:
        raise StookError(f"enrichment {target} cannot be loaded: {_cause(error)}") from error
    if not callable(found):
        raise StookError(f"enrichment {target} is not a function")
    enrichment: Enrichment = found
    return enrichment


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
