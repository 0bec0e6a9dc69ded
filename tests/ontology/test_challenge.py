"""From two releases to a benchmark, a baseline and scores."""

import polars as pl
import pytest

import loc_metrics as lm
from tables import annotations, ontology

TREE = ontology("R A<R B<R C<A S X<S", {"S": "other", "X": "other"})


def test_kinds_of_knowledge(python_engine):
    old, new = annotations("P:A Q:X"), annotations("P:C Q:B N:X")
    assert python_engine("cafa_benchmark", old, new, TREE).rows() == [
        ("limited", "n", "Q", "B"),
        ("limited", "n", "Q", "R"),
        ("no", "other", "N", "S"),
        ("no", "other", "N", "X"),
        ("partial", "n", "P", "C"),
    ]
    assert python_engine("cafa_benchmark", old, new, TREE, proteins=["P"])["term"].to_list() == [
        "C"
    ]


def test_partial_knowledge_needs_the_old_release(engine):
    old, predictions = annotations("P:A"), annotations("P:A:1 N:B:1")
    benchmark = lm.cafa_benchmark(old, annotations("P:C N:B"), TREE)
    inputs = (predictions, benchmark, TREE)
    found = engine("cafa_summary", *inputs, known=old, group_by="knowledge")
    assert found.select("knowledge", "fmax").rows() == [("no", 1), ("partial", None)]
    assert engine("cafa_summary", *inputs, proteins=["N"])["fmax"].item() == 1
    with pytest.raises(lm.InputError, match="Pass the old release"):
        engine("cafa_summary", *inputs)


def test_a_renamed_or_merged_term_is_not_gained():
    retired = pl.DataFrame({"term": ["was_c", "was_b"], "live_term": ["C", "B"]})
    graph = pl.concat([TREE, retired], how="diagonal")
    assert lm.cafa_benchmark(
        annotations("P:was_c P:B"), annotations("P:C P:was_b"), graph
    ).is_empty()


def test_naive_scores(python_engine):
    found = python_engine(
        "naive_predictions", annotations("P:C Q:A S:B T:A Q:X"), ["Z"], TREE, min_score=0.5
    )
    assert found.rows() == [("Z", "A", 0.75), ("Z", "R", 1), ("Z", "S", 1), ("Z", "X", 1)]


@pytest.mark.parametrize("text", ["Z\nY\n", "protein\nZ\nY\n", "protein\tspecies\nZ\t1\nY\t2\n"])
def test_proteins_from_a_file(tmp_path, text):
    (path := tmp_path / "targets.txt").write_text(text)
    assert lm.naive_predictions(annotations("P:A"), path, None)["protein"].to_list() == ["Y", "Z"]


def test_refusals(monkeypatch):
    old = annotations("P:A")
    with pytest.raises(lm.InputError, match="No protein of the old release is in the new"):
        lm.cafa_benchmark(old, annotations("UniProtKB_P:C"), TREE)
    with pytest.raises(lm.InputError, match="No term of the new release"):
        lm.cafa_benchmark(old, annotations("P:go"), TREE)
    with pytest.raises(lm.InputError, match="min_score="):
        lm.naive_predictions(old, ["Z"], TREE, min_score=10)
    monkeypatch.setattr("loc_metrics.ontology.challenge.MOST_NAIVE_ROWS", 3)
    with pytest.raises(lm.InputError, match="2 terms for each of 2 proteins"):
        lm.naive_predictions(old, ["Y", "Z"], TREE)


def test_two_dates_to_scores_by_knowledge(reference):
    def release(date):
        table = pl.read_csv(
            reference / f"go_two_dates/human_{date}_direct.tsv.gz",
            separator="\t",
            infer_schema=False,
        )
        return table.select(protein=pl.col("gene_ids").str.split("|"), term="go_id").explode(
            "protein"
        )

    old, new = release("2015-07-28"), release("2018-10-26")
    names = ("go_2013_cco.obo", "go_2013_mfo.obo.gz")
    graph = pl.concat(lm.read_obo(reference / "cafa2" / name) for name in names)
    benchmark = lm.cafa_benchmark(old, new, graph)
    spaces = graph.select("term", "namespace").unique()
    before, after = (lm.propagate(table, graph).join(spaces, on="term") for table in (old, new))
    gained = after.join(before, on=["protein", "term"], how="anti")
    assert set(benchmark["protein", "term"].rows()) == set(gained["protein", "term"].rows())
    assert set(benchmark.filter(knowledge="no")["protein"]) == set(after["protein"]) - set(
        before["protein"]
    )

    naive = lm.naive_predictions(old, benchmark, graph, min_score=0.01)
    options = {"known": old, "information": lm.information_accretion(old, graph)}
    found = lm.bootstrap(
        naive,
        benchmark,
        graph,
        of=lm.cafa_summary,
        group_by="knowledge",
        resamples=100,
        seed=1,
        **options,
    ).filter(metric="fmax")
    assert found["knowledge"].to_list() == ["limited"] * 2 + ["no"] * 2 + ["partial"] * 2
    assert ((found["lower"] < found["estimate"]) & (found["estimate"] < found["upper"])).all()
    # Where nothing was known, the benchmark is the new release as it stands.
    unknown = benchmark.filter(knowledge="no")
    plain = lm.cafa_summary(naive, new, graph, proteins=unknown)
    assert found.filter(knowledge="no")["estimate"].to_list() == pytest.approx(
        plain["fmax"].to_list()
    )
