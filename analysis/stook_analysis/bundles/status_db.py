"""The `status.db` that SMET left in a bundle. Only `purge` writes to it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

from stook_analysis.bundles.config import slug_of, tidy_term
from stook_messages.errors import StookError

_SEARCHES = """
    FROM search JOIN run ON run.id = run_id JOIN search_term ON search_term.id = search_term_id
    WHERE run.race_id = :race
"""


class StatusDb:
    """Answers with nothing if there is no database."""

    def __init__(self, root: Path) -> None:
        self._path = root / "status.db"

    def since_ids(self, slug: str, until: date | None) -> dict[str, int]:
        """By term. An interrupted run is left out, since it may lack its older pages."""
        query = f"""
            SELECT term, max(CAST(max_id AS INTEGER)) {_SEARCHES} AND run."end" IS NOT NULL
            AND (:until IS NULL OR latest < :until) GROUP BY term
        """
        rows = self._rows(query, slug, until=until and until.isoformat())
        return {tidy_term(term): since_id for term, since_id in rows if since_id}

    def last_searched(self, slug: str) -> dict[str, datetime]:
        rows = self._rows(f"SELECT term, max(date) {_SEARCHES} GROUP BY term", slug)
        with self._explaining():
            return {
                tidy_term(term): datetime.fromisoformat(time).replace(tzinfo=UTC)
                for term, time in rows
                if time
            }

    def owners(self, slug: str) -> list[tuple[str, str]]:
        """Each term with its candidate's name, including those that have left the config."""
        query = """
            SELECT term, name FROM search_term JOIN candidate ON candidate.id = candidate_id
            WHERE race_id = :race
        """
        return [(tidy_term(term), name) for term, name in self._rows(query, slug)]

    def runs(self, slug: str) -> dict[str, int]:
        """Row ids by run name."""
        query = "SELECT results_folder, id FROM run WHERE race_id = :race"
        return {Path(folder).name: row for folder, row in self._rows(query, slug) if folder}

    def forget_run(self, row: int) -> None:
        with self._opened() as database, database:
            database.execute("DELETE FROM search WHERE run_id = ?", (row,))
            database.execute("DELETE FROM run WHERE id = ?", (row,))

    def _rows(self, query: str, slug: str, **values: Any) -> list[Any]:
        if not (self._path.is_file() and self._path.stat().st_size):
            return []
        with self._opened() as database:
            races = database.execute("SELECT id, slug FROM race").fetchall()
            ids = [row for row, its_slug in races if slug_of(its_slug or "") == slug]
            return [row for race in ids for row in database.execute(query, values | {"race": race})]

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        with self._explaining(), closing(sqlite3.connect(self._path)) as database:
            yield database

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, ValueError, TypeError) as error:
            raise StookError(f"{self._path}: {error}; restore it, or move it away") from None
