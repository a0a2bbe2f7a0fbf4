import numpy as np
import torch
from PIL import Image

from msnet.training.live import Chooser, LiveImage, LiveLearner
from msnet.training.live.chooser import cover
from tests.training.live.painting import strokes_on


def _finish(chooser):
    while chooser.step():
        pass


def test_cover_takes_one_of_each_cluster_the_largest_first():
    clusters = torch.tensor([0] * 5 + [1] * 20 + [2] * 10)
    noise = 0.03 * torch.randn(35, 6, generator=torch.Generator().manual_seed(0))
    points = torch.nn.functional.normalize(torch.eye(6)[clusters] + noise)
    assert clusters[cover(points, points[:0], 3)].tolist() == [1, 2, 0]
    assert clusters[cover(points, torch.eye(6)[1:2], 2)].tolist() == [2, 0]
    assert sorted(cover(torch.eye(6)[[0, 0, 0]], points[:0], 9)) == [0, 1, 2]


def test_the_first_suggestions_cover_the_kinds_of_image(tmp_path, model):
    colours = {}
    for number, colour in enumerate(["red"] * 8 + ["blue"] * 3 + ["white"] * 2):
        image = LiveImage(tmp_path / f"{number}.png")
        Image.new("RGB", (64, 48), colour).save(image.path)
        colours[image] = colour
    broken = LiveImage(tmp_path / "broken.png")
    broken.path.write_text("no image")
    chooser = Chooser(LiveLearner([broken, *colours], model=model))
    assert len({each.image for each in chooser.suggest(5)}) == 5  # before it has seen any

    _finish(chooser)
    assert chooser.progress == (14, 14)
    assert {colours[each.image] for each in chooser.suggest(3)} == {"red", "blue", "white"}
    assert {each.image for each in chooser.suggest(99)} == set(colours)
    assert chooser.suggest(skip=colours) == []


def test_later_it_suggests_where_the_model_is_unsure(learner, scenes):
    images = list(scenes)
    with Image.open(images[6].path) as file:
        pixels = np.array(file)
    pixels[scenes[images[6]] == 0] = (135, 55, 135)  # between the red class and the blue
    Image.fromarray(pixels).save(images[6].path)
    for image in images[:4]:
        learner.set_labels(image, strokes_on(scenes[image]))
    chooser = Chooser(learner)
    _finish(chooser)
    suggestions = chooser.suggest(8)
    assert suggestions[0] == (images[6], "The model is unsure here")
    assert {each.image for each in suggestions} == set(images[4:])
    assert chooser.suggest(skip=[images[6]])[0].image != images[6]
