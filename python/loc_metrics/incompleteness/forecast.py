"""What missing annotations would do to Fmax and Smin.

The model of `formulas.delta_f1` is applied to each protein at each threshold. Take a protein with
4 true terms, of which 2 are among its 5 predicted ones. At ρ = 0.5 it gains 2 terms, and at its
present recall of a half it had predicted 1 of them. Its precision goes from 2/5 to 3/5, and its
recall stays at 3/6. Then come CAFA's averages over the proteins, and the best threshold anew.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import cycle, product
from typing import Any

import numpy as np
import polars as pl

from loc_metrics import formulas
from loc_metrics.arithmetic import ROUNDING
from loc_metrics.core.arrays import Array
from loc_metrics.core.cells import sum_by
from loc_metrics.core.checks import in_range, read_numbers_argument
from loc_metrics.core.groups import to_series
from loc_metrics.core.ordering import run_starts
from loc_metrics.core.rates import ratio
from loc_metrics.core.series import column
from loc_metrics.core.threads import Cluster, run_tasks
from loc_metrics.errors import InputError
from loc_metrics.incompleteness.expected import read_removals
from loc_metrics.measures.declaration import measure
from loc_metrics.ontology.arguments import (
    ARGUMENTS,
    Ids,
    Mode,
    Normalization,
    Propagation,
    Thresholds,
    read_grid,
)
from loc_metrics.ontology.benchmark import Benchmark
from loc_metrics.ontology.curves import (
    Ranked,
    average_distances,
    average_rates,
    map_models,
    stack_columns,
)
from loc_metrics.ontology.evaluation import Evaluation
from loc_metrics.ontology.graph import Annotations
from loc_metrics.ontology.results import outline_of, over_evaluation
from loc_metrics.ontology.submissions import Submission
from loc_metrics.scores.ranking import changes_of
from loc_metrics.sources import Data, Frame

COLUMNS = (
    *("namespace", "rho", "recall_ratio", "fmax", "smin", "delta_fmax", "delta_smin"),
    *("worst_fmax", "best_fmax", "worst_smin", "best_smin", "tipping_ratio"),
)
MOST_SCENARIOS = 1000
# At this recall ratio, a protein with any true positive finds all that it can.
HUGE_RATIO = 1e100


@dataclass(frozen=True)
class Scenario:
    """How the annotations change. At an endless `recall_ratio`, every protein finds all it can."""

    rho: float = 0
    information_rho: float = 0
    recall_ratio: float = 1
    removed: float = 0
    removed_ratio: float = 1

    def true_positives(self, rho: float, tp: Array, fp: Array, known: Array) -> Array:
        """tp + β − λ, in terms or in information."""
        reach = (
            known if self.recall_ratio == math.inf else np.minimum(known, self.recall_ratio * tp)
        )
        after: Array = tp + np.minimum(fp, rho * reach)
        if self.removed:
            gone = self.removed * known
            lost = self.removed * self.removed_ratio * tp
            after -= lost.clip(gone - (known - tp), np.minimum(gone, tp))
        return after


@dataclass(frozen=True)
class ProteinCounts:
    """One model's counts in one segment, in terms or in information, for each step of each protein.

    `tp` and `fp` are those down to the step, and `known` is the protein's. `point` is the highest
    threshold that the step passes, from 1 to `points`, or 0 for none. `n` and `total` are the
    number of proteins that the model is held to, and all that is known of them.
    """

    firsts: Array
    point: Array
    points: int
    tp: Array
    fp: Array
    known: Array
    n: Array
    total: Array
    normalization: str

    def sums(self, values: Array) -> Array:
        """At each threshold, the sum of the proteins' values at their last step that passes it."""
        changes = sum_by(self.point, changes_of(values, self.firsts), self.points + 1)
        return np.asarray(changes[:0:-1].cumsum()[::-1])

    @cached_property
    def covered(self) -> Array:
        return self.sums(np.ones(len(self.tp)))

    def f1(self, scenario: Scenario) -> Array:
        tp, fp, known = (counts.astype(float) for counts in (self.tp, self.fp, self.known))
        after = scenario.true_positives(scenario.rho, tp, fp, known)
        precision = self.sums(formulas.precision(after, tp + fp - after))
        missed = known * (1 + scenario.rho - scenario.removed) - after
        recall = self.sums(formulas.recall(after, missed))
        rates = average_rates(
            precision, recall, self.covered, self.covered, self.n, self.normalization
        )
        return rates["f1"]

    def fmax(self, scenario: Scenario) -> float:
        return float(np.fmax.reduce(self.f1(scenario), initial=np.nan))

    def smin(self, scenario: Scenario) -> float:
        after = scenario.true_positives(scenario.information_rho, self.tp, self.fp, self.known)
        is_over_covered = self.normalization == "pred"
        known = self.sums(self.known) if is_over_covered else self.total
        known = known * (1 + scenario.information_rho - scenario.removed)
        found, wrong = self.sums(after), self.sums(self.tp + self.fp - after)
        curve = average_distances(found, wrong, known, self.covered if is_over_covered else self.n)
        return float(np.fmin.reduce(curve["s2"], initial=np.nan))

    def tipping_ratio(self, scenario: Scenario, target: float) -> float:
        """The least recall ratio, above the scenario's, at which Fmax reaches the target.

        At each threshold F1 rises with the ratio, and ever more slowly. So the line through two of
        its points reaches the target no later than F1 does, and the secant method never overshoots.
        """

        def gaps(recall_ratio: float) -> Array:
            return target - self.f1(replace(scenario, recall_ratio=recall_ratio))

        if not (gaps(HUGE_RATIO) <= ROUNDING).any():
            return math.nan
        now = scenario.recall_ratio
        before = 0 if now > 0 else -1e-6
        gap, gap_before = gaps(now), gaps(before)
        while not (gap <= ROUNDING).any():
            needed = ratio(gap * (now - before), (gap_before - gap).clip(0))
            before, now = now, now + float(np.fmin.reduce(needed))
            if not before < now:
                return before
            gap_before, gap = gap, gaps(now)
        return now


