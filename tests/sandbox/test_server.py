import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
import requests

from stook_sandbox import Sandbox
from tests.sandbox.clients import OAUTH, RECENT, Client, complaint
from tests.support import eventually


@pytest.mark.parametrize("name", ["127.0.0.1", "localhost", "sandbox"])
def test_certificate_passes_strict_verification(sandbox, name):
    context = ssl.create_default_context(cafile=sandbox.ca_file)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    with (
        socket.create_connection(("127.0.0.1", sandbox.port)) as plain,
        context.wrap_socket(plain, server_hostname=name) as secured,
    ):
        assert secured.getpeercert()["subjectAltName"]


def test_authority_is_kept_in_its_folder_and_trusted_by_no_other(tmp_path, app):
    with Sandbox(tmp_path / "other") as first:
        kept = first.ca_file.read_bytes()
    with Sandbox(tmp_path / "other", first.port) as second, Client(second) as client:
        assert second.ca_file.read_bytes() == kept
        assert client.ask(RECENT, query="owls").ok
    assert (tmp_path / "other" / "ca-key.pem").stat().st_mode & 0o077 == 0
    with pytest.raises(requests.exceptions.SSLError):
        app.get(RECENT, verify=str(second.ca_file))


def test_gzip_only_when_accepted_and_on_one_connection(x, app):
    x.generate(10)
    zipped = app.get(RECENT, params={"query": "owls"}, stream=True)
    first_socket = zipped.raw.connection.sock
    assert len(zipped.json()["data"]) == 10
    app.headers["Accept-Encoding"] = "identity"
    plain = app.get(RECENT, params={"query": "owls"}, stream=True)
    assert plain.raw.connection.sock is first_socket
    assert zipped.headers["content-encoding"] == "gzip"
    assert "content-encoding" not in plain.headers
    assert plain.content == zipped.content


def test_log_cookie_and_date(sandbox, x, app):
    x.set_time(datetime(2020, 2, 3, 4, 5, tzinfo=UTC))
    response = app.ask(RECENT, query="a b")
    [logged] = sandbox.requests
    assert (logged.method, logged.path, logged.status) == ("GET", RECENT, 200)
    assert logged.query == {"query": "a b"}
    assert logged.headers["authorization"].startswith("Bearer ")
    assert response.headers["date"].startswith("Mon, 03 Feb 2020 04:05")
    assert response.cookies["guest_id"]
    assert app.ask("/2/nothing").status_code == 404


def test_a_fault_comes_after_and_for_as_long_as_planned(sandbox, app):
    sandbox.fail("search", 502, after=1, times=2, body="<h1>Bad</h1>", headers={"Retry-After": 3})
    assert app.ask("/2/tweets", ids="1").ok
    answers = [app.ask(RECENT, query="owls") for _ in range(4)]
    assert [answer.status_code for answer in answers] == [200, 502, 502, 200]
    assert (answers[1].text, answers[1].headers["retry-after"]) == ("<h1>Bad</h1>", "3")


def test_a_lasting_fault_can_be_anchored_and_cleared(sandbox, app):
    sandbox.fail("/2/tweets$", 500, times=None)
    assert app.ask(RECENT, query="owls").ok
    assert [app.ask("/2/tweets", ids="1").status_code for _ in range(3)] == [500] * 3
    sandbox.clear_faults()
    assert app.ask("/2/tweets", ids="1").ok


@pytest.mark.parametrize(
    ("name", "status", "kind"),
    [
        ("credits-depleted", 402, "/credits-depleted"),
        ("spend-cap", 403, "/spend-cap-reached"),
        ("usage-capped", 429, "/usage-capped"),
        ("client-forbidden", 403, "/client-forbidden"),
        ("unauthorized", 401, "about:blank"),
        ("rate-limit", 429, "/rate-limit-exceeded"),
        ("unavailable", 503, "about:blank"),
        ("expired-token", 400, "/invalid-request"),
    ],
)
def test_named_errors(sandbox, app, name, status, kind):
    sandbox.fail("search", name)
    response = app.ask(RECENT, query="owls")
    assert response.status_code == status
    assert response.json()["type"].endswith(kind)


