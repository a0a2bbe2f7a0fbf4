"""The scale, the views, the crops and the loss."""

import dataclasses
from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional as F

from msnet.classes import IGNORE, ClassTable
from msnet.data import open_dataset
from msnet.models import Logits, find_spec
from msnet.settings import Settings
from msnet.training.batches import Batch, Batches
from msnet.training.objective import Objective, on_lattice
from msnet.training.optimisers import make_optimisers, orthogonalise
from msnet.training.recipe import plan_recipe
from msnet.training.sources import find_anchors
from msnet.training.survey import Survey, choose_scaling, class_widths, survey
from msnet.training.views import Views
from tests.toys import TOY_BACKBONE, toy_config, toy_model, write_scenes


def prepare(data, scratch, config=None, classes=None, **settings):
    dataset = open_dataset(data)
    samples, config = dataset.split("train"), config or toy_config(len(dataset.classes))
    model, found = toy_model(config), survey(samples, dataset.classes)
    wanted, table = Settings(steps=9, **settings), classes or dataset.classes
    recipe = plan_recipe(
        wanted, model, config.preprocessing, samples, table, found, on_cpu=True, pass_seconds=0
    )
    return Views(samples, dataset.classes, config.preprocessing, recipe, multiple=16, scratch=scratch), model


def batches_of(views, model, slots):
    return Batches(views, model, slots, torch.device("cpu"), torch.float32, workers=0)


@pytest.mark.parametrize("width", [1, 2, 7])
def test_the_width_of_a_strip(width):
    labels = np.zeros((50, 60), np.int16)
    labels[:, 20 : 20 + width], labels[:, 50:] = 1, IGNORE
    assert class_widths(labels, 3)[1] == width


@pytest.mark.parametrize("photographs", [True, False])
def test_the_scale_never_shrinks_the_thinnest_class_away(photographs):
    rng = np.random.default_rng(0)
    for side, width in zip(rng.integers(30, 9000, 300), 2 ** rng.uniform(0, 8, 300), strict=True):
        chosen = choose_scaling(Survey(int(side), width, width / side, photographs, True), Settings(), 512)
        assert width * chosen["size"] / chosen["span"] >= 0.98 * min(width, 3)
        assert chosen["size"] <= 768


def test_large_photographs_are_fitted_unless_they_have_cracks():
    assert choose_scaling(Survey(4000, 200, 0.05, True, True), Settings(), 512)["scaling"] == "fit"
    cracked = choose_scaling(Survey(4000, 2, 0.0005, True, True), Settings(), 512)
    assert cracked == {"scaling": "tile", "size": 512, "span": 512}


def test_anchors_lie_on_their_class():
    rng = np.random.default_rng(0)
    labels = rng.choice([IGNORE, 0, 2, 9], (31, 17), p=[0.3, 0.6, 0.09, 0.01]).astype(np.int16)
    anchors = find_anchors(labels, rng)
    assert set(anchors[:, 2]) == set(labels.ravel()) - {IGNORE}
    assert all(labels[y, x] == c and n == (labels == c).sum() for y, x, c, n in anchors)


@pytest.mark.parametrize("scaling", [{}, {"scaling": "tile", "size": 48, "span": 32}])
def test_pixels_labels_and_tokens_stay_aligned(scenes, tmp_path, scaling):
    config = toy_config(**scaling)
    settings = {"flips": "all", "colour_jitter": 0, "token_dropout": 0.1, "crop": 32, "batch_size": 4}
    views, model = prepare(scenes, tmp_path, config, **settings)
    batches = batches_of(views, model, [0, 1, 2, 3])
    batches.slave = lambda image: F.avg_pool2d(image, 16)
    agreeing = []
    for batch, _ in zip(batches.from_step(0), range(20), strict=False):
        colours = batch.pixels * 0.225 + 0.45
        by_colour = torch.where(colours[:, 0] > 0.55, 1, torch.where(colours[:, 2] > 0.55, 2, 0))
        agreeing.append((by_colour == batch.labels)[batch.labels != IGNORE])
        kept = batch.tokens != 0
        torch.testing.assert_close(
            batch.tokens[kept] * 0.9, F.avg_pool2d(batch.pixels, 16)[kept], atol=0.01, rtol=0
        )
    assert torch.cat(agreeing).float().mean() > 0.975


