"""Every shape of table gives the result of the plain one."""

import datetime
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from hypothesis import given
from hypothesis import strategies as st

import loc_metrics as lm
from engines import ENGINES, assert_same
from tables import assert_has, calls


def from_csv(name, data, *args, **kwargs):
    """Vectors are written as Python prints them."""
    vectors = [n for n, dtype in data.schema.items() if isinstance(dtype, pl.List | pl.Array)]
    data = data.with_columns(
        pl.Series(n, [None if v is None else str(v) for v in data[n].to_list()]) for n in vectors
    )
    with tempfile.TemporaryDirectory() as folder:
        data.write_csv(f"{folder}/table.csv")
        return getattr(lm, name)(f"{folder}/table.csv", *args, **kwargs)


def from_stream(name, data, *args, **kwargs):
    return getattr(lm, name)(data.to_arrow().to_reader(4), *args, **kwargs)


SOURCES = {name: ENGINES[name] for name in ("frame", "lazy", "parquet")} | {"stream": from_stream}
EVERYWHERE = SOURCES | {"command": ENGINES["command"]}
ALPHABETS = [["cat", "dog", "eel"], [0, 1, 2], [-1, 2, 10]]


@st.composite
def scored(draw, alphabets=ALPHABETS):
    """Each label occurs in the truth. The columns s0, s1 and s2 have many ties."""
    labels = draw(st.sampled_from(alphabets))
    truth = labels + draw(st.lists(st.sampled_from([*labels, None]), max_size=12))
    random = np.random.default_rng(draw(st.integers(0, 99)))
    scores = random.choice([0.0, 0.25, 0.5, 0.75], (len(truth), len(labels)))
    columns = {f"s{place}": score for place, score in enumerate(scores.T)}
    others = {"g": random.choice(["x", "y"], len(truth)), "w": random.integers(1, 4, len(truth))}
    return pl.DataFrame({"truth": truth, **others, **columns}), labels, scores


def shapes_of(table, labels):
    """Each way to hold the scores, with the arguments that name it."""
    columns, rest = [f"s{place}" for place in range(len(labels))], table.select("truth", "g", "w")
    named = table.select(
        pl.col(c).alias(str(label)) for c, label in zip(columns, labels, strict=True)
    )
    prefixed = rest.hstack(named.select(pl.all().name.prefix(".pred_")))
    backwards = table.select(probs=pl.concat_list(columns[::-1]))
    shapes = {
        "mapped": (table, {"scores": dict(zip(labels, columns, strict=True))}),
        "named": (rest.hstack(named), {"scores": named.columns[::-1]}),
        "prefix": (prefixed.with_columns(pl.lit("x").alias(".pred_class")), {"prefix": ".pred_"}),
        "prefix beside": (prefixed, {"scores": prefixed.columns[3:], "prefix": ".pred_"}),
        "struct": (rest.hstack([named.to_struct("probs")]), {"scores": "probs"}),
        "list": (rest.hstack(backwards), {"scores": "probs", "positions": labels[::-1]}),
        "array": (
            rest.hstack(backwards.cast(pl.Array(pl.Float32, len(labels)))),
            {"scores": "probs", "positions": labels[::-1]},
        ),
    }
    if labels[0] == 0:
        shapes["places"] = (
            rest.hstack(table.select(probs=pl.concat_list(columns))),
            {"scores": "probs"},
        )
    return shapes


@given(scored(), st.sampled_from(list(EVERYWHERE)), st.data())
def test_scores_in_any_shape(drawn, source, data):
    table, labels, scores = drawn
    shapes = shapes_of(table, labels)
    shaped, shape = shapes[data.draw(st.sampled_from(list(shapes)))]
    options, run = {"group_by": "g", "weight": "w"}, EVERYWHERE[source]
    plain = table.with_columns(
        prediction=pl.Series(labels).gather(scores.argmax(axis=1)), score=scores.max(axis=1)
    )
    for name in ("confusion_matrix", "precision_at_coverage"):
        assert_same(run(name, shaped, **shape, **options), getattr(lm, name)(plain, **options))
    expected = lm.auc(table, **shapes["mapped"][1], **options)
    assert_same(run("auc", shaped, **shape, **options), expected)


