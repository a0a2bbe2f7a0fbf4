"""All that a page shows apart from items. A page asks again and again, and each answer waits for a change."""

from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from msnet.studio.server.jobs import KINDS
from msnet.studio.server.routes.classes import describe_classes
from msnet.studio.server.routes.messages import Fields, json_response, read_body, read_query, session_of
from msnet.studio.server.session import Session

_LONGEST_WAIT = 20  # seconds


class KnownState(Fields):
    after: int | None = None
    session: str | None = None


async def get_state(request: Request) -> Response:
    session, known = session_of(request), read_query(request, KnownState)
    if known.after is not None and known.session in (None, session.id):
        await session.changes.wait(known.after, _LONGEST_WAIT)
    return json_response(await run_in_threadpool(_describe, session))


async def retry(request: Request) -> Response:
    await read_body(request, Fields)
    session_of(request).retry()
    return json_response({})


async def drawing(request: Request) -> Response:
    """A stroke has begun, so the cores should be free by its end."""
    await read_body(request, Fields)
    session_of(request).background.hold()
    return json_response({})


def _describe(session: Session) -> dict[str, Any]:
    version = session.changes.version  # first, so that a change during the rest is not missed
    project = session.project
    items = project.items()
    start = project.last_edited() or next(iter(items), None)
    activity = session.background.activity
    jobs = {kind: session.jobs.describe(kind) for kind in KINDS}
    return {
        "session": session.id,
        "version": version,
        "data": str(project.data),
        "project": str(project.folder),
        "classes": describe_classes(project.classes()),
        "removed_classes": describe_classes(project.removed_classes()),
        "counts": {"items": len(items), "labelled": len(session.strip.labelled_keys())},
        "items_version": session.strip.version,
        "start": start and start.key,
        "review": project.review,
        "model": _describe_model(session),
        "activity": activity and activity._asdict(),
        "problems": _describe_problems(session),
        "jobs": jobs,
        "report": session.runs.report() and "report",
    }


def _describe_model(session: Session) -> dict[str, Any]:
    model = session.model
    status, current = model.status, model.current
    run = current.run if current else session.runs.for_overlay
    if run and run.is_relative_to(session.project.folder):
        run = run.relative_to(session.project.folder)
    return {
        "status": status,
        "source": "run" if run else "pretrained",
        "run": run and run.as_posix(),
        "version": model.version,
        "can_predict": model.can_predict,
    }


def _describe_problems(session: Session) -> list[dict[str, str]]:
    problems = dict(session.changes.problems)
    for number, text in enumerate(session.project.problems()):
        problems[f"project-{number}"] = text
    return [{"id": topic, "text": text} for topic, text in problems.items()]


ROUTES = [
    Route("/api/state", get_state),
    Route("/api/retry", retry, methods=["POST"]),
    Route("/api/drawing", drawing, methods=["POST"]),
]
