"""Byte streams that can be looked into, and that say where they are damaged."""

import io
from collections.abc import Callable

from stook_messages.errors import StookError

BLOCK = 2**20
FREE_BYTES = 2**28  # any input may expand to this much,
MAX_EXPANSION = 500  # and beyond it to so many times its size


class Damage(Exception):
    """Bytes are missing here. The stream that raised it can be read on, if anything is left."""


class CutShort(Damage):
    pass


class Allowance:
    """How much one input may expand to, over all its layers."""

    def __init__(self, name: str, size: int) -> None:
        self._name = name
        self._left = FREE_BYTES + MAX_EXPANSION * size

    def earn(self, size: int) -> None:
        self._left += MAX_EXPANSION * size

    def spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise StookError(f"{self._name}: expands to over {MAX_EXPANSION} times its size")


class Stream:
    """A file-like view of a function that gives blocks. Bytes before damage are never lost."""

    def __init__(self, pull: Callable[[int], bytes], count: Callable[[int], None]) -> None:
        self._pull = pull
        self._count = count
        self._block = io.BytesIO()
        self._damage: Damage | None = None
        self._position = 0

    def tell(self) -> int:
        return self._position

    @property
    def has_met_damage(self) -> bool:
        """Damage that reading will raise once the bytes before it are taken."""
        return self._damage is not None

    def peek(self, size: int) -> bytes:
        try:
            head = self.read(size)
        except Damage as damage:
            self._damage = damage
            return b""
        if self._block.tell() >= len(head):
            self._block.seek(-len(head), io.SEEK_CUR)
        else:
            self._block = io.BytesIO(head + self._block.read())
        self._position -= len(head)
        return head

    def read(self, size: int) -> bytes:
        return self._gather(size, line=False)

    def readline(self, size: int = BLOCK) -> bytes:
        line = self._block.readline(size)
        if line.endswith(b"\n"):
            self._position += len(line)
            return line
        self._block.seek(-len(line), io.SEEK_CUR)
        return self._gather(size, line=True)

    def _gather(self, size: int, *, line: bool) -> bytes:
        parts = []
        while size > 0:
            if part := self._block.readline(size) if line else self._block.read(size):
                parts.append(part)
                size -= len(part)
                self._position += len(part)
                if line and part.endswith(b"\n"):
                    break
            elif not self._refill():
                break
        if self._damage and not parts and size:
            damage, self._damage = self._damage, None
            raise damage
        return b"".join(parts)

    def _refill(self) -> bool:
        if self._damage:
            return False
        try:
            block = self._pull(BLOCK)
        except Damage as damage:
            self._damage = damage
            return False
        self._count(len(block))
        self._block = io.BytesIO(block)
        return bool(block)


class Part:
    """The next so many bytes of a stream. Damage ends the part, and the stream carries on."""

    def __init__(self, stream: Stream, size: int, what: str) -> None:
        self._stream = stream
        self._what = what
        self.left = size
        self.broken = False

    def read(self, size: int) -> bytes:
        if self.broken or self.left <= 0:
            return b""
        try:
            if not (block := self._stream.read(min(size, self.left))):
                raise Damage("the file ends inside it")
        except Damage as damage:
            self.broken = True
            raise Damage(f"the {self._what} is not whole: {damage}") from None
        self.left -= len(block)
        return block

    def drain(self) -> None:
        while self.read(BLOCK):
            pass
