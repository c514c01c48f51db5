"""X's error responses, and the problems that it lists inside a 200."""

from collections.abc import Callable

from stook_sandbox.web import Json, Refusal, Request


def problem(name: str | None, title: str, detail: str, **more: object) -> Json:
    kind = f"https://api.x.com/2/problems/{name}" if name else "about:blank"
    return {"title": title, "detail": detail, "type": kind, **more}


def generic(status: int, title: str) -> Refusal:
    return Refusal(status, problem(None, title, title, status=status))


def legacy(status: int, code: int, message: str) -> Refusal:
    return Refusal(status, {"errors": [{"code": code, "message": message}]})


def is_legacy(request: Request) -> bool:
    return request.path.startswith("/1.1/")


def invalid(parameters: dict[str, str], message: str) -> Refusal:
    cause = {
        "parameters": {name: [value] if value else [] for name, value in parameters.items()},
        "message": message,
    }
    detail = "One or more parameters to your request was invalid."
    return Refusal(400, problem("invalid-request", "Invalid Request", detail, errors=[cause]))


def bad_page_token(request: Request) -> Refusal:
    name = "next_token" if "next_token" in request.query else "pagination_token"
    token = request.query.get(name, "")
    return invalid({name: token}, f"The `{name}` query parameter value [{token}] is not valid")


def unauthorized(request: Request) -> Refusal:
    if is_legacy(request):
        return legacy(401, 89, "Invalid or expired token.")
    return generic(401, "Unauthorized")


def app_only() -> Refusal:
    detail = (
        "Authenticating with OAuth 1.0a User Context is forbidden for this endpoint.  "
        "Supported authentication types are [OAuth 2.0 Application-Only]."
    )
    title = "Unsupported Authentication"
    return Refusal(403, problem("unsupported-authentication", title, detail, status=403))


def client_forbidden() -> Refusal:
    detail = "This request must be made by an App whose Project has access to the endpoint."
    return Refusal(
        403, problem("client-forbidden", "Client Forbidden", detail, reason="client-not-enrolled")
    )


def credits_depleted() -> Refusal:
    body = problem("credits-depleted", "Payment Required", "credits depleted", status=402)
    return Refusal(402, body)


def too_many_connections() -> Refusal:
    detail = "This stream is currently at the maximum allowed connection limit."
    issue = {"connection_issue": "TooManyConnections"}
    return Refusal(429, problem("streaming-connection", "ConnectionException", detail, **issue))


def limit_headers(limit: int, remaining: int, reset: int) -> dict[str, str]:
    return {
        "x-rate-limit-limit": str(limit),
        "x-rate-limit-remaining": str(remaining),
        "x-rate-limit-reset": str(reset),
    }


def rate_limited(request: Request, headers: dict[str, str]) -> Refusal:
    if request.path.endswith(("/filter.json", "/sample.json")):
        return Refusal(420, b"Exceeded connection limit for user")
    if is_legacy(request):
        return Refusal(429, {"errors": [{"code": 88, "message": "Rate limit exceeded"}]}, headers)
    title = "Too Many Requests"
    return Refusal(429, problem("rate-limit-exceeded", title, title, status=429), headers)


def _spend_cap() -> Refusal:
    detail = "The spend cap of this billing cycle has been reached."
    return Refusal(403, problem("spend-cap-reached", "Forbidden", detail, status=403))


def _usage_capped(reset: int) -> Refusal:
    detail = "Usage cap exceeded: Monthly product cap"
    body = problem("usage-capped", "UsageCapExceeded", detail, period="Monthly", scope="Product")
    return Refusal(429, body, limit_headers(450, 449, reset))


# Each takes the request and the time at which the rate limit resets.
NAMED: dict[str, Callable[[Request, int], Refusal]] = {
    "client-forbidden": lambda request, reset: client_forbidden(),
    "credits-depleted": lambda request, reset: credits_depleted(),
    "expired-token": lambda request, reset: bad_page_token(request),
    "rate-limit": lambda request, reset: rate_limited(request, limit_headers(450, 0, reset)),
    "spend-cap": lambda request, reset: _spend_cap(),
    "unauthorized": lambda request, reset: unauthorized(request),
    "unavailable": lambda request, reset: generic(503, "Service Unavailable"),
    "usage-capped": lambda request, reset: _usage_capped(reset),
}


def not_found(kind: str, parameter: str, value: str) -> Json:
    detail = f"Could not find {kind} with {parameter}: [{value}]."
    where = _resource(kind, parameter, value)
    return problem("resource-not-found", "Not Found Error", detail, **where)


def suspended(parameter: str, value: str) -> Json:
    detail = f"User has been suspended: [{value}]."
    return problem("resource-not-found", "Forbidden", detail, **_resource("user", parameter, value))


def not_authorized(kind: str, parameter: str, value: str, section: str = "data") -> Json:
    name = "Tweet" if kind == "tweet" else kind
    detail = f"Sorry, you are not authorized to see the {name} with {parameter}: [{value}]."
    where = _resource(kind, parameter, value) | {"section": section}
    return problem("not-authorized-for-resource", "Authorization Error", detail, **where)


def _resource(kind: str, parameter: str, value: str) -> Json:
    return {"resource_type": kind, "resource_id": value, "parameter": parameter, "value": value}
