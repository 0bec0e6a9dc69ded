"""Single-label and multi-label metrics."""

from dataclasses import replace
from functools import partial

import polars as pl

import loc_metrics as lm
import loops
import queries
from generators import Table, cached
from harness import Peer, Workload, query, run_program, same_columns, script, through

INTERFACES = ("path", "lazy", "frame", "sql", "command")
MAIN, SMALL, SHAPED = Table(50_000_000), Table(1000), Table(20_000_000)
SHAPES = {
    "long labels": replace(SHAPED, labels="long"),
    "integer labels": replace(SHAPED, labels="integer"),
    "2 classes": replace(SHAPED, classes=2),
    "10,000 classes": replace(SHAPED, classes=10_000),
    "one group": replace(SHAPED, groups=1),
    "100,000 groups": replace(SHAPED, groups=100_000),
    "3 group columns": replace(SHAPED, groups=6, group_columns=3),
    "weights": replace(SHAPED, is_weighted=True),
    "30% nulls": replace(SHAPED, nulls=0.3),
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
    rows = pl.scan_parquet(table.path) if is_lazy else pl.read_parquet(table.path).lazy()
    n = pl.sum("w") if table.is_weighted else pl.len()
    return rows.group_by(*table.group_by, "truth", "prediction").agg(n=n).collect


def bare_peer(interface, table):
    if interface in ("lazy", "frame", "arrow"):
        return Peer(
            "Polars group_by",
            (interface, table),
            partial(polars_group_by, table, interface == "lazy"),
        )
    return plain_peer(interface, "bare", table)


def polars_query(name, table, is_lazy, *arguments):
    """In memory, the faster of Polars' engines: the eager one for few rows."""
    function = getattr(loops, name)
    if is_lazy:
        return lambda: function(pl.scan_parquet(table.path), *arguments).collect()
    frame = pl.read_parquet(table.path)
    if table.rows <= 1000:
        return lambda: function(frame, *arguments)
    return lambda: function(frame.lazy(), *arguments).collect()


def whole_peer(interface, name, table):
    """A query for the same table as ours. On few rows, deriving it is most of the work."""
    if interface in ("lazy", "frame"):
        side = partial(polars_query, name, table, interface == "lazy")
        return Peer("Polars query", (interface, name), side)
    return plain_peer(interface, name, table)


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

    if table == SMALL:
        return Workload(f"{name}, {title}, {interface}", ours, whole_peer(interface, name, table))
    return Workload(
        f"{name}, {title}, {interface}",
        ours,
        bare_peer(interface, table),
        agrees_with_cells,
        **limits,
    )


def scikit_learn(table, as_report):
    from sklearn import metrics

    truth, prediction = (column.to_numpy() for column in pl.read_parquet(table.path))

    def report():
        rows = metrics.classification_report(truth, prediction, output_dict=True)
        return pl.DataFrame(
            {"f1": [rows[str(label)]["f1-score"] for label in range(table.classes)]}
        )

    return (
        report
        if as_report
        else lambda: pl.DataFrame(
            {"f1": metrics.precision_recall_fscore_support(truth, prediction)[2]}
        )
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
            predicted, truth = frames if is_ours or table == SMALL else (f.lazy() for f in frames)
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


def workloads():
    floors = {"path": 2.5, "lazy": 2, "sql": 1}
    for interface in INTERFACES:
        yield counted("50M", "per_class", interface, MAIN, floor=floors.get(interface, 1))
        yield counted("1,000", "per_class", interface, SMALL)
        for name in ("confusion_matrix", "summary"):
            yield from (
                counted(size(table.rows), name, interface, table) for table in (MAIN, SMALL)
            )
    for interface, floor in floors.items():
        yield counted(
            "500M", "per_class", interface, Table(500_000_000), floor=floor, megabytes=600
        )
    yield counted("1000M", "per_class", "path", Table(10**9), megabytes=600)
    for title, table in SHAPES.items():
        yield from (
            counted(f"20M, {title}", "per_class", interface, table) for interface in INTERFACES[:4]
        )
    yield counted("20M", "per_class", "arrow", SHAPED)
    yield counted("20M, CSV", "per_class", "path", replace(SHAPED, form="csv"))
    many = replace(MAIN, files=1000)
    one_file = Peer(
        "ours on one file", MAIN, lambda: through("path", "per_class", MAIN.path, group_by=["g0"])
    )
    yield replace(
        counted("50M in 1,000 files", "per_class", "path", many),
        peer=one_file,
        check=same_columns,
        floor=1 / 1.5,
    )
    for table in (many, Table(10**9)):
        title = f"per_class, {size(table.rows)}{' in 1,000 files' * (table.files > 1)}, Dask"
        yield Workload(
            title,
            partial(on_cluster, table),
            bare_peer("path", table),
            agrees_with_cells,
            megabytes=600,
        )
    for rows, floor in ((5_000_000, 10), (1000, 1)):
        table = Table(rows, groups=1, labels="integer")
        peer = Peer("scikit-learn", table, partial(scikit_learn, table, rows == 1000))
        yield Workload(
            f"per_class, {size(rows)} integers, frame",
            lambda t=table: through("frame", "per_class", t.path),
            peer,
            floor=floor,
        )
    for table in (Table(5_000_000), SMALL, Table(5_000_000, groups=100_000)):
        title = size(table.rows) + ", 100,000 groups" * (table.groups > 20)
        peer = Peer(
            "our summary",
            table,
            lambda t=table: through("frame", "summary", t.path, group_by=["g0"]),
        )
        yield Workload(
            f"macro f1, {title}, expression",
            partial(expression, table, "f1", "macro_f1"),
            peer,
            floor=1 / 5,
        )
    for table in (Table(5_000_000), SMALL):
        side = partial(polars_query, "one_label", table, False, "f1", "Nucleus")
        yield Workload(
            f"f1 of one label, {size(table.rows)}, expression",
            partial(expression, table, "f1", "f1", label="Nucleus"),
            Peer("Polars sums", table, side),
        )
        side = partial(polars_query, "summary", table, False)
        for name in ("accuracy", "mcc", "recall", "precision", "specificity", "fpr"):
            column = name if name in ("accuracy", "mcc") else f"macro_{name}"
            yield Workload(
                f"{column.replace('_', ' ')}, {size(table.rows)}, expression",
                partial(expression, table, name, column),
                Peer("Polars query", table, side),
            )
        for interface in INTERFACES[:3]:
            yield Workload(
                f"align, {size(table.rows)}, {interface}",
                partial(aligned, interface, table, True),
                Peer("Polars joins", (table, interface), partial(aligned, interface, table, False)),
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
        for table in (
            Table(5_000_000, labels="sets"),
            Table(1000, labels="sets"),
            Table(2_000_000, 1000, labels="sets"),
        ):
            title = size(table.rows) + ", 1,000 labels" * (table.classes > 10)
            for i in INTERFACES if table.classes == 10 else ("path", "sql"):
                ours = lambda i=i, n=name, t=table: through(i, n, t.path, group_by=["g0"])  # noqa: E731
                yield Workload(f"{name}, {title}, {i}", ours, plain_peer(i, name, table))
    yield Workload(
        "import",
        partial(importing, "loc_metrics"),
        Peer("import polars", None, partial(importing, "polars")),
        floor=0,
    )
