"""`msnet check`."""

import json as jsonlib
from pathlib import Path
from typing import Any

from msnet.cli.options import NO_FLAGS, DataFlags, Switch
from msnet.errors import DataError, SettingsError
from msnet.files import claim_file, writing_file
from msnet.progress import note
from msnet.terminal import show


def check(
    data: Path,
    /,
    *,
    json: Switch = False,
    write_classes: Path | None = None,
    sheet: Path | None = None,
    overwrite: Switch = False,
    flags: DataFlags = NO_FLAGS,
) -> None:
    """Show how a folder is read, and every problem in it. Exits with 1 if it cannot be trained on.

    Parameters
    ----------
    data
        The folder of images and labels, or a data set's YAML file.
    json
        Print the result as JSON.
    write_classes
        Write the class table to this CSV file, to rename, merge or ignore classes with --classes.
    sheet
        Write a contact sheet of images under their masks to this PNG or JPEG file.
    overwrite
        Replace those files, even if MSNet did not write them or you have changed them since.
    """
    from msnet.data import inspect_dataset, summary
    from msnet.data.classes.class_files import class_list_csv
    from msnet.data.problems import format_problems, format_unused

    _require_suffix(write_classes, ".csv")
    _require_suffix(sheet, ".png", ".jpg", ".jpeg")
    outputs = [path for path in (write_classes, sheet) if path]
    for path in outputs:
        claim_file(path, overwrite=overwrite)
    try:
        dataset = inspect_dataset(data, flags.options())
    except DataError as error:
        if json:
            show(jsonlib.dumps(summary.refusal(data, error), indent=2))
        raise
    result = summary.summarise(dataset)
    if json:
        show(jsonlib.dumps(result, indent=2))
    else:
        unused = "\n".join(format_unused(dataset.unused))
        parts = [_describe(result), unused, format_problems(dataset.problems) or "No problems."]
        show("\n\n".join(filter(None, parts)))
    for path in outputs:  # not even --overwrite replaces the data
        inputs = [file for sample in dataset.split("all") for file in (sample.image, sample.labels.path)]
        claim_file(path, overwrite=overwrite, inputs=inputs)
    if write_classes and dataset.splits:
        with writing_file(write_classes, overwrite=overwrite) as scratch:
            scratch.write_bytes(class_list_csv(dataset.lines))
        note(f"Wrote {write_classes}")
    if sheet and dataset.splits:
        with writing_file(sheet, overwrite=overwrite) as scratch:
            summary.contact_sheet(dataset).save(scratch, quality=90)
        note(f"Wrote {sheet}")
    fatal = [problem for problem in dataset.problems if problem.fatal]
    if fatal:
        details = f"\n{format_problems(fatal, limit=3)}" if json else " Mend the problems above."
        raise DataError(f"{data} cannot be used as it is.{details}")


def _require_suffix(path: Path | None, *suffixes: str) -> None:
    if path and path.suffix.lower() not in suffixes:
        raise SettingsError(f"{path} must end in {' or '.join(suffixes)}.")


def _describe(result: dict[str, Any]) -> str:
    splits = ", ".join(f"{name} {count}" for name, count in result["splits"].items() if name != "all")
    lines = [f"Layout: {result['layout']}", f"Pairs: {result['pairs']} ({splits or 'no splits'})"]
    if result["classes"]:
        lines += ["", "value  colour     share  images  name"]
        for row in result["classes"]:
            lines.append("{value:>5}  {colour}  {share:>7.2%}  {images:>6}  {name}".format(**row))
    if ignored := result["ignored"]:
        more = f" and {len(ignored) - 20} more" if len(ignored) > 20 else ""
        lines.append(f"Ignored: {', '.join(map(str, ignored[:20]))}{more}")
    return "\n".join([*lines, *([""] if result["decisions"] else []), *result["decisions"]])
