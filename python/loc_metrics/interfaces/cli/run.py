"""One run of a command: its input files, its cluster, and where its results go."""

import inspect
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

import click
import polars as pl

from loc_metrics.errors import InputError, import_extra
from loc_metrics.interfaces.cli.conditions import Condition
from loc_metrics.interfaces.cli.display import print_result, progress_bar
from loc_metrics.interfaces.cli.options import option, options_of, split_list
from loc_metrics.measures.declaration import Measure
from loc_metrics.output.saving import CHART_ENDINGS, TABLE_ENDINGS, require_ending, save_table
from loc_metrics.sources import files
from loc_metrics.sources.file_source import FileSource

CONNECT_SECONDS = 10
REQUIREMENT_FAILED = 3
# These describe the predictions alone, and no truth, thresholds or other table of the command.
MAIN_INPUT_ONLY = ("file_column", "columns", "format")


def reading_options(has_cluster: bool = False) -> list[click.Parameter]:
    options = options_of(files, ["paths", "nulls"], "Reading")
    text = "Count on this Dask cluster."
    return options + [option("scheduler", text, "Reading", metavar="ADDRESS")] * has_cluster


def output_options(has_chart: bool) -> list[click.Parameter]:
    table = f"Write {', '.join(TABLE_ENDINGS)} instead of printing."
    chart = f"Also draw the result, as {', '.join(CHART_ENDINGS)}."
    having = "Keep only the rows of the result that meet this SQL condition."
    require = "A SQL condition that every row of the result must meet, or the exit status is 3."
    return [
        option("output", table, "Output", metavar="FILE"),
        *[option("plot", chart, "Output", metavar="FILE")] * has_chart,
        option("having", having, "Output", metavar="CONDITION"),
        option("require", require, "Output", metavar="CONDITION", multiple=True),
    ]


@dataclass(frozen=True)
class Run:
    """`reading` are arguments of `files`."""

    reading: dict[str, Any]
    output: str | None
    chart: str | None
    having: Condition | None
    requirements: Sequence[Condition]
    executor: Any
    progress: Callable[[float], None]
    end_progress: Callable[[], None]

    def open(
        self,
        paths: str | Sequence[str],
        nulls: Mapping[str, Sequence[str]] | None = None,
        is_main: bool = False,
    ) -> FileSource:
        """An input, which no output may replace or join."""
        paths = [paths] if isinstance(paths, str) else paths
        reading = {k: v for k, v in self.reading.items() if is_main or k not in MAIN_INPUT_ONLY}
        source = files(paths, nulls=nulls, **reading)
        for target in filter(None, (self.output, self.chart)):
            local = (file.path for file in source.files if not file.scheme)
            if os.path.exists(target) and any(os.path.samefile(target, path) for path in local):
                raise InputError(f"{target} is an input. Write the result to another file.")
            folders = (Path(path).resolve() for path in paths if os.path.isdir(path))
            if any(map(Path(target).resolve().is_relative_to, folders)):
                raise InputError(
                    f"{target} is in an input folder and would pass for data. Write it elsewhere."
                )
        return replace(source, progress=self.progress, executor=self.executor)

    def finish(
        self, measure: Measure, result: pl.DataFrame, has_input: Callable[[], bool] | None = None
    ) -> None:
        """Write the result, and test it. `--require-empty` gives `has_input`, to ask if need be."""
        self.end_progress()
        failures, had_rows = {}, not result.is_empty()
        if self.having:
            result = result.filter(self.having.holds_for(result))
        if has_input and result.height:
            failures["The result is not empty:"] = result
        elif has_input and not (had_rows or has_input()):
            failures["There is no row to search."] = result
        elif self.having and result.is_empty() and not has_input:
            failures[f"No row meets {self.having.text!r}."] = result
        for condition in self.requirements:
            rows, text = result.filter(~condition.holds_for(result)), condition.text
            if result.is_empty():
                failures[f"There is no row to test for {text!r}."] = result
            elif rows.height:
                failures[f"{rows.height:,} of {result.height:,} rows fail {text!r}:"] = rows

        if self.output:
            save_table(result, self.output)
        else:
            print_result(result, measure.keys)
        if self.chart and (result.height or not failures):
            _draw(measure.chart or "", result, self.chart)
        for message, rows in failures.items():
            click.echo(message, err=True)
            if rows.height:
                print_result(rows, measure.keys, is_error=True)
        if failures:
            raise click.exceptions.Exit(REQUIREMENT_FAILED)


@contextmanager
def started(options: dict[str, Any], endings: tuple[str, ...] = TABLE_ENDINGS) -> Iterator[Run]:
    """Takes its own options out. What can be refused is refused before the work begins."""
    output, chart = options.pop("output", None), options.pop("plot", None)
    for path, allowed in ((output, endings), (chart, CHART_ENDINGS)):
        if path is not None:
            require_ending(path, allowed)
            if not Path(path).resolve().parent.is_dir():
                raise InputError(f"{path}: its folder does not exist on this machine.")
    if chart:
        import_extra("altair", "plot")
    having = Condition.parse("having", options.pop("having")) if "having" in options else None
    required = [Condition.parse("require", text) for text in options.pop("require", ())]
    reading = {n: options.pop(n) for n in inspect.signature(files).parameters if n in options}
    if "columns" in reading:
        reading["columns"] = split_list(*reading["columns"].typed)
    with ExitStack() as cluster, ExitStack() as display:
        address = options.pop("scheduler", None)
        executor = None if address is None else cluster.enter_context(_connect(address))
        progress = display.enter_context(progress_bar("Scoring"))
        yield Run(reading, output, chart, having, required, executor, progress, display.close)


def _draw(name: str, result: pl.DataFrame, path: str) -> None:
    """A chart that comes in kinds, such as ROC and PR, is drawn in each that the result allows."""
    from loc_metrics.output import plot

    draw = getattr(plot, name)
    charts, kind = [draw(result)], inspect.signature(draw).parameters.get("kind")
    for other in get_args(kind.annotation)[1:] if kind else ():
        with suppress(InputError):
            charts.append(draw(result, kind=other))
    both = import_extra("altair", "plot").vconcat(*charts).resolve_scale(color="independent")
    plot.save(both if len(charts) > 1 else charts[0], path)


def _connect(address: str) -> Any:
    distributed = import_extra("distributed", "dask")
    try:
        return distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