@pytest.mark.parametrize(("classes_of", "dropout"), [(lambda n: range(4), 0.1), (lambda n: [n % 4], 0.52)])
def test_token_dropout_rises_with_the_images_that_lack_a_class(tmp_path, classes_of, dropout):
    rng = np.random.default_rng(0)
    for number in range(8):
        labels = np.resize(np.array(classes_of(number), np.uint8), (64, 64))
        for kind, array in (("images", rng.integers(0, 256, (64, 64, 3), np.uint8)), ("masks", labels)):
            (tmp_path / "data" / kind / "train").mkdir(parents=True, exist_ok=True)
            Image.fromarray(array).save(tmp_path / "data" / kind / "train" / f"{number}.png")
    views, _ = prepare(tmp_path / "data", tmp_path)
    assert views.recipe.token_dropout == pytest.approx(dropout, abs=0.011)  # 0.7 of three in four is 0.525


@pytest.mark.parametrize("dropout", [0, 0.6])
def test_token_dropout_hides_that_share_of_whole_channels(scenes, tmp_path, dropout):
    views, model = prepare(scenes, tmp_path, token_dropout=dropout, batch_size=32, crop=32)
    hidden = next(batches_of(views, model, list(range(32))).from_step(0)).tokens == 0
    assert hidden.all((2, 3)).float().mean() == pytest.approx(dropout, abs=0.06)


def test_crops_find_a_rare_class(tmp_path):
    data = write_scenes(tmp_path / "data", {"train": 12}, size=(300, 400), values=(0, 1))
    path = data / "masks/train/train003.png"
    mask = np.array(Image.open(path))
    mask[270:274, 30:34] = 2
    Image.fromarray(mask).save(path)
    hits = {}
    for share in (0.0, 0.5):
        scratch = tmp_path / str(share)
        scratch.mkdir()
        views, model = prepare(
            data, scratch, toy_config(scaling="tile"), rare_share=share, crop=32, batch_size=8, reuse=1
        )
        stream = zip(batches_of(views, model, list(range(8))).from_step(0), range(40), strict=False)
        hits[share] = sum((batch.labels == 2).any((1, 2)).sum().item() for batch, _ in stream)
    assert hits[0.0] <= 2 and hits[0.5] >= 10


def test_each_round_shows_every_image(scenes, tmp_path):
    views, _ = prepare(scenes, tmp_path)
    order = [views.sample_index(number) for number in range(24)]
    assert Counter(order) == dict.fromkeys(range(8), 3) and order[:8] != order[8:16]


