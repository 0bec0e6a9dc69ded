"""Polars expressions and SQL aggregates."""

from functools import partial
from inspect import signature
from itertools import product

import numpy as np
import polars as pl

import loc_metrics as lm
import loops
from generators import Table, cached
from harness import Peer, Workload, connect, query, same_columns
from loc_metrics.interfaces.expressions import LabelMetric

MAIN, LONG = Table(10_000_000), Table(200_000_000)
TRUTH, LABEL = lm.col("truth"), "Nucleus"
IS_TRUE, IS_CALLED = pl.col("truth") == LABEL, pl.col("prediction") == LABEL
# Each of ours, beside the same by hand, with no check of the labels.
PAIRS = {
    "f1 of one label": (
        lambda: TRUTH.f1(label=LABEL),
        (2 * (IS_TRUE & IS_CALLED).sum() / (IS_TRUE.sum() + IS_CALLED.sum())).alias("f1"),
    ),
    "accuracy": (TRUTH.accuracy, pl.col("truth").eq(pl.col("prediction")).mean().alias("accuracy")),
}


def scanned(table, metric):
    return pl.scan_parquet(table.path).group_by("g0").agg(metric).sort("g0").collect


def rolling(metric):
    rows = pl.read_parquet(MAIN.path, n_rows=1_000_000).with_row_index()
    return lambda: rows.rolling("index", period="1000i").agg(metric).fill_nan(None)


def aggregate(arguments):
    lm.install(connection := connect())
    text = f"SELECT g0, loc_f1_agg({arguments}) AS f1 FROM '{MAIN.path}' GROUP BY g0 ORDER BY g0"
    return lambda: connection.sql(text).pl()


def bare_group_by():
    return query(f"SELECT g0, truth, prediction, count(*) AS n FROM '{MAIN.path}' GROUP BY ALL")


def agrees_with_cells(labels, ours, cells):
    expected = lm.summary(cells, group_by="g0", weight="n", labels=labels)
    same_columns(ours, expected.select("g0", f1="macro_f1"))


# Beside polarbearings, which has binary metrics only. Under our name are theirs and the floors.
SCORED, Y, IS_FLAGGED = 10_000_000, lm.col("y"), pl.col("p") >= 0.2
RIVALS = {
    "roc_auc": ("roc_auc", {"frame": 1.5, "scan": 1.5}),
    "average_precision": ("average_precision", {}),
    "log_loss": ("log_loss", {"scan": 2}),
    "brier": ("brier_score", {"scan": 2}),
    "f1": ("f1_score", {"frame": 1.5, "scan": 2.5}),
    "precision": ("precision", {}),
    "recall": ("recall", {}),
    "specificity": ("specificity", {}),
    "accuracy": ("accuracy", {}),
    "mcc": ("matthews_corrcoef", {}),
    "jaccard": ("jaccard_score", {}),
    "counts": ("confusion_matrix", {}),
}
GROUPS = {"g": "40 groups", "user": "200,000 groups"}
AUC_BY_WINDOW = """SELECT g, 1 - sum(hits * (fp - misses / 2)) / sum(hits) / sum(misses) AS roc_auc FROM (
    SELECT *, sum(misses) OVER (PARTITION BY g ORDER BY p DESC ROWS UNBOUNDED PRECEDING) AS fp
    FROM (SELECT g, p, sum(y)::DOUBLE AS hits, sum(1 - y)::DOUBLE AS misses FROM '{}' GROUP BY ALL)
) GROUP BY g ORDER BY g"""


def scored_rows():
    """A 0/1 truth with 5% positives, and its probability."""

    def write(path):
        random = np.random.default_rng(0)
        y = (random.random(SCORED) < 0.05).astype(int)
        names = pl.Series([f"segment {i}" for i in range(40)])
        columns = {
            "y": y,
            "p": 1 / (1 + np.exp(3 - 1.5 * y - random.normal(size=SCORED))),
            "g": names.gather(random.integers(0, 40, SCORED)),
            "user": random.integers(0, 200_000, SCORED),
        }
        pl.DataFrame(columns).write_parquet(path)

    return cached(f"scored-{SCORED}.parquet", write)


