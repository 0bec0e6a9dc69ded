"""How often weak_slices finds a planted slice, and how often it lists one where there is none.

python benchmarks/false_alarms.py [TABLES [rows|units|margins ...]]
"""

import sys
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import stats

import loc_metrics as lm
from generators import PLANTED, sliced_table

BY = list("abcdefgh")
SEARCHES = {
    "accuracy": {},
    "accuracy against a baseline": {"baseline": "old"},
    "precision against a baseline": {"baseline": "old", "metric": "precision", "label": 1},
}


def independent_rows(tables):
    wanted = [" AND ".join(f"{name} = {value}" for name, value in PLANTED.items())]
    print("| Search | Columns | Lists the planted slice alone | Lists anything without one |")
    for name, options in SEARCHES.items():
        for is_correlated in (False, True):
            found = alarms = 0
            for seed in range(tables):
                weak, sound = (
                    lm.weak_slices(
                        sliced_table(200_000, seed, rate, is_correlated), by=BY, **options
                    )
                    for rate in (0.6, 0.1)
                )
                found += weak["slice"].to_list() == wanted
                alarms += sound.height > 0
            kind = "correlated" if is_correlated else "independent"
            print(f"| {name} | {kind} | {found / tables:.1%} | {alarms / tables:.1%} |", flush=True)


SIZES = {"a": 2, "b": 3, "c": 4, "d": 5, "e": 6}
SLICES = 20 + 155 + 580


@dataclass(frozen=True)
class Visits:
    """Synthetic rows in units, whose error rates are beta distributed around `rate`.

    The columns are the units' own unless `by_row`. Where b = 1 and d = 2, or just where b = 1 if
    there are under 100 units, `effect` is added to the rate. `broken` units err on 90% of rows.
    """

    units: int = 1000
    rows: int = 20
    correlation: float = 0.05
    effect: float = 0.12
    rate: float = 0.1
    size_spread: float = 0
    broken: float = 0
    by_row: bool = False
    has_baseline: bool = False

    @property
    def planted(self):
        return {"b": 1, "d": 2} if self.units >= 100 else {"b": 1}

    def table(self, seed, effect):
        random = np.random.default_rng(seed)
        sizes = np.ceil(self.rows * random.lognormal(0, self.size_spread, self.units))
        unit = np.repeat(np.arange(self.units), sizes.astype(int))
        owner = np.arange(len(unit)) if self.by_row else unit
        by = {name: random.integers(0, size, owner[-1] + 1)[owner] for name, size in SIZES.items()}
        inside = np.all([by[name] == value for name, value in self.planted.items()], axis=0)
        truth = random.integers(0, 2, len(unit))

        def predictions(added):
            scale = 1 / max(self.correlation, 1e-9) - 1
            rates = random.beta(self.rate * scale, (1 - self.rate) * scale, self.units)
            rates[random.random(self.units) < self.broken] = 0.9
            return truth ^ (random.random(len(unit)) < rates[unit] + added)

        calls = {"prediction": predictions(effect * inside), "old": predictions(0)}
        return pl.DataFrame({**by, "unit": unit, "inside": inside, "truth": truth, **calls})

    def is_found_by_t_test(self, table):
        """A t test of the planted slice with cluster-robust errors, at Bonferroni's level."""
        wrong, old = (
            (pl.col(name) != pl.col("truth")).cast(float) for name in ("prediction", "old")
        )
        value = wrong - old if self.has_baseline else wrong
        sign = pl.when("inside").then(1).otherwise(0 if self.has_baseline else -1)
        mean, n = value.mean().over("inside"), pl.len().over("inside")
        terms = table.select(
            "unit", "inside", gap=sign * value / n, error=sign * (value - mean) / n
        )
        error = np.linalg.norm(terms.group_by("unit").agg(pl.sum("error"))["error"])
        freedom = terms.filter("inside")["unit"].n_unique() - 1
        return stats.t.sf(terms["gap"].sum() / error, freedom) < 0.05 / SLICES


