"""Mask images: in folders of their own under the usual names, or side by side with the photos."""

import filecmp
import re
from collections.abc import Container, Iterable, Sequence
from pathlib import Path

from msnet.data.discovery.image_lookup import Matcher, Matches, bare_stem, plain_stem
from msnet.data.discovery.names import ASIDE, words
from msnet.data.discovery.pairing import add_unlabelled, labels_by_image, pair_of, refuse_several
from msnet.data.discovery.readings import choose_reading
from msnet.data.discovery.tree import PICTURE_SUFFIXES, Layout, Tree, by_folder, spread, with_suffix
from msnet.data.formats import voc
from msnet.data.formats.array_masks import ARRAY_SUFFIXES
from msnet.data.formats.class_masks import JOIN_HINT, join_masks, mask_source
from msnet.data.formats.side_by_side import LOSSLESS_SUFFIXES, looks_like_mask, masks_beside_photos
from msnet.data.problems import Findings

_IN_FOLDERS = "image and mask folders"
# Pictures that are made from the labels, and lie beside them.
_DERIVED = frozenset(["edge", "edges", "boundary", "boundaries", "contour", "contours", "weight", "weights"])
_ASIDE_OR_CLASS = frozenset(["old", "color", "colour", "colored", "coloured", "depth"])


def find(tree: Tree) -> Layout | None:
    layout = voc.find(tree)
    if layout:
        return layout
    pictures, arrays = tree.labels(*PICTURE_SUFFIXES), tree.labels(*ARRAY_SUFFIXES)
    if tree.chosen_masks:
        return _chosen_layout(tree, pictures, arrays)
    photos = set(tree.chosen_images or ())
    pictures = _without(pictures, photos)
    apart = _in_mask_folders(tree, pictures)
    others = _without(tree.images, set(_in_mask_folders(tree, tree.images)) - photos)
    among_masks = _arrays_among(apart, arrays)
    # A pair or two may be an illustration, so then the other ways are tried as well.
    best = _layout(tree, _IN_FOLDERS, [*apart, *sorted(among_masks)], others)
    if _size(best) <= 2:
        best = max(best, _layout(tree, "pairs side by side", masks_beside_photos(tree)), key=_size)
    if _size(best) <= 2:
        opposite = pictures if photos else _opposite_photos(tree)
        best = max(best, _layout(tree, _IN_FOLDERS, opposite), key=_size)
    if _size(best) > 2:
        arrays = _without(_in_mask_folders(tree, arrays), among_masks)
    return _or_arrays(tree, best, arrays)


def _in_mask_folders(tree: Tree, files: Iterable[Path]) -> list[Path]:
    return [file for file in files if tree.place(file.parent).role == "mask"]


def _without(files: Iterable[Path], unwanted: Container[Path]) -> list[Path]:
    return [file for file in files if file not in unwanted]


def _chosen_layout(tree: Tree, pictures: Sequence[Path], arrays: Sequence[Path]) -> Layout | None:
    masks = [*pictures, *sorted(_arrays_among(pictures, arrays))] or arrays
    likely = tree.images
    if not tree.chosen_images:  # masks that were not chosen are no photos, unless nothing else is
        likely = _without(likely, set(_in_mask_folders(tree, likely)))
    name = "image and mask files"
    return _layout(tree, name, masks, likely) or _layout(tree, name, masks)


def _or_arrays(tree: Tree, in_pictures: Layout | None, arrays: Sequence[Path]) -> Layout | None:
    """The masks that are pictures, or those that are arrays. Where there are both, they must agree."""
    if not arrays:
        return in_pictures
    masks = set()
    if in_pictures:
        masks = {pair.labels.path for pair in in_pictures.pairs}
    photos = _without(tree.photos_for(arrays), masks)
    in_arrays = _layout(tree, "masks as arrays", arrays, photos)
    if in_pictures and in_arrays:
        return choose_reading(tree, [in_pictures, in_arrays])
    return in_pictures or in_arrays


def _arrays_among(masks: Sequence[Path], arrays: Sequence[Path]) -> set[Path]:
    """The arrays in folders of mask images, less those that repeat one of them."""
    if not arrays:
        return set()
    stems: dict[Path, set[str]] = {}
    for mask in masks:
        stems.setdefault(mask.parent, set()).add(plain_stem(mask))
    found = set()
    for file in arrays:
        if file.parent in stems and plain_stem(file) not in stems[file.parent]:
            found.add(file)
    return found


def _size(layout: Layout | None) -> int:
    return len(layout.pairs) if layout else 0


