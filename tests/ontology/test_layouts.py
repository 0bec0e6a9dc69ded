"""Annotations and predictions in the forms that people keep them in."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import loc_metrics as lm
import strategies
from engines import assert_same, cli_table, frame, lazy, parquet, sql
from tables import annotations, assert_has, ontology

GRAPH = ontology("M:0 M:1<M:0 M:2<M:0 B:0 B:1<B:0", {"B:0": "b", "B:1": "b"})
JOINED = pl.DataFrame({"protein": ["P", "Q"], "term": ["M:1,B:1", "B:1"]})
FOR_Q = pl.DataFrame({"protein": ["Q"], "term": ["B:1"], "score": [0.9]})


def test_joined_terms_are_split_or_refused(engine):
    found = engine("cafa_summary", FOR_Q, JOINED, GRAPH, separators=",")
    assert_has(found.filter(namespace="b"), n=2, fmax=2 / 3)
    named = JOINED.with_columns(term=pl.Series(["Golgi; B:1", "B:1"]))
    golgi = pl.concat([FOR_Q, FOR_Q.with_columns(term=pl.lit("Golgi"))])
    for inputs in [(FOR_Q, JOINED, GRAPH), (FOR_Q, JOINED, None), (golgi, named, None)]:
        with pytest.raises(lm.InputError, match=r"looks like several.*separators"):
            engine("cafa_summary", *inputs)


def test_a_flat_label_may_hold_a_comma(engine):
    truth = JOINED.with_columns(term=pl.Series(["Cytoplasm, cytosol", "B:1"]))
    assert_has(engine("cafa_summary", FOR_Q, truth, None), n=2, fmax=2 / 3)


@pytest.mark.parametrize("cell", ["M:1,B:1", "M:1, B:1", "M:1 B:1", "['M:1', 'B:1']"])
def test_joined_terms_in_a_file_without_a_header(tmp_path, cell):
    (truth := tmp_path / "truth.tsv").write_text(f"P\t{cell}\nQ\tB:1\n")
    found = lm.cafa_summary(FOR_Q, truth, GRAPH, separators=", ")
    assert found.select("namespace", "n").rows() == [("b", 2), ("n", 1)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("P\tM:1\tM:2\n", "one column of terms"),
        ("P M:1 M:2\n", "one column of terms"),
        ("P\tM:1 M:2\nQ\tB:1\n", "looks like several"),
        ("P\tM:1\t0\nQ\tB:1\t1\n", "holds 0 and 1"),
    ],
)
def test_a_file_without_a_header_loses_nothing_silently(tmp_path, text, message):
    (truth := tmp_path / "truth.tsv").write_text(text)
    with pytest.raises(lm.InputError, match=message):
        lm.cafa_summary(FOR_Q, truth, GRAPH)


@pytest.mark.parametrize(
    ("proteins", "name", "flags"),
    [("PQ", "label", [0, 1]), ("QQ", "annotated", [False, True]), ("QQ", "y", [0.0, 1.0])],
)
def test_rows_of_0_are_refused(engine, proteins, name, flags):
    truth = pl.DataFrame({"protein": list(proteins), "term": ["M:1", "B:1"], name: flags})
    true_rows = truth[1:]
    for function, *tables in [
        ("cafa_summary", FOR_Q, truth),
        ("annotation_growth", true_rows, truth),
        ("information_accretion", truth),
        ("propagate", truth),
    ]:
        with pytest.raises(lm.InputError, match=f"'{name}' holds 0 and 1"):
            engine(function, *tables, GRAPH)
    assert_has(engine("cafa_summary", FOR_Q, true_rows, GRAPH), fmax=1)


def test_other_columns_of_0_and_1_pass(engine):
    truth = pl.DataFrame({"protein": list("PQQ"), "term": ["B:1", "B:1", "M:1"]})
    truth = truth.with_columns(
        reviewed=pl.Series([0, 1, 1]), papers=pl.Series([0, 1, 2]), part=pl.Series([0, 0, 1])
    )
    found = engine("cafa_summary", FOR_Q, truth, GRAPH, group_by="part")
    assert found.select("part", "n").rows() == [(0, 2), (1, 1)]


def test_each_namespace_has_its_own_list_of_proteins(engine):
    truth = pl.DataFrame({"protein": list("PPQQ"), "term": ["M:1", "B:1"] * 2})
    predictions = truth[[0, 3]].with_columns(score=0.9)
    lists = pl.DataFrame({"protein": ["P", "Q", "Z"], "namespace": ["n", "b", "b"]})
    found = engine("cafa_summary", predictions, truth, GRAPH, proteins=lists)
    assert found.select("n", "fmax").rows() == [(1, 1), (1, 1)]
    misspelt = lists.with_columns(namespace=pl.Series(["n", "BPO", "BPO"]))
    with pytest.raises(lm.InputError, match="has the namespace 'BPO'"):
        engine("cafa_summary", predictions, truth, GRAPH, proteins=misspelt)


def test_the_benchmark_follows_each_namespaces_list():
    new = pl.DataFrame({"protein": ["P", "P"], "term": ["M:2", "B:1"]})
    lists = pl.DataFrame({"protein": ["P"], "namespace": ["b"]})
    gained = lm.cafa_benchmark(new[:1].with_columns(term=pl.lit("M:1")), new, GRAPH, proteins=lists)
    assert gained["term"].to_list() == ["B:0", "B:1"]


KAGGLE = pl.DataFrame(
    {"EntryID": list("PPQ"), "term": ["M:1", "B:1", "B:1"], "aspect": list("FPP")}
)


def test_kaggles_columns_in_a_table(engine):
    predictions = FOR_Q.rename({"protein": "EntryID"})
    found = engine("cafa_summary", predictions, KAGGLE, GRAPH, group_by="aspect", proteins=KAGGLE)
    assert found.select("aspect", "n").rows() == [("F", 1), ("P", 2)]


@pytest.mark.parametrize("first", ["EntryID", "Entry"])
@pytest.mark.parametrize(("ending", "separator"), [("tsv", "\t"), ("csv", ",")])
def test_kaggles_file_is_split_by_aspect(tmp_path, first, ending, separator):
    truth = tmp_path / f"train_terms.{ending}"
    KAGGLE.rename({"EntryID": first}).write_csv(truth, separator=separator)
    (tmp_path / "team.tsv").write_text("Q\tB:1\t0.9\n")
    found = cli_table("cafa", "none", tmp_path / "team.tsv", truth, "--group-by", "aspect")
    assert found.select("aspect", "n").rows() == [("F", 1), ("P", 2)]


@settings(max_examples=8)
@given(strategies.ontologies(), st.data())
def test_every_layout_gives_the_long_tables_result(drawn, data):
    graph, _ = drawn
    truth, predictions = (data.draw(strategies.annotations(drawn[1], s)) for s in (False, True))
    expected = lm.cafa_summary(predictions, truth, graph).drop("unknown_terms")
    lists = truth.group_by("protein").agg("term"), predictions.group_by("protein", "score").all()
    joined = [table.with_columns(pl.col("term").list.join("; ")) for table in lists]
    positions = sorted({*truth["term"], *predictions["term"]})[::-1]

    def vectors(table, name):
        matrix = np.zeros((4, len(positions)))
        for protein, term, score in table.rows():
            place = "PQRS".index(protein), positions.index(term)
            matrix[place] = max(matrix[place], score)
        return pl.DataFrame({"protein": list("PQRS"), name: matrix})

    marks, scores = vectors(truth.with_columns(score=1), "labels"), vectors(predictions, "score")
    for run in (frame, lazy, parquet, sql):
        calls = [(lists, {}), (joined, {"separators": ";"})]
        if run is not sql:
            calls += [((marks, scores), {"positions": positions})]
            calls += [((truth, predictions.group_by("protein").all()), {})]
        for (true, predicted), options in calls:
            found = run("cafa_summary", predicted, true, graph, **options)
            assert_same(found.drop("unknown_terms"), expected)


MATRIX = pl.DataFrame({"protein": ["P", "Q"], "score": [[0.9, 0.2], [0.6, 0.7]]})


def test_vectors_as_text_from_the_shell(tmp_path):
    (tmp_path / "scores.csv").write_text('protein,score\nP,"[0.9, 0.2]"\nQ,[0.6 0.7]\n')
    (tmp_path / "truth.csv").write_text('protein,term\nP,"[1, 0]"\nQ,"[0, 1]"\n')
    (tmp_path / "terms.txt").write_text("B\nA\n")
    files = [tmp_path / name for name in ("scores.csv", "truth.csv")]
    found = cli_table("cafa", "none", *files, "--positions", tmp_path / "terms.txt")
    assert_has(found, fmax=1, fmax_threshold=0.61)


@pytest.mark.parametrize("positions", [{"A": 1, "B": 0}, {1: "A", 0: "B"}, np.array(["B", "A"])])
def test_positions_as_a_mapping_or_an_array(positions):
    found = lm.propagate(MATRIX.lazy(), None, positions=positions).collect()
    assert found.rows()[:2] == [("P", "A", 0.2), ("P", "B", 0.9)]


@pytest.mark.parametrize(
    ("predictions", "truth", "positions", "message"),
    [
        (MATRIX, annotations("P:A"), None, "positions="),
        (MATRIX, annotations("P:A"), ["A"], "length 2, but positions= names 1"),
        (MATRIX, annotations("P:A"), ["A", "A"], "each place once"),
        (MATRIX, annotations("P:A"), {"A", "B"}, "not a set"),
        (MATRIX, MATRIX, ["A", "B"], "only 0 and 1, but one holds 0.9"),
        (FOR_Q, JOINED.with_columns(term=pl.Series([[0, 1], [1, 1]])), None, "positions="),
        (MATRIX.with_columns(term=["A"]), annotations("P:A"), None, "of one length"),
    ],
)
def test_vectors_that_do_not_fit(predictions, truth, positions, message):
    with pytest.raises(lm.InputError, match=message):
        lm.cafa_summary(predictions, truth, None, positions=positions)
