"""From each label file's images to pairs, for every format with one label file per image."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from msnet.data.discovery.image_lookup import Matches, plain_stem
from msnet.data.discovery.names import ASIDE, stem_meaning, words
from msnet.data.discovery.tree import Layout, Pair, Tree, by_folder
from msnet.data.labels import LabelSource
from msnet.data.problems import Findings

NO_PAIR = "they are pictures outside the folders of the pairs (see --images and --masks)"


def pair_up(
    tree: Tree, name: str, matches: Mapping[Path, Sequence[Path]], source: Callable[[Path], LabelSource]
) -> Layout:
    """A layout from each label file's images. Reports what is ambiguous, and labels without an image."""
    layout = Layout(name)
    labels_of = labels_by_image(tree, matches, layout.findings)
    refuse_several(tree, labels_of, layout.findings)
    for image, labels in labels_of.items():
        layout.pairs.append(pair_of(tree, image, source(labels[0])))
    return layout


def pair_of(tree: Tree, image: Path, labels: LabelSource) -> Pair:
    return Pair(image, labels, tree.place(image.parent).split or tree.place(labels.path.parent).split)


def labels_by_image(tree: Tree, matches: Mapping[Path, Sequence[Path]], findings: Findings) -> Matches:
    """Each image's label files. Reports label files with no image, or with several."""
    labels_of: Matches = defaultdict(list)
    for label, images in _without_asides(tree, _with_further_masks(matches), findings).items():
        for image in images:
            labels_of[image].append(label)
        if len(images) > 1:
            message = f"{label} fits both {images[0]} and {images[1]}. Remove one, or choose with --images."
            findings.fail("ambiguous pair", label, message)
        elif not images:
            message = f"{label} has no image of the same name. Add the image, or remove the label file."
            findings.warn("label without image", label, message)
    return dict(sorted(labels_of.items()))


def refuse_several(tree: Tree, labels_of: Matches, findings: Findings, hint: str = "") -> None:
    """One problem for all images with more than one label file, with the option that picks each set."""
    several = {}
    for image, labels in labels_of.items():
        if len(labels) > 1:
            several[image] = labels
    if not several:
        return
    image, (first, second, *_) = next(iter(several.items()))
    firsts, seconds = [], []
    for labels in several.values():
        firsts.append(labels[0])
        seconds.append(labels[1])
        findings.use(*labels)
    findings.fail(
        "ambiguous pair",
        image,
        f"{len(several)} images have several label files. {image} has {first} "
        f"(--masks {tree.choice_for(firsts, [*seconds, image])}) and {second} "
        f"(--masks {tree.choice_for(seconds, [*firsts, image])}). Give one of these options{hint}.",
    )


def _with_further_masks(matches: Mapping[Path, Sequence[Path]]) -> Mapping[Path, Sequence[Path]]:
    """`x_mask_1` beside `x_mask` holds more of x's labels, which must not be lost."""
    orphans = [label for label, images in matches.items() if not images]
    if not orphans:
        return matches
    by_stem = {}
    for label, images in matches.items():
        by_stem[(label.parent, plain_stem(label))] = images
    completed = dict(matches)
    for label in orphans:
        head = re.sub(r"[_-]\d+$", "", plain_stem(label))
        if stem_meaning(head)[0] == "mask":
            completed[label] = by_stem.get((label.parent, head), [])
    return completed


def _without_asides(
    tree: Tree, matches: Mapping[Path, Sequence[Path]], findings: Findings
) -> Mapping[Path, Sequence[Path]]:
    """Coloured, instance and older versions give way to the plain masks, where both are there."""
    aside = {label for label in matches if _is_aside(tree, label)}
    if not aside:
        return matches
    taken: set[Path] = set()
    for label, images in matches.items():
        if label not in aside:
            taken.update(images)
    if not taken:
        return matches
    kept = {}
    for label, images in matches.items():
        is_only_label = images and taken.isdisjoint(images) and not tree.place(label.parent).aside
        if label not in aside or is_only_label:
            kept[label] = images
        else:
            findings.leave("their names mark them as another version of the labels (see --masks)", label)
    return kept


def _is_aside(tree: Tree, label: Path) -> bool:
    if tree.chosen_masks:
        return False
    parts = words(label.stem)
    return tree.place(label.parent).aside or (len(parts) > 1 and parts[-1] in ASIDE)


def add_unlabelled(tree: Tree, layout: Layout, images: Iterable[Path]) -> None:
    """Sort the pictures that got no labels into photos of the data set, and strays."""
    paired = set(layout.images)
    rest = [image for image in images if image not in paired]
    if not rest:
        return
    homes = {image.parent for image in paired}
    beside = set()
    for home in homes:
        if tree.place(home).role is None:
            beside.add(home.parent)
    types = {}
    for image in paired:
        types[(image.parent, *words(image.stem))] = image.suffix
    photos = []
    for file in rest:
        *head, last = words(file.stem) or [""]
        if not last.isdecimal() and types.get((file.parent, *head), file.suffix) != file.suffix:
            layout.findings.leave("they go with a photo, and are none themselves", file)  # x_superpixels.png
        else:
            photos.append(file)
    for folder, files in by_folder(photos).items():
        place = tree.place(folder)
        expected = place.role == "image" or place.split or (folder.parent in beside and folder != tree.root)
        if folder in homes or tree.chosen_images or (expected and not place.aside and place.role != "mask"):
            layout.unlabelled += [(file, place.split) for file in files]
        else:
            layout.findings.leave(NO_PAIR, *files)
