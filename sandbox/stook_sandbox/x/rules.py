"""The filtered stream's rules, which every connection of the project shares."""

from collections.abc import Callable
from typing import NamedTuple

from stook_sandbox.web import Json
from stook_sandbox.x import errors, query
from stook_sandbox.x.model import Post
from stook_sandbox.x.operators import Test
from stook_sandbox.x.world import World

_LONGEST = 1024


class Rule(NamedTuple):
    value: str
    tag: str | None = None

    def shown(self, rule_id: str) -> Json:
        return {"id": rule_id, "value": self.value} | ({"tag": self.tag} if self.tag else {})


class Rules:
    def __init__(self, world: World, new_id: Callable[[], str]) -> None:
        self._world = world
        self._new_id = new_id
        self._rules: dict[str, tuple[Rule, Test]] = {}

    def listed(self) -> list[Json]:
        return [rule.shown(rule_id) for rule_id, (rule, _) in self._rules.items()]

    def matching(self, post: Post) -> list[Json]:
        return [
            {"id": rule_id, "tag": rule.tag or ""}
            for rule_id, (rule, test) in self._rules.items()
            if test(post)
        ]

    def add(self, wanted: list[Rule], cap: int, *, dry_run: bool) -> Json:
        """A duplicate is only skipped. An invalid rule, or passing the cap, stops them all."""
        taken = {rule.value: rule_id for rule_id, (rule, _) in self._rules.items()}
        new: dict[str, tuple[Rule, Test]] = {}
        duplicates, refusals = [], []
        for rule in wanted:
            if rule.value in taken:
                duplicates.append(_duplicate(rule, taken[rule.value]))
                continue
            try:
                test = query.parse(self._world, rule.value, "stream", _LONGEST)
            except query.BadQuery as error:
                refusals.append(_invalid(rule, str(error)))
                continue
            taken[rule.value] = self._new_id()
            new[taken[rule.value]] = rule, test
        valid = len(new)
        if len(self._rules) + valid > cap:
            detail = f"The project may have at most {cap} rules."
            refusals.append(errors.problem("rule-cap", "RulesCapExceeded", detail))
        if refusals:
            new = {}
        if not dry_run:
            self._rules |= new
        summary = {"created": len(new), "not_created": len(wanted) - len(new)}
        summary |= {"valid": valid, "invalid": len(wanted) - valid}
        data = [rule.shown(rule_id) for rule_id, (rule, _) in new.items()]
        return _reply(summary, data=data, errors=duplicates + refusals)

    def delete(self, ids: list[str], values: list[str], *, dry_run: bool) -> Json:
        by_value = {rule.value: rule_id for rule_id, (rule, _) in self._rules.items()}
        asked = dict.fromkeys([*ids, *(by_value.get(value, value) for value in values)])
        missing = [rule_id for rule_id in asked if rule_id not in self._rules]
        if not dry_run:
            self._rules = {key: rule for key, rule in self._rules.items() if key not in asked}
        summary = {"deleted": len(asked) - len(missing), "not_deleted": len(missing)}
        problems = [
            errors.problem("invalid-request", "Invalid Request", "Rule does not exist", value=each)
            for each in missing
        ]
        return _reply(summary, errors=problems)


def _reply(summary: Json, **parts: list[Json]) -> Json:
    return {name: part for name, part in parts.items() if part} | {"meta": {"summary": summary}}


def _duplicate(rule: Rule, rule_id: str) -> Json:
    detail = "A rule with this value exists."
    return errors.problem("duplicate-rules", "DuplicateRule", detail, value=rule.value, id=rule_id)


def _invalid(rule: Rule, reason: str) -> Json:
    return errors.problem(
        "invalid-rules", "UnprocessableEntity", reason, value=rule.value, details=[reason]
    )
