"""Parses a search query or a stream rule into a test of posts."""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple

from stook_sandbox.x import operators
from stook_sandbox.x.model import tokens
from stook_sandbox.x.operators import Test
from stook_sandbox.x.world import World

Dialect = Literal["search", "stream", "legacy"]

_OPERATORS = {"search": operators.SEARCH, "stream": operators.STREAM, "legacy": operators.LEGACY}
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_TOKEN = re.compile(rf'[()]|-(?=\S)|\w+:(?:{_QUOTED}|\[[^\]]*\])|{_QUOTED}|[^\s()"]+|"')
_DEEPEST = 50


class BadQuery(ValueError):
    """X refuses this query, for the reason given."""


class _Clause(NamedTuple):
    test: Test
    standalone: bool  # it could be a query by itself
    positive: bool  # it has a standalone term that is not negated


def parse(world: World, text: str, dialect: Dialect, longest: int) -> Test:
    if len(text) > longest:
        raise BadQuery(f"Rule length exceeds the maximum of {longest}")
    parser = _Parser(world, _TOKEN.findall(text), dialect)
    clause = parser.group(depth=0, negated=False)
    if parser.rest:
        raise BadQuery("extraneous input ')'")
    if dialect != "legacy" and not clause.standalone:
        raise BadQuery("is:, has:, lang: and sample: cannot be used as standalone operators")
    if dialect != "legacy" and not clause.positive:
        raise BadQuery("Rules must contain a non-negation term")
    return clause.test


class _Parser:
    def __init__(self, world: World, words: list[str], dialect: Dialect) -> None:
        self.rest = words[::-1]
        self._world = world
        self._dialect = dialect

    def group(self, depth: int, *, negated: bool) -> _Clause:
        def term() -> _Clause:
            return self._term(depth, negated=negated)

        # `a b OR c` is `(a b) OR c` in v2, and `a (b OR c)` in v1.1.
        if self._dialect == "legacy":
            return self._all(lambda: self._any(term))
        return self._any(lambda: self._all(term))

    def _take(self, token: str) -> bool:
        if found := self.rest[-1:] == [token]:
            self.rest.pop()
        return found

    def _any(self, part: Callable[[], _Clause]) -> _Clause:
        parts = [part()]
        while self._take("OR"):
            parts.append(part())
        if len(parts) == 1:
            return parts[0]
        tests, standalone, positive = zip(*parts, strict=True)
        return _Clause(lambda post: any(t(post) for t in tests), all(standalone), any(positive))

    def _all(self, part: Callable[[], _Clause]) -> _Clause:
        parts = [part()]
        while self.rest and self.rest[-1] not in (")", "OR"):
            parts.append(part())
        if len(parts) == 1:
            return parts[0]
        tests, standalone, positive = zip(*parts, strict=True)
        return _Clause(lambda post: all(t(post) for t in tests), any(standalone), any(positive))

    def _term(self, depth: int, *, negated: bool) -> _Clause:
        if depth > _DEEPEST:
            raise BadQuery("The query is nested too deeply")
        if self._take("-"):
            inner = self._term(depth + 1, negated=not negated)
            return inner._replace(test=lambda post: not inner.test(post))
        if self._take("("):
            inner = self.group(depth + 1, negated=negated)
            if not self._take(")"):
                raise BadQuery("missing ')' at '<EOF>'")
            return inner
        token = self.rest.pop() if self.rest else "<EOF>"
        if token in ("<EOF>", ")", "OR", '"'):
            raise BadQuery(f"no viable alternative at input '{token}'")
        name, colon, value = token.partition(":")
        if colon and name in _OPERATORS[self._dialect]:
            standalone = name not in operators.NOT_STANDALONE
            return _Clause(self._operator(name, value), standalone, standalone and not negated)
        return _Clause(self._keyword(token, negated=negated), True, not negated)

    def _operator(self, name: str, value: str) -> Test:
        try:
            if not value:
                raise ValueError("it is empty")
            return _OPERATORS[self._dialect][name](self._world, value.strip('"'))
        except ValueError as error:
            raise BadQuery(f"Invalid value '{value}' for operator '{name}': {error}") from error

    def _keyword(self, token: str, *, negated: bool) -> Test:
        quoted = token.startswith('"')
        if self._dialect != "legacy":
            if not quoted and ":" in token:
                raise BadQuery(f"Reference to invalid operator '{token.partition(':')[0]}'")
            if token.lower() in ("and", "or"):
                raise BadQuery(f"Ambiguous use of {token.lower()} as a keyword")
            if tokens(token).isspace():
                raise BadQuery(f"no viable alternative at input '{token}'")
        elif token == "AND":
            return lambda post: True
        test = operators.phrase(token) if quoted else operators.word(token)
        if self._dialect == "search" and not negated and not token.startswith("@"):
            # v2 search does not find retweets by their words.
            return lambda post: test(post) and not post.reference("retweeted")
        return test
