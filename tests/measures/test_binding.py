"""Which class a score stands for: settled by the arguments and the whole truth, or refused."""

import datetime
import math

import polars as pl
import polars.selectors as cs
import pytest

import loc_metrics as lm
from engines import assert_same
from tables import assert_has

D = pl.DataFrame
FROM_SCORES = ["auc", "best_threshold", "threshold_curve", "probability_summary", "summary"]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("auc", {"truth": "target", "scores": "target"}),
        ("auc", {"truth": ["target", "other"], "scores": ["target", "other"]}),
        ("summary", {"truth": "target", "prediction": "target"}),
        ("summary", {"truth": "target", "prediction": ["other", "target"]}),
        ("summary", {"truth": "target", "scores_by_model": ["other", "target"], "threshold": 1}),
    ],
)
def test_one_column_on_both_sides_is_refused(python_engine, name, options):
    with pytest.raises(lm.InputError, match="scored against itself"):
        python_engine(name, D({"target": [0, 1, 0, 1], "other": [1, 1, 0, 0]}), **options)


def test_a_selector_or_an_expression_on_both_sides_is_refused():
    table = D({"truth": [0, 1, 1], "p": [0.2, 0.7, 0.4]})
    with pytest.raises(lm.InputError, match="against itself"):
        lm.auc(table, scores=cs.numeric())
    with pytest.raises(lm.InputError, match="against itself"):
        lm.summary(table, pl.col("p") > 0.5, (pl.col("p") > 0.5).alias("call"))
    assert_has(lm.summary(table, prediction=pl.col("truth").shift(1)), accuracy=1 / 3)


@pytest.mark.parametrize("dtype", [pl.List(pl.Float64), pl.Array(pl.Float32, 1)])
def test_a_vector_of_length_one_is_one_score(python_engine, dtype):
    table = D({"truth": [0, 0, 1, 1], "p": pl.Series([[0.1], [0.2], [0.8], [0.9]], dtype=dtype)})
    assert_has(python_engine("auc", table, scores="p"), label=1, roc_auc=1)
    assert_has(python_engine("summary", table, scores="p", threshold=0.5), accuracy=1)
    text = table.with_columns(truth=pl.Series(["ham", "ham", "spam", "spam"]))
    assert_has(python_engine("auc", text, scores="p", positions=["spam"]), roc_auc=1)
    with pytest.raises(lm.InputError, match="positions"):
        python_engine("auc", text, scores="p")


@pytest.mark.parametrize("name", FROM_SCORES)
@pytest.mark.parametrize(
    ("truth", "labels"), [([1, 2], None), ([1, 2], [1, 2]), ([-1, 1], None), ([1, 0], [1, 0])]
)
def test_places_that_may_not_be_the_classes_are_refused(python_engine, name, truth, labels):
    table = D({"truth": truth, "p": [[0.8, 0.2], [0.3, 0.7]]})
    with pytest.raises(lm.InputError, match="positions"):
        python_engine(name, table, scores="p", labels=labels)


def test_places_from_one_are_refused_for_several_labels_per_row(python_engine):
    table = D({"truth": [[1], [1, 2]], "p": [[0.8, 0.2], [0.6, 0.7]]})
    options = {"scores": "p", "threshold": 0.5}
    with pytest.raises(lm.InputError, match="positions"):
        python_engine("multilabel_summary", table, **options)
    found = python_engine("multilabel_summary", table, **options, positions=[1, 2])
    assert_has(found, exact_match=1)


def test_positions_put_the_classes_in_any_order(python_engine):
    table = D({"truth": [1, 0], "p": [[0.9, 0.1], [0.2, 0.8]]})
    found = python_engine("probability_summary", table, scores="p", positions=[1, 0])
    assert_has(found, log_loss=-(math.log(0.9) + math.log(0.8)) / 2)


def test_a_class_may_be_absent_from_the_truth(python_engine):
    table = D({"truth": [0, 2], "p": [[0.8, 0.1, 0.1], [0.1, 0.2, 0.7]]})
    assert_has(python_engine("summary", table, scores="p"), accuracy=1)
    assert python_engine("auc", table, scores="p", labels=[2, 0])["roc_auc"].to_list() == [1, 1]


PETS = D({"truth": ["dog", "cat"], "p": [[0.9, 0.1], [0.2, 0.8]]})


