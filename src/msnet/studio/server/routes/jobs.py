"""Starting and stopping jobs, and fetching their results."""

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response, StreamingResponse
from starlette.routing import Route

from msnet.shell import command_line
from msnet.studio.server.jobs import KINDS, JobOptions
from msnet.studio.server.jobs.zip_stream import zip_stream
from msnet.studio.server.routes.messages import Fields, json_response, read_body, read_query, session_of

# The sandbox keeps the report, which is a file that anyone may have changed, from acting as the page.
_REPORT_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'; sandbox"
    ),
    "Cross-Origin-Opener-Policy": "unsafe-none",  # a browser may refuse a sandboxed document with any other
}


async def start(request: Request) -> Response:
    jobs, kind = session_of(request).jobs, _kind(request)
    options = await read_body(request, JobOptions)
    await run_in_threadpool(jobs.start, kind, options)
    return json_response(await run_in_threadpool(jobs.describe, kind))


async def stop(request: Request) -> Response:
    jobs, kind = session_of(request).jobs, _kind(request)
    await read_body(request, Fields)
    await run_in_threadpool(jobs.stop, kind)
    return json_response(await run_in_threadpool(jobs.describe, kind))


def command(request: Request) -> Response:
    arguments = session_of(request).runs.arguments(_kind(request), read_query(request, JobOptions))
    return json_response({"command": command_line(arguments)})


def download(request: Request) -> Response:
    name = request.path_params["name"]
    path = session_of(request).runs.results(_kind(request)).get(name)
    if path is None:
        raise HTTPException(404, "The job has no such result.")
    if path.is_dir():
        headers = {"Content-Disposition": f'attachment; filename="{name}"'}
        return StreamingResponse(zip_stream(path), headers=headers, media_type="application/zip")
    return FileResponse(path, filename=name, media_type="application/octet-stream")


def report(request: Request) -> Response:
    path = session_of(request).runs.report()
    if path is None:
        raise HTTPException(404, "There is no report yet.")
    return FileResponse(path, headers=_REPORT_HEADERS, media_type="text/html")


def _kind(request: Request) -> str:
    kind = request.path_params["kind"]
    if kind not in KINDS:
        raise HTTPException(404, "There is no such job.")
    return kind


ROUTES = [
    Route("/api/jobs/{kind}", start, methods=["POST"]),
    Route("/api/jobs/{kind}/stop", stop, methods=["POST"]),
    Route("/api/jobs/{kind}/command", command),
    Route("/api/jobs/{kind}/files/{name}", download),
    Route("/report", report),
]
