"""Training several models over several seeds, to see what backward skips are worth on one's own data."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msnet.ablation.comparison import as_csv, as_markdown
from msnet.ablation.study_figures import write_plot, write_predictions
from msnet.ablation.study_plan import plan_rows
from msnet.ablation.trials import TrainedRow, run_trial, segmenter_of
from msnet.errors import SettingsError
from msnet.files import OutputFolder
from msnet.progress import note
from msnet.settings import overlay, read_settings_file

_OUTPUTS = TABLE, CSV, PLOT, PREDICTIONS = "table.md", "table.csv", "plot.png", "predictions.png"


def ablate(
    data: Path,
    out: Path,
    *,
    models: Sequence[str] = (),
    seeds: int = 3,
    split: str | None = None,
    config: Path | None = None,
    controls: bool = True,
    overwrite: bool = False,
    **options: Any,
) -> str:
    """Train each row with each seed, write the tables and pictures to `out`, and return the Markdown table.

    Rows are `models`, then the `[runs.NAME]` tables of the TOML file `config`; with neither, the paper's
    seven. `options` and the file's top level go to every run. Finished work is not done again.
    """
    if seeds < 1:
        raise SettingsError(f"--seeds is a count, such as 3, and not {seeds}.")
    if int(os.environ.get("WORLD_SIZE", "1")) > 1:
        raise SettingsError("`msnet ablate` runs in one process. Start it without torchrun.")
    outputs = OutputFolder(out, overwrite=overwrite)
    outputs.claim({out / name: None for name in _OUTPUTS})
    common = read_settings_file(config) if config else {}
    named = common.pop("runs", {})
    if not isinstance(named, dict):
        raise SettingsError(f"In {config}, start each named run with a line like [runs.my-idea].")
    rows = plan_rows(overlay(common, options), models, named, controls=controls)

    trials: dict[str, list[TrainedRow]] = {row.name: [] for row in rows}
    for seed in range(seeds):  # whole seeds first, so that a study that is cut short has a table
        for row in rows:
            note(f"\n{row.name}, seed {seed}")
            timed_by = trials[row.time_of][seed] if row.time_of else None
            trials[row.name].append(run_trial(data, out, row, seed, split, timed_by))
        results = {name: [trial.result for trial in done] for name, done in trials.items()}
        selection = trials[rows[0].name][0].selection
        table = as_markdown(results, selection.description)
        outputs.remove(out / PREDICTIONS)  # an earlier study's must not lie beside these tables
        for name, text in ((TABLE, table), (CSV, as_csv(results))):
            with outputs.writing(out / name) as scratch:
                scratch.write_text(text, encoding="utf-8")
        with outputs.writing(out / PLOT) as scratch:
            write_plot(scratch, results)
    segmenters = ((row.name, segmenter_of(row, trials[row.name][0].run)) for row in rows)
    with outputs.writing(out / PREDICTIONS) as scratch:
        write_predictions(scratch, selection.samples, segmenters)
    return table
