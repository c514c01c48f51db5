"""Messages about conversations. A conversation's id is that of its post at depth 0."""

from typing import Annotated, Any

import msgspec

from stook_messages.wire import Ref, Wire

MAX_IDS = 2000

_Ids = Annotated[tuple[str, ...], msgspec.Meta(max_length=MAX_IDS)]


class ConversationUpdated(Wire, frozen=True):
    """These conversations are new or have changed. Repeats are normal.

    `retired` names conversations that a late parent has merged into others.
    """

    collection: Ref
    ids: _Ids = ()
    retired: _Ids = ()


class ConversationEnriched(Wire, frozen=True):
    """One conversation's enrichment fields. Of two such messages, the higher `version` is newer.

    Posts stay in the store, so `first_brand_response` is `{"id": ...}` here. A list that would
    make the message too large is cut short and named in `truncated`.
    """

    collection: Ref
    id: str
    version: int
    enrichments: dict[str, Any]
    truncated: tuple[str, ...] = ()
