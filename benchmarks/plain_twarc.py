"""Baseline: stock twarc, writing pages or stream lines to a file, with no proxy and no WARC."""

import json
import os
import sys
from itertools import islice

from requests.adapters import HTTPAdapter
from twarc import Twarc2


class ToSandbox(HTTPAdapter):
    def send(self, request, **options):
        request.url = request.url.replace("https://api.twitter.com", os.environ["STOOK_X_URL"])
        return super().send(request, **options | {"verify": os.environ["STOOK_CA_BUNDLE"]})


class SandboxTwarc(Twarc2):
    def connect(self):
        super().connect()
        self.client.mount("https://", ToSandbox())


def main() -> None:
    work, query, count, target = sys.argv[1:]
    twarc = SandboxTwarc(bearer_token=os.environ["TWITTER_BEARER_TOKEN"])
    if work == "stream":
        added = twarc.add_stream_rules([{"value": query}])
        items = islice(twarc.stream(), int(count))
    else:
        items = twarc.search_recent(query, max_results=100)
    with open(target, "w") as file:  # noqa: PTH123
        for item in items:
            file.write(json.dumps(item) + "\n")
    if work == "stream":
        twarc.delete_stream_rule_ids([rule["id"] for rule in added["data"]])


if __name__ == "__main__":
    main()
