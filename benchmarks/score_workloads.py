"""Coverage, curves and areas."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import queries
from generators import Table, cached
from harness import Peer, Workload, through
from label_workloads import expression, options_of, plain_peer, size

CONFIDENCES = Table(2_000_000, scores="float32")
PER_CLASS = Table(1_000_000, classes=4, scores="float32", class_scores=4)
WIDE = [str(label) for label in range(1000)]
SHAPES = {
    "Float64": {"scores": "float64"},
    "100,000 groups": {"groups": 100_000},
    "weights": {"is_weighted": True},
}


FUNCTIONS = {
    CONFIDENCES: (
        "coverage_curve",
        "precision_at_coverage",
        "coverage_at_precision",
        "coverage_summary",
    ),
    PER_CLASS: ("threshold_curve", "macro_roc_curve", "auc", "auc_summary"),
}


def options_for(function, table):
    options = options_of(table)
    options |= {"truth": "truth", "scores": table.score_columns} if table.class_scores else {}
    return options | ({"precision": [0.8, 0.9]} if function == "coverage_at_precision" else {})


def scored(name, interface, table, shape="", **limits):
    function, _, variant = name.partition(" ")

    def ours():
        thresholds = {"thresholds": queries.THRESHOLDS} if variant else {}
        return through(
            interface, function, table.path, **options_for(function, table), **thresholds
        )

    title = ", ".join(filter(None, [name, size(table.rows), shape, interface]))
    return Workload(title, ours, plain_peer(interface, name, table), **limits)


def rapid(table, name):
    import rapidstats

    frame = pl.read_parquet(table.path)
    return lambda: pl.DataFrame(
        {name: [getattr(rapidstats.metrics, name)(frame["truth"] == 0, frame["s0"])]}
    )


def sort_and_head(path):
    file = path()

    def run():
        rows = pl.scan_parquet(file).select(
            "g0", "score", hit=pl.col("truth") == pl.col("prediction")
        )
        halves = {
            name: part.sort("score", descending=True).head((part.height + 1) // 2)["hit"].mean()
            for (name,), part in rows.collect()
            .partition_by("g0", as_dict=True, include_key=False)
            .items()
        }
        return pl.DataFrame(sorted(halves.items()), ["g0", "micro_precision"], orient="row")

    return run


def agrees_at_half(ours, theirs):
    # The peer cuts through ties.
    assert (
        ours.filter(target=0.5)["micro_precision"] - theirs["micro_precision"]
    ).abs().max() < 1e-5


def chdb_auc(path):
    import chdb

    rows = pl.read_parquet(path()).to_arrow()  # noqa: F841 - the query reads it by name
    session = chdb.connect()
    session.query("CREATE TABLE scored ENGINE = Memory AS SELECT * FROM Python(rows)")
    text = "SELECT g0, arrayROCAUC(groupArray(s0), groupArray(truth = 0)) AS roc_auc FROM scored GROUP BY g0 ORDER BY g0"
    return lambda: pl.DataFrame(session.query(text, "ArrowTable"))


def beta_scores(rows):
    """Confidences that lean towards 1, as a model's do, in 24 groups."""

    def write(path):
        table = pl.read_parquet(Table(rows, groups=24).path)
        scores = np.random.default_rng(0).beta(4, 1.5, rows)
        table.with_columns(score=scores).write_parquet(path)

    return str(cached(f"beta-{rows}.parquet", write))


def many_classes():
    def write(path):
        random = np.random.default_rng(0)
        scores = pl.DataFrame(random.random((50_000, len(WIDE)), np.float32), WIDE)
        scores.with_columns(truth=random.integers(0, len(WIDE), 50_000)).write_parquet(path)

    return str(cached("many-classes.parquet", write))


def on_many_classes(name, **options):
    return through("frame", name, many_classes(), truth="truth", scores=WIDE, **options)


def near_the_area(curve, areas):
    """Scores that say nothing give the diagonal, and areas of one half."""
    assert (curve["macro_recall"] - curve["macro_fpr"]).abs().max() < 0.02
    assert abs(areas["roc_auc"].mean() - 0.5) < 0.02


