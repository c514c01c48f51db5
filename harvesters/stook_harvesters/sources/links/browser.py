"""Headless Chromium with no network of its own: the capture channel answers each request.

What slips past the interception, such as a WebSocket or a prefetch, meets a proxy that is shut.
"""

import asyncio
import os
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from importlib.resources import files
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from stook_archive.extras import needs_extra
from stook_archive.ledger import Progress
from stook_archive.links.notes import Anchor
from stook_archive.redaction import redact_url
from stook_harvesters.capture.channel import Reply
from stook_harvesters.problems import Fatal, Problem, SeedRefused
from stook_harvesters.sources import Job
from stook_harvesters.sources.fetching import Fetcher, Way
from stook_messages.wire import Notice

if TYPE_CHECKING:
    from playwright import async_api as playwright

WIDTH, HEIGHT = 1280, 1024
PAGE_SECONDS = 90
LOAD_SECONDS = 20  # for images and late scripts, after which the page is measured as it stands
MAX_REQUESTS = 1000
MAX_PAGE_BYTES = 200 * 2**20
_TALLEST_SCREENSHOT = 16_000
_CONNECTIONS = 6
_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
_FLAGS = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--proxy-bypass-list=<-loopback>",
)
_PASSED_ON = ("user-agent", "referer", "origin", "accept", "accept-language")
_PASSED_BACK = ("content-type", "access-control-", "content-security-policy")


class Seen(NamedTuple):
    anchors: list[Anchor]
    screenshot: bytes