@given(scored(), st.sampled_from(list(EVERYWHERE)), st.booleans(), st.data())
def test_labels_above_thresholds_in_any_shape(drawn, source, at_least_one, data):
    table, labels, scores = drawn
    shapes, cuts = shapes_of(table, labels), dict(zip(labels, [0.5, 0.75, 0.25], strict=True))
    shaped, shape = shapes[data.draw(st.sampled_from(["mapped", "named", "prefix", "struct"]))]
    truth = pl.when(pl.col("truth").is_not_null()).then(pl.concat_list("truth"))
    predicted = [
        [c for c, score in zip(labels, row, strict=True) if score >= cuts[c]]
        or [labels[row.argmax()]] * at_least_one
        for row in scores
    ]
    plain = table.select(truth).with_columns(
        prediction=pl.Series(predicted, dtype=pl.List(table["truth"].dtype))
    )
    saved = pl.DataFrame({"label": labels, "threshold": cuts.values()})
    options = {"threshold": data.draw(st.sampled_from([cuts, saved])), "at_least_one": at_least_one}
    found = EVERYWHERE[source](
        "multilabel_per_class", shaped.with_columns(truth), **shape, **options, labels=labels
    )
    assert_same(found, lm.multilabel_per_class(plain, labels=labels))


@given(
    scored([[0, 1], [False, True], ["fraud", "ok"], [-1, 1]]), st.sampled_from([*EVERYWHERE, "csv"])
)
def test_one_score_and_a_threshold(drawn, source):
    table, (negative, positive), _ = drawn
    table = table.drop("s1")
    run, scores = EVERYWHERE.get(source, from_csv), "s0" if negative == 0 else {positive: "s0"}
    predicted = pl.when(pl.col("s0") >= 0.5).then(pl.lit(positive)).otherwise(pl.lit(negative))
    expected = lm.per_class(table.with_columns(prediction=predicted), group_by="g")
    assert_same(run("per_class", table, scores=scores, threshold=0.5, group_by="g"), expected)
    assert_same(run("auc", table, scores=scores), lm.auc(table, scores={positive: "s0"}))


@given(
    st.integers(0, 99),
    st.sampled_from([*EVERYWHERE, "csv"]),
    st.sampled_from([pl.Int8, pl.Boolean, pl.Float64]),
)
def test_indicators(seed, source, dtype):
    run, labels = EVERYWHERE.get(source, from_csv), ["b", "a", "c"]
    true, predicted = np.random.default_rng(seed).integers(0, 2, (2, 9, 3))
    sets = [
        [[c for c, is_in in zip(labels, row, strict=True) if is_in] for row in side]
        for side in (true, predicted)
    ]
    plain = pl.DataFrame({"truth": [*sets[0], None], "prediction": [*sets[1], ["a"]]})
    vectors = pl.DataFrame(
        {"truth": [*true.tolist(), None], "prediction": [*predicted.tolist(), [0, 1, 0]]}
    )
    expected = lm.multilabel_summary(plain)
    assert_same(run("multilabel_summary", vectors.cast(pl.List(dtype)), positions=labels), expected)
    wide = vectors.select(
        pl.col(side).list.get(i).alias(prefix + c)
        for side, prefix in (("truth", ""), ("prediction", "p_"))
        for i, c in enumerate(labels)
    )
    wide = wide.cast(dict.fromkeys(labels, dtype))
    assert_same(run("multilabel_summary", wide, labels, prefix="p_", threshold=1), expected)
    assert_same(
        run("auc", wide, labels, prefix="p_"), lm.auc(plain.hstack(wide[:, 3:]), prefix="p_")
    )


def test_vectors_of_scores_in_a_text_file():
    table = pl.DataFrame({"truth": [0, 1, 1], "probs": [[0.99, 1.3e-08], [0.4, 0.6], [0.7, 0.3]]})
    assert_has(from_csv("summary", table, scores="probs"), accuracy=2 / 3)


