"""Adding up the keys of all masks, and telling whether palettes mean indices or colours."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msnet.classes import Colour, Key, describe
from msnet.data.reading.scan import Census, Facts

WHITES = frozenset([1, 254, 255, 65535])  # what tools save a binary mask's object as


@dataclass
class KeyCounts:
    """The keys of a whole data set."""

    by_colour: bool = False  # palettes are read for their colours
    pixels: Counter[Key] = field(default_factory=Counter)
    solid: Counter[Key] = field(default_factory=Counter)  # pixels inside patches
    files: Counter[Key] = field(default_factory=Counter)
    examples: dict[Key, list[Path]] = field(default_factory=dict)  # the first few files with each key
    palette: dict[int, Colour] = field(default_factory=dict)  # of index masks that carry one
    nodata: set[int] = field(default_factory=set)
    lossy: Path | None = None
    crowded: Path | None = None  # a mask with too many keys to count
    two_whites: bool = False  # some mask holds two of WHITES
    beside_colours: set[Key] = field(default_factory=set)  # greys in masks that hold colours too
    drawn: bool = False  # labels are shapes
    tolerance: int = 0  # see Reading

    @property
    def levels(self) -> list[Key]:
        """The values and colours, commonest first."""
        return [key for key, _ in self.pixels.most_common() if isinstance(key, int | tuple)]

    @property
    def whites_are_one_class(self) -> bool:
        """Whether all masks are binary, and were saved in several ways, such as 0/1 and 0/255."""
        others = set(self.levels) - {0}
        return 0 in self.pixels and len(others) > 1 and others <= WHITES and not self.two_whites

    @property
    def values(self) -> list[int]:
        """The keys that are numbers, from the smallest."""
        return sorted(key for key in self.pixels if isinstance(key, int))

    def pixels_of(self, keys: Iterable[Key]) -> int:
        return sum(self.pixels[key] for key in keys)

    def is_solid(self, key: Key) -> bool:
        return self.solid[key] >= 0.25 * self.pixels[key]


def count_keys(facts: Iterable[Facts], by_colour: bool, *, colours: bool = False) -> KeyCounts:
    """Add up the masks. Greys count as values, unless `colours` is set or other masks have true colours."""
    facts = list(facts)
    colours = colours or any(_has_true_colours(fact, by_colour) for fact in facts)
    total = KeyCounts(by_colour or colours)
    for fact in facts:
        path = fact.labels.path if fact.labels else fact.image
        seen: set[Key] = set()
        for census in fact.census:
            seen.update(_add_census(total, census, path, colours))
            if census.kind == "drawn" and path != fact.image:
                total.drawn = True
        total.files.update(seen)
        if len(WHITES & seen) > 1:
            total.two_whites = True
        for key in seen:
            if total.files[key] <= 3:
                total.examples.setdefault(key, []).append(path)
    return total


def _has_true_colours(fact: Facts, by_colour: bool) -> bool:
    for census in fact.census:
        shows_colours = census.kind == "colour" or (by_colour and census.kind == "palette")
        if not shows_colours:
            continue
        for key in census.keys(by_colour):
            if isinstance(key, tuple) and not _is_grey(key):
                return True
    return False


def _add_census(total: KeyCounts, census: Census, path: Path, colours: bool) -> list[Key]:
    """Add one piece of a mask to `total`. Gives the keys that were counted."""
    keys = census.keys(total.by_colour)
    if census.kind != "drawn":
        convert = _as_colour if colours else _as_value
        keys = list(map(convert, keys))
    counted = []
    for key, pixels, solid in zip(keys, *census.table[1:].tolist(), strict=True):
        if key in total.pixels or len(total.pixels) < 2**17:  # JPEG colours would have no end
            total.pixels[key] += pixels
            total.solid[key] += solid
            counted.append(key)
    if census.kind == "palette" and not total.by_colour:
        total.palette |= dict(zip(keys, census.keys(True), strict=True))  # type: ignore[arg-type]
    if colours and (census.kind == "colour" or not all(map(_is_grey, keys))):
        total.beside_colours.update(filter(_is_grey, keys))
    if census.nodata is not None:
        total.nodata.add(census.nodata)
    if census.lossy and not total.lossy:
        total.lossy = path
    if not census.complete and not total.crowded:
        total.crowded = path
    return counted


def _is_grey(key: Key) -> bool:
    return isinstance(key, tuple) and len(set(key)) == 1


def _as_colour(key: Key) -> Key:
    return (key, key, key) if isinstance(key, int) else key


def _as_value(key: Key) -> Key:
    return key[0] if isinstance(key, tuple) else key


def palettes_mean_colours(facts: Sequence[Facts], declared_values: Collection[int]) -> bool:
    """Whether the indices of palette masks differ from file to file, so that only their colours count."""
    colours: dict[Key, set[Key]] = defaultdict(set)
    uses: Counter[Key] = Counter()
    plain: set[Key] = set()
    for fact in facts:
        for census in fact.census:
            if census.kind == "palette":
                for index, colour in zip(census.keys(False), census.keys(True), strict=True):
                    colours[index].add(colour)
                    uses[colour] += 1
            elif census.kind == "value":
                plain.update(census.keys(False))
    if all(len(shown) == 1 for shown in colours.values()):
        greys = set(map(_as_value, filter(_is_grey, uses)))
        return len(greys) == len(uses) and len(greys & plain) > len(plain & set(colours))
    # Palettes that are mere decoration: drawn at random for each file, or more colours than classes.
    once = list(uses.values()).count(1)
    if len(uses) > 2 * len(colours) and once > 0.8 * len(uses):
        return False
    return not (set(colours) - {255} <= set(declared_values) and len(uses) > len(declared_values) + 1)


def where_found(total: KeyCounts, key: Key) -> str:
    """For a message: "11 (in a.png, b.png and 7 more files)"."""
    files = total.examples[key]
    where = ", ".join(map(str, files))
    more = total.files[key] - len(files)
    if more > 0:
        where += f" and {more} more files"
    return f"{describe(key)} (in {where})"