class Browser:
    """Starts with the first page, and serves the rest of the harvest."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._runner = asyncio.Runner()
        self._resources = AsyncExitStack()
        self._chromium: playwright.Browser | None = None

    def render(self, url: str, seed_id: str) -> Seen:
        return self._runner.run(self._render(url, seed_id))

    def close(self) -> None:
        with self._runner:
            self._runner.run(self._resources.aclose())

    async def _render(self, url: str, seed_id: str) -> Seen:
        try:
            from playwright.async_api import Error
        except ImportError:
            raise Fatal("no_browser", needs_extra("a promo page", "links")) from None
        traffic = _Traffic(self._job)
        try:
            if not (self._chromium and self._chromium.is_connected()):
                self._chromium = await self._launch()
            async with asyncio.timeout(PAGE_SECONDS):
                return await _look_at(self._chromium, traffic, url)
        except TimeoutError:
            raise SeedRefused("page_failed", f"not rendered in {PAGE_SECONDS} s") from None
        except Error as error:
            raise SeedRefused("page_failed", error.message.partition("\n")[0]) from None
        finally:
            traffic.finish(seed_id)

    async def _launch(self) -> "playwright.Browser":
        from playwright.async_api import Error, async_playwright

        variables = self._job.settings.variables
        names = [given] if (given := variables.get("STOOK_CHROMIUM")) else _NAMES
        if not (program := next(filter(None, map(shutil.which, names)), None)):
            raise Fatal("no_browser", "Chromium is not found: install it, or set STOOK_CHROMIUM")
        shut = self._resources.enter_context(socket.socket())
        shut.bind(("127.0.0.1", 0))  # and never listens
        driver = await self._resources.enter_async_context(async_playwright())
        confined = os.geteuid() != 0 and variables.get("STOOK_CHROMIUM_SANDBOX") != "0"
        try:
            chromium = await driver.chromium.launch(
                executable_path=program,
                args=[*_FLAGS, f"--proxy-server=127.0.0.1:{shut.getsockname()[1]}"],
                chromium_sandbox=confined,
                env={name: os.environ.get(name, "") for name in ("PATH", "HOME")},  # no secrets
                handle_sigint=False,
            )
        except Error as error:
            said = error.message.partition("\n")[0]
            advice = "; where it cannot confine itself, set STOOK_CHROMIUM_SANDBOX=0" * confined
            raise Fatal("no_browser", f"{program} did not start ({said}){advice}") from None
        self._resources.push_async_callback(chromium.close)
        return chromium


async def _look_at(chromium: "playwright.Browser", traffic: "_Traffic", url: str) -> Seen:
    from playwright.async_api import TimeoutError as TooSlow

    url = await traffic.open(url)
    context = await chromium.new_context(
        viewport={"width": WIDTH, "height": HEIGHT}, service_workers="block", accept_downloads=False
    )
    async with context:
        await context.route("**/*", traffic.answer)
        page = await context.new_page()
        await page.goto(url, wait_until="domcontentloaded", timeout=0)
        with suppress(TooSlow):
            await page.wait_for_load_state("networkidle", timeout=LOAD_SECONDS * 1000)
        found = await page.evaluate(files(__package__).joinpath("anchors.js").read_text())
        try:
            anchors = msgspec.convert(found, list[Anchor])
        except msgspec.ValidationError:
            raise SeedRefused("page_failed", "its scripts keep it from being measured") from None
        if not anchors:  # its scripts failed, which does not mean that the stories are gone
            raise SeedRefused("page_failed", "the page shows no links at all")
        area: playwright.FloatRect = {"x": 0, "y": 0, "width": WIDTH, "height": _TALLEST_SCREENSHOT}
        return Seen(anchors, await page.screenshot(full_page=True, clip=area))


class _Traffic:
    """One page's requests. Redirects are followed here, since the browser's are not intercepted."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._fetcher = Fetcher(job)
        self._pool = ThreadPoolExecutor(_CONNECTIONS, "page")
        self._page: list[Reply] = []  # until the browser asks for it
        self._requests = self._bytes = 0
        self._missing: dict[str, list[str]] = {}  # by the code of the problem
        self._disk_error: OSError | None = None
        self._is_over = False

    async def open(self, url: str) -> str:
        """Fetch the page itself, and give its address after redirects."""
        url, reply = await self._get(url, {})
        self._page.append(reply)
        return url

    async def answer(self, route: "playwright.Route") -> None:
        from playwright.async_api import Error

        request = route.request
        with suppress(Error):  # the page has been closed meanwhile
            if request.method != "GET" or request.resource_type in ("media", "eventsource"):
                await route.abort()
                return
            asked = {name: request.headers[name] for name in _PASSED_ON if name in request.headers}
            try:
                reply = self._page.pop() if self._page else (await self._get(request.url, asked))[1]
            except Problem as problem:
                text = f"{redact_url(request.url)[:200]}: {problem}"
                self._missing.setdefault(problem.code, []).append(text)
                await route.abort()
            except OSError as error:
                self._disk_error = error
                await route.abort()
            else:
                kept = {
                    n: v for n, v in reply.headers.items() if n.lower().startswith(_PASSED_BACK)
                }
                await route.fulfill(status=reply.status, headers=kept, body=reply.body)

    def finish(self, seed_id: str) -> None:
        self._is_over = True
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._fetcher.close()
        if self._disk_error:
            raise self._disk_error
        warnings = [
            Notice(
                f"part_{code}", f"{len(texts)} of the page's requests failed: {texts[0]}", seed_id
            )
            for code, texts in self._missing.items()
        ]
        if warnings:
            self._job.loop.commit(Progress(warnings=warnings))

    async def _get(self, url: str, headers: dict[str, str]) -> tuple[str, Reply]:
        way = Way(url)
        while True:
            self._requests += 1
            if self._is_over or self._requests > MAX_REQUESTS or self._bytes > MAX_PAGE_BYTES:
                raise SeedRefused("too_much", "the page is over the limit on requests or bytes")
            asked = self._pool.submit(self._fetcher.get, way.url, headers)
            reply = await asyncio.wrap_future(asked)
            self._bytes += len(reply.body)
            self._job.loop.commit(Progress(), reply)
            if not way.goes_on(reply):
                return way.url, reply
