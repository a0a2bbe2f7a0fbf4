"""Pairing label files with images by their names, for every format with one label file per image."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import takewhile
from pathlib import Path

from msnet.data.discovery.names import ASIDE, stem_meaning, words
from msnet.data.discovery.tree import Layout, Pair, Tree, by_folder
from msnet.data.labels import LabelSource
from msnet.data.problems import Findings

_MOST_RIVALS = 64  # files of one name in unrelated folders; past that the name tells nothing


def plain_stem(file: Path) -> str:
    """macOS and zip files spell accents in two ways, and `x.jpg.png` is a common name for a mask."""
    stem = unicodedata.normalize("NFC", file.stem).casefold()
    return stem.removesuffix(".jpg").removesuffix(".jpeg").removesuffix(".png").removesuffix(".tif")


def bare_stem(file: Path) -> tuple[str, ...]:
    return stem_meaning(plain_stem(file))[1]


def _loose_stem(file: Path) -> tuple[str, ...]:
    """One key for `img_007` and `7mask`."""
    return stem_meaning(re.sub(r"\d+", lambda digits: f" {int(digits[0])} ", plain_stem(file)))[1]


class Matcher:
    """Finds each label file's image. A folder of labels follows one rule: the strictest that works."""

    def __init__(self, tree: Tree, images: Sequence[Path]) -> None:
        self._tree, self._images = tree, images
        self._indexes: dict[Callable[[Path], Hashable], dict[Hashable, list[Path]]] = {}
        self._common: dict[Path, tuple[int, int]] = {}
        self._one_folder = len(by_folder(images)) == 1

    def match(self, labels: Sequence[Path]) -> dict[Path, list[Path]]:
        """Each label file's best images: none, one, or several that cannot be told apart."""
        found: dict[Path, list[Path]] = {}
        for files in by_folder(labels).values():
            result: dict[Path, list[Path]] = {}
            for result in self._attempts(files):
                if any(result.values()):
                    break
            found |= result
        return found

    def _attempts(self, files: Sequence[Path]) -> Iterable[dict[Path, list[Path]]]:
        for placed, by_name, by_bare in (
            (True, self._placed_name, self._placed_bare),
            (False, plain_stem, bare_stem),
        ):
            yield {f: self._best(f, by_name, by_name(f)) or self._best(f, by_bare, by_bare(f)) for f in files}
            # For affixes of the user's own: drop the label's last words, or what a folder's names share.
            for drop in (1, 2):
                cut = {f: tuple(words(plain_stem(f))[:-drop]) for f in files}
                index = self._placed_words if placed else self._words
                yield {f: self._best(f, index, (self._where(f), cut[f]) if placed else cut[f]) for f in files}
            if len(files) > 1:
                self._common[files[0].parent] = _common_ends(files)
                core = self._placed_core if placed else self._core
                yield {f: self._best(f, core, core(f)) for f in files}
        yield {f: self._best(f, _loose_stem, _loose_stem(f)) for f in files}

    def _best(self, label: Path, key_of: Callable[[Path], Hashable], key: Hashable) -> list[Path]:
        if key_of not in self._indexes:
            if key_of in (self._core, self._placed_core):
                for folder, files in by_folder(self._images).items():
                    self._common.setdefault(folder, _common_ends(files))
            self._indexes[key_of] = defaultdict(list)
            for image in self._images:
                self._indexes[key_of][key_of(image)].append(image)
        rivals = self._indexes[key_of].get(key, [])
        ranks = {image: self._rank(label, image) for image in (rivals if len(rivals) <= _MOST_RIVALS else ())}
        best = max(filter(None, ranks.values()), default=None)
        return [image for image, rank in ranks.items() if rank and rank == best]

    def _rank(self, label: Path, image: Path) -> tuple[int, ...] | None:
        """How well their folders suit each other. Tile 2's masks are never Tile 1's, nor train's val's."""
        own, other = self._tree.place(label.parent), self._tree.place(image.parent)
        numbers = [{word for word in place.rest if word.isdecimal()} for place in (own, other)]
        ordered = self._one_folder and label.parent.parent == image.parent.parent  # 1_images, 2_masks
        apart = all(numbers) and not numbers[0] & numbers[1] and not ordered
        if len({own.split, other.split} - {None}) > 1 or apart:
            return None
        nearness = len(_common_start([label.parts[:-1], image.parts[:-1]]))
        return not other.aside, len(set(own.rest) & set(other.rest)), nearness, other.role == "image"

    def _where(self, file: Path) -> Hashable:
        return self._tree.place(file.parent)[1:3]

    def _words(self, file: Path) -> Hashable:
        return tuple(words(plain_stem(file)))

    def _core(self, file: Path) -> Hashable:
        first, last = self._common[file.parent]
        parts = words(plain_stem(file))
        return tuple(parts[first : len(parts) - last]) or file

    def _placed_name(self, file: Path) -> Hashable:
        return self._where(file), plain_stem(file)

    def _placed_bare(self, file: Path) -> Hashable:
        return self._where(file), bare_stem(file)

    def _placed_words(self, file: Path) -> Hashable:
        return self._where(file), self._words(file)

    def _placed_core(self, file: Path) -> Hashable:
        return self._where(file), self._core(file)


