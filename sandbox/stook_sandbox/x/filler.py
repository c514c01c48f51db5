"""Made-up posts in bulk, about as large and as varied as real ones."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from random import Random

from stook_sandbox.web import Json
from stook_sandbox.x import compose
from stook_sandbox.x.model import Post, User
from stook_sandbox.x.world import World

_WORDS = (
    "barley meadow harvest orchard lantern river morning evening quiet sudden golden narrow "
    "bridge village market weather thunder valley window garden letter journey autumn winter "
    "gather follow wander listen notice carry measure repair borrow promise remember wonder "
    "across beneath beyond before during toward almost always rarely perhaps already together "
    "granary thresher furrow hedgerow paddock millpond footpath haystack scarecrow windmill "
    "café mañana über naïve 🌾 🌙 the with from into over under near after while because"
)
_VOCABULARY = _WORDS.split()
_DIFFERENT_TEXTS = 997
_ACCOUNTS = 2000
_REPLY_SHARE = 0.2
_REPLY_REACH = 50  # a reply answers one of this many posts before it


def posts(
    world: World, ids: Sequence[int], text: str, author: str | None, *, replies: bool
) -> Iterator[Post]:
    """A post with `text` in it for each id. Store each before taking the next, for its replies."""
    random = Random(world.version)

    def someone() -> User:
        return world.user_for(f"sample_{random.randrange(_ACCOUNTS):04d}")

    def content(post_id: int, user: User, opening: str) -> Json:
        return _content(world, random, opening, someone(), compose.address_of(user, post_id))

    # Most posts share their content with others, which saves time and memory.
    shared = cycle(content(post_id, someone(), text) for post_id in ids[:_DIFFERENT_TEXTS])
    for index, post_id in enumerate(ids):
        user = world.user_for(author) if author else someone()
        if replies and index and random.random() < _REPLY_SHARE:
            parent = world.posts[str(ids[random.randrange(max(0, index - _REPLY_REACH), index)])]
            reply = content(post_id, user, f"@{parent.author.username} {text}")
            yield compose.assemble(world, post_id, user, reply, {"replied_to": str(parent.id)})
        else:
            yield compose.assemble(world, post_id, user, next(shared), {})


def _content(world: World, random: Random, opening: str, friend: User, address: str) -> Json:
    words = " ".join(random.choices(_VOCABULARY, k=random.randint(12, 22)))
    topic, number = random.choice(_VOCABULARY[:58]), random.getrandbits(48)
    link = f"https://news.example/{topic}/{number:x}"
    media = [f"https://pbs.twimg.com/media/{number:X}.jpg"] if number % 4 == 0 else []
    text = f"{opening} {words} @{friend.username} #{topic} {link}"
    fields = compose.write(world, text, address, media)
    for url in fields.get("entities", {}).get("urls", ()):
        if url["expanded_url"] == link:
            url.update(_preview(random, link, number))
    fields["context_annotations"] = random.choices(_TOPICS, k=random.randint(1, 4))
    fields["public_metrics"] = {
        f"{name}_count": int(random.expovariate(1 / mean)) for name, mean in _MEAN_COUNTS.items()
    }
    return fields


def _preview(random: Random, link: str, number: int) -> Json:
    image = f"https://pbs.twimg.com/news_img/{number}/{random.getrandbits(32):x}?format=jpg"
    return {
        "status": 200,
        "unwound_url": link,
        "title": " ".join(random.choices(_VOCABULARY, k=8)).capitalize(),
        "description": " ".join(random.choices(_VOCABULARY, k=20)).capitalize(),
        "images": [
            {"url": f"{image}&name=orig", "width": 1200, "height": 630},
            {"url": f"{image}&name=150x150", "width": 150, "height": 150},
        ],
    }


_MEAN_COUNTS = {"retweet": 4, "reply": 2, "like": 20, "quote": 1, "bookmark": 1, "impression": 900}
_TOPICS = [
    {
        "domain": {
            "id": str(60 + number % 9),
            "name": f"Interests in {_VOCABULARY[number % 9]}",
            "description": f"Subjects that people who like {_VOCABULARY[number % 9]} talk about",
        },
        "entity": {"id": str(847_000_000_000_000_000 + number * 7_919_003_117), "name": word},
    }
    for number, word in enumerate(_VOCABULARY)
]
