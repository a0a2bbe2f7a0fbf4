"""`msnet check` and `msnet download`."""

import json as jsonlib
import sys
from pathlib import Path
from typing import Any, Literal

from msnet.cli.options import NO_FLAGS, DataFlags, Switch
from msnet.errors import DataError
from msnet.progress import note


def check(
    data: Path,
    /,
    *,
    json: Switch = False,
    write_classes: Path | None = None,
    sheet: Path | None = None,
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
        Write the class table to this new CSV file, to rename, merge or ignore classes with --classes.
    sheet
        Write a contact sheet of images under their masks to this new PNG or JPEG file.
    """
    from msnet.data import inspect_dataset, summary
    from msnet.data.problems import format_problems

    for path, suffixes in ((write_classes, (".csv",)), (sheet, (".png", ".jpg", ".jpeg"))):
        if path:
            summary.require_new(path, *suffixes)
    try:
        dataset = inspect_dataset(data, flags.options())
    except DataError as error:
        if json:
            print(jsonlib.dumps(summary.refusal(data, error), indent=2))
        raise
    result = summary.summarise(dataset)
    if json:
        print(jsonlib.dumps(result, indent=2))
    else:
        text = "\n\n".join(
            filter(None, [_describe(result), format_problems(dataset.problems) or "No problems."])
        )
        encoding = sys.stdout.encoding or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding))  # a name may be in any script
    for path, write in ((write_classes, summary.write_classes), (sheet, summary.write_sheet)):
        if path and dataset.splits:
            write(path, dataset)
            note(f"Wrote {path}")
    if fatal := [problem for problem in dataset.problems if problem.fatal]:
        details = f"\n{format_problems(fatal, limit=3)}" if json else " Mend the problems above."
        raise DataError(f"{data} cannot be used as it is.{details}")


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


def download(
    name: Literal["voc2011", "pascal-context", "ade20k"], /, *, out: Path, mirror: str | None = None
) -> None:
    """Fetch, verify and unpack one of the paper's data sets. Run it again to go on after a break.

    Parameters
    ----------
    name
        The data set. voc2011 includes SBD.
    out
        The folder to unpack it into, which then serves as DATA.
    mirror
        The address of a folder that holds the same archives, in place of the official servers.
    """
    from msnet.data import download as downloading

    downloading.download(downloading.ARCHIVES[name], out, mirror=mirror)
    print(out)
