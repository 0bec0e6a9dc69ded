"""Single-label and multi-label metrics."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

import loc_metrics as lm
import loops
import queries
from generators import Table, cached
from harness import Peer, Workload, query, run_program, same_columns, script, through

INTERFACES = ("path", "lazy", "frame", "sql", "command")
MAIN, SHAPED = Table(50_000_000), Table(20_000_000)
LAYOUTS = {
    "long labels": (Table(30_000_000, labels="long"), 2.5),
    "short labels in 3 groups": (Table(30_000_000, groups=3), 2.2),
    "3% nulls": (Table(30_000_000, nulls=0.03), 2.2),
    "0/1 by day": (Table(30_000_000, 2, 365, labels="integer", has_days=True), 1.4),
}
SHAPES = {
    "integer labels": replace(SHAPED, labels="integer"),
    "2 classes": replace(SHAPED, classes=2),
    "10,000 classes": replace(SHAPED, classes=10_000),
    "one group": replace(SHAPED, groups=1),
    "100,000 groups": replace(SHAPED, groups=100_000),
    "3 group columns": replace(SHAPED, groups=6, group_columns=3),
    "weights": replace(SHAPED, is_weighted=True),
    "sorted": replace(SHAPED, is_sorted=True),
    "1,000-row row groups": replace(SHAPED, row_group=1000),
}


def size(rows):
    return f"{rows // 10**6}M" if rows >= 10**6 else f"{rows:,}"


def options_of(table):
    return {"group_by": table.group_by, **({"weight": "w"} if table.is_weighted else {})}


def plain_peer(interface, name, table, make_query=queries.for_table):
    side, title = (
        (script, "DuckDB in a script") if interface == "command" else (query, "DuckDB query")
    )
    return Peer(title, (name, table), lambda: side(make_query(name, table)))


def polars_group_by(table, is_lazy):
    rows = (pl.scan_csv if table.form == "csv" else pl.scan_parquet)(table.path)
    rows = rows if is_lazy else rows.collect().lazy()
    n = pl.sum("w") if table.is_weighted else pl.len()
    return rows.group_by(*table.group_by, "truth", "prediction").agg(n=n).collect


def bare_peers(interface, table):
    """The engine that the user is in already. A path could go to either."""
    is_lazy = interface in ("path", "lazy")
    polars = Peer("Polars group_by", (is_lazy, table), partial(polars_group_by, table, is_lazy))
    duckdb = plain_peer(interface, "bare", table)
    return {"path": (polars, duckdb), "sql": duckdb, "command": duckdb}.get(interface, polars)


def agrees_with_cells(ours, cells):
    groups = cells.columns[:-3]
    cells = cells.with_columns(pl.col("n").cast(float), hit=pl.col("truth") == pl.col("prediction"))
    tp, support = pl.col("n").filter("hit").sum(), pl.sum("n")
    labelled = cells.drop_nulls("truth")
    if "prediction" in ours.columns:
        expected = cells.sort(*groups, "truth", "prediction", nulls_last=True)
    elif "label" in ours.columns:
        expected = (
            labelled.group_by(*groups, label="truth")
            .agg(tp=tp, support=support)
            .sort(*groups, "label")
        )
        ours = ours.filter(pl.col("support") > 0)
    else:
        expected = labelled.group_by(groups).agg(accuracy=tp / support).sort(groups)
    same_columns(ours, expected)


def counted(title, name, interface, table, **limits):
    def ours():
        return through(interface, name, table.path, **options_of(table))

    return Workload(
        f"{name}, {title}, {interface}",
        ours,
        bare_peers(interface, table),
        agrees_with_cells,
        **limits,
    )


def scikit_learn(table):
    from sklearn import metrics

    truth, prediction = (column.to_numpy() for column in pl.read_parquet(table.path))
    return lambda: pl.DataFrame(
        {"f1": metrics.precision_recall_fscore_support(truth, prediction)[2]}
    )


def binarized(table):
    from sklearn import metrics, preprocessing

    truth, prediction = (column.to_list() for column in pl.read_parquet(table.path))

    def score():
        binarizer = preprocessing.MultiLabelBinarizer(sparse_output=True)
        true, predicted = binarizer.fit_transform(truth), binarizer.transform(prediction)
        return pl.DataFrame(
            {
                "macro_f1": [metrics.f1_score(true, predicted, average="macro")],
                "exact_match": metrics.accuracy_score(true, predicted),
            }
        )

    return score


def expression(table, name, column, **options):
    frame = pl.read_parquet(table.path)
    metric = getattr(pl.col("truth").loc_metrics, name)(**options).alias(column)
    return lambda: frame.group_by(table.group_by).agg(metric).sort(table.group_by)


def on_cluster(table):
    from distributed import Client

    client = Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    return lambda: lm.per_class(table.path, group_by=table.group_by, executor=client)


def aligned(interface, table, is_ours):
    predictions = (
        pl.read_parquet(table.path)
        .with_row_index("id")
        .with_columns(pl.col("id").rank("ordinal").over("g0"))
    )
    frames = predictions.drop("truth"), predictions.unique("id", keep="first")["id", "truth"]
    paths = [
        cached(f"aligned-{table.rows}-{i}.parquet", f.write_parquet) for i, f in enumerate(frames)
    ]

    def run():
        if interface == "frame":
            predicted, truth = frames if is_ours else (f.lazy() for f in frames)
        else:
            predicted, truth = (
                paths if is_ours and interface == "path" else map(pl.scan_parquet, paths)
            )
        if is_ours:
            result = lm.align(truth, predicted, on="id", group_by="g0")
        else:
            result = loops.align(predicted, truth)
        return result.collect() if isinstance(result, pl.LazyFrame) else result

    return run


def importing(module):
    import sys

    return lambda: (
        run_program(sys.executable, "-c", f"import {module}") or pl.DataFrame({"exit": [0]})
    )


def binary_table(rows=10_000_000):
    def write(path):
        random = np.random.default_rng(0)
        truth = (random.random(rows) < 0.05).astype(np.int64)
        score = 1 / (1 + np.exp(2 - 2 * truth - random.normal(size=rows)))
        columns = {"truth": truth, "score": score, "prediction": (score >= 0.5).astype(np.int64)}
        groups = pl.Series([f"group {i}" for i in range(40)]).gather(random.integers(0, 40, rows))
        users, weights = random.integers(0, 200_000, rows), random.random(rows) + 0.1
        pl.DataFrame({**columns, "g": groups, "user": users, "w": weights}).write_parquet(path)

    return str(cached(f"rare-class-{rows}.parquet", write))


def binary_peer(engine, keys, total):
    """A bare group-by, in whose `keys` the last two are the truth and the prediction."""
    group, truth, prediction = keys
    text = f"""SELECT {group}, {truth} AS truth, {prediction} AS prediction, {total} AS n
        FROM '{binary_table()}' GROUP BY ALL"""
    if engine == "DuckDB":
        return query(text)
    return pl.scan_parquet(binary_table()).group_by(keys).agg(n=pl.len()).collect


def binary_workloads():
    """A rare class, with a threshold on its score, with weights, and for each of many users."""
    threshold = {"scores": "score", "threshold": 0.5}
    for title, engine, group, options, floor in (
        ("threshold", "DuckDB", "g", threshold, 1),
        ("weights", "DuckDB", "g", {"weight": "w"}, 1),
        ("threshold and weights", "DuckDB", "g", {**threshold, "weight": "w"}, 1),
        ("200,000 groups", "Polars", "user", {}, 0.9),
    ):
        prediction = "(score >= 0.5)::BIGINT" if "threshold" in options else "prediction"
        total = "sum(w)" if "weight" in options else "count(*)"
        peer = partial(binary_peer, engine, [group, "truth", prediction], total)
        yield Workload(
            f"per_class, 10M of 0/1, {title}, path",
            lambda g=group, o=options: through(
                "path", "per_class", binary_table(), group_by=g, **o
            ),
            Peer(f"{engine} group-by", ("0/1", title), peer),
            agrees_with_cells,
            floor=floor,
        )


def workloads():
    yield from binary_workloads()
    for layout, (table, floor) in LAYOUTS.items():
        for writer in ("Polars", "PyArrow", "DuckDB"):
            title, written = f"30M, {layout}, from {writer}", replace(table, writer=writer)
            yield counted(title, "per_class", "path", written, floor=floor)
    floors = {"lazy": 2, "sql": 0.87}
    for interface in INTERFACES:
        yield counted("50M", "per_class", interface, MAIN, floor=floors.get(interface, 0))
        yield counted("50M", "summary", interface, MAIN)
    yield counted("1000M", "per_class", "path", Table(10**9), megabytes=600)
    for title, table in SHAPES.items():
        yield from (
            counted(f"20M, {title}", "per_class", interface, table) for interface in INTERFACES[:4]
        )
    yield counted("20M", "per_class", "arrow", SHAPED)
    yield counted("10M, CSV", "per_class", "path", Table(10_000_000, form="csv"))
    many = replace(MAIN, files=1000)
    one_file = Peer(
        "ours on one file", MAIN, lambda: through("path", "per_class", MAIN.path, group_by=["g0"])
    )
    yield replace(
        counted("50M in 1,000 files", "per_class", "path", many),
        peer=one_file,
        check=same_columns,
        floor=1 / 2,
    )
    yield Workload(
        "per_class, 50M in 1,000 files, Dask",
        partial(on_cluster, many),
        bare_peers("path", many),
        agrees_with_cells,
    )
    integers = Table(5_000_000, groups=1, labels="integer")
    yield Workload(
        "per_class, 5M integers, frame",
        lambda: through("frame", "per_class", integers.path),
        Peer("scikit-learn", integers, partial(scikit_learn, integers)),
        floor=10,
    )
    pairs = Table(5_000_000)
    for interface in INTERFACES[:3]:
        yield Workload(
            f"align, 5M, {interface}",
            partial(aligned, interface, pairs, True),
            Peer("Polars joins", interface == "frame", partial(aligned, interface, pairs, False)),
        )
    sets = Table(1_000_000, groups=1, labels="sets")
    peer = Peer("scikit-learn", sets, partial(binarized, sets))
    yield Workload(
        "multilabel_summary, 1M, frame",
        lambda: through("frame", "multilabel_summary", sets.path),
        peer,
        floor=5,
    )
    for name in ("multilabel_per_class", "multilabel_summary"):
        for table in (Table(5_000_000, labels="sets"), Table(2_000_000, 1000, labels="sets")):
            title = size(table.rows) + ", 1,000 labels" * (table.classes > 10)
            for i in ("path", "sql"):
                ours = lambda i=i, n=name, t=table: through(i, n, t.path, group_by=["g0"])  # noqa: E731
                yield Workload(f"{name}, {title}, {i}", ours, plain_peer(i, name, table))
    yield Workload(
        "import",
        partial(importing, "loc_metrics"),
        Peer("import polars", None, partial(importing, "polars")),
    )
