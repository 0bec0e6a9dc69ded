"""Intervals and paired tests of the areas, and how the cost of resampling grows with the rows."""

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


def ours(rows, is_paired):
    table = two_models(rows)
    if not is_paired:
        return lambda: lm.bootstrap(table, scores="old", of=lm.auc)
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
    np.testing.assert_allclose(found, (lower, upper), atol=0.005 * (upper - lower))


def resampled(name, rows):
    table = two_models(rows).select("truth", p=1 / (1 + (0.5 - pl.col("old")).exp()))
    options = {"scores": {0: 1 - pl.col("p"), 1: "p"}, "of": getattr(lm, name), "seed": 1}
    return lambda: lm.bootstrap(table, **options)


def narrower(least, ours, tenth):
    """Ten times the rows make an interval about √10 times narrower, or ∛10 at a best threshold."""
    width = pl.col("upper") - pl.col("lower")
    assert least < (tenth.select(width) / ours.select(width)).to_series().median() < 5


def workloads():
    for title, is_paired, floor in (("bootstrap", False, 4), ("compare", True, 3)):
        yield Workload(
            f"{title} of auc by DeLong's variance, 1M, frame",
            partial(ours, 1_000_000, is_paired),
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
