"""`msnet.evaluate`: from a run and a data folder to scores."""

import dataclasses
from pathlib import Path
from typing import Any, Literal, get_args

from msnet import distributed, inference
from msnet.data import DataOptions
from msnet.errors import SettingsError
from msnet.evaluation import own_output
from msnet.evaluation.result import Evaluation, require_labels
from msnet.evaluation.scoring import evaluate_samples
from msnet.evaluation.selection import require_unseen, select_samples
from msnet.evaluation.video import evaluate_video
from msnet.inference import Segmenter
from msnet.metrics import Averaging
from msnet.schema import parse


def evaluate(
    run: str | Path | Segmenter,
    data: str | Path,
    split: str | None = None,
    *,
    crf: bool = False,
    video: bool = False,
    averaging: Averaging = "present",
    details: bool = False,
    objects: bool = False,
    scaling: Literal["fit", "tile"] | None = None,
    device: str = "auto",
    precision: str = "auto",
    **data_options: Any,
) -> Evaluation:
    """Score a run folder, a Hugging Face repository or a Segmenter on the labelled images in `data`.

    The keywords are the flags of `msnet evaluate`, such as `split="test"`, `ignore=11` or `masks="truth"`.
    `details` also gathers the Slave's scores, and what a report needs.
    """
    if averaging not in get_args(Averaging):
        raise SettingsError(f"Unknown averaging {averaging!r}. Use present or ade20k.")
    if video and objects:
        raise SettingsError("Objects are scored in still images. Leave out --objects or --video.")
    options = parse_options(data_options)

    if not isinstance(run, Segmenter):
        segmenter = inference.load(run, device=device, precision=precision, scaling=scaling)
    elif (scaling, device, precision) == (None, "auto", "auto"):
        segmenter = run
    else:
        raise SettingsError("A Segmenter has its own scaling, device and precision. Give them to msnet.load.")

    with distributed.joined(segmenter.device), segmenter.processes() as processes:
        chosen = select_samples(
            segmenter.run,
            data,
            options,
            split,
            crf=crf,
            config=segmenter.config,
            processes=processes,
        )
        if split is None:
            require_unseen(chosen)
        if video:
            evaluation = evaluate_video(segmenter, chosen.samples, crf=crf, averaging=averaging)
        else:
            evaluation = evaluate_samples(
                segmenter,
                chosen.samples,
                crf=crf,
                details=details,
                objects=objects,
                averaging=averaging,
                processes=processes,
            )
    require_labels(evaluation)
    if evaluation.own_output:
        raise own_output.refusal(evaluation.own_output, evaluation.images, "are this model's own output")
    description = chosen.description
    if objects and evaluation.strokes:
        description += " Objects are not scored, since strokes do not show them."
    if video:
        description += " Run as the frames of a video, with key frames chosen by the motion."
    if scaling:
        description += f" Run with --scaling {scaling}."
    return dataclasses.replace(evaluation, description=description, selection=chosen)


def parse_options(keywords: dict[str, Any]) -> DataOptions:
    for name in ("ignore", "keep"):
        if isinstance(keywords.get(name), int | str):
            keywords[name] = (keywords[name],)
    return parse(DataOptions, keywords, "the options")
