import runpy
import shutil
import subprocess
import sysconfig
from dataclasses import replace
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest
from sklearn.metrics import precision_score, roc_auc_score

import loc_metrics as lm
from engines import assert_same, cli, connection, sql
from loc_metrics import arithmetic, metrics
from loc_metrics.interfaces.dbt import Hooks
from tables import assert_has, calls

SQL = Path(__file__).parents[2] / "sql"
QUERY = "WITH rows(truth, prediction) AS (VALUES (1, 1), (2, 1)) SELECT accuracy FROM loc_summary('rows')"


def test_an_attached_database_holds_them(tmp_path):
    attach = f"ATTACH '{tmp_path / 'a.db'}' AS"
    with duckdb.connect() as database:
        database.execute(f"""{attach} "my lib" (STORAGE_VERSION 'v1.4.0')""")
        lm.install(database, database="my lib")
        assert database.sql(QUERY).fetchall() == [(0.5,)]
        assert database.sql("SELECT current_database()").fetchall() == [("memory",)]
    with duckdb.connect() as database:
        database.execute(f"{attach} lib (READ_ONLY); SET search_path = 'main,lib.main'")
        database.execute("CREATE TABLE mine AS SELECT 1 AS truth, 0.5 AS p")
        assert database.sql("SELECT support FROM loc_auc('mine', 'truth', 'p')").fetchall() == [
            (1,)
        ]


def run_dbt(path, plugin_config):
    """The plugin's hooks in dbt's order, and a model that is a view."""
    hooks, config = Hooks(), {}
    hooks.initialize(plugin_config)
    hooks.update_connection_config(None, config)
    with duckdb.connect(path, config=config) as database:
        hooks.configure_connection(database)
        hooks.configure_cursor(cursor := database.cursor())
        cursor.execute(f"CREATE VIEW model AS {QUERY}")
        return cursor.sql("FROM model").fetchall()


def test_the_views_that_dbt_builds_keep_their_macros(tmp_path):
    assert run_dbt(tmp_path / "a.db", {}) == [(0.5,)]
    with duckdb.connect(tmp_path / "a.db") as database:
        assert database.sql("FROM model").fetchall() == [(0.5,)]


def test_dbt_on_a_file_that_cannot_store_macros(tmp_path):
    duckdb.connect(tmp_path / "a.db", config={"storage_compatibility_version": "v1.0.0"}).close()
    with pytest.raises(lm.InputError, match=r"views would lack them.*temporary: true"):
        run_dbt(tmp_path / "a.db", {})
    assert run_dbt(tmp_path / "a.db", {"temporary": True}) == [(0.5,)]


def test_no_setting_changes_a_value():
    table = lm.example(60)
    places = str(sorted(table["truth"].drop_nulls().unique()))
    with duckdb.connect() as database:
        database.execute(
            "SET integer_division = true; SET default_order = 'DESC';"
            "SET default_null_order = 'NULLS_FIRST'; SET ieee_floating_point_ops = false;"
            "SET preserve_insertion_order = false"
        )
        lm.install(database)
        for call in [
            "confusion_matrix('rows', ",
            "per_class('rows', ",
            "summary('rows', ",
            "multilabel_summary('rows', separators := '|', ",
            "coverage_curve('rows', thresholds := [0.3, 0.6], ",
            "precision_at_coverage('rows', ",
            "coverage_summary('rows', ",
            f"auc_summary('rows', 'truth', {places}, ",
            f"threshold_curve('rows', 'truth', {places}, ",
        ]:
            query = f"FROM loc_{call}group_by := 'model')"
            found, expected = (
                each.register("rows", table).sql(query).pl() for each in (database, connection())
            )
            assert_same(found, expected)


def rebuilt_macros(monkeypatch):
    text = runpy.run_path(str(SQL / "build.py"))["render"]()
    monkeypatch.setattr("loc_metrics.interfaces.macros.macro_text", lambda _: text)
    lm.install(database := duckdb.connect())
    return database


