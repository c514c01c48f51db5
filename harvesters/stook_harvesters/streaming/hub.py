"""The harvests that share one connection, and their rules, as files in STOOK_HOME."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from stook_archive.files import locked, make_folder, replacing
from stook_harvesters.streaming.source import Rule, StreamSource
from stook_harvesters.streaming.spool import Spool
from stook_messages.errors import StookError
from stook_messages.wire import Notice

FORMAT_VERSION = 1


class Member(msgspec.Struct):
    rules: list[Rule]
    max_posts: int | None = None
    joined: float | None = None  # when its rules came into force
    refused: dict[str, Notice] = {}  # by rule value


class State(msgspec.Struct):
    version: int = FORMAT_VERSION
    members: dict[str, Member] = {}  # by spool folder
    routes: dict[str, str] = {}  # the platform's rule ids, by value
    created: dict[str, str] = {}  # the same for rules that Stook made; "" while it makes one


class Hub:
    def __init__(self, home: Path, connection_name: str) -> None:
        self._folder = (
            home / "connections" / hashlib.sha256(connection_name.encode()).hexdigest()[:20]
        )
        make_folder(self._folder)
        self._path = self._folder / "state.json"
        self.leader_lock = self._folder / "leader.lock"

    def read(self) -> State:
        try:
            state = msgspec.json.decode(self._path.read_bytes(), type=State)
        except FileNotFoundError:
            return State()
        except msgspec.DecodeError as error:
            raise StookError(f"{self._path} is damaged: {error}") from None
        if state.version > FORMAT_VERSION:
            raise StookError(f"{self._path} was written by a newer Stook; upgrade to read it")
        return state

    def stamp(self) -> object:
        """Changes whenever the state does."""
        with suppress(FileNotFoundError):
            status = self._path.stat()
            return status.st_ino, status.st_mtime_ns, status.st_size
        return None

    def join(self, spool: Spool, rules: Sequence[Rule], max_posts: int | None) -> None:
        with self._changing() as state:
            before = state.members.get(str(spool.folder))
            # After a crash, the leader may have spooled for this harvest all along.
            unbroken = before and before.rules == list(rules) and not before.refused
            joined = before.joined if before and unbroken else None
            state.members[str(spool.folder)] = Member(list(rules), max_posts, joined)

    def leave(self, spool: Spool) -> None:
        with self._changing() as state:
            state.members.pop(str(spool.folder), None)

    def reconcile(self, source: StreamSource) -> None:
        """Give the platform the rules of the living members, and no others of ours."""
        with locked(self._folder / "rules.lock"):
            with self._changing() as state:
                members = state.members.items()
                state.members = {f: m for f, m in members if not Spool(Path(f)).is_abandoned}
            created, asking = state.created, state.members
            wanted = [r for m in asking.values() for r in m.rules if r.value not in m.refused]

            def save() -> None:
                with self._changing() as latest:
                    latest.created = created

            subscription = source.subscribe(wanted, created, save)
            with self._changing() as state:
                state.created, state.routes = created, subscription.routes
                for folder, member in state.members.items():
                    if folder in asking and asking[folder].rules == member.rules:
                        member.joined = member.joined or time.time()
                        values = {rule.value for rule in member.rules}
                        refused = subscription.refused.items()
                        member.refused |= {value: why for value, why in refused if value in values}

    def await_rules(self) -> None:
        """Return once any change of rules that is under way has been written down."""
        with locked(self._folder / "rules.lock"):
            pass

    @contextmanager
    def _changing(self) -> Iterator[State]:
        with locked(self._folder / "state.lock"):
            state = self.read()
            before = msgspec.json.encode(state)
            yield state
            if (after := msgspec.json.encode(state)) != before:
                with replacing(self._path) as file:
                    file.write(after)
