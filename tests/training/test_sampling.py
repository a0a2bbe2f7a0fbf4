"""The scale, the views, the crops and the loss."""

import dataclasses
from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional as F

from msnet.classes import IGNORE, ClassTable
from msnet.data import DataOptions, open_dataset
from msnet.models import Logits, find_spec
from msnet.settings import Settings
from msnet.training.objective import Objective
from msnet.training.optimisers import orthogonalise
from msnet.training.plan.survey import Survey, choose_scaling, class_widths, survey
from msnet.training.sampling.batches import Batch
from msnet.training.sampling.order import SampleOrder
from msnet.training.sampling.placement import find_anchors
from msnet.training.sampling.sample_reader import SampleReader
from msnet.training.sampling.views import Views
from tests.toys import TOY_BACKBONE, toy_config, write_scenes
from tests.training.helpers import batches_of, planned

CPU = torch.device("cpu")


def test_strokes_have_no_width_but_a_line_in_a_labelled_patch_has():
    labels = np.full((200, 200), IGNORE, np.int16)
    labels[10:13, 10:150], labels[60:150, 20:23] = 0, 1
    assert class_widths(labels, 3) == {}
    labels[100:160, 100:160], labels[100:160, 120:122] = 0, 2
    assert class_widths(labels, 3)[2] == pytest.approx(2, abs=0.1)


def test_photos_with_strokes_are_scaled_as_with_full_masks(tmp_path):
    data = write_scenes(tmp_path, {"train": 3}, size=(768, 1024))
    chosen = []
    for _ in range(2):
        dataset = open_dataset(data, DataOptions(ignore=(255,)))
        chosen.append(choose_scaling(survey(dataset.split("train"), dataset.classes), Settings(), 512))
        for path in data.glob("masks/train/*"):
            mask = np.array(Image.open(path))
            mask[np.arange(768) % 100 > 2] = 255
            Image.fromarray(mask).save(path)
    assert chosen[0] == chosen[1] == {"scaling": "fit", "size": 512, "span": 1024}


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
@pytest.mark.parametrize("reuse", [1, 100])
def test_pixels_labels_and_tokens_stay_aligned(scenes, scaling, reuse):
    config = toy_config(**scaling)
    settings = {"flips": "all", "colour_jitter": 0, "token_dropout": 0.1, "crop": 32, "batch_size": 4}
    batches = batches_of(scenes, range(4), config, reuse=reuse, **settings)
    if reuse > 1:
        batches.frozen.look = lambda images: [F.avg_pool2d(images, 16)]
    agreeing = []
    for batch in map(batches.batch, range(20)):
        colours = batch.pixels * 0.225 + 0.45
        by_colour = torch.where(colours[:, 0] > 0.55, 1, torch.where(colours[:, 2] > 0.55, 2, 0))
        agreeing.append((by_colour == batch.labels)[batch.labels != IGNORE])
        if reuse > 1:
            torch.testing.assert_close(batch.context[0], F.avg_pool2d(batch.pixels, 16), atol=0.01, rtol=0)
    assert torch.cat(agreeing).float().mean() > 0.975


@pytest.mark.parametrize(("classes_of", "dropout"), [(lambda n: range(4), 0.1), (lambda n: [n % 4], 0.52)])
def test_token_dropout_rises_with_the_images_that_lack_a_class(tmp_path, classes_of, dropout):
    rng = np.random.default_rng(0)
    for number in range(8):
        labels = np.resize(np.array(classes_of(number), np.uint8), (64, 64))
        for kind, array in (("images", rng.integers(0, 256, (64, 64, 3), np.uint8)), ("masks", labels)):
            (tmp_path / "data" / kind / "train").mkdir(parents=True, exist_ok=True)
            Image.fromarray(array).save(tmp_path / "data" / kind / "train" / f"{number}.png")
    assert planned(tmp_path / "data").recipe.token_dropout == pytest.approx(
        dropout, abs=0.011
    )  # 0.7 of three in four is 0.525


@pytest.mark.parametrize("reuse", [1, 100])
def test_token_dropout_hides_that_share_of_whole_channels(scenes, reuse):
    factors = (
        batches_of(scenes, range(32), token_dropout=0.6, batch_size=32, crop=32, reuse=reuse).batch(0).dropout
    )
    assert factors.shape == (32, 32, 1, 1) and factors.unique().tolist() == [0, 2.5]
    assert (factors == 0).float().mean() == pytest.approx(0.6, abs=0.06)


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
        settings = {"rare_share": share, "crop": 32, "batch_size": 8, "reuse": 1}
        batches = batches_of(data, range(8), toy_config(scaling="tile"), scratch, **settings)
        hits[share] = sum((batches.batch(step).labels == 2).any((1, 2)).sum().item() for step in range(40))
    assert hits[0.0] <= 2 and hits[0.5] >= 10