def test_a_formula_that_uses_tn_can_be_averaged(monkeypatch):
    averaged = replace(metrics.CLASS_METRICS["specificity"], averages=metrics.AVERAGES)
    monkeypatch.setitem(metrics.CLASS_METRICS, "specificity", averaged)
    table = pl.DataFrame({"truth": [["a"], ["b", "c"]], "prediction": [["a", "b"], ["b"]]})
    expected = lm.multilabel_summary(table)
    assert_has(expected, item_specificity=0.75, micro_specificity=2 / 3)
    database = rebuilt_macros(monkeypatch).register("rows", table)
    assert_same(database.sql("FROM loc_multilabel_summary('rows')").pl(), expected)


def test_a_formula_and_a_record_reach_every_interface(monkeypatch):
    monkeypatch.setattr(arithmetic, "FORMULAS", dict(arithmetic.FORMULAS))

    @arithmetic.formula
    def fdr(tp, fp):
        """False discovery rate: fp/(tp+fp)."""
        return fp / (tp + fp)

    rate = {"numerator": ("fp",), "denominator": ("tp", "fp")}
    columns = {"in_per_class": True, "averages": ("macro",)}
    record = metrics.class_metric(fdr, metrics.LOWER, **rate, **columns)
    monkeypatch.setitem(metrics.CLASS_METRICS, "fdr", record)
    table = lm.example(200).drop_nulls()
    database = rebuilt_macros(monkeypatch).register("rows", table)
    each = 1 - precision_score(table["truth"], table["prediction"], average=None)
    first = table["truth"].min()

    for per_class in (lm.per_class(table), database.sql("FROM loc_per_class('rows')").pl()):
        assert per_class["fdr"].to_list() == pytest.approx(each)
    for summary in (lm.summary(table), database.sql("FROM loc_summary('rows')").pl()):
        assert summary["macro_fdr"].item() == pytest.approx(each.mean())
    truth = lm.col("truth")
    expressions = table.select(
        truth.fdr(), truth.summary().struct["macro_fdr"], one=truth.fdr(label=first)
    )
    aggregates = database.sql(
        f"""SELECT loc_fdr_agg(truth, prediction), loc_summary_agg(truth, prediction).macro_fdr,
            loc_fdr_agg(truth, prediction, label := '{first}') FROM rows"""
    )
    for found in (expressions.row(0), *aggregates.fetchall()):
        assert found == pytest.approx((each.mean(), each.mean(), each[0]))
    assert database.sql("SELECT loc_fdr(3, 1)").fetchall() == [(0.25,)]
    with pytest.raises(duckdb.InvalidInputException, match="maximize must be one of"):
        database.sql("FROM loc_best_threshold('rows', 'truth', 'Nucleus', maximize := 'fdr')").pl()


def test_areas_follow_the_sorted_rows_through_many_threads():
    """The running totals rely on DuckDB keeping a sorted subquery's order, whatever its settings."""
    random = np.random.default_rng(0)
    table = pl.DataFrame(
        {"g": random.integers(0, 7, 400_000), "truth": random.random(400_000) < 0.3}
    ).with_columns(p=(pl.col("truth") / 4 + pl.Series(random.random(400_000))).round(5))
    table = table.with_columns(w=pl.lit(1e12).pow(pl.col("g") - 3) * pl.col("p"))
    with duckdb.connect(config={"threads": 8, "preserve_insertion_order": False}) as database:
        lm.install(database)
        database.register("given", table).execute("CREATE TABLE rows AS FROM given")
        found = database.sql("FROM loc_auc('rows', 'truth', 'p', group_by := 'g', weight := 'w')")
        assert found.pl()["roc_auc"].to_list() == pytest.approx(
            [
                roc_auc_score(rows["truth"], rows["p"], sample_weight=rows["w"])
                for rows in table.sort("g").partition_by("g")
            ],
            abs=1e-11,
        )


@pytest.mark.parametrize(
    "call",
    [
        "loc_summary('t', 'y', 'Y')",
        "loc_confusion_matrix('t', 'y', 'y')",
        "loc_multilabel_summary('t', 'sets', 'sets')",
        "loc_coverage_curve('t', 'y', 'called', 'y')",
        "loc_auc('t', 'y', 'y')",
        "loc_probability_summary('t', 'y', MAP {1: 'y'})",
    ],
)
def test_one_column_on_both_sides_is_refused(call):
    rows = "t(y, called, sets) AS (VALUES (0, 1, ['a']), (1, 1, ['b']))"
    with pytest.raises(duckdb.InvalidInputException, match="against itself"):
        connection().sql(f"WITH {rows} FROM {call}").fetchall()