def _layout(
    tree: Tree, name: str, masks: Sequence[Path], images: Sequence[Path] | None = None
) -> Layout | None:
    if not masks:
        return None
    if images is None:
        images = _without(tree.images, set(masks))
    layout = Layout(name)
    matches = Matcher(tree, images).match(masks)
    copies = _copies_of_masks(matches)
    if copies:
        rest = _without(images, copies)
        again = Matcher(tree, rest).match(masks)
        if all(again[mask] for mask in masks if matches[mask]):
            layout.findings.leave("they are copies of the masks", *sorted(copies))
            images, matches = rest, again
    labels_of = labels_by_image(tree, matches, layout.findings)
    if not labels_of:
        return None
    labels_of = _with_classes_set_aside(tree, matches, labels_of)
    joined = join_masks(tree, labels_of, layout.findings)
    if joined:
        layout.name = "a mask for each class"
    else:
        refuse_several(tree, labels_of, layout.findings, JOIN_HINT)
    for image, labels in labels_of.items():
        layout.pairs.append(pair_of(tree, image, joined.get(image) or mask_source(labels[0])))
    add_unlabelled(tree, layout, images)
    if not tree.chosen_masks:
        unmatched = [mask for mask in masks if not matches[mask]]
        _refuse_other_masks(tree, layout, unmatched + _without(images, labels_of))
    return layout


def _with_classes_set_aside(tree: Tree, matches: Matches, labels_of: Matches) -> Matches:
    """`masks/old growth` is no older version of `masks/water`, if their masks lie apart as classes do."""
    taken, more = set(), {}
    for image, labels in labels_of.items():
        taken.update(labels)
        more[image] = list(labels)
    for label, images in matches.items():
        if label in taken or len(images) != 1:
            continue
        said = {*tree.place(label.parent).rest, *words(label.stem)}
        if said & ASIDE <= _ASIDE_OR_CLASS:
            more.setdefault(images[0], []).append(label)
    if more == labels_of or tree.options.mask_names or not join_masks(tree, more, Findings()):
        return labels_of
    return dict(sorted(more.items()))


def _copies_of_masks(matches: Matches) -> set[Path]:
    """The supposed images that are their own mask's file again. Few are opened where a sample shows none."""
    twins = []
    for mask, images in matches.items():
        for image in images:
            if image.suffix == mask.suffix:
                twins.append((mask, image))
    if not any(_same_bytes(mask, image) for mask, image in spread(twins, 8)):
        return set()
    return {image for mask, image in twins if _same_bytes(mask, image)}


def _same_bytes(first: Path, second: Path) -> bool:
    try:
        return filecmp.cmp(first, second, shallow=False)
    except OSError:
        return False


def _refuse_other_masks(tree: Tree, layout: Layout, unpaired: Sequence[Path]) -> None:
    """A whole folder of masks for the same images, under a name that says nothing, may be the true labels."""
    if not unpaired:
        return
    images = [pair.image for pair in layout.pairs]
    masks = [pair.labels.path for pair in layout.pairs]
    paired = set(by_folder(images + masks))
    splits, parents = set(), set()
    for home in paired:
        splits.add(tree.place(home).split)
        parents.update([home.parent, home.parent.parent])
    names = set(map(_identity, images))
    for folder, files in by_folder(with_suffix(unpaired, *PICTURE_SUFFIXES)).items():
        place = tree.place(folder)
        is_sibling = folder.parent in parents
        if folder in paired or place.aside or place.role == "image" or not is_sibling:
            continue
        if _DERIVED.intersection(place.rest) or place.split not in splits:
            continue
        fitting = [file for file in files if _identity(file) in names]
        if len(fitting) < max(2, len(files) / 2) or not all(map(looks_like_mask, spread(fitting, 3))):
            continue
        layout.findings.fail(
            "two readings",
            folder,
            f"The labels may be those in {masks[0].parent} (--masks {tree.choice_for(masks, [*files, *images])}) "
            f"or those in {folder} (--masks {tree.choice_for(files, [*masks, *images])}). Give one of these options.",
        )
        return


def _identity(file: Path) -> object:
    """What a photo's name and its mask's have in common under almost any naming: the first number."""
    number = re.search(r"\d+", file.stem)
    if number:
        return int(number[0])
    return bare_stem(file)[:1]


def _opposite_photos(tree: Tree) -> list[Path]:
    """Where the photos' folders have a usual name, and one other name is left for the masks'."""
    roles, homes = set(), set()
    for folder in by_folder(tree.images):
        place = tree.place(folder)
        roles.add(place.role)
        if place.role is None and not place.aside and folder != tree.root:
            homes.add(folder)
    if "image" not in roles:
        return []
    return [file for file in with_suffix(tree.images, *LOSSLESS_SUFFIXES) if file.parent in homes]
