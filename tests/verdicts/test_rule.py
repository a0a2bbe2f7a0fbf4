import numpy as np
import pytest
from PIL import Image, ImageFilter

from msnet.measure.verdicts.appearance import appearance_of, fit_limits, how_unlike
from msnet.measure.verdicts.rule import conformal_threshold, images_needed


@pytest.mark.parametrize("rate", [0.01, 0.05, 0.07, 0.1, 0.29])
@pytest.mark.parametrize("count", [100, 120, 199])
def test_whichever_image_is_the_new_one_no_more_than_the_rate_are_missed(rate, count):
    random = np.random.default_rng(count)
    scores, good = random.random(count).tolist(), (random.random(60) / 200).tolist()
    plain = lowered = 0
    for new in range(count):
        others = scores[:new] + scores[new + 1 :]
        plain += scores[new] < conformal_threshold(others, [], rate)
        lowered += scores[new] < conformal_threshold(others, good, rate)
    assert lowered <= plain <= rate * count + 1e-9 < plain + 2


@pytest.mark.parametrize(("rate", "needed"), [(0.05, 19), (0.01, 99), (0.1, 9), (0.03, 33), (0.5, 1)])
def test_the_images_needed_are_the_fewest_that_do(rate, needed):
    assert images_needed(rate) == needed
    assert conformal_threshold(list(range(needed)), [], rate) == 0
    with pytest.raises(ValueError, match="defective images"):
        conformal_threshold(list(range(needed - 1)), [], rate)


def fixture(random, part=True, blur=0):
    """A small bright part anywhere on a striped fixture, under changing light."""
    light = 70 + 25 * (np.arange(128) // 4 % 2) * np.ones((128, 1))
    if part:
        top, left = random.integers(0, 100, 2)
        light[top : top + 28, left : left + 28] = 150
    picture = Image.fromarray((light * random.uniform(0.85, 1.15)).astype(np.uint8))
    pixels = np.asarray(picture.filter(ImageFilter.GaussianBlur(blur))) + random.normal(0, 3, light.shape)
    return appearance_of((pixels[..., None] / 255).astype(np.float32))


def test_images_of_another_kind_are_told_from_the_usual_ones():
    random = np.random.default_rng(0)
    black = appearance_of(np.zeros((128, 128, 1), np.float32))
    limits = fit_limits([black] + [fixture(random) for _ in range(30)])
    assert sum(bool(how_unlike(fixture(random), limits)) for _ in range(100)) <= 2
    assert how_unlike(black, limits) == "blank"
    assert "blurred" in how_unlike(fixture(random, blur=2), limits)
    assert all(how_unlike(fixture(random, part=False), limits) for _ in range(10))
