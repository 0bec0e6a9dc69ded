"""How often 95% intervals hold, how wide they are, and how often tests are wrong or miss a gain.

    python benchmarks/interval_coverage.py [PATTERN] [--tables N] [--each]
    python benchmarks/interval_coverage.py --random 100 --tables 40 --population 300000 --seed 2

A setting's true values are those of a million of its rows. A width is the mean one, over 3.92
standard deviations of the estimates. The exit status is 1 if a figure misses its target by more
than the number of tables explains.
"""

import argparse
import re
import sys

import numpy as np
import polars as pl
from scipy import stats

import loc_metrics as lm
from interval_settings import SETTINGS, random_settings
from loc_metrics import catalog

MOST_ALARMS = 0.07


def true_values(declared, setting, options, population):
    """A row for each key and metric. Of two models, the value is their difference."""
    if setting.true is not None:
        return pl.DataFrame(
            {"metric": [*setting.true], "value": [*map(float, setting.true.values())]}
        )
    table = setting.draw(np.random.default_rng(1), population // (10 if setting.equal else 1))
    models, index = ["model"] * ("model" in table.columns), [*declared.keys, "metric"]
    result = declared.function(table, group_by=models, **options)
    metrics = [name for name in declared.metrics if name in result.columns]
    long = result.unpivot(metrics, index=[*declared.keys, *models], variable_name="metric")
    if models:
        a, b = (long.filter(model=name).drop("model") for name in "ab")
        gap = (pl.col("value") - pl.col("value_right")) * (not setting.equal)
        long = a.join(b, index, maintain_order="left").select(*index, value=gap)
    return long.drop_nulls("value")


def measured(setting, name, count, population=1_000_000, seed=0):
    """For each key and metric: the share held, the width, and the shares that tests find."""
    declared, random = catalog.measure(name), np.random.default_rng(seed)
    options = {key: value for key, value in setting.options.items() if key in declared.bind(None)}
    true = true_values(declared, setting, options, population)
    tables = [setting.draw(random, setting.rows) for _ in range(count)]
    stacked = pl.concat(table.with_columns(table=number) for number, table in enumerate(tables))
    options |= {"unit": setting.unit, "seed": 1, "group_by": "table"}
    options |= {"frequencies": False} if "weight" in options else {}
    options |= {"run": setting.run} if setting.run else {}
    if "model" in stacked.columns:
        found = lm.compare(stacked, of=declared.function, **options).rename(
            {"difference": "estimate"}
        )
    else:
        found = lm.bootstrap(stacked, of=declared.function, **options).with_columns(p_value=None)

    index, (lower, upper, value) = (
        [*declared.keys, "metric"],
        map(pl.col, ("lower", "upper", "value")),
    )
    found = true.join(found.drop_nulls("estimate"), index, maintain_order="left")
    powers = {
        metric: np.mean([test(*table.partition_by("model")) < 0.05 for table in tables])
        for metric, test in setting.references.items()
    }
    return found.group_by(index, maintain_order=True).agg(
        tables=pl.len(),
        held=((lower <= value + 1e-12) & (value - 1e-12 <= upper)).fill_null(False).mean(),
        width=(upper - lower).mean() / (3.92 * pl.col("estimate").std()),
        found=(pl.col("p_value").cast(float) < 0.05).mean(),
        reference=pl.first("metric").replace_strict(powers, default=None, return_dtype=pl.Float64),
    )


def misses(found, setting, chance=0.001):
    """The rows whose shares would be this unlikely, if they met their targets."""
    tables = found["tables"].to_numpy()
    held, differs, reference = (found[name].to_numpy() for name in ("held", "found", "reference"))

    def is_below(share, target):
        return stats.binom.cdf(np.rint(share * tables), tables, target) < chance

    is_missed = is_below(held, setting.least_held)
    if setting.equal:
        return found.filter(is_missed | is_below(1 - differs, 1 - MOST_ALARMS))
    return found.filter(is_missed | is_below(differs, setting.least_power * reference))


def line(found, setting):
    def worst(column, descending, form):
        row = found.sort(column, descending=descending, maintain_order=True).row(0, named=True)
        return f"{row[column]:{form}} `{row['metric']}`"

    found = found.with_columns(pl.when(pl.col("width").is_finite()).then("width").fill_null(0))
    tested = found.drop_nulls("reference")["metric", "found", "reference"].rows()
    return [
        str(found["tables"].max()),
        worst("held", False, ".1%"),
        f"{found['width'].median():.2f}, {worst('width', True, '.2f')}",
        worst("found", True, ".1%") if setting.equal else "",
        ", ".join(f"{ours:.0%} of {theirs:.0%} `{metric}`" for metric, ours, theirs in tested),
    ]


def pooled(found):
    """One setting has too few tables to tell 92% from 95%, but many together have enough."""
    is_tested, width = pl.col("reference").is_not_null(), pl.col("width")
    by_band = found.filter(pl.col("metric") != "coverage").group_by("band", "metric")
    return by_band.agg(
        pl.sum("tables"),
        pl.mean("held"),
        least_held=pl.min("held"),
        width=width.median(),
        most_width=width.max(),
        alarms=pl.col("found").filter("equal").mean(),
        power=pl.col("found").filter(is_tested).mean(),
        reference=pl.mean("reference"),
    ).sort("band", "metric")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--tables", type=int, default=400)
    parser.add_argument("--random", type=int, default=0, help="draw so many settings at random")
    parser.add_argument("--population", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--each", action="store_true", help="print every metric")
    given = parser.parse_args()
    settings = random_settings(given.random, given.seed) if given.random else SETTINGS
    print(
        "| Setting | Function | Tables | Least held | Median and most width | False alarms | Power | Missed |"
    )
    print("|---|---|--:|---|---|---|---|---|")
    is_met, every = True, []
    for number, setting in enumerate(settings):
        for name in setting.functions:
            if not re.search(given.pattern, f"{setting.name} {name}"):
                continue
            tables = max(given.tables // setting.cost, 2)
            found = measured(setting, name, tables, given.population, (given.seed, number))
            missed = misses(found, setting)["metric"].unique(maintain_order=True).to_list()
            cells = [setting.name, f"`{name}`", *line(found, setting), ", ".join(missed)]
            print("|", " | ".join(cells), "|", flush=True)
            is_met &= not missed
            every.append(found.with_columns(band=pl.lit(setting.band), equal=setting.equal))
            if given.each:
                print(found)
    if given.random:
        print(pooled(pl.concat(every)))
    return int(not is_met)


if __name__ == "__main__":
    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=160, float_precision=3):
        sys.exit(main())
