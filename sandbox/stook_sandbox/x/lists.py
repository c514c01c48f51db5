"""API v2's lists. The user of the sandbox's access token is `OWNER`."""

from itertools import islice

import msgspec

from stook_sandbox.web import Json, Refusal, Request, Response
from stook_sandbox.x import errors
from stook_sandbox.x.envelope import Envelope
from stook_sandbox.x.model import UserList
from stook_sandbox.x.parameters import Parameters
from stook_sandbox.x.project import Project
from stook_sandbox.x.shape import USER_EXPANSIONS, read_shape
from stook_sandbox.x.world import newest_first

OWNER = "sandbox_owner"
_PAGING = ("max_results", "pagination_token")
_POSTS_CAP = 800
_NAME_LENGTH = 25


def add(x: Project, owner: str, name: str, private: bool = False) -> UserList:
    made = UserList(str(x.world.new_ids(x.now)[0]), name, x.world.user_for(owner).id, private)
    x.lists[made.id] = made
    return made


def create(x: Project, request: Request) -> Response:
    given = msgspec.json.decode(request.body)
    if not 0 < len(name := given.get("name", "")) <= _NAME_LENGTH:
        raise errors.invalid({"name": name}, f"$.name: may only be {_NAME_LENGTH} characters long")
    made = add(x, OWNER, name, given.get("private", False))
    return Response.json({"data": {"id": made.id, "name": name}}, 201)


def owned(x: Project, request: Request) -> Response:
    owner = request.path.split("/")[3]
    found = [one for one in x.lists.values() if one.owner == owner and _may_see(x, one, request)]
    part, meta = _page(Parameters(request, (*_PAGING, "list.fields")), len(found))
    data = [{"id": one.id, "name": one.name} for one in found[part]]
    return Response.json({"data": data, "meta": meta} if data else {"meta": meta})


def members(x: Project, request: Request) -> Response:
    given, shape = read_shape(request, _PAGING, x.vocabulary, USER_EXPANSIONS)
    users = [x.world.users[uid] for uid in _find(x, request).members]
    envelope, (part, meta) = Envelope(x.world, shape, x.vocabulary), _page(given, len(users))
    for user in users[part]:
        envelope.add_user(user)
    return Response.json(envelope.body() | {"meta": meta})


def change_member(x: Project, request: Request) -> Response:
    found, adding = _find(x, request), request.method == "POST"
    if found.owner != x.world.user_for(OWNER).id:
        raise errors.generic(403, "Forbidden")
    uid = msgspec.json.decode(request.body)["user_id"] if adding else request.path.split("/")[5]
    if uid not in x.world.users:
        raise errors.invalid({"user_id": uid}, "The user was not found")
    found.members = [*(other for other in found.members if other != uid), *[uid] * adding]
    return Response.json({"data": {"is_member": adding}})


def posts(x: Project, request: Request) -> Response:
    given, shape = read_shape(request, _PAGING, x.vocabulary)
    listed, followed = x.world.listed, set(_find(x, request).members)
    theirs = newest_first(listed, range(len(listed)), lambda post: post.author.id in followed)
    found = list(islice(theirs, _POSTS_CAP))
    envelope, (part, meta) = Envelope(x.world, shape, x.vocabulary), _page(given, len(found))
    for post in found[part]:
        envelope.add_post(post)
    x.bill(len(envelope.data))
    return Response.json(envelope.body() | {"meta": meta})


def _may_see(x: Project, one: UserList, request: Request) -> bool:
    is_user = request.headers.get("Authorization", "").startswith("OAuth")
    return not one.private or (is_user and one.owner == x.world.user_for(OWNER).id)


def _find(x: Project, request: Request) -> UserList:
    list_id = request.path.split("/")[3]
    if (found := x.lists.get(list_id)) and _may_see(x, found, request):
        return found
    raise Refusal(200, {"errors": [errors.not_found("list", "id", list_id)]})


def _page(given: Parameters, total: int) -> tuple[slice, Json]:
    first = given.id("pagination_token") or 0
    end = min(total, first + given.number("max_results", 1, 100, default=100))
    more = {"next_token": str(end)} if end < total else {}
    return slice(first, end), {"result_count": max(0, end - first), **more}