@measure(keys=["namespace", "rho", "recall_ratio"], chart="cafa_forecast", arguments=ARGUMENTS)
def cafa_forecast(
    predictions: Data,
    truth: Data,
    ontology: Data | None,
    *,
    rho: float | Iterable[float] = (0.1, 0.25, 0.5),
    recall_ratio: float | Iterable[float] = 1,
    information_rho: float | Iterable[float] | None = None,
    removed: float = 0,
    removed_ratio: float = 1,
    information: Data | None = None,
    group_by: str | Sequence[str] = (),
    thresholds: Thresholds = None,
    known: Data | None = None,
    terms: Ids | None = None,
    max_terms: int | None = None,
    propagation: Propagation = "max",
    include_roots: bool = False,
    normalization: Normalization = "cafa",
    proteins: Ids | None = None,
    threshold_step: float | None = None,
    mode: Mode = "full",
    separators: str | None = None,
    positions: Ids | None = None,
    executor: Cluster | None = None,
) -> Frame:
    """Fmax and Smin once each protein has gained annotations, and their worst and best.

    There is a row for each model, namespace, rho and recall ratio. At worst a model had predicted
    none of the new terms, and at best as many as it has false positives for. These are limits of
    the model, not intervals. `tipping_ratio` is the least recall ratio at which a model would reach
    the Fmax of the row's leader, and is null for the leader and if none would do. Smin is null
    without `information`.

    Args:
        rho: The new terms of each protein, as one or more shares of its known ones.
        recall_ratio: One or more ratios of the recall on the new terms to the present recall.
        information_rho: The new information as a share of the known, for Smin: one number, or one
            for each rho. By default it is rho, but new terms tend to be the more specific.
        removed: The share of each protein's terms that is removed, from 0 to 1.
        removed_ratio: The recall on the removed terms over the present recall.

    >>> truth = pl.DataFrame({"protein": "P", "term": list("ABCD")})
    >>> predictions = pl.DataFrame({"protein": "P", "term": list("ABXYZ"), "score": 0.9})
    >>> forecast = cafa_forecast(predictions, truth, None, rho=0.5)
    >>> forecast.select(pl.col("fmax", "worst_fmax", "best_fmax").round(3)).row(0)
    (0.545, 0.364, 0.727)
    """
    arguments = dict(locals())
    grid = read_grid(thresholds, threshold_step, is_searched=True)
    if information_rho is not None and information is None:
        raise InputError("information_rho= is for Smin, which needs information=.")
    scenarios = _scenarios(
        rho, information_rho, recall_ratio, *read_removals(removed, removed_ratio)
    )

    def compute(evaluation: Evaluation, submissions: list[Submission]) -> pl.DataFrame:
        benchmark, is_exact = evaluation.benchmark, grid.thresholds is None
        work = partial(_forecasts, benchmark, is_exact, mode, normalization, scenarios)
        segments = benchmark.scored_segments.repeat(len(scenarios))
        asked = np.resize([(s.rho, s.recall_ratio) for s in scenarios], (len(segments), 2))
        tables, rows = [], list[tuple[ProteinCounts, Scenario]]()
        for scored, (columns, counts) in map_models(work, evaluation, submissions, grid, executor):
            columns |= {"rho": asked[:, 0], "recall_ratio": asked[:, 1]}
            tables.append(evaluation.table(scored.submission, segments, COLUMNS[:-1], columns))
            rows += product(counts, scenarios)
        table = pl.concat(tables)
        # Models compete within the other groups. Without a model, the predictions' groups do.
        rivals = ["model"] if "model" in table.columns else submissions[0].keys.columns
        keys = table.columns[: table.columns.index("fmax")]
        leading = pl.max("fmax").over([column(name) for name in keys if name not in rivals])
        targets = table.select(leading).to_series()

        def tipping(row: int) -> float:
            (counts, scenario), fmax = rows[row], table["fmax"][row]
            is_behind = fmax is not None and fmax < targets[row] - ROUNDING
            return counts.tipping_ratio(scenario, targets[row]) if is_behind else math.nan

        ratios = np.array(list(run_tasks(tipping, range(table.height))))
        return table.with_columns(to_series("tipping_ratio", ratios))

    return over_evaluation(arguments, compute, outline_of(COLUMNS))


