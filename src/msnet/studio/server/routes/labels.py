"""An item's labels, its prediction, and edits. Masks travel as planes of raw bytes, which the page colours."""

import asyncio
import json
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from msnet.studio.project import Accept, Brush, ConflictError, Edit, Erase, Item, Polygon, Redo, Undo
from msnet.studio.server.routes.items import describe_open_item
from msnet.studio.server.routes.messages import Fields, item_of, json_response, read_body, session_of
from msnet.studio.server.session import Session

Point = tuple[float, float]  # the project checks the limits


class BrushFields(Fields):
    kind: Literal["brush"]
    value: int
    radius: float
    points: list[Point]


class EraseFields(Fields):
    kind: Literal["erase"]
    radius: float
    points: list[Point]


class PolygonFields(Fields):
    kind: Literal["polygon"]
    value: int
    points: list[Point]


class AcceptRegionFields(Fields):
    kind: Literal["accept_region"]
    prediction: int
    point: Point


class AcceptAllFields(Fields):
    kind: Literal["accept_all"]
    prediction: int


class HistoryFields(Fields):
    kind: Literal["undo", "redo"]


EditFields = BrushFields | EraseFields | PolygonFields | AcceptRegionFields | AcceptAllFields | HistoryFields


class EditRequest(Fields):
    revision: int
    id: Annotated[str, Field(max_length=64)] | None = None
    edit: Annotated[EditFields, Field(discriminator="kind")]


def get_labels(request: Request) -> Response:
    labels = session_of(request).project.labels(item_of(request))
    return _planes(labels.drawn, labels.accepted, revision=labels.revision)


async def get_prediction(request: Request) -> Response:
    session, item = session_of(request), item_of(request)
    async with request.app.state.model_turn:
        if await request.is_disconnected():  # the user has moved on
            return Response(status_code=204)
        version = session.model.version
        prediction = await asyncio.wrap_future(session.model_thread.submit(session.model.predict, item))
    if prediction is None:
        return Response(status_code=204)
    return _planes(prediction.labels, prediction.uncertainty, id=prediction.id, model_version=version)


async def post_edit(request: Request) -> Response:
    body = await read_body(request, EditRequest)
    return await run_in_threadpool(_apply, session_of(request), item_of(request), body)


def _apply(session: Session, item: Item, body: EditRequest) -> Response:
    labels = session.edit(item, _edit(session, item, body.edit), body.revision, body.id)
    return json_response(describe_open_item(session, item, labels))


def _edit(session: Session, item: Item, fields: EditFields) -> Edit:
    if isinstance(fields, BrushFields):
        return Brush(fields.value, fields.radius, fields.points)
    if isinstance(fields, EraseFields):
        return Erase(fields.radius, fields.points)
    if isinstance(fields, PolygonFields):
        return Polygon(fields.value, fields.points)
    if isinstance(fields, HistoryFields):
        return Undo() if fields.kind == "undo" else Redo()

    prediction = session.model.predictions.find(item, fields.prediction)
    if prediction is None:
        raise ConflictError("That prediction is out of date, so it was not accepted. Look at the new one.")
    if isinstance(fields, AcceptRegionFields):
        return Accept(prediction.labels, fields.point)
    return Accept(prediction.labels)


def _planes(first: NDArray[np.uint8], second: NDArray[np.uint8], **facts: int) -> Response:
    height, width = first.shape
    headers = {"X-Meta": json.dumps({"width": width, "height": height, **facts})}
    return Response(
        first.tobytes() + second.tobytes(), headers=headers, media_type="application/octet-stream"
    )


ROUTES = [
    Route("/api/items/{key}/labels", get_labels),
    Route("/api/items/{key}/prediction", get_prediction),
    Route("/api/items/{key}/edits", post_edit, methods=["POST"]),
]
