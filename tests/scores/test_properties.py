import itertools
import math

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn import metrics

import loc_metrics as lm
import oracles
import strategies
from engines import on_all_engines

THRESHOLDS = st.none() | st.lists(
    st.sampled_from([-math.inf, -1.5, 0.0, 0.25, 0.5, 2.0, math.inf]), min_size=1
)
COLUMNS = ["s0", "s1", "s2", "s3"]
RATES = ("precision", "recall", "fpr")


def labelled_groups(table, options):
    for _, rows in oracles.by_group(table, bool(options["group_by"])):
        yield [row for row in rows if row["truth"] is not None]


def curve_of(rows, options, thresholds=None):
    thresholds = thresholds or {row["score"] for row in rows if row["prediction"] is not None}
    return [
        oracles.coverage_point(rows, t, options["labels"], options["zero_division"])
        for t in sorted(set(thresholds))
    ]


@given(strategies.predictions(["score"]), THRESHOLDS, st.data())
def test_coverage_curve_equals_brute_force(drawn, thresholds, data):
    table, options = drawn[0], strategies.options(data, *drawn)
    expected = [
        point
        for rows in labelled_groups(table, options)
        for point in curve_of(rows, options, thresholds)
    ]
    oracles.assert_rows(
        on_all_engines("coverage_curve", table, thresholds=thresholds, **options), expected
    )


@given(strategies.predictions(["score"]), st.data())
def test_targets_and_areas_follow_from_the_curve(drawn, data):
    table, options = drawn[0], strategies.options(data, *drawn)
    targets, nothing = [0.25, 0.5, 0.7, 1.0], {"threshold": None, "n": None, "macro_recall": None}
    at_coverage, at_precision, areas = [], [], []
    for rows in labelled_groups(table, options):
        curve = curve_of(rows, options)
        for least in (target - 1e-12 for target in targets):
            at_coverage.append(next((p for p in curve[::-1] if p["coverage"] >= least), nothing))
            at_precision.append(
                next((p for p in curve if (p["micro_precision"] or 0) >= least), nothing)
            )
        risks = [
            (point["coverage"] - above["coverage"]) * (1 - point["micro_precision"])
            for point, above in itertools.pairwise([*curve, {"coverage": 0}])
            if point["micro_precision"] is not None
        ]
        area = oracles.closed_area([(point["macro_fpr"], point["macro_recall"]) for point in curve])
        areas.append({"aurc": sum(risks) if risks else None, "confidence_auc": area})
    oracles.assert_rows(
        on_all_engines("precision_at_coverage", table, coverage=targets, **options), at_coverage
    )
    oracles.assert_rows(
        on_all_engines("coverage_at_precision", table, precision=targets, **options), at_precision
    )
    oracles.assert_rows(on_all_engines("coverage_summary", table, **options), areas)


def class_point(rows, label, column, threshold):
    return oracles.outcomes(rows, lambda r: r["truth"] == label, lambda r: r[column] >= threshold)


def macro_points(rows, bound, thresholds, zero_division):
    for t in sorted(set(thresholds or {row[column] for row in rows for column in bound.values()})):
        each = [class_point(rows, label, column, t) for label, column in bound.items()]
        yield {"threshold": t} | {
            f"macro_{m}": oracles.mean([c[m] for c in each], zero_division)
            for m in ("recall", "fpr")
        }


@given(strategies.predictions(COLUMNS), THRESHOLDS, st.data())
def test_class_curves_equal_brute_force(drawn, thresholds, data):
    (table, alphabet), options = drawn, strategies.options(data, *drawn)
    scores, zero = dict(zip(alphabet, COLUMNS, strict=False)), options["zero_division"]
    bound = {label: scores[label] for label in options["labels"] or alphabet}
    points, macro = [], []
    for rows in labelled_groups(table, options):
        macro += macro_points(rows, bound, thresholds, zero)
        for label, column in bound.items():
            for t in sorted(set(thresholds or {row[column] for row in rows})):
                found = class_point(rows, label, column, t)
                points.append(
                    {"threshold": t} | {k: zero if v is None else v for k, v in found.items()}
                )
    options |= {"truth": "truth", "scores": scores, "thresholds": thresholds}
    oracles.assert_rows(on_all_engines("threshold_curve", table, **options), points)
    oracles.assert_rows(on_all_engines("macro_roc_curve", table, **options), macro)


@given(strategies.predictions(COLUMNS), st.data())
def test_areas_equal_counting_pairs(drawn, data):
    (table, alphabet), options = drawn, strategies.options(data, *drawn)
    scores, zero = dict(zip(alphabet, COLUMNS, strict=False)), options["zero_division"]
    bound = {label: scores[label] for label in options["labels"] or alphabet}
    each, summaries = [], []
    for rows in labelled_groups(table, options):
        of = {label: [row for row in rows if row["truth"] == label] for label in bound}
        aucs = [
            oracles.pairwise_auc(of[c], [r for r in rows if r["truth"] != c], bound[c])
            for c in bound
        ]
        pairs = [
            oracles.pairwise_auc(of[a], of[b], bound[a])
            for a, b in itertools.permutations(bound, 2)
        ]
        area = oracles.closed_area(
            [(p["macro_fpr"], p["macro_recall"]) for p in macro_points(rows, bound, None, zero)]
        )
        each += [{"roc_auc": oracles.mean([value], zero)} for value in aucs]
        summaries.append(
            {
                "macro_auc": oracles.mean(aucs, zero),
                "hand_till_auc": oracles.mean([oracles.mean(pairs)], zero),
                "macro_curve_auc": oracles.mean([area], zero),
            }
        )
    oracles.assert_rows(on_all_engines("auc", table, "truth", scores, **options), each)
    oracles.assert_rows(on_all_engines("auc_summary", table, "truth", scores, **options), summaries)


