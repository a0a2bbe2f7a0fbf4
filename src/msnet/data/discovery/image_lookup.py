"""Finding the image that a label file belongs to, by their names and folders."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from pathlib import Path

from msnet.data.discovery.names import stem_meaning, words
from msnet.data.discovery.tree import Tree, by_folder

_MOST_RIVALS = 64  # files of one name in unrelated folders; past that the name tells nothing
_MOST_DROPPED = 4  # words at the end of a label's name, as in `x-traffic light-0`
_ALL, _MOST = 1.0, 0.66  # shares of a folder's names
_CORRECTED = re.compile(
    r"[ _.-]+(?:corrected|fixed|edited|revised|reviewed|cleaned|refined|updated|final)(?![^\W_])",
    re.IGNORECASE,
)

Matches = dict[Path, list[Path]]  # each label file's best images: none, one, or several that tie
KeyOf = Callable[[Path], Hashable]
Affixes = tuple[tuple[str, ...], tuple[str, ...]]  # the words at the start, and at the end


def plain_stem(file: Path) -> str:
    """macOS and zip files spell accents in two ways, and `x.jpg.png` is a common name for a mask."""
    stem = unicodedata.normalize("NFC", file.stem).casefold()
    return stem.removesuffix(".jpg").removesuffix(".jpeg").removesuffix(".png").removesuffix(".tif")


def bare_stem(file: Path) -> tuple[str, ...]:
    return stem_meaning(plain_stem(file))[1]


def _loose_stem(file: Path) -> tuple[str, ...]:
    """One key for `img_007` and `7mask`."""
    return stem_meaning(re.sub(r"\d+", lambda digits: f" {int(digits[0])} ", plain_stem(file)))[1]


def stem_words(file: Path) -> tuple[str, ...]:
    return tuple(words(plain_stem(file)))


def _without_first_word(label: Path) -> tuple[str, ...]:
    """For `cat_x.png`."""
    return stem_words(label)[1:]


def _middle_words(label: Path) -> tuple[str, ...]:
    """For `mask_x_cat.png`."""
    return stem_words(label)[1:-1]


def _folder_words(label: Path) -> tuple[str, ...]:
    """For `x/cat.png`."""
    return tuple(words(label.parent.name))


def _without_channel(file: Path) -> str:
    """nnU-Net ends an image's name in the number of its channel."""
    return plain_stem(file).removesuffix("_0000")


