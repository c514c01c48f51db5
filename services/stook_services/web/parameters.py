"""What the pages and the API take from a request."""

from typing import Annotated

from fastapi import Depends, HTTPException, Query, Request

from stook_messages.wire import MAX_MESSAGE_BYTES
from stook_services.web.views.context import Home


async def _home(request: Request) -> Home:
    home: Home = request.app.state.home
    return home


async def _body(request: Request) -> bytes:
    body = bytearray()
    async for block in request.stream():
        body += block
        if len(body) > MAX_MESSAGE_BYTES:
            raise HTTPException(413, f"a request may hold {MAX_MESSAGE_BYTES >> 20} MiB")
    return bytes(body)


Here = Annotated[Home, Depends(_home)]
Body = Annotated[bytes, Depends(_body)]
Page = Annotated[int, Query(ge=1, le=10**6)]
PageOfPost = Annotated[int, Query(ge=0, le=10**6, description="0 is the page that has the post")]
Before = Annotated[int, Query(ge=0, lt=2**63, description="The `next` of the page before")]
Words = Annotated[str, Query(max_length=500)]
Name = Annotated[str, Query(min_length=1, max_length=4000)]
When = Annotated[str, Query(max_length=40, description="An ISO 8601 date or time; UTC by default")]
