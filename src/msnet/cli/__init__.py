"""The `msnet` command: parses, calls the library, prints.

Command modules import torch inside their functions, so that `--help` answers at once.
"""

import sys
from collections.abc import Sequence

import pydantic
from cyclopts import App, CycloptsError, Parameter, ValidationError

from msnet.cli.ablate import ablate, links
from msnet.cli.data import check
from msnet.cli.demo import demo
from msnet.cli.download import download
from msnet.cli.evaluate import evaluate, score
from msnet.cli.export import export
from msnet.cli.label import label
from msnet.cli.predict import predict
from msnet.cli.threshold import tune_threshold
from msnet.cli.train import models, train
from msnet.cli.tune import tune_crf
from msnet.errors import MSNetError
from msnet.progress import note
from msnet.terminal import forgiving_output, printable

app = App(
    name="msnet",
    help="Semantic segmentation with Master-Slave networks.",
    default_parameter=Parameter(negative_iterable=()),
    result_action="return_value",
)
app.command(demo)
app.command(models)
app.command(label)
app.command(train)
app.command(evaluate)
app.command(score)
app.command(tune_crf)
app.command(tune_threshold)
app.command(predict)
app.command(check)
app.command(download)
app.command(export)
app.command(ablate)
app.command(links)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command. Exits with 1 for an error that the user can mend, 2 for bad arguments, 130 when interrupted."""
    try:
        with forgiving_output():
            app(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        if isinstance(error, ValidationError) and isinstance(error.__cause__, pydantic.ValidationError):
            reason = error.__cause__.errors()[0]["msg"]  # without pydantic's types and web address
            error.exception_message = reason.removeprefix("Value error, ").rstrip(".") + "."
        print(printable(f"Error: {error}"), file=sys.stderr)
        sys.exit(2)
    except (MSNetError, OSError) as error:
        print(printable(f"Error: {error}"), file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt:
        note("Interrupted.")
        sys.exit(130)
