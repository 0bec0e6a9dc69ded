"""One declaration per measure, from which every interface follows."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeAlias, cast, overload

import numpy as np
import polars as pl

from loc_metrics import catalog
from loc_metrics.core.study import Chunks, Influence
from loc_metrics.counting.counts import Counts
from loc_metrics.counting.job import Job
from loc_metrics.measures.arguments import documented
from loc_metrics.measures.shapes import Arguments, Reading, Shape, label_pairs, labelled_cells
from loc_metrics.metrics import Metric, by_name
from loc_metrics.sources import Data, EagerData, Frame, open_source

Options = ParamSpec("Options")
Derive: TypeAlias = Callable[[Counts, Job], pl.DataFrame]
FindInfluence: TypeAlias = Callable[[Chunks, Job], Influence]


@dataclass(frozen=True)
class Recipe:
    """How a result follows from the counts, and how a batch is counted if not just by its keys.

    `count` is sent to workers, so it must be a module's function or a partial of one. It takes
    the batch and `job=`. With `reads_labels`, it replaces the label keys by keys of its own.
    `scan` may answer a plain call in less memory, by other scans than the one that `count` makes.

    The labels are checked before `derive` gets the counts, and unlabelled rows have no weight in
    them. A recipe that `handles_labels` sees to both itself, by the readers of a truth.
    """

    derive: Derive
    count: Callable[..., Counts] | None = None
    reads_labels: bool = False
    scan: Callable[["Query"], Frame] | None = None
    handles_labels: bool = False


@dataclass(frozen=True)
class Query:
    """A call of a counted measure, ready to run or to be changed by an analysis."""

    reading: Reading
    recipe: Recipe

    def grouped_by(self, groups: tuple[str, ...]) -> Job:
        """The job for batches that have these keys in front."""
        job = replace(self.reading.job, groups=groups)
        count = self.recipe.count
        return job if count is None else replace(job, count=partial(count, job=job))

    def run(self, job: Job | None = None, finish: Derive | None = None) -> Frame:
        """Scan once. Another job may add groups or count otherwise; `finish` gets the counts."""
        scan, derive = job or self.reading.job, finish or self.recipe.derive
        return self.reading.source.derive(
            scan, lambda counts: derive(self.reading.settle(counts, scan), scan)
        )


@dataclass(frozen=True)
class Measure:
    """A public function, its body, and what `measure` was told of it."""

    function: Callable[..., Any]
    body: Callable[..., Any]
    reads: Shape | None = None
    keys: Sequence[str] = ()
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    main: Sequence[str] = ()
    chart: str | None = None
    command: str | None = None
    study: Callable[..., Frame] | None = None
    lists_faults: bool = False
    influence: Callable[[Arguments], FindInfluence | None] | None = None

    @property
    def name(self) -> str:
        return self.function.__name__

    def bind(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Every argument by its name, defaults included."""
        try:
            bound = inspect.signature(self.body).bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.name}() {error}") from None
        bound.apply_defaults()
        return bound.arguments

    def query(self, arguments: Arguments) -> Query:
        assert self.reads is not None
        recipe: Recipe = self.body(**arguments)
        source = open_source(
            arguments["data"], arguments.get("executor"), arguments.get("storage_options")
        )
        reading = self.reads(source, arguments)
        if not recipe.handles_labels:
            derive = partial(_of_labelled_rows, recipe.derive, self.reads is label_pairs, arguments)
            recipe = replace(recipe, derive=derive)
        job = replace(reading.job, reads_labels=recipe.reads_labels)
        job = Query(replace(reading, job=job), recipe).grouped_by(job.groups)
        return Query(replace(reading, job=job), recipe)


def _of_labelled_rows(
    derive: Derive, has_one_label: bool, arguments: Arguments, counts: Counts, job: Job
) -> pl.DataFrame:
    is_labelled = labelled_cells(counts, job, arguments, has_one_label)
    sums = {name: np.where(is_labelled, values, 0) for name, values in counts.sums.items()}
    return derive(replace(counts, n=counts.n * is_labelled, sums=sums), job)


class TableFunction(Protocol[Options]):
    """A function that gives a LazyFrame for a LazyFrame, and a DataFrame for anything else."""

    __name__: str

    @overload
    def __call__(
        self, data: pl.LazyFrame, /, *args: Options.args, **kwargs: Options.kwargs
    ) -> pl.LazyFrame: ...

    @overload
    def __call__(
        self, data: EagerData, /, *args: Options.args, **kwargs: Options.kwargs
    ) -> pl.DataFrame: ...


def measure(
    *,
    reads: Shape | None = None,
    keys: Sequence[str] = (),
    metrics: Sequence[Metric] = (),
    main: Sequence[str] = (),
    chart: str | None = None,
    command: str | None = "",
    study: Callable[..., Frame] | None = None,
    influence: Callable[[Arguments], FindInfluence | None] | None = None,
    lists_faults: bool = False,
    arguments: Mapping[str, str] | None = None,
) -> Callable[[Callable[Concatenate[Data, Options], Recipe | Frame]], TableFunction[Options]]:
    """Declare a function of a table. It becomes a method of frames, and a command.

    Args:
        reads: The shape of table that it counts. The body then returns a `Recipe`, and leaves the
            arguments that name data and columns alone. Without it, the body returns the result.
        keys: The result's columns that tell the rows of one group apart.
        metrics: The records of the columns that get intervals.
        main: The metrics that a chart of intervals shows by default.
        chart: The function of `lm.plot` that draws the result.
        command: The command's name, if not the function's; None for no command.
        study: How it is resampled, if it is not counted. It is called with the arguments, the
            names of the groups and of the unit, and what to make of its `Study`.
        influence: For a measure of class scores, how each row moves its metrics. It is given the
            arguments, and may return None to leave the metrics to the general methods.
        lists_faults: An empty result is a pass, so the command offers `--require-empty`.
        arguments: Texts for arguments that it shares with others of its family.
    """

    def declare(body: Callable[..., Any]) -> TableFunction[Options]:
        @wraps(body)
        def function(*args: Any, **kwargs: Any) -> Any:
            if reads is None:
                return body(*args, **kwargs)
            query = declared.query(declared.bind(*args, **kwargs))
            return (query.recipe.scan or Query.run)(query)

        signature = inspect.signature(body).replace(return_annotation=Frame)
        vars(function)["__signature__"] = signature
        documented(function, arguments)
        name = command if command != "" else body.__name__.replace("_", "-")
        described = (keys, by_name(metrics), main, chart, name, study, lists_faults)
        declared = Measure(function, body, reads, *described, influence)
        catalog.DECLARED[body.__name__] = declared
        return cast("TableFunction[Options]", function)

    return declare
