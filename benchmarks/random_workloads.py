"""The closed form, the simulators and the bootstrap."""

from functools import partial

import numpy as np
import polars as pl

import loc_metrics as lm
from generators import Cafa, Table, cached
from harness import Peer, Workload, command, query, script, through
from label_workloads import INTERFACES, size

TRIALS = 10_000


def rates(rows):
    table = pl.DataFrame(np.random.default_rng(0).random((rows, 2)), ["precision", "recall"])
    return str(cached(f"rates-{rows}.parquet", table.write_parquet))


def closed_form(interface, rows):
    return (script if interface == "command" else query)(
        f"""SELECT *, 2 * precision * recall / (precision + recall) AS f1,
            if(precision <= 1 / 1.5, f1 * 0.5 * (2 * recall - f1) / (2 * recall + f1 * 0.5), NULL) AS delta_f1 FROM '{rates(rows)}'"""
    )


def cells(measure, shape):
    """A grid, or as many cells that have nothing in common."""
    random = np.random.default_rng(0)
    if shape == "grid":
        return lm.f1_grid() if measure == "f1" else lm.s2_grid(20)
    if measure == "f1":
        return pl.DataFrame(random.integers(10**6, 10**7, (2500, 3)), ["tp", "fp", "fn"])
    return pl.DataFrame(
        random.uniform([10, 1, 1], [20, 9, 20], (2500, 3)),
        ["known_information", "remaining_uncertainty", "misinformation"],
    )


def simulated(measure, shape, new):
    table = cells(measure, shape)
    return lambda: getattr(lm, f"simulate_{measure}")(table, new, seed=1)


def looped(measure, shape, new):
    table, random = cells(measure, shape), np.random.default_rng(2)

    def f1(tp, fp, fn):
        found = random.binomial(new, tp / (tp + fn), TRIALS)
        return 2 * (tp + found[found <= fp]) / (2 * tp + fp + fn + new) - 2 * tp / (
            2 * tp + fp + fn
        )

    def s2(known, ru, mi):
        found = new * (
            random.beta(known - ru, ru, TRIALS) if 0 < ru < known else np.full(TRIALS, ru == 0)
        )
        found = found[found <= mi]
        return np.sqrt((ru + new - found) ** 2 + (mi - found) ** 2) - np.hypot(ru, mi)

    rows = (table.select("tp", "fp", "fn") if measure == "f1" else table).rows()
    draw = f1 if measure == "f1" else s2
    return lambda: pl.DataFrame(
        {f"delta_{measure}": [d.mean() if len(d) else None for d in (draw(*row) for row in rows)]}
    )


def within_sampling_error(ours, theirs):
    (name,) = theirs.columns
    error = ours["std"] * (2 / (ours["valid_share"] * TRIALS)).sqrt() + 1e-9
    assert ((ours[name] - theirs[name]).abs() / error).filter(ours["valid_share"] > 0.05).max() < 6


def resampled(table, of, is_ours):
    frame = pl.read_parquet(table.path)
    if is_ours:
        options = {"truth": "truth", "scores": table.score_columns} if of == "auc" else {}
        return lambda: lm.bootstrap(frame, of=getattr(lm, of), seed=1, **options).filter(
            pl.col("metric").is_in(["accuracy", "roc_auc"])
        )
    import rapidstats

    def run():
        bootstrap = rapidstats.Bootstrap(1000, method="percentile", seed=1)
        if of == "auc":
            interval = bootstrap.roc_auc(frame["truth"] == 0, frame["s0"])
        else:
            interval = bootstrap.confusion_matrix(frame["truth"] == 0, frame["prediction"] == 0).acc
        return pl.DataFrame([interval], ["lower", "estimate", "upper"], orient="row")

    return run


def same_interval(ours, theirs):
    width = theirs["upper"] - theirs["lower"]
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


