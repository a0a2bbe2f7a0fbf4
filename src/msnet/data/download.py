"""Fetching, verifying and unpacking the paper's three data sets."""

import hashlib
import http.client
import shutil
import ssl
import tarfile
import time
import urllib.error
import urllib.request
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from msnet.errors import DataError
from msnet.progress import bar, note

_TRIES = 5  # in a row that bring no new bytes
_CHUNK = 2**16


@dataclass(frozen=True)
class Archive:
    url: str
    algorithm: str
    checksum: str

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


_VOC = "https://thor.robots.ox.ac.uk/pascal/VOC"
_BERKELEY = "https://www2.eecs.berkeley.edu/Research/Projects/CS/vision/grouping"
ARCHIVES = {
    "voc2011": (
        Archive(f"{_VOC}/voc2011/VOCtrainval_25-May-2011.tar", "md5", "6c3384ef61512963050cb5d687e5bf1e"),
        Archive(f"{_BERKELEY}/semantic_contours/benchmark.tgz", "md5", "82b4d87ceb2ed10f6038a1cba92111cb"),
    ),
    "pascal-context": (
        Archive(f"{_VOC}/voc2010/VOCtrainval_03-May-2010.tar", "md5", "da459979d0c395079b5c75ee67908abb"),
        Archive(
            "https://cs.stanford.edu/~roozbeh/pascal-context/trainval.tar.gz",
            "md5",
            "df034edb2c12aa7d33b42b20bb1796e3",
        ),
    ),
    "ade20k": (
        Archive(
            "http://data.csail.mit.edu/places/ADEchallenge/ADEChallengeData2016.zip",
            "sha1",
            "219e1696abb36c8ba3a3afe7fb2f4b4606a897c7",
        ),
    ),
}


def download(archives: Sequence[Archive], out: Path, *, mirror: str | None = None) -> None:
    """Fetch each archive into `out`, and unpack it there. Run again, it goes on where it stopped.

    `mirror` is the address of a folder with the same file names. An archive already in `out` is used as it is.
    """
    if mirror and not mirror.lower().startswith(("http://", "https://")):
        raise DataError(f"--mirror {mirror} is no http or https address. Put local archives into {out}.")
    out.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(out / ".download.lock", timeout=0):
            for archive in archives:
                _get(archive, f"{mirror.rstrip('/')}/{archive.name}" if mirror else archive.url, out)
    except Timeout:
        raise DataError(f"Another download into {out} is running. Wait for it to end.") from None


def _get(archive: Archive, url: str, out: Path) -> None:
    whole, record = out / archive.name, out / f".{archive.name}.unpacked"
    if record.exists() and all((out / name).exists() for name in record.read_text("utf-8").splitlines()):
        note(f"{archive.name} is already unpacked.")
        return
    file = whole if whole.exists() else out / f"{archive.name}.part"
    if file != whole:
        _fetch(url, file)
    with file.open("rb") as opened:
        found = hashlib.file_digest(opened, lambda: hashlib.new(archive.algorithm, usedforsecurity=False))
    if found.hexdigest() != archive.checksum:
        if file != whole:
            file.unlink()
        fix = "Remove it, and run this again." if file == whole else "It was removed: run this again."
        raise DataError(
            f"{file} is damaged: its {archive.algorithm} checksum is {found.hexdigest()}, "
            f"not {archive.checksum}. {fix}"
        )
    file.replace(whole)
    note(f"Unpacking {archive.name}")
    record.write_text("\n".join(_unpack(whole, out)), "utf-8")


def _fetch(url: str, part: Path) -> None:
    """Complete `part`, asking only for the bytes that it lacks."""
    part.touch()
    failures, most = 0, part.stat().st_size
    while True:
        try:
            return _fetch_once(url, part)
        except (
            urllib.error.URLError,
            http.client.HTTPException,
            ConnectionError,
            TimeoutError,
            ssl.SSLError,
        ) as error:
            code = error.code if isinstance(error, urllib.error.HTTPError) else 500
            if code == 416:  # there is nothing after the bytes that we have
                return None
            failures = 0 if part.stat().st_size > most else failures + 1
            most = max(most, part.stat().st_size)
            if code < 500 or failures >= _TRIES:
                raise DataError(
                    f"{url} cannot be fetched ({getattr(error, 'reason', error)}). Run this again to go on, "
                    f"or use --mirror, or put the file into {part.parent} yourself."
                ) from error
            time.sleep(0.5 * failures)


def _fetch_once(url: str, part: Path) -> None:
    have = part.stat().st_size
    headers = {"User-Agent": "msnet"} | ({"Range": f"bytes={have}-"} if have else {})
    with urllib.request.urlopen(urllib.request.Request(url, headers=headers), timeout=30) as response:
        have = have if response.status == 206 else 0  # a server may send everything again
        total = have + int(response.headers.get("Content-Length", 0))
        with part.open("ab" if have else "wb") as file, bar(part.stem, total) as progress:
            while chunk := response.read(_CHUNK):
                have += file.write(chunk)
                progress.update(have, f"{have / 1e6:.0f} MB")
    if have < total:
        raise ConnectionError("the transfer broke off")


def _unpack(archive: Path, out: Path) -> list[str]:
    """Unpack beside `out`'s files and then move in, so that none is overwritten. Gives the top names."""
    scratch = out / ".unpacking"
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        if archive.suffix == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                zipped.extractall(scratch)
        else:
            with tarfile.open(archive) as tar:
                tar.extractall(scratch, filter="data")  # refuses paths and links that lead outside
        names = sorted(path.name for path in scratch.iterdir())
        _move_in(scratch, out)
    except (tarfile.TarError, zipfile.BadZipFile) as error:
        raise DataError(f"{archive} cannot be unpacked: {error}.") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return names


def _move_in(source: Path, target: Path) -> None:
    for path in source.iterdir():
        if not (target / path.name).exists():
            path.rename(target / path.name)
        elif path.is_dir():
            _move_in(path, target / path.name)
