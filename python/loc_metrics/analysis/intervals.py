"""Intervals for the metrics of any measure, and tests of the differences between models."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Concatenate, TypeAlias

import numpy as np
import polars as pl

from loc_metrics import catalog
from loc_metrics.analysis.contrasts import Estimator, Question
from loc_metrics.analysis.counted import CountedEstimates
from loc_metrics.analysis.estimates import Estimate, Technique
from loc_metrics.analysis.resampling import Resampler
from loc_metrics.analysis.slicing.subtotals import SLICE, sliced
from loc_metrics.analysis.units import ScannedTable, scan_job
from loc_metrics.classification.single_label import summary
from loc_metrics.core.arrays import Array
from loc_metrics.core.seeds import Seeds, tails
from loc_metrics.core.study import Sample, Study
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
    analysis = Analysis(_declared(of), question, unit, by, frequencies, _resampler(resamples, seed))
    return analysis.of(data, *arguments, **options)


def bootstrap_alike(
    data: Data,
    /,
    *arguments: Any,
    of: Scorer = summary,
    unit: Column | None = None,
    run: str | None = None,
    frequencies: bool | None = None,
    resamples: int = 1000,
    level: float = 0.95,
    seed: int | None = None,
    **options: Any,
) -> Frame:
    """As `bootstrap`, with macro averages over the classes of the truth, as `compare` has them."""
    question, resampler = Question(tails(level)[0], run), _resampler(resamples, seed)
    analysis = Analysis(_declared(of), question, unit, None, frequencies, resampler, True)
    return analysis.of(data, *arguments, **options)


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
    resampler = _resampler(resamples, seed)
    analysis = Analysis(_declared(of), question, unit, by, frequencies, resampler, True)
    return analysis.of(data, *arguments, **options)


@dataclass(frozen=True)
class Analysis:
    """A call of `bootstrap` or `compare`, apart from the arguments of its measure."""

    measure: Measure
    question: Question
    unit: Column | None
    by: Columns | None
    frequencies: bool | None
    resampler: Resampler
    same_classes: bool = False

    def of(self, *positional: Any, **options: Any) -> Frame:
        measure = self.measure
        if "prediction" in options and not self._takes("prediction"):
            raise InputError(
                f"{measure.name} takes scores, and no prediction=. Give scores_by_model= a column "
                "for each model."
            )
        arguments = measure.bind(*positional, **options)
        are_frequencies(
            arguments.get("weight") and "n", self.frequencies, are_whole=True, are_ones=True
        )
        if measure.study is not None:
            return self._of_study(arguments)
        if "threshold" in measure.keys and arguments.get("thresholds", ()) is None:
            raise InputError(
                f"Intervals of {measure.name} need thresholds=, the scores to give them at."
            )
        data, access = arguments["data"], map(arguments.get, ("executor", "storage_options"))
        if self.by is None:
            return self._of_counts(open_source(data, *access), arguments)
        # Finding the slices takes a scan of its own.
        return over_scans(
            data, lambda source: self._of_counts(source, arguments).lazy().collect(), *access
        )

    def _of_counts(self, source: Source, arguments: Arguments) -> Frame:
        question = self.question
        groups, unit, is_wide = self._groups(source, arguments)
        query = self.measure.query({**arguments, "data": source, "group_by": groups})
        # Models that are paired by row are read side by side, and not one below the other.
        models = query.reading.models if is_wide and question.paired and unit is None else {}
        if models:
            assert query.reading.unstacked is not None
            job = query.grouped_by(tuple(g for g in query.reading.job.groups if g != MODEL))
            query = Query(
                replace(query.reading, source=query.reading.unstacked, job=job), query.recipe
            )
        lattice = None
        if self.by is not None:
            query, lattice = sliced(query, self.by)
        store = MEMORY if arguments.get("executor") else DiskStore()
        job, scanned = scan_job(query.reading.job, models, store), query.reading.source
        model = question.model
        order = None if model is None or is_wide else scanned.schema([model]).get(model)

        def derive(counts: Counts) -> pl.DataFrame:
            separators = arguments.get("separators")
            table = ScannedTable(
                counts, job, query, list(models), unit, self.frequencies, separators, store
            )
            found = CountedEstimates(
                self.measure, arguments, query, table, self.resampler, self.same_classes
            )
            keys = [
                key.cast(order) if key.name == model and order == pl.Enum else key
                for key in table.groups
            ]
            metrics = [metric.name for metric in found.metrics]
            return question.answer(
                Estimator(keys, found.layout.keys.get_columns(), metrics, found.estimate)
            )

        result = scanned.derive(job, derive)
        if lattice is None:
            return result
        collected = result.lazy().collect()
        return collected.with_columns(lattice.conditions(collected[SLICE]))

    def _groups(
        self, source: Source, arguments: Arguments
    ) -> tuple[list[Column], str | None, bool]:
        """What to count by, the unit's name there, and whether each model has its own columns."""
        model, run = self.question.model, self.question.run
        table = Table(source, [arguments.get("truth"), self.unit])
        groups = table.expand("group_by", arguments.get("group_by"))
        has_columns = len(table.expand("prediction", arguments.get("prediction"))) > 1
        is_wide = model == MODEL and (has_columns or arguments.get("scores_by_model") is not None)
        unit = (
            None
            if self.unit is None
            else next(iter(table.expand("unit", table.one("unit", self.unit))))
        )
        self._require_roles(list(groups), unit)
        if model is not None and not is_wide:
            if self.question.paired and unit is None and run is None:
                columns = "prediction" if self._takes("prediction") else "scores_by_model"
                raise InputError(
                    "compare needs unit=: the column, such as a protein id, that pairs the models' "
                    f"rows. Or give {columns}= a column for each model. If the rows are "
                    "independent samples, pass paired=False."
                )
            groups.setdefault(model, model)
        if run is not None:
            groups[run] = run
        if self.unit is not None:
            # A group lends its type to the result's column of that name.
            unit = (
                f"{unit} (unit)" if unit in (*self.measure.keys, "metric", "n", "method") else unit
            )
            groups[str(unit)] = self.unit
        named = [
            given if isinstance(given, str) and given == name else expression(given).alias(name)
            for name, given in groups.items()
        ]
        return named, unit, is_wide

    def _require_roles(self, groups: Sequence[str], unit: str | None) -> None:
        model, run = self.question.model, self.question.run
        if not isinstance(run, str | None):
            raise InputError(f"run= takes the name of a column, not {run!r}.")
        if unit is not None and unit == run:
            raise InputError(f"{unit!r} cannot be both the unit and the run. Drop unit=.")
        for role, name in (("unit", unit), ("run", run)):
            if name is not None and name in (*groups, model):
                raise InputError(
                    f"{name!r} cannot be both the {role} and a group: each group would have one {role}."
                )

    def _of_study(self, arguments: Arguments) -> Frame:
        measure, question = self.measure, self.question
        if self.by is not None:
            raise InputError(
                f"{measure.name} has no slices. Add the column to its truth, and pass it as group_by=."
            )
        groups = group_columns(arguments["group_by"])
        self._require_roles(groups, None)
        added = [name for name in (question.model, question.run) if name and name not in groups]

        def finish(study: Study) -> pl.DataFrame:
            found = list(map(self._resampled, study.samples))
            metrics = [metric.name for metric in found[0].metrics] if found else []
            return question.answer(
                Estimator(study.groups, study.keys, metrics, lambda of: [[found[g]] for g in of])
            )

        assert measure.study is not None
        return measure.study(arguments, (*groups, *added), self.unit, finish)

    def _resampled(self, sample: Sample) -> Estimate:
        """At once, so that what the sample holds in memory can go."""
        units, ones = len(sample.units), np.ones(len(sample.units))

        def stacked(metrics: dict[str, Array], resamples: int) -> Array:
            return np.stack([v.reshape(resamples, len(sample.rows)) for v in metrics.values()], -1)

        whole = sample.evaluate(ones[None])
        (value,), declared = stacked(whole, 1), map(self.measure.metrics.__getitem__, whole)
        metrics = [replace(m, range=sample.ranges.get(m.name, m.range)) for m in declared]
        effects = []
        if units > 1:
            effects = [
                self.resampler.effects(
                    ones, lambda w: stacked(sample.evaluate(w), len(w)), sample.width
                )
            ]
        support = np.broadcast_to(
            units if sample.support is None else sample.support[:, None], value.shape
        )
        return Estimate(
            Technique.BOOTSTRAP,
            metrics,
            sample.rows,
            value,
            units,
            sample.units,
            lambda: effects,
            support,
            np.ones(value.shape),
        )

    def _takes(self, argument: str) -> bool:
        return argument in inspect.signature(self.measure.body).parameters


def _declared(of: Scorer) -> Measure:
    name = str(getattr(of, "__name__", of))
    declared = catalog.DECLARED.get(name) if callable(of) else None
    if declared is None or declared.function is not of or not declared.metrics:
        names = ", ".join(f"lm.{each.name}" for each in catalog.measures() if each.metrics)
        raise InputError(f"of= must be one of {names}, not {name!r}.")
    return declared


def _resampler(resamples: int, seed: int | None) -> Resampler:
    require_size("resamples", resamples, MOST_RESAMPLES)
    return Resampler(resamples, Seeds(seed))
