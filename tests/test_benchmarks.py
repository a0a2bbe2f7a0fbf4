"""The parts of the accuracy benchmark that need no peer and no clock."""

import numpy as np
import pytest

from benchmarks.per_minute import generated, publish


@pytest.mark.parametrize("name", generated.CASES)
def test_a_generated_case_repeats_and_shows_its_classes(name):
    case = generated.CASES[name]
    pixels, labels = case.draw(np.random.default_rng(0))
    assert pixels.shape[:2] == labels.shape
    np.testing.assert_array_equal(pixels, case.draw(np.random.default_rng(0))[0])
    rng = np.random.default_rng(1)
    seen = {value for _ in range(6) for value in np.unique(case.draw(rng)[1]).tolist()}
    assert seen == set(range(len(case.classes)))


def test_the_table_averages_seeds_and_owns_up_to_mixed_machines():
    run = {"data": "d", "model": "fpn", "seconds": 60, "learning_rate": None, "machine": "a"}
    records = [run | {"miou": 0.5}, run | {"miou": 0.6}, run | {"model": "ours", "seconds": 300, "miou": 0.7}]
    lines = publish.table(records).splitlines()
    assert lines[2:4] == ["| smp FPN | 55.0 |  |", "| ours |  | 70.0 |"]
    assert lines[-1] == "On a."
    assert "cannot be compared" in publish.table([*records, run | {"miou": 0.5, "machine": "b"}])
