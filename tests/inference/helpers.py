import numpy as np
from PIL import Image

from msnet.inference import Segmenter
from tests.toys import toy_model


def photo(height, width, seed=0):
    blobs = np.random.default_rng(seed).integers(0, 256, (6, 6, 3), dtype=np.uint8)
    return np.array(Image.fromarray(blobs).resize((width, height), Image.Resampling.BICUBIC))


def build(config, device="cpu", scaling=None):
    model = toy_model(config)
    scaling = scaling or config.preprocessing.scaling  # random weights cannot tell a mosaic from a photograph
    return model, Segmenter(model, config, device=device, precision="fp32", scaling=scaling)


def count_batches(segmenter, monkeypatch):
    """A list that gets the size of each batch that the segmenter runs."""
    sizes, run = [], segmenter.backend.start

    def counted(tiles, *arguments, **options):
        sizes.append(len(tiles))
        return run(tiles, *arguments, **options)

    monkeypatch.setattr(segmenter.backend, "start", counted)
    return sizes