@pytest.mark.parametrize("names", [("p0", "p1"), (".pred_0", ".pred_1"), ("probNo", "probYes")])
def test_the_score_of_class_0_must_say_so(names):
    table = pl.DataFrame([[0, 1], [0.75, 0.25], [0.25, 0.75]], ["truth", *names])
    with pytest.raises(lm.InputError, match=r"MAP \{0: "):
        sql("auc", table, "truth", names[0])
    assert sql("auc", table, "truth", {0: names[0]})["roc_auc"].item() == 1
    assert sql("auc", table.drop(names[1]), "truth", names[0])["roc_auc"].item() == 0


def test_the_classes_of_positions_count_though_they_never_occur():
    true, predicted = [[1, 0, 0, 0], [0, 1, 0, 0]], [[1, 0, 0, 0], [1, 1, 0, 0]]
    table = pl.DataFrame({"truth": true, "prediction": predicted, "g": [1, 2]})
    assert_has(sql("multilabel_summary", table, positions=list("abcd")), hamming_loss=0.125)
    options = {"positions": [7, 5, 3, 1], "group_by": "g"}
    for name in ("multilabel_per_class", "multilabel_summary"):
        assert_same(sql(name, table, **options), getattr(lm, name)(table, **options))


@pytest.mark.parametrize(
    ("truth", "width", "labels"), [([1, 2], 2, None), ([1, 0], 2, [1, 0]), (["a", "b"], 1, None)]
)
def test_places_that_may_not_be_the_classes_are_refused(truth, width, labels):
    table = pl.DataFrame({"truth": truth, "p": [[0.8, 0.2][:width], [0.3, 0.7][:width]]})
    with pytest.raises(lm.InputError, match="in positions"):
        sql("auc", table, "truth", "p", labels=labels)


@pytest.mark.parametrize(
    ("truth", "scores", "labels"),
    [
        ([0, 1], "vector", None),
        ([0, 0], "1", None),
        ([0, 1], "1", [0, 1]),
        (["dog", "dog"], "cat", ["cat"]),
        (["dog", "cat"], "cat", ["dog", "cat"]),
        (pl.Series([None, float("nan")]), "cat", None),
    ],
)
def test_one_score_on_odd_days(truth, scores, labels):
    p = [0.25, 0.5]
    table = pl.DataFrame({"truth": truth, "vector": [[0.25], [0.5]], "1": p, "cat": p})
    for name in ("auc", "probability_summary"):
        expected = getattr(lm, name)(table, "truth", scores, labels=labels)
        assert_same(sql(name, table, "truth", scores, labels=labels), expected)


def test_wilson_ends_exactly_at_0_and_1():
    query = (
        "SELECT max(loc_wilson(0, n).lower), min(loc_wilson(n, n).upper) FROM range(1, 999) t(n)"
    )
    assert connection().sql(query).fetchall() == [(0, 1)]


def test_the_built_file_is_not_stale():
    built = (SQL / "loc_metrics.sql").read_text("utf-8")
    is_fresh = runpy.run_path(str(SQL / "build.py"))["render"]() == built
    assert is_fresh, "run: python sql/build.py"
    assert cli("sql").stdout == built


def test_every_macro_has_a_comment():
    comments = dict(
        connection()
        .sql("SELECT function_name, comment FROM duckdb_functions() WHERE NOT internal")
        .fetchall()
    )
    assert comments["loc_per_class"] == "Score each class against the rest."
    assert all(name.startswith("loc_") and comment for name, comment in comments.items())


def test_stored_macros_outlive_the_connection(tmp_path):
    with duckdb.connect(
        tmp_path / "a.db", config={"storage_compatibility_version": "v1.4.0"}
    ) as database:
        lm.install(database)
        lm.install(database)
        assert database.cursor().sql(QUERY).fetchall() == [(0.5,)]
    with duckdb.connect(tmp_path / "a.db", read_only=True) as database:
        assert database.sql(QUERY).fetchall() == [(0.5,)]


