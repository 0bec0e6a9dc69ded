"""Polars expressions and SQL aggregates."""

from functools import partial

import polars as pl

import loc_metrics as lm
import loops
from generators import Table
from harness import Peer, Workload, connect, query, same_columns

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


def workloads():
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
