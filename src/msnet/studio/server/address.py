"""Where the studio listens, and the token that lets its page in."""

import hashlib
import json
import os
import secrets
import socket
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from msnet.errors import SettingsError
from msnet.files import write_text

HOST = "127.0.0.1"
_TOKEN_SECONDS = 24 * 3600  # for which a restart keeps the token


@dataclass(frozen=True)
class Address:
    port: int
    token: str

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}/?token={self.token}"


def new_token() -> str:
    return secrets.token_hex(20)


def listen(project: Path, port: int | None) -> tuple[socket.socket, Address]:
    """Take `port`, or else the project's last port or any free one.

    A page that was left open finds a restarted server at the same address, and sends it what is not saved yet.
    """
    earlier = _earlier_address(project)
    if earlier and port in (None, earlier.port):
        with suppress(OSError):  # another port gets another token: whoever holds this one may have heard it
            return _bind(earlier.port), earlier
    try:
        listener = _bind(port or 0)
    except OSError as error:
        raise SettingsError(
            f"Cannot listen on port {port or 0}: {os.strerror(error.errno or 0)}. "
            "Give another --port, or leave it out to take a free one."
        ) from None
    return listener, Address(listener.getsockname()[1], new_token())


def remember(project: Path, address: Address) -> None:
    """Keep the address among the user's own files. A project may be shared, so it holds no token."""
    path = _address_file(project)
    with suppress(OSError):  # then the next start has another address
        if _earlier_address(project) == address:
            return
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_text(path, json.dumps(asdict(address)))
        for other in path.parent.iterdir():
            if _has_expired(other):
                other.unlink()


def _bind(port: int) -> socket.socket:
    listener = socket.create_server((HOST, port))
    # Connections inherit this. Without it a small answer can wait 40 ms for the browser's acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _earlier_address(project: Path) -> Address | None:
    path = _address_file(project)
    try:
        if _has_expired(path):
            return None
        return Address(**json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def _has_expired(path: Path) -> bool:
    return time.time() - path.stat().st_mtime > _TOKEN_SECONDS


def _address_file(project: Path) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser())
    name = hashlib.sha256(os.fsencode(project.resolve())).hexdigest()[:32]
    return cache / "msnet" / "studio" / f"{name}.json"
