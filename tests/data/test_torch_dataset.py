import numpy as np
import torch
from torchvision import tv_tensors
from torchvision.transforms import v2

from msnet.data import hold_out
from msnet.data.torch_dataset import SegmentationDataset
from tests.data.builders import photo, read, rows
from tests.data.test_holdout import pair


def test_transforms_move_image_and_labels_together_in_workers(tmp_path):
    for number in range(4):
        pair(tmp_path, number, photo(number), rows(number) * 10)
    dataset = SegmentationDataset(tmp_path, "all", v2.RandomHorizontalFlip(1), ignore=(20,))
    assert len(dataset.classes) == 2
    assert tuple(map(type, dataset[0])) == (tv_tensors.Image, tv_tensors.Mask)
    ((images, labels),) = torch.utils.data.DataLoader(dataset, batch_size=4, num_workers=1)
    assert (images.dtype, labels.dtype) == (torch.uint8, torch.int64)
    for number in range(4):
        assert (images[number].permute(1, 2, 0).numpy() == photo(number)[:, ::-1]).all()
        assert (labels[number].numpy() == np.array([0, 1, -1])[rows(number)][:, ::-1]).all()


def test_sixteen_bit_grey_with_the_automatic_split(tmp_path):
    pictures = [photo(number)[..., 1].astype(np.uint16) * 4 + 100 for number in range(10)]
    for number, picture in enumerate(pictures):
        pair(tmp_path, number, picture, rows(number))
    train, val = (SegmentationDataset(tmp_path, split) for split in ("train", "val"))
    folder = read(tmp_path)
    assert (train.samples, val.samples) == hold_out(folder.split("all"), folder.classes, 0)
    expected = (pictures[int(val.samples[0].image.stem)] - np.min(pictures)) / np.ptp(pictures)
    np.testing.assert_allclose(val[0][0], expected[None], atol=1e-6)
