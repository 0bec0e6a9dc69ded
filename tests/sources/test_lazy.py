import re

import polars as pl
import pytest
from polars.io.plugins import register_io_source

import loc_metrics as lm
from engines import assert_same
from tables import calls

TABLE = lm.example(600)


@pytest.mark.parametrize(
    ("run", "columns"),
    [
        (
            lambda rows: rows.loc_metrics.per_class(group_by="model"),
            {"model", "truth", "prediction"},
        ),
        (lambda rows: rows.loc_metrics.multilabel_summary(separators="|"), {"truth", "prediction"}),
        (
            lambda rows: rows.loc_metrics.coverage_curve(thresholds=[0.5]),
            {"truth", "prediction", "score"},
        ),
        (lambda rows: rows.loc_metrics.auc("truth", ["Nucleus"]), {"truth", "Nucleus"}),
        (lambda rows: rows.loc_metrics.bootstrap(seed=1), {"truth", "prediction"}),
    ],
)
def test_a_plan_reads_only_its_columns_once_and_not_before_it_is_collected(run, columns):
    scans = []

    def scan(wanted, *_):
        scans.append(set(wanted))
        yield from TABLE.select(wanted).iter_slices(100)

    plan = run(register_io_source(scan, schema=TABLE.schema))
    assert (plan.collect_schema(), scans) == (run(TABLE).schema, [])
    assert_same(plan.collect(), run(TABLE))
    assert scans == [columns]


def test_the_scan_and_the_count_are_streaming_nodes():
    """Only the small table of counts may reach a node that gathers all its input."""
    graph = lm.summary(TABLE.lazy()).show_graph(
        raw_output=True, engine="streaming", plan_stage="physical"
    )
    (gathering,) = re.findall(r'(\d+) \[label="in-memory-map', graph)
    assert 'label="group-by' in graph
    assert f"{gathering} ->" not in graph


def test_a_plan_can_be_collected_again_and_beside_another():
    plans = [
        lm.coverage_curve(TABLE.lazy(), thresholds=[0.5]),
        lm.auc(TABLE.lazy(), "truth", ["Nucleus"]),
    ]
    for plan, result in zip(plans * 4, pl.collect_all(plans * 4), strict=True):
        assert_same(plan.collect(), result)


def test_checks_survive_a_projection_and_a_filter_does_not_leak_in():
    with pytest.raises(lm.InputError):
        lm.per_class(calls("a", "A").lazy()).select(pl.len()).collect()
    filtered = lm.per_class(TABLE.lazy()).filter(pl.col("label") == "Nucleus").head(1).collect()
    assert_same(filtered, lm.per_class(TABLE).filter(label="Nucleus"))


def test_the_global_categories_do_not_grow(tmp_path):
    kept = pl.Series(["mine"], dtype=pl.Categorical)
    table = calls("a", "a", g=["a group that no other test has"], score=[1])
    table.write_parquet(tmp_path / "a.parquet")
    for data in (table, table.lazy(), tmp_path):
        lm.coverage_curve(data, group_by="g").lazy().collect()
        lm.summary(data, group_by="g").lazy().collect()
    assert table["g"][0] not in kept.dtype.categories.to_series()
