"""Every story, newest first and searchable, as the store had them at one moment."""

import sqlite3

from stook_analysis.links.stories import Stories, Story, search_words
from stook_services.web.index.database import fact, note

CAN_SEARCH = sqlite3.sqlite_version_info >= (3, 34)  # which brought the trigram tokenizer
_SHORTEST_INDEXED = 3
# Not in the schema, which has to work without that tokenizer.
_TABLE = """
CREATE VIRTUAL TABLE stories USING fts5(text, url UNINDEXED, slug UNINDEXED, time UNINDEXED,
    source UNINDEXED, title UNINDEXED, columnsize=0, tokenize='trigram case_sensitive 1')
"""


def has_current(db: sqlite3.Connection, stories: Stories) -> bool:
    return bool(fact(db, "stories", None) == stories.state)


def keep_stories(db: sqlite3.Connection, stories: Stories) -> None:
    state = stories.state  # first, so that the stories are at least as new
    rows = ((story.searched_text, *story[:-1]) for story in stories.newest_first())
    with db:
        note(db, stories=state)
        db.execute("DROP TABLE IF EXISTS stories")
        db.execute(_TABLE)
        db.executemany("INSERT INTO stories VALUES (?, ?, ?, ?, ?, ?)", rows)


def kept_stories(db: sqlite3.Connection, text: str, limit: int) -> list[Story]:
    """What `Stories.search` finds, without their links."""
    words = search_words(text)
    indexed = [word for word in words if len(word) >= _SHORTEST_INDEXED]
    expression = " ".join('"' + word.replace('"', '""') + '"' for word in indexed)
    tests = ["instr(text, ?)"] * len(words) + ["text MATCH ?" if indexed else "? = ''"]
    query = f"SELECT url, slug, time, source, title FROM stories WHERE {' AND '.join(tests)}"
    rows = db.execute(f"{query} ORDER BY rowid LIMIT ?", (*words, expression, limit))
    return [Story._make((*row, ())) for row in rows]
