"""Folders of images and projects, small enough for tests."""

import hashlib

import numpy as np

from msnet.studio.project import Polygon, Project
from tests.data.builders import photo, save

NONE = 255


def noisy(seed, size=(40, 56)):
    """A photograph with a camera's grain."""
    grain = np.random.default_rng(0).integers(-9, 10, (*size, 3))
    return (photo(seed, size) + grain).clip(0, 255).astype(np.uint8)


def photos(folder, names=("a.png", "b.png", "c.png"), size=(40, 56)):
    for name in names:
        save(folder / name, noisy(name, size))
    return folder


def started(tmp_path, **options):
    """A project on three photos, with the classes leaf (1) and soil (2)."""
    project = Project.open(photos(tmp_path / "photos", **options), tmp_path / "project")
    project.add_class("leaf")
    project.add_class("soil")
    return project


def box(value, top, left, bottom, right):
    return Polygon(value, [(left, top), (right, top), (right, bottom), (left, bottom)])


def apply(project, item, *edits):
    for edit in edits:
        labels = project.edit(item, edit, project.labels(item).revision)
    return labels


def named(project, name):
    return next(item for item in project.items() if item.name == name)


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {path.relative_to(folder): hashlib.sha256(path.read_bytes()).digest() for path in files}


def geotiff(path, pixels):
    import rasterio

    path.parent.mkdir(parents=True, exist_ok=True)
    height, width, bands = pixels.shape
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(1, 0, 500000, 0, -1, 4000000)}
    with rasterio.open(
        path, "w", "GTiff", width, height, bands, dtype=pixels.dtype, tiled=True, **place
    ) as file:
        file.write(pixels.transpose(2, 0, 1))
    return path