def compared(rows, is_ours):
    frame = lm.example(rows).drop_nulls("truth").filter(pl.col("model") != "baseline")
    if is_ours:
        return lambda: lm.compare(frame, unit="protein", seed=1).filter(metric="accuracy")

    def run():
        hits = frame.select(
            "model", "protein", hit=pl.col("truth").eq_missing(pl.col("prediction")).cast(pl.Int8)
        ).pivot("model", index="protein")
        gap, random = (hits["ngram"] - hits["transformer"]).to_numpy(), np.random.default_rng(2)
        gaps = [gap[random.integers(0, len(gap), len(gap))].mean() for _ in range(1000)]
        return pl.DataFrame(
            [np.quantile(gaps, [0.025, 0.975]).tolist()], ["lower", "upper"], orient="row"
        )

    return run


def ranked(proteins, is_ours):
    """Every fp is above every size, since the plain loop cannot discard."""
    random, sizes = np.random.default_rng(0), np.arange(20)
    tp, fp, fn = random.integers([1, 20, 1], [30, 60, 30], (3, proteins, 3)).transpose(2, 0, 1)
    columns = {"model": np.repeat(range(3), proteins), "protein": np.tile(range(proteins), 3)}
    table = pl.DataFrame(columns | {"tp": tp.ravel(), "fp": fp.ravel(), "fn": fn.ravel()})
    if is_ours:
        return lambda: lm.simulate_ranking(table, new=sizes, seed=1)

    def run():
        after = []
        for _ in range(TRIALS):
            new = random.choice(sizes, proteins)
            found = random.binomial(new, tp / (tp + fn)).sum(axis=1)
            after.append(2 * (tp.sum(1) + found) / ((2 * tp + fp + fn).sum(1) + new.sum()))
        return pl.DataFrame(np.quantile(after, [0.025, 0.975], axis=0).T, ["lower", "upper"])

    return run


def workloads():
    for rows in (5_000_000, 1000):
        for i in INTERFACES:
            ours = lambda i=i, rows=rows: through(i, "expected_change", rates(rows), rho=0.5)  # noqa: E731
            peer = Peer(
                "DuckDB in a script" if i == "command" else "DuckDB query",
                rows,
                partial(closed_form, i, rows),
            )
            yield Workload(f"expected_change, {size(rows)}, {i}", ours, peer)
    for case, floor in {
        ("f1", "grid", 50): 50,
        ("s2", "grid", 10): 3,
        ("f1", "own counts", 10**6): 1,
        ("s2", "own counts", 10): 1,
    }.items():
        peer = Peer("NumPy loop", case, partial(looped, *case))
        yield Workload(
            f"simulate_{case[0]}, 2,500 cells, {case[1]}, frame",
            partial(simulated, *case),
            peer,
            within_sampling_error,
            floor,
        )
    peer = Peer("NumPy loop", ("f1", "grid", 50), partial(looped, "f1", "grid", 50))
    yield Workload(
        "simulate_f1, 2,500 cells, grid, command",
        partial(command, "simulate", "--new", 50, "--seed", 1),
        peer,
        within_sampling_error,
    )
    for of, rows, floor in (
        ("summary", 200_000, 50),
        ("summary", 1000, 1),
        ("auc", 200_000, 1),
        ("auc", 1000, 1),
    ):
        table = Table(rows, 2, 1, labels="integer", scores="float32", class_scores=1)
        peer = Peer("rapidstats", (of, rows), partial(resampled, table, of, False))
        yield Workload(
            f"bootstrap of {of}, {size(rows)}, frame",
            partial(resampled, table, of, True),
            peer,
            same_interval,
            floor,
        )
    yield Workload(
        "bootstrap of cafa_summary, 1.5M, frame",
        partial(fmax, True),
        Peer("one evaluation", None, partial(fmax, False)),
        floor=1 / 3,
    )
    for rows in (600_000, 1000):
        peer = Peer("NumPy loop", rows, partial(compared, rows, False))
        yield Workload(
            f"compare, {size(rows)}, frame", partial(compared, rows, True), peer, same_interval
        )
    for proteins in (5000, 300):
        peer = Peer("NumPy loop", proteins, partial(ranked, proteins, False))
        yield Workload(
            f"simulate_ranking, {size(3 * proteins)}, frame",
            partial(ranked, proteins, True),
            peer,
            same_interval,
        )