def by_group(source, group, metric):
    rows = (pl.read_parquet if source == "frame" else pl.scan_parquet)(scored_rows())
    metric = metric().alias("value")
    return lambda: rows.group_by(group).agg(metric).sort(group).lazy().collect()


def our_metric(name):
    metric = getattr(Y, name)
    return metric(IS_FLAGGED, label=1) if isinstance(metric, LabelMetric) else metric("p")


def their_metric(name):
    import polarbearings

    metric = getattr(polarbearings, name)
    return metric(
        "y", "p", **{"threshold": 0.2} if "threshold" in signature(metric).parameters else {}
    )


def same_where_defined(ours, theirs):
    """polarbearings has its own rules for small groups in which a metric is undefined."""
    if ours["value"].dtype == pl.Struct:
        return same_columns(ours.unnest("value"), theirs.unnest("value"))
    is_defined = ours["value"].is_not_null() & theirs["value"].is_not_null()
    assert is_defined.mean() > 0.5
    return same_columns(ours.filter(is_defined), theirs.filter(is_defined))


def in_sql(text):
    lm.install(connection := connect())
    text = text.format(scored_rows())
    return lambda: connection.sql(text).pl()


def rival_workloads():
    for (name, (their_name, floors)), source, group in product(
        RIVALS.items(), ("frame", "scan"), GROUPS
    ):
        theirs = partial(by_group, source, group, partial(their_metric, their_name))
        yield Workload(
            f"{name}, 10M in {GROUPS[group]}, expression on a {source}",
            partial(by_group, source, group, partial(our_metric, name)),
            Peer("polarbearings", (name, source, group), theirs),
            same_where_defined,
            floor=floors.get(source, 0) if group == "g" or name == "roc_auc" else 0,
        )
    for title, text in {
        "loc_roc_auc_agg": "SELECT g, loc_roc_auc_agg(y, p) AS roc_auc FROM '{}' GROUP BY g ORDER BY g",
        "loc_auc": "FROM loc_auc('{}', 'y', 'p', group_by := 'g')",
    }.items():
        yield Workload(
            f"{title}, 10M in 40 groups, sql",
            partial(in_sql, text),
            Peer("DuckDB window", "auc", lambda: query(AUC_BY_WINDOW.format(scored_rows()))),
            floor=1.5,
        )


def workloads():
    yield from rival_workloads()
    for title, (ours, theirs) in PAIRS.items():
        for table in (MAIN, LONG):
            yield Workload(
                f"{title}, {table.rows // 10**6}M, expression on a scan",
                lambda table=table, ours=ours: scanned(table, ours()),
                Peer("Polars sums", (title, table), partial(scanned, table, theirs)),
                floor=0.75 * (table == MAIN),
                megabytes=600,
            )
        yield Workload(
            f"{title}, 1M rolling windows, expression",
            lambda ours=ours: rolling(ours()),
            Peer("Polars sums", (title, "rolling"), partial(rolling, theirs)),
            megabytes=600,
        )
    table = Table(50_000_000)
    yield Workload(
        "macro f1, 50M, expression on a scan",
        lambda: scanned(table, TRUTH.f1().alias("macro_f1")),
        Peer(
            "Polars query",
            "scanned summary",
            lambda: loops.summary(pl.scan_parquet(table.path)).collect,
        ),
        megabytes=1500,
    )
    yield Workload(
        "summary, 50M, expression on a scan",
        lambda: scanned(table, TRUTH.summary()),
        Peer("our macro f1", table, lambda: scanned(table, TRUTH.f1().alias("macro_f1"))),
        lambda ours, theirs: same_columns(ours.unnest("summary"), theirs),
        floor=1 / 1.3,
        megabytes=1500,
    )
    for title, labels, arguments in (
        ("macro", None, ""),
        ("one label", [LABEL], f", label := '{LABEL}'"),
    ):
        yield Workload(
            f"loc_f1_agg, {title}, 10M, sql",
            partial(aggregate, "truth, prediction" + arguments),
            Peer("DuckDB query", "bare pairs", bare_group_by),
            partial(agrees_with_cells, labels),
            floor=0.85,
        )
