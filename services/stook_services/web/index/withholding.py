"""Telling whether the index was made with what is withheld now."""

import hashlib
from weakref import WeakKeyDictionary

from stook_archive.withheld import Withheld

_summed: WeakKeyDictionary[Withheld, tuple[int, int]] = WeakKeyDictionary()


def fingerprint(withheld: Withheld) -> str:
    """A count is not enough: a restored ledger, or a new policy, may give as many other names.

    It is a sum, so that the names' order does not matter, and only new ones cost anything.
    """
    count, total = _summed.get(withheld, (0, 0))
    new = withheld.names[count:]
    total += sum(map(_number, new))
    _summed[withheld] = count + len(new), total
    return f"{total:x} {len(withheld.accounts)}"


def _number(name: str) -> int:
    digest = hashlib.blake2b(name.encode(errors="surrogatepass"), digest_size=16).digest()
    return int.from_bytes(digest)
