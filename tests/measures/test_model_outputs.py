"""A model's raw output gives the result of the plain table."""

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn.metrics import log_loss, make_scorer, roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB

import loc_metrics as lm
from engines import ENGINES, assert_same
from pages import undrawn_report
from tables import assert_has

NAMES = ["dog", "cat", "eel"]
ID2LABEL = dict(enumerate(NAMES))
MEASURES = ["summary", "per_class", "auc", "precision_at_coverage", "best_threshold"]

seeds = st.integers(0, 99)
sources = st.sampled_from(["frame", "lazy", "parquet", "command"])


def drawn(seed, rows=12):
    """Integer labels, among which each class occurs, and logits that favour them."""
    random = np.random.default_rng(seed)
    true = np.append([0, 1, 2], random.integers(0, 3, rows - 3))
    return true, random.normal(0, 2, (rows, 3)) + np.eye(3)[true]


def plain(true, scores):
    return pl.DataFrame({"truth": np.take(NAMES, true), **dict(zip(NAMES, scores.T, strict=True))})


@given(seeds, sources, st.sampled_from([*MEASURES, "probability_summary"]), st.booleans())
def test_logits_with_id2label(seed, source, name, is_reversed):
    true, logits = drawn(seed)
    positions = {label: place for place, label in ID2LABEL.items()} if is_reversed else ID2LABEL
    raw = pl.DataFrame({"truth": true, "out": logits})
    found = ENGINES[source](name, raw, scores="out", positions=positions, logits=True)
    assert_same(found, getattr(lm, name)(plain(true, softmax(logits, axis=1)), scores=NAMES))


def test_arrays_are_a_table():
    true, logits = drawn(0, 200)
    found = lm.probability_summary({"truth": true, "out": logits}, scores="out", logits=True)
    assert_has(found, log_loss=log_loss(true, softmax(logits, axis=1)))
    binary = {"truth": true == 1, "z": logits[:, 1:2]}
    found = lm.probability_summary(binary, scores="z", logits=True)
    assert_has(found, log_loss=log_loss(true == 1, expit(logits[:, 1])))


def test_logits_of_several_labels_per_row_get_a_sigmoid(python_engine):
    _, logits = drawn(1)
    true = (drawn(2)[1] > 0).astype(int)
    raw, options = pl.DataFrame({"truth": true, "z": logits}), {"scores": "z", "positions": NAMES}
    for name, more in (("multilabel_summary", {"threshold": 0.6}), ("probability_summary", {})):
        expected = getattr(lm, name)(raw.with_columns(z=expit(logits)), **options, **more)
        assert_same(python_engine(name, raw, **options, **more, logits=True), expected)


def test_huge_logits_and_abstentions():
    raw = pl.DataFrame({"truth": [0, 1, 1], "z": [[1e4, -1e4], [-np.inf, 3.0], None]})
    assert_has(lm.summary(raw, scores="z", logits=True), accuracy=2 / 3, coverage=2 / 3)


@pytest.mark.parametrize("columns", [NAMES, ["cat"]])
def test_probabilities_are_not_taken_for_logits(python_engine, columns):
    true, logits = drawn(0, 40)
    with pytest.raises(lm.InputError, match="as probabilities do"):
        python_engine("auc", plain(true, softmax(logits, axis=1)), scores=columns, logits=True)


def test_id2label_names_integer_labels(python_engine):
    table = pl.DataFrame({"truth": [0, 1, None, 2], "prediction": [0, 2, 1, None]})
    found = python_engine("confusion_matrix", table, positions=ID2LABEL)
    assert found.rows() == [
        ("cat", "eel", 1),
        ("dog", "dog", 1),
        ("eel", None, 1),
        (None, "cat", 1),
    ]
    sets = pl.DataFrame({"truth": [[0, 2], [1], []], "prediction": [[0], [1], [1]]})
    found = python_engine("multilabel_per_class", sets, positions=ID2LABEL)
    assert found["label", "tp", "fp", "fn"].rows() == [
        ("cat", 1, 1, 0),
        ("dog", 1, 0, 0),
        ("eel", 0, 0, 1),
    ]
    with pytest.raises(lm.InputError, match="-100"):
        python_engine("summary", table.fill_null(-100), positions=ID2LABEL)


@pytest.mark.parametrize("options", [{"scores": "p1"}, {"prefix": "p"}])
def test_id2label_names_the_classes_of_score_columns(python_engine, options):
    table = pl.DataFrame({"truth": [0, 1], "p0": [0.8, 0.3], "p1": [0.2, 0.7]})
    found = python_engine("auc", table, **options, positions={0: "ham", 1: "spam"})
    assert found["label", "roc_auc"].row(-1) == ("spam", 1)


def top_k(scores, k, form):
    rows = [[(NAMES[i], row[i]) for i in np.argsort(-row)[:k]] for row in scores]
    if form == "map":
        return pl.Series(pa.array(rows, pa.map_(pa.string(), pa.float64())))
    return pl.Series([[{"score": score, "label": label} for label, score in row] for row in rows])


@given(
    seeds, sources, st.sampled_from(MEASURES), st.integers(1, 3), st.sampled_from(["list", "map"])
)
def test_top_k_lists(seed, source, name, k, form):
    true, logits = drawn(seed)
    scores = softmax(logits, axis=1)
    raw = pl.DataFrame({"truth": np.take(NAMES, true), "top": top_k(scores, k, form)})
    kept = scores * (scores >= np.sort(scores)[:, [-k]])
    expected = getattr(lm, name)(plain(true, kept), scores=NAMES)
    assert_same(ENGINES[source](name, raw, scores="top"), expected)


