"""Which shapes lie on which image: by name where each image has its own file, and otherwise by place."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from msnet.data.discovery.image_lookup import Matcher
from msnet.data.discovery.names import meaning
from msnet.data.discovery.tree import Tree
from msnet.data.formats.vector.layers import VectorLayer
from msnet.data.formats.vector.placing import Placer, Shapes, place_of_image
from msnet.data.problems import Findings
from msnet.errors import DataError
from msnet.images import ImageInfo, image_info


class Placed(NamedTuple):
    """The part of a layer that lies on one image."""

    layer: VectorLayer
    numbers: NDArray[np.intp]
    shapes: Shapes  # in the image's pixels
    is_own: bool  # the layer is named after the image


@dataclass
class Scene:
    image: Path
    info: ImageInfo
    parts: list[Placed] = field(default_factory=list)


def scenes_of(
    tree: Tree, images: Sequence[Path], layers: Sequence[VectorLayer], findings: Findings
) -> list[Scene]:
    """The images that have labels. Reports the shapes that lie on none."""
    scenes = {}
    for image in images:
        with suppress(DataError):  # it is then an image without labels, and is reported as one
            scenes[image] = Scene(image, image_info(image))
    matches = Matcher(tree, list(scenes)).match(list(dict.fromkeys(layer.path for layer in layers)))
    named = {found[0] for found in matches.values() if len(found) == 1}
    for layer in layers:
        own = [scenes[image] for image in matches[layer.path]]
        if len(own) != 1:
            own = []
        split = tree.place(layer.path.parent).split or meaning(layer.name).split
        others = []
        for image, scene in scenes.items():
            same_split = split is None or tree.place(image.parent).split in (None, split)
            if same_split and not (own and image in named):
                others.append(scene)
        _place(layer, own, others, findings)
    return [scene for scene in scenes.values() if scene.parts]


def _place(layer: VectorLayer, own: list[Scene], others: list[Scene], findings: Findings) -> None:
    import shapely

    placer = Placer(layer)
    blank = shapely.is_missing(layer.shapes) | shapely.is_empty(layer.shapes)
    findings.leave("they have no geometry", *_features(layer, np.flatnonzero(blank)))
    missing = ~blank
    for scene in own:
        numbers, shapes = placer.on(scene.info)
        if len(numbers) or blank.all():  # an empty file says that its image is clean
            scene.parts.append(Placed(layer, numbers, shapes, is_own=True))
        missing[numbers] = False
    # A file that is named after one image is for that one alone, unless it reaches beyond it.
    if not missing.any():
        return
    for scene in others:
        if placer.is_on_map(scene.info) or (not own and len(others) == 1):
            numbers, shapes = placer.on(scene.info)
            if len(numbers):
                scene.parts.append(Placed(layer, numbers, shapes, is_own=False))
            missing[numbers] = False
    if missing.any():
        _report_missing(layer, placer, np.flatnonzero(missing), [*own, *others], findings)


def _report_missing(
    layer: VectorLayer, placer: Placer, numbers: NDArray[np.intp], scenes: list[Scene], findings: Findings
) -> None:
    message = f"{len(numbers)} of the {len(layer.shapes)} shapes in {layer} lie on no image"
    if scenes:
        image, info = scenes[0].image, scenes[0].info
        message += (
            f". They lie at {placer.place_of(numbers, info)}, and {image} at {place_of_image(info)}. Check the CRS "
            "of both. A file of shapes in pixels must be named after its image"
        )
    findings.warn("shapes off the images", layer.path, f"{message}.")


def _features(layer: VectorLayer, numbers: NDArray[np.intp]) -> list[str]:
    return [f"feature {number + 1} in {layer}" for number in numbers]
