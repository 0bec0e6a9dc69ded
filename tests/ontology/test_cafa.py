import polars as pl
import pytest

import loc_metrics as lm
from engines import assert_same
from tables import annotations, assert_has, ontology

TREE = ontology("R A<R B<R C<A")
TWO_SPACES = ontology("R A<R S X<S", {"S": "other", "X": "other"})
UNIT_INFORMATION = pl.DataFrame({"term": ["A", "B"], "information": 1})


@pytest.mark.parametrize("graph", [None, TREE])
@pytest.mark.parametrize("predicted", ["P:A:0.9", "P:A:0.9 outsider:B:1 P:A:0.2"])
def test_half_the_benchmark_is_predicted(engine, graph, predicted):
    found = engine(
        "cafa_summary",
        annotations(predicted),
        annotations("P:A Q:B"),
        graph,
        information=UNIT_INFORMATION,
    )
    assert_has(
        found,
        fmax=2 / 3,
        smin=0.5,
        coverage=0.5,
        n=2,
        fmax_threshold=0.01,
        namespace=None if graph is None else "n",
    )


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
@pytest.mark.parametrize("hundredths", [29, 35, 57, 58, 70, 100])
def test_thresholds_are_exact_decimals(engine, hundredths, dtype):
    predictions = annotations(f"P:A:{hundredths / 100} P:B:{(hundredths - 1) / 100}").cast(
        {"score": dtype}
    )
    assert_has(
        engine("cafa_summary", predictions, annotations("P:A"), TREE),
        fmax=1,
        fmax_threshold=hundredths / 100,
        smin=None,
    )


def test_a_parent_in_another_namespace_is_no_false_positive(engine):
    graph = ontology("R S A<R X<S A<X", {"S": "other", "X": "other"})
    found = engine(
        "cafa_per_protein", annotations("P:A:1"), annotations("P:A P:X"), graph, threshold=0.5
    )
    assert found.select("namespace", "tp", "fp", "fn").rows() == [
        ("n", 1, 0, 0),
        ("other", 0, 0, 1),
    ]


def test_models_never_merge_and_each_gets_its_own_threshold(engine):
    models = {"x": "P:A:0.8 P:B:0.6 P:strange:1", "y": "P:A:0.3 P:B:0.1", "z": "Q:A:1"}
    predictions = pl.concat(
        annotations(text).with_columns(model=pl.lit(name)) for name, text in models.items()
    )
    truth = annotations("P:A P:lost")
    summary = engine("cafa_summary", predictions, truth, TREE)
    assert summary.select("model", "fmax_threshold", "unknown_terms").rows() == [
        ("x", 0.61, 2),
        ("y", 0.11, 1),
        ("z", None, 1),
    ]
    counts = engine("cafa_per_protein", predictions, truth, TREE, threshold=summary)
    assert counts.select("model", "tp", "fp").rows() == [("x", 1, 0), ("y", 1, 0), ("z", 0, 0)]


@pytest.mark.parametrize("thousandths", [1, 7, 9, 351, 999])
def test_a_step_gives_exact_decimals(engine, thousandths):
    predictions = annotations(f"P:A:{thousandths / 1000} P:B:{(thousandths - 1) / 1000}")
    found = engine("cafa_summary", predictions, annotations("P:A"), TREE, threshold_step=0.001)
    assert found.select("fmax", "fmax_threshold").row(0) == (1, thousandths / 1000)


def test_a_step_rounds_the_threshold_of_the_counts_up(engine):
    inputs = (annotations("P:A:0.3 P:B:0.29"), annotations("P:A"), TREE)
    assert_has(engine("cafa_per_protein", *inputs, threshold=0.25, threshold_step=0.1), tp=1, fp=0)


def test_a_score_of_zero_is_no_prediction(engine):
    predictions = annotations("P:C:0.9 P:A:0 Q:B:0")
    found = engine("cafa_summary", predictions, annotations("P:C Q:B"), TREE, propagation="fill")
    assert_has(found, fmax=2 / 3, coverage=0.5)
    filled = engine("propagate", predictions, TREE, propagation="fill")
    assert filled["score"].to_list() == [0.9, 0.9, 0.9, 0, 0]


def test_zero_is_a_score_among_log_probabilities(engine):
    inputs = (annotations("P:A:0 P:B:-2"), annotations("P:A"), TREE)
    assert_has(engine("cafa_summary", *inputs, thresholds="exact"), fmax=1, fmax_threshold=0)
    with pytest.raises(lm.InputError, match="would outrank"):
        engine("cafa_per_term", *inputs)


def test_one_model_below_the_thresholds_is_refused(engine):
    predictions = annotations("P:A:0.9 P:A:0.002").with_columns(model=pl.Series(["x", "y"]))
    with pytest.raises(lm.InputError, match=r"highest is 0\.002"):
        engine("cafa_summary", predictions, annotations("P:A"), TREE)


def test_unknown_terms_add_up_over_the_namespaces(engine):
    retired = pl.DataFrame({"term": ["obsolete"], "namespace": "other"})
    graph = pl.concat([TWO_SPACES, retired], how="diagonal")
    predictions = annotations("P:A:1 P:obsolete:1 P:strange:1 Q:strange:1")
    found = engine("cafa_summary", predictions, annotations("P:A P:X P:lost P:strange"), graph)
    assert found["unknown_terms"].to_list() == [2, 1]


