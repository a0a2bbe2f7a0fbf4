"""Fetching, verifying and unpacking the paper's three data sets."""

import errno
import filecmp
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
from msnet.files import OverwriteError, WriteError, write_text
from msnet.progress import bar, note

_TRIES = 5  # in a row that bring no new bytes
_CHUNK = 2**16


class _RefusedError(DataError):
    """The server answered that it does not give this file."""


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
            "https://roozbehm.info/pascal-context/trainval.tar.gz",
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


def download(
    archives: Sequence[Archive], out: Path, *, mirror: str | None = None, overwrite: bool = False
) -> None:
    """Fetch each archive into `out`, and unpack it there. Run again, it goes on where it stopped.

    `mirror` is the address of a folder with the same file names; what it lacks comes from the official
    server. An archive already in `out` is used as it is. `overwrite` unpacks again, over changed files.
    """
    if mirror and not mirror.lower().startswith(("http://", "https://")):
        raise DataError(f"--mirror {mirror} is no http or https address. Put local archives into {out}.")
    out.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(out / ".download.lock", timeout=0):
            for archive in archives:
                record = out / f".{archive.name}.unpacked"
                if _is_unpacked(record) and not overwrite:
                    note(f"{archive.name} is already unpacked.")
                    continue
                file = _get(archive, out, mirror)
                note(f"Unpacking {archive.name}")
                write_text(record, "\n".join(_unpack(file, out, overwrite)))
    except Timeout:
        raise DataError(f"Another download into {out} is running. Wait for it to end.") from None


def _is_unpacked(record: Path) -> bool:
    if not record.exists():
        return False
    return all((record.parent / name).exists() for name in record.read_text("utf-8").splitlines())


def _get(archive: Archive, out: Path, mirror: str | None) -> Path:
    """The verified archive in `out`."""
    whole = out / archive.name
    if whole.exists():
        if damage := _damage(archive, whole):
            raise DataError(f"{damage} Remove it, and run this again.")
        return whole
    part = out / f".{archive.name}.msnet-download"
    try:
        _fetch(f"{mirror.rstrip('/')}/{archive.name}" if mirror else archive.url, part, archive.name)
    except _RefusedError:
        if not mirror:
            raise
        note(f"The mirror has no {archive.name}, so it comes from {archive.url}")
        _fetch(archive.url, part, archive.name)
    if damage := _damage(archive, part):
        part.unlink()
        raise DataError(f"{damage} It was removed: run this again.")
    return part.replace(whole)


def _damage(archive: Archive, file: Path) -> str | None:
    with file.open("rb") as opened:
        digest = hashlib.file_digest(opened, lambda: hashlib.new(archive.algorithm, usedforsecurity=False))
    found = digest.hexdigest()
    if found == archive.checksum:
        return None
    return f"{file} is damaged: its {archive.algorithm} checksum is {found}, not {archive.checksum}."


def _fetch(url: str, part: Path, title: str) -> None:
    """Complete `part`, asking only for the bytes that it lacks."""
    part.touch()
    failures, most = 0, part.stat().st_size
    while True:
        try:
            return _fetch_once(url, part, title)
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
                failure = _RefusedError if code < 500 else DataError
                raise failure(
                    f"{url} cannot be fetched ({getattr(error, 'reason', error)}). Run this again to go on, "
                    f"or use --mirror, or put the file into {part.parent} yourself."
                ) from error
            time.sleep(0.5 * failures)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise WriteError(error.errno, error.strerror, str(part.with_name(title))) from error


def _fetch_once(url: str, part: Path, title: str) -> None:
    have = part.stat().st_size
    headers = {"User-Agent": "msnet"} | ({"Range": f"bytes={have}-"} if have else {})
    with urllib.request.urlopen(urllib.request.Request(url, headers=headers), timeout=30) as response:
        have = have if response.status == 206 else 0  # a server may send everything again
        total = have + int(response.headers.get("Content-Length", 0))
        with part.open("ab" if have else "wb") as file, bar(title, total) as progress:
            while chunk := response.read(_CHUNK):
                have += file.write(chunk)
                progress.update(have, f"{have / 1e6:.0f} MB")
    if have < total:
        raise ConnectionError("the transfer broke off")


def _unpack(archive: Path, out: Path, overwrite: bool) -> list[str]:
    """Unpack beside `out`'s files, and move in only if none of the user's is lost. Gives the top names."""
    scratch = out / ".msnet-unpacking"
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        _extract(archive, scratch)
        names = sorted(path.name for path in scratch.iterdir())
        moves = _moves(scratch, out)
        for _, target in moves:
            if target.exists() and not overwrite:
                raise OverwriteError(
                    f"{target} is already there, and differs from the one in {archive.name}. Nothing was "
                    "unpacked. Choose another --out, or pass --overwrite."
                )
        for source, target in moves:
            source.replace(target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return names


def _extract(archive: Path, folder: Path) -> None:
    try:
        if archive.suffix == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                zipped.extractall(folder)
        else:
            with tarfile.open(archive) as tar:
                for member in tar:
                    _extract_member(tar, member, folder)
    except (tarfile.TarError, zipfile.BadZipFile) as error:
        raise DataError(f"{archive} cannot be unpacked: {error}.") from error
    except OSError as error:
        raise WriteError(error.errno, error.strerror, f"the contents of {archive}") from error


def _extract_member(tar: tarfile.TarFile, member: tarfile.TarInfo, folder: Path) -> None:
    """Copy the bytes alone, so that no link, owner or mode is made. Python before 3.11.4 has no filter for it."""
    target = (folder / member.name).resolve()
    if not target.is_relative_to(folder.resolve()):
        raise tarfile.TarError(f"{member.name} leads outside the folder")
    if member.isdir():
        target.mkdir(parents=True, exist_ok=True)
        return
    try:
        source = tar.extractfile(member)  # for a link, the member that it names
    except KeyError:
        source = None
    if source is None:
        raise tarfile.TarError(f"{member.name} is no file of the archive")
    target.parent.mkdir(parents=True, exist_ok=True)
    with source, target.open("wb") as file:
        shutil.copyfileobj(source, file)


def _moves(source: Path, target: Path) -> list[tuple[Path, Path]]:
    """What to rename so that `target` holds all of `source`. Files that are there already are left out."""
    moves = []
    for path in source.iterdir():
        there = target / path.name
        if path.is_dir() and there.is_dir():
            moves += _moves(path, there)
        elif not (there.is_file() and filecmp.cmp(path, there, shallow=False)):
            moves.append((path, there))
    return moves
