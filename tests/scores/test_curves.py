import numpy as np
import polars as pl
import pytest

import loc_metrics as lm
from engines import assert_same
from loc_metrics import catalog
from tables import assert_has


@pytest.mark.parametrize(
    ("truth", "scores", "expected"),
    [
        ([1, 1, 0, 0], [0.8, 0.3, 0.8, 0.1], {"roc_auc": 0.625}),
        ([1, 0, 0, 0, 0], [0.3] * 5, {"roc_auc": 0.5, "average_precision": 0.2}),
        ([0, 0], [0.1, 0.2], {"roc_auc": None, "average_precision": None, "support": 0}),
    ],
)
def test_small_areas(engine, truth, scores, expected):
    assert_has(
        engine("auc", pl.DataFrame({"truth": truth, "p": scores}), "truth", {1: "p"}), **expected
    )


def test_a_group_of_one_class_leaves_the_others_alone(engine):
    table = pl.DataFrame({"g": list("xxyy"), "truth": [1, 1, 1, 0], "1": [0.1, 0.2, 0.9, 0.3]})
    assert engine("auc", table, "truth", ["1"], group_by="g").select("label", "roc_auc").rows() == [
        (1, None),
        (1, 1),
    ]


def test_a_truth_of_several_labels(engine):
    table = pl.DataFrame(
        {"truth": [["a", "b"], ["b"], [], None], "a": [3, 1, 2, 9], "b": [3, 1, 2, 9]}
    )
    assert engine("auc", table, "truth", ["b", "a"])["roc_auc"].to_list() == [1, 0.5]
    joined = table.with_columns(pl.col("truth").list.join("|"))
    assert_has(
        engine("auc_summary", joined, "truth", ["a", "b"], separators="|"),
        macro_auc=0.75,
        hand_till_auc=None,
    )


def test_the_counts_of_shards_add_up(engine):
    table, options = lm.example(600), {"scores": ["Nucleus", "Membrane"], "thresholds": [0.1, 0.5]}
    shards = pl.concat(
        engine("threshold_curve", part, "truth", **options) for part in (table[:200], table[200:])
    )
    added = shards.group_by("label", "threshold", maintain_order=True).agg(
        pl.sum("tp", "fp", "fn", "tn")
    )
    assert_same(added, engine("threshold_curve", table, "truth", **options).select(added.columns))


@pytest.mark.parametrize(
    ("name", "truth", "options", "message"),
    [
        ("auc", ["x", "y"], {}, "None of the score columns"),
        ("auc", [1, 2], {}, "after its label"),
        ("auc", ["a", "B"], {}, "'b'.*'B'"),
        ("auc", ["a", "b"], {"labels": ["c"]}, "'c', for which there is no score column"),
        ("auc_summary", ["a", "c"], {}, "'c', for which there is no score column"),
    ],
)
def test_refusals(engine, name, truth, options, message):
    with pytest.raises(lm.InputError, match=message):
        engine(
            name,
            pl.DataFrame({"truth": truth, "a": [1, 2], "b": [2, 1]}),
            "truth",
            ["a", "b"],
            **options,
        )


def test_labels_that_a_text_file_spells_in_its_own_way(tmp_path):
    (path := tmp_path / "scores.csv").write_text("truth,1,2\n1.0,.9,.8\n2,.7,.2\n3,.6,.6\n,1,1\n")
    curve = lm.threshold_curve(path, "truth", ["1", "2"], thresholds=[0.5])
    assert curve.select("tp", "fp", "fn", "tn").rows() == [(1, 2, 0, 0), (0, 2, 1, 0)]


def test_large_integers_stay_apart_when_another_file_has_a_null(tmp_path):
    large = pl.DataFrame({"truth": [1, 0], "p": [2**60 + 1, 2**60]})
    large.write_parquet(tmp_path / "a.parquet")
    pl.DataFrame({"truth": [0, None], "p": [3, None]}).write_parquet(tmp_path / "b.parquet")
    assert_has(lm.auc(tmp_path, "truth", "p"), roc_auc=1, n=3)


def test_an_exact_curve_that_is_too_long_is_refused_from_the_footers(tmp_path, monkeypatch):
    monkeypatch.setattr("loc_metrics.scores.scanning.MOST_CURVE_SCORES", 3)
    table = pl.DataFrame({"truth": ["a", "b"], "a": [None, 0.1], "b": [0.2, 0.3]})
    table.write_parquet(path := tmp_path / "scores.parquet")
    with pytest.raises(lm.InputError, match="at most 3 scores"):
        lm.threshold_curve(path, "truth", ["a", "b"])


def test_predictions_from_scores():
    table = pl.DataFrame({"p": [0.7, 0.5, None], "q": [0.2, 0.5, None]}).cast(pl.Float32)
    scores = {2: "p", 1: "q"}
    found = (
        table.lazy()
        .select(top=lm.top_label(scores), above=lm.labels_above(scores, {1: 0.6, 2: 0.7}))
        .collect()
    )
    assert found.rows() == [(2, [2]), (1, []), (None, None)]


@pytest.mark.parametrize("bad", [None, float("nan")])
def test_no_prediction_is_made_from_a_missing_score(bad):
    with pytest.raises(lm.InputError, match="'b' holds a null or NaN"):
        pl.DataFrame({"a": [0.1, 0.2], "b": [0.3, bad]}).select(lm.top_label(["a", "b"]))


@pytest.mark.parametrize("is_multilabel", [False, True])
def test_the_counts_do_not_grow_with_the_square_of_the_classes(is_multilabel):
    random, names = np.random.default_rng(0), [f"c{number}" for number in range(30)]
    scores = random.dirichlet(np.ones(30), 2000)
    is_true = (
        random.random(scores.shape) < 0.2 if is_multilabel else np.eye(30)[np.arange(2000) % 30] > 0
    )
    truth = [[name for name, has in zip(names, row, strict=True) if has] for row in is_true]
    table = pl.DataFrame(scores, names, orient="row").with_columns(truth=pl.Series(truth))
    table = table if is_multilabel else table.with_columns(pl.col("truth").list.first())
    curve = lm.threshold_curve(table, "truth", names, thresholds=[0.05], labels=names)
    assert curve["tp"].to_list() == (is_true & (scores >= 0.05)).sum(axis=0).tolist()
    assert curve["fp"].to_list() == (~is_true & (scores >= 0.05)).sum(axis=0).tolist()
    for name, options in [
        ("threshold_curve", {"thresholds": [0.05]}),
        ("calibration_curve", {"bins": 2}),
    ]:
        declared = catalog.measure(name)
        reading = declared.query(declared.bind(table, "truth", names, **options)).reading
        # The first column has each truth in two bins, and each other column has two truths.
        assert len(reading.source.count(reading.job).n) <= 2 * table["truth"].n_unique() + 4 * 29