@pytest.mark.parametrize(
    "positions", [{"cat": 1, "dog": 0}, {1: "cat", 0: "dog"}, {"1": "cat", "0": "dog"}]
)
def test_a_mapping_gives_the_places(python_engine, positions):
    assert_has(python_engine("summary", PETS, scores="p", positions=positions), accuracy=1)


@pytest.mark.parametrize(
    "positions", [{"cat", "dog"}, {"cat": 1, "dog": 2}, {"cat": 0, "dog": 0}, {0: 1, 1: 2, 2: 0}]
)
def test_positions_without_one_order_are_refused(positions):
    with pytest.raises(lm.InputError, match="positions="):
        lm.summary(PETS, scores="p", positions=positions)


@pytest.mark.parametrize(
    ("negative", "positive"),
    [
        ("p0", "p1"),
        (".pred_0", ".pred_1"),
        ("class_0_prob", "class_1_prob"),
        ("probFalse", "probTrue"),
        ("p_neg", "p_pos"),
    ],
)
def test_the_score_of_class_0_is_not_taken_for_class_1(python_engine, negative, positive):
    table = D({"truth": [0, 1], negative: [0.8, 0.3], positive: [0.2, 0.7]})
    with pytest.raises(lm.InputError, match=f"0={negative}"):
        python_engine("auc", table, scores=negative)
    assert_has(python_engine("auc", table, scores={0: negative}), label=0, roc_auc=1)
    assert_has(python_engine("auc", table, scores=positive), label=1, roc_auc=1)


def test_a_threshold_serves_only_its_own_class(python_engine):
    table = D({"truth": ["spam", "ham"], "spam": [0.8, 0.3], "ham": [0.2, 0.7]})
    for threshold in ({"ham": 0.9}, lm.best_threshold(table, scores=["ham"])):
        with pytest.raises(lm.InputError, match="no threshold for 'spam'"):
            python_engine("summary", table, scores=["spam"], threshold=threshold)
    binary = D({"truth": [1, 0], "p": [0.8, 0.3]})
    with pytest.raises(lm.InputError, match="no threshold"):
        python_engine("summary", binary, scores="p", threshold={0: 0.5})
    best = lm.best_threshold(binary, scores="p")
    assert_has(python_engine("summary", binary, scores="p", threshold=best), accuracy=1)


@pytest.mark.parametrize(
    "groups",
    [
        pl.Series([1.0, 2.0]),
        pl.Series([datetime.datetime(2024, 3, day, 12) for day in (1, 2)]),
        pl.Series([datetime.datetime(2024, 3, day) for day in (1, 2)]).dt.replace_time_zone(
            "Europe/Oslo"
        ),
        pl.Series([True, False]),
    ],
)
def test_thresholds_by_group_survive_a_csv(groups, tmp_path):
    table = D({"g": groups.gather([0, 0, 1, 1]), "truth": [1, 0] * 2, "p": [0.9, 0.6, 0.5, 0.2]})
    lm.best_threshold(table, scores="p", group_by="g").write_csv(saved := tmp_path / "best.csv")
    table.write_csv(text := tmp_path / "rows.csv")
    for rows in (table, text):
        assert_has(lm.summary(rows, scores="p", threshold=saved), accuracy=1)


def test_named_classes_count_though_they_never_occur(python_engine):
    true, predicted, names = [[1, 0, 0, 0], [0, 1, 0, 0]], [[1, 0, 0, 0], [1, 1, 0, 0]], "abcd"
    vectors = D({"truth": true, "prediction": predicted})
    columns = D(true, list(names), orient="row").with_columns(
        prediction=pl.Series([["a"], ["a", "b"]])
    )
    for table, options in (
        (vectors, {"positions": list(names)}),
        (vectors, {"positions": list(names), "scores": "prediction", "threshold": 1}),
        (columns, {"truth": list(names)}),
    ):
        found = python_engine("multilabel_summary", table, **options)
        assert_has(found, hamming_loss=0.125, n_labels=4, macro_recall=1)


def test_two_labels_that_are_0_and_1(python_engine):
    vectors = D({"truth": [[1, 1], [1, 1]], "prediction": [[1, 1], [0, 1]], "p": [[0.9, 0.8]] * 2})
    assert_has(python_engine("multilabel_summary", vectors, positions=[0, 1]), micro_recall=0.75)
    sets = vectors.with_columns(truth=pl.Series([[0], [0, 1]]))
    found = python_engine("multilabel_summary", sets, scores="p", threshold=0.5)
    assert_has(found, micro_precision=0.75)


