"""The items and their pictures."""

from typing import Annotated, Any

from pydantic import Field
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from msnet.studio.project import Item, Labels
from msnet.studio.server.display import Contrast, default_bands, full_size
from msnet.studio.server.routes.messages import Fields, item_of, json_response, read_query, session_of
from msnet.studio.server.session import Session
from msnet.studio.server.strip import Order, Show

_KEEP_A_WHILE = {"Cache-Control": "private, max-age=60"}


class ListingQuery(Fields):
    order: Order = "name"
    show: Show = "all"
    offset: Annotated[int, Field(ge=0, le=10**9)] = 0
    limit: Annotated[int, Field(ge=0, le=500)] = 100
    find: Annotated[str, Field(max_length=200)] = ""
    locate: str | None = None


class NextQuery(Fields):
    after: str | None = None
    review: bool = False


def describe_item(session: Session, item: Item) -> dict[str, Any]:
    status = session.project.status(item)
    return {
        "key": item.key,
        "name": item.name,
        "status": "labelled" if status.labelled else "empty",
        "suggested": not status.labelled and item in session.strip.suggested,
        "doubt": session.model.doubts.get(item.key),
        "doubtful": session.strip.is_doubtful(item),
        "revision": status.revision,
        "mosaic": item.mosaic,
    }


def describe_open_item(session: Session, item: Item, labels: Labels) -> dict[str, Any]:
    info = session.project.info(item)
    return describe_item(session, item) | {
        "revision": labels.revision,
        "width": info.width,
        "height": info.height,
        "bands": info.bands,
        "dtype": info.dtype,
        "adjustable": info.dtype != "uint8" or info.bands not in (1, 3),
        "default_bands": default_bands(info.bands),
        "can_undo": labels.can_undo,
        "can_redo": labels.can_redo,
        "pixels": labels.pixels(),
        "problem": labels.problem,
    }


def list_items(request: Request) -> Response:
    session, query = session_of(request), read_query(request, ListingQuery)
    items = session.strip.listing(query.order, query.show, query.find)
    position = None
    if query.locate:
        position = next((index for index, item in enumerate(items) if item.key == query.locate), None)
    page = [describe_item(session, item) for item in items[query.offset : query.offset + query.limit]]
    return json_response({"total": len(items), "offset": query.offset, "items": page, "position": position})


def open_item(request: Request) -> Response:
    session, item = session_of(request), item_of(request)
    session.open(item)
    return json_response(describe_open_item(session, item, session.project.labels(item)))


def next_item(request: Request) -> Response:
    strip, query = session_of(request).strip, read_query(request, NextQuery)
    after = item_of(request, query.after) if query.after else None
    if query.review:
        item, reason = strip.next_to_review(after)
    else:
        item, reason = strip.next_to_label(after)
    return json_response({"key": item and item.key, "reason": reason})


async def image(request: Request) -> Response:
    item, contrast = item_of(request), read_query(request, Contrast)
    async with request.app.state.image_turns:
        if await request.is_disconnected():  # the user has moved on
            return Response(status_code=204)
        picture = await run_in_threadpool(session_of(request).project.pixels, item)
        content, media_type = await run_in_threadpool(full_size, picture, contrast)
    return Response(content, media_type=media_type)


async def thumbnail(request: Request) -> Response:
    item = item_of(request)
    async with request.app.state.preview_turn:
        if await request.is_disconnected():
            return Response(status_code=204)
        content = await run_in_threadpool(session_of(request).previews.thumbnail, item)
    return Response(content, media_type="image/jpeg", headers=_KEEP_A_WHILE)


def mosaic(request: Request) -> Response:
    session, tiles = session_of(request), _tiles(request)
    described, height, width = [], 0, 0
    for tile in tiles:
        window = tile.window
        assert window
        place = {"x": window.left, "y": window.top, "width": window.width, "height": window.height}
        described.append(describe_item(session, tile) | place)
        height = max(height, window.top + window.height)
        width = max(width, window.left + window.width)
    return json_response({"name": tiles[0].path.name, "width": width, "height": height, "tiles": described})


async def overview(request: Request) -> Response:
    path, contrast = _tiles(request)[0].path, read_query(request, Contrast)
    async with request.app.state.image_turns:
        content = await run_in_threadpool(session_of(request).previews.overview, path, contrast)
    return Response(content, media_type="image/jpeg", headers=_KEEP_A_WHILE)


def _tiles(request: Request) -> tuple[Item, ...]:
    try:
        return session_of(request).project.tiles(request.path_params["mosaic"])
    except KeyError:
        raise HTTPException(404, "There is no such mosaic. Reload the page.") from None


ROUTES = [
    Route("/api/items", list_items),
    Route("/api/items/{key}", open_item),
    Route("/api/items/{key}/image", image),
    Route("/api/items/{key}/thumbnail", thumbnail),
    Route("/api/next", next_item),
    Route("/api/mosaics/{mosaic}", mosaic),
    Route("/api/mosaics/{mosaic}/overview", overview),
]