def test_details_of_named_errors(sandbox, app):
    sandbox.fail("search", "rate-limit", reset_in=100)
    sandbox.fail("search", "usage-capped", after=1)
    sandbox.fail("search", "expired-token", after=2)
    before = time.time()
    limited, capped, expired = (app.ask(RECENT, query="a", next_token="t") for _ in range(3))
    assert limited.headers["x-rate-limit-remaining"] == "0"
    assert before + 100 <= int(limited.headers["x-rate-limit-reset"]) <= time.time() + 101
    assert int(capped.headers["x-rate-limit-remaining"]) > 0
    assert "next_token" in complaint(expired)
    with pytest.raises(ValueError, match="no fault is called 'oops'"):
        sandbox.fail("search", "oops")


@pytest.mark.parametrize(
    ("fault", "error", "billed"),
    [
        ("drop", requests.ConnectionError, 0),
        ("cut", requests.exceptions.ChunkedEncodingError, 10),
        ("hang", requests.ReadTimeout, 0),
    ],
)
def test_broken_connections(sandbox, x, app, fault, error, billed):
    x.generate(10)
    sandbox.fail("search", fault)
    with pytest.raises(error):
        app.get(RECENT, params={"query": "owls"}, timeout=(30, 0.2 if fault == "hang" else 30))
    eventually(lambda: sandbox.requests)
    assert x.posts_billed == billed
    assert app.ask(RECENT, query="owls").ok


def test_a_held_request_waits_while_others_pass(sandbox, x, app, user):
    gate = sandbox.hold("search", after=1)
    assert app.ids(RECENT, query="owls") == []
    with ThreadPoolExecutor() as pool:
        held = pool.submit(app.ids, RECENT, query="owls")
        assert gate.reached.wait(30)
        assert user.ids(RECENT, query="owls") == []
        assert not held.done()
        ids = x.generate(1)
        gate.release()
        assert held.result() == ids


def test_delay(sandbox, app):
    sandbox.delay = 0.2
    assert app.ask(RECENT, query="owls").elapsed.total_seconds() >= 0.2


@pytest.mark.parametrize("how", ["hang", "hold", "delay"])
def test_stopping_ends_waiting_requests(tmp_path, how):
    with ThreadPoolExecutor() as pool:
        with Sandbox(tmp_path) as sandbox:
            if how == "hang":
                sandbox.fail("search", "hang")
            elif how == "hold":
                sandbox.hold("search")
            else:
                sandbox.delay = 600
            waiting = pool.submit(Client(sandbox).ask, RECENT, query="owls")
            eventually(lambda: sandbox.requests)
        assert isinstance(waiting.exception(), requests.ConnectionError)


def test_signatures_cover_awkward_characters(user):
    assert user.ask(RECENT, query='"café & co" (a+b OR 100%) ~x #tag').ok


@pytest.mark.parametrize("name", [*OAUTH, "bearer_token"])
def test_each_wrong_credential_is_refused(sandbox, name):
    client = Client(sandbox, user=name in OAUTH, **{name: "wrong"})
    response = client.ask(RECENT, query="owls")
    assert (response.status_code, response.json()["title"]) == (401, "Unauthorized")
    legacy = client.ask("/1.1/search/tweets.json", q="owls")
    assert legacy.json()["errors"][0]["code"] == (32 if name in OAUTH else 89)


def test_a_request_changed_after_signing_is_refused(sandbox, user):
    signed = user.prepare_request(requests.Request("GET", f"{sandbox.url}{RECENT}?query=owls"))
    assert user.send(signed).ok
    signed.url += "x"
    assert user.send(signed).status_code == 401


def test_key_and_secret_buy_the_bearer_token(x, app):
    key, secret = x.credentials["consumer_key"], x.credentials["consumer_secret"]
    grant = {"grant_type": "client_credentials"}
    issued = app.post("/oauth2/token", data=grant, auth=(key, secret)).json()
    assert issued == {"token_type": "bearer", "access_token": x.credentials["bearer_token"]}
    assert app.post("/oauth2/token", data=grant, auth=(key, "wrong")).status_code == 403
    assert app.post("/oauth2/token", auth=(key, secret)).status_code == 403


@pytest.mark.parametrize("path", ["search/all", "search/stream", "search/stream/rules"])
def test_app_only_endpoints_refuse_a_user(user, path):
    response = user.ask(f"/2/tweets/{path}")
    assert response.status_code == 403
    assert response.json()["type"].endswith("/unsupported-authentication")
