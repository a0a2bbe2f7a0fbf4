"""Nothing that is held out may be seen in training."""

import numpy as np
import pytest

from msnet.data import block_of, hold_out, open_dataset, read_labels, read_pixels
from msnet.data.splitting.blocks import GAP
from msnet.images import Window
from tests.data.builders import folder, look, photo, read, rows, save, valued


def pair(root, name, picture, mask, suffix=".png"):
    save(root / f"images/{name}{suffix}", np.ascontiguousarray(picture))
    save(root / f"masks/{name}.png", np.ascontiguousarray(mask))


def splits(root, seeds=12):
    dataset = read(root)
    return [hold_out(dataset.split("all"), dataset.classes, seed) for seed in range(seeds)]


def test_a_seeded_share_with_rare_classes_in_train(tmp_path):
    results = splits(folder(tmp_path, [*valued(0, 1, count=19), valued(0, 2)[0]]))
    for train, val in results:
        assert (len(train), len(val)) == (17, 3)
        assert len({sample.name for sample in train + val}) == 20
        assert any(2 in sample.counts for sample in train)
    assert results == splits(tmp_path)
    assert len({val for _, val in results}) > 6


def test_copies_stay_together(tmp_path):
    for number in range(6):
        picture, mask = photo(number, (96, 128)), rows(number, 2, (96, 128))
        pair(tmp_path, f"{number}a", picture, mask)
        pair(tmp_path, f"{number}same", picture, mask, ".bmp")
        pair(tmp_path, f"{number}saved", picture // 2 + 40, mask, ".jpg")
        pair(tmp_path, f"{number}turned", np.rot90(picture[::-1]), np.rot90(mask[::-1]))
        pair(tmp_path, f"{number}a_aug1", picture[20:, 30:], mask[20:, 30:])
        pair(tmp_path, f"{number}a.rf.{'0f' * 16}", picture[:60], mask[:60])
    for train, val in splits(tmp_path):
        assert len(val) == 6
        assert not {s.image.name[0] for s in train} & {s.image.name[0] for s in val}


def test_whole_subfolders_where_there_are_enough(tmp_path):
    for site in range(6):
        folder(tmp_path / f"site {site}", valued(0, 1))
    for _, val in splits(tmp_path):
        assert len(val) == 3 and len({sample.image.parent for sample in val}) == 1


def test_sites_with_small_images_are_not_all_held_out_together(tmp_path):
    for site, side in enumerate((48, 48, 48, 96, 96, 96)):
        for number in range(3):
            pixels = np.random.default_rng([site, number]).integers(0, 256, (side, side, 3), np.uint8)
            mask = np.tile(np.arange(side, dtype=np.uint8) % 2, (side, 1))
            pair(tmp_path / f"site {site}", number, pixels, mask)
    for _, val in splits(tmp_path):
        assert len(val) == 3


def test_pictures_from_a_fixed_camera_can_still_be_split(tmp_path):
    for number in range(40):
        picture = photo("belt")
        picture[number, 3] ^= 8
        pair(tmp_path, number, picture, rows(number, 2))
    assert 4 <= len(splits(tmp_path, 1)[0][1]) <= 8


def test_one_small_image_has_no_validation(tmp_path):
    assert [len(part) for part in splits(folder(tmp_path, valued(0, 1, count=1)), 1)[0]] == [1, 0]


def test_a_picture_in_two_splits_is_left_out_of_training(tmp_path):
    for number in range(5):
        pair(tmp_path / "train", number, photo(number), rows(number))
    pair(tmp_path / "val", "x", photo(0), rows(0))
    pair(tmp_path / "test", "y", photo(1)[:, ::-1], rows(1), ".jpg")
    assert [p.file[-5] for p in look(tmp_path).problems if p.kind == "same picture in two splits"] == [
        "0",
        "1",
    ]
    dataset = open_dataset(tmp_path, splits=["train", "val"])
    assert [sample.image.stem for sample in dataset.splits["train"]] == ["2", "3", "4"]


def test_val_that_copies_train_is_dropped(tmp_path):
    for split in ("train", "val"):
        for number in range(3):
            pair(tmp_path / split, number, photo(number), rows(number))
    assert list(read(tmp_path).splits) == ["train"]


@pytest.mark.filterwarnings("ignore:Dataset has no geotransform")
def test_a_huge_tiff_in_windows_and_blocks(tmp_path, monkeypatch):
    rasterio = pytest.importorskip("rasterio")
    size = (2200, 2600)
    bands = np.random.default_rng(0).integers(100, 900, (4, *size), np.int16)
    bands[:, :700, :900] = -9999
    mask = (np.add.outer(np.arange(size[0]) // 100, np.arange(size[1]) // 100) % 3).astype(np.uint8)
    mask[:700, :900] = 77  # under no-data, so it is no class
    for name, data, nodata in (("ortho.tif", bands, -9999), ("ortho_mask.tif", mask[None], None)):
        shape = {"count": len(data), "height": size[0], "width": size[1], "dtype": data.dtype}
        with rasterio.open(tmp_path / name, "w", nodata=nodata, tiled=True, **shape) as file:
            file.write(data)
    monkeypatch.setattr("msnet.images.types.MAX_PIXELS", 2048**2)  # reading it whole would now fail
    dataset = read(tmp_path)
    (whole,) = dataset.split("all")
    assert (whole.low, whole.high) == ((100,) * 4, (899,) * 4)
    assert whole.counts == {row: (mask == row).sum() for row in range(3)}
    train, val = hold_out([whole], dataset.classes, 0)
    assert 0.07 < sum(s.height * s.width for s in val) / sum(s.height * s.width for s in train) < 0.25
    for held in val:
        top, left, height, width = held.window
        grown = Window(top - GAP, left - GAP, height + 2 * GAP, width + 2 * GAP)
        assert not any(grown.overlap(block.window) for block in train)
        assert block_of(whole, dataset.classes, held.window) == held
        assert held.counts == {row: (mask[held.window.slices] == row).sum() for row in range(3)}
    block, inner = train[-1], Window(5, 7, 30, 40)
    where = inner.shifted(*block.window[:2]).slices
    assert (read_labels(block, dataset.classes, inner) == mask[where]).all()
    assert (read_pixels(block, inner).pixels[..., 3] == bands[3][where]).all()
