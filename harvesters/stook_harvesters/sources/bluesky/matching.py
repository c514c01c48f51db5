"""A filter's `track`, `follow` and `language`, applied here because Jetstream has none."""

import re
import unicodedata
from collections.abc import Collection

from ahocorasick_rs import BytesAhoCorasick, Implementation
from msgspec import Struct

from stook_messages.errors import BadMessage

MAX_TRACK_CHARACTERS = 500_000
_DENSE_UP_TO_CHARACTERS = 50_000  # the fastest automaton takes the most memory
# Thai, Lao, Myanmar, Khmer, Japanese and Chinese put no spaces between words, nor Korean
# before its endings.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af\U00020000-\U0003ffff]"
)


class _Link(Struct, gc=False):
    uri: str = ""


class _Reply(Struct, gc=False):
    parent: _Link | None = None


class _Feature(Struct, gc=False):
    uri: str = ""


class _Facet(Struct, gc=False):
    features: tuple[_Feature, ...] = ()


class _Embed(Struct, gc=False):
    external: _Link | None = None
    media: "_Embed | None" = None


class Words(Struct, gc=False):
    """What any record can be matched on, whatever else it holds."""

    text: object = None
    langs: object = None


class Record(Struct, gc=False):
    text: str = ""
    langs: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    facets: tuple[_Facet, ...] = ()
    embed: _Embed | None = None
    reply: _Reply | None = None


class Terms:
    """Commas separate alternatives; the words of one must all occur, whole, in any order."""

    def __init__(self, track: str) -> None:
        if len(track) > MAX_TRACK_CHARACTERS:
            raise BadMessage(f"`track` is longer than {MAX_TRACK_CHARACTERS:,} characters")
        phrases = [frozenset(part.split()) for part in re.split("[,\n]", _folded(track))]
        self._words = sorted({word for phrase in phrases for word in phrase})
        self._phrases: dict[str, list[frozenset[str]]] = {}  # by their longest word
        for phrase in filter(None, phrases):
            self._phrases.setdefault(max(phrase, key=len), []).append(phrase)
        self._edges = [(_is_letter(word[0]), _is_letter(word[-1])) for word in self._words]
        dense = Implementation.DFA if len(track) <= _DENSE_UP_TO_CHARACTERS else None
        encoded = [word.encode() for word in self._words]
        self._find = BytesAhoCorasick(encoded, implementation=dense).find_matches_as_indexes

    def __bool__(self) -> bool:
        return bool(self._words)

    def occur_in(self, text: str) -> bool:
        data = (text.lower() if text.isascii() else _folded(text)).encode()
        if not (hits := self._find(data, True)):
            return False
        found = set()
        for index, start, end in hits:
            left, right = self._edges[index]
            # A character takes up to four bytes.
            if left and _is_letter(data[max(0, start - 4) : start].decode(errors="ignore")[-1:]):
                continue
            if not (right and _is_letter(data[end : end + 4].decode(errors="ignore")[:1])):
                found.add(self._words[index])
        return any(phrase <= found for word in found for phrase in self._phrases.get(word, ()))


class Filter:
    def __init__(self, track: str, follow: Collection[str], languages: Collection[str]) -> None:
        self.follow = frozenset(follow)
        terms = Terms(track)
        self._occur_in = terms.occur_in if terms else None
        self._languages = {language.lower() for language in languages}
        self.takes_all = not (terms or self.follow or self._languages)

    def matches(self, did: str, record: Record) -> bool:
        if self._languages and not any(map(self._speaks, record.langs)):
            return False
        if self.follow:
            parent = record.reply and record.reply.parent
            if did in self.follow or (parent and parent.uri[5:].partition("/")[0] in self.follow):
                return True
        if not self._occur_in:
            return not self.follow
        text = record.text
        for facet in record.facets:
            for feature in facet.features:
                text = f"{text}\n{feature.uri}"  # the text shows only a link's beginning
        if record.embed and (card := (record.embed.media or record.embed).external):
            text = f"{text}\n{card.uri}"
        return self._occur_in(" #".join([text, *record.tags]) if record.tags else text)

    def _speaks(self, language: str) -> bool:
        language = language.lower()
        return language in self._languages or language.partition("-")[0] in self._languages


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _is_letter(character: str) -> bool:
    """Whether it is part of a word, in a script that has spaces between words."""
    if character < "\x80":
        return character.isalnum() or character == "_"
    is_vowel_sign = character < "\u2000" and unicodedata.category(character)[0] == "M"
    return (character.isalnum() or is_vowel_sign) and not _UNSPACED.match(character)
