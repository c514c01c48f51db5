"""The baseline: websockets and json, the same matching by words, and a JSON Lines file.

Usage: plain_jetstream.py URL TRACK POSTS FILE
"""

import asyncio
import json
import os
import re
import ssl
import sys
import unicodedata
from pathlib import Path

from websockets.asyncio.client import connect

WORD = re.compile(r"\w+")


def text_of(record: dict) -> str:
    features = [one for facet in record.get("facets", ()) for one in facet["features"]]
    card = record.get("embed", {}).get("external", {})
    links = [one.get("uri", "") for one in (*features, card)]
    return unicodedata.normalize("NFKC", " ".join([record["text"], *links])).casefold()


async def main(url: str, track: str, wanted: int, path: Path) -> None:
    phrases: dict[str, list[set[str]]] = {}
    for phrase in track.split(","):
        phrases.setdefault(phrase.split()[0], []).append(set(phrase.split()))
    first_words = set(phrases)
    trusted = ssl.create_default_context(cafile=os.environ["STOOK_CA_BUNDLE"])
    with path.open("w") as file:
        async with connect(url, ssl=trusted, proxy=None, close_timeout=0) as stream:
            async for frame in stream:
                event = json.loads(frame)
                if not (record := (event.get("payload") or event["commit"]).get("record")):
                    continue
                words = set(WORD.findall(text_of(record)))
                if any(one <= words for word in words & first_words for one in phrases[word]):
                    file.write(f"{frame}\n")
                    if not (wanted := wanted - 1):
                        return


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2], int(sys.argv[3]), Path(sys.argv[4])))