class Matcher:
    """Finds each label file's image. A folder of labels follows one rule: the strictest that works."""

    def __init__(self, tree: Tree, images: Sequence[Path]) -> None:
        self._tree, self._images = tree, images
        self._folders = by_folder(images)
        self._indexes: dict[tuple[KeyOf, bool], dict[Hashable, list[Path]]] = {}
        self._ranks: dict[Hashable, tuple[int, ...] | None] = {}
        self._affixes: dict[tuple[Path, float], Affixes] = {}

    def match(self, labels: Sequence[Path]) -> Matches:
        found: Matches = {}
        for files in by_folder(labels).values():
            found |= self._with_corrected(self._match_folder(files))
        return found

    def _match_folder(self, files: Sequence[Path]) -> Matches:
        for matches in self._attempts(files):
            if any(matches.values()):
                break
        return matches

    def _with_corrected(self, matches: Matches) -> Matches:
        """`y_corrected.png` among `x.png` and `z.png` is matched as `y.png` would be."""
        former_names = {}
        for label, images in matches.items():
            if not images and _CORRECTED.search(label.stem):
                former_names[label] = label.with_name(_CORRECTED.sub("", label.stem) + label.suffix)
        if not former_names:
            return matches
        again = self._match_folder([former_names.get(label, label) for label in matches])
        for label, former in former_names.items():
            matches[label] = again[former]
        return matches

    def _attempts(self, files: Sequence[Path]) -> Iterator[Matches]:
        for placed in (True, False):  # first among the folders that mirror the labels' own
            yield {file: self._by_name(file, placed) for file in files}
            # For affixes of the user's own: drop the label's last words, or what a folder's names share.
            yield {file: self._by_start(file, placed) for file in files}
            if len(files) > 1:
                yield self._by_core(files, placed, self._core, _ALL)
        by_end = self._each(files, stem_words, _without_first_word)
        if all(by_end.values()):
            yield by_end
        by_middle = self._each(files, stem_words, _middle_words)
        if all(by_middle.values()):
            yield by_middle
        if len(files) > 2:  # one typing slip must not hide a folder
            yield self._by_core(files, False, self._usual_core, _MOST)
        yield self._each(files, _loose_stem, _loose_stem)
        yield by_end
        yield self._each(files, _without_channel, plain_stem)
        yield self._each(files, stem_words, _folder_words)

    def _each(self, labels: Sequence[Path], image_key: KeyOf, label_key: KeyOf) -> Matches:
        return {label: self._best(label, image_key, label_key(label)) for label in labels}

    def _by_name(self, label: Path, placed: bool) -> list[Path]:
        found = self._best(label, plain_stem, plain_stem(label), placed)
        return found or self._best(label, bare_stem, bare_stem(label), placed)

    def _by_start(self, label: Path, placed: bool) -> list[Path]:
        name = stem_words(label)
        for dropped in range(1, min(_MOST_DROPPED + 1, len(name))):
            found = self._best(label, stem_words, name[:-dropped], placed)
            if found:
                return found
        return []

    def _by_core(self, labels: Sequence[Path], placed: bool, key_of: KeyOf, share: float) -> Matches:
        affixes = _affixes(labels, share)
        matches = {}
        for label in labels:
            matches[label] = self._best(label, key_of, _without(label, affixes), placed)
        return matches

    def _best(self, label: Path, key_of: KeyOf, key: Hashable, placed: bool = False) -> list[Path]:
        """The images that have `key`, in the folders that suit the label best."""
        if (key_of, placed) not in self._indexes:
            index = self._indexes[key_of, placed] = defaultdict(list)
            for image in self._images:
                index[self._where(image, placed), key_of(image)].append(image)
        rivals = self._indexes[key_of, placed].get((self._where(label, placed), key), [])
        if len(rivals) > _MOST_RIVALS:
            return []
        ranks = {image: self._rank(label, image) for image in rivals}
        best = max(filter(None, ranks.values()), default=None)
        return [image for image, rank in ranks.items() if rank and rank == best]

    def _rank(self, label: Path, image: Path) -> tuple[int, ...] | None:
        folders = label.parts[:-1], image.parts[:-1]
        if folders not in self._ranks:
            self._ranks[folders] = self._rank_folders(label, image)
        return self._ranks[folders]

    def _rank_folders(self, label: Path, image: Path) -> tuple[int, ...] | None:
        """How well their folders suit each other. Tile 2's masks are never Tile 1's, nor train's val's."""
        own, other = self._tree.place(label.parent), self._tree.place(image.parent)
        own_numbers = set(filter(str.isdecimal, own.rest))
        other_numbers = set(filter(str.isdecimal, other.rest))
        ordered = len(self._folders) == 1 and label.parent.parent == image.parent.parent  # 1_images, 2_masks
        apart = own_numbers and other_numbers and own_numbers.isdisjoint(other_numbers) and not ordered
        if len({own.split, other.split} - {None}) > 1 or apart:
            return None
        nearness = len(os.path.commonprefix([label.parts[:-1], image.parts[:-1]]))  # noqa: RUF071
        return not other.aside, len(set(own.rest) & set(other.rest)), nearness, other.role == "image"

    def _where(self, file: Path, placed: bool) -> Hashable:
        if not placed:
            return None
        place = self._tree.place(file.parent)
        return place.split, place.rest

    def _core(self, image: Path, share: float = _ALL) -> Hashable:
        """The name without the words that its folder's names start and end with."""
        if (image.parent, share) not in self._affixes:
            self._affixes[image.parent, share] = _affixes(self._folders[image.parent], share)
        return _without(image, self._affixes[image.parent, share])

    def _usual_core(self, image: Path) -> Hashable:
        return self._core(image, _MOST)


def _without(file: Path, affixes: Affixes) -> Hashable:
    """The words between the affixes. A name that lacks them matches nothing."""
    start, end = affixes
    name = stem_words(file)
    last = len(name) - len(end)
    if name[: len(start)] != start or name[last:] != end:
        return file
    return name[len(start) : last] or file


def _affixes(files: Sequence[Path], share: float) -> Affixes:
    names = [stem_words(file) for file in files]
    backwards = [name[::-1] for name in names]
    return _shared_start(names, share), _shared_start(backwards, share)[::-1]


def _shared_start(names: Sequence[tuple[str, ...]], share: float) -> tuple[str, ...]:
    """The words that this share of the names start with. Numbers tell pictures apart, so they end it."""
    start: tuple[str, ...] = ()
    while True:
        longer: Counter[tuple[str, ...]] = Counter()
        for name in names:
            if name[: len(start)] == start:
                longer[name[: len(start) + 1]] += 1
        usual, count = longer.most_common(1)[0]
        if usual == start or count < share * len(names) or usual[-1].isdecimal():
            return start
        start = usual
