"""Who gets in. Every request passes here first.

The token is the first part of every path. A cookie would not do, since browsers send a host's cookies to all of
its ports, and so to any other local server.
"""

import re
import secrets

from starlette.datastructures import Headers, MutableHeaders, QueryParams
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from msnet.studio.server.address import new_token

MAX_BODY_BYTES = 1_000_000
TOO_LARGE = f"A request may hold at most {MAX_BODY_BYTES:,} bytes."

_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d{1,5})?")  # any port, for an SSH tunnel
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; connect-src 'self'; "
        "worker-src 'self'; font-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    """Passes on the requests under /TOKEN/ that come from this machine's own page, without that prefix."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token
        self._single_use_token: str | None = None

    def single_use_token(self) -> str:
        """For opening the browser, whose command line other users of the machine can read."""
        self._single_use_token = new_token()
        return self._single_use_token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        answer = self._own_answer(scope)
        if answer:
            await answer(scope, receive, send_with_headers)
            return
        path = scope["path"].removeprefix(f"/{self._token}")
        await self._app({**scope, "path": path}, receive, send_with_headers)

    def _own_answer(self, scope: Scope) -> Response | None:
        """A refusal, or the way from the start-up address to the page."""
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if not _LOOPBACK_HOST.fullmatch(host):
            return _refusal(403, "The studio answers only as 127.0.0.1 or localhost.")
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return _refusal(403, "The studio answers only its own page.")

        first, slash, _ = scope["path"].removeprefix("/").partition("/")
        if not first and self._admits(QueryParams(scope["query_string"]).get("token", "")):
            return RedirectResponse(f"/{self._token}/", 303)
        if not _same(first, self._token):
            return _refusal(403, "Open the address that `msnet label` printed, with its token.")
        if not slash:
            return RedirectResponse(f"/{self._token}/", 303)
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return _refusal(413, TOO_LARGE)
        return None

    def _admits(self, token: str) -> bool:
        if self._single_use_token and _same(token, self._single_use_token):
            self._single_use_token = None
            return True
        return _same(token, self._token)


def _same(given: str, token: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), token.encode())


def _refusal(status: int, reason: str) -> Response:
    return JSONResponse({"error": reason}, status)
