"""Naming every file that is neither used, nor named already."""

import re
from pathlib import Path

from msnet.data.discovery.pairing import NO_PAIR
from msnet.data.discovery.tree import PICTURE_SUFFIXES, Layout, Tree

# What places an image on the map, and is read with it.
_SIDECAR = re.compile(r"\.(aux\.xml|ovr|prj|wld|[tjpbw][fgp]w|(?:tiff?|jpe?g|png)w)$", re.IGNORECASE)
_OTHER = "they are no images, labels, or lists of classes or splits that fit this layout"


def name_unused(tree: Tree, layout: Layout) -> None:
    findings = layout.findings
    used = set(findings.used)
    for pair in layout.pairs:
        used.update((pair.image, pair.labels.path))
    # A reader may have left a file that a later step used, or that another reader left too.
    named = {problem.file for problem in findings.problems}
    used_names: set[str] = set()
    if findings.unused:
        used_names = set(map(str, used))
    earlier, findings.unused = findings.unused, {}
    for reason, items in earlier.items():
        for item in items:
            if item not in named and item not in used_names:
                findings.leave(reason, item)
        named.update(items)
    if layout.classes:
        named.add(layout.classes.source)
    if tree.options.classes:
        used.add(Path(tree.options.classes).absolute())
    for file in tree.files:
        if file in used or str(file) in named or _SIDECAR.search(file.name):
            continue
        if file.suffix.lower() in PICTURE_SUFFIXES:
            findings.leave(NO_PAIR, file)
        else:
            findings.leave(_OTHER, file)
    # Pictures first, as they matter most.
    if _OTHER in findings.unused:
        findings.unused[_OTHER] = findings.unused.pop(_OTHER)
    _require_more_than_illustrations(tree, layout)


def _require_more_than_illustrations(tree: Tree, layout: Layout) -> None:
    """A pair or two beside many pictures that found no labels are not the data set."""
    if not 0 < len(layout.pairs) <= 2 or tree.chosen_images or tree.chosen_masks:
        return
    left = set(layout.findings.unused.get(NO_PAIR, ()))
    rest = []
    for file in tree.images:
        if str(file) in left and not tree.place(file.parent).aside:
            rest.append(file)
    if len(rest) >= 3 * len(layout.pairs):
        pair = layout.pairs[0]
        message = (
            f"{pair.image} and {pair.labels.path} make a pair, but look like illustrations: {len(rest)} other "
            f"pictures, such as {rest[0]}, are in no pair. Name the data with --images and --masks."
        )
        layout.findings.fail("too few pairs", pair.image, message)
