from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

import loc_metrics as lm
import oracles
import strategies
from engines import ENGINES, assert_same, on_all_engines

pytestmark = pytest.mark.filterwarnings("ignore:::sklearn")


@given(strategies.predictions(), st.data())
def test_per_class_equals_counting_by_hand(drawn, data):
    table, options = drawn[0], strategies.options(data, *drawn)
    expected = []
    for _, rows in oracles.by_group(table, bool(options["group_by"])):
        rows = [row for row in rows if row["truth"] is not None]
        for c in options["labels"] or oracles.classes_of(rows):
            found = oracles.outcomes(
                rows, lambda r, c=c: r["truth"] == c, lambda r, c=c: r["prediction"] == c
            )
            expected.append(
                {k: options["zero_division"] if v is None else v for k, v in found.items()}
            )
    oracles.assert_rows(on_all_engines("per_class", table, **options), expected)


@given(strategies.predictions(), st.data())
def test_engines_agree_on_summaries_and_cells(drawn, data):
    table, options = drawn[0], strategies.options(data, *drawn)
    on_all_engines("summary", table, **options)
    del options["zero_division"]
    cells = on_all_engines("confusion_matrix", table, **options)
    assert cells["n"].sum() == pytest.approx(sum(table["w"]))


@given(strategies.predictions(weights=strategies.WEIGHTS[::2]), st.data())
def test_summary_equals_scikit_learn(drawn, data):
    (table, alphabet), options = drawn, strategies.options(data, *drawn)
    rows = table.filter(pl.col("truth").is_not_null(), pl.col("w") > 0)
    assume(rows.height)
    code = {label: i for i, label in enumerate([*alphabet, None])}
    true, predicted = ([code[label] for label in rows[side]] for side in ("truth", "prediction"))
    weights = {"sample_weight": rows["w"].to_numpy()}
    labels = [code[label] for label in options["labels"] or oracles.classes_of(rows.to_dicts())]
    (found,) = lm.summary(table, **options | {"group_by": []}).fill_null(np.nan).to_dicts()
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(true, predicted, **weights))
    if min(len(set(true)), len(set(predicted))) > 1:
        assert found["mcc"] == pytest.approx(
            metrics.matthews_corrcoef(true, predicted, **weights), abs=1e-9
        )
        assert found["kappa"] == pytest.approx(
            metrics.cohen_kappa_score(true, predicted, **weights), abs=1e-9
        )
    undefined = options["zero_division"] = data.draw(st.sampled_from([np.nan, 0, 1]))
    (found,) = on_all_engines("summary", table, **options | {"group_by": []}).to_dicts()
    found = {name: np.nan if value is None else value for name, value in found.items()}
    for average in ("micro", "macro", "weighted"):
        expected = metrics.precision_recall_fscore_support(
            true, predicted, labels=labels, average=average, zero_division=undefined, **weights
        )
        for name, value in zip(("precision", "recall", "f1"), expected, strict=False):
            ours = found[f"{average}_{name}"]
            # With no support to weigh by, scikit-learn falls back to the plain mean.
            if average != "weighted" or (set(true) & set(labels) and not np.isnan(ours)):
                assert ours == pytest.approx(value, nan_ok=True)


@given(strategies.predictions(), st.integers(0, 25), st.sampled_from(["frame", "sql"]))
def test_merged_shards_equal_the_whole(drawn, cut, name):
    table, engine = drawn[0], ENGINES[name]
    shards = [
        engine("confusion_matrix", part, group_by="g", weight="w")
        for part in (table[:cut], table[cut:])
    ]
    for function in ("per_class", "summary"):
        merged = engine(function, pl.concat(shards), group_by="g", weight="n")
        assert_same(merged, getattr(lm, function)(table, group_by="g", weight="w"))


