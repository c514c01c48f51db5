"""The harvests that should be running, as files in STOOK_HOME that every keeper sees."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

import msgspec
from msgspec.structs import replace

from stook_archive.files import file_name_for, try_lock
from stook_archive.settings import Settings
from stook_messages.harvest import HarvestStart, HarvestStatus
from stook_messages.routing import HARVEST_TYPES
from stook_messages.seed_file import start_id
from stook_services.private_files import PrivateFiles

_VERSION = 1


class Duty(msgspec.Struct, frozen=True, kw_only=True):
    version: int = _VERSION
    routing_key: str
    message: HarvestStart
    # Set, in place of the credentials, while the harvest's end has yet to be published.
    final: HarvestStatus | None = None

    @property
    def id(self) -> str:
        return start_id(self.message)

    @property
    def is_stream(self) -> bool:
        return HARVEST_TYPES[self.message.type].stream

    def asks_the_same(self, other: "Duty") -> bool:
        return replace(self.message, requested_at=other.message.requested_at) == other.message


def successor(held: Duty | None, offered: Duty) -> Duty:
    """What should run once a start arrives, which may be a repeat or may be late."""
    if held is None:
        return offered
    before, now = held.message.requested_at, offered.message.requested_at
    if now is None:
        timed = replace(offered, message=replace(offered.message, requested_at=before))
        return held if held.final else timed
    return offered if before is None or now > before else held


class Roster:
    def __init__(self, settings: Settings) -> None:
        self._files = PrivateFiles(settings.home / "supervised", Duty, _VERSION)
        self._presence = self._files.folder / ".serving"
        self.names = self._files.names
        self.get = self._files.get

    def enter(self, routing_key: str, start: HarvestStart) -> str:
        """Returns the name under which it is listed."""
        offered = Duty(routing_key=routing_key, message=start)
        name = file_name_for(offered.id)
        with self._files.changing():
            held = self.get(name)
            if (duty := successor(held, offered)) != held:
                self._files.put(name, duty)
        return name

    def strike(self, name: str, duty: Duty, unpublished: HarvestStatus | None = None) -> None:
        """Take an ended harvest's credentials off the disk, unless it was asked for anew."""
        with self._files.changing():
            if self.get(name) != duty:
                return
            if unpublished:
                public = replace(duty.message, credentials=None)
                with suppress(OSError):  # on a full disk, the credentials must still go
                    self._files.put(name, replace(duty, message=public, final=unpublished))
                    return
            self._files.remove(name)

    def claim(self, name: str) -> BinaryIO | None:
        """The sole right to run a harvest, if it is free. It ends with its holder."""
        with self._files.changing():
            claim = (self._files.folder / f"{name}.claim").open("ab")
            if try_lock(claim.fileno()):
                return claim
            claim.close()
        return None

    def release(self, name: str, claim: BinaryIO) -> None:
        with claim, self._files.changing():
            (self._files.folder / f"{name}.claim").unlink(missing_ok=True)

    @contextmanager
    def served(self) -> Iterator[None]:
        """Let `is_served` know that harvests can be entered here with no broker."""
        with self._files.changing():
            presence = self._presence.open("a+b")
        with presence:
            fcntl.flock(presence, fcntl.LOCK_SH)
            yield

    def is_served(self) -> bool:
        if not self._presence.exists():
            return False
        with self._files.changing(), self._presence.open("ab") as presence:
            return not try_lock(presence.fileno())
