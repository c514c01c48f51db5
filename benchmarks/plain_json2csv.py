"""The baseline for v1.1 WARCs: warcio, json and twarc's json2csv, as Social Feed Manager exports.

Usage: python plain_json2csv.py WARC CSV
"""

import csv
import json
import sys
from pathlib import Path

from twarc import json2csv
from warcio.archiveiterator import ArchiveIterator


def main(source: Path, target: Path) -> None:
    seen = set()
    with source.open("rb") as warc, target.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(json2csv.get_headings())
        for record in ArchiveIterator(warc):
            if record.rec_type != "response":
                continue
            for line in record.content_stream().read().splitlines():
                page = json.loads(line)
                for tweet in page["statuses"] if isinstance(page, dict) else page:
                    if tweet["id_str"] not in seen:
                        seen.add(tweet["id_str"])
                        table.writerow(json2csv.get_row(tweet, excel=True))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
