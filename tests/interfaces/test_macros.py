import runpy
import shutil
import subprocess
import sysconfig
from dataclasses import replace
from pathlib import Path

import duckdb
import polars as pl
import pytest
from scipy.stats import binomtest

import loc_metrics as lm
from engines import assert_same, cli, connection, sql
from loc_metrics import metrics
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


@pytest.mark.parametrize("version", ["v1.0.0", "latest"])
def test_the_dbt_plugin_serves_every_cursor(tmp_path, version):
    config = {"storage_compatibility_version": version}
    with duckdb.connect(tmp_path / "a.db", config=config) as database:
        hooks = Hooks()
        hooks.configure_connection(database)
        hooks.configure_cursor(cursor := database.cursor())
        assert cursor.sql(QUERY).fetchall() == [(0.5,)]


def test_no_setting_changes_a_value():
    table = lm.example(60)
    places = str(sorted(table["truth"].drop_nulls().unique()))
    with duckdb.connect() as database:
        database.execute(
            "SET integer_division = true; SET default_order = 'DESC';"
            "SET default_null_order = 'NULLS_FIRST'; SET ieee_floating_point_ops = false"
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
                own.register("rows", table).sql(query).pl() for own in (database, connection())
            )
            assert_same(found, expected)


def test_a_formula_that_uses_tn_can_be_averaged(monkeypatch):
    averaged = replace(metrics.CLASS_METRICS["specificity"], averages=metrics.AVERAGES)
    monkeypatch.setitem(metrics.CLASS_METRICS, "specificity", averaged)
    table = pl.DataFrame({"truth": [["a"], ["b", "c"]], "prediction": [["a", "b"], ["b"]]})
    expected = lm.multilabel_summary(table)
    assert_has(expected, item_specificity=0.75, micro_specificity=2 / 3)
    rebuilt = runpy.run_path(str(SQL / "build.py"))["render"]()
    monkeypatch.setattr("loc_metrics.interfaces.macros.macro_text", lambda _: rebuilt)
    with duckdb.connect() as database:
        lm.install(database)
        database.register("rows", table)
        assert_same(database.sql("FROM loc_multilabel_summary('rows')").pl(), expected)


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