def numbered_groups(table):
    def write(path):
        rows = pl.read_parquet(table.path)
        rows.with_columns(pl.col("g0").str.extract(r"(\d+)").cast(pl.Int64)).write_parquet(path)

    return str(cached(f"numbered-{Path(table.path).name}", write))


def on_one_class(path, **options):
    return through("frame", "auc", path(), truth="truth", scores={0: "s0"}, **options)


def rounded_scores():
    """Scores with three decimals, as a forest's votes or a rounded export have."""

    def write(path):
        random = np.random.default_rng(0)
        p = random.beta(1, 20, 30_000_000).round(3)
        pl.DataFrame({"truth": random.random(len(p)) < p, "p": p}).write_parquet(path)

    return str(cached("rounded-scores.parquet", write))


def auc_by_grouping():
    hits, misses = pl.col("hits"), pl.col("misses")
    steps = pl.scan_parquet(rounded_scores()).group_by("p")
    steps = steps.agg(hits=pl.sum("truth").cast(float), misses=(~pl.col("truth")).sum().cast(float))
    pairs = (hits * (misses.cum_sum() - misses / 2)).sum()
    return steps.sort("p").select(roc_auc=pairs / hits.sum() / misses.sum()).collect


def beside_libraries():
    yield Workload(
        "auc, 30M scores of three decimals, path",
        lambda: through("path", "auc", rounded_scores(), truth="truth", scores="p"),
        Peer("Polars' bare group-by", "rounded", auc_by_grouping),
    )
    for dtype in ("float32", "float64"):
        table = Table(5_000_000, 2, 1, labels="integer", scores=dtype, class_scores=1)
        peer = Peer("rapidstats", table, partial(rapid, table, "roc_auc"))
        ours = partial(on_one_class, lambda table=table: table.path)
        yield Workload(f"auc, 5M {dtype}, frame", ours, peer, floor=4)
    grouped = replace(table, groups=1000)
    for kind, path, floor in (
        ("numbered", partial(numbered_groups, grouped), 1.5),
        ("named", lambda: grouped.path, 0),
    ):
        ours, peer = partial(on_one_class, path, group_by="g0"), partial(chdb_auc, path)
        yield Workload(
            f"auc, 5M in 1000 {kind} groups, frame", ours, Peer("chdb", kind, peer), floor=floor
        )
    crowded = Table(30_000_000, groups=24, scores="crowded")
    for shape, path in (
        ("beta", partial(beta_scores, 30_000_000)),
        ("crowded", lambda: crowded.path),
    ):
        yield Workload(
            f"precision_at_coverage, 30M, {shape}, path",
            lambda path=path: through("path", "precision_at_coverage", path(), group_by="g0"),
            Peer("Polars sort", shape, partial(sort_and_head, path)),
            agrees_at_half,
            floor=4 * (shape == "beta"),
        )
    yield Workload(
        "macro_roc_curve at thresholds, 1000 classes, frame",
        partial(on_many_classes, "macro_roc_curve", thresholds=queries.THRESHOLDS),
        Peer("our exact auc", "many classes", partial(on_many_classes, "auc")),
        near_the_area,
        floor=1,
    )


def workloads():
    yield from beside_libraries()
    for interface in ("path", "lazy", "sql"):
        huge = Table(100_000_000, scores="float32")
        yield scored("coverage_curve at thresholds", interface, huge, check=nearly_same)
    for table, functions in FUNCTIONS.items():
        yield from (scored(name, i, table) for name in functions for i in ("path", "sql"))
    for shape, changes in SHAPES.items():
        for name, table in (("precision_at_coverage", CONFIDENCES), ("auc", PER_CLASS)):
            yield scored(name, "path", replace(table, **changes), shape)
    table = replace(PER_CLASS, class_scores=1, rows=5_000_000)
    ours = partial(expression, table, "roc_auc", "roc_auc", score="s0", label="Cytoplasm")
    yield Workload("roc_auc, 5M, expression", ours, plain_peer("frame", "auc", table))


def nearly_same(ours, theirs):
    """The peer's floor(score * 100) misplaces the scores that equal a threshold."""
    both = ours.join(theirs, on=["g0", "threshold"])
    assert both.height == theirs.height
    assert all(
        (both[name] - both[f"{name}_right"]).abs().max() < 1e-5 for name in theirs.columns[2:]
    )
