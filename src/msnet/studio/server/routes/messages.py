"""Reading requests, and writing answers."""

import json
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from msnet.studio.project import Item
from msnet.studio.server.guard import MAX_BODY_BYTES, TOO_LARGE
from msnet.studio.server.session import Session

Model = TypeVar("Model", bound=BaseModel)


class Fields(BaseModel, extra="forbid", allow_inf_nan=False):
    """A request's body or query. Alone, it is the empty one."""


def session_of(request: Request) -> Session:
    return request.app.state.session


def item_of(request: Request, key: str | None = None) -> Item:
    """The item with `key`, or with the key in the path."""
    try:
        return session_of(request).project.item(key or request.path_params["key"])
    except KeyError:
        raise HTTPException(404, "There is no such image. Reload the page.") from None


def read_query(request: Request, kind: type[Model]) -> Model:
    try:
        return kind.model_validate(dict(request.query_params))
    except ValidationError as error:
        raise _bad_request(error) from None


async def read_body(request: Request, kind: type[Model]) -> Model:
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "Send JSON, as application/json.")
    body = bytearray()
    async for chunk in request.stream():  # a chunked body states no length
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise HTTPException(413, TOO_LARGE)
    try:
        return kind.model_validate_json(body, strict=True)
    except ValidationError as error:
        raise _bad_request(error) from None


def json_response(content: Any, status: int = 200) -> Response:
    """In ASCII, which also carries the bytes of a file name that are no text."""
    return Response(json.dumps(content, separators=(",", ":")), status, media_type="application/json")


def _bad_request(error: ValidationError) -> HTTPException:
    first = error.errors()[0]
    where = ".".join(str(part) for part in first["loc"]) or "The request"
    return HTTPException(400, f"{where[:100]}: {first['msg'].removeprefix('Value error, ')[:200]}.")
