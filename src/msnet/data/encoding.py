"""How a data set's masks encode their labels: index or colour, sharp or soft, classes or instances."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from msnet.classes import Colour, Key, describe
from msnet.data.labels import keys_of, nearest, points_of
from msnet.data.problems import Findings, listing
from msnet.data.survey import Facts
from msnet.errors import DataError

_BLUR = 32  # how far JPEG ringing and soft edges stray from a class's own level
_ALWAYS = 2**16  # a tolerance under which every pixel takes the nearest class


@dataclass
class Tally:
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
    one_and_255: bool = False  # some mask holds both
    drawn: bool = False  # labels are shapes
    tolerance: int = 0  # see Reading

    @property
    def levels(self) -> list[Key]:
        """The values and colours, commonest first."""
        return [key for key, _ in self.pixels.most_common() if isinstance(key, int | tuple)]

    def is_solid(self, key: Key) -> bool:
        return self.solid[key] >= 0.25 * self.pixels[key]


def tally(facts: Iterable[Facts], by_colour: bool, *, colours: bool = False) -> Tally:
    """Add up the masks. Greys count as values, unless `colours` is set or other masks have true colours."""
    total, facts = Tally(by_colour), list(facts)
    colours = colours or any(
        isinstance(key, tuple) and len(set(key)) > 1
        for fact in facts
        for census in fact.census
        if census.kind == "colour" or (by_colour and census.kind == "palette")
        for key in census.keys(by_colour)
    )
    total.by_colour = by_colour or colours
    for fact in facts:
        path, seen = fact.labels.path if fact.labels else fact.image, set()
        for census in fact.census:
            keys = census.keys(total.by_colour)
            if census.kind != "drawn":
                keys = [_as_colour(key) if colours else _as_value(key) for key in keys]
            for key, pixels, solid in zip(keys, *census.table[1:].tolist(), strict=True):
                if key in total.pixels or len(total.pixels) < 2**17:  # JPEG colours would have no end
                    total.pixels[key] += pixels
                    total.solid[key] += solid
                    seen.add(key)
            if census.kind == "palette" and not total.by_colour:
                total.palette |= dict(zip(keys, census.keys(True), strict=True))  # type: ignore[arg-type]
            total.nodata |= {census.nodata} - {None}  # type: ignore[arg-type]
            total.lossy = total.lossy or (path if census.lossy else None)
            total.crowded = total.crowded or (None if census.complete else path)
            total.drawn |= census.kind == "drawn" and path != fact.image
        total.files.update(seen)
        total.one_and_255 |= {1, 255} <= seen
        for key in seen:
            if total.files[key] <= 3:
                total.examples.setdefault(key, []).append(path)
    return total


def _as_colour(key: Key) -> Key:
    return (key, key, key) if isinstance(key, int) else key


def _as_value(key: Key) -> Key:
    return key[0] if isinstance(key, tuple) else key


def palettes_mean_colours(facts: Sequence[Facts], declared_values: Collection[int]) -> bool:
    """Whether the indices of palette masks differ from file to file, so that only their colours count."""
    colours: dict[Key, set[Key]] = defaultdict(set)
    uses: Counter[Key] = Counter()
    plain: set[Key] = set()
    for census in (census for fact in facts for census in fact.census):
        if census.kind == "palette":
            for index, colour in zip(census.keys(False), census.keys(True), strict=True):
                colours[index].add(colour)
                uses[colour] += 1
        elif census.kind == "value":
            plain.update(census.keys(False))
    if all(len(shown) == 1 for shown in colours.values()):
        greys = {colour[0] for colour in uses if isinstance(colour, tuple) and len(set(colour)) == 1}
        return len(greys) == len(uses) and len(greys & plain) > len(plain & set(colours))
    # Palettes that are mere decoration: drawn at random for each file, or more colours than classes.
    once = sum(count == 1 for count in uses.values())
    if len(uses) > 2 * len(colours) and once > 0.8 * len(uses):
        return False
    return not (set(colours) - {255} <= set(declared_values) and len(uses) > len(declared_values) + 1)


def sharpen(total: Tally, declared: Sequence[Key], findings: Findings) -> None:
    """Where masks are soft or JPEGs, leave only their true keys in `total`, and set its tolerance.

    Raises DataError where the classes cannot be told apart.
    """
    levels = total.levels
    faint = [key for key in levels if not total.is_solid(key) and key not in declared]
    if total.drawn or not (total.lossy or total.crowded or _looks_soft(total, faint)):
        return
    culprit = total.lossy or total.crowded or total.examples[faint[0]][0]
    grey = isinstance(levels[0], int)
    anchors = [key for key in declared if isinstance(key, int) == grey or grey]
    anchors = [_as_value(key) for key in anchors] if grey else anchors
    listed = len(anchors) > 1 and _least_gap(anchors) >= _BLUR
    plateaus = _plateaus(total, spread=_BLUR if total.lossy or grey else 0)
    if listed and (nearest(plateaus, anchors)[1] > _BLUR).any():
        listed = False
    if not listed:
        anchors = _binary_levels(levels, plateaus) if grey else plateaus
    near = nearest(levels, anchors)[1] <= _BLUR if len(anchors) > 1 else np.zeros(len(levels), bool)
    clear = sum(total.pixels[key] for key, close in zip(levels, near.tolist(), strict=True) if close)
    exact = not grey and not total.lossy and len(anchors) <= 64  # painted with soft brushes
    if clear > 0.7 * sum(total.pixels[key] for key in levels) and _least_gap(anchors) >= _BLUR / 4:
        if len(anchors) == 2 or listed or exact:
            _snap(total, anchors, _ALWAYS if len(anchors) == 2 else _BLUR)
            rest = "" if len(anchors) == 2 else ", or is ignored where none is near"
            findings.decide(f"The masks have soft or JPEG edges: each pixel takes the nearest of "
                            f"{listing(anchors)}{rest} (--classes lists the true ones).")  # fmt: skip
            return
    cause = "is a JPEG, which blurs labels" if total.lossy else "has blurred edges, or is not a mask at all"
    count = f"{'over ' if total.crowded else ''}{len(levels)} {'values' if grey else 'colours'}"
    hint = f" If {listing(anchors)} are the classes, list them in a --classes file." if near.all() or (
        len(anchors) > 2 and _least_gap(anchors) >= _BLUR) else ""  # fmt: skip
    raise DataError(
        f"{culprit} {cause}: the masks hold {count}, and their classes cannot be told apart. "
        f"Export them as PNG, and resize them only by nearest neighbour.{hint}"
    )


def _snap(total: Tally, anchors: Sequence[Key], tolerance: int) -> None:
    levels = total.levels
    for key, which, distance in zip(levels, *nearest(levels, anchors), strict=True):
        pixels, anchor = total.pixels.pop(key), anchors[which]
        if distance <= tolerance:
            total.pixels[anchor] += pixels
            total.examples.setdefault(anchor, total.examples[key])
    total.tolerance = tolerance


def _looks_soft(total: Tally, faint: Sequence[Key]) -> bool:
    """Whether many keys occur only on edges. Thin or tiny classes are few, or have small ids."""
    levels = total.levels
    strays = [key for key in faint if not isinstance(key, int) or key >= _BLUR]
    if len(strays) >= 32 and 2 * len(faint) > len(levels):
        return True
    patches = len(levels) - len(faint)
    return 2 * len(faint) >= len(levels) and len(strays) >= (2 if patches > 1 else 6 if patches else 32)


def _least_gap(keys: Sequence[Key]) -> float:
    gaps = [nearest(keys[:at], [keys[at]])[1].min() for at in range(1, len(keys))]
    return float(min(gaps, default=0))


def _plateaus(total: Tally, spread: int) -> list[Key]:
    """The keys that fill patches, less those within `spread` of a commoner one."""
    found: list[Key] = []
    for key, pixels in total.solid.most_common(256):
        if isinstance(key, int | tuple) and pixels >= 16 and total.is_solid(key):
            if not found or nearest([key], found)[1][0] > spread:
                found.append(key)
    return found


def _binary_levels(levels: Sequence[Key], plateaus: Sequence[Key]) -> list[Key]:
    """Black and white where they lie at the ends: thin lines never make a patch, or quite reach white."""
    low, high = float(points_of(levels).min()), float(points_of(levels).max())
    white = 255 if high < 256 else 65535
    ends = [end for end, reached in ((0, low < _BLUR), (white, high > 0.6 * white)) if reached]
    if high < white - _BLUR and len(plateaus) > 1:
        return list(plateaus)
    return [*ends, *(key for key in plateaus if not ends or nearest([key], ends)[1][0] > _BLUR)]


def require_classes_not_instances(facts: Sequence[Facts], total: Tally) -> None:
    """Raise DataError where the masks number objects, which shows in ids that each cover one blob."""
    masks = [fact for fact in facts if len(fact.census) == 1 and fact.census[0].kind != "drawn"]
    sets = [{key for key in fact.census[0].keys(total.by_colour) if key not in (0, 255)} for fact in masks]
    sizes = [len(keys) for keys in sets]
    if not masks or max(sizes) < 3:
        return
    # Objects are numbered 1..n in each picture, or through the whole set, or get a colour at random.
    counted = [keys == set(range(1, len(keys) + 1)) for keys in sets]
    numbers = [[key for key in keys if isinstance(key, int)] for keys in sets]
    many = [len(ids) >= 20 and len(ids) >= 0.3 * max(ids) for ids in numbers]
    same_in_all = len(sets) > 2 and all(keys == sets[0] for keys in sets)
    once = sum(total.files[key] == 1 for key in total.levels)
    if not (
        (2 * sum(many) >= len(masks) and not same_in_all)
        or (all(counted) and max(sizes) >= 5 and len(set(sizes)) >= 3)
        or (len(masks) > 2 and once > max(30, 0.9 * len(total.levels)))
    ):
        return
    fullest = sorted(range(len(masks)), key=lambda at: -sizes[at])[:5]
    if np.mean([_share_of_single_blobs(masks[at]) for at in fullest if sizes[at]]) >= 0.8:
        labels = masks[fullest[0]].labels
        raise DataError(
            f"{labels and labels.path} looks like instance ids, not classes: it has {sizes[fullest[0]]} ids, "
            "and each covers one object. Save masks with one value for each class, or list the ids in a "
            "--classes file, where ids with the same name become one class."
        )


def _share_of_single_blobs(fact: Facts) -> float:
    from scipy import ndimage

    if fact.labels is None:
        return 0
    (raw,) = fact.labels.read(fact.info[:2], [None], 1)
    codes, numbered = np.unique(raw.codes, return_inverse=True)
    numbered = numbered.reshape(raw.codes.shape) + 1
    keys = keys_of(codes, raw.kind, raw.legend, by_colour=False)
    boxes = [(at, box) for at, box in enumerate(ndimage.find_objects(numbered)) if keys[at] not in (0, 255)]
    blobs = [ndimage.label(numbered[box] == at + 1, np.ones((3, 3)))[1] for at, box in boxes[:500]]
    return float(np.mean(np.equal(blobs, 1)))


def where_found(total: Tally, key: Key) -> str:
    """For a message: "11 (in a.png, b.png and 7 more files)"."""
    files = total.examples[key]
    more = f" and {total.files[key] - len(files)} more files" if total.files[key] > len(files) else ""
    return f"{describe(key)} (in {', '.join(map(str, files))}{more})"
