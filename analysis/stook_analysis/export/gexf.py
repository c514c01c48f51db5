"""The network of who replies to and reposts whom, as GEXF for Gephi."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from typing import BinaryIO

import msgspec

from stook_analysis.export.layout import AddRows, Layout, Table
from stook_analysis.export.scratch import scratch_database
from stook_archive.post import User
from stook_archive.reading import Content

_HEAD = """<?xml version="1.0" encoding="UTF-8"?>
<gexf xmlns="http://www.gexf.net/1.2draft" version="1.2">
<graph mode="static" defaultedgetype="directed">
<attributes class="node"><attribute id="posts" title="posts" type="long"/></attributes>
<attributes class="edge"><attribute id="replies" title="replies" type="long"/>\
<attribute id="reposts" title="reposts" type="long"/></attributes>
<nodes>
"""
_NOT_XML = re.compile(r"[\x00-\x1f\ufffe\uffff]")

# An account that is named only by its handle is @handle, until another post gives its id.
_RESOLVE = """
CREATE TABLE known (alias TEXT PRIMARY KEY, id TEXT) WITHOUT ROWID;
INSERT OR IGNORE INTO known SELECT '@' || handle, id FROM account
    WHERE handle IS NOT NULL AND id NOT LIKE '@%';
"""
_NODES = """
SELECT coalesce(known.id, account.id) AS node, max(handle), sum(posts)
FROM account LEFT JOIN known ON alias = account.id GROUP BY node
"""
_EDGES = """
SELECT coalesce(s.id, source) AS a, coalesce(t.id, target) AS b, sum(is_reply), count(*)
FROM link LEFT JOIN known s ON s.alias = source LEFT JOIN known t ON t.alias = target GROUP BY a, b
"""
_COUNT = """
INSERT INTO account VALUES (?, ?, ?) ON CONFLICT (id)
DO UPDATE SET posts = posts + excluded.posts, handle = coalesce(handle, excluded.handle)
"""

_Node = tuple[str | None, str | None]  # id and handle
_Link = tuple[_Node, _Node, bool]
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Link).decode


def _node(user: User | None) -> _Node:
    if user is None:
        return None, None
    return user.user_id or (user.screen_name and f"@{user.screen_name}"), user.screen_name


def _rows(contents: list[Content], table: Table) -> list[bytes]:
    return [_encode(_link(content)) for content in contents]


def _link(content: Content) -> _Link:
    post = content.post
    other = post.parent_author if post.parent_id else content.reposted_author
    return _node(post.author), _node(other), bool(post.parent_id)


def _add(database: sqlite3.Connection, rows: list[bytes]) -> None:
    posts: dict[_Node, int] = {}
    links = []
    for author, other, is_reply in map(_decode, rows):
        if author[0]:
            posts[author] = posts.get(author, 0) + 1
            if other[0]:
                posts.setdefault(other, 0)
                links.append((author[0], other[0], int(is_reply)))
    database.executemany(_COUNT, [(*node, count) for node, count in posts.items()])
    database.executemany("INSERT INTO link VALUES (?, ?, ?)", links)


@contextmanager
def _open(file: BinaryIO, table: Table) -> Iterator[AddRows]:
    with scratch_database() as database:
        database.execute("CREATE TABLE account (id TEXT PRIMARY KEY, handle, posts) WITHOUT ROWID")
        database.execute("CREATE TABLE link (source TEXT, target TEXT, is_reply)")
        yield lambda rows: _add(database, rows)
        database.executescript(_RESOLVE)
        file.writelines(map(str.encode, _lines(database)))


def _lines(database: sqlite3.Connection) -> Iterator[str]:
    yield _HEAD
    for node, handle, posts in database.execute(_NODES):
        yield (
            f'<node id="{_quoted(node)}" label="{_quoted(handle or node)}"><attvalues>'
            f'<attvalue for="posts" value="{posts}"/></attvalues></node>\n'
        )
    yield "</nodes>\n<edges>\n"
    for number, (source, target, replies, weight) in enumerate(database.execute(_EDGES)):
        yield (
            f'<edge id="{number}" source="{_quoted(source)}" target="{_quoted(target)}" '
            f'weight="{weight}"><attvalues><attvalue for="replies" value="{replies}"/>'
            f'<attvalue for="reposts" value="{weight - replies}"/></attvalues></edge>\n'
        )
    yield "</edges>\n</graph>\n</gexf>\n"


def _quoted(text: str) -> str:
    return text if text.isalnum() else _NOT_XML.sub("\ufffd", escape(text))


GEXF = Layout(_rows, _open)
