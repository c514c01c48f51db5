import csv
import io
import json

from stook_analysis.export import export_posts
from stook_archive.formats.x import first_id_at

MARCH_1 = 1_677_628_800_000  # 2023, in milliseconds
DAY = 86_400_000


def tweet(number, text="hello", *, at=MARCH_1, by=7, **fields):
    user = {"id_str": str(by), "screen_name": f"User{by}", "name": "Name"}
    return {"id_str": str(first_id_at(at) + number), "full_text": text, "user": user} | fields


def saved(folder, tweets, name="in.jsonl"):
    path = folder / name
    path.write_text("".join(json.dumps(each) + "\n" for each in tweets))
    return path


def exported(source, format, **options):
    export_posts(source, buffer := io.BytesIO(), format=format, **options)
    return buffer.getvalue()


def table(data, delimiter=","):
    text = io.StringIO(data.decode("utf-8-sig"), newline="")
    return list(csv.DictReader(text, delimiter=delimiter))
