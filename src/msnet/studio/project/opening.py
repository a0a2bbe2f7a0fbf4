"""Which folders may become a project, which images an old one may be given, and its lock. Nothing is deleted."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from filelock import BaseFileLock, FileLock, Timeout

from msnet.classes import ClassTable
from msnet.data.classes.class_files import read_class_file
from msnet.data.discovery.tree import spread
from msnet.data.options import DataOptions
from msnet.data.project.brought import Definitions, list_data, with_listed, with_table
from msnet.data.project.class_set import CLASS_FILE, ClassSet
from msnet.data.project.marker import PROJECT_FILE, PROJECT_LOCK, is_project
from msnet.data.project.masks import ACCEPTED, DRAWN
from msnet.data.project.photos import Photos
from msnet.data.project.project_file import ProjectError, ProjectFile, images_of
from msnet.files import OverwriteError, WriteError, clear_scratch
from msnet.studio.project.class_editor import ClassEditor
from msnet.studio.project.data_labels import with_first_labels
from msnet.studio.project.durable import make_folder, save_together, stamp_of

CACHE, RUNS, OUTPUTS = "cache", "runs", "outputs"
_OUR_NAMES = (PROJECT_FILE, CLASS_FILE, DRAWN, ACCEPTED, CACHE, RUNS, OUTPUTS)
_FILE_SIZES = 8


class Opened(NamedTuple):
    folder: Path
    data: Path
    photos: Photos
    editor: ClassEditor


def open_folder(
    data: Path,
    folder: Path,
    options: DataOptions,
    classes: ClassTable | None,
    overwrite: bool,
    closing: ExitStack,
) -> Opened:
    """See `Project.open`. Closing `closing` frees the lock."""
    folder = folder.expanduser().resolve()
    data = _images_at(data.expanduser(), folder)
    _require_outside(folder, data)
    if is_project(folder):
        closing.callback(_take_lock(folder).release)
        editor = ClassEditor(folder, ProjectFile.read(folder))
        _require_same_images(editor.definitions.file, folder, data, overwrite)
        definitions, photos = _settled(editor.definitions, data, folder, options, classes)
    else:
        _require_free(folder, overwrite)
        empty = Definitions(ProjectFile("", ""), ClassSet())
        definitions, photos = _settled(empty, data, folder, options, classes)
        closing.callback(_take_lock(folder).release)
        if is_project(folder):  # made while we were reading
            raise _in_use(folder)
        # First and alone, so that whatever a crash leaves is known for a project.
        file = empty.file.at(data, folder, definitions.file.file_sizes)
        save_together({folder / PROJECT_FILE: file.to_bytes()})
        editor = ClassEditor(folder, file)
    if definitions != editor.definitions:
        editor.save(definitions)
    _clear_leftovers(folder)
    return Opened(folder, data, photos, editor)


def _settled(
    before: Definitions, data: Path, folder: Path, options: DataOptions, classes: ClassTable | None
) -> tuple[Definitions, Photos]:
    """The project's definitions for these images and options, and the images."""
    file = before.file.at(data, folder, before.file.file_sizes).with_options(options, folder)
    photos = list_data(data, file, folder)
    _require_outside(folder, photos.root)
    if not photos.photos:
        raise ProjectError(f"{data} holds no JPEG, PNG, TIFF, BMP or WebP image. Unpack any archive first.")
    definitions = before._replace(file=file.at(data, folder, _file_sizes(photos)))
    definitions = definitions.with_classes(
        definitions.classes
    )  # notes the names that were typed into the file
    if classes and not definitions.classes.lines:
        definitions, _ = with_table(definitions, classes, {})
    if photos.pairs:
        definitions = with_first_labels(definitions, photos)
    elif options.classes and not definitions.classes.lines:
        definitions = with_listed(definitions, read_class_file(options.classes))
    return definitions, photos


def _images_at(data: Path, folder: Path) -> Path:
    """DATA's full path. A project, given as its own DATA, stands for its images."""
    if not data.exists():
        raise ProjectError(f"{data} does not exist. Give the folder that holds the images.")
    data = data.resolve()
    if data != folder and is_project(data):
        raise ProjectError(f"{data} is a project. To go on with it: msnet label {data} --out {data}")
    return images_of(data)


def _require_outside(folder: Path, images: Path) -> None:
    if folder.is_relative_to(images):
        beside = images.parent / f"{images.name}-labels"
        raise OverwriteError(
            f"{folder} would be written inside {images}, which is never changed. Choose a folder beside it, "
            f"such as --out {beside}"
        )


def _require_free(folder: Path, overwrite: bool) -> None:
    """For a new project. With `overwrite` it may lie among other files, but it never takes their place."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise OverwriteError(f"{folder} is a file. Give --out a folder.")
    names = sorted(path.name for path in folder.iterdir() if not path.name.startswith("."))
    for name in names:
        if name.lower() in _OUR_NAMES:
            raise OverwriteError(
                f"{folder} is no project, and already holds {name}, a name that a project needs. "
                "Choose another --out."
            )
    if names and not overwrite:
        raise OverwriteError(
            f"{folder} is no project, and already holds {names[0]}. Choose a new or empty folder, or pass "
            "--overwrite to keep the project among those files."
        )


def _require_same_images(file: ProjectFile, folder: Path, data: Path, overwrite: bool) -> None:
    """Masks go by their images' names, and would pass for those of any other images of the same names."""
    if overwrite or file.is_data(data) or file.data_absolute == str(data):
        return
    raise OverwriteError(
        f"{folder} holds the labels of {file.data_absolute}, and {data} has other images. Choose another --out. "
        "If they are the same images, saved again, pass --overwrite: the labels are kept."
    )


def _file_sizes(data: Photos) -> dict[str, int]:
    sizes = {}
    for photo in spread(data.photos, _FILE_SIZES):
        stamp = stamp_of(data.root / photo.name)
        if stamp:
            sizes[photo.name] = stamp.size
    return sizes


def _take_lock(folder: Path) -> BaseFileLock:
    """The system frees it when the process ends, however that happens."""
    lock = FileLock(folder / PROJECT_LOCK, thread_local=False)
    try:
        make_folder(folder)
        lock.acquire(timeout=0)
    except Timeout:
        raise _in_use(folder) from None
    except OSError as error:
        raise WriteError(error.errno, error.strerror, str(folder)) from error
    return lock


def _in_use(folder: Path) -> ProjectError:
    return ProjectError(f"Another `msnet label` has {folder} open. Use its page, or stop it first.")


def _clear_leftovers(folder: Path) -> None:
    """Delete the half-written files of a process that was killed."""
    clear_scratch(folder)
    for kind in (DRAWN, ACCEPTED):
        for inner, _, names in os.walk(folder / kind):
            if any(name.startswith(".") for name in names):
                clear_scratch(Path(inner))
