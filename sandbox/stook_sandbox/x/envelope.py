"""Builds a v2 answer: the fields asked for, their `includes`, and what could not be found."""

from stook_sandbox.web import Json
from stook_sandbox.x import errors
from stook_sandbox.x.model import Post, User
from stook_sandbox.x.shape import Shape, Vocabulary
from stook_sandbox.x.world import World

_POST_VOCABULARY = {
    "tweets": "posts",
    "referenced_tweets": "referenced_posts",
    "note_tweet": "note_post",
    "edit_history_tweet_ids": "edit_history_post_ids",
    "retweet_count": "repost_count",
    "tweet_count": "post_count",
    "pinned_tweet_id": "pinned_post_id",
    "most_recent_tweet_id": "most_recent_post_id",
}


class Envelope:
    def __init__(self, world: World, shape: Shape, vocabulary: Vocabulary) -> None:
        self.data: list[Json] = []
        self.errors: list[Json] = []
        self._world = world
        self._shape = shape
        self._vocabulary = vocabulary
        self._includes: dict[str, dict[str, Json]] = {}

    def add_post(self, post: Post) -> None:
        self.data.append(self._post(post))
        for name in sorted(self._shape.expansions):
            self._expand(post, name)

    def add_user(self, user: User) -> None:
        self.data.append(self._pick(user.fields, self._shape.user))
        for name in sorted(self._shape.expansions & user.fields.keys()):
            self._include_post(user.fields[name], name)

    def find_post(self, post_id: str, parameter: str, section: str = "data") -> Post | None:
        """The post, or None after noting why it cannot be had."""
        if post := self._world.visible(post_id):
            return post
        if post_id in self._world.posts:
            self._note(errors.not_authorized("tweet", parameter, post_id, section))
        else:
            self._note(errors.not_found("tweet", parameter, post_id))
        return None

    def check_user(self, user: User | None, parameter: str, value: str) -> User | None:
        """The user, or None after noting why it cannot be had."""
        if user and user.state != "suspended":
            return user
        self._note(
            errors.suspended(parameter, value)
            if user
            else errors.not_found("user", parameter, value)
        )
        return None

    def body(self) -> Json:
        includes = {kind: list(found.values()) for kind, found in self._includes.items()}
        parts = {"data": self.data, "includes": self._spell(includes), "errors": self.errors}
        return {name: part for name, part in parts.items() if part}

    def _expand(self, post: Post, name: str) -> None:
        fields, world = post.fields, self._world
        match name:
            case "author_id" | "in_reply_to_user_id" if name in fields:
                self._include_user(world.users.get(fields[name]), name, fields[name])
            case "entities.mentions.username":
                self._include_mentions(fields, name)
            case "entities.note.mentions.username":
                self._include_mentions(fields.get("note_tweet", {}), name)
            case "attachments.media_keys":
                self._include_media(post)
            case "attachments.poll_ids":
                for poll_id in fields.get("attachments", {}).get("poll_ids", ()):
                    if poll := world.polls.get(poll_id):
                        self._include("polls", poll_id, poll, self._shape.poll)
            case "geo.place_id" if place := world.place_of(post):
                self._include("places", place["id"], place, self._shape.place)
            case "edit_history_tweet_ids":
                for version in fields.get(name, ()):
                    self._include_post(version, name, known=post)
            case _ if name.startswith("referenced_tweets.id"):
                for reference in fields.get("referenced_tweets", ()):
                    other = self._include_post(reference["id"], "referenced_tweets.id")
                    if other and name.endswith("author_id"):
                        self._include_user(other.author, name, other.author.id)
                    elif other and name.endswith("media_keys"):
                        self._include_media(other)

    def _include_post(self, post_id: str, parameter: str, known: Post | None = None) -> Post | None:
        is_known = known and str(known.id) == post_id
        post = known if is_known else self.find_post(post_id, parameter, "includes")
        if post:
            self._includes.setdefault("tweets", {})[post_id] = self._post(post)
        return post

    def _include_user(self, user: User | None, parameter: str, value: str) -> None:
        if user := self.check_user(user, parameter, value):
            self._include("users", user.id, user.fields, self._shape.user)

    def _include_mentions(self, holder: Json, parameter: str) -> None:
        for mention in holder.get("entities", {}).get("mentions", ()):
            user = self._world.find_user(mention.get("id") or mention["username"])
            self._include_user(user, parameter, mention["username"])

    def _include_media(self, post: Post) -> None:
        for media in self._world.media_of(post):
            self._include("media", media["media_key"], media, self._shape.media)

    def _include(self, kind: str, key: str, fields: Json, wanted: frozenset[str]) -> None:
        found = self._includes.setdefault(kind, {})
        if key not in found:
            found[key] = self._pick(fields, wanted)

    def _note(self, problem: Json) -> None:
        if problem not in self.errors:
            self.errors.append(problem)

    def _post(self, post: Post) -> Json:
        picked = self._pick(post.fields, self._shape.post)
        if "username" in self._shape.expansions:
            picked["username"] = post.author.username
        return picked

    def _pick(self, fields: Json, wanted: frozenset[str]) -> Json:
        return self._spell({name: value for name, value in fields.items() if name in wanted})

    def _spell(self, fields: Json) -> Json:
        if self._vocabulary == "tweet":
            return fields
        return {
            _POST_VOCABULARY.get(name, name): self._spell(value)
            if name == "public_metrics"
            else value
            for name, value in fields.items()
        }
