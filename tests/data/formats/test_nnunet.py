import numpy as np
import pytest

import msnet
from msnet.data import read_pixels
from msnet.errors import DataError
from msnet.images import read_image
from msnet.inference.files import plan_jobs
from tests.data.builders import faults, look, names_at, photo, read, rows, save
from tests.toys import toy_run


def data_set(root, labels, channels=2):
    for case in ("a_1", "b_0001", "c", "held"):
        part = "Ts" if case == "held" else "Tr"
        for channel in range(channels):
            save(root / f"images{part}/{case}_{channel:04}.png", photo(case)[..., channel])
        save(root / f"labels{part}/{case}.png", rows(case, 4))
    names = {str(channel): "stain" for channel in range(channels)}
    save(root / "dataset.json", {"channel_names": names, "labels": labels, "file_ending": ".png"})
    return root


@pytest.mark.parametrize(
    "labels",
    [
        {"background": 0, "cell": 1, "nucleus": 2, "ignore": 3},
        {"0": "background", "1": "cell", "2": "nucleus", "3": "ignore"},
        {"background": "0", "cell": [1, 2], "nucleus": [2], "ignore": 3},
    ],
)
def test_channels_labels_and_splits(tmp_path, labels):
    dataset = read(data_set(tmp_path, labels))
    assert dataset.found == {"train": 3, "test": 1}
    assert np.array_equal(read_pixels(dataset.split("all")[0]).pixels, photo("a_1")[..., :2])
    assert (names_at(dataset) == np.array(["background", "cell", "nucleus", "-"])[rows("a_1", 4)]).all()
    save(
        tmp_path / "splits_final.json", [{"train": ["a_1", "c"], "val": ["b_0001"]}, {"train": [], "val": []}]
    )
    assert [sample.image.name for sample in read(tmp_path).split("val")] == ["b_0001_0000.png"]


def test_a_case_that_lacks_channels_is_not_read_as_grey(tmp_path):
    data_set(tmp_path, {"background": 0, "a": 1, "b": 2, "c": 3}, channels=3)
    for channel in (1, 2):
        (tmp_path / f"imagesTr/c_000{channel}.png").unlink()
    assert "c_0000.png" in faults(look(tmp_path))[0].message


def test_channels_away_from_their_data_set(tmp_path):
    for channel in range(3):
        for place in ("imagesTs", "new"):
            save(tmp_path / f"{place}/case_{channel:04}.png", photo(0)[..., channel])
        save(tmp_path / f"imagesTs/frame_{channel:04}.png", photo(channel))
    case, *frames = plan_jobs([tmp_path / "imagesTs"], tmp_path / "out")
    assert len(frames) == 3
    assert np.array_equal(read_image(case.image).pixels, photo(0))
    with pytest.raises(DataError, match="imagesTs"):
        msnet.load(toy_run(tmp_path / "run")).predict(tmp_path / "new/case_0001.png")
