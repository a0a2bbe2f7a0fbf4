"""Training and scoring one row with one seed."""

import dataclasses
import hashlib
import inspect
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from msnet import store
from msnet.ablation.study_plan import Row
from msnet.errors import SettingsError
from msnet.evaluation import Selection, evaluate_samples, select_samples
from msnet.files import write_text
from msnet.inference import Segmenter
from msnet.models import BackwardLink, Context, Logits, SegmentationModel, link_design
from msnet.settings import MACHINE, overlay
from msnet.training import train
from msnet.training.plan.request import given_options, make_request
from msnet.training.plan.start import requested_spec

# These are in the digest that names a trial's folder. With any others, existing studies would be trained anew.
_UNSET_OPTIONS: dict[str, Any] = {"ignore": (), "keep": ()}
_UNSET_OPTIONS |= dict.fromkeys(("classes", "images", "masks", "unlabelled", "undrawn", "line_width"))


@dataclass(frozen=True)
class Result:
    pixel_accuracy: float
    class_accuracy: float
    miou: float
    parameters: int
    seconds: float  # of training
    steps: int


@dataclass(frozen=True)
class TrainedRow:
    result: Result
    run: Path
    selection: Selection


class _SlaveOf(SegmentationModel):
    """A pair that answers with its Slave's scores."""

    def __init__(self, pair: SegmentationModel) -> None:
        super().__init__()
        self.pair, self.spec, self.multiple = pair, pair.spec, pair.multiple

    def look(self, images: Tensor) -> Context:
        return self.pair.look(images)

    def segment(self, images: Tensor, context: Context, *, slave: bool = True) -> Logits:
        master, own = self.pair.segment(images, context)
        return Logits(master if own is None else own, None)


def segmenter_of(row: Row, run: Path) -> Segmenter:
    model, config = store.load_model(run)
    machine = {key: row.options[key] for key in ("device", "precision") if key in row.options}
    return Segmenter(
        _SlaveOf(model) if row.slave else model, config, scaling=config.preprocessing.scaling, **machine
    )


def run_trial(
    data: Path, out: Path, row: Row, seed: int, split: str | None, timed_by: TrainedRow | None
) -> TrainedRow:
    """Train unless that is done, and score unless that is done. Other settings get another folder."""
    options: dict[str, Any] = row.options | {"seed": seed}
    if timed_by:
        # With the pair's batch and crop, which a budget in time would otherwise choose anew.
        theirs = store.read_config(timed_by.run).settings
        shared = {key: theirs[key] for key in ("batch_size", "crop", "learning_rate", "freeze_norm")}
        options = overlay(options, shared | {"time": timed_by.result.seconds})
    request = make_request(data, out, None, options)
    learnt = {key: value for key, value in request.settings.given().items() if key not in (*MACHINE, "seed")}
    earlier = store.read_config(store.find_run(request.init)).architecture if request.init else None
    if design := link_design(requested_spec(request.settings, earlier).link):
        learnt["link_code"] = _code_of(design)  # an edited design must not be taken for finished
    key = _digest([learnt, _UNSET_OPTIONS | given_options(request.options), request.val, request.init])
    run = out / "runs" / f"{re.sub(r'[^a-z0-9]+', '-', learnt.get('model', 'model'))}-{key}" / f"seed-{seed}"
    train(data, run, resume=True, **options)

    on_val = request.val is not None and split != "test"
    selection = select_samples(run, request.val if request.val and on_val else data, request.options, split)
    images = [(sample.digest, sample.label_digest) for sample in selection.samples]
    kept = run / f"scores-{_digest([images, row.slave, store.read_config(run).checksum])}.json"
    if not kept.exists():
        scores = evaluate_samples(segmenter_of(row, run), selection.samples).scores
        model, config = store.load_model(run)
        counted = (model.slave if row.slave and model.slave else model).parameters()
        result = Result(
            scores.pixel_accuracy,
            scores.class_accuracy,
            scores.miou,
            sum(parameter.numel() for parameter in counted),
            config.settings["seconds_taken"],
            config.settings["steps_taken"],
        )
        write_text(kept, json.dumps(dataclasses.asdict(result)))
    return TrainedRow(Result(**json.loads(kept.read_bytes())), run, selection)


def _code_of(design: type[BackwardLink]) -> list[str]:
    """The source of the design's own methods, which unlike a class's can be found in a notebook too."""
    own = design.__mro__[: design.__mro__.index(BackwardLink)]
    members = [
        inspect.unwrap(getattr(value, "fget", value))  # a property's or a class method's function
        for each in own
        for name, value in vars(each).items()
        if inspect.isfunction(value) or not name.startswith("__")
    ]
    try:
        return [
            inspect.getsource(each) if inspect.isfunction(each) else re.sub(r" at 0x\w+", "", repr(each))
            for each in members
        ]
    except OSError:
        raise SettingsError(
            f"The code of {design.__name__} cannot be found, so its runs could not be told from those of an "
            "earlier version. Define it in a file."
        ) from None


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:10]
