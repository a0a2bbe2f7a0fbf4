import numpy as np
import pytest
from PIL import Image

from msnet.inference.files import plan_jobs
from tests.toys import scene


def fill(root, photos, masks=()):
    rng = np.random.default_rng(0)
    for number in range(5):
        photo, mask = scene(rng, (96, 128), values=(0, 255))
        for names, pixels in ((photos, photo), (masks, mask)):
            for name in names:
                path = root / name.format(number)
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels).save(path, quality=95)
    return {root / name.format(number) for name in photos for number in range(5)}


@pytest.mark.parametrize(
    ("photos", "masks"),
    [
        (["images/{}.png"], ["masks/{}.png"]),
        (["images/{}.jpg"], ["masks/{}.jpg"]),
        (["train/{}.png", "test/t{}.png"], ["trainannot/{}.png"]),
        (["{}.jpg"], ["{}.png"]),
        (["{}_sat.jpg"], ["{}_mask.png"]),
        (["a{}.png"], ["a{}_truth.png", "a{}_kern.png"]),
        (["bilder/{}.jpg"], ["etiketten/{}.png"]),
        (
            ["leftImg8bit/a/{}_leftImg8bit.png"],
            ["gtFine/a/{}_gtFine_color.png", "gtFine/a/{}_gtFine_ids.png"],
        ),
        (["face_masks/{}.png", "faces/{}.png"], []),
        (["label_{}.jpg", "bottle_{}.jpg"], []),
        (["{}.jpg", "{}.png", "monday/{}.png"], []),
    ],
)
def test_a_data_folders_masks_are_left_out_and_no_photo(tmp_path, capsys, photos, masks):
    root = tmp_path / "masks"
    expected = fill(root, photos, masks)
    assert {job.image for job in plan_jobs([root], tmp_path / "out")} == expected
    assert (f"Left out {5 * len(masks)} file(s)" in capsys.readouterr().err) == bool(masks)


def test_masks_that_are_asked_for_are_predicted(tmp_path):
    fill(tmp_path, ["images/{}.png"], ["masks/{}.png"])
    assert len(plan_jobs([tmp_path / "masks"], tmp_path / "out")) == 5
    assert len(plan_jobs([tmp_path, tmp_path / "masks/1.png"], tmp_path / "out")) == 6


def test_a_blank_frame_is_no_mask_of_its_namesake(tmp_path):
    fill(tmp_path, ["monday/{}.png"])
    (tmp_path / "tuesday").mkdir()
    Image.new("RGB", (128, 96)).save(tmp_path / "tuesday/1.png")
    assert len(plan_jobs([tmp_path], tmp_path / "out")) == 6
