"""The studio's local server. Nothing on the way to the first image imports torch."""

import os
import socket
import sys
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from msnet.data import DataOptions
from msnet.errors import SettingsError

try:
    import uvicorn
    from starlette.types import ASGIApp
except ImportError:
    raise SettingsError(
        "The studio needs the studio extra. Install it with: pip install starlette uvicorn"
    ) from None

from msnet.studio.project import Project
from msnet.studio.server.address import Address, listen, remember
from msnet.studio.server.guard import Guard
from msnet.studio.server.routes import create_app
from msnet.studio.server.session import Session

__all__ = ["running"]

_SECONDS_TO_FINISH = 5  # for the requests that are under way when the server stops


@contextmanager
def running(
    data: str | Path,
    project: str | Path,
    *,
    run: str | Path | None = None,
    port: int | None = None,
    options: DataOptions | None = None,
    overwrite: bool = False,
    open_browser: bool = False,
) -> Iterator[str]:
    """Serve the studio from a thread while the block lasts, and give its address.

    The arguments are those of `msnet label`. Leaving the block stops a running job; a training keeps its model.
    """
    folder = Path(project)
    options = options or DataOptions()
    start, classes = None, None
    if run is not None:
        from msnet import store

        start = store.find_run(run).resolve()
        config = store.read_config(start)
        classes = config.classes
        options = options.with_remembered(config.data)

    with ExitStack() as stack:
        listener, address = listen(folder, port)
        stack.enter_context(listener)
        opened = Project.open(Path(data), folder, options=options, classes=classes, overwrite=overwrite)
        stack.enter_context(opened)
        remember(folder, address)
        session = stack.enter_context(closing(Session(opened, start)))
        guard = Guard(create_app(session), address.token)
        stack.enter_context(_serving(guard, listener))
        stack.callback(session.changes.close)
        session.start()
        if open_browser:
            _open_browser(Address(address.port, guard.single_use_token()))
        yield address.url


@contextmanager
def _serving(app: ASGIApp, listener: socket.socket) -> Iterator[None]:
    config = uvicorn.Config(
        app,
        loop="asyncio",
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,  # every path holds the token
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=120,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="msnet-server", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()


def _open_browser(address: Address) -> None:
    has_screen = any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))
    if sys.platform == "linux" and not has_screen:  # a text browser would take over the terminal
        return
    threading.Thread(target=webbrowser.open, args=(address.url,), daemon=True).start()
