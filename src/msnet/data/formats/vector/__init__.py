"""Vector labels: GeoJSON, GeoPackage and Shapefile as a GIS saves them, and QuPath's GeoJSON."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from msnet.classes import Key, fold
from msnet.data.discovery.pairing import add_unlabelled, pair_of
from msnet.data.discovery.tree import Layout, Tree, by_folder, mentions
from msnet.data.formats.shapes import IGNORED
from msnet.data.formats.vector.class_column import class_column, numbered_classes
from msnet.data.formats.vector.coverage import Coverage, coverage_of, share_of
from msnet.data.formats.vector.layers import VectorLayer, read_layers
from msnet.data.formats.vector.scene_layers import Placed, Scene, scenes_of
from msnet.data.formats.vector.vector_source import VectorLabels
from msnet.errors import DataError, MSNetError

_COMPANIONS = (".shx", ".dbf", ".cpg", ".qix", ".qmd", ".qml", ".sbn", ".sbx")
_AREA = re.compile(r"aoi|(study|label+ed|training)[ _-]?area|extents?|footprints?|(tile[ _-]?)?index")
_REGION = "Region*"  # QuPath's class for the area that is labelled
_ONE_CLASS = "object"


def find(tree: Tree) -> Layout | None:
    files = tree.labels(".geojson", ".gpkg", ".shp")
    for in_folder in by_folder(tree.labels(".json")).values():
        if any(mentions(file, '"Feature', '"coordinates"') for file in in_folder[:8]):
            files += [file for file in in_folder if mentions(file, '"Feature')]
    if not files:
        return None
    layout = Layout("vector labels")
    stems = {file.with_suffix("") for file in files}
    layout.findings.use(*files)
    for file in tree.files:
        if file.suffix.lower() in _COMPANIONS and file.with_suffix("") in stems:
            layout.findings.use(file)
    try:
        _read(tree, layout, files)
    except MSNetError as error:  # it must not hide masks that lie in the same folder
        layout.findings.fail("vector labels", files[0], str(error))
    if not layout.pairs and not layout.findings.problems:
        return None
    return layout


def _read(tree: Tree, layout: Layout, files: list[Path]) -> None:
    findings = layout.findings
    layers = []
    for file in files:
        layers += read_layers(file)
    labelling = [layer for layer in layers if not _is_area(layer)]
    if not labelling:
        return
    images = tree.photos_for(files)
    scenes = scenes_of(tree, images, layers, findings)
    scenes = list(filter(_labelling_layers, scenes))
    if not scenes:
        findings.problems = [replace(problem, fatal=True) for problem in findings.problems]
        return

    column = class_column(labelling, tree.options.class_attribute)
    if column:
        findings.decide(f"The shapes' classes are their attribute {column} (or --class-attribute).")
        layout.usual_classes = numbered_classes(labelling, column)
    else:
        findings.decide("Each layer of shapes is one class (or --class-attribute).")
    own = _own_layers(scenes)
    keys, ignored = _keys(layers, own, column, layout)
    coverages = []
    for scene in scenes:
        _require_one_version(scene, keys)
        labels, coverage = _labels(scene, keys, ignored)
        layout.pairs.append(pair_of(tree, scene.image, labels))
        coverages.append(coverage)
    add_unlabelled(tree, layout, images)
    if not tree.options.undrawn:
        classes = set().union(*keys.values()) - {ignored, _REGION}
        _judge_undrawn(layout, scenes, coverages, len(classes))


def _is_area(layer: VectorLayer) -> bool:
    """Whether a layer's name says that it outlines where the labels are, and is no class."""
    return bool(_AREA.fullmatch(fold(layer.name)))


def _labelling_layers(scene: Scene) -> list[VectorLayer]:
    return [part.layer for part in scene.parts if not _is_area(part.layer)]


def _own_layers(scenes: list[Scene]) -> set[VectorLayer]:
    """Those that are named after an image."""
    layers = set()
    for scene in scenes:
        for part in scene.parts:
            if part.is_own:
                layers.add(part.layer)
    return layers


