"""The application: its routes, the guard before them, and how failures are told."""

import time
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stook_archive.version import VERSION
from stook_messages.errors import NotFound, StookError, Unavailable
from stook_services.logs import redact
from stook_services.web import api, monitoring, pages
from stook_services.web.guard import HEADERS, Access
from stook_services.web.rendering import render
from stook_services.web.views.context import Home

_CHALLENGE = {"www-authenticate": 'Basic realm="Stook", charset="UTF-8"'}


def make_app(home: Home, access: Access) -> ASGIApp:
    # FastAPI's own documentation pages load their scripts from another site.
    app = FastAPI(
        title="Stook",
        version=VERSION,
        openapi_url="/api/openapi.json",
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    monitor = monitoring.Monitor(home)
    app.state.home, app.state.monitor, app.state.notices = home, monitor, {}
    for router in (pages.router, api.router, monitoring.router):
        app.include_router(router)
    app.mount("/static", StaticFiles(packages=[("stook_services.web", "static")]))
    for kind in (StookError, OSError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _failure)

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        began = time.perf_counter()

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
                monitor.seconds.labels(message["status"]).observe(time.perf_counter() - began)
            await send(message)

        answer: ASGIApp = app
        if refusal := access.refusal(scope["method"], scope["path"], Headers(scope=scope)):
            status, reason = refusal
            answer = PlainTextResponse(f"{reason}\n", status, _CHALLENGE if status == 401 else None)
        await answer(scope, receive, send_with_headers)

    return guarded


def _failure(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            status, text = error.status_code, str(error.detail)
        case RequestValidationError() if error.errors()[0]["loc"][0] == "path":
            status, text = 404, HTTPStatus.NOT_FOUND.phrase
        case RequestValidationError():
            first = error.errors()[0]
            status, text = 422, f"`{first['loc'][-1]}`: {first['msg']}"
        case NotFound():
            status, text = 404, str(error)
        case Unavailable() | OSError():
            status, text = 503, str(error)
        case StookError():
            status, text = 400, str(error)
        case _:
            status, text = 500, "an unexpected error; the console's log has the details"
    text = redact(text, request.app.state.home.settings).encode(errors="replace").decode()
    if request.scope["path"].startswith("/api/") and "html" not in request.headers.get(
        "accept", ""
    ):
        problems = [{"loc": [], "msg": text, "type": "value_error"}]  # the shape that OpenAPI has
        return JSONResponse({"detail": problems if status == 422 else text}, status)
    return render(request, "error", status, title=HTTPStatus(status).phrase, text=text)
