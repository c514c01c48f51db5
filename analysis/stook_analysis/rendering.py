"""How conversations are printed: which enrichments they get, and in what form."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from stook_analysis.brands import Brands
from stook_analysis.enrichments import Fields, enrich
from stook_analysis.lines import PayloadOf, line_parts, own_payload
from stook_analysis.plugins import Enrichment, plugin_fields
from stook_analysis.threads import Conversation, Placeholder
from stook_analysis.tree import conversation_tree
from stook_archive.reading import BadRecord, parse_content


@dataclass(frozen=True)
class Rendering:
    enriched: bool = False
    brands: Brands = field(default_factory=Brands)
    enrichments: Sequence[Enrichment] = ()
    tree: bool = False

    @property
    def shows_users(self) -> bool:
        return self.enriched or self.tree

    def fields(self, conversation: Conversation) -> Fields:
        """The built-in enrichments, then the user's own, which need the posts' payloads."""
        fields = enrich(conversation, self.brands)
        if self.enrichments:
            fields |= plugin_fields(conversation, self.enrichments)
        return fields

    def parts(
        self,
        conversation: Conversation,
        payload_of: PayloadOf = own_payload,
        kept: Mapping[str, Any] | None = None,
    ) -> Iterable[bytes]:
        """The output for one conversation. `kept` are the fields that it had before."""
        if self.enriched and self.enrichments:
            conversation, payload_of = with_payloads(conversation, payload_of), own_payload
        fields = kept
        if self.enriched:
            fields = {**kept, **self.fields(conversation)} if kept else self.fields(conversation)
        if self.tree:
            text = conversation_tree(conversation, lambda post: _text(payload_of(post)), fields)
            return (text.encode(),)
        return line_parts(conversation, fields, payload_of)


def with_payloads(conversation: Conversation, payload_of: PayloadOf) -> Conversation:
    for post in conversation.posts:
        if not isinstance(post, Placeholder):
            post.payload = payload_of(post)
    return conversation


def _text(payload: bytes) -> str:
    try:
        return parse_content(payload).text
    except BadRecord as error:
        return f"(its text cannot be read: {error})"