def test_the_pool_is_bounded_and_slots_are_independent(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr("msnet.training.batches._POOL_BYTES", 300_000)
    views, model = prepare(scenes, tmp_path, batch_size=3, reuse=2, crop=32)
    whole = [
        batch for batch, _ in zip(batches_of(views, model, [0, 1, 2]).from_step(0), range(40), strict=False)
    ]
    assert 0 < len(list(tmp_path.glob("tokens-*"))) <= 300_000 / (64 * 64 * 8)
    late = next(batches_of(views, model, [1]).from_step(25))
    torch.testing.assert_close(tuple(late), tuple(whole[25].part(1, 2)), atol=0, rtol=0, check_stride=False)


@pytest.mark.parametrize(
    ("name", "flips"), [("left_lung", "none"), ("Right eye", "none"), ("bright", "horizontal")]
)
def test_sided_classes_are_not_mirrored(scenes, tmp_path, name, flips):
    assert prepare(scenes, tmp_path, classes=ClassTable.from_names(["a", "b", name]))[0].recipe.flips == flips


@pytest.mark.parametrize("stride", [1, 2, 4])
def test_the_lattice_is_bilinear_upsampling_and_covers_every_pixel(stride):
    logits, labels = torch.randn(2, 3, 4, 6), torch.arange(16 * 24).view(1, 16, 24).repeat(2, 1, 1)
    full, seen = F.interpolate(logits, (16, 24), mode="bilinear").flatten(2), set()
    for step in range(stride**2):
        sampled, places = on_lattice(logits, labels, stride, step)
        torch.testing.assert_close(sampled.flatten(2), full[:, :, places[0].flatten()])
        seen |= set(places.flatten().tolist())
    assert len(seen) == 16 * 24


@pytest.mark.parametrize("dice_weight", [0.0, 1.0])
def test_the_loss_has_the_gradient_of_cross_entropy_plus_dice(scenes, tmp_path, dice_weight):
    views, model = prepare(scenes, tmp_path, batch_size=3, dice_weight=dice_weight)
    logits = torch.randn(3, 3, 8, 8, requires_grad=True)
    labels = torch.randint(-1, 3, (3, 8, 8))
    labels[2] = IGNORE
    model.scores = lambda _: Logits(logits, None)
    objective = Objective(model, dataclasses.replace(views.recipe, loss_stride=1), torch.ones(3) / 3)
    batch = Batch(logits, labels, None)
    for _ in range(400):  # the running means settle on this batch
        loss, tally = objective(batch, 0)
        reported = objective.update(tally)["master_loss"]

    entropy = (
        sum(F.cross_entropy(logits[n : n + 1], labels[n : n + 1], ignore_index=IGNORE) for n in (0, 1)) / 3
    )
    weight = torch.stack([(each >= 0) / (each >= 0).sum() for each in labels[:2]])
    p, truth = logits[:2].softmax(1), [labels[:2] == c for c in range(3)]
    dice = [2 * (p[:, c] * truth[c] * weight).sum() / ((p[:, c] + truth[c]) * weight).sum() for c in range(3)]
    expected = entropy + dice_weight * (1 - sum(dice) / 3)
    assert reported == pytest.approx(expected.item(), abs=1e-4)
    torch.testing.assert_close(torch.autograd.grad(loss, logits), torch.autograd.grad(expected, logits))


def test_the_papers_rates_and_decay(scenes, tmp_path):
    views, model = prepare(scenes, tmp_path, toy_config(spec=find_spec("msnet-b1", backbone=TOY_BACKBONE)))
    (optimiser,) = make_optimisers(model, views.recipe, torch.float32)
    found = {
        p: (g["factor"], g["weight_decay"], g["momentum"])
        for g in optimiser.param_groups
        for p in g["params"]
    }
    for net in (model.master, model.slave):
        assert [found[net.scorers[s].weight][0] for s in ("32", "16", "8")] == [1, 0.1, 0.01]
        assert found[net.scorers["32"].weight] == (1, 5e-4, 0.9)
        assert found[net.scorers["32"].bias] == (2, 0, 0.9)
    assert len(found) == len(list(model.parameters()))


@pytest.mark.parametrize("shape", [(8, 30), (30, 8)])
def test_muon_keeps_singular_vectors_and_evens_out_singular_values(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0)).double() * 37
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    middle = left.T @ orthogonalise(matrix) @ right.T
    torch.testing.assert_close(middle, middle.diag().diag())
    assert ((middle.diag() > 0.6) & (middle.diag() < 1.25)).all()


def test_our_optimisers_share_out_every_trained_weight(scenes, tmp_path):
    views, model = prepare(scenes, tmp_path)
    optimisers = make_optimisers(model, views.recipe, torch.float32)
    owned = [id(p) for each in optimisers for group in each.param_groups for p in group["params"]]
    assert sorted(owned) == sorted(id(p) for p in model.parameters() if p.requires_grad)