def _keys(
    layers: Sequence[VectorLayer], own: set[VectorLayer], column: str | None, layout: Layout
) -> tuple[dict[VectorLayer, list[Key]], Key]:
    """Each shape's class, and the key of what is ignored. Classes are all numbers, or all names."""
    keys: dict[VectorLayer, list[Key]] = {}
    for layer in layers:
        values: list[Key] = [row.get(column or "") for row in layer.attributes]
        is_sole_layer = layer in own and layer.name == layer.path.stem
        if _is_area(layer):
            layout.findings.decide(f"The labelled area is {layer}. What lies outside it is ignored.")
            values = [_REGION] * len(values)
        elif column is None or (not is_sole_layer and set(values) == {None}):
            name = _ONE_CLASS if is_sole_layer else layer.name
            values = [name] * len(values)
        elif None in values:
            message = (
                f"{values.count(None)} shapes in {layer}, such as feature {values.index(None) + 1}, have no "
                f"{column}. Their pixels are ignored; give them one."
            )
            layout.findings.warn("shape without a class", layer.path, message)
        keys[layer] = values
    distinct = set().union(*keys.values()) - {None, _REGION, "Ignore*"}
    are_numbers = all(isinstance(key, int) for key in distinct)
    ignored: Key = -1 if are_numbers else IGNORED
    for values in keys.values():
        for at, key in enumerate(values):
            if key in (None, "Ignore*"):
                values[at] = ignored
            elif not are_numbers:
                values[at] = str(key)
    return keys, ignored


def _labels(scene: Scene, keys: dict[VectorLayer, list[Key]], ignored: Key) -> tuple[VectorLabels, Coverage]:
    import shapely

    drawn, regions = [], []
    for part in scene.parts:
        for number, shape in zip(part.numbers, part.shapes, strict=True):
            key = keys[part.layer][number]
            if key == _REGION:
                regions.append(shape)
            else:
                drawn.append((key, shape))
    labelling = _labelling_layers(scene)
    if len(labelling) > 1 or labelling[0].is_qupath:  # these have no order, so the small go on top
        drawn.sort(key=lambda pair: -pair[1].area)
    drawn_keys = [key for key, _ in drawn]
    shapes = [shape for _, shape in drawn]
    coverage = coverage_of(shapes, len(set(drawn_keys)), scene.info)
    if regions:
        whole = shapely.box(0, 0, scene.info.width, scene.info.height)
        outside = whole.difference(shapely.union_all(shapely.make_valid(regions)))
        inside = max(1 - outside.area / whole.area, 1e-9)
        pixels = max(1, round(coverage.pixels * inside))
        coverage = Coverage(pixels, min(1, coverage.drawn / inside), 1, False)
        at = 0 if labelling[0].is_qupath else len(shapes)  # QuPath's annotations hold wherever they are
        drawn_keys.insert(at, ignored)
        shapes.insert(at, outside)
    return VectorLabels.of(labelling[0].path, drawn_keys, shapes), coverage


def _require_one_version(scene: Scene, keys: dict[VectorLayer, list[Key]]) -> None:
    """Layers add up, unless two files draw the same class in the same place, and differently."""
    import shapely

    def of_class(part: Placed, key: Key) -> shapely.Geometry:
        chosen = [keys[part.layer][number] == key for number in part.numbers]
        return shapely.union_all(shapely.make_valid(part.shapes[np.array(chosen, bool)]))

    for first, second in combinations(scene.parts, 2):
        for key in set(keys[first.layer]) & set(keys[second.layer]) - {_REGION}:
            one, two = of_class(first, key), of_class(second, key)
            shared = one.intersection(two).area
            if min(one.area, two.area) / 2 < shared < 0.99 * max(one.area, two.area):
                raise DataError(
                    f"{first.layer} and {second.layer} look like two versions of the labels of {scene.image}. "
                    "Choose one with --masks, or remove the other."
                )


def _judge_undrawn(layout: Layout, scenes: list[Scene], coverages: list[Coverage], classes: int) -> None:
    drawn = share_of(coverages, "drawn")
    if drawn > 0.98 and classes > 1:  # what is left are slivers, and no class
        layout.undrawn_are = "ignore"
        return
    # Someone who saves a file for each image has looked at each, and some will have their objects in one part.
    file_for_each = bool(_own_layers(scenes))
    most_patches = 3 / 4 if file_for_each else 1 / 3
    if share_of(coverages, "is_patch") >= most_patches:
        at = [coverage.is_patch for coverage in coverages].index(True)
        doubt = f"The shapes on {scenes[at].image} lie in only {coverages[at].reached:.0%} of it"
    elif classes > 2 and drawn < 0.1 and not file_for_each:
        doubt = f"The shapes of {classes} classes cover only {drawn:.1%} of the images, as samples would"
    else:
        return
    message = (
        f"{doubt}. Give --undrawn ignore if the rest is not labelled, or --undrawn background if it holds "
        "none of these classes."
    )
    layout.findings.fail("partial labels", layout.pairs[0].labels.path, message)
