"""Related images stay on one side of the automatic split. The truth is known from how each set is cut."""

import itertools

import numpy as np
import pytest
from scipy import ndimage

from msnet.data import hold_out
from msnet.data.splitting.related import related_groups
from msnet.data.splitting.shared_ground import named_overlaps, shared_ground
from msnet.images import ImageInfo, Window
from tests.data.builders import read, rows
from tests.data.test_holdout import pair, splits


def texture(seed, height, width):
    noise = np.random.default_rng(seed).normal(size=(height, width))
    field = ndimage.gaussian_filter(noise, 1.5) + 2 * ndimage.gaussian_filter(noise, 6)
    return (128 + 30 * field / field.std()).clip(0, 255).astype(np.uint8)


def relit(picture, rng):
    slope = 1 + rng.uniform(-0.4, 0.4) * np.linspace(-1, 1, picture.shape[1])
    light = 255 * (picture / 255) ** rng.uniform(0.6, 1.5) * slope * rng.uniform(0.6, 1.1)
    return (light + rng.normal(0, 2, picture.shape)).clip(0, 255).astype(np.uint8)


def labelled(samples):
    return sum(sum(sample.counts.values()) for sample in samples)


@pytest.mark.parametrize(("naming", "stride"), [("offsets", 90), ("shuffled", 48), ("shuffled", 72)])
def test_one_scene_of_overlapping_tiles_is_cut_with_a_gap(tmp_path, naming, stride):
    scene = texture(0, 560, 560)
    corners = list(itertools.product(range(0, 6 * stride, stride), repeat=2))
    where = {}
    for number, (top, left) in zip(np.random.default_rng(0).permutation(36), corners, strict=True):
        name = f"site3_x{left}_y{top}" if naming == "offsets" else f"t{number}"
        where[name] = Window(top, left, 96, 96)
        pair(tmp_path, name, scene[where[name].slices], rows(number, 2, (96, 96)))
    for train, val in splits(tmp_path, 3):
        assert 3 <= len(val) <= 8 and len(train) >= 20
        for one, other in itertools.product(train, val):
            assert not where[one.image.stem].overlap(where[other.image.stem])


@pytest.mark.parametrize("fixed_camera", [False, True])
@pytest.mark.parametrize("shots", [1, 3])
def test_shots_of_one_part_stay_together_and_other_parts_apart(tmp_path, fixed_camera, shots):
    rng = np.random.default_rng(0)
    part_of = {}
    for number, name in enumerate(rng.permutation(20 * shots)):
        part = part_of[str(name)] = number // shots
        scene = texture(99 if fixed_camera else part, 136, 136)
        scene[40:96, 40:96] = texture(100 + part, 56, 56)
        top, left = rng.integers(0, 8, 2)
        pair(tmp_path, name, relit(scene[top : top + 128, left : left + 128], rng), rows(part, 2, (128, 128)))
    groups = related_groups(read(tmp_path).split("all"))
    found = sorted([part_of[sample.image.stem] for sample in group] for group in groups)
    assert found == [[part] * shots for part in range(20)]


def test_a_video_is_cut_in_time(tmp_path):
    scene = texture(0, 64, 64 + 60 * 6)
    for frame in range(60):
        pair(tmp_path, f"frame{frame}", scene[:, 6 * frame :][:, :64], rows(frame, 2, (64, 64)))
    for train, val in splits(tmp_path, 3):
        assert len(val) == 9 and len(train) >= 38
        times = [[int(sample.image.stem[5:]) for sample in side] for side in (train, val)]
        assert np.abs(np.subtract.outer(*times)).min() >= 8  # a quarter of the picture is left in common


def test_shared_ground_across_coordinate_systems():
    warp = pytest.importorskip("rasterio.warp")

    def tile(east, crs="EPSG:32633"):
        (x,), (y,) = warp.transform("EPSG:32633", crs, [east], [5_000_000])
        return ImageInfo(100, 100, 3, "uint8", True, crs=crs, transform=(1, 0, x, 0, -1, y))

    same_numbers = tile(300_000)._replace(crs="EPSG:32610")
    plain = ImageInfo(100, 100, 3, "uint8")
    infos = [tile(300_000), tile(300_100), tile(300_170, "EPSG:32632"), same_numbers, plain]
    assert shared_ground(infos).tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("pattern", "overlaps"),
    [("a_{}_{}", 20), ("a__64__{}___{}", 20), ("a_{0}_{1}_64_64", 20), ("a{0}{1}", 0), ("a_2024{}_{}7", 0)],
)
def test_offsets_in_names(tmp_path, pattern, overlaps):
    paths = [tmp_path / pattern.format(*corner) for corner in itertools.product((0, 48, 96), repeat=2)]
    assert len(named_overlaps(paths, [ImageInfo(64, 64, 3, "uint8")] * 9)) == overlaps


def test_a_partly_labelled_scene_is_split_by_labelled_pixels(tmp_path):
    mask = np.full((1600, 1600), 255, np.uint8)
    mask[40:500, 40:500] = np.indices((460, 460)).sum(axis=0) // 20 % 2
    for top, left in itertools.product(range(700, 1600, 400), range(200, 1600, 500)):
        mask[top : top + 10, left : left + 10] = 1
    pair(tmp_path, "scene", np.tile(texture(0, 200, 200), (8, 8)), mask)
    dataset = read(tmp_path, ignore=(255,))
    for seed in range(3):
        train, val = hold_out(dataset.split("all"), dataset.classes, seed)
        assert 0.07 < labelled(val) / labelled(dataset.split("all")) < 0.3
        assert not any(one.window.overlap(other.window) for one, other in itertools.product(train, val))


def test_two_dates_of_one_scene_hold_out_the_same_blocks(tmp_path):
    scene = np.kron(texture(0, 256, 384), np.ones((4, 4), np.uint8))
    for date in range(2):
        noise = np.kron(texture(date + 1, 16, 24), np.ones((64, 64)))
        picture = (scene / 2 + ndimage.uniform_filter(noise, 64)).clip(0, 255).astype(np.uint8)
        pair(tmp_path, f"d{date}", picture, (scene > 128).astype(np.uint8))
    ((train, val),) = splits(tmp_path, 1)
    assert len(val) == 2
    assert not any(one.window.overlap(other.window) for one, other in itertools.product(train, val))
