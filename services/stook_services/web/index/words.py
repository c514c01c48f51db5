"""Text and searches, as SQLite's full-text index needs them."""

import re

from stook_messages.errors import BadMessage

MAX_TERMS = 20
# Scripts without spaces, and emoji. Each character is a word, so that a phrase finds any run.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2600-\u27bf\u3040-\u30ff\u3400-\u9fff"
    "\uac00-\ud7af\uf900-\ufaff\U0001f000-\U0001faff\U00020000-\U0003ffff]"
)
_TERM = re.compile(r'(-?)(from:@?)?(?:"([^"]*)"?|(\S+))', re.IGNORECASE)
_QUOTES = str.maketrans("“”„\0", '""" ')


def spaced(text: str) -> str:
    return text if text.isascii() else _UNSPACED.sub(r" \g<0> ", text.replace("\ufe0f", ""))


def one_word(handle: str) -> str:
    """So that from:ann does not find ann.example.org."""
    return re.sub(r"\W", "_", handle)


def match_expression(search: str) -> str | None:
    """Words, "phrases", -words and from:handle. Nothing that is typed acts as an operator."""
    wanted: list[str] = []
    unwanted: list[str] = []
    for minus, author, phrase, word in _TERM.findall(search.translate(_QUOTES)):
        quoted = (one_word if author else spaced)(phrase or word).replace('"', " ")
        if re.search(r"[\w\u2600-\U0010ffff]", quoted):
            (unwanted if minus else wanted).append(f'{"author" if author else "text"}:"{quoted}"')
    if len(wanted) + len(unwanted) > MAX_TERMS:
        raise BadMessage(f"a search may have at most {MAX_TERMS} words or phrases")
    if search.strip() and not wanted:
        raise BadMessage("a search needs a word to look for")
    return " NOT ".join([f"({' AND '.join(wanted)})", *unwanted]) if wanted else None
