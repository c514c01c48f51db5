"""particle's Python interface."""

import os
import warnings
from collections.abc import Iterable
from typing import Any

from stook_analysis.links.stories import Stories
from stook_archive.settings import Settings
from stook_messages.errors import StookError
from stook_messages.harvest import HarvestStatus
from stook_services.links.api import ApiServer, story_answer
from stook_services.links.config import ConfigSource, load_config
from stook_services.links.section import ParticleConfigException

__all__ = ["Particle", "ParticleConfigException"]

Tasks = str | Iterable[str] | None


class Particle:
    """Tracks links by a config: a YAML or JSON file, or a dict. Creating it only checks that."""

    def __init__(self, config: ConfigSource | None = None, tasks: Tasks = None) -> None:
        default = os.environ.get("PARTICLE_CONFIG_PATH", "particle.yml")
        self._config = load_config(default if config is None else config)
        self._tasks = tasks

    def run(
        self, tasks: Tasks = None, num_threads: int = 4, max_queue: int | None = None
    ) -> list[HarvestStatus]:
        """Poll each source once. If some fail, the rest are stored and StookError is raised.

        `max_queue` is accepted, and ignored.
        """
        from stook_harvesters.control import Control
        from stook_services.links.tracking import failures, run_pass

        if isinstance(tasks, int):  # particle's last version took `num_threads` first
            tasks, num_threads = None, tasks
        starts = self._config.chosen(tasks or self._tasks)
        statuses = run_pass(Settings.load(), starts, Control(), threads=num_threads)
        for status in statuses:
            for notice in status.warnings:
                warnings.warn(f"{status.id}: {notice.message}", stacklevel=2)
        if failed := failures(statuses):
            raise StookError("; ".join(failed))
        return statuses

    def timeline(self, url: str, **parameters: object) -> Any:
        """What `GET /?url=URL` answers, with the same parameters."""
        query = {name: str(value) for name, value in parameters.items()} | {"url": url}
        with Stories(Settings.load(), self._config.collection) as stories:
            return story_answer(stories, query, self._config.sources)

    def api(self, host: str = "127.0.0.1", port: int = 3030, debug: bool = False) -> None:
        """Serve the web API until interrupted."""
        with ApiServer(Settings.load(), self._config, host, port, debug) as server:
            server.serve_forever()
