"""`msnet.save`: a run folder for a model that was trained in the user's own loop."""

from collections.abc import Sequence
from pathlib import Path

from msnet import store
from msnet.classes import ClassTable, fold
from msnet.errors import SettingsError
from msnet.models import SegmentationModel
from msnet.preprocessing import Preprocessing
from msnet.store import RunConfig
from msnet.store.config import require_in_range
from msnet.training.plan.start import standardisation
from msnet.training.run import run_folder

_TILE = 1024


def save(
    model: SegmentationModel,
    out: str | Path,
    *,
    classes: Sequence[str] | ClassTable,
    size: int | None = None,
    preprocessing: Preprocessing | None = None,
    overwrite: bool = False,
) -> Path:
    """Write `model`, from `create_model` or `segmenter.model`, as a run that every command takes.

    `classes` are the names of the mask values 0, 1, 2..., or a data set's `classes`. The model is taken to
    have seen 8-bit images, scaled to 0..1 and standardised with `model.mean` and `model.std`. It will see
    them at their own scale, in tiles where they are large; with `size`, fitted to that long side. Any other
    way is given as `preprocessing`, such as an earlier run's `segmenter.config.preprocessing`.
    """
    if not isinstance(model, SegmentationModel):
        raise SettingsError(
            f"save takes a model from msnet.create_model, and not a {type(model).__name__}. If it is wrapped, "
            "as by DistributedDataParallel or torch.compile, give the model inside."
        )
    if not isinstance(classes, ClassTable):
        classes = ClassTable.from_names(_names(classes))
    outputs = model.class_layers()[0].out_channels
    if len(classes) != outputs:
        raise SettingsError(f"The model has {outputs} classes, but {len(classes)} are named.")
    config = RunConfig(model.spec, classes, preprocessing or _eight_bit(model, size))
    try:
        require_in_range(config)
    except ValueError as error:
        raise SettingsError(f"The model cannot be saved like this: {error}.") from None
    out = Path(out).expanduser()
    with run_folder.claim(out, overwrite=overwrite):
        run_folder.clear(out, keep=(store.WEIGHTS, store.CONFIG))
        store.save_model(out, model, config)
    return out


def _names(classes: Sequence[str]) -> list[str]:
    names = [] if isinstance(classes, str) else list(map(str, classes))
    if not names or len(set(map(fold, names))) < len(names):
        raise SettingsError('classes takes a list of different names, such as ["road", "crack"].')
    return names


def _eight_bit(model: SegmentationModel, size: int | None) -> Preprocessing:
    bands = model.spec.bands
    mean, std = standardisation(model)
    side = size or _TILE
    low, high = (0.0,) * bands, (255.0,) * bands
    return Preprocessing(bands, "uint8", low, high, mean, std, "fit" if size else "tile", side, side)
