import numpy as np
import pytest
from PIL import Image

from msnet.training.live import LiveImage, LiveLearner
from tests.toys import scene, toy_config, toy_model


@pytest.fixture(scope="session")
def model():
    return toy_model(toy_config())


@pytest.fixture
def scenes(tmp_path):
    """Eight images of three classes, each with its mask."""
    rng = np.random.default_rng(0)
    masks = {}
    while len(masks) < 8:
        pixels, mask = scene(rng, (96, 128))
        if np.bincount(mask.ravel()).min() > 1000:
            path = tmp_path / f"{len(masks)}.png"
            Image.fromarray(pixels).save(path)
            masks[LiveImage(path)] = mask
    return masks


@pytest.fixture
def learner(scenes, model):
    learner = LiveLearner(list(scenes), model=model)
    learner.set_classes({0: "ground", 1: "red", 2: "blue"})
    return learner