def test_each_epoch_shows_every_image(scenes):
    _, config, recipe, samples = planned(scenes)
    shown = SampleOrder(samples, config.classes, config.preprocessing, recipe)
    order = [samples.index(shown[number]) for number in range(24)]
    assert Counter(order) == dict.fromkeys(range(8), 3) and order[:8] != order[8:16]


def test_the_pool_is_bounded_and_slots_are_independent(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr("msnet.training.sampling.pool._POOL_BYTES", 300_000)
    settings = {"batch_size": 3, "reuse": 2, "crop": 32}
    whole = list(map(batches_of(scenes, range(3), scratch=tmp_path, **settings).batch, range(40)))
    assert 0 < len(list(tmp_path.glob("context-*"))) <= 300_000 / (64 * 64 * 8)
    late = batches_of(scenes, [1], **settings).batch(25)
    torch.testing.assert_close(tuple(late), tuple(whole[25].part(1, 2)), atol=0, rtol=0, check_stride=False)


@pytest.mark.parametrize(
    ("name", "flips"), [("left_lung", "none"), ("Right eye", "none"), ("bright", "horizontal")]
)
def test_sided_classes_are_not_mirrored(scenes, tmp_path, name, flips):
    assert planned(scenes, toy_config(classes=ClassTable.from_names(["a", "b", name]))).recipe.flips == flips


@pytest.mark.parametrize("stride", [1, 2, 4])
def test_the_loss_reads_bilinear_upsampling_and_in_time_every_pixel(scenes, stride):
    model, _, recipe, _ = planned(scenes)
    objective = Objective(model, recipe, torch.ones(3) / 3)
    logits, labels = torch.randn(2, 3, 4, 6), torch.arange(16 * 24).view(1, 16, 24).repeat(2, 1, 1)
    full, seen = F.interpolate(logits, (16, 24), mode="bilinear").flatten(2), set()
    for step in range(stride**2):
        sampled, places = objective.subsample(logits, labels, stride, torch.tensor(step))
        torch.testing.assert_close(sampled.flatten(2), full[:, :, places[0].flatten()])
        seen |= set(places.flatten().tolist())
    assert len(seen) == 16 * 24


@pytest.mark.parametrize("dice_weight", [0.0, 1.0])
def test_the_loss_has_the_gradient_of_cross_entropy_plus_dice(scenes, tmp_path, dice_weight):
    model, _, recipe, _ = planned(scenes, batch_size=3, dice_weight=dice_weight)
    logits = torch.randn(3, 3, 8, 8, requires_grad=True)
    labels = torch.randint(-1, 3, (3, 8, 8))
    labels[2] = IGNORE
    model.segment = lambda *_: Logits(logits, None)
    objective = Objective(model, dataclasses.replace(recipe, loss_stride=1), torch.ones(3) / 3)
    batch = Batch(logits, labels, [])
    for _ in range(400):  # the running means settle on this batch
        loss, sums = objective(batch, torch.tensor(0))
        reported = objective.update(sums)[0].item()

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
    model, _, recipe, _ = planned(scenes, toy_config(spec=find_spec("msnet-b1", backbone=TOY_BACKBONE)))
    (optimiser,) = recipe.optimisers(model, torch.float32)
    found = {
        p: (g["factor"], g["weight_decay"], g["momentum"])
        for g in optimiser.param_groups
        for p in g["params"]
    }
    for net in (model.master, model.slave):
        assert [found[net.scorers[s].weight][0] for s in ("32", "16", "8")] == [1, 0.1, 0.01]
        assert found[net.scorers["32"].weight] == (1, 5e-4, 0.9)
        assert {found[scorer.bias] for scorer in net.scorers.values()} == {(2, 0, 0.9)}
    assert len(found) == len(list(model.parameters()))


@pytest.mark.parametrize("shape", [(8, 30), (30, 8)])
def test_muon_keeps_singular_vectors_and_evens_out_singular_values(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0)).double() * 37
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    middle = left.T @ orthogonalise(matrix) @ right.T
    torch.testing.assert_close(middle, middle.diag().diag())
    assert ((middle.diag() > 0.6) & (middle.diag() < 1.25)).all()


def test_our_optimisers_share_out_every_trained_weight(scenes, tmp_path):
    model, _, recipe, _ = planned(scenes)
    optimisers = recipe.optimisers(model, torch.float32)
    owned = [id(p) for each in optimisers for group in each.param_groups for p in group["params"]]
    assert sorted(owned) == sorted(id(p) for p in model.parameters() if p.requires_grad)


def test_images_kept_on_the_device_give_the_same_views(scenes, monkeypatch):
    _, config, recipe, samples = planned(scenes, reuse=1, crop=32, flips="all")
    made = []
    for room in (0, 50_000):  # which holds half of them
        monkeypatch.setattr("msnet.training.sampling.views.room_for_images", lambda _, room=room: room)
        reader = SampleReader(config.classes, memory=1 << 30, scratch=None, large=0)
        made.append(Views(samples, config, recipe, reader, multiple=16, device=CPU).make(range(24))[:2])
    torch.testing.assert_close(*made, atol=1e-3, rtol=0)
