"""A folder that is safe to publish: weights, config and a model card, and nothing about the user's files."""

import dataclasses
import re
import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

from msnet import store
from msnet.classes import printable, to_hex
from msnet.errors import ExportError
from msnet.models import MODELS, PaperSpec
from msnet.settings import Settings
from msnet.store import RunConfig

CARD = "README.md"
# Free text might name a file, so of all settings and scores only numbers and fixed choices are published.
_CHOICES = [each for hint in get_type_hints(Settings).values() for each in (hint, *get_args(hint))]
_WORDS = {*MODELS, "paper", "practical"} | {
    word for each in _CHOICES if get_origin(each) is Literal for word in get_args(each)
}
_MARKUP = re.compile(r"[\\`*\[\]<>&|~$!@:{}]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.", re.IGNORECASE)


def publish(run: str | Path, out: str | Path) -> list[Path]:
    """Write the three files into `out`, which is new or holds only hidden files, such as a clone's .git."""
    out = Path(out)
    if out.exists() and (not out.is_dir() or any(not file.name.startswith(".") for file in out.iterdir())):
        raise ExportError(
            f"{out} is not empty, and what it holds might not be safe to publish. Give a new folder."
        )
    model, config = store.load_model(run)
    config = dataclasses.replace(config, settings=_harmless(config.settings), scores=_harmless(config.scores))
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".msnet-", dir=out) as work:
        store.save_model(Path(work), model, config)  # written anew, which leaves any metadata behind
        parameters = sum(parameter.numel() for parameter in model.parameters())
        (Path(work) / CARD).write_text(model_card(config, parameters), encoding="utf-8")
        return [
            Path(shutil.move(Path(work) / name, out / name)) for name in (store.WEIGHTS, store.CONFIG, CARD)
        ]


def model_card(config: RunConfig, parameters: int) -> str:
    """Markdown with the front matter that Hugging Face reads."""
    spec, settings, scores, table = config.architecture, config.preprocessing, config.scores, config.classes
    if isinstance(spec, PaperSpec):
        parts = f"FCN-8s on timm's {_text(spec.backbone)}" + (
            ", with a twin as its Slave" if spec.has_slave else ""
        )
    else:
        parts = (
            f"timm's {_text(spec.slave_weights)} as the Slave, and {_text(spec.master_weights)} as the Master"
        )
    if settings.scaling == "fit":
        scaling = f"Each image is resized to a long side of {settings.size} pixels."
    else:
        scaling = f"Images keep the training images' scale, and are cut into tiles of {settings.span} pixels."
    summary = "This run recorded no validation scores."
    if scores.get("miou") is not None:
        summary = (
            f"mIoU {_percent(scores['miou'])}, pixel accuracy {_percent(scores.get('pixel_accuracy'))} "
            f"and class accuracy {_percent(scores.get('class_accuracy'))}, in percent, on "
            f"{scores.get('images', 'the')} validation images, from one confusion matrix at the labels' own "
            "resolution. Training can use those images to choose the checkpoint, so the scores may lean high."
        )
    classes = zip(
        table.names, table.values, table.palette, scores.get("iou") or [None] * len(table), strict=True
    )
    rows = "\n".join(
        f"| {_text(n)} | {value} | `{to_hex(c)}` | {_percent(iou)} |" for n, value, c, iou in classes
    )
    return f"""\
---
library_name: msnet
pipeline_tag: image-segmentation
tags:
- semantic-segmentation
- msnet
---

# Semantic segmentation into {len(table)} classes

Trained with MSNet {version("msnet")} ([arXiv:1707.05537](https://arxiv.org/abs/1707.05537)). The model has
{parameters / 1e6:,.1f} million parameters: {parts}.

## Use

```python
import msnet

segmenter = msnet.load("OWNER/NAME")  # this repository's id, or a folder with its files
labels = segmenter.predict("photo.jpg").labels  # (H, W), in the values below
```

Input: {settings.bands} band(s) of {_text(settings.dtype)}. {scaling}

## Scores

{summary}

| Class | Value | Colour | IoU |
|---|--:|---|--:|
{rows}

## Limits

The scores hold for images like the training images, which are not included. Score it on your own with
`msnet evaluate` before you rely on it. The licences of those images and of any pretrained weights may apply.
"""


def _harmless(values: dict[str, Any]) -> dict[str, Any]:
    def is_harmless(value: Any) -> bool:
        if isinstance(value, list | tuple):
            return all(map(is_harmless, value))
        return value in _WORDS if isinstance(value, str) else isinstance(value, int | float | None)

    return {name: value for name, value in values.items() if is_harmless(value)}


def _text(text: str) -> str:
    """`text` on one line, with entities for all that Markdown or HTML would act on."""
    line = " ".join(printable(text).split())
    return _MARKUP.sub(lambda match: f"&#{ord(match[0])};", line)


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}"
