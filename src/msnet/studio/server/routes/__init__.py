"""The HTTP API, and the page's own files. No route takes a path: items have keys, and results fixed names."""

import asyncio
import mimetypes
from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from msnet.errors import DataError, MSNetError
from msnet.studio.project import ConflictError, EditError
from msnet.studio.server.routes import classes, items, jobs, labels, state
from msnet.studio.server.routes.messages import json_response, session_of
from msnet.studio.server.session import Session

STATIC = Path(__file__).parents[2] / "static"
# The system's own table may be wrong, as on Windows, and then browsers refuse the modules.
_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


def create_app(session: Session) -> Starlette:
    for suffix, media_type in _MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    routes = [
        Route("/", _page),
        Mount("/static", StaticFiles(directory=STATIC, check_dir=False)),
        *state.ROUTES,
        *items.ROUTES,
        *labels.ROUTES,
        *classes.ROUTES,
        *jobs.ROUTES,
    ]
    errors = (HTTPException, ClientDisconnect, MSNetError, OSError, Exception)
    app = Starlette(routes=routes, exception_handlers=dict.fromkeys(errors, _error_response))
    app.router.redirect_slashes = False  # the redirect would lack the token
    app.state.session = session
    app.state.model_turn = asyncio.Lock()
    app.state.image_turns = asyncio.Semaphore(2)  # each may decode a large file
    app.state.preview_turn = asyncio.Lock()
    return app


async def _page(request: Request) -> Response:
    session_of(request).background.look_for_new_images()
    return FileResponse(STATIC / "index.html")


async def _error_response(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return json_response({"error": error.detail}, error.status_code)
    answer: dict[str, object] = {"error": str(error)}
    if isinstance(error, ConflictError):
        if error.revision is not None:
            answer["revision"] = error.revision
        return json_response(answer, 409)
    if isinstance(error, OSError):
        return json_response(answer, 507)
    if isinstance(error, DataError) and not isinstance(error, EditError):
        return json_response(answer, 422)
    if isinstance(error, MSNetError | ClientDisconnect):
        return json_response(answer, 400)
    return json_response(
        {"error": f"The studio has a fault ({type(error).__name__}). Its terminal says more."}, 500
    )
