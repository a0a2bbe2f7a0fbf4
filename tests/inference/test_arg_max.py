import numpy as np
import pytest
import torch
from torch.nn import functional as F

from msnet.inference.arg_max import enlarged_arg_max
from msnet.inference.enlarging import Axis


@pytest.mark.parametrize("seed", range(12))
def test_it_is_the_arg_max_of_the_enlarged_logits(seed):
    random = np.random.default_rng(seed)
    coarse, stride = random.integers(1, 9, 2).tolist(), int(random.choice([2, 4, 32]))
    padded = [side * stride for side in coarse]
    seen = [side - int(random.integers(stride)) for side in padded]
    values = random.normal(size=(*coarse, random.choice([1, 2, 200]))).astype(np.float32)
    values[..., 0] += 2  # so that some cells agree
    rows, columns = (Axis(seen[n], 0, seen[n], seen[n], padded[n], coarse[n]) for n in (0, 1))
    enlarged = F.interpolate(torch.from_numpy(values).permute(2, 0, 1)[None], padded, mode="bilinear")
    expected = enlarged[0, :, : seen[0], : seen[1]].argmax(dim=0).numpy()
    np.testing.assert_array_equal(enlarged_arg_max(values, rows, columns), expected)