def test_a_model_that_is_always_wrong_on_vectors(python_engine):
    table = pl.DataFrame({"truth": [[1, 0, 0], [0, 1, 1]], "prediction": [[0, 1, 1], [1, 0, 0]]})
    assert_has(
        python_engine("multilabel_summary", table, positions=list("abc")),
        micro_f1=0,
        hamming_loss=1,
    )


@pytest.mark.parametrize("source", [*EVERYWHERE, "csv"])
@pytest.mark.parametrize("name", ["summary", "precision_at_coverage", "multilabel_summary"])
def test_a_column_per_model(source, name):
    long = lm.example(300).with_columns(pl.col("score").cast(pl.Float64), g=pl.col("protein") % 2)
    wide = long.pivot("model", index=["protein", "truth", "g"], values=["prediction", "score"])
    models = ["transformer", "baseline", "ngram"]
    wide = wide.rename({f"prediction_{model}": model for model in models})
    options = {"separators": "|"} if "multi" in name else {}
    expected = getattr(lm, name)(long, group_by=["model", "g"], **options)
    options |= {"score": [f"score_{model}" for model in models]} if "coverage" in name else {}
    assert_same(
        EVERYWHERE.get(source, from_csv)(name, wide, prediction=models, group_by="g", **options),
        expected,
    )


TIMED = lm.example(600).with_columns(
    pl.col(pl.Float32).cast(pl.Float64),
    ts=pl.lit(datetime.datetime(2024, 2, 28)) + pl.duration(hours=pl.col("protein")),
)


@pytest.mark.parametrize("source", [*SOURCES, "csv"])
@pytest.mark.parametrize(
    "arguments",
    [
        {"group_by": pl.col("ts").dt.date()},
        {
            "group_by": [
                cs.by_name("model"),
                (pl.col("score") > pl.col("score").median()).alias("sure"),
            ]
        },
        {"group_by": pl.col("truth").str.head(1)},
        {"group_by": pl.col("model").cast(pl.Enum(["transformer", "ngram", "baseline"]))},
        {"truth": pl.col("truth") == "Nucleus", "prediction": pl.col("Nucleus") > 0.4},
        {"prediction": pl.lit("Nucleus"), "weight": pl.col("protein") % 3},
        {"prediction": lm.top_label(cs.float() - cs.by_name("score"))},
    ],
)
def test_expressions_as_columns(source, arguments):
    roles = {role: given for role, given in arguments.items() if role != "group_by"}
    groups = TIMED.select(arguments.get("group_by", []))
    plain = TIMED.select(
        **{"t": "truth", "p": "prediction"} | {role[0]: given for role, given in roles.items()}
    ).hstack(groups)
    names = {"truth": "t", "prediction": "p", "group_by": groups.columns} | {
        role: role[0] for role in roles
    }
    assert_same(
        SOURCES.get(source, from_csv)("summary", TIMED, **arguments), lm.summary(plain, **names)
    )


