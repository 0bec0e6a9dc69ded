"""The commands that write a report."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from loc_metrics.interfaces.cli.command import Command
from loc_metrics.interfaces.cli.options import given, option, options_of
from loc_metrics.interfaces.cli.run import reading_options, started
from loc_metrics.interfaces.cli.tables import add_file_arguments, open_inputs, table_options
from loc_metrics.measures.arguments import documentation

CAFA_FILES = ("ontology", "predictions", "truth")
RESAMPLING = ("unit", "run", "frequencies", "resamples", "level", "seed")


def report_command(name: str) -> Command:
    from loc_metrics.output import report

    function = getattr(report, name.replace("-", "_"))
    names = inspect.signature(function).parameters
    roles = CAFA_FILES if "ontology" in names else ("data",)
    command = Command(name, callback=partial(_write, function))
    command.help = documentation(function).prose
    add_file_arguments(command, roles)
    text = documentation(function).arguments["output"]
    command.params += [
        option("output", text, metavar="FILE", default="report.html", show_default=True),
        *options_of(function, ["output", "executor", "storage_options", *roles, *RESAMPLING]),
        *options_of(function, set(names).difference(RESAMPLING), "Intervals"),
        *table_options(names, roles),
        *reading_options("executor" in names),
    ]
    return command


def _write(function: Callable[..., str], /, **options: Any) -> None:
    from loc_metrics.output.report import ENDINGS, require_extra
    from loc_metrics.scores.coverage import coverage_curve

    require_extra()
    options = given(options)
    with started(options, ENDINGS) as run:
        # That function's defaults name the columns to which --no-call and its like apply.
        data = open_inputs(
            run, options, function, *([] if "predictions" in options else [coverage_curve])
        )
        function(data, **options, output=run.output)
