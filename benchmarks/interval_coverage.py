"""How often 95% intervals hold the true value, on seeded synthetic tables.

    python benchmarks/interval_coverage.py [PATTERN] [--tables N] [--percentile-tables N] [--each]

A setting's true values are those of a million of its rows. The exit status is 1 if a metric is held
in under 92% of the tables, equal models differ in over 7%, or an interval is too wide.
"""

import argparse
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl

import loc_metrics as lm
from loc_metrics import catalog

LEAST_HELD, MOST_ALARMS, MOST_OF_WILSON, MOST_OF_PERCENTILE = 0.92, 0.07, 1.3, 1.15
NGLOC = [210, 20, 345, 13, 49], [0.976, 0.95, 0.995, 0.93, 0.96]
WORSE = [0.96, 0.85, 0.99, 0.8, 0.93]
HARD = [0.5, 0.3, 0.15, 0.05], [0.8, 0.7, 0.5, 0.3]
TWELVE = [0.45, *[0.05] * 11], [0.9, *[0.85] * 11]
THREE = [0.6, 0.3, 0.1]


def calls(random, truth, is_right, classes):
    wrong = (truth + random.integers(1, classes, len(truth))) % classes
    return pl.DataFrame({"truth": truth, "prediction": np.where(is_right, truth, wrong)})


def classes_of(random, shares, rows):
    return random.choice(len(shares), rows, p=np.divide(shares, sum(shares)))


def labels(shares, recalls, random, rows):
    truth = classes_of(random, shares, rows)
    return calls(random, truth, random.random(rows) < np.take(recalls, truth), len(shares))


def surveyed(random, rows):
    return labels(*HARD, random, rows).with_columns(weight=random.integers(800, 3001, rows))


def two_models(shares, recalls, random, rows):
    """About half of the rows are equally hard for both."""
    truth, shared = classes_of(random, shares, rows), random.random(rows)
    luck = [np.where(random.random(rows) < 0.7, shared, random.random(rows)) for _ in recalls]
    return stacked(
        calls(random, truth, own < np.take(recall, truth), len(shares))
        for own, recall in zip(luck, recalls, strict=True)
    )


def stacked(models):
    return pl.concat(
        own.with_columns(model=pl.lit(name), row=pl.int_range(pl.len()))
        for name, own in zip("ab", models, strict=True)
    )


