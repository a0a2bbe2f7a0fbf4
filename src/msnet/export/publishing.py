"""A folder that is safe to publish: weights, config and a model card, and nothing about the user's files."""

import dataclasses
import re
import tempfile
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

from msnet import store
from msnet.classes import printable, to_hex
from msnet.errors import ExportError
from msnet.evaluation.strokes import CAVEAT
from msnet.export.earlier_exports import EXPORTED_FROM, exports_of_others, weights_digest
from msnet.files import OutputFolder, OverwriteError
from msnet.models import MODELS
from msnet.settings import Settings
from msnet.store import RunConfig

CARD = "README.md"
# Free text might name a file, so of all settings and scores only numbers and fixed choices are published.
_CHOICES = [each for hint in get_type_hints(Settings).values() for each in (hint, *get_args(hint))]
_WORDS = {*MODELS, "paper", "practical"} | {
    word for each in _CHOICES if get_origin(each) is Literal for word in get_args(each)
}
_MARKUP = re.compile(r"[\\`*\[\]<>&|~$!@:{}]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.", re.IGNORECASE)


def publish(run: str | Path, out: str | Path, *, overwrite: bool = False) -> list[Path]:
    """Write the three files into `out`: a new folder, a fresh clone, or one that was published before.

    `overwrite` allows a folder with other files, and replacing a model card that the user has edited.
    """
    out, run_folder = Path(out), store.find_run(run)
    if out.exists() and not out.is_dir():
        raise ExportError(f"{out} is a file. Give a new folder.")
    if (out / store.SPLITS).exists() or (out.exists() and out.samefile(run_folder)):
        raise ExportError(f"{out} is a run's own folder, which is not overwritten. Give a new folder.")
    folder = OutputFolder(out, overwrite=overwrite)
    # What the user adds to a folder that was published before, such as a licence, is meant to be there.
    if any(out.glob("[!.]*")) and not overwrite and not folder.knows(out / store.WEIGHTS):
        raise ExportError(
            f"{out} is not empty, and what it holds might not be safe to publish. "
            "Give a new folder, or pass --overwrite."
        )
    paths = [out / store.WEIGHTS, out / store.CONFIG, out / CARD]
    folder.claim(dict.fromkeys(paths))

    model, config = store.load_model(run_folder)
    digest = weights_digest(model)
    stale = [path for path in exports_of_others(folder, digest) if path not in paths]
    if stale and not overwrite:
        raise OverwriteError(
            f"{stale[0]} is another model's, and would pass for this one's. Nothing was written. "
            "Move it, or pass --overwrite to delete it."
        )
    config = dataclasses.replace(config, settings=_harmless(config.settings), scores=_harmless(config.scores))
    parameters = sum(parameter.numel() for parameter in model.parameters())
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".msnet-", dir=out) as work, ExitStack() as stack:
        store.save_model(Path(work), model, config)  # written anew, which leaves any metadata behind
        (Path(work) / CARD).write_text(model_card(config, parameters), encoding="utf-8")
        for path in paths:
            scratch = stack.enter_context(folder.writing(path, facts={EXPORTED_FROM: digest}))
            (Path(work) / path.name).replace(scratch)
        for path in stale:
            folder.remove(path)
    return paths


def model_card(config: RunConfig, parameters: int) -> str:
    """Markdown with the front matter that Hugging Face reads."""
    settings, table = config.preprocessing, config.classes
    if settings.scaling == "fit":
        scaling = f"Each image is resized to a long side of {settings.size} pixels."
    else:
        scaling = f"Images keep the training images' scale, and are cut into tiles of {settings.span} pixels."
    ious = config.scores.get("iou") or [None] * len(table)
    lines = []
    for name, value, colour, iou in zip(table.names, table.values, table.palette, ious, strict=True):
        lines.append(f"| {_text(name)} | {value} | `{to_hex(colour)}` | {_percent(iou)} |")
    rows = "\n".join(lines)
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
{parameters / 1e6:,.1f} million parameters: {_text(config.architecture.describe())}.

## Use

```python
import msnet

segmenter = msnet.load("OWNER/NAME")  # this repository's id, or a folder with its files
labels = segmenter.predict("photo.jpg").labels  # (H, W), in the values below
```

Input: {settings.bands} band(s) of {_text(settings.dtype)}. {scaling}

## Scores

{_scores_in_words(config.scores)}

| Class | Value | Colour | IoU |
|---|--:|---|--:|
{rows}

## Limits

The scores hold for images like the training images, which are not included. Score it on your own with
`msnet evaluate` before you rely on it. The licences of those images and of any pretrained weights may apply.
"""


def _scores_in_words(scores: dict[str, Any]) -> str:
    if scores.get("miou") is None:
        return "This run recorded no validation scores."
    if scores.get("sampled"):
        images = f"a random sample from {scores['images']} of the {scores['images_offered']}"
    elif "images_offered" in scores:
        images = f"all {scores['images']}"
    else:  # format 1 does not say whether that was all of them
        images = f"{scores.get('images', 'some')} of the"
    miou = _percent(scores["miou"])
    if scores.get("miou_interval"):
        miou += " (95% interval {} to {})".format(*map(_percent, scores["miou_interval"]))
    return (
        f"mIoU {miou}, pixel accuracy {_percent(scores.get('pixel_accuracy'))} "
        f"and class accuracy {_percent(scores.get('class_accuracy'))}, in percent, on "
        f"{images} validation images, from one confusion matrix at the labels' own "
        "resolution. Training can use those images to choose the checkpoint, so the scores may lean high."
        f"{f' {CAVEAT}' if scores.get('strokes') else ''}"
    )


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
