import polars as pl
import pytest

import loc_metrics as lm
from engines import assert_same
from tables import annotations, assert_has, ontology

TREE = ontology("R A<R B<R C<A")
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
    monkeypatch.setattr("loc_metrics.ontology.graph.BLOCK_ROWS", 50)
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
