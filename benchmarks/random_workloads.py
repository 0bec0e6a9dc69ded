"""The closed forms, the simulators and the bootstrap."""

from functools import partial

import numpy as np
import polars as pl

import loc_metrics as lm
import loops
from generators import Cafa, Table, cached
from harness import Peer, Workload, connect, loop_peer, query, script, through
from label_workloads import INTERFACES, size

WITHOUT_SQL = ("path", "lazy", "frame", "command")


def saved(name, make):
    return str(cached(f"{name}.parquet", lambda path: make().write_parquet(path)))


def rates(rows):
    random = np.random.default_rng(0)
    return saved(
        f"rates-{rows}", lambda: pl.DataFrame(random.random((rows, 2)), ["precision", "recall"])
    )


def closed_form(interface, rows):
    return (script if interface == "command" else query)(
        f"""SELECT * EXCLUDE (f1), delta_f1 / f1 AS relative_delta_f1, delta_f1 IS NOT NULL AS feasible FROM (
            SELECT *, 0.5::DOUBLE AS rho, 2 * precision * recall / (precision + recall) AS f1,
            if(precision <= 1 / 1.5, f1 * 0.5 * (2 * recall - f1) / (2 * recall + f1 * 0.5), NULL) AS delta_f1 FROM '{rates(rows)}')"""
    )


def outcomes(rows):
    counts = np.random.default_rng(0).integers(1, 1000, (rows, 4))
    return saved(f"outcomes-{rows}", lambda: pl.DataFrame(counts, ["tp", "fp", "fn", "tn"]))


def formula(interface, rows, is_ours):
    if interface == "sql":
        plain = "(tp * tn - fp * fn) / sqrt((tp + fp)::DOUBLE * (tp + fn) * (tn + fp) * (tn + fn))"
        lm.install(connection := connect())
        text = f"SELECT {'loc_mcc(tp, fp, fn, tn)' if is_ours else plain} AS mcc FROM '{outcomes(rows)}'"
        return lambda: connection.sql(text).pl()
    frame = pl.read_parquet(outcomes(rows))
    if is_ours:
        return lambda: frame.select(lm.formulas.mcc(*map(pl.col, frame.columns)))
    return lambda: frame.select(mcc=loops.RATES["mcc"])


def cells(measure, shape, rows):
    """A grid, or as many cells that have nothing in common."""

    def make():
        random, steps = np.random.default_rng(0), round(rows**0.5)
        if shape == "grid":
            return lm.f1_grid(steps=steps) if measure == "f1" else lm.s2_grid(20, steps)
        if measure == "f1":
            return pl.DataFrame(random.integers(10**6, 10**7, (rows, 3)), ["tp", "fp", "fn"])
        return pl.DataFrame(
            random.uniform([10, 1, 1], [20, 9, 20], (rows, 3)),
            ["known_information", "remaining_uncertainty", "misinformation"],
        )

    return saved(f"cells-{measure}-{shape}-{rows}", make)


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
    (name,) = theirs.columns
    error = ours["std"] * (2 / (ours["valid_share"] * loops.TRIALS)).sqrt() + 1e-9
    assert ((ours[name] - theirs[name]).abs() / error).filter(ours["valid_share"] > 0.05).max() < 6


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


def beside_loop(title, name, path, options, peer, check, interfaces=WITHOUT_SQL, floor=1):
    """`path` makes the input, and `peer` is the title, the name and the arguments of a loop."""
    for interface in interfaces:
        yield Workload(
            f"{title}, {interface}",
            lambda i=interface: through(i, name, path(), seed=1, **options),
            loop_peer(interface, title, path, *peer),
            check,
            floor if interface == "frame" else 1,
        )


def closed_forms():
    for rows in (5_000_000, 1000):
        for i in INTERFACES:
            ours = lambda i=i, rows=rows: through(i, "expected_change", rates(rows), rho=0.5)  # noqa: E731
            peer = Peer(
                "DuckDB in a script" if i == "command" else "DuckDB query",
                rows,
                partial(closed_form, i, rows),
            )
            yield Workload(f"expected_change, {size(rows)}, {i}", ours, peer)
        for i, title in {"expression": "Polars expression", "sql": "DuckDB query"}.items():
            peer = Peer(title, ("mcc", rows), partial(formula, i, rows, False))
            yield Workload(f"mcc formula, {size(rows)}, {i}", partial(formula, i, rows, True), peer)


def simulations():
    for measure, shape, rows, new, floor in (
        ("f1", "grid", 2500, 50, 50),
        ("f1", "grid", 1000, 50, 1),
        ("f1", "own counts", 2500, 10**6, 1),
        ("s2", "grid", 2500, 10, 3),
        ("s2", "grid", 1000, 10, 1),
        ("s2", "own counts", 2500, 10, 1),
    ):
        yield from beside_loop(
            f"simulate_{measure}, {size(rows)}, {shape}",
            f"simulate_{measure}",
            partial(cells, measure, shape, rows),
            {"new": new},
            ("NumPy loop", f"simulate_{measure}", new),
            within_sampling_error,
            WITHOUT_SQL if shape == "grid" else ["frame"],
            floor,
        )
    for rows in (15_000, 1000):
        yield from beside_loop(
            f"simulate_ranking, {size(rows)}",
            "simulate_ranking",
            partial(ranked, rows),
            {"new": 10},
            ("NumPy loop", "simulate_ranking", 10),
            partial(same_interval, None),
        )


def resamplings():
    for rows in (200_000, 1000):
        table = Table(rows, 2, 1, labels="integer", scores="float32", class_scores=1)
        for of, metric, options in (
            ("summary", "accuracy", {}),
            ("auc", "roc_auc", {"truth": "truth", "scores": table.score_columns}),
        ):
            yield from beside_loop(
                f"bootstrap of {of}, {size(rows)}",
                "bootstrap",
                lambda t=table: t.path,
                {"of": of, **options},
                ("rapidstats", "rapid_bootstrap", of),
                partial(same_interval, metric),
                floor=50 if of == "summary" and rows > 1000 else 1,
            )
    for rows in (50_000, 1000):
        for of, metric, shape in (
            ("per_class", "f1", {}),
            ("multilabel_per_class", "f1", {"labels": "sets"}),
            ("multilabel_summary", "macro_f1", {"labels": "sets"}),
            ("precision_at_coverage", "micro_precision", {"scores": "float32"}),
        ):
            yield from beside_loop(
                f"bootstrap of {of}, {size(rows)}",
                "bootstrap",
                lambda t=Table(rows, groups=1, **shape): t.path,  # noqa: B008
                {"of": of},
                ("Loop over samples", "sampled_bootstrap", of, metric),
                partial(same_interval, metric),
                ["frame"],
            )
    yield Workload(
        "bootstrap of cafa_summary, 1.5M, frame",
        partial(fmax, True),
        Peer("one evaluation", None, partial(fmax, False)),
        floor=1 / 3,
    )
    for rows in (600_000, 1000):
        yield from beside_loop(
            f"compare, {size(rows)}",
            "compare",
            partial(paired, rows),
            {"unit": "protein"},
            ("NumPy loop", "compare"),
            partial(same_interval, "macro_f1"),
        )


def workloads():
    return [*closed_forms(), *simulations(), *resamplings()]
