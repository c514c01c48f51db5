import gzip
import http.client
import json
import signal
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from stook_archive.settings import Settings
from stook_harvesters.capture import channel
from stook_harvesters.capture.guard import Guard, is_public
from stook_harvesters.capture.proxy import Proxy
from stook_harvesters.problems import Fatal
from tests.harvest.tools import codes, records, search, total
from tests.support import eventually


def everything_kept(folder):
    """Every byte under a folder: as stored, unzipped, and with HTTP bodies decoded."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    raw = [gzip.decompress(p.read_bytes()) if p.suffix == ".gz" else p.read_bytes() for p in files]
    bodies = [body for _, body in records(folder / "collections" / "default")]
    return b"\n".join(raw + bodies)


@pytest.mark.parametrize("fields", [slice(0, 2), slice(0, 4), slice(4, 5)])
def test_no_secret_is_kept_or_shown(stook, seeder, sandbox, fields):
    secrets = sandbox.x.credentials
    given = dict(list(secrets.items())[fields])
    echoed = " ".join(given.values())
    sandbox.x.generate(150)
    sandbox.x.post("careless", f"owls {echoed}"[:280], at=datetime.now(UTC) - timedelta(minutes=1))
    body = {"title": "Forbidden", "detail": f"bad token {echoed}"}
    sandbox.fail("search", 403, after=1, body=body, headers={"x-echo": echoed})
    file = seeder.file(search() | {"credentials": given})
    result = stook("seed", file, "--debug", "--harvest-only", expect=1, TWITTER_BEARER_TOKEN="")
    kept = everything_kept(stook.home) + result.stdout + result.stderr.encode()
    assert b"bad token REDACTED" in kept
    assert b"Authorization: REDACTED" in kept
    assert b"guest_id" not in kept
    assert b"oauth2/token" not in kept
    assert [name for name, secret in secrets.items() if secret.encode() in kept] == []


def test_a_payload_is_stored_as_the_server_sent_it(seeder, sandbox):
    body = b'{"data":[{"id":"1450000000000000000","text":"\\ud83d","n":1.10000000000000000001}],'
    body += b' "meta":{"result_count":1}}'
    sandbox.fail("search", 200, body=body)
    assert total(seeder(search())) == 1
    assert body in [kept for _, kept in records(seeder.folder)]


def test_the_proxy_serves_nobody_else(settings):
    proxy = Proxy(settings)
    for method, target in [("GET", f"http://127.0.0.1:{proxy.port}/"), ("CONNECT", "127.0.0.1:1")]:
        client = http.client.HTTPConnection("127.0.0.1", proxy.port)
        client.request(method, target)
        assert client.getresponse().status == 403
        client.close()
    proxy.close()


def test_loading_the_proxy_leaves_warcprox_whole_for_others():
    program = (
        "import sys, stook_harvesters.capture.proxy\n"
        "assert 'rethinkdb' not in sys.modules\n"
        "import warcprox; assert warcprox.controller.WarcproxController"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1",
        "10.1.2.3",
        "169.254.169.254",
        "192.168.0.1",
        "100.64.0.1",
        "0.0.0.0",
        "224.0.0.1",
        "::1",
        "::",
        "fe80::1",
        "fc00::1",
        "fec0::1",
        "::ffff:10.0.0.1",
        "64:ff9b::a00:1",
        "2002:a00:1::",
        "::10.0.0.1",
    ],
)
def test_private_addresses_are_not_public(address):
    assert not is_public(address)


@pytest.mark.parametrize("address", ["1.1.1.1", "2606:4700::1111", "64:ff9b::101:101"])
def test_public_addresses_are(address):
    assert is_public(address)


def test_offline_allows_only_the_named_hosts():
    variables = {"STOOK_OFFLINE": "1", "STOOK_ALLOW_HOSTS": "A.example, b.example:8080"}
    guard = Guard.of(Settings.from_variables(variables | {"STOOK_X_URL": "https://x.example"}))
    for host, port in [("a.example", 1), ("b.example", 8080), ("x.example", 443)]:
        guard.check_host(host, port)
    for host, port in [("b.example", 80), ("api.x.com", 443)]:
        with pytest.raises(Fatal, match="STOOK_OFFLINE"):
            guard.check_host(host, port)


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        if self.path == "/slow":
            self.server.go_on.wait(60)
        port = self.server.server_port
        moves = {"/short": "/page", "/loop": "/loop", "/inward": f"http://localhost:{port}/private"}
        self.send_response(301 if self.path in moves else 404 if self.path == "/gone" else 200)
        self.send_header("Location", moves.get(self.path, "/"))
        self.send_header("Set-Cookie", "session=cookie-secret")
        self.end_headers()
        try:
            for _ in range(10_000 if self.path == "/endless" else 1):
                self.wfile.write(b'{"id_str": "5", "text": "not a post"}\n' * 100)
        except OSError:
            pass

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        server.paths = []
        server.go_on = threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.go_on.set()
        server.shutdown()


def web(*urls):
    return {"type": "web", "seeds": [{"token": url} for url in urls]}


def test_web_pages_are_captured_within_limits(stook, seeder, site, monkeypatch):
    monkeypatch.setattr(channel, "MAX_BYTES", 100_000)
    paths = ["/short", "/loop", "/gone", "/endless", "/file?access_token=url-secret"]
    status = seeder(web(*(site.url + path for path in paths), "file:///etc/hostname", "http://["))
    assert (status.status, total(status)) == ("completed success", 2), status.errors
    assert codes(status.warnings) == [
        "too_many_redirects",
        "http_error",
        "truncated",
        "bad_url",
        "bad_url",
    ]
    responses = {
        record.rec_headers["WARC-Target-URI"].removeprefix(site.url): (record, body)
        for record, body in records(seeder.folder)
        if record.rec_type == "response"
    }
    assert {"/short", "/page", "/gone"} <= responses.keys()
    cut, body = responses["/endless"]
    assert (cut.rec_headers["WARC-Truncated"], len(body)) == ("length", 100_000)
    kept = everything_kept(stook.home)
    assert b"url-secret" not in kept
    assert b"cookie-secret" not in kept


def test_a_redirect_to_a_private_address_is_refused(seeder, site):
    status = seeder(web(site.url + "/inward"), STOOK_OFFLINE="0")
    assert (codes(status.warnings), site.paths) == (["host_refused"], ["/inward"])
    assert "private address" in status.warnings[0].message


def test_a_seed_file_fetches_the_links_that_it_finds(stook, seeder, sandbox, site):
    sandbox.x.post("linker", f"owls {site.url}/page", at=datetime.now(UTC) - timedelta(hours=1))
    result = stook("seed", seeder.file(search(web_resources=True)))
    assert total(json.loads(result.stdout)) == 1
    assert site.paths == ["/page"]
    assert len(stook.lines("threads", "--collection", "default")) == 1


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_links_that_an_interruption_left_are_fetched_next_time(
    stook, seeder, sandbox, site, ending
):
    text = f"owls {site.url}/slow {site.url}/page"
    sandbox.x.post("linker", text, at=datetime.now(UTC) - timedelta(hours=1))
    file = seeder.file(search(web_resources=True))
    process = stook.start("seed", file)
    eventually(lambda: "/slow" in site.paths)
    process.send_signal(ending)
    assert process.wait(20) != 0
    site.go_on.set()
    assert "/page" not in site.paths
    for _ in range(2):
        stook("seed", file)
        assert site.paths == ["/slow", "/slow", "/page"]
