"""The closed forms, the simulators and the bootstrap."""

from functools import partial

import numpy as np
import polars as pl

import loc_metrics as lm
import loops
from generators import Cafa, Table, cached
from harness import Peer, Workload, loop_peer, query, through
from label_workloads import size


def saved(name, make):
    return str(cached(f"{name}.parquet", lambda path: make().write_parquet(path)))


def rates(rows):
    random = np.random.default_rng(0)
    return saved(
        f"rates-{rows}", lambda: pl.DataFrame(random.random((rows, 2)), ["precision", "recall"])
    )


def closed_form(rows):
    return query(
        f"""SELECT * EXCLUDE (f1), delta_f1 / f1 AS relative_delta_f1, delta_f1 IS NOT NULL AS feasible FROM (
            SELECT *, 0.5::DOUBLE AS rho, 2 * precision * recall / (precision + recall) AS f1,
            if(precision <= 1 / 1.5, f1 * 0.5 * (2 * recall - f1) / (2 * recall + f1 * 0.5), NULL) AS delta_f1 FROM '{rates(rows)}')"""
    )


def cells(measure, shape, rows):
    """A grid, or synthetic counts of that many proteins, skewed as a benchmark's are."""

    def make():
        random, steps = np.random.default_rng(0), round(rows**0.5)
        if shape == "grid":
            return lm.f1_grid(steps=steps) if measure == "f1" else lm.s2_grid(20, steps)
        known, fp = np.ceil(random.lognormal(3.3, 0.8, (2, rows))).astype(int)
        tp = random.binomial(known, random.beta(2, 2, rows))
        counts = np.stack([tp, fp, known - tp], axis=1)
        if measure == "f1":
            return pl.DataFrame(counts, ["tp", "fp", "fn"])
        found, false, missed = random.gamma(counts / 2).T
        return pl.DataFrame(
            {
                "known_information": found + missed,
                "remaining_uncertainty": missed,
                "misinformation": false,
            }
        )

    return saved(f"counts-{measure}-{shape}-{rows}", make)


def sizes(measure, seed):
    """Synthetic sizes of change for 5,000 proteins, a quarter of which stay as they are."""
    random = np.random.default_rng(seed)
    terms = np.ceil(random.lognormal(2.5, 1, 5000)).astype(int) * (random.random(5000) < 0.75)
    return (terms if measure == "f1" else random.gamma(terms / 2)).tolist()


def paired(rows):
    return saved(
        f"paired-{rows}",
        lambda: lm.example(rows).drop_nulls("truth").filter(pl.col("model") != "baseline"),
    )


def ranked(rows):
    random, proteins = np.random.default_rng(0), rows // 3
    counts = pl.DataFrame(
        random.integers([1, 20, 1], [30, 60, 30], (3 * proteins, 3)), ["tp", "fp", "fn"]
    )
    keys = {"model": np.repeat(range(3), proteins), "protein": np.tile(range(proteins), 3)}
    return saved(f"ranked-{rows}", lambda: pl.DataFrame(keys).hstack(counts))


def within_sampling_error(ours, theirs):
    name, is_common = theirs.columns[0], ours["valid_share"] > 0.05
    error = ours["std"] * (2 / (ours["valid_share"] * loops.TRIALS)).sqrt() + 1e-9
    assert ((ours[name] - theirs[name]).abs() / error).filter(is_common).max() < 6
    assert (ours["valid_share"] - theirs["valid_share"].fill_null(0)).abs().max() < 0.04
    for other in ("std", "lower", "upper"):
        gap = (ours[other] - theirs[other]).abs() / (ours["std"] + 1e-9)
        assert gap.filter(is_common).mean() < 0.1


def same_interval(metric, ours, theirs):
    ours = ours if metric is None else ours.filter(metric=metric)
    width = theirs["upper"] - theirs["lower"]
    assert ours.height == theirs.height
    assert all(((ours[end] - theirs[end]).abs() < 0.15 * width).all() for end in ("lower", "upper"))


