import csv
import io
import json
from datetime import UTC, datetime, timedelta

from stook_archive.formats.x import first_id_at

START = datetime(2024, 3, 4, tzinfo=UTC)  # a Monday
POSTS = '''\
,t_date,t_hashtags,t_id,t_retweets,t_text,w_link,w_tags_section,w_tags_topic,w_title
0,2024-03-04 09:00:00,"Owls,Night",1001,3,Owls are back,http://n.test/1,"""Birds""","""Birds"",""Life, wild""",Owls return
1,2024-03-12 09:00:00,owls,1002,2,=More owls,http://n.test/2,"""News""","""Café-life""",Owls nest
2,2024-03-20 09:00:00,,1003,1,Rates rise,http://n.test/3,"""News""","""Money""",Bank rates
'''  # noqa: E501
SCORES = """\
,follower,influencer,mention,score,t_id
0,100000,Giant,1,100000,1001
1,20,daily,30,600,1001
2,20,daily,30,600,1002
3,20,daily,30,600,1003
4,1000,edge,2,2000,1001
5,1001,ada,3,3003,1001
6,1002,ada,3,3006,1002
"""


def table(data):
    return list(csv.DictReader(io.StringIO(data.decode(), newline="")))


def matrix(data):
    """Each person's cells that are not zero."""
    return {
        row.pop(""): {name: float(cell) for name, cell in row.items() if cell != "0.0"}
        for row in table(data)
    }


def scores(data):
    return {row["influencer"]: int(row["score"]) for row in table(data)}


def names(stook, *options):
    return [fan["screen_name"] for fan in stook.lines("fans", "recommend", "--json", *options)]


def configure(stook, text):
    (stook.folder / "fans.yml").write_text(text)


def tweet(author, hours, text="", *, followers=0, tags=(), of=None):
    """A v1.1 post. An author's id is the sum of the name's letters."""
    user_id = sum(author.encode())
    time_ms = int((START + timedelta(hours=hours)).timestamp() * 1000)
    post = {
        "id_str": str(first_id_at(time_ms) + user_id),
        "text": f"RT @{of['user']['screen_name']}: {of['text']}" if of else text,
        "user": {"id_str": str(user_id), "screen_name": author, "followers_count": followers},
        "entities": {"hashtags": [{"text": tag} for tag in tags]},
    }
    return post | ({"retweeted_status": of} if of else {})


def archive(stook, posts, collection="owls"):
    lines = "\n".join(map(json.dumps, posts))
    stook("import", "-", "--collection", collection, input=lines)
