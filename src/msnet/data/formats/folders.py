"""Mask images: in folders of their own under the usual names, or side by side with the photos."""

import filecmp
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from msnet.data.classes.soft_edges import BLUR
from msnet.data.discovery.image_lookup import Matcher, Matches, bare_stem, plain_stem
from msnet.data.discovery.names import ASIDE, meaning, stem_meaning, words
from msnet.data.discovery.pairing import add_unlabelled, labels_by_image, pair_of, refuse_several
from msnet.data.discovery.readings import choose_reading
from msnet.data.discovery.tree import PICTURE_SUFFIXES, Layout, Tree, by_folder, spread, with_suffix
from msnet.data.formats import voc
from msnet.data.formats.array_masks import ARRAY_SUFFIXES
from msnet.data.formats.class_masks import JOIN_HINT, join_masks, mask_source
from msnet.data.labels import read_own_size, runs
from msnet.data.problems import Findings
from msnet.errors import DataError

_IN_FOLDERS = "image and mask folders"
# Pictures that are made from the labels, and lie beside them.
_DERIVED = frozenset(["edge", "edges", "boundary", "boundaries", "contour", "contours", "weight", "weights"])
_ASIDE_OR_CLASS = frozenset(["old", "color", "colour", "colored", "coloured", "depth"])
# Of two files with one name, the later type here is the mask.
_MASK_ORDER = (".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".tif", ".tiff", ".bmp", ".png", ".gif")
_LOSSLESS = _MASK_ORDER[5:]


def find(tree: Tree) -> Layout | None:
    if layout := voc.find(tree):
        return layout
    pictures, arrays = tree.labels(*PICTURE_SUFFIXES), tree.labels(*ARRAY_SUFFIXES)
    if tree.chosen_masks:
        return _chosen_layout(tree, pictures, arrays)
    photos = set(tree.chosen_images or ())
    pictures = [file for file in pictures if file not in photos]
    apart = [file for file in pictures if _is_in_mask_folder(tree, file)]
    others = [file for file in tree.images if not _is_in_mask_folder(tree, file) or file in photos]
    among_masks = _arrays_among(apart, arrays)
    # A pair or two may be an illustration, so then the other ways are tried as well.
    best = _layout(tree, _IN_FOLDERS, [*apart, *sorted(among_masks)], others)
    if _size(best) <= 2:
        best = max(best, _layout(tree, "pairs side by side", _beside_photos(tree)), key=_size)
    if _size(best) <= 2:
        opposite = pictures if photos else _opposite_photos(tree)
        best = max(best, _layout(tree, _IN_FOLDERS, opposite), key=_size)
    if _size(best) > 2:
        arrays = [file for file in arrays if _is_in_mask_folder(tree, file) and file not in among_masks]
    return _or_arrays(tree, best, arrays)


def _is_in_mask_folder(tree: Tree, file: Path) -> bool:
    return tree.place(file.parent).role == "mask"


def _chosen_layout(tree: Tree, pictures: Sequence[Path], arrays: Sequence[Path]) -> Layout | None:
    masks = [*pictures, *sorted(_arrays_among(pictures, arrays))] or arrays
    likely = tree.images
    if not tree.chosen_images:  # masks that were not chosen are no photos, unless nothing else is
        likely = [file for file in likely if not _is_in_mask_folder(tree, file)]
    name = "image and mask files"
    return _layout(tree, name, masks, likely) or _layout(tree, name, masks)


def _or_arrays(tree: Tree, in_pictures: Layout | None, arrays: Sequence[Path]) -> Layout | None:
    """The masks that are pictures, or those that are arrays. Where there are both, they must agree."""
    if not arrays:
        return in_pictures
    masks = set()
    if in_pictures:
        masks = {pair.labels.path for pair in in_pictures.pairs}
    photos = [file for file in tree.photos_for(arrays) if file not in masks]
    in_arrays = _layout(tree, "masks as arrays", arrays, photos)
    if in_pictures and in_arrays:
        return choose_reading(tree, [in_pictures, in_arrays])
    return in_pictures or in_arrays


def _arrays_among(masks: Sequence[Path], arrays: Sequence[Path]) -> set[Path]:
    """The arrays in folders of mask images, less those that repeat one of them."""
    if not arrays:
        return set()
    homes = {mask.parent for mask in masks}
    names = {(mask.parent, plain_stem(mask)) for mask in masks}
    return {file for file in arrays if file.parent in homes and (file.parent, plain_stem(file)) not in names}


def _size(layout: Layout | None) -> int:
    return len(layout.pairs) if layout else 0


def _layout(
    tree: Tree, name: str, masks: Sequence[Path], images: Sequence[Path] | None = None
) -> Layout | None:
    if not masks:
        return None
    if images is None:
        taken = set(masks)
        images = [file for file in tree.images if file not in taken]
    layout = Layout(name)
    matches = Matcher(tree, images).match(masks)
    if copies := _copies_of_masks(matches):
        rest = [image for image in images if image not in copies]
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
        _refuse_other_masks(tree, layout, [*unmatched, *(file for file in images if file not in labels_of)])
    return layout


def _with_classes_set_aside(tree: Tree, matches: Matches, labels_of: Matches) -> Matches:
    """`masks/old growth` is no older version of `masks/water`, if their masks lie apart as classes do."""
    taken = {label for labels in labels_of.values() for label in labels}
    more = {image: list(labels) for image, labels in labels_of.items()}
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
        twins += [(mask, image) for image in images if image.suffix == mask.suffix]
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
    pairs = layout.pairs
    paired = {pair.image.parent for pair in pairs} | {pair.labels.path.parent for pair in pairs}
    images = [pair.image for pair in pairs]
    splits = {tree.place(home).split for home in paired}
    names = {_identity(image) for image in images}
    for folder, files in by_folder(with_suffix(unpaired, *PICTURE_SUFFIXES)).items():
        place = tree.place(folder)
        is_sibling = any(folder.parent in (home.parent, home.parent.parent) for home in paired)
        if folder in paired or place.aside or place.role == "image" or not is_sibling:
            continue
        if _DERIVED.intersection(place.rest) or place.split not in splits:
            continue
        fitting = [file for file in files if _identity(file) in names]
        if len(fitting) < max(2, len(files) / 2) or not all(map(_looks_like_mask, spread(fitting, 3))):
            continue
        masks = [pair.labels.path for pair in pairs]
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
    return int(number[0]) if number else bare_stem(file)[:1]


def _looks_like_mask(file: Path) -> bool:
    try:
        raw = read_own_size(mask_source(file))
    except DataError:
        return False
    flat = raw.codes.ravel()
    if raw.lossy:
        return raw.kind == "value" and bool(np.mean((flat > BLUR) & (flat < 255 - BLUR)) < 0.02)
    starts, _ = runs(flat)
    return len(starts) < flat.size / 4 and len(np.unique(flat[starts])) <= 64


def _beside_photos(tree: Tree) -> list[Path]:
    """The masks in folders that hold photos too: told by a word in the name, or else by their type."""
    photos = set(tree.chosen_images or ())
    folders = by_folder(tree.labels(*PICTURE_SUFFIXES))
    by_word, by_type, by_ending = [], [], []
    for files in folders.values():
        # Every name may say "mask", as in face_mask_1.jpg and face_mask_1_mask.png: the longer one is it.
        namesakes: dict[object, list[Path]] = defaultdict(list)
        twins: dict[str, list[Path]] = defaultdict(list)
        for file in files:
            namesakes[bare_stem(file)].append(file)
            twins[plain_stem(file)].append(file)
        worded = {file for file in files if stem_meaning(plain_stem(file))[0] == "mask"}
        for group in namesakes.values():
            if len(group) > 1 and worded.issuperset(group):
                worded.remove(min(group, key=lambda file: (len(file.stem), _rank(file))))
        if any(len(group) > 1 and worded.intersection(group) for group in namesakes.values()):
            by_word += [file for file in files if file in worded or _is_further_mask(file, twins)]
        elif pairs := [sorted(group, key=_rank) for group in twins.values() if len(group) > 1]:
            types = {pair[-1].suffix.lower() for pair in pairs} - {pair[0].suffix.lower() for pair in pairs}
            later = {pair[-1] for pair in pairs}
            by_type += [file for file in files if file in later or file.suffix.lower() in types]
        else:
            by_ending += _with_common_ending(files)
    return [file for file in by_word + by_type or by_ending if file not in photos]


def _rank(file: Path) -> int:
    return _MASK_ORDER.index(file.suffix.lower())


def _is_further_mask(file: Path, stems: dict[str, list[Path]]) -> bool:
    """`x_mask_1` beside `x_mask` is no photo."""
    head = plain_stem(file).rpartition("_")[0]
    return head in stems and stem_meaning(head)[0] == "mask"


def _with_common_ending(files: Sequence[Path]) -> list[Path]:
    """Files named as another one plus a word of the user's own, where that makes up about half the folder."""
    names = {tuple(words(plain_stem(file))): file for file in files}
    endings = {name[-1] for name in names if len(name) > 1 and name[:-1] in names}
    masks = [file for name, file in names.items() if len(name) > 1 and name[-1] in endings]
    if len(endings) == 1 and len(masks) >= 0.4 * len(files):
        return with_suffix(masks, *_LOSSLESS)
    # x.png with Cellpose's x_cp_masks.png
    worded = []
    for name, file in names.items():
        if len(name) > 2 and name[:-2] in names and meaning(name[-1]).role == "mask":
            worded.append(file)
    if len(worded) >= 0.4 * len(files):
        return with_suffix(worded, *_LOSSLESS)
    # x.jpg with x_cat.png and x_dog.png
    photos = {name for name, file in names.items() if file.suffix.lower() not in _LOSSLESS}
    masks = []
    for name, file in names.items():
        if name not in photos and (name[:-1] in photos or name[:-2] in photos):
            masks.append(file)
    return masks if len(masks) >= 0.4 * len(files) and _looks_like_mask(masks[0]) else []


def _opposite_photos(tree: Tree) -> list[Path]:
    """Where the photos' folders have a usual name, and one other name is left for the masks'."""
    places = {folder: tree.place(folder) for folder in by_folder(tree.images)}
    others = [folder for folder, place in places.items() if place.role is None and not place.aside]
    if not any(place.role == "image" for place in places.values()):
        return []
    homes = set(others) - {tree.root}
    return [file for file in with_suffix(tree.images, *_LOSSLESS) if file.parent in homes]
