"""Downloads, from a server of the test's own on loopback."""

import hashlib
import io
import random
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from msnet.cli import main
from msnet.data import download as downloading
from msnet.data.download import Archive, download
from msnet.errors import DataError

CONTENT = random.Random(0).randbytes(300_000)


def packed(name, member="set/a.bin"):
    buffer = io.BytesIO()
    if name.endswith(".zip"):
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr(member, CONTENT)
    else:
        with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
            info = tarfile.TarInfo(member)
            info.size = len(CONTENT)
            archive.addfile(info, io.BytesIO(CONTENT))
    return buffer.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if server.ranges else 0
        server.starts.append(start)
        if self.path.startswith("/empty/"):
            return self.send_error(404)
        if server.body is None or start >= len(server.body):
            return self.send_error(404 if server.body is None else 416)
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(server.body) - start))
        self.end_headers()
        self.wfile.write(server.body[start:][: server.cuts.pop(0) if server.cuts else None])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(downloading.time, "sleep", lambda _: None)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.starts, server.cuts, server.ranges = [], [], True
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def offer(server, name="set.tgz", **member):
    server.body = packed(name, **member)
    return [Archive(f"{server.url}/{name}", "sha1", hashlib.sha1(server.body).hexdigest())]


@pytest.mark.parametrize("name", ["set.zip", "set.tgz"])
def test_a_broken_transfer_resumes(tmp_path, server, name):
    archives, server.cuts = offer(server, name), [70_000, 100_000]
    download(archives, tmp_path)
    assert (tmp_path / "set/a.bin").read_bytes() == CONTENT
    download(archives, tmp_path)
    assert server.starts == [0, 70_000, 170_000]


def test_a_later_run_goes_on(tmp_path, server):
    archives, server.cuts = offer(server), [70_000, 0, 0, 0, 0, 0]
    with pytest.raises(DataError, match="Run this again to go on"):
        download(archives, tmp_path)
    download(archives, tmp_path)
    assert server.starts[-1] == 70_000
    assert (tmp_path / "set/a.bin").read_bytes() == CONTENT


@pytest.mark.parametrize(("ranges", "have"), [(False, 1000), (True, None)])
def test_no_ranges_or_nothing_left_to_fetch(tmp_path, server, ranges, have):
    archives, server.ranges = offer(server), ranges
    (tmp_path / ".set.tgz.msnet-download").write_bytes(server.body[:have])
    download(archives, tmp_path)
    assert (tmp_path / "set/a.bin").read_bytes() == CONTENT


def test_damaged_or_missing_archives(tmp_path, server):
    archives = offer(server)
    server.body = server.body[::-1]
    with pytest.raises(DataError, match="checksum"):
        download(archives, tmp_path)
    assert not list(tmp_path.glob("set*"))
    server.body = None
    with pytest.raises(DataError, match="Not Found"):
        download(archives, tmp_path)


def test_unpacking_stays_inside_and_overwrites_nothing(tmp_path, server):
    with pytest.raises(DataError, match="cannot be unpacked"):
        download(offer(server, "bad.tgz", member="../../a.bin"), tmp_path / "out")
    assert not (tmp_path / "a.bin").exists()
    (tmp_path / "out/set").mkdir()
    (tmp_path / "out/set/a.bin").write_text("mine")
    archives = offer(server)
    with pytest.raises(FileExistsError, match="--overwrite"):
        download(archives, tmp_path / "out")
    assert (tmp_path / "out/set/a.bin").read_text() == "mine"
    download(archives, tmp_path / "out", overwrite=True)
    assert (tmp_path / "out/set/a.bin").read_bytes() == CONTENT


def test_a_link_out_of_the_archive_is_refused(tmp_path):
    link = tarfile.TarInfo("set")
    link.type, link.linkname = tarfile.SYMTYPE, ".."
    with tarfile.open(tmp_path / "set.tar", "w") as archive:
        archive.addfile(link)
    checksum = hashlib.sha1((tmp_path / "set.tar").read_bytes()).hexdigest()
    with pytest.raises(DataError, match="no file of the archive"):
        download([Archive("set.tar", "sha1", checksum)], tmp_path)


def test_what_a_mirror_lacks_comes_from_the_official_server(tmp_path, server, monkeypatch):
    monkeypatch.delattr(tarfile.TarFile, "extractall")  # its filter is missing before Python 3.11.4
    download(offer(server), tmp_path, mirror=f"{server.url}/empty")
    assert (tmp_path / "set/a.bin").read_bytes() == CONTENT


def test_the_command_with_a_mirror(tmp_path, server, monkeypatch):
    (archive,) = offer(server)
    monkeypatch.setitem(downloading.ARCHIVES, "ade20k", [archive])
    main(["download", "ade20k", "--out", str(tmp_path), "--mirror", f"{server.url}/copies/"])
    assert (tmp_path / "set/a.bin").read_bytes() == CONTENT