VISITS = {
    "1,000 × 20, correlation 0.05": Visits(),
    "1,000 × 20, correlation 0.1": Visits(correlation=0.1),
    "1,000 × 20, correlation 0": Visits(correlation=0, effect=0.06),
    "5,000 × 3, correlation 0.5": Visits(5000, 3, 0.5, 0.1),
    "1,000 of unequal sizes, correlation 0.1": Visits(
        rows=12, correlation=0.1, size_spread=1, effect=0.25
    ),
    "1,000 × 20, 2% of them broken": Visits(correlation=0.01, broken=0.02, effect=0.15),
    "1,000 × 20, errors at 1%": Visits(rate=0.01, effect=0.06),
    "1,000 × 20, errors at 50%": Visits(rate=0.5, correlation=0.2, effect=0.2),
    "300 × 20, correlation 0.95": Visits(300, correlation=0.95, rate=0.4, effect=0.6),
    "20 × 1,000, correlation 0.01": Visits(20, 1000, 0.01, 0.25),
    "200 × 100, correlation 0.05": Visits(200, 100, effect=0.3),
    "60 × 300, correlation 0.02": Visits(60, 300, 0.02, 0.1),
    "1,000 × 20, columns of the rows": Visits(correlation=0.1, by_row=True, effect=0.06),
    "12 × 1,500, columns of the rows": Visits(12, 1500, by_row=True, effect=0.05),
    "1,000 × 20, against a baseline": Visits(has_baseline=True, effect=0.15),
    "60 × 300, against a baseline": Visits(60, 300, 0.02, 0.12, has_baseline=True),
    "A random setting for each table": None,
}


def random_visits(seed):
    """From 10 to 5,000 units, with 15,000 rows or more in all."""
    random = np.random.default_rng([1, seed])
    units, correlation, rate = np.exp(
        random.uniform(*np.log([[10, 0.005, 0.02], [5000, 0.6, 0.5]]))
    )
    effect, size_spread = random.uniform(0.03, 0.3), random.choice([0, 0.5, 1])
    broken, by_row, has_baseline = random.random(3) < [0.2, 0.4, 0.4]
    sizes = int(units), int(15_000 / units)
    return Visits(
        *sizes, correlation, effect, rate, size_spread, 0.02 * broken, by_row, has_baseline
    )


def rows_in_units(tables):
    print("| Units × rows | Alarms without `unit=` | With it | Finds the slice | A t test would |")
    for name, setting in VISITS.items():
        results = []
        for seed in range(tables):
            visits = setting or random_visits(seed)
            options = {"by": list(SIZES), "baseline": "old" if visits.has_baseline else None}
            sound, weak = visits.table(seed, 0), visits.table(seed, visits.effect)
            alarms = [lm.weak_slices(sound, unit=unit, **options).height for unit in (None, "unit")]
            listed = lm.weak_slices(weak, unit="unit", **options)["slice"]
            is_found = any(
                all(f"{k} = {v}" in text for k, v in visits.planted.items()) for text in listed
            )
            results.append([*map(bool, alarms), is_found, visits.is_found_by_t_test(weak)])
        print(f"| {name} |", *(f"{rate:.1%} |" for rate in np.mean(results, axis=0)), flush=True)


def margins(tables):
    """At the margin itself, nothing should be listed. Against a baseline, all slices are at it."""
    print("| Search | Errors | Margin | Alarms at the margin | Finds 8 points more |")
    for name, options in SEARCHES.items():
        for rate, margin in ((0.01, 0.02), (0.1, 0.05), (0.3, 0.2)):
            results = []
            for seed in range(tables):
                random, rows = np.random.default_rng(seed), 30_000
                by = {column: random.integers(0, size, rows) for column, size in SIZES.items()}
                truth, draws = random.integers(0, 2, rows), random.random((2, rows))
                at_margin = rate + margin * ((by["b"] == 1) | ("baseline" in options))
                beyond = at_margin + 0.08 * ((by["b"] == 1) & (by["c"] == 2))
                table = pl.DataFrame({**by, "truth": truth, "old": truth ^ (draws[0] < rate)})
                found = (
                    lm.weak_slices(
                        table.with_columns(prediction=truth ^ (draws[1] < rates)),
                        by=list(SIZES),
                        min_difference=margin,
                        **options,
                    )
                    for rates in (at_margin, beyond)
                )
                results.append([result.height > 0 for result in found])
            alarms, power = np.mean(results, axis=0)
            print(f"| {name} | {rate:.0%} | {margin} | {alarms:.1%} | {power:.1%} |", flush=True)


if __name__ == "__main__":
    parts = {"rows": independent_rows, "units": rows_in_units, "margins": margins}
    for part in sys.argv[2:] or parts:
        parts[part](int(sys.argv[1]) if sys.argv[1:] else 200)
