"""Group columns of the truth, of the predictions, and of both."""

import polars as pl
import pytest

import loc_metrics as lm
from engines import assert_same, cli_table
from tables import annotations, ontology

TREE = ontology("R A<R B<R C<A")
TRUTH = annotations("P:A Q:B S:C").with_columns(species=pl.Series([9606, 10090, 10090]))
PREDICTED = annotations("P:A:0.9 Q:B:0.8 S:B:0.7")
SPECIES = [(9606, 1, 1.0), (10090, 2, 2 / 3)]


def by_species(result):
    return result.select("species", "n", "fmax").rows()


@pytest.mark.parametrize("species", [None, [9606, 10090, 10090], ["9606", "10090", "10090"]])
def test_a_column_of_the_truth_splits_the_benchmark(engine, species):
    predictions = PREDICTED.with_columns(**{"species": pl.Series(species)} if species else {})
    found = engine("cafa_summary", predictions, TRUTH, TREE, group_by="species")
    assert sorted(by_species(found.cast({"species": pl.Int64}))) == SPECIES


def test_a_model_keeps_the_rows_of_the_species_that_it_skips(engine):
    predictions = pl.DataFrame(
        {"model": ["x", "y", "y"], "species": [9606, 10090, 7227], "protein": list("PQP")}
    ).with_columns(term=pl.Series(list("ABA")), score=1.0)
    summary = engine("cafa_summary", predictions, TRUTH, TREE, group_by="species")
    assert summary.select("model", "species", "fmax", "coverage").rows() == [
        ("x", 9606, 1, 1),
        ("x", 10090, None, 0),
        ("y", 9606, None, 0),
        ("y", 10090, 2 / 3, 0.5),
    ]
    counts = engine(
        "cafa_per_protein", predictions, TRUTH, TREE, threshold=summary, group_by="species"
    )
    assert counts["tp"].to_list() == [1, 0, 0, 0, 1, 0]


def test_groups_come_in_the_order_asked_for(python_engine):
    predictions = PREDICTED.join(pl.DataFrame({"fold": [2, 1]}), how="cross")
    found = python_engine("cafa_summary", predictions, TRUTH, TREE, group_by=["species", "fold"])
    assert found[:, :2].rows() == [(9606, 1), (9606, 2), (10090, 1), (10090, 2)]


def test_models_with_truths_of_their_own(engine):
    truth = annotations("P:A Q:B").with_columns(model=pl.Series(["x", "y"]))
    predictions = annotations("P:A:1 P:B:1").with_columns(model=pl.Series(["x", "y"]))
    found = engine("cafa_summary", predictions, truth, TREE)
    assert found.select("model", "n", "fmax").rows() == [("x", 1, 1), ("y", 1, None)]
    with pytest.raises(lm.InputError, match="different units"):
        lm.compare(predictions, truth, TREE, of=lm.cafa_summary)


def test_keys_that_are_spelt_apart_are_refused(engine):
    predictions = PREDICTED.with_columns(species=pl.lit("human"))
    with pytest.raises(lm.InputError, match="No prediction is for"):
        engine("cafa_summary", predictions, TRUTH, TREE, group_by="species")


def test_submission_files_are_split_by_the_truth(tmp_path):
    (folder := tmp_path / "submissions").mkdir()
    for name in "ab":
        PREDICTED.write_csv(folder / f"{name}.txt", separator="\t", include_header=False)
    TRUTH.write_csv(truth := tmp_path / "truth.tsv", separator="\t")
    TREE.write_parquet(graph := tmp_path / "go.parquet")
    found = lm.cafa_summary(folder, truth, graph, group_by="species")
    assert found["model"].to_list() == list("aabb")
    assert by_species(found) == SPECIES * 2
    assert (
        by_species(cli_table("cafa", graph, folder, truth, "--group-by", "species")) == SPECIES * 2
    )
    rows = TRUTH.with_columns(model=pl.Series(list("abb")))
    assert_same(lm.cafa_summary(folder, rows, graph)["n", "fmax"], found[:2]["n", "fmax"])


def test_files_of_two_models_do_not_merge_by_species(tmp_path):
    for name in "ab":
        PREDICTED.with_columns(TRUTH["species"]).write_parquet(tmp_path / f"{name}.parquet")
    with pytest.raises(lm.InputError, match="several submissions"):
        lm.cafa_summary(tmp_path, TRUTH, TREE, group_by="species")
