"""Filling the templates. Every value is escaped."""

from functools import partial
from urllib.parse import urlencode

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse

from stook_archive.files import file_name_for
from stook_archive.version import VERSION
from stook_services.web import wording

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("stook_services.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)


def link(path: str, **parameters: object) -> str:
    query = urlencode({name: value for name, value in parameters.items() if value})
    return f"{path}?{query}" if query else path


def render(request: Request, template: str, status: int = 200, **values: object) -> HTMLResponse:
    """Templates get `again`, which links to this page with some parameters changed."""
    path = request.scope["path"]
    kept = {name: value for name, value in request.query_params.items() if name in _KEPT}
    again = partial(link, path, **kept)
    page = _templates.get_template(f"{template}.html")
    text = page.render(values, path=path, again=again, asked=kept)
    return HTMLResponse(text.encode(errors="replace"), status)


_KEPT = ("q", "since", "until", "id", "url", "order", "topic", "rank")
_templates.globals.update(link=link, version=VERSION)
_templates.filters["slug"] = file_name_for
for _name in ("number", "plural", "size", "duration", "clock", "stamp", "ago"):
    _templates.filters[_name] = getattr(wording, _name)
