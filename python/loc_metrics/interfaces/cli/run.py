"""One run of a command: its input files, its cluster, and where its results go."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from loc_metrics.errors import InputError, import_extra
from loc_metrics.interfaces.cli.display import print_result, progress_bar
from loc_metrics.interfaces.cli.options import READING
from loc_metrics.output.saving import CHART_ENDINGS, TABLE_ENDINGS, require_ending, save_table
from loc_metrics.sources import files
from loc_metrics.sources.file_source import FileSource

CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Run:
    reading: dict[str, Any]
    output: str | None
    chart: str | None
    executor: Any
    progress: Callable[[float], None]
    end_progress: Callable[[], None]

    def open(
        self, paths: str | Sequence[str], nulls: Mapping[str, Sequence[str]] | None = None
    ) -> FileSource:
        """An input, which no output may replace or join."""
        paths = [paths] if isinstance(paths, str) else paths
        source = files(paths, nulls=nulls, **self.reading)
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
        return replace(source, progress=self.progress)

    def finish(self, name: str, result: pl.DataFrame) -> None:
        self.end_progress()
        if self.chart:
            from loc_metrics.output import plot

            plot.save(getattr(plot, name)(result), self.chart)
        if self.output:
            save_table(result, self.output)
        else:
            print_result(result)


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
    reading = {name: options.pop(name) for name in READING if name in options}
    with ExitStack() as cluster, ExitStack() as display:
        address = options.pop("scheduler", None)
        executor = None if address is None else cluster.enter_context(_connect(address))
        progress = display.enter_context(progress_bar("Scoring"))
        yield Run(reading, output, chart, executor, progress, display.close)


def _connect(address: str) -> Any:
    distributed = import_extra("distributed", "dask")
    try:
        return distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
