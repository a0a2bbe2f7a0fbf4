"""Adding, changing and removing classes."""

from collections.abc import Iterable
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from msnet.studio.project import LabelClass
from msnet.studio.server.routes.messages import Fields, json_response, read_body, session_of


class NewClass(Fields):
    name: str
    color: str | None = None


class ClassChange(Fields):
    name: str | None = None
    color: str | None = None


class Merge(Fields):
    into: int


def describe_classes(classes: Iterable[LabelClass]) -> list[dict[str, Any]]:
    return [{"value": each.value, "name": each.name, "color": each.colour} for each in classes]


async def add(request: Request) -> Response:
    body = await read_body(request, NewClass)
    added = await run_in_threadpool(session_of(request).project.add_class, body.name, body.color)
    return _changed(request, value=added.value)


async def change(request: Request) -> Response:
    body = await read_body(request, ClassChange)
    project = session_of(request).project
    await run_in_threadpool(project.change_class, _value(request), name=body.name, colour=body.color)
    return _changed(request)


async def merge(request: Request) -> Response:
    body = await read_body(request, Merge)
    await run_in_threadpool(session_of(request).model.remove_class, _value(request), body.into)
    return _changed(request)


async def delete(request: Request) -> Response:
    await read_body(request, Fields)
    await run_in_threadpool(session_of(request).model.remove_class, _value(request))
    return _changed(request)


async def restore(request: Request) -> Response:
    await read_body(request, Fields)
    await run_in_threadpool(session_of(request).model.restore_class, _value(request))
    return _changed(request)


def _value(request: Request) -> int:
    text = request.path_params["value"]
    if not text.isdecimal() or len(text) > 3:
        raise HTTPException(404, "There is no such class.")
    return int(text)


def _changed(request: Request, **more: int) -> Response:
    session = session_of(request)
    session.classes_changed()
    return json_response({"classes": describe_classes(session.project.classes()), **more})


ROUTES = [
    Route("/api/classes", add, methods=["POST"]),
    Route("/api/classes/{value}", change, methods=["POST"]),
    Route("/api/classes/{value}/merge", merge, methods=["POST"]),
    Route("/api/classes/{value}/delete", delete, methods=["POST"]),
    Route("/api/classes/{value}/restore", restore, methods=["POST"]),
]
