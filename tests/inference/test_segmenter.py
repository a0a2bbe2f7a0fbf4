import copy
import dataclasses

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import msnet
from msnet.classes import ClassTable
from msnet.errors import DataError, SettingsError
from msnet.images import Window
from msnet.inference import Pipeline, Segmenter, assembly, fold_batchnorm, inputs, planning, tuned
from msnet.inference.planning import tiles_along
from msnet.models import find_spec
from msnet.models.normaliser import Normaliser
from tests.inference.helpers import build, photo
from tests.toys import toy_config, toy_model, toy_run, toy_spec


@torch.no_grad()
def plain_logits(model, config, pixels):
    """The long way round: every tile through the unfolded model at full size, then a weighted sum."""
    height, width = pixels.shape[:2]
    span = config.preprocessing.span if config.preprocessing.scaling == "tile" else max(height, width)
    total = np.zeros((len(config.classes), height, width), np.float32)
    for top, down in tiles_along(height, span).items():
        for left, across in tiles_along(width, span).items():
            where = Window(top, left, len(down), len(across)).slices
            logits = Pipeline(model, config)(torch.tensor(pixels[where].copy())[None])[0].numpy()
            total[:, *where] += logits * np.outer(down, across)
    return total


def assert_argmax(indices, logits):
    assert (logits.max(0) - np.take_along_axis(logits, indices[None], 0)).max() < 1e-4


def softmax(logits):
    return torch.tensor(logits).softmax(0).numpy()