def _scenarios(
    rho: float | Iterable[float],
    information_rho: float | Iterable[float] | None,
    recall_ratio: float | Iterable[float],
    *removals: float,
) -> list[Scenario]:
    def in_order(name: str, given: float | Iterable[float]) -> list[float]:
        is_one = isinstance(given, str) or not isinstance(given, Iterable)
        several: list[Any] = [given] if is_one else list(given)  # type: ignore[arg-type]
        in_range(name, read_numbers_argument(name, several))
        return list(map(float, several))

    rhos = in_order("rho", rho)
    weighted = rhos if information_rho is None else in_order("information_rho", information_rho)
    if len(weighted) not in (1, len(rhos)):
        raise InputError(f"information_rho= takes one number, or {len(rhos)} as rho= has.")
    growths = sorted(set(zip(rhos, cycle(weighted))))
    ratios = sorted(set(in_order("recall_ratio", recall_ratio)))
    if len(growths) * len(ratios) > MOST_SCENARIOS:
        raise InputError(f"rho= and recall_ratio= may make at most {MOST_SCENARIOS:,} pairs.")
    return [Scenario(*growth, k, *removals) for growth in growths for k in ratios]


def _forecasts(
    benchmark: Benchmark,
    is_exact: bool,
    mode: str,
    normalization: str,
    scenarios: list[Scenario],
    task: Ranked,
) -> tuple[dict[str, Array], list[ProteinCounts]]:
    """One model's columns, by segment and scenario, and its counts of terms in each segment."""
    predictions, thresholds = task

    def so_far(full: Annotations) -> dict[str, Array]:
        steps = benchmark.steps(full)
        return {"unit": steps.unit, "rank": steps.rank, **{n: steps.so_far(n) for n in steps.gains}}

    def forecast(units: Array, steps: dict[str, Array]) -> tuple[dict[str, Array], ProteinCounts]:
        # The highest threshold of a grid counts even if nothing passes it.
        ranks = np.union1d(steps["rank"], [0] if is_exact else [0, len(thresholds)])
        firsts, point = run_starts(steps["unit"]), _narrow(ranks.searchsorted(steps["rank"]))
        held = units[steps["unit"][firsts]] if mode == "partial" else units

        def counts(tp: Array, fp: Array, by_unit: Array) -> ProteinCounts:
            tp, fp, known = map(_narrow, (tp, fp, by_unit[units[steps["unit"]]]))
            n, total, points = np.array(len(held)), by_unit[held].sum(), len(ranks) - 1
            return ProteinCounts(firsts, point, points, tp, fp, known, n, total, normalization)

        terms = counts(steps["tp"], steps["fp"], benchmark.known)
        if "found" not in steps:
            return columns_of("fmax", terms.fmax) | columns_of("smin", lambda _: math.nan), terms
        weighed = counts(steps["found"], steps["misinformation"], benchmark.known_information)
        return columns_of("fmax", terms.fmax) | columns_of("smin", weighed.smin), terms

    def columns_of(name: str, optimum: Callable[[Scenario], float]) -> dict[str, Array]:
        once = cache(optimum)
        moved = np.array([once(scenario) for scenario in scenarios])
        return {
            name: moved,
            f"delta_{name}": moved - once(Scenario()),
            f"worst_{name}": np.array([once(replace(s, recall_ratio=0)) for s in scenarios]),
            f"best_{name}": np.array([once(replace(s, recall_ratio=math.inf)) for s in scenarios]),
        }

    steps = stack_columns(list(benchmark.map_propagated(predictions, so_far)))
    found = list(run_tasks(lambda part: forecast(part[0], *part[1]), benchmark.by_segment(steps)))
    return stack_columns([columns for columns, _ in found]), [terms for _, terms in found]


def _narrow(values: Array) -> Array:
    """Every model's counts are kept until the leader is known, so they are kept small."""
    is_whole = values.dtype.kind != "f"
    return values.astype(np.min_scalar_type(values.max(initial=0))) if is_whole else values