@given(strategies.predictions(["score"]), THRESHOLDS, st.data())
def test_a_truth_of_several_labels_equals_brute_force(drawn, thresholds, data):
    table, alphabet = drawn
    sets = st.none() | st.lists(st.sampled_from(alphabet[-3:]), max_size=3)
    truth = data.draw(st.lists(sets, min_size=table.height, max_size=table.height))
    # Lists of nothing but Booleans, or 0 and 1, may be refused as vectors.
    assume(all(len(row) < 2 or not set(row) <= {0, 1, "0", "1"} for row in truth if row))
    table = table.with_columns(truth=pl.Series(truth, dtype=pl.List(table["truth"].dtype)))
    options = strategies.options(data, table, alphabet)
    zero, expected = options["zero_division"], []
    for rows in labelled_groups(table, options):
        occurring = {label for row in rows for label in [*row["truth"], row["prediction"]]}
        called = [row for row in rows if row["prediction"] is not None]
        for t in sorted(set(thresholds or {row["score"] for row in called})):
            covered = [row for row in called if row["score"] >= t]
            each = [
                oracles.outcomes(
                    rows,
                    lambda r, c=c: c in r["truth"],
                    lambda r, c=c, t=t: r["prediction"] == c and r["score"] >= t,
                )
                for c in options["labels"] or occurring - {None}
            ]
            tp, fp = (sum(counts[name] for counts in each) for name in ("tp", "fp"))
            expected.append(
                {"threshold": t, "n": sum(row["w"] for row in covered)}
                | {"micro_precision": oracles.mean([oracles.share(tp, tp + fp)], zero)}
                | {f"macro_{m}": oracles.mean([c[m] for c in each], zero) for m in RATES}
            )
    found = on_all_engines("coverage_curve", table, thresholds=thresholds, **options)
    oracles.assert_rows(found, expected)
    for name in ("precision_at_coverage", "coverage_at_precision", "coverage_summary"):
        on_all_engines(name, table, **options)


@given(strategies.predictions(COLUMNS, strategies.WEIGHTS[::2]), st.sampled_from([0.01, 0.5, 1]))
def test_partial_and_pooled_areas_equal_scikit_learn(drawn, max_fpr):
    table, alphabet = drawn
    rows = table.filter(pl.col("truth").is_not_null(), pl.col("w") > 0)
    scores = {c: name for c, name in zip(alphabet, COLUMNS, strict=False) if c in rows["truth"]}
    assume(len(scores) > 1)
    truth = np.stack([rows["truth"] == label for label in scores], axis=1)
    ranks = np.unique(rows[list(scores.values())].to_numpy(), return_inverse=True)[1]
    given = {"y_true": truth, "y_score": ranks.reshape(truth.shape), "sample_weight": rows["w"]}
    options = {"truth": "truth", "scores": scores, "weight": "w"}
    partial = on_all_engines("auc", table, max_fpr=max_fpr, **options)
    expected = metrics.roc_auc_score(**given, average=None, max_fpr=max_fpr)
    assert partial["roc_auc"].to_list() == pytest.approx(expected)
    assert partial["n"].to_list() == pytest.approx([rows["w"].sum()] * len(scores))
    pooled = {
        "micro_auc": metrics.roc_auc_score(**given, average="micro"),
        **{
            f"{kind}_average_precision": metrics.average_precision_score(**given, average=kind)
            for kind in ("micro", "weighted")
        },
    }
    oracles.assert_rows(on_all_engines("auc_summary", table, **options), [pooled])


@given(strategies.predictions(["score"], strategies.WEIGHTS[::2]))
def test_areas_equal_scikit_learn(drawn):
    table, (label, *_) = drawn
    rows = table.filter(pl.col("truth").is_not_null(), pl.col("w") > 0)
    is_positive = rows["truth"] == label
    assume(is_positive.n_unique() == 2)
    # scikit-learn refuses infinite scores; their ranks give the same areas.
    ranks = np.unique(rows["score"].to_numpy(), return_inverse=True)[1]
    expected = [
        f(is_positive, ranks, sample_weight=rows["w"])
        for f in (metrics.roc_auc_score, metrics.average_precision_score)
    ]
    found = lm.auc(table, "truth", {label: "score"}, weight="w").select(
        "roc_auc", "average_precision"
    )
    truth, options = pl.col("truth").loc_metrics, {"label": label, "weight": "w"}
    assert found.row(0) == pytest.approx(expected)
    assert table.select(
        truth.roc_auc("score", **options), truth.average_precision("score", **options)
    ).row(0) == pytest.approx(expected)
