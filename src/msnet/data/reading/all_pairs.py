"""Reading all pairs: scan each once, then again where its labels must be resized or turned to fit."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial

from msnet.data.discovery.tree import PICTURE_SUFFIXES, Pair, spread
from msnet.data.formats.array_masks import ARRAY_SUFFIXES
from msnet.data.labels import OUTSIDE, Blank, MaskFile, Size
from msnet.data.options import DataOptions
from msnet.data.problems import Findings, Problem, listing
from msnet.data.reading.fitting import Resized, Turned, outline_fits
from msnet.data.reading.processes import Processes
from msnet.data.reading.scan import Facts, Misfit, in_threads, survey
from msnet.errors import DataError

_VOTERS = 32  # photos whose content is asked first
_CLEAR, _PLAIN = 1.25, 1.6  # how much better one way must fit: as a vote, and to decide a photo alone


class PairScan:
    """The facts of every pair, or its problem. Outside the `wanted` splits only pictures are looked at."""

    def __init__(
        self,
        pairs: Sequence[Pair],
        wanted: Collection[str],
        options: DataOptions,
        line_width: int,
        findings: Findings,
        processes: Processes | None = None,
    ) -> None:
        self._pairs = list(pairs)
        self._processes = None
        if processes and processes.are_worth_it(len(pairs)):
            self._processes = processes
        self._wanted, self._options, self._line_width, self._findings = wanted, options, line_width, findings
        self._results: dict[int, Facts | Misfit | Problem] = {}

    def by_split(self) -> dict[str, list[Facts]]:
        self._scan(range(len(self._pairs)))
        turned = self._turn_swapped()
        self._resize()
        self._settle_orientation(turned)
        self._settle_bands()
        splits: dict[str, list[Facts]] = {}
        for at, result in self._results.items():
            split = self._pairs[at].split or "all"
            if isinstance(result, Facts):
                splits.setdefault(split, []).append(result)
                for reason, shape in result.unused:
                    self._findings.leave(reason, shape)
                    if reason == OUTSIDE and result.labels:
                        message = f"{shape} lies wholly outside {result.image}. Draw it again, or remove it."
                        self._findings.warn("shape outside its image", result.labels.path, message)
            elif split in self._wanted:
                if isinstance(result, Misfit):
                    result = result.problem
                self._findings.problems.append(result)
        return splits

    def _scan(self, positions: Sequence[int], bands: int | None = None) -> None:
        if positions:
            threads = None
            if self._processes:
                threads = self._processes.count
            results = in_threads("Checking", partial(self._survey, bands=bands), positions, threads)
            self._results.update(zip(positions, results, strict=True))

    def _survey(self, at: int, bands: int | None) -> Facts | Misfit | Problem:
        image, labels, split = self._pairs[at]
        wanted = None
        if (split or "all") in self._wanted:
            wanted = labels
        if self._processes and isinstance(labels, MaskFile):  # other labels may share a parsed file
            return self._processes.call(survey, image, wanted, self._line_width, bands)
        return survey(image, wanted, self._line_width, bands)

    def _facts(self) -> dict[int, Facts]:
        return {at: result for at, result in self._results.items() if isinstance(result, Facts)}

    def _misfits(self) -> dict[int, Misfit]:
        return {at: result for at, result in self._results.items() if isinstance(result, Misfit)}

    def _settle_bands(self) -> None:
        """A flat last band is alpha or a measurement, as in the images that leave no doubt."""
        facts = self._facts()
        sure: Counter[int] = Counter()
        every: Counter[int] = Counter()
        for fact in facts.values():
            every[fact.info.bands] += 1
            if fact.info.other_bands is None:
                sure[fact.info.bands] += 1
        counts = sure or every
        if counts:
            usual = counts.most_common(1)[0][0]
            self._scan([at for at, fact in facts.items() if fact.info.other_bands == usual], usual)

    def _resize(self) -> None:
        """One whole factor throughout is a scale. Anything else may as well be a crop, or a wrong file."""
        misfits = self._misfits()
        if not misfits:
            return
        factors = {_whole_factor(misfit.found, misfit.info[:2]) for misfit in misfits.values()}
        is_one_factor = len(factors) == 1 and None not in factors
        some_fit = any(map(_has_label_file, self._facts().values()))
        first_at, first = next(iter(misfits.items()))
        path, (height, width) = self._pairs[first_at].labels.path, first.info[:2]
        example = f"{path} is {first.found[1]}x{first.found[0]}, and its image {width}x{height}"
        factor = f"{width / first.found[1]:.3g}"
        if self._options.resize_masks or (is_one_factor and not some_fit):
            for at, misfit in misfits.items():
                pair = self._pairs[at]
                self._pairs[at] = pair._replace(labels=Resized(pair.labels, misfit.found))
            self._scan(list(misfits))
            by = f" by a factor of {factor}" if is_one_factor else ""
            self._findings.decide(
                f"The labels of {len(misfits)} images are scaled{by} to fit them: {example}."
            )
        elif len(misfits) > 1 and not some_fit:
            for at in misfits:
                del self._results[at]
            message = (
                f"All {len(misfits)} images differ in size from their labels: {example}, a factor of {factor} in "
                "width. If the labels show the whole image, give --resize-masks; or export them at its size."
            )
            self._findings.fail("size mismatch", path, message)

    def _turn_swapped(self) -> list[int]:
        """Labels with the stored sides of a photo that is turned by a quarter can fit only one way."""
        choice = self._options.mask_orientation
        swapped = {}
        for at, misfit in self._misfits().items():
            fits = misfit.info.orientation >= 5 and misfit.found == (misfit.info.width, misfit.info.height)
            # A file of shapes may state the stored size, and still hold upright shapes.
            is_mask = self._pairs[at].labels.path.suffix.lower() in (*PICTURE_SUFFIXES, *ARRAY_SUFFIXES)
            if fits and (choice == "stored" or (is_mask and not choice)):
                swapped[at] = misfit.info.orientation
        self._turn(swapped, "as their sizes show")
        return list(swapped)

    def _settle_orientation(self, turned: Collection[int]) -> None:
        """Where the sizes agree either way, some tools label the upright photo, and some the stored one."""
        choice = self._options.mask_orientation
        doubtful: dict[int, Facts] = {}
        upright_by_size = False
        for at, fact in self._facts().items():
            has_own_tag = fact.mask_info and fact.mask_info.orientation != 1
            if fact.info.orientation == 1 or at in turned or has_own_tag:
                continue
            if not _has_label_file(fact):
                continue
            if fact.info.orientation >= 5 and fact.info.height != fact.info.width and not _is_drawn(fact):
                upright_by_size = True
            else:
                doubtful[at] = fact
        if not doubtful or choice == "upright":
            return
        if choice == "stored":
            stored, why = self._turnable(doubtful), "as you asked"
        elif bool(turned) == upright_by_size:
            stored, why = self._stored_by_content(doubtful), "as their outlines show"
        elif turned:
            stored, why = list(doubtful), "as the other labels do"
        else:
            return
        self._turn({at: doubtful[at].info.orientation for at in stored}, why)

    def _stored_by_content(self, doubtful: dict[int, Facts]) -> list[int]:
        """The pairs whose outlines follow the stored pixels. Refuses where masks do not show which they follow."""
        voters = spread(list(doubtful), _VOTERS)
        gains = self._gains(doubtful, voters)
        if not gains:
            return []
        stored, upright = [], []
        for at, gain in gains.items():
            if gain >= _CLEAR:
                stored.append(at)
            elif gain <= 1 / _CLEAR:
                upright.append(at)
        winners, losers = sorted((stored, upright), key=len, reverse=True)
        is_plain = all(map(_is_plain, gains.values()))
        if is_plain and losers:  # labels from two tools
            gains = self._gains(doubtful, list(doubtful))
            if all(map(_is_plain, gains.values())):
                return [at for at, gain in gains.items() if gain > 1]
        elif is_plain or (len(winners) >= max(3, len(gains) / 2) and 10 * len(losers) <= len(winners)):
            if winners is stored:
                return self._turnable(doubtful)
            return []
        # The tools that draw shapes show photos upright, so there it takes signs of the contrary to stop.
        if not all(map(_is_drawn, doubtful.values())) or len(stored) > max(len(upright), 1):
            photos = [str(fact.image) for fact in doubtful.values()]
            message = (
                f"EXIF tags turn {len(photos)} photos ({listing(photos, 3)}), and their labels may fit either way. "
                "Give --mask-orientation upright if the labels fit the photos as a viewer shows them, or "
                "--mask-orientation stored if they fit the stored pixels. `msnet check --sheet` shows the fit."
            )
            self._findings.fail("two readings", next(iter(doubtful.values())).image, message)
        return []

    def _gains(self, doubtful: dict[int, Facts], positions: Sequence[int]) -> dict[int, float]:
        """How many times better the labels fit when they are turned, for the pairs where that matters."""
        facts = [doubtful[at] for at in positions]
        gains = {}
        for at, gain in zip(positions, in_threads("Fitting labels", self._gain, facts), strict=True):
            if gain is not None:
                gains[at] = gain
        return gains

    def _gain(self, fact: Facts) -> float | None:
        if fact.labels is None:
            return None
        readings = [fact.labels, Turned(fact.labels, fact.info.orientation)]
        try:
            fits = outline_fits(fact.image, fact.info[:2], readings, self._line_width)
        except DataError:  # they cannot be read at the stored size
            return None
        if fits is None:
            return None
        return max(fits[1], 1) / max(fits[0], 1)  # worse than at random says no more than at random

    def _turnable(self, facts: dict[int, Facts]) -> list[int]:
        return [at for at, fact in facts.items() if self._can_turn(fact)]

    def _can_turn(self, fact: Facts) -> bool:
        if fact.info.orientation < 5 or fact.info.height == fact.info.width or fact.labels is None:
            return True
        try:
            next(fact.labels.read((fact.info.width, fact.info.height), [None], self._line_width))
        except DataError:
            return False
        return True

    def _turn(self, orientations: dict[int, int], why: str) -> None:
        if not orientations:
            return
        photos = []
        for at, orientation in orientations.items():
            pair = self._pairs[at]
            self._pairs[at] = pair._replace(labels=Turned(pair.labels, orientation))
            photos.append(str(pair.image))
        self._scan(list(orientations))
        self._findings.decide(
            f"EXIF tags turn {len(orientations)} photos whose labels fit the stored pixels, {why}. The labels are "
            f"turned with them (or --mask-orientation upright): {listing(photos, 3)}."
        )


def _is_plain(gain: float) -> bool:
    return gain >= _PLAIN or gain <= 1 / _PLAIN


def _has_label_file(fact: Facts) -> bool:
    return fact.labels is not None and not isinstance(fact.labels, Blank)


def _is_drawn(fact: Facts) -> bool:
    is_picture = fact.labels is not None and fact.labels.path.suffix.lower() in PICTURE_SUFFIXES
    return fact.census[0].kind == "drawn" and not is_picture


def _whole_factor(found: Size, size: Size) -> float | None:
    """The image's size over the labels', if one is a whole multiple of the other, but for rounding."""
    small, large = sorted((found, size))
    if not min(small):
        return None
    times = round(large[1] / small[1])
    if times < 2:
        return None
    for big, little in zip(large, small, strict=True):
        if abs(big / times - little) >= 1:
            return None
    if large == size:
        return times
    return 1 / times