def clustered(models, random, rows):
    """Units of 10 rows, each with an accuracy of its own for each model."""
    truth, unit = classes_of(random, THREE, rows), np.arange(rows) // 10
    each = [
        calls(random, truth, random.random(rows) < random.beta(5, 1, rows // 10)[unit], 3)
        for _ in range(models)
    ]
    each = [own.with_columns(unit=unit) for own in each]
    return stacked(each) if models > 1 else each[0]


def sets(random, rows):
    is_true = random.random((rows, 5)) < [0.4, 0.2, 0.1, 0.05, 0.02]
    is_called = random.random((rows, 5)) < np.where(is_true, 0.9, 0.02)
    names = pl.Series(["|".join(c for i, c in enumerate("abcde") if n >> i & 1) for n in range(32)])
    masks = {"truth": is_true, "prediction": is_called}
    return pl.DataFrame({name: names[own @ 2 ** np.arange(5)] for name, own in masks.items()})


def binormal(gaps, missed, random, rows):
    """One row in 20 is positive. A gap of 2.904 gives an area of 0.98; some may have no gap."""
    truth, shared = np.arange(rows) % 20 == 0, random.normal(size=rows)
    is_found = truth & (random.random(rows) >= missed)
    each = [
        pl.DataFrame({"truth": truth, "p": 0.8 * shared + 0.6 * own + gap * is_found})
        for gap, own in zip(gaps, random.normal(size=(len(gaps), rows)), strict=True)
    ]
    return stacked(each) if len(gaps) > 1 else each[0]


def confident(errors, random, rows):
    """The error rate falls with the score, to a quarter of `errors` over the upper half."""
    score, truth = random.random(rows), classes_of(random, THREE, rows)
    return calls(random, truth, random.random(rows) > errors * (1 - score), 3).with_columns(
        score=score
    )


def softmax(sharpness, random, rows):
    """With a sharpness of 2, the probabilities are calibrated."""
    truth = classes_of(random, THREE, rows)
    odds = THREE * np.exp(sharpness * (random.normal(size=(rows, 3)) + 2 * np.eye(3)[truth]))
    return pl.DataFrame(odds / odds.sum(axis=1, keepdims=True), list("012")).with_columns(
        truth=truth
    )


@dataclass(frozen=True)
class Setting:
    """`equal` models are also tested for false alarms."""

    name: str
    draw: Callable
    rows: int
    functions: tuple = ("summary", "per_class")
    options: dict = field(default_factory=dict)
    unit: str | None = None
    equal: bool = False


AUC = {"functions": ("auc",), "options": {"scores": "p"}}
CLASSES = {"scores": list("012")}
EQUAL = partial(two_models, NGLOC[0], [NGLOC[1]] * 2)
SETTINGS = [
    *(Setting(f"ngLOC, {n:,} rows", partial(labels, *NGLOC), n) for n in (125, 637, 5000)),
    Setting("Four hard classes, 200 rows", partial(labels, *HARD), 200),
    Setting("Twelve classes, 150 rows", partial(labels, *TWELVE), 150),
    Setting(
        "Five labels, 150 rows",
        sets,
        150,
        ("multilabel_summary", "multilabel_per_class"),
        {"separators": "|"},
    ),
    Setting("30 units of 10 rows", partial(clustered, 1), 300, unit="unit"),
    Setting("8 units of 10 rows", partial(clustered, 1), 80, ("summary",), unit="unit"),
    Setting("Survey weights, 50 rows", surveyed, 50, ("summary",), {"weight": "weight"}),
    Setting("Area 0.98, 15 positives", partial(binormal, [2.904], 0), 300, **AUC),
    Setting("Area 0.76, 50 positives", partial(binormal, [1], 0), 1000, **AUC),
    Setting("A tenth missed, 30 positives", partial(binormal, [5], 0.1), 600, **AUC),
    Setting(
        "Precision 0.99, 300 rows",
        partial(confident, 0.04),
        300,
        ("precision_at_coverage", "coverage_summary"),
        {"coverage": 0.5},
    ),
    Setting(
        "Precision 0.9, 300 rows",
        partial(confident, 0.4),
        300,
        ("coverage_at_precision",),
        {"precision": 0.9},
    ),
    Setting(
        "Three scores, 100 rows",
        partial(softmax, 3),
        100,
        ("auc_summary", "probability_summary", "best_threshold"),
        CLASSES,
    ),
    Setting("Calibrated, 300 rows", partial(softmax, 2), 300, ("probability_summary",), CLASSES),
    Setting("Equal models, ngLOC, 125 rows", EQUAL, 125, unit="row", equal=True),
    Setting("Equal models, ngLOC, 637 rows", EQUAL, 637, unit="row", equal=True),
    Setting(
        "Unequal models, ngLOC, 637 rows",
        partial(two_models, NGLOC[0], [NGLOC[1], WORSE]),
        637,
        unit="row",
    ),
    Setting("Equal models, 30 units", partial(clustered, 2), 300, unit="unit", equal=True),
    Setting(
        "Equal areas 0.98, 15 positives",
        partial(binormal, [2.904] * 2, 0),
        300,
        **AUC,
        unit="row",
        equal=True,
    ),
    Setting(
        "Equal areas 0.76, 50 positives",
        partial(binormal, [1, 1], 0),
        1000,
        **AUC,
        unit="row",
        equal=True,
    ),
    Setting(
        "Areas 0.98 and 0.92, 15 positives",
        partial(binormal, [2.904, 2], 0),
        300,
        **AUC,
        unit="row",
    ),
]


def scored(declared, table, options, groups=()):
    """A row for each key and metric. Of two models, the value is their difference."""
    models = ["model"] * ("model" in table.columns)
    result = declared.function(table, group_by=[*groups, *models], **options)
    index = [*groups, *declared.keys, "metric"]
    metrics = [name for name in declared.metrics if name in result.columns]
    long = result.unpivot(metrics, index=[*index[:-1], *models], variable_name="metric")
    if not models:
        return long
    a, b = (long.filter(model=name).drop("model") for name in "ab")
    return a.join(b, index).select(*index, value=pl.col("value") - pl.col("value_right"))


def ours(declared, tables, setting, options):
    analysis = lm.compare if "model" in tables.columns else lm.bootstrap
    settings = {"unit": setting.unit, "seed": 1, "group_by": "table", **options}
    frequencies = {"frequencies": False} if "weight" in options else {}
    return analysis(tables, of=declared.function, **settings, **frequencies)


def percentile(declared, tables, setting, options, resamples=1000):
    """The plain bootstrap: units drawn with replacement, and the quantiles of their values."""
    random, found = np.random.default_rng(2), []
    for (number,), table in tables.group_by("table", maintain_order=True):
        if setting.unit is None:
            table = table.group_by(table.columns, maintain_order=True).len("times")
        units = table[setting.unit].to_numpy() if setting.unit else np.arange(table.height)
        often = np.ones(units.max() + 1) if setting.unit else table["times"].to_numpy()
        times = random.multinomial(often.sum(), often / often.sum(), resamples)[:, units]
        resample, row = times.nonzero()
        drawn = table[row].with_columns(resample=resample, times=times[resample, row])
        weight = pl.col("times") * (pl.col("weight") if "weight" in options else 1)
        values = scored(declared, drawn, {**options, "weight": weight}, ["resample"])
        value = pl.col("value").drop_nulls()
        found.append(
            values.group_by(*declared.keys, "metric").agg(
                table=pl.lit(number, pl.Int64),
                lower=value.quantile(0.025, "linear"),
                upper=value.quantile(0.975, "linear"),
            )
        )
    return pl.concat(found)


def measured(setting, name, count, methods, population=1_000_000):
    """For each key and metric and each method: the share held, and the mean width."""
    declared, random = catalog.measure(name), np.random.default_rng(0)
    takes = declared.bind(None)
    options = {key: value for key, value in setting.options.items() if key in takes}
    true = scored(declared, setting.draw(random, population), options).drop_nulls("value")
    true = true.with_columns(value=0.0) if setting.equal else true
    tables = pl.concat(
        setting.draw(random, setting.rows).with_columns(table=pl.lit(number, pl.Int64))
        for number in range(count)
    )
    index, value = [*declared.keys, "metric"], pl.col("value")
    defined = scored(declared, tables, options, ["table"]).drop_nulls("value").drop("value")
    result = true.select(index)
    for method, most in methods.items():
        own = tables.filter(pl.col("table") < most)
        found = defined.filter(pl.col("table") < most).join(true, index)
        found = found.join(method(declared, own, setting, options), ["table", *index], "left")
        is_held = (pl.col("lower") <= value + 1e-12) & (value - 1e-12 <= pl.col("upper"))
        columns = {
            "held": is_held.fill_null(False).mean(),
            "width": (pl.col("upper") - pl.col("lower")).mean(),
        }
        if setting.equal and "p_value" in found.columns:
            columns["alarms"] = (pl.col("p_value") < 0.05).mean()
        if name == "per_class" and setting.unit is None and method is ours:
            found = found.join(_wilson(own), ["table", *index], "left")
            columns["of_wilson"] = ((pl.col("upper") - pl.col("lower")) / pl.col("wilson")).mean()
        named = {f"{method.__name__}_{key}": own for key, own in columns.items()}
        result = result.join(found.group_by(index).agg(**named), index, maintain_order="left")
    return result


def _wilson(tables):
    tp, fp, fn, tn = map(pl.col, ("tp", "fp", "fn", "tn"))
    rates = {"recall": (tp, fn), "precision": (tp, fp), "specificity": (tn, fp), "fpr": (fp, tn)}
    bounds = {name: lm.formulas.wilson(k, k + rest) for name, (k, rest) in rates.items()}
    widths = {name: own.struct["upper"] - own.struct["lower"] for name, own in bounds.items()}
    table = lm.per_class(tables, group_by="table").select("table", "label", **widths)
    return table.unpivot(index=["table", "label"], variable_name="metric", value_name="wilson")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--tables", type=int, default=1000)
    parser.add_argument("--percentile-tables", type=int, default=400)
    parser.add_argument("--each", action="store_true", help="print every metric")
    given = parser.parse_args()
    methods = {ours: given.tables, percentile: min(given.percentile_tables, given.tables)}
    methods = {method: most for method, most in methods.items() if most}
    print("| Setting | Function | Least held | Percentile | False alarms | Width |")
    print("|---|---|---|---|--:|---|")
    is_met = True
    for setting, name in ((own, name) for own in SETTINGS for name in own.functions):
        if not re.search(given.pattern, f"{setting.name} {name}"):
            continue
        found = measured(setting, name, given.tables, methods)
        line, is_good = _line(found, setting.rows >= 5000 and name == "summary")
        print(f"| {setting.name} | `{name}` | {line} |", flush=True)
        is_met &= is_good
        if given.each:
            with pl.Config(tbl_rows=-1, tbl_cols=-1, float_precision=3):
                print(found)
    return int(not is_met)


def _line(found, is_large):
    def least(method):
        if f"{method}_held" not in found.columns:
            return ""
        row = found.sort(f"{method}_held", maintain_order=True).row(0, named=True)
        return f"{row[f'{method}_held']:.1%} `{row['metric']}`"

    def most(values):
        return 0 if values is None else values.filter(values.is_finite()).max()

    alarms = most(found.get_column("ours_alarms", default=None))
    wilson = most(found.get_column("ours_of_wilson", default=None))
    width, ratio = f"{wilson:.2f} × Wilson" if wilson else "", 0
    if is_large and "percentile_width" in found.columns:
        ratio = most(found["ours_width"] / found["percentile_width"])
        width = f"{ratio:.2f} × percentile"
    shown = f"{alarms:.1%}" if "ours_alarms" in found.columns else ""
    is_good = found["ours_held"].min() >= LEAST_HELD and alarms <= MOST_ALARMS
    is_good &= wilson <= MOST_OF_WILSON and ratio <= MOST_OF_PERCENTILE
    return f"{least('ours')} | {least('percentile')} | {shown} | {width}", is_good


if __name__ == "__main__":
    sys.exit(main())