def test_selectors_as_scores_and_shapes_on_workers(tmp_path):
    for number, part in enumerate(TIMED.iter_slices(200)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    locations, day = cs.float() - cs.by_name("score"), pl.col("ts").dt.date()
    expected = lm.summary(TIMED.with_columns(lm.top_label(TIMED.columns[5:11]), day), group_by="ts")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_same(lm.summary(tmp_path, scores=locations, group_by=day, executor=pool), expected)
    assert_same(lm.auc(tmp_path, scores=locations * 100), lm.auc(TIMED, scores=TIMED.columns[5:11]))


def test_thresholds_by_group(python_engine):
    table = pl.DataFrame(
        {"g": [1, 1, None, None], "truth": [1, 0, 1, 0], "p": [0.9, 0.6, 0.5, 0.2]}
    )
    cuts = pl.DataFrame({"g": [1, None], "label": 1, "threshold": [0.9, 0.5]})
    assert_has(python_engine("summary", table, scores="p", threshold=cuts), accuracy=1)
    with pytest.raises(lm.InputError, match="lacks one of the groups"):
        python_engine("summary", table, scores="p", threshold=cuts[0])


def test_a_missing_class_is_named_by_the_truths_kind_or_by_labels(python_engine):
    table = pl.DataFrame({"truth": [1, 1], "p": [0.9, 0.1]})
    assert python_engine("confusion_matrix", table, scores="p", threshold=0.5).rows() == [
        (1, 0, 1),
        (1, 1, 1),
    ]
    options = {"scores": {"a": "p"}, "threshold": 0.5, "labels": ["a", "b"]}
    assert python_engine(
        "confusion_matrix", table.with_columns(truth=pl.lit("a")), **options
    ).rows() == [("a", "a", 1), ("a", "b", 1)]


SMALL = calls(
    "abc",
    "abb",
    a=[0.7, 0.2, 0.1],
    b=[0.2, 0.7, 0.5],
    other=list("aab"),
    y=[1, 2, 2],
    v=[[0.1, 0.9], [0.5, 0.5], [1.0]],
    model=["x"] * 3,
)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("summary", {"scores": ["a", "b"]}, "'c', for which there is no score column"),
        ("summary", {"scores": "a"}, "needs (--)?threshold"),
        ("summary", {"scores": "a", "threshold": 0.5}, "beside 'a' it holds 'b', 'c'"),
        ("summary", {"scores": ["a", "b"], "threshold": 0.5}, "goes with one score column"),
        ("summary", {"threshold": 0.5}, "needs (--)?scores"),
        ("summary", {"prediction": "truth", "scores": ["a", "b"]}, "does not go with"),
        ("summary", {"prefix": "prob_"}, "No column of numbers begins with 'prob_'"),
        ("summary", {"scores": ["a", "b"], "prefix": "a"}, "'b' does not begin with"),
        ("summary", {"scores": "v", "positions": ["a", "b"]}, "vector of length 1"),
        ("summary", {"truth": "y", "scores": "v"}, "vector of length 1"),
        ("summary", {"scores": ["a", "b"], "positions": ["b", "c"]}, "no column holds any"),
        ("summary", {"scores": "v", "positions": ["a", "a"]}, "each place once"),
        ("summary", {"prediction": ["prediction", "other"], "group_by": "model"}, "add the group"),
        ("auc", {"truth": "y", "scores": "a"}, "after its label"),
        ("summary", {"scores": {"a": "a", "b": "absent"}}, "no column 'absent'"),
        ("auc", {}, "Name the score columns"),
        ("auc", {"scores": {"A": "a"}}, "'A'.*'a'"),
        ("auc", {"truth": ["a", "b"], "scores": {"a": "y"}}, "0 or 1"),
        ("coverage_curve", {"scores": "a"}, "best_threshold"),
        (
            "coverage_curve",
            {"prediction": ["prediction", "other"], "score": "a"},
            "a column for each",
        ),
        ("multilabel_summary", {"scores": ["a", "b"]}, "need (--)?threshold"),
        (
            "multilabel_summary",
            {"scores": ["a", "b"], "threshold": {"a": 0.5}},
            "no threshold for 'b'",
        ),
    ],
)
def test_ordinary_mistakes_are_refused(python_engine, name, options, message):
    with pytest.raises(lm.InputError, match=message):
        python_engine(name, SMALL, **options)


@pytest.mark.parametrize("source", list(SOURCES))
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"truth": SMALL["truth"]}, "not a Series"),
        ({"truth": cs.string()}, "takes one column here"),
        ({"group_by": cs.date()}, "selects none"),
        ({"group_by": pl.col("absent") > 1}, "no column 'absent'"),
        ({"prediction": pl.col("y") * 2}, "column 'computed from y' holds numbers"),
    ],
)
def test_messages_on_expressions(source, options, message):
    with pytest.raises(lm.InputError, match=message):
        SOURCES[source]("summary", SMALL, **options)


def test_decisions_by_prefix():
    table = pl.DataFrame({"p_b": [0.6, 0.3, None], "p_a": [0.6, 0.4, None], "p_class": "x"})
    found = table.select(
        top=lm.top_label(prefix="p_"),
        above=lm.labels_above(["p_a", "p_b"], prefix="p_"),
        some=lm.labels_above(prefix="p_", at_least_one=True),
    )
    assert found.rows() == [("a", ["a", "b"], ["a", "b"]), ("a", [], ["a"]), (None, None, None)]