@given(st.integers(1, 3000), st.integers(1, 600))
@settings(derandomize=True, deadline=None)
def test_tiles_cover_overlap_and_sum_to_one(length, span):
    total, tiles = np.zeros(length), tiles_along(length, span).items()
    for start, weights in tiles:
        assert len(weights) == min(length, span) and (weights > 0).all()
        total[start : start + len(weights)] += weights
    assert np.allclose(total, 1, atol=1e-5)
    assert (np.diff([start for start, _ in tiles]) <= span - span // 8).all()


@pytest.mark.parametrize(
    ("shape", "rule"),
    [
        ((48, 64), {}),
        ((1, 1), {}),
        ((1, 300), {}),
        ((23, 17), {}),
        ((211, 333), {}),
        ((150, 97), {"scaling": "tile"}),
        ((130, 230), {"scaling": "tile", "size": 48, "span": 100}),
        ((70, 30), {"scaling": "tile", "size": 64, "span": 40}),
        ((90, 70), {"spec": toy_spec(fine_width=4)}),
    ],
)
def test_equals_the_plain_pipeline(shape, rule, monkeypatch):
    monkeypatch.setattr(inputs, "_STRIP_PIXELS", 1500)
    config = dataclasses.replace(toy_config(7, **rule), temperature=1.7)
    (model, segmenter), pixels = build(config), photo(*shape)
    logits, found = plain_logits(model, config, pixels), segmenter.predict(pixels)
    assert len(np.unique(found.indices)) > 1 or min(shape) == 1
    assert_argmax(found.indices, logits)
    np.testing.assert_allclose(found.probabilities, softmax(logits / 1.7), atol=1e-4)
    np.testing.assert_allclose(found.confidence, softmax(logits / 1.7).max(0), atol=1e-4)
    rows, columns = [0, shape[0] // 2, shape[0] - 1], [shape[1] - 1, shape[1] // 3, 0]
    np.testing.assert_allclose(found.logits_at(rows, columns), logits[:, rows, columns].T, atol=1e-4)
    assert found.logits_at([], []).shape == (0, 7)


def test_flips_and_scales_average_logits():
    config, pixels = toy_config(4), photo(50, 75)
    model, segmenter = build(config)
    passes = []
    for size in (32, 64):
        scaled = toy_config(4, size=size)
        passes += [
            plain_logits(model, scaled, pixels),
            plain_logits(model, scaled, pixels[:, ::-1])[..., ::-1],
        ]
    pixels_seen = segmenter.predict(pixels, flip=True, scales=(0.5, 1))
    np.testing.assert_allclose(pixels_seen.probabilities, softmax(np.mean(passes, 0)), atol=1e-4)
    with pytest.raises(SettingsError, match="Scales"):
        segmenter.predict(pixels, scales=(100,))


@pytest.mark.parametrize("scaling", ["fit", "tile"])
def test_pieces_cover_once_and_run_each_tile_once(tmp_path, monkeypatch, scaling):
    (_, segmenter), pixels = build(toy_config(scaling=scaling, span=128)), photo(300, 560)
    Image.fromarray(pixels).save(tmp_path / "a.tif")
    whole = segmenter.predict(pixels, slave=True)
    assert len(list(segmenter.stream(tmp_path / "a.tif"))) == 1
    monkeypatch.setattr(planning, "_ONE_PIECE_PIXELS", 1000)
    monkeypatch.setattr(planning, "_PIECE_SIDE", 256)
    runs, run = [], inputs.InputImage.tile_pixels
    monkeypatch.setattr(
        inputs.InputImage, "tile_pixels", lambda self, tile: runs.append(tile) or run(self, tile)
    )
    for region in (Window(0, 0, 300, 560), Window(31, 200, 260, 300)):
        runs.clear()
        seen = np.zeros((300, 560), int)
        for place, picture, piece in list(segmenter.stream(tmp_path / "a.tif", region, slave=True)):
            seen[place.slices] += 1
            assert np.array_equal(picture.pixels, pixels[place.slices])
            assert np.array_equal(piece.labels, whole.labels[place.slices])
            assert np.array_equal(piece.slave_indices, whole.slave_indices[place.slices])
            np.testing.assert_allclose(
                piece.logits_at([1], [2]), whole.logits_at([place.top + 1], [place.left + 2])
            )
        assert (seen[region.slices] == 1).all() and seen.sum() == region.height * region.width
        assert len(runs) == len(set(runs))
    monkeypatch.setattr(segmenter.backend, "logit_bytes", 1)  # nothing can be kept, so tiles are run again
    np.testing.assert_allclose(segmenter.predict(pixels).confidence, whole.confidence, atol=1e-6)


def test_the_slave_gives_its_own_labels():
    config, pixels = toy_config(5), photo(48, 64)
    model, segmenter = build(config)
    normaliser = Normaliser(config.preprocessing)
    standard = normaliser.standardise(normaliser.to_unit_range(torch.tensor(pixels)[None]))
    assert_argmax(
        segmenter.predict(pixels, slave=True).slave_indices, model.both(standard)[1][0].detach().numpy()
    )
    assert segmenter.predict(pixels).slave_indices is None
    _, alone = build(toy_config(spec=toy_spec(slave_only=True)))
    assert alone.predict(pixels, slave=True).slave_indices is None


def test_crf_whole_and_in_blocks(tmp_path, monkeypatch):
    config = dataclasses.replace(toy_config(), crf={"appearance_xy": 8.0, "appearance_rgb": 20.0})
    (_, segmenter), pixels = build(config), photo(150, 260)
    plain = segmenter.predict(pixels)
    expected = msnet.crf.refine(pixels, plain.probabilities, msnet.crf.CRFSettings(**config.crf))
    Image.fromarray(pixels).save(tmp_path / "a.tif")
    [(_, _, refined)] = segmenter.stream(tmp_path / "a.tif", crf=True)
    assert np.array_equal(refined.indices, expected.argmax(0)) and refined.crf_seconds > 0
    np.testing.assert_allclose(refined.probabilities, expected, atol=1e-5)
    assert np.array_equal(refined.with_crf(msnet.crf.NO_CHANGE).indices, plain.indices)
    published = msnet.crf.refine(pixels, plain.probabilities).argmax(0)
    assert np.array_equal(refined.with_crf(msnet.crf.CRFSettings()).indices, published)
    monkeypatch.setattr(assembly, "_CRF_VALUES", 35 * 100**2)
    changed = (refined.indices != plain.indices).mean()
    assert (segmenter.predict(pixels, crf=True).indices != refined.indices).mean() < changed / 5


def test_a_training_model_is_left_as_it_was():
    config = toy_config()
    model = toy_model(config).train()
    before = copy.deepcopy(model.state_dict())
    low, exact = (
        Segmenter(model, config, device="cpu", precision=p).predict(photo(48, 64)) for p in ("bf16", "fp32")
    )
    assert model.training and model.scorer.weight.requires_grad
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert 0 < np.abs(low.probabilities - exact.probabilities).max() < 0.03


@pytest.mark.parametrize("backbone", ["resnet10t", "mobilenetv3_small_050", "convnext_atto"])
def test_tuning_keeps_a_paper_model_at_any_size(backbone):
    model = toy_model(toy_config(spec=find_spec("msnet-fb1", backbone=backbone)))
    fast = tuned(model, torch.device("cpu"), torch.float32)
    for size in [(40, 70), (1, 1), (130, 33)]:
        image = torch.randn(1, 3, *size, generator=torch.Generator().manual_seed(0))
        torch.testing.assert_close(fast(image), model(image), atol=1e-3, rtol=1e-3)
    assert torch.equal(copy.deepcopy(fast)(image), fast(image))


def test_folding_leaves_no_batchnorm_in_the_practical_family():
    folded = fold_batchnorm(toy_model(toy_config()))
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in folded.modules())


def test_load_takes_any_kind_of_image_and_gives_the_users_values(tmp_path, capsys):
    run = toy_run(tmp_path / "run", classes=ClassTable.from_names(list("abc"), [7, 300, 2]))
    segmenter, pixels = msnet.load(run), photo(60, 200)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    found = segmenter.predict(pixels)
    assert np.array_equal(found.labels, np.array([7, 300, 2])[found.indices])
    for image in (
        str(tmp_path / "a.png"),
        Image.fromarray(pixels),
        np.array(Image.fromarray(pixels).convert("RGBA")),
    ):
        assert np.array_equal(segmenter.predict(image).labels, found.labels)
    assert not np.array_equal(msnet.load(run, scaling="tile").predict(pixels).labels, found.labels)


def test_other_bands_and_types_are_converted_where_that_is_clear():
    (_, colour), pixels = build(toy_config()), photo(40, 50)
    expected = colour.predict(pixels).probabilities
    for same in (
        pixels.astype("u2") * 257,
        pixels.astype("u2"),
        pixels / 255,
        pixels.astype("f4"),
        pixels.astype(int),
    ):
        np.testing.assert_allclose(colour.predict(same).probabilities, expected, atol=1e-4)
    grey = np.array(Image.fromarray(pixels).convert("L"))
    assert np.array_equal(colour.predict(grey).indices, colour.predict(np.dstack([grey] * 3)).indices)
    _, deep = build(toy_config(bands=1, dtype="uint16", high=(65535.0,)))
    expected = deep.predict(grey.astype("u2") * 257).probabilities
    np.testing.assert_allclose(deep.predict(pixels).probabilities, expected, atol=5e-3)


def test_other_bands_and_types_are_refused_where_it_is_not():
    (_, colour), pixels = build(toy_config()), photo(40, 50)
    _, sensor = build(toy_config(bands=4, dtype="uint16", high=(4000.0,) * 4))
    four = np.dstack([pixels, pixels[..., 0]])
    for segmenter, image, cause in [
        (colour, four, "4 band"),
        (colour, pixels.transpose(2, 0, 1), "bands last"),
        (colour, pixels.astype("u2") * 16, "not clear"),
        (colour, (pixels - 128.0) / 64, "not clear"),
        (sensor, pixels, "3 band"),
        (sensor, four, "not clear"),
    ]:
        with pytest.raises(DataError, match=cause):
            segmenter.predict(image)