def test_a_true_class_that_no_list_has_scores_0():
    lists = [[{"label": "a", "score": 0.9}], [{"label": "b", "score": 0.6}], None]
    table = pl.DataFrame({"truth": ["a", "c", "b"], "top": lists})
    stream = table.to_arrow().to_reader(1)
    assert_has(lm.summary(stream, scores="top"), accuracy=1 / 3, coverage=2 / 3)
    assert lm.auc(table[:2], scores="top")["label", "roc_auc"].row(-1) == ("c", 0.5)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ([("LABEL_0", 0.9)], [("LABEL_1", 0.6)], "None of the score columns"),
        ([("Cat", 0.9)], [("dog", 0.6)], "'Cat'.*'cat'"),
        ([("cat", 0.9), ("cat", 0.1)], [("dog", 0.6)], "twice"),
        ([("cat", -0.1)], [("dog", -0.5)], "negative score"),
    ],
)
def test_mistakes_in_top_k_lists_are_refused(python_engine, first, second, message):
    lists = [[{"label": label, "score": score} for label, score in row] for row in (first, second)]
    with pytest.raises(lm.InputError, match=message):
        python_engine("auc", pl.DataFrame({"truth": ["cat", "dog"], "top": lists}), scores="top")


@given(seeds, sources, st.sampled_from(MEASURES))
def test_sparks_vectors(seed, source, name):
    true, logits = drawn(seed)
    scores = softmax(logits, axis=1) * (logits > -1)
    vectors = [
        {"type": 1, "size": None, "indices": None, "values": row.tolist()}
        if row.all()
        else {
            "type": 0,
            "size": 3,
            "indices": row.nonzero()[0].tolist(),
            "values": row[row > 0].tolist(),
        }
        for row in scores
    ]
    fields = {
        "type": pl.Int8,
        "size": pl.Int32,
        "indices": pl.List(pl.Int32),
        "values": pl.List(pl.Float64),
    }
    raw = pl.DataFrame(
        {"truth": true * 1.0, "probability": pl.Series(vectors, dtype=pl.Struct(fields))}
    )
    expected = getattr(lm, name)(raw.with_columns(probability=scores), scores="probability")
    assert_same(ENGINES[source](name, raw, scores="probability"), expected)


@given(seeds, sources, st.sampled_from([*MEASURES, "probability_summary"]))
def test_a_vector_of_scores_per_model(seed, source, name):
    true, old = drawn(seed)
    scores = {"old": softmax(old, axis=1), "new": softmax(drawn(seed + 1)[1], axis=1)}
    wide = pl.DataFrame({"truth": true, "g": true * 0 + np.arange(12) % 2, **scores})
    long = wide.unpivot(list(scores), index=["truth", "g"], variable_name="model")
    expected = getattr(lm, name)(long, scores="value", group_by=["model", "g"])
    assert_same(ENGINES[source](name, wide, scores_by_model=list(scores), group_by="g"), expected)


MODELS = pl.DataFrame(
    {"truth": [0, 1, 0, 1], "p_old": [0.2, 0.4, 0.6, 0.7], "p_new": [0.1, 0.3, 0.2, 0.9]}
)


def test_a_probability_per_model(python_engine):
    models = {"scores_by_model": ["p_old", "p_new"]}
    found = python_engine("auc", MODELS, **models)
    assert found["model", "label", "roc_auc"].rows() == [
        (name, 1, roc_auc_score(MODELS["truth"], MODELS[name])) for name in ("p_new", "p_old")
    ]
    best = lm.best_threshold(MODELS, **models)
    assert python_engine("summary", MODELS, **models, threshold=best)["accuracy"].to_list() == [
        1,
        0.75,
    ]
    assert python_engine("auc", MODELS, scores_by_model=["p_old"])["model"].to_list() == ["p_old"]


def test_models_name_their_classes_by_mappings():
    table = MODELS.with_columns(truth=pl.Series(["ok", "fraud"] * 2), q=1 - pl.col("p_new"))
    found = lm.auc(table, scores_by_model={"a": {"fraud": "p_old"}, "b": {"fraud": "p_new"}})
    assert found["model", "roc_auc"].rows() == [("a", 0.75), ("b", 1)]
    with pytest.raises(lm.InputError, match="stands for True or 1"):
        lm.auc(table, scores_by_model=["p_old", "p_new"])
    with pytest.raises(lm.InputError, match="has scores for 'fraud', but 'b' for 'ok'"):
        lm.auc(table, scores_by_model={"a": {"fraud": "p_old"}, "b": {"ok": "q"}})
    with pytest.raises(lm.InputError, match="takes the place of"):
        lm.auc(table, scores="q", scores_by_model=["p_old"])


def test_the_manuals_recipes_for_free_text_and_for_a_scorer():
    answers = pl.DataFrame({"truth": ["cat", "dog", "dog"], "answer": ["A Cat.", "a dog!", "Hm"]})
    label = pl.col("answer").str.to_lowercase().str.extract(r"\b(cat|dog)\b")
    assert_has(lm.summary(answers, prediction=label), accuracy=2 / 3, coverage=2 / 3)

    true, features = drawn(0, 90)
    scorer = make_scorer(lambda y, p: lm.summary({"truth": y, "prediction": p})["mcc"].item())
    ours, theirs = (
        cross_val_score(GaussianNB(), features, true, scoring=scoring)
        for scoring in (scorer, "matthews_corrcoef")
    )
    assert ours == pytest.approx(theirs)


def test_a_report_takes_the_softmax_of_logits():
    true, logits = drawn(0, 60)
    raw = pl.DataFrame({"truth": np.take(NAMES, true), "z": logits})
    found = undrawn_report(raw, scores="z", positions=NAMES, logits=True)
    expected = undrawn_report(plain(true, softmax(logits, axis=1)), scores=NAMES)
    assert found.tables["Main metrics"] == expected.tables["Main metrics"]
