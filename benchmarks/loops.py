"""What a user would write in NumPy, Polars or rapidstats, each from a frame to a frame.

Like the queries, they check nothing and skip minor columns.
"""

import numpy as np
import polars as pl

TRIALS, RESAMPLES, ENDS = 10_000, 1000, [0.025, 0.975]
TRUTH, PREDICTION, TP, FP, FN, TN = map(pl.col, ("truth", "prediction", "tp", "fp", "fn", "tn"))
RATES = {
    "recall": TP / (TP + FN),
    "precision": TP / (TP + FP),
    "specificity": TN / (TN + FP),
    "fpr": FP / (TN + FP),
    "f1": 2 * TP / (2 * TP + FP + FN),
    "mcc": (TP * TN - FP * FN) / ((TP + FP) * (TP + FN) * (TN + FP) * (TN + FN)).sqrt(),
}


def classes(rows):
    true = rows.group_by("g0", label=TRUTH).agg(support=pl.len(), tp=(TRUTH == PREDICTION).sum())
    predicted = rows.group_by("g0", label=PREDICTION).agg(called=pl.len())
    both = true.join(predicted, on=["g0", "label"], how="full", coalesce=True)
    support, called = pl.col("support"), pl.col("called")
    return (
        both.with_columns(pl.col("support", "tp", "called").fill_null(0).cast(float))
        .with_columns(fp=called - TP, fn=support - TP)
        .with_columns(tn=support.sum().over("g0") - support - FP)
        .with_columns(**{name: rate.fill_nan(None) for name, rate in RATES.items()})
    )


def summary(rows):
    support, called, averaged = pl.col("support"), pl.col("called"), ("precision", "recall", "f1")
    n, chance = support.sum(), (support * called).sum()
    spreads = (n**2 - (support**2).sum()) * (n**2 - (called**2).sum())
    return (
        classes(rows)
        .group_by("g0")
        .agg(
            (pl.col(averaged) * support).sum().name.prefix("weighted_sum_"),
            pl.col(*averaged, "specificity", "fpr").mean().name.prefix("macro_"),
            accuracy=TP.sum() / n,
            mcc=(TP.sum() * n - chance) / spreads.sqrt(),
            kappa=(TP.sum() * n - chance) / (n**2 - chance),
        )
        .sort("g0")
    )


def align(predictions, truth):
    groups = predictions.select(pl.col("g0").unique())
    return (
        groups.join(truth, how="cross")
        .join(predictions, on=["g0", "id"], how="full", coalesce=True)
        .sort("g0", "id")
    )


def drawn_sizes(random, sizes):
    return random.choice(sizes, TRIALS) if np.ndim(sizes) else sizes


def statistics(measure, changes):
    """The simulators' statistics of each row's valid draws."""
    rows = [
        (c.mean(), c.std(), *np.quantile(c, ENDS), len(c) / TRIALS) if len(c) else (None,) * 5
        for c in changes
    ]
    names = [f"delta_{measure}", "std", "lower", "upper", "valid_share"]
    return pl.DataFrame(rows, dict.fromkeys(names, float), orient="row")


def simulate_f1(table, new, removed=None):
    random, new = np.random.default_rng(2), np.array(new)
    removed = None if removed is None else np.array(removed)

    def changes(tp, fp, fn):
        grown, recall, before = drawn_sizes(random, new), tp / (tp + fn), 2 * tp + fp + fn
        found = random.binomial(grown, recall, TRIALS)
        is_valid = found <= fp
        if removed is not None:
            gone = drawn_sizes(random, removed)
            lost = random.binomial(gone, recall, TRIALS)
            is_valid &= (lost <= tp) & (gone - lost <= fn) & (before + grown > gone)
            grown, found = grown - gone, found - lost
        return (2 * (tp + found) / np.maximum(before + grown, 1))[is_valid] - 2 * tp / before

    return statistics("f1", (changes(*row) for row in table.select("tp", "fp", "fn").rows()))


def simulate_s2(table, new):
    random, new = np.random.default_rng(2), np.array(new)

    def changes(known, ru, mi):
        grown = drawn_sizes(random, new)
        share = random.beta(known - ru, ru, TRIALS) if 0 < ru < known else np.full(TRIALS, ru == 0)
        found = grown * share
        after = np.sqrt((ru + grown - found) ** 2 + (mi - found) ** 2)
        return after[found <= mi] - np.hypot(ru, mi)

    return statistics("s2", (changes(*row) for row in table.rows()))


def simulate_ranking(table, new):
    """It cannot discard, so every fp must be at least `new`."""
    random, after = np.random.default_rng(2), []
    tp, fp, fn = (table[name].to_numpy().reshape(3, -1) for name in ("tp", "fp", "fn"))
    rate, divisor = tp / (tp + fn), (2 * tp + fp + fn + new).sum(1)
    for _ in range(TRIALS):
        after.append(2 * (tp.sum(1) + random.binomial(new, rate).sum(axis=1)) / divisor)
    return pl.DataFrame(np.quantile(after, ENDS, axis=0).T, ["lower", "upper"])


def rapid_bootstrap(rows, of):
    import rapidstats

    bootstrap = rapidstats.Bootstrap(RESAMPLES, method="percentile", seed=1)
    if of == "auc":
        interval = bootstrap.roc_auc(rows["truth"] == 0, rows["s0"])
    else:
        interval = bootstrap.confusion_matrix(rows["truth"] == 0, rows["prediction"] == 0).acc
    return pl.DataFrame([interval], ["lower", "estimate", "upper"], orient="row")


def sampled_bootstrap(rows, of, metric):
    """Our own function on each resample, which is quicker than scikit-learn's."""
    import loc_metrics as lm

    samples = (rows.sample(fraction=1, with_replacement=True, seed=i) for i in range(RESAMPLES))
    values = [getattr(lm, of)(sample)[metric].to_numpy() for sample in samples]
    return pl.DataFrame(np.quantile(values, ENDS, axis=0).T, ["lower", "upper"])


def compare(rows):
    """Accuracy, macro F1 and kappa, of the 15 metrics. The interval is that of macro F1."""
    labels = rows["truth"].unique().to_list()
    size, random = len(labels) + 1, np.random.default_rng(2)
    truth, prediction = (
        column.cast(pl.Enum(labels)).to_physical().cast(int).fill_null(size - 1)
        for column in (TRUTH, PREDICTION)
    )
    ordered = rows.sort("model", "protein").select(truth * size + prediction)
    models = ordered.to_series().to_numpy().reshape(2, -1)

    def metrics(cells):
        matrix = np.bincount(cells, minlength=size * size).reshape(size, size) / len(cells)
        true, called, tp = matrix.sum(1)[:-1], matrix.sum(0)[:-1], matrix.diagonal()[:-1]
        chance = true @ called
        f1 = 2 * tp / np.maximum(true + called, 1e-300)
        return np.array(
            [f1[true + called > 0].mean(), tp.sum(), (tp.sum() - chance) / (1 - chance)]
        )

    draws = (random.integers(0, models.shape[1], models.shape[1]) for _ in range(RESAMPLES))
    gaps = [metrics(models[0][drawn]) - metrics(models[1][drawn]) for drawn in draws]
    return pl.DataFrame(np.quantile(gaps, ENDS, axis=0).T[:1], ["lower", "upper"])
