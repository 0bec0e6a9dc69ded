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

from loc_metrics.errors import InputError, import_extra, require_columns
from loc_metrics.interfaces.cli.display import print_result, progress_bar
from loc_metrics.interfaces.cli.options import option, options_of
from loc_metrics.measures.declaration import Measure
from loc_metrics.output.saving import CHART_ENDINGS, TABLE_ENDINGS, require_ending, save_table
from loc_metrics.sources import files
from loc_metrics.sources.file_source import FileSource

CONNECT_SECONDS = 10
REQUIREMENT_FAILED = 3


def reading_options(has_cluster: bool = False) -> list[click.Parameter]:
    options = options_of(files, ["paths", "nulls"], "Reading")
    text = "Count on this Dask cluster."
    return options + [option("scheduler", text, "Reading", metavar="ADDRESS")] * has_cluster


def output_options(has_chart: bool) -> list[click.Parameter]:
    texts = {
        "output": f"Write {', '.join(TABLE_ENDINGS)} instead of printing.",
        "plot": f"Also draw the result, as {', '.join(CHART_ENDINGS)}.",
    }
    require = "A SQL condition that every row of the result must meet, or the exit status is 3."
    return [
        *(option(n, texts[n], "Output", metavar="FILE") for n in list(texts)[: 1 + has_chart]),
        option("require", require, "Output", metavar="CONDITION", multiple=True),
    ]


def read_condition(name: str, text: str) -> pl.Expr:
    try:
        return pl.sql_expr(text)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{name}= takes a SQL condition, not {text!r}: {error}") from None


@dataclass(frozen=True)
class Run:
    reading: dict[str, Any]
    output: str | None
    chart: str | None
    requirements: Mapping[str, pl.Expr]
    must_be_empty: bool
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
        reading = {k: v for k, v in self.reading.items() if is_main or k != "file_column"}
        source = files(paths, nulls=nulls, **reading)
        for target in filter(None, (self.output, self.chart)):
            local = (file.path for file in source.files if not file.scheme)
            if os.path.exists(target) and any(os.path.samefile(target, path) for path in local):
                raise InputError(f"{target} is an input. Write the result to another file.")
            if any(
                Path(target).resolve().is_relative_to(Path(p).resolve())
                for p in paths
                if os.path.isdir(p)
            ):
                raise InputError(
                    f"{target} is in an input folder and would pass for data. Write it elsewhere."
                )
        return replace(source, progress=self.progress, executor=self.executor)

    def finish(self, measure: Measure, result: pl.DataFrame) -> None:
        self.end_progress()
        if self.output:
            save_table(result, self.output)
        else:
            print_result(result, measure.keys)
        if self.chart:
            _draw(measure.chart or "", result, self.chart)
        self.check(result, measure.keys)

    def check(self, result: pl.DataFrame, keys: Sequence[str]) -> None:
        failures = (
            {"The result is not empty:": result} if self.must_be_empty and result.height else {}
        )
        for text, condition in self.requirements.items():
            require_columns(condition.meta.root_names(), result.columns)
            if result.select(condition).dtypes != [pl.Boolean]:
                raise InputError(f"require= takes a condition, such as 'f1 >= 0.8', not {text!r}.")
            if result.is_empty():
                failures[f"There is no row to test for {text!r}."] = result
            elif (rows := result.filter(~condition.fill_null(False))).height:
                failures[f"{rows.height:,} of {result.height:,} rows fail {text!r}:"] = rows
        for message, rows in failures.items():
            click.echo(message, err=True)
            if rows.height:
                print_result(rows, keys, is_error=True)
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
    required = {text: read_condition("require", text) for text in options.pop("require", ())}
    is_empty = options.pop("require_empty", False)
    reading = {n: options.pop(n) for n in inspect.signature(files).parameters if n in options}
    with ExitStack() as cluster, ExitStack() as display:
        address = options.pop("scheduler", None)
        executor = None if address is None else cluster.enter_context(_connect(address))
        progress = display.enter_context(progress_bar("Scoring"))
        yield Run(reading, output, chart, required, is_empty, executor, progress, display.close)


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
