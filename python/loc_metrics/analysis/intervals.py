"""Intervals for the metrics of any measure, and tests of the differences between models."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Concatenate, TypeAlias

import polars as pl

from loc_metrics import catalog
from loc_metrics.analysis.contrasts import Estimator, Question
from loc_metrics.analysis.counted import CountedResult
from loc_metrics.analysis.resampling import Resampler
from loc_metrics.analysis.slicing.subtotals import SLICE, sliced
from loc_metrics.analysis.units import ScannedTable, scan_job, with_unit_key
from loc_metrics.classification.single_label import summary
from loc_metrics.core.seeds import Seeds, tails
from loc_metrics.core.study import Study
from loc_metrics.core.weights import are_frequencies
from loc_metrics.counting.counts import Counts
from loc_metrics.counting.job import group_columns
from loc_metrics.counting.reshaping import MODEL
from loc_metrics.counting.stores import MEMORY, DiskStore
from loc_metrics.errors import InputError, require_size
from loc_metrics.measures.columns import Column, Columns, Table, expression
from loc_metrics.measures.declaration import Measure, Query, measure
from loc_metrics.measures.shapes import Arguments
from loc_metrics.sources import Data, Frame, open_source
from loc_metrics.sources.base import Source
from loc_metrics.sources.scans import over_scans

Scorer: TypeAlias = Callable[Concatenate[Any, ...], Any]

MOST_RESAMPLES = 1_000_000
ID_TYPES = (pl.Int32, pl.UInt32, pl.Int64)
ARGUMENTS = {
    "arguments": "The other positional arguments of `of`.",
    "of": "The function whose metrics to take.",
    "unit": "The column whose values are the independent units, such as a protein or a patient "
    "with several rows. By default each row is one.",
    "run": "The column of folds or training runs. Each metric is taken in every run, and their "
    "mean gets Student's interval. If the runs share units, the variance from those is added.",
    "by": "Columns to slice by, as in `slices`. The result has the whole table and each slice.",
    "frequencies": "Whether a weight stands for so many rows, and does not weigh one row. Whole "
    "numbers need it, unless their column is named `n` or there is a unit.",
    "resamples": "How many resamples to draw, for the metrics whose method is the bootstrap.",
    "options": "The other keyword arguments of `of`.",
}


@measure(keys=["metric"], chart="bootstrap", arguments=ARGUMENTS)
def bootstrap(
    data: Data,
    /,
    *arguments: Any,
    of: Scorer = summary,
    unit: Column | None = None,
    run: str | None = None,
    by: Columns | None = None,
    frequencies: bool | None = None,
    resamples: int = 1000,
    level: float = 0.95,
    seed: int | None = None,
    **options: Any,
) -> Frame:
    """An interval for each metric of any measure, with the name of its method.

    Rates get exact binomial bounds, means Student's, the areas of `auc` DeLong's, and averages
    over classes the jackknife's. Only optima and the CAFA measures are resampled. The intervals
    hold for rare classes, and have width at a rate of 0 or 1. A group of one unit has none.

    >>> frame = pl.DataFrame({"truth": ["a"] * 13, "prediction": ["a"] * 13})
    >>> row = bootstrap(frame).filter(metric="accuracy").row(0, named=True)
    >>> round(row["lower"], 3), row["upper"], row["method"]
    (0.753, 1.0, 'Clopper-Pearson')
    """
    question = Question(tails(level)[0], run)
    analysis = _analysis(question, False, of, unit, by, frequencies, resamples, seed)
    return analysis.of(data, *arguments, **options)


def bootstrap_alike(data: Data, /, *arguments: Any, **options: Any) -> Frame:
    """As `bootstrap`, with macro averages over the classes of the truth, as `compare` has them."""
    given = catalog.DECLARED["bootstrap"].bind(data, *arguments, **options)
    question = Question(tails(given["level"])[0], given["run"])
    design = (given[name] for name in ("of", "unit", "by", "frequencies", "resamples", "seed"))
    return _analysis(question, True, *design).of(data, *arguments, **given["options"])


@measure(keys=["metric"], chart="compare", arguments=ARGUMENTS)
def compare(
    data: Data,
    /,
    *arguments: Any,
    model: str = "model",
    baseline: str | int | bool | None = None,
    unit: Column | None = None,
    run: str | None = None,
    paired: bool = True,
    by: Columns | None = None,
    frequencies: bool | None = None,
    of: Scorer = summary,
    resamples: int = 1000,
    level: float = 0.95,
    seed: int | None = None,
    **options: Any,
) -> Frame:
    """For each pair of models, each metric's difference a − b, with its interval and its test.

    The models are paired by `unit`, by `run`, or by row if each has its own columns. Macro averages
    take in the classes of the truth, or `labels`, so that all models have the same. `n` is the
    number of units or runs, and `p_adjusted` is Holm's adjustment over the result's rows of the
    same metric.

    Args:
        model: The column that names the models.
        baseline: The model that each other one is held against, as `model_b`. Without it, all
            pairs are given, in the order of an Enum or else of the names.
        paired: False if the values of `model` are independent samples, such as two countries.

    >>> frame = pl.DataFrame({"truth": [1] * 6, "old": [0] * 5 + [1], "new": [1] * 6})
    >>> found = compare(frame, prediction=["old", "new"], baseline="old")
    >>> found.filter(metric="accuracy").select("model_a", "p_value", "method").row(0)
    ('new', 0.0625, 'exact McNemar')
    """
    if not isinstance(paired, bool):
        raise InputError(f"paired= takes True or False, not {paired!r}.")
    question = Question(tails(level)[0], run, model, baseline, paired)
    analysis = _analysis(question, True, of, unit, by, frequencies, resamples, seed)
    return analysis.of(data, *arguments, **options)


@dataclass(frozen=True)
class Analysis:
    """A call of `bootstrap` or `compare`, apart from the arguments of its measure."""

    measure: Measure
    question: Question
    same_classes: bool
    unit: Column | None
    by: Columns | None
    frequencies: bool | None
    resampler: Resampler

    def of(self, *positional: Any, **options: Any) -> Frame:
        name = self.measure.name
        if "prediction" in options and self._models_argument != "prediction":
            raise InputError(
                f"{name} takes scores, and no prediction=. Give scores_by_model= a column for "
                "each model."
            )
        arguments = self.measure.bind(*positional, **options)
        if self.measure.study is not None:
            return self._of_study(arguments)
        if "threshold" in self.measure.keys and arguments.get("thresholds", ()) is None:
            raise InputError(f"Intervals of {name} need thresholds=, the scores to give them at.")
        data, access = arguments["data"], map(arguments.get, ("executor", "storage_options"))
        if self.by is None:
            return self._of_counts(arguments, open_source(data, *access))
        return over_scans(data, partial(self._of_slices, arguments), *access)

    @property
    def _models_argument(self) -> str:
        takes = inspect.signature(self.measure.body).parameters
        return "prediction" if "prediction" in takes else "scores_by_model"

    def _of_counts(self, arguments: Arguments, source: Source) -> Frame:
        return self._scan(arguments, *self._query(arguments, source))

    def _of_slices(self, arguments: Arguments, source: Source) -> pl.DataFrame:
        query, unit = self._query(arguments, source)
        assert self.by is not None
        query, lattice = sliced(query, self.by)
        result = self._scan(arguments, query, unit).lazy().collect()
        return result.with_columns(lattice.conditions(result[SLICE]))

    def _query(self, arguments: Arguments, source: Source) -> tuple[Query, str | None]:
        """The measure's query by its groups, the model, the run and the unit; and the unit's name.

        Its reading keeps its `models` only if they are paired by row. They are then read side by
        side, and not one below the other.
        """
        question, unit = self.question, None
        table = Table(source, [arguments.get("truth"), self.unit])
        groups = table.expand("group_by", arguments.get("group_by"))
        has_columns = len(table.expand("prediction", arguments.get("prediction"))) > 1
        has_columns |= arguments.get("scores_by_model") is not None
        is_wide = has_columns and question.model == MODEL
        if self.unit is not None:
            (unit,) = table.expand("unit", table.one("unit", self.unit))
        self._require_roles(list(groups), unit)
        if question.model is not None and not is_wide:
            if question.paired and unit is None and question.run is None:
                raise InputError(
                    "compare needs unit=: the column, such as a protein id, that pairs the models' "
                    f"rows. Or give {self._models_argument}= a column for each model. If the rows "
                    "are independent samples, pass paired=False."
                )
            groups.setdefault(question.model, question.model)
        if question.run is not None:
            groups[question.run] = question.run
        if self.unit is not None:
            # A group lends its type to the result's column of that name.
            is_taken = unit in (*self.measure.keys, "metric", "n", "method")
            groups[unit := f"{unit} (unit)" if is_taken else str(unit)] = self.unit
        named = [
            given if isinstance(given, str) and given == name else expression(given).alias(name)
            for name, given in groups.items()
        ]
        query = self.measure.query({**arguments, "data": source, "group_by": named})
        reading = query.reading
        if not (is_wide and question.paired and unit is None and reading.unstacked):
            return replace(query, reading=replace(reading, models={})), unit
        job = query.grouped_by(tuple(name for name in reading.job.groups if name != MODEL))
        return replace(query, reading=replace(reading, source=reading.unstacked, job=job)), unit

    def _require_roles(self, groups: Sequence[str], unit: str | None) -> None:
        model, run = self.question.model, self.question.run
        if not isinstance(run, str | None):
            raise InputError(f"run= takes the name of a column, not {run!r}.")
        if unit is not None and unit == run:
            raise InputError(f"{unit!r} cannot be both the unit and the run. Drop unit=.")
        for role, name in (("unit", unit), ("run", run)):
            if name is not None and name in (*groups, model):
                raise InputError(
                    f"{name!r} cannot be both the {role} and a group: each group would have one."
                )

    def _scan(self, arguments: Arguments, query: Query, unit: str | None) -> Frame:
        source, model = query.reading.source, self.question.model
        store = MEMORY if arguments.get("executor") else DiskStore()
        is_stored = model in query.reading.job.groups
        model_type = source.schema([model]).get(model) if model and is_stored else None

        def derive(counts: Counts) -> pl.DataFrame:
            separators = arguments.get("separators")
            table = ScannedTable(counts, query, unit, self.frequencies, separators, store)
            found = CountedResult(
                self.measure, arguments, query, table, self.resampler, self.same_classes
            )
            # Counting loses the order of an Enum, which is that of the pairs.
            groups = table.groups
            if isinstance(model_type, pl.Enum):
                groups = [key.cast(model_type) if key.name == model else key for key in groups]
            keys, metrics = found.layout.keys.get_columns(), [m.name for m in found.metrics]
            return self.question.answer(Estimator(groups, keys, metrics, found.estimate))

        job, data = scan_job(query.reading, store), arguments["data"]
        is_in_memory = isinstance(data, pl.DataFrame) and isinstance(self.unit, str)
        ids = data.get_column(unit, default=None) if is_in_memory else None
        if not job.scores or ids is None or ids.has_nulls() or ids.dtype not in ID_TYPES:
            return source.derive(job, derive)
        # Merging batches by a million ids takes longer than all the rest. In memory, whole numbers
        # can go beside the scores instead.
        job = replace(job, groups=job.groups[:-1], scores=(*job.scores, ids.name))
        return source.derive(job, lambda counts: derive(with_unit_key(counts, len(job.groups))))

    def _of_study(self, arguments: Arguments) -> Frame:
        measure, question = self.measure, self.question
        are_frequencies(None, self.frequencies, are_whole=True, are_ones=True)
        if self.by is not None:
            raise InputError(
                f"{measure.name} has no slices. Add the column to its truth, and name it in "
                "group_by=."
            )
        groups = group_columns(arguments["group_by"])
        self._require_roles(groups, None)
        added = [name for name in (question.model, question.run) if name and name not in groups]

        def finish(study: Study) -> pl.DataFrame:
            # One at a time, so that what a sample holds in memory can go.
            found = [self.resampler.estimate(sample, measure.metrics) for sample in study.samples]
            metrics = [metric.name for metric in found[0].metrics] if found else []
            return question.answer(
                Estimator(study.groups, study.keys, metrics, lambda of: [[found[g]] for g in of])
            )

        assert measure.study is not None
        return measure.study(arguments, (*groups, *added), self.unit, finish)


def _analysis(
    question: Question,
    same_classes: bool,
    of: Scorer,
    unit: Column | None,
    by: Columns | None,
    frequencies: bool | None,
    resamples: int,
    seed: int | None,
) -> Analysis:
    name = str(getattr(of, "__name__", of))
    declared = catalog.DECLARED.get(name) if callable(of) else None
    if declared is None or declared.function is not of or not declared.metrics:
        names = ", ".join(f"lm.{each.name}" for each in catalog.measures() if each.metrics)
        raise InputError(f"of= must be one of {names}, not {name!r}.")
    require_size("resamples", resamples, MOST_RESAMPLES)
    resampler = Resampler(resamples, Seeds(seed))
    return Analysis(declared, question, same_classes, unit, by, frequencies, resampler)