@given(strategies.predictions(), st.data(), st.sampled_from(["micro", "macro", "weighted"]))
def test_expressions_equal_the_summary(drawn, data, average):
    table, options = drawn[0], strategies.options(data, *drawn)
    del options["group_by"]
    table, truth = table.filter(pl.col("w") > 0), pl.col("truth").loc_metrics
    expressions = {
        "accuracy": truth.accuracy("prediction", **options),
        "mcc": truth.mcc("prediction", **options),
        f"{average}_f1": truth.f1("prediction", average=average, **options),
        "macro_fpr": truth.fpr("prediction", average="macro", **options),
    }
    expected = lm.summary(table, group_by="g", **options).select("g", *expressions)
    for rows in (table, table.lazy()):
        assert_same(
            rows.group_by("g").agg(**expressions).sort("g", nulls_last=True).lazy().collect(),
            expected,
        )
    windowed = table.select("g", **{name: e.over("g") for name, e in expressions.items()})
    assert_same(windowed.unique().sort("g", nulls_last=True), expected)


@given(st.data(), st.sampled_from([list("abcd"), [2, 3, 30, 400]]))
def test_multilabel_equals_scikit_learn(data, alphabet):
    sets = st.lists(st.sampled_from(alphabet), max_size=4)
    row = st.tuples(
        st.none() | sets, st.none() | sets, st.sampled_from([0.0, 0.5, 3.0]), st.sampled_from("xy")
    )
    kind = pl.List(pl.Series(alphabet).dtype)
    schema = {"truth": kind, "prediction": kind, "w": pl.Float64, "g": pl.String}
    table = pl.DataFrame(data.draw(st.lists(row, max_size=15)), schema, orient="row")
    options = strategies.options(data, table, alphabet)
    on_all_engines("multilabel_per_class", table, **options)
    on_all_engines("multilabel_summary", table, **options)
    rows = table.filter(pl.col("truth").is_not_null(), pl.col("w") > 0).with_columns(
        pl.col("prediction").fill_null([])
    )
    labels = options["labels"] or sorted(
        {c for side in ("truth", "prediction") for s in rows[side] for c in s}
    )
    assume(rows.height and len(labels) > 1)
    true, predicted = (
        MultiLabelBinarizer(classes=labels).fit_transform(rows[s].to_list())
        for s in ("truth", "prediction")
    )
    weights = {"sample_weight": rows["w"].to_numpy()}
    (found,) = lm.multilabel_summary(
        table, labels=options["labels"], weight="w", zero_division=0
    ).to_dicts()
    assert found["exact_match"] == pytest.approx(metrics.accuracy_score(true, predicted, **weights))
    assert found["hamming_loss"] == pytest.approx(metrics.hamming_loss(true, predicted, **weights))
    assert found["any_match"] == pytest.approx(
        np.average((true & predicted).any(1), weights=rows["w"])
    )
    assert found["item_jaccard"] == pytest.approx(
        metrics.jaccard_score(true, predicted, average="samples", zero_division=0, **weights)
    )
    for ours, average in {"micro": "micro", "macro": "macro", "item": "samples"}.items():
        expected = metrics.precision_recall_fscore_support(
            true, predicted, average=average, zero_division=0, **weights
        )
        assert [found[f"{ours}_{name}"] for name in ("precision", "recall", "f1")] == pytest.approx(
            expected[:3]
        )


@given(st.lists(st.integers(0, 10**15), min_size=4, max_size=4))
def test_mcc_of_huge_counts_equals_exact_fractions(counts):
    tp, fp, fn, tn = counts
    assume(min(tp + fp, tp + fn, tn + fp, tn + fn) > 0)
    table = pl.DataFrame({"truth": list("abab"), "prediction": list("aabb"), "n": counts})
    square = Fraction((tp * tn - fp * fn) ** 2, (tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))
    assert on_all_engines("summary", table, weight="n")["mcc"].item() ** 2 == pytest.approx(
        float(square), abs=1e-12
    )
