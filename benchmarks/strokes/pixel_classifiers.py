"""The peers: scikit-image's filters with a random forest, and napari-convpaint."""

import contextlib
import functools
import hashlib
import io
import sys
from collections.abc import Sequence
from typing import Any
from unittest import mock

import numpy as np
import timm
import torch
import torchvision
from numpy.typing import NDArray
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

from benchmarks.strokes.scripted import Labels
from msnet.data import Sample, read_pixels
from msnet.models.weights import load_pretrained

Drawn = Sequence[tuple[Sample, Labels]]


class Forest:
    """Intensity, edges and texture at scales from 0.5 to 16 pixels, as in ilastik, and 50 trees."""

    def __init__(self) -> None:
        self._forest = RandomForestClassifier(50, n_jobs=torch.get_num_threads(), random_state=0)
        self._filtered = functools.lru_cache(maxsize=21)(_filtered)  # a draw's images and the test images

    def fit(self, drawn: Drawn) -> None:
        features = [self._filtered(sample)[strokes >= 0] for sample, strokes in drawn]
        labels = [strokes[strokes >= 0] for _, strokes in drawn]
        self._forest.fit(np.concatenate(features), np.concatenate(labels))

    def predict(self, sample: Sample) -> Labels:
        features = self._filtered(sample)
        return self._forest.predict(features.reshape(-1, features.shape[2])).reshape(features.shape[:2])


class Convpaint:
    """Convpaint's own `train` and `segment`, with its defaults for one of its feature extractors.

    With `remember`, it keeps the features of earlier strokes from one `fit` to the next.
    """

    def __init__(self, extractor: str, *, remember: bool = False) -> None:
        # Its window needs Qt and napari, and its model needs neither.
        sys.modules.setdefault("napari_convpaint.convpaint_widget", mock.Mock())
        from napari_convpaint import ConvpaintModel
        from napari_convpaint.feature_extractors import Dinov2Features, Hookmodel

        with (
            mock.patch.object(Hookmodel, "create_model", staticmethod(_vgg16)),
            mock.patch.object(Dinov2Features, "create_model", staticmethod(_Registers)),
        ):
            self._model = ConvpaintModel(fe_name=extractor, channel_mode="rgb")
        self._remember = remember
        if isinstance(self._model.fe_model, Dinov2Features):
            self._extract = self._model.fe_model.extract_features_from_stack
            self._model.fe_model.extract_features_from_stack = self._tokens
            self._kept: dict[bytes, torch.Tensor] = {}

    def fit(self, drawn: Drawn) -> None:
        images = [_rgb(sample).transpose(2, 0, 1) for sample, _ in drawn]
        annotations = [(strokes + 1).astype(np.uint8) for _, strokes in drawn]
        options: dict[str, Any] = {"fe_use_device": "cpu", "clf_use_device": "cpu"}
        if self._remember:
            options |= {"memory_mode": True, "img_ids": [sample.name for sample, _ in drawn]}
        with contextlib.redirect_stdout(io.StringIO()):  # CatBoost prints every iteration
            self._model.train(images, annotations, **options)

    def predict(self, sample: Sample) -> Labels:
        labels = self._model.segment(_rgb(sample).transpose(2, 0, 1), fe_use_device="cpu")
        return labels.astype(np.int16) - 1

    def _tokens(self, image: NDArray[np.float32], *args: Any, **options: Any) -> list[torch.Tensor]:
        """Convpaint enlarges a tensor as it does an array, and many times faster. Untimed runs keep them too."""
        key = hashlib.sha256(image.tobytes()).digest()
        if self._remember or key not in self._kept:
            [tokens] = self._extract(image, *args, **options)
            self._kept[key] = torch.from_numpy(np.ascontiguousarray(tokens))
        return [self._kept[key]]


class _Registers(torch.nn.Module):
    """timm's copy of Convpaint's DINOv2, with the one method of the original that Convpaint calls."""

    def __init__(self, _name: str) -> None:
        super().__init__()
        name = "vit_small_patch14_reg4_dinov2.lvd142m"
        self.vit: Any = timm.create_model(name, dynamic_img_size=True).eval()
        load_pretrained(self.vit, name)

    def forward_features(self, images: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"x_norm_patchtokens": self.vit.forward_features(images)[:, self.vit.num_prefix_tokens :]}


def _vgg16(_name: str) -> torch.nn.Module:
    """torchvision's VGG-16, with timm's copy of its convolutions. Convpaint reads only the first."""
    net = torch.nn.Module()
    net.features = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["D"])
    load_pretrained(net, "vgg16.tv_in1k")
    return torchvision.models.VGG(net.features, init_weights=False).eval()


def _rgb(sample: Sample) -> NDArray[np.uint8]:
    pixels = read_pixels(sample).pixels
    return np.ascontiguousarray(np.broadcast_to(pixels, (sample.height, sample.width, 3)))


def _filtered(sample: Sample) -> NDArray[np.float32]:
    return multiscale_basic_features(_rgb(sample), channel_axis=-1, workers=torch.get_num_threads())
