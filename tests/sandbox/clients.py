"""Plain HTTP clients for the sandbox, which share nothing with Stook's own."""

import json

import requests
from requests_oauthlib import OAuth1

RECENT = "/2/tweets/search/recent"
ARCHIVE = "/2/tweets/search/all"
STREAM = "/2/tweets/search/stream"
RULES = "/2/tweets/search/stream/rules"
OAUTH = ("consumer_key", "consumer_secret", "access_token", "access_token_secret")


class Client(requests.Session):
    def __init__(self, sandbox, *, user=False, **wrong):
        super().__init__()
        self.url, self.verify, self.trust_env = sandbox.url, str(sandbox.ca_file), False
        credentials = sandbox.x.credentials | wrong
        if user:
            self.auth = OAuth1(*(credentials[name] for name in OAUTH))
        else:
            self.headers["Authorization"] = f"Bearer {credentials['bearer_token']}"

    def request(self, method, path, **options):
        return super().request(method, self.url + path, **{"timeout": 30} | options)

    def ask(self, path, **parameters):
        """GET, with `tweet_fields` standing for `tweet.fields`."""
        named = {name.replace("_fields", ".fields"): value for name, value in parameters.items()}
        return self.get(path, params=named)

    def read(self, path, **parameters):
        response = self.ask(path, **parameters)
        assert response.status_code == 200, response.text
        return response.json()

    def posts(self, path, **parameters):
        """The posts of every page."""
        page = self.read(path, **{"max_results": 100} | parameters)
        posts = page.get("data", [])
        if token := page["meta"].get("next_token"):
            posts += self.posts(path, **parameters | {"pagination_token": token})
        return posts

    def ids(self, path, **parameters):
        return [post["id"] for post in self.posts(path, **parameters)]


def messages(response):
    """A stream's lines, decoded, without its keep-alives."""
    assert response.status_code == 200, response.text
    return (json.loads(line) for line in response.iter_lines(chunk_size=None) if line)


def complaint(response):
    """The message of a 400."""
    assert response.status_code == 400, response.text
    assert response.json()["type"].endswith("/invalid-request")
    return response.json()["errors"][0]["message"]
