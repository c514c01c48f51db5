"""Asking a running console."""

import http.client
import json
import time
from typing import Any

_INDEXING_SECONDS = 3600


class Served:
    def __init__(self, port: int) -> None:
        self.port = port

    def get(self, path: str, body: bytes | None = None) -> bytes:
        """With a body it is a POST."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        connection.request("POST" if body else "GET", path, body)
        answer = connection.getresponse()
        content = answer.read()
        connection.close()
        if answer.status not in (200, 202):
            raise RuntimeError(f"{path}: {answer.status} {content[:200]!r}")
        return content

    def api(self, path: str) -> Any:
        return json.loads(self.get(f"/api{path}"))

    def wait_for_index(self) -> None:
        deadline = time.monotonic() + _INDEXING_SECONDS
        while not self._is_indexed():
            if time.monotonic() > deadline:
                raise RuntimeError("the console's index did not catch up")
            time.sleep(0.2)

    def _is_indexed(self) -> bool:
        try:
            collections = self.api("/collections")
        except ConnectionRefusedError:
            return False
        for problem in filter(None, (each["index"]["problem"] for each in collections)):
            raise RuntimeError(problem)
        # Response times are the indexer's last step.
        return all(
            each["index"]["is_current"]
            and self.api(f"/collections/{each['slug']}/brands")["is_current"]
            for each in collections
        )
