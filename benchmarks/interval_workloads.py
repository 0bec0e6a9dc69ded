"""Intervals and paired tests of the areas, and how their time and memory grow with the table."""

from functools import partial

import numpy as np
import polars as pl

import loc_metrics as lm
from generators import cached
from harness import TENTH, Peer, Workload


def two_models(rows):
    def write(path):
        random = np.random.default_rng(0)
        truth = random.integers(0, 2, rows)
        old = truth + random.normal(size=rows)
        new = old + 0.1 * random.normal(size=rows)
        pl.DataFrame({"id": range(rows), "truth": truth, "old": old, "new": new}).write_parquet(
            path
        )

    return pl.read_parquet(cached(f"two-models-{rows}.parquet", write))


def ours(rows, pairing):
    table = two_models(rows)
    if pairing is None:
        return lambda: lm.bootstrap(table, scores="old", of=lm.auc)
    if pairing == "row":
        return lambda: lm.compare(table, scores_by_model=["old", "new"], of=lm.auc, baseline="old")
    long = table.unpivot(["old", "new"], index=["id", "truth"], variable_name="model")
    return lambda: lm.compare(long, scores="value", of=lm.auc, unit="id", baseline="old")


def delong(rows, is_paired):
    import pauc

    truth, old, new = (column.to_numpy() for column in two_models(rows).drop("id"))

    def run():
        if is_paired:
            ends = pauc.compare(pauc.ROC(truth, new), pauc.ROC(truth, old)).conf_int
        else:
            ends = pauc.ci_auc(pauc.ROC(truth, old))
        return pl.DataFrame([tuple(map(float, ends))], ["lower", "upper"], orient="row")

    return run


def same_bounds(ours, theirs):
    lower, upper = theirs.row(0)
    found = ours.filter(metric="roc_auc").select("lower", "upper").row(0)
    tolerance = 0.005 * (upper - lower)
    if "difference" in ours.columns:
        # Our bound that is further from 0 also allows for skew, so it only has to reach as far.
        found = (max(found[0], lower), found[1]) if upper < 0 else (found[0], min(found[1], upper))
    np.testing.assert_allclose(found, (lower, upper), atol=tolerance)


def resampled(name, rows):
    table = two_models(rows).select("truth", p=1 / (1 + (0.5 - pl.col("old")).exp()))
    options = {"scores": {0: 1 - pl.col("p"), 1: "p"}, "of": getattr(lm, name), "seed": 1}
    return lambda: lm.bootstrap(table, **options)


def many_classes(classes):
    random, rows = np.random.default_rng(0), 50 * classes
    truth, guess = random.integers(0, classes, (2, rows))
    prediction = np.where(random.random(rows) < 0.7, truth, guess)
    table = pl.DataFrame({"truth": truth, "prediction": prediction})
    return lambda: lm.bootstrap(table).filter(pl.col("metric").str.ends_with("f1"))


def losses(rows, is_paired):
    def write(path):
        probabilities = (1 / (1 + (0.5 - pl.col("old", "new")).exp())).name.keep()
        two_models(rows).select("truth", probabilities).write_parquet(path)

    path = cached(f"two-probabilities-{rows}.parquet", write)
    if is_paired:
        return lambda: lm.compare(path, scores_by_model=["old", "new"], of=lm.probability_summary)
    return lambda: lm.bootstrap(path, scores="old", of=lm.probability_summary)


def narrower(least, ours, tenth):
    """Ten times the rows make an interval about √10 times narrower, or ∛10 at a best threshold."""
    width = pl.col("upper") - pl.col("lower")
    assert least < (tenth.select(width) / ours.select(width)).to_series().median() < 5


def workloads():
    for pairing, floor in ((None, 4), ("row", 4), ("id", 3)):
        is_paired = pairing is not None
        title = f"compare by {pairing}" if is_paired else "bootstrap"
        yield Workload(
            f"{title} of auc by DeLong's variance, 1M, frame",
            partial(ours, 1_000_000, pairing),
            Peer("pauc", is_paired, partial(delong, 1_000_000, is_paired)),
            same_bounds,
            floor,
        )
    for name in ("auc_summary", "best_threshold", "coverage_summary", "probability_summary"):
        yield Workload(
            f"bootstrap of {name}, tenfold, frame",
            partial(resampled, name, 2_000_000),
            Peer(TENTH, ("interval", name), partial(resampled, name, 200_000)),
            partial(narrower, 1.5 if name == "best_threshold" else 2),
        )
    yield Workload(
        "bootstrap of summary, 3,000 classes, tenfold, frame",
        partial(many_classes, 3000),
        Peer(TENTH, "interval of many classes", partial(many_classes, 300)),
        partial(narrower, 2),
        1 / 15,
    )
    for title, is_paired in (("bootstrap", False), ("compare", True)):
        yield Workload(
            f"{title} of probability_summary, 40M, path",
            partial(losses, 40_000_000, is_paired),
            Peer(TENTH, ("interval of losses", is_paired), partial(losses, 4_000_000, is_paired)),
            partial(narrower, 2),
            1 / 15,
            megabytes=800,
        )
