"""The AppView's answers that hold Bluesky posts: searches, feeds and threads."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from msgspec import DecodeError, Raw, Struct, ValidationError, field
from msgspec.json import Decoder

from stook_archive.formats.base import ABSENT, BadRecord, Content, Format, Page, distinct
from stook_archive.formats.bluesky import VIEW, is_object, time_ms
from stook_archive.post import Post, User


class _Link(Struct, gc=False):
    uri: str


class _Node(Struct, gc=False):
    post: Raw = ABSENT  # absent where the post is blocked or gone
    parent: "_Node | None" = None
    replies: "list[_Node] | None" = None


class _Above(Struct, gc=False):
    parent: Raw = ABSENT
    root: Raw = ABSENT


class _Reposter(Struct, gc=False):
    did: str | None = None
    handle: str | None = None


class _Reason(Struct, gc=False, rename="camel"):
    by: _Reposter | None = None
    indexed_at: str | None = None


class _Answer(_Node, gc=False):
    """Any of the AppView's answers, or one item of a feed or thread."""

    posts: list[Raw] | None = None
    feed: "list[_Answer] | None" = None
    thread: _Node | None = None
    reply: _Above | None = None
    did: str | None = None  # of a profile or a resolved handle
    profiles: list[Raw] | None = None
    reposters: list[Raw] | None = field(name="repostedBy", default=None)
    reason: _Reason | None = None


_decode_answer = Decoder(_Answer).decode
_decode_link = Decoder(_Link).decode


class _Ancestors:
    """The parents and roots that a feed shows above its replies, indexed on first use."""

    def __init__(self, items: list[_Answer]) -> None:
        self._items = items

    @cached_property
    def _views(self) -> dict[str, Raw]:
        found = {}
        for item in self._items:
            for raw in filter(None, (item.reply.parent, item.reply.root) if item.reply else ()):
                with suppress(ValidationError):
                    found[_decode_link(raw).uri] = raw
        return found

    @cached_property
    def reposts(self) -> dict[str, tuple[User, int]]:
        """A feed shows a repost as the original, with a reason."""
        found = {}
        for item in self._items:
            if (reason := item.reason) and (by := reason.by) and reason.indexed_at:
                user = User(by.handle.lower() if by.handle else None, by.did)
                with suppress(DecodeError, BadRecord):
                    found[_decode_link(item.post).uri] = user, time_ms(reason.indexed_at)
        return found

    def add_to(self, content: Content) -> None:
        if content.post.parent_id:
            content.embedded += tuple(self._above(content.post))
        content.shared_by = self.reposts.get(content.post.id)

    def _above(self, reply: Post) -> Iterator[Post]:
        for uri in distinct([reply.parent_id, reply.conversation_id]):
            with suppress(ValidationError, BadRecord):  # a damaged copy costs only the context
                if uri in self._views and isinstance(
                    post := VIEW.read(bytes(self._views[uri])), Post
                ):
                    yield post


def _read_answer(payload: bytes) -> Page | None:
    answer = _decode_answer(payload)
    if answer.posts is not None:
        return Page([bytes(post) for post in answer.posts])
    if answer.thread:
        return _walk([answer.thread], None)
    if answer.feed is not None:
        return _walk([*answer.feed[::-1]], _Ancestors(answer.feed))
    if is_object(answer.post):
        return _walk([answer], _Ancestors([answer]))
    if answer.profiles is not None or answer.reposters is not None:
        return Page(others=len(answer.profiles or answer.reposters or ()))
    is_account = (answer.did or "").startswith("did:") and b'"time_us"' not in payload
    return Page(others=1) if is_account else None


def _walk(nodes: list[_Node], ancestors: _Ancestors | None) -> Page:
    records, stubs = [], 0
    while nodes:
        node = nodes.pop()
        if node.post:
            records.append(bytes(node.post))
        else:
            stubs += 1
        nodes += reversed(node.replies or ())
        if node.parent:
            nodes.append(node.parent)
    return Page(records, stubs, ancestors.add_to if ancestors else None)


ANSWER = Format(_read_answer)