def test_lists_of_integer_labels_are_no_vectors(python_engine):
    table = D({"truth": [[5, 7], [9]], "p": [[0.9, 0.8, 0.1], [0.1, 0.2, 0.7]]})
    options = {"scores": "p", "positions": [5, 7, 9]}
    assert_has(python_engine("multilabel_summary", table, **options, threshold=0.5), exact_match=1)
    assert python_engine("auc", table, **options)["roc_auc"].to_list() == [1, 1, 1]


@pytest.mark.parametrize("predicted", [[[0], [0, 1]], [["0"], ["0", "1"]]])
def test_truth_columns_named_like_integer_labels(python_engine, predicted):
    table = D({"0": [1, 1], "1": [0, 1], "prediction": predicted})
    assert_has(python_engine("multilabel_summary", table, ["0", "1"]), exact_match=1)


@pytest.mark.parametrize(
    ("prefix", "call", "names"),
    [("p", "predict", ["p0", "p1"]), (".pred_", ".pred_class", [".pred_0", ".pred_1"])],
)
def test_a_prefix_leaves_out_the_predicted_class(python_engine, prefix, call, names):
    table = D({"truth": [0, 1], call: [0, 1], names[0]: [0.8, 0.3], names[1]: [0.2, 0.7]})
    assert_has(python_engine("summary", table, prefix=prefix), accuracy=1)
    with pytest.raises(lm.InputError, match="looks like a prediction"):
        table.select(lm.top_label(prefix=prefix))


@pytest.mark.parametrize("name", ["auc", "best_threshold", "probability_summary"])
@pytest.mark.parametrize("dtype", [pl.Null, pl.Float64, pl.Int64])
def test_a_day_without_labels_keeps_the_types_of_other_days(python_engine, name, dtype):
    usual = D({"truth": [0, 1], "p": [0.2, 0.7]})
    unlabelled = usual.with_columns(truth=pl.lit(None, dtype))
    found = python_engine(name, unlabelled, scores="p")
    assert found.schema == getattr(lm, name)(usual, scores="p").schema
    assert "label" not in found.columns or set(found["label"]) <= {1}


@pytest.mark.parametrize("name", FROM_SCORES[:3])
def test_a_day_may_lack_the_scored_class(python_engine, name):
    text = D({"truth": ["ok", "ok"], "fraud": [0.2, 0.7]})
    found = python_engine(name, text, scores="fraud", labels=["fraud"])
    assert set(found["label"]) == {"fraud"}
    bits = D({"truth": [0, 0], "1": [0.2, 0.7]})
    assert_same(python_engine(name, bits, scores="1"), getattr(lm, name)(bits, scores={1: "1"}))


@pytest.mark.parametrize("labels", [None, ["ham", "spam"]])
@pytest.mark.parametrize("name", ["auc", "per_class"])
def test_text_classes_on_a_day_whose_truth_is_all_nan(python_engine, name, labels):
    table = D({"truth": [math.nan] * 2, "ham": [0.8, 0.3], "spam": [0.2, 0.7]})
    found = python_engine(name, table, scores=["ham", "spam"], labels=labels)
    assert found.schema["label"] == pl.String


def test_messages_name_the_users_columns(python_engine):
    table = D({"truth": [0, 1], "logits": [[2.0, -1.0], [0.5, 3.0]]})
    with pytest.raises(lm.InputError, match=r"Score column 'logits\[0\]' holds 2"):
        python_engine("probability_summary", table, scores="logits")


@pytest.mark.parametrize("name", FROM_SCORES[:4])
def test_labels_may_name_both_classes_of_one_score(python_engine, name):
    table = D({"truth": [0, 0], "p": [0.2, 0.7]})
    expected = getattr(lm, name)(table, scores="p")
    assert_same(python_engine(name, table, scores="p", labels=[0, 1]), expected)


def test_labels_keep_their_type_on_a_day_without_truth():
    table = D({"truth": [None, None], "prediction": [True, False]})
    assert lm.per_class(table, labels=[0, 1]).schema["label"] == pl.Int64
