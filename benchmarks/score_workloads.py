"""Coverage, curves and areas."""

from dataclasses import replace
from functools import partial
from itertools import product

import polars as pl

import loc_metrics as lm
import queries
from generators import Table
from harness import Peer, Workload, through
from label_workloads import INTERFACES, expression, options_of, plain_peer, size

CONFIDENCES = Table(2_000_000, scores="float32")
PER_CLASS = Table(1_000_000, classes=4, scores="float32", class_scores=4)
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


def sort_and_head(table):
    def run():
        rows = pl.scan_parquet(table.path).select(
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


def decisions(table, name, is_ours):
    frame, scores = pl.read_parquet(table.path), table.score_columns
    plain = {
        "top_label": pl.concat_list(scores.values())
        .list.arg_max()
        .replace_strict(range(4), list(scores)),
        "labels_above": pl.concat_list(
            pl.when(pl.col(c) >= 0.5).then(pl.lit(label)) for label, c in scores.items()
        ).list.drop_nulls(),
    }
    return lambda: frame.select(prediction=getattr(lm, name)(scores) if is_ours else plain[name])


def same_decisions(ours, theirs):
    assert (ours["prediction"] == theirs["prediction"]).mean() > 0.9999


def workloads():
    for dtype, floor in (("float32", 3), ("float64", 1)):
        table = Table(5_000_000, 2, 1, labels="integer", scores=dtype, class_scores=1)

        def ours(t=table):
            return through("frame", "auc", t.path, truth="truth", scores=t.score_columns)

        yield Workload(
            f"auc, 5M {dtype}, one class, frame",
            ours,
            Peer("rapidstats", table, partial(rapid, table, "roc_auc")),
            floor=floor,
        )
    for shape, floor in (("float32", 3), ("float64", 1), ("crowded", 1)):
        table = Table(50_000_000, scores=shape)
        peer = Peer("Polars sort", table, partial(sort_and_head, table))
        yield replace(
            scored("precision_at_coverage", "path", table, shape),
            peer=peer,
            check=agrees_at_half,
            floor=floor,
        )
    for interface in ("path", "lazy", "sql"):
        huge = Table(500_000_000, scores="float32")
        yield scored(
            "coverage_curve at thresholds", interface, huge, megabytes=1000, check=nearly_same
        )
    text = Table(50_000_000, scores="float32", form="csv")
    yield scored(
        "coverage_curve at thresholds", "path", text, "CSV", megabytes=1000, check=nearly_same
    )
    for large, functions in FUNCTIONS.items():
        for name in functions:
            for table in (large, replace(large, rows=1000, groups=2)):
                yield from (scored(name, interface, table) for interface in INTERFACES)
    for shape, changes in SHAPES.items():
        for name, table in (("precision_at_coverage", CONFIDENCES), ("auc", PER_CLASS)):
            yield from (scored(name, i, replace(table, **changes), shape) for i in ("path", "sql"))
    yield scored("auc", "path", replace(PER_CLASS, rows=10_000_000))
    yield from (
        scored("precision_at_coverage", i, replace(CONFIDENCES, rows=20_000_000))
        for i in ("path", "sql")
    )
    for table in (replace(PER_CLASS, class_scores=1, rows=rows) for rows in (5_000_000, 1000)):
        for name in ("roc_auc", "average_precision"):
            ours = partial(expression, table, name, name, score="s0", label="Cytoplasm")
            yield Workload(
                f"{name}, {size(table.rows)}, expression", ours, plain_peer("frame", "auc", table)
            )
    for name, rows in product(("top_label", "labels_above"), (10_000_000, 1000)):
        table = replace(PER_CLASS, labels="integer", rows=rows)
        peer = Peer("Polars lists", (name, rows), partial(decisions, table, name, False))
        ours = partial(decisions, table, name, True)
        yield Workload(f"{name}, {size(rows)}, expression", ours, peer, same_decisions)


def nearly_same(ours, theirs):
    """The peer's floor(score * 100) misplaces the scores that equal a threshold."""
    both = ours.join(theirs, on=["g0", "threshold"])
    assert both.height == theirs.height
    assert all(
        (both[name] - both[f"{name}_right"]).abs().max() < 1e-5 for name in theirs.columns[2:]
    )