def fmax(is_resampled):
    predictions, truth, ontology, information = (
        pl.read_parquet(Cafa(5000).table(n))
        for n in ("predictions", "truth", "ontology", "information")
    )
    if is_resampled:
        return lambda: (
            lm.bootstrap(
                predictions, truth, ontology, information=information, of=lm.cafa_summary, seed=1
            )
            .filter(metric="fmax")
            .rename({"estimate": "fmax"})
        )
    return lambda: lm.cafa_summary(predictions, truth, ontology, information=information)


def beside_loop(title, name, path, options, peer, check, floor=0):
    """`path` makes the input, and `peer` is the title, the name and the arguments of a loop."""
    return Workload(
        f"{title}, frame",
        lambda: through("frame", name, path(), seed=1, **options),
        loop_peer("frame", title, path, *peer),
        check,
        floor,
    )


def closed_forms(rows=5_000_000):
    for interface in ("path", "sql"):
        yield Workload(
            f"expected_change, {size(rows)}, {interface}",
            lambda i=interface: through(i, "expected_change", rates(rows), rho=0.5),
            Peer("DuckDB query", rows, partial(closed_form, rows)),
        )


def simulations():
    for measure, shape, rows, options, floor in (
        ("f1", "grid", 2500, {"new": 50}, 50),
        ("s2", "grid", 2500, {"new": 10}, 3),
        ("f1", "own counts", 5000, {"new": sizes("f1", 1)}, 4),
        (
            "f1",
            "own counts with removals",
            5000,
            {"new": sizes("f1", 1), "removed": sizes("f1", 2)},
            4,
        ),
        ("s2", "own counts", 5000, {"new": sizes("s2", 1)}, 2.5),
    ):
        yield beside_loop(
            f"simulate_{measure}, {size(rows)}, {shape}",
            f"simulate_{measure}",
            partial(cells, measure, shape, rows),
            options,
            ("NumPy loop", f"simulate_{measure}", *options.values()),
            within_sampling_error,
            floor,
        )
    yield beside_loop(
        f"simulate_ranking, {size(15_000)}",
        "simulate_ranking",
        partial(ranked, 15_000),
        {"new": 10},
        ("NumPy loop", "simulate_ranking", 10),
        partial(same_interval, None),
    )


def resamplings():
    table = Table(200_000, 2, 1, labels="integer", scores="float32", class_scores=1)
    for of, metric, options, floor in (
        ("summary", "accuracy", {}, 50),
        ("auc", "roc_auc", {"truth": "truth", "scores": table.score_columns}, 1),
    ):
        yield beside_loop(
            f"bootstrap of {of}, {size(200_000)}",
            "bootstrap",
            lambda: table.path,
            {"of": of, **options},
            ("rapidstats", "rapid_bootstrap", of),
            partial(same_interval, metric),
            floor,
        )
    for of, metric, shape in (
        ("per_class", "f1", {}),
        ("multilabel_summary", "macro_f1", {"labels": "sets"}),
        ("precision_at_coverage", "micro_precision", {"scores": "float32"}),
    ):
        yield beside_loop(
            f"bootstrap of {of}, {size(50_000)}",
            "bootstrap",
            lambda t=Table(50_000, groups=1, **shape): t.path,  # noqa: B008
            {"of": of},
            ("Loop over samples", "sampled_bootstrap", of, metric),
            partial(same_interval, metric),
        )
    yield Workload(
        "bootstrap of cafa_summary, 1.5M, frame",
        partial(fmax, True),
        Peer("one evaluation", None, partial(fmax, False)),
        floor=1 / 3,
    )
    yield beside_loop(
        f"compare, {size(600_000)}",
        "compare",
        partial(paired, 600_000),
        {"unit": "protein"},
        ("NumPy loop", "compare"),
        partial(same_interval, "macro_f1"),
    )


def workloads():
    return [*closed_forms(), *simulations(), *resamplings()]