def test_terms_without_information_are_reported(caplog):
    information = pl.DataFrame({"term": ["C"], "information": 1})
    lm.cafa_summary(annotations("P:B:1"), annotations("P:C"), TREE, information=information)
    assert [record.message for record in caplog.records if record.levelname == "WARNING"] == [
        "the truth: 1 terms have no information value, and weigh 0: 'A'",
        "the predictions: 1 terms have no information value, and weigh 0: 'B'",
    ]


@pytest.mark.parametrize("mode", ["full", "partial"])
def test_a_skipped_namespace_counts_as_zero(engine, mode):
    inputs = (annotations("P:A:1"), annotations("P:A P:X"), TWO_SPACES)
    assert_has(engine("cafa_score", *inputs, information=UNIT_INFORMATION, mode=mode), score=0.5)
    assert_has(engine("cafa_score", *inputs, measure="aupr", mode=mode), score=None)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("cafa_score", {}, "needs .*information"),
        ("cafa_score", {"measure": "n"}, "measure"),
        ("cafa_per_term", {"min_support": 0}, "min.support"),
    ],
)
def test_refusals_of_scores_and_terms(engine, name, options, message):
    with pytest.raises(lm.InputError, match=message):
        engine(name, annotations("P:A:1"), annotations("P:A"), TREE, **options)


def test_parquet_submissions_without_a_model_column_do_not_merge(tmp_path):
    for name in "ab":
        annotations("P:A:1").write_parquet(tmp_path / f"{name}.parquet")
    with pytest.raises(lm.InputError, match="several submissions"):
        lm.cafa_summary(tmp_path, annotations("P:A"), TREE)


def test_other_groups_and_integer_proteins(engine):
    predictions = pl.DataFrame(
        {"fold": [2, None, 1], "protein": 10, "term": list("ABA"), "score": 1}
    )
    truth = pl.DataFrame({"protein": [10, 9], "term": "A"})
    counts = engine("cafa_per_protein", predictions, truth, TREE, threshold=1, group_by="fold")
    assert counts.select("fold", "protein", "tp").rows() == [
        (1, 9, 0),
        (1, 10, 1),
        (2, 9, 0),
        (2, 10, 1),
        (None, 9, 0),
        (None, 10, 0),
    ]


def test_results_do_not_depend_on_the_blocks(monkeypatch):
    table = (
        lm.example(3000).drop_nulls().select("protein", "score", term="prediction", truth="truth")
    )
    inputs = (table, table.select("protein", term="truth"), None)
    expected = lm.cafa_curve(*inputs, thresholds="exact")
    areas = lm.cafa_per_term(*inputs)
    monkeypatch.setattr("loc_metrics.ontology.graph.BLOCK_ROWS", 50)
    monkeypatch.setattr("loc_metrics.ontology.per_term.LEAST_MERGED_ROWS", 100)
    assert_same(lm.cafa_per_term(*inputs), areas)
    assert_same(lm.cafa_curve(*inputs, thresholds="exact"), expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ontology": ontology("R A<R A<C B<A C<B D<C")}, "cycle through '[ABC]'"),
        ({"ontology": ontology("R A<R A<A")}, "cycle through 'A'"),
        ({"truth": annotations("P:go")}, "No term of the truth"),
        ({"truth": annotations("P:R")}, "benchmark is empty"),
        ({"predictions": annotations("p:A:1")}, "No prediction is for"),
        ({"predictions": annotations("P:go:1")}, "No prediction is for"),
        ({"predictions": annotations("P:A:1").clear()}, "No prediction is for"),
        ({"predictions": annotations("P:A:87")}, "87"),
        ({"predictions": annotations("P:A:nan")}, "NaN"),
        ({"information": pl.DataFrame({"term": ["A"], "information": [-1]})}, "not negative"),
        (
            {"information": pl.DataFrame({"term": ["A", "A"], "information": [1, 2]})},
            "several values",
        ),
        (
            {"information": pl.DataFrame({"term": ["go"], "information": [1]})},
            "No term of the information",
        ),
        ({"group_by": ["modle"]}, "modle"),
        ({"normalization": "mean"}, "normalization"),
        ({"propagation": "sum"}, "propagation"),
        ({"max_terms": 0}, "max.terms"),
        ({"mode": "some"}, "mode"),
        ({"known": annotations("p:B")}, "No protein of .*known"),
        ({"known": annotations("P:go")}, "No term of the .*known"),
        ({"proteins": ["p"]}, "No protein of .*proteins"),
        ({"predictions": annotations("P:A:0")}, "above 0"),
        ({"predictions": annotations("P:A:0.009")}, "below the lowest threshold, 0.01"),
        ({"thresholds": [2, 3]}, "below the lowest threshold, 2"),
        ({"thresholds": [0.001]}, "looks like a step.*threshold.step"),
        ({"thresholds": "exact", "threshold_step": 0.1}, "not both"),
        ({"threshold_step": 0}, "threshold.step"),
        ({"threshold_step": 100}, "threshold.step"),
        ({"threshold_step": 0.1, "predictions": annotations("P:A:87")}, "87"),
    ],
)
def test_refusals(engine, changes, message):
    inputs = {
        "predictions": annotations("P:A:1"),
        "truth": annotations("P:A"),
        "ontology": TREE,
    } | changes
    with pytest.raises(lm.InputError, match=message):
        engine("cafa_summary", inputs.pop("predictions"), **inputs)
