"""What ledgers say to a study: whose timelines were read, who has gone, and what is withheld."""

from collections.abc import Iterable

from stook_analysis.fans.facts import FETCHED, GONE, PROTECTED, Facts
from stook_archive.collection import Collection, Run
from stook_archive.post import User
from stook_archive.withheld import Withheld

PEOPLE_HARVEST, REPOSTERS_HARVEST = "fans-people", "fans-reposters"
_REFUSALS = {"not_found": GONE, "suspended": GONE, "unauthorized": PROTECTED}


def read_outcomes(facts: Facts, collections: Iterable[Collection]) -> None:
    runs = (run for collection in collections for run in collection.runs.values())
    facts.states = {}
    for run in sorted(runs, key=lambda run: run.started):
        if run.start.id == REPOSTERS_HARVEST:
            refused = (warning.seed_id for warning in run.progress.warnings if warning.seed_id)
            for key in (*_finished(run), *refused):
                facts.listed[key] = max(_time_ms(run), facts.listed.get(key, 0))
        elif "user_timeline" in run.start.type:
            _read_timelines(facts, run)


def _read_timelines(facts: Facts, run: Run) -> None:
    is_ours = run.start.id == PEOPLE_HARVEST
    keys = {
        str(seed.id): str(seed.id if is_ours else seed.uid or f"@{seed.token}".lower())
        for seed in run.start.seeds
    } | ({} if is_ours else run.progress.uids)
    for key in filter(None, map(keys.get, _finished(run))):
        if is_ours:
            facts.states[key], facts.asked[key] = FETCHED, _time_ms(run)
        elif facts.states.get(key) != FETCHED:
            facts.states.pop(key, None)  # it is back
    for warning in run.progress.warnings:
        state = _REFUSALS.get(warning.code.removeprefix("uid_").removeprefix("token_"))
        if state and warning.seed_id in keys:
            key = keys[warning.seed_id]
            facts.states[key], facts.asked[key] = state, _time_ms(run)


def _time_ms(run: Run) -> int:
    return round(run.started.timestamp() * 1000)


def _finished(run: Run) -> list[str]:
    return [cursor.seed for cursor in run.progress.cursors.values() if cursor.sweep is None]


def drop_withheld(facts: Facts, withheld: Withheld) -> None:
    """Someone who is named by id goes from the CSV files' rows too, and the other way round."""
    if not withheld:
        return
    for key, person in list(facts.people.items()) if withheld.accounts else ():
        if withheld.has_account(User(person.handle, key)):
            facts.people.pop(key, None)
            facts.people.pop(f"@{(person.handle or '').lower()}", None)
    for story in list(facts.stories.values()):
        if any(map(withheld.has_id, (story.id, *story.aliases))):
            del facts.stories[story.id]