def _common_start(names: Sequence[Sequence[str]]) -> list[str]:
    return [
        column[0] for column in takewhile(lambda column: len(set(column)) == 1, zip(*names, strict=False))
    ]


def _common_ends(files: Sequence[Path]) -> tuple[int, int]:
    """How many words at the start and at the end all these names share. Numbers tell pictures apart."""
    names = [words(plain_stem(file)) for file in files]
    counts = []
    for step in (1, -1):
        shared = _common_start([name[::step] for name in names])
        counts.append(next((at for at, word in enumerate(shared) if word.isdecimal()), len(shared)))
    return counts[0], counts[1]


def pair_up(
    tree: Tree, name: str, matches: Mapping[Path, Sequence[Path]], source: Callable[[Path], LabelSource]
) -> Layout:
    """A layout from each label file's images. Reports what is ambiguous, and labels without an image."""
    layout = Layout(name)
    # `x_mask_1` beside `x_mask` holds more of x's labels, which must not be lost.
    firsts = {(label.parent, plain_stem(label)): images for label, images in matches.items()}
    heads = {label: re.sub(r"[_-]\d+$", "", plain_stem(label)) for label in matches if not matches[label]}
    matches = {
        **matches,
        **{
            f: firsts.get((f.parent, head), [])
            for f, head in heads.items()
            if stem_meaning(head)[0] == "mask"
        },
    }
    aside = {label for label in matches if _is_aside(tree, label)}
    if any(images for label, images in matches.items() if label not in aside):
        # Coloured, instance and older versions give way to the plain masks, where both are there.
        taken = {image for label, images in matches.items() if label not in aside for image in images}
        matches = {
            label: images
            for label, images in matches.items()
            if label not in aside
            or (images and not taken & set(images) and not tree.place(label.parent).aside)
        }
    labels_of: dict[Path, list[Path]] = defaultdict(list)
    for label, images in matches.items():
        for image in images:
            labels_of[image].append(label)
        if len(images) > 1:
            message = f"{label} fits both {images[0]} and {images[1]}. Remove one, or choose with --images."
            layout.findings.fail("ambiguous pair", label, message)
    for image, labels in sorted(labels_of.items()):
        if len(labels) > 1:
            layout.findings.fail(
                "ambiguous pair",
                image,
                f"{image} has several label files: {labels[0]} and {labels[1]}. Choose with --masks (a folder, "
                "or a pattern such as '*_truth.png'); if each holds one class or object, merge them first.",
            )
        split = tree.place(image.parent).split or tree.place(labels[0].parent).split
        layout.pairs.append(Pair(image, source(labels[0]), split))
    _report_orphans(tree, matches, layout.findings)
    return layout


def _is_aside(tree: Tree, label: Path) -> bool:
    parts = words(label.stem)
    return not tree.chosen_masks and (tree.place(label.parent).aside or bool(set(parts[1:][-1:]) & ASIDE))


def _report_orphans(tree: Tree, matches: Mapping[Path, Sequence[Path]], findings: Findings) -> None:
    for label, images in matches.items():
        if not images:
            message = f"{label} has no image of the same name. Add the image, or remove the label file."
            findings.warn("label without image", label, message)


def add_unlabelled(tree: Tree, layout: Layout, images: Iterable[Path]) -> None:
    """Sort the pictures that got no labels into photos of the data set, and strays."""
    paired = {pair.image for pair in layout.pairs}
    homes = {image.parent for image in paired}
    beside = {home.parent for home in homes if tree.place(home).role is None}
    types = {(image.parent, *words(image.stem)): image.suffix for image in paired}

    def is_companion(file: Path) -> bool:
        """As `x_superpixels.png` beside `x.jpg`."""
        *head, last = words(file.stem) or [""]
        return not last.isdecimal() and types.get((file.parent, *head), file.suffix) != file.suffix

    rest = [image for image in images if image not in paired]
    if companions := list(filter(is_companion, rest)):
        layout.findings.decide(f"{len(companions)} files that go with a photo are not read: {companions[0]}")
    for folder, files in by_folder(image for image in rest if not is_companion(image)).items():
        place = tree.place(folder)
        expected = place.role == "image" or place.split or (folder.parent in beside and folder != tree.root)
        if folder in homes or tree.chosen_images or (expected and not place.aside and place.role != "mask"):
            layout.unlabelled += [(file, place.split) for file in files]
        else:
            what = files[0] if len(files) == 1 else f"{folder}, with {len(files)} pictures,"
            layout.findings.decide(f"{what} is not read: it is no part of the pairs (see --images, --masks).")
