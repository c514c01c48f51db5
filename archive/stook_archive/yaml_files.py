"""YAML files that people write. Every value stays text, and no error quotes the file."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from stook_archive.files import as_text
from stook_messages.errors import StookError

MAX_BYTES = 4 * 2**20
MAX_DEPTH = 32
MAX_VALUES = 200_000  # with aliases expanded
_MAX_TEXT = 4 * MAX_BYTES  # likewise
_NULLS = ("", "~", "null", "Null", "NULL")
_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_HINT = 'indent with plain spaces (no tabs or non-breaking ones), and quote "@name" or "#tag"'


@dataclass(frozen=True)
class _Node:
    value: Any
    line: int
    children: "dict[Any, _Node]"
    size: int = 1
    text: int = 0
    depth: int = 0


@dataclass(frozen=True)
class YamlFile:
    path: Path
    _root: _Node

    @property
    def value(self) -> Any:
        """Dicts, lists and strings. What is left empty, `~` or `null` is None."""
        return self._root.value

    def line(self, *keys: str | int) -> int:
        """Where `value[key][key]...` is, or else the nearest thing that holds it."""
        node = self._root
        for key in keys:
            if key not in node.children:
                break
            node = node.children[key]
        return node.line

    def error(self, message: str, *keys: str | int) -> StookError:
        return StookError(f"{self.path}, line {self.line(*keys)}: {message}")


def read_yaml(path: Path) -> YamlFile:
    """The file's first document that is not empty."""
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise StookError(f"{path}: larger than {MAX_BYTES >> 20} MB")
    try:
        return YamlFile(path, _Builder(path, yaml.parse(as_text(data, path), _Parser)).first())
    except yaml.YAMLError as error:
        # The parser's own message quotes the line, which may be a secret.
        mark = getattr(error, "problem_mark", None)
        line = mark.line if mark else data[: getattr(error, "position", 0)].count(b"\n")
        raise StookError(f"{path}, line {line + 1}: not YAML; {_HINT}") from None


def as_boolean(value: object) -> bool | None:
    """YAML 1.1's words for yes and no, or None for anything else."""
    word = value.strip().lower() if isinstance(value, str) else ""
    if word in ("yes", "y", "true", "on", "1"):
        return True
    return False if word in ("no", "n", "false", "off", "0") else None


class _Builder:
    """Builds from the parser's events, so that limits hold before anything is expanded."""

    def __init__(self, path: Path, events: Iterator[Any]) -> None:
        self._path = path
        self._events = events
        self._anchors: dict[str, _Node] = {}

    def first(self) -> _Node:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent) and (node := self._node(event, 0)).value:
                return node
        return _Node(None, 1, {})

    def _node(self, event: Any, depth: int) -> _Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(line, "an alias has no anchor; quote a value that starts with *")
            return self._anchors[event.anchor]
        if isinstance(event, yaml.ScalarEvent):
            is_null = not event.style and event.value in _NULLS
            node = _Node(None if is_null else event.value, line, {}, text=len(event.value))
        else:
            node = self._collection(isinstance(event, yaml.MappingStartEvent), line, depth)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _collection(self, is_mapping: bool, line: int, depth: int) -> _Node:
        items: list[_Node] = []
        size, text, height = 1, 0, 0
        while depth + height < MAX_DEPTH:
            if isinstance(event := next(self._events), yaml.CollectionEndEvent):
                children = self._pairs(items) if is_mapping else dict(enumerate(items))
                values = {key: child.value for key, child in children.items()}
                value = values if is_mapping else list(values.values())
                return _Node(value, line, children, size, text, height + 1)
            items.append(item := self._node(event, depth + 1))
            size, text, height = size + item.size, text + item.text, max(height, item.depth)
            if size > MAX_VALUES or text > _MAX_TEXT:
                raise self._error(line, f"too large once read (at most {MAX_VALUES:,} values)")
        raise self._error(line, f"nested more than {MAX_DEPTH} levels deep")

    def _pairs(self, items: list[_Node]) -> dict[Any, _Node]:
        own: dict[Any, _Node] = {}
        merged: dict[Any, _Node] = {}
        for key, node in zip(items[::2], items[1::2], strict=True):
            if not isinstance(key.value, str):
                raise self._error(key.line, "a key must be text")
            if key.value == "<<":
                sources = node.children.values() if isinstance(node.value, list) else [node]
                for source in sources:
                    if not isinstance(source.value, dict):
                        raise self._error(key.line, "`<<` merges only mappings")
                    merged = source.children | merged
            elif key.value in own and own[key.value].value != node.value:
                first = own[key.value].line
                raise self._error(key.line, f"repeats the key of line {first}; is a `-` missing?")
            else:
                own[key.value] = node
        return merged | own

    def _error(self, line: int, message: str) -> StookError:
        return StookError(f"{self._path}, line {line}: {message}")
