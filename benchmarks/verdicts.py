"""The miss rate and the false rejects of the pass-or-fail rule, over random splits of scores computed once.

    python benchmarks/verdicts.py write pieces --photos CRACKFOREST     # or: write industrial
    msnet train pieces --out pieces-run --steps 300
    python benchmarks/verdicts.py measure pieces-run pieces

A third of the test photographs chose the settings of the pooled score, and is left out here.
"""

import argparse
import math
from pathlib import Path

import numpy as np
from per_minute import generated
from PIL import Image

import msnet
from msnet.inference.inspection import Inspection, model_scale
from msnet.measure.verdicts.appearance import fit_limits, how_unlike
from msnet.measure.verdicts.rule import conformal_threshold, images_needed

SPLITS = 200
PIECE = 160


def write_pieces(source: Path, out: Path) -> None:
    """Every photograph has a crack, and some of its pieces have none. A photograph's pieces share a split."""
    photos = sorted(source.glob("images/*/*"), key=lambda path: path.stem)
    splits = ["train"] * 24 + ["val"] * 4 + ["test"] * (len(photos) - 28)
    for split, number in zip(splits, np.random.default_rng(0).permutation(len(photos)), strict=True):
        photo = photos[number]
        mask = source / "masks" / photo.parent.name / f"{photo.stem}.png"
        for kind, path in (("images", photo), ("masks", mask)):
            image = Image.open(path)
            (out / kind / split).mkdir(parents=True, exist_ok=True)
            for top in range(0, image.height - PIECE + 1, PIECE):
                for left in range(0, image.width - PIECE + 1, PIECE):
                    piece = image.crop((left, top, left + PIECE, top + PIECE))
                    piece.save(out / kind / split / f"{photo.stem}_{top}_{left}.png")
    (out / "classes.txt").write_bytes((source / "classes.txt").read_bytes())


def write_industrial(out: Path) -> None:
    generated.CASES["industrial"].images["test"] = 300
    generated.write_case("industrial", out)


def measure(run: Path, data: Path, miss_rates: list[float]) -> None:
    paths = sorted((data / "images/test").iterdir())
    for_design = sorted({photo_of(path) for path in paths})[::3]
    paths = [path for path in paths if photo_of(path) not in for_design]
    segmenter = msnet.load(run)
    names = segmenter.classes.names
    highest, pooled, present, appearances = [], [], [], []
    for path, result in zip(paths, segmenter.stream_many(paths), strict=True):
        [piece] = result
        inspections = [Inspection(result.image, [name]).add_all([piece]) for name in names[1:]]
        highest.append([inspection.score for inspection in inspections])
        appearances.append(inspections[0].appearance())
        scale = model_scale(result.image.window, segmenter.preprocessing)
        pooled.append([pooled_score(chances, scale) for chances in piece[2].probabilities[1:]])
        present.append(np.isin(range(1, len(names)), Image.open(data / "masks/test" / path.name)))
    photos = np.array([photo_of(path) for path in paths])

    print("| class | defective, good | asked | score | missed | false rejects | with unlike images |")
    print("|---|--:|--:|---|--:|--:|--:|")
    for column, name in enumerate(names[1:]):
        defective = np.array(present)[:, column]
        for rate in miss_rates:
            for title, scores in (("highest probability", highest), ("pooled", pooled)):
                means = over_splits(np.array(scores)[:, column], defective, photos, appearances, rate)
                cells = [name, f"{defective.sum()}, {(~defective).sum()}", f"{rate:.0%}", title]
                print("|", " | ".join(cells + [f"{mean:.2%}" for mean in means]), "|")


def pooled_score(chances: np.ndarray, scale: float) -> float:
    """The best rival: the mean log-odds of the 16 likeliest pixels, of which those at the edge gain 2."""
    chances = chances.astype(float).clip(1e-30, 1 - 1e-9)
    log_odds, edge = np.log(chances / (1 - chances)) + 2, math.ceil(4 / scale)
    log_odds[edge:-edge, edge:-edge] -= 2
    return 1 / (1 + math.exp(-np.sort(log_odds, axis=None)[-16:].mean()))


def photo_of(path: Path) -> str:
    return path.stem.split("_")[0]


def over_splits(
    scores: np.ndarray, defective: np.ndarray, photos: np.ndarray, appearances: list, rate: float
) -> np.ndarray:
    """The mean miss rate and false rejects by the score alone, and the false rejects of the whole rule."""
    random, distinct, results = np.random.default_rng(0), np.unique(photos), []
    for _ in range(SPLITS):
        fitted = np.isin(photos, random.permutation(distinct)[: len(distinct) // 2])
        if (fitted & defective).sum() < images_needed(rate):
            continue
        threshold = conformal_threshold(scores[fitted & defective], scores[fitted & ~defective], rate)
        limits = fit_limits([appearances[number] for number in np.flatnonzero(fitted)])
        unlike = np.array([bool(how_unlike(appearance, limits)) for appearance in appearances])
        fails, bad, good = scores >= threshold, ~fitted & defective, ~fitted & ~defective
        results.append([1 - fails[bad].mean(), fails[good].mean(), (fails | unlike)[good].mean()])
    return np.mean(results, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    writing = commands.add_parser("write")
    writing.add_argument("out", type=Path)
    writing.add_argument("--photos", type=Path, help="images/*/ and masks/*/; without it, the drawn case")
    measuring = commands.add_parser("measure")
    measuring.add_argument("run", type=Path)
    measuring.add_argument("data", type=Path)
    measuring.add_argument("--miss-rates", type=float, nargs="+", default=[0.05, 0.02])
    given = parser.parse_args()
    if given.command == "measure":
        measure(given.run, given.data, given.miss_rates)
    elif given.photos:
        write_pieces(given.photos, given.out)
    else:
        write_industrial(given.out)


if __name__ == "__main__":
    main()