@pytest.mark.parametrize(
    "options", [{"read_only": True}, {"config": {"storage_compatibility_version": "v1.0.0"}}]
)
def test_databases_that_cannot_store_them(tmp_path, options):
    duckdb.connect(tmp_path / "a.db", config=options.get("config", {})).close()
    with duckdb.connect(tmp_path / "a.db", **options) as database:
        lm.install(database)
        assert database.sql(QUERY).fetchall() == [(0.5,)]


@pytest.mark.parametrize("is_read_only", [False, True])
def test_the_duckdb_cli_reads_the_file(tmp_path, is_read_only):
    program = shutil.which("duckdb", path=sysconfig.get_path("scripts"))
    duckdb.connect(tmp_path / "a.db", config={"storage_compatibility_version": "v1.4.0"}).close()
    (tmp_path / "macros.sql").write_bytes(cli("sql", *["--temporary"] * is_read_only).stdout_bytes)
    lm.example(300).write_parquet(tmp_path / "in.parquet")
    script = ".output ignored\n.read macros.sql\n.output\nFROM loc_per_class('*.parquet', group_by := ['model']);"
    command = [program, "-bail", "-csv", *["-readonly"] * is_read_only, "a.db"]
    printed = subprocess.run(
        command, input=script.encode(), cwd=tmp_path, capture_output=True, check=True
    ).stdout
    assert_same(
        pl.read_csv(printed, null_values="NULL"), lm.per_class(lm.example(300), group_by="model")
    )


@pytest.mark.parametrize("name", ["data", "cells", "labels", "truth"])
def test_the_users_tables_are_not_captured(name):
    query = (
        f"WITH {name}(truth, prediction) AS (VALUES ('a', 'a')) SELECT n FROM loc_summary('{name}')"
    )
    assert connection().sql(query).fetchall() == [(1,)]


@pytest.mark.parametrize("call", ["loc_summary(t)", "loc_auc(t, 'truth', 'p')"])
def test_a_table_name_needs_no_quotes(call):
    query = f"WITH t(truth, prediction, p) AS (VALUES (1, 1, 0.5)) SELECT n FROM {call}"
    assert connection().sql(query).fetchall() == [(1,)]


def test_text_stays_text():
    evil = "x'); DROP TABLE t; --"
    table = pl.DataFrame({evil: [evil], "prediction": [evil]})
    assert sql("per_class", table, evil, labels=[evil]).select("label", "tp").row(0) == (evil, 1)


def test_a_stream_is_read_only_once():
    table = lm.example(3000)
    for name in ("summary", "precision_at_coverage"):
        connection().register("stream", table.to_arrow().to_reader(100))
        assert_same(sql(name, "stream"), getattr(lm, name)(table))


def test_checks_fire_whatever_is_selected():
    connection().register("misspelt", calls("a", "A"))
    with pytest.raises(duckdb.InvalidInputException, match="Spell them alike"):
        connection().sql("SELECT count(*) FROM loc_per_class('misspelt')").fetchall()


@pytest.mark.parametrize(("successes", "n"), [(0, 5), (5, 5), (568, 637), (10**12, 3 * 10**12)])
def test_wilson_equals_scipy(successes, n):
    ((found,),) = connection().sql(f"SELECT loc_wilson({successes}, {n})").fetchall()
    assert tuple(found.values()) == pytest.approx(
        tuple(binomtest(successes, n, successes / n).proportion_ci(method="wilson")), abs=1e-8
    )


def test_scalar_macros_give_null_or_refuse():
    assert connection().sql(
        "SELECT loc_wilson(0, 0), loc_f1(NULL, 1, 1), loc_delta_f1(0.9, 0.5, 1)"
    ).fetchall() == [(None,) * 3]
    for call in ("loc_wilson(3, 2)", "loc_f1(-1, 1, 1)", "loc_delta_f1(2, 0.5, 1)"):
        with pytest.raises(duckdb.InvalidInputException, match=r"needs|must be"):
            connection().sql(f"SELECT {call}").fetchall()
