"""What a test does on Bluesky, and which part answers each request."""

import hashlib
from collections.abc import Callable
from datetime import datetime, timedelta
from itertools import count

from stook_sandbox.bluesky.appview import AppView
from stook_sandbox.bluesky.jetstream import V1_PATH, V2_PATH, Jetstream, microseconds
from stook_sandbox.bluesky.pds import PASSWORD, Pds, refusal
from stook_sandbox.bluesky.world import POST, RICH_TEXT, Account, Post, base32, cid_of, stamp, tid
from stook_sandbox.clock import Clock
from stook_sandbox.web import Json, Refusal, Request, Response

_FACET = "app.bsky.richtext.facet#"


class Bluesky:
    def __init__(self, clock: Clock, url: Callable[[], str]) -> None:
        self.appview = view = AppView()
        self.jetstream = Jetstream(clock)
        self._clock = clock
        self._url = url
        self._serial = count()
        self.pds = Pds(clock, self._account("archivist.test"), url)
        self.credentials = {"identifier": self.pds.account.handle, "password": PASSWORD}
        self._methods: dict[str, Callable[[Request], Json]] = {
            "POST com.atproto.server.createSession": self.pds.create_session,
            "POST com.atproto.server.refreshSession": self.pds.refresh_session,
            "GET com.atproto.identity.resolveHandle": view.resolve_handle,
            "GET app.bsky.actor.getProfile": view.get_profile,
            "GET app.bsky.feed.getAuthorFeed": view.get_author_feed,
            "GET app.bsky.feed.getPostThread": view.get_post_thread,
            "GET app.bsky.feed.getPosts": view.get_posts,
            "GET app.bsky.feed.getRepostedBy": view.get_reposted_by,
            "GET app.bsky.feed.searchPosts": view.search_posts,
        }

    @property
    def variables(self) -> dict[str, str]:
        return {
            "STOOK_BLUESKY_URL": self._url(),
            "STOOK_JETSTREAM_URL": self._url().replace("https", "wss", 1),
            "BLUESKY_IDENTIFIER": self.credentials["identifier"],
            "BLUESKY_PASSWORD": PASSWORD,
        }

    @property
    def now(self) -> datetime:
        return self._clock.now

    def advance(self, time: timedelta) -> None:
        self._clock.offset += time

    def serves(self, request: Request) -> bool:
        return request.path.startswith("/xrpc/") or request.path == V1_PATH

    def handle(self, request: Request) -> Response:
        try:
            if request.path in (V1_PATH, V2_PATH):
                return self.jetstream.subscribe(request)
            name = f"{request.method} {request.path.removeprefix('/xrpc/')}"
            if name not in self._methods:
                raise refusal("MethodNotImplemented", "Method Not Implemented", 501)
            if request.method == "GET":
                self.pds.checked_token(request)
            response = Response.json(self._methods[name](request))
        except Refusal as refused:
            response = refused.response
        response.headers.setdefault("content-type", "application/json; charset=utf-8")
        return response

    def add_account(self, handle: str, state: str = "active") -> str:
        account = self._account(handle)
        if account.state != state:
            account.state = state
            status = {} if state == "active" else {"status": state}
            self._announce(account, "account", {"active": not status, **status})
        return account.did

    def set_followers(self, actor: str, count: int) -> None:
        self._account(actor).followers = count

    def rename(self, actor: str, handle: str) -> None:
        account = self._account(actor)
        del self.appview.accounts[account.handle]
        account.handle, self.appview.accounts[handle] = handle, account
        self._announce(account, "identity", {"handle": handle})

    def post(
        self,
        author: str,
        text: str,
        *,
        reply_to: str | None = None,
        quote_of: str | None = None,
        lang: str = "en",
        at: datetime | None = None,
        created_at: datetime | None = None,
        live: bool = True,
        rkey: str | None = None,
    ) -> str:
        """`at` is when the server saw the post, and `created_at` what its author claims."""
        at = at or self.now
        created_at = created_at or at
        record = {"$type": POST, "createdAt": stamp(created_at), "langs": [lang]}
        record |= self._rich(text)
        sort_at = datetime.fromisoformat(stamp(min(at, created_at)))
        post = Post(self._account(author), rkey or self._tid(at), record, at, sort_at)
        if reply_to:
            parent = post.parent = self.appview.posts[reply_to]
            root = parent.record["reply"]["root"] if parent.parent else parent.ref
            post.record["reply"] = {"root": root, "parent": parent.ref}
            parent.replies.append(post)
        if quote_of:
            post.quoted = self.appview.posts[quote_of]
            post.record["embed"] = {"$type": "app.bsky.embed.record", "record": post.quoted.ref}
        self.appview.posts[post.uri] = post
        post.author.posts.append(post)
        self._commit(post.author, "create", post.rkey, record, at, live)
        return post.uri

    def generate(self, count: int, text: str = "#owls", author: str = "owls.test") -> list[str]:
        """Posts of the hour that ended a minute ago, oldest first. Every fifth is a reply."""
        first, uris = self.now - timedelta(minutes=61), list[str]()
        for index in range(count):
            parent = uris[-1] if index % 5 == 4 else None
            at = first + timedelta(hours=1) * index / count
            uris.append(self.post(author, f"{text} {index}", reply_to=parent, at=at, live=False))
        return uris

    def repost(self, author: str, uri: str) -> None:
        account, post = self._account(author), self.appview.posts[uri]
        account.reposts.append((self.now, post))
        post.reposters.append(account)
        record = {"$type": "app.bsky.feed.repost", "createdAt": stamp(self.now)}
        self._commit(account, "create", self._tid(self.now), record | {"subject": post.ref})

    def edit(self, uri: str, text: str) -> None:
        post = self.appview.posts[uri]
        kept = {name: value for name, value in post.record.items() if name != "facets"}
        post.record = kept | self._rich(text)
        self._commit(post.author, "update", post.rkey, post.record)

    def delete(self, uri: str) -> None:
        post = self.appview.posts[uri]
        post.deleted = True
        self._commit(post.author, "delete", post.rkey, None)

    def _account(self, actor: str) -> Account:
        accounts = self.appview.accounts
        if actor not in accounts:
            did = "did:plc:" + base32(hashlib.sha256(f"{actor}{len(accounts)}".encode()).digest())
            accounts[actor] = accounts[did[:32]] = Account(did[:32], actor)
        return accounts[actor]

    def _rich(self, text: str) -> Json:
        facets = []
        for found in RICH_TEXT.finditer(text):
            word, start = found[0], len(text[: found.start()].encode())
            if word[0] == "@":
                feature = {"$type": _FACET + "mention", "did": self._account(word[1:]).did}
            elif word[0] == "#":
                feature = {"$type": _FACET + "tag", "tag": word[1:]}
            else:
                feature = {"$type": _FACET + "link", "uri": word}
            index = {"byteStart": start, "byteEnd": start + len(word.encode())}
            facets.append({"index": index, "features": [feature]})
        return {"text": text} | ({"facets": facets} if facets else {})

    def _tid(self, at: datetime) -> str:
        return tid((microseconds(at) << 10) + next(self._serial))

    def _commit(
        self,
        account: Account,
        operation: str,
        rkey: str,
        record: Json | None,
        at: datetime | None = None,
        live: bool = True,
    ) -> None:
        collection = record["$type"] if record else POST
        body: Json = {"rev": self._tid(self.now), "operation": operation, "collection": collection}
        body |= {"rkey": rkey} | ({"record": record, "cid": cid_of(record)} if record else {})
        self.jetstream.emit(account.did, "commit", body, at, live)

    def _announce(self, account: Account, kind: str, fields: Json) -> None:
        head = {"did": account.did, "seq": next(self._serial), "time": stamp(self.now)}
        self.jetstream.emit(account.did, kind, head | fields)
