"""Mask images: in folders of their own under the usual names, or side by side with the photos."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from msnet.data.discovery.names import stem_meaning, words
from msnet.data.discovery.pairing import Matcher, add_unlabelled, bare_stem, pair_up, plain_stem
from msnet.data.discovery.tree import PICTURE_SUFFIXES, Layout, Tree, by_folder
from msnet.data.formats import voc
from msnet.data.labels import MaskFile

# Of two files with one name, the later type here is the mask.
_MASK_ORDER = (".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".tif", ".tiff", ".bmp", ".png", ".gif")


def find(tree: Tree) -> Layout | None:
    if layout := voc.find(tree):
        return layout
    pictures = tree.labels(*PICTURE_SUFFIXES)
    if tree.chosen_masks:
        return _layout(tree, "image and mask files", pictures)
    photos = set(tree.chosen_images or ())
    pictures = [file for file in pictures if file not in photos]
    apart = [file for file in pictures if tree.place(file.parent).role == "mask"]
    others = [file for file in tree.images if tree.place(file.parent).role != "mask" or file in photos]
    return (
        _layout(tree, "image and mask folders", apart, others)
        or _layout(tree, "pairs side by side", _beside_photos(tree))
        or _layout(tree, "image and mask folders", pictures if photos else _opposite_photos(tree))
    )


def _layout(
    tree: Tree, name: str, masks: Sequence[Path], images: Sequence[Path] | None = None
) -> Layout | None:
    if images is None:
        taken = set(masks)
        images = [file for file in tree.images if file not in taken]
    layout = pair_up(tree, name, Matcher(tree, images).match(masks), MaskFile)
    if not layout.pairs:
        return None
    used = {pair.labels.path.parent for pair in layout.pairs}
    unused = [mask for mask in masks if mask.parent not in used and tree.place(mask.parent).aside]
    add_unlabelled(tree, layout, [*images, *unused])
    return layout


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
    return masks if len(endings) == 1 and len(masks) >= 0.4 * len(files) and _rank(masks[0]) > 4 else []


def _opposite_photos(tree: Tree) -> list[Path]:
    """Where the photos' folders have a usual name, and one other name is left for the masks'."""
    places = {folder: tree.place(folder) for folder in by_folder(tree.images)}
    others = [folder for folder, place in places.items() if place.role is None and not place.aside]
    if not any(place.role == "image" for place in places.values()):
        return []
    return [
        file for file in tree.images if file.parent in others and file.parent != tree.root and _rank(file) > 4
    ]
