"""Every interface behind one call, so that one test body runs on them all."""

import csv
import inspect
import io
import tempfile
from functools import cache
from pathlib import Path

import duckdb
import polars as pl
from click.testing import CliRunner
from polars.testing import assert_frame_equal

import loc_metrics as lm
from loc_metrics import catalog
from loc_metrics.interfaces.cli import main
from loc_metrics.interfaces.cli.measures import file_roles

IS_DUCKDB_1 = duckdb.__version__.startswith("1.")


def assert_same(actual, expected, **options):
    assert_frame_equal(actual, expected, **{"rel_tol": 1e-9, "abs_tol": 1e-9, **options})


def cli(*arguments):
    return CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)


def cli_table(*arguments):
    result = cli(*arguments)
    assert result.exit_code == 0, result.output
    return pl.read_csv(result.stdout_bytes, infer_schema_length=None)


def frame(name, data, *args, **kwargs):
    return getattr(data.loc_metrics, name)(*args, **kwargs)


def lazy(name, data, *args, **kwargs):
    plan = getattr(data.lazy().loc_metrics, name)(*args, **kwargs)
    result = plan.collect()
    assert result.schema == plan.collect_schema()
    return result


def parquet(name, data, *args, **kwargs):
    with tempfile.TemporaryDirectory() as folder:
        half = data.height // 2
        data[:half].write_parquet(f"{folder}/0.parquet")
        data[half:].write_parquet(f"{folder}/1.parquet", row_group_size=max(3, half // 3))
        return getattr(lm, name)(folder, *args, **kwargs)


@cache
def connection():
    # DuckDB 1.5 would take the file x.parquet for this module's function `parquet`.
    database = duckdb.connect(config={"python_enable_replacements": False})
    lm.install(database)
    return database


@cache
def takes_macros_under_over():
    with duckdb.connect() as database:
        database.execute("CREATE MACRO doubled(x) AS [sum(x)][1] * 2")
        try:
            return bool(database.execute("SELECT doubled(1) OVER ()").fetchall())
        except duckdb.Error:
            return False


@cache
def streams_few_groups_together():
    """Polars 1 parts them among its threads, so that no part shows all labels."""
    lengths = []

    def note(sums):
        lengths.append(len(sums))
        return sums

    sums = pl.sum("x").map_batches(note, pl.Int64, is_elementwise=True)
    pl.LazyFrame({"g": range(16), "x": 1}).cast(pl.Int64).group_by("g").agg(sums).collect(
        engine="streaming"
    )
    return max(lengths) == 16


def literal(value):
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, dict):
        return f"MAP({literal(list(value))}, {literal(list(value.values()))})"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(literal, value)) + "]"
    if isinstance(value, float):
        return f"'{value!r}'::DOUBLE"
    return "NULL" if value is None else str(value)


def sql(name, *args, **kwargs):
    arguments = []
    for key, value in _bound(name, args, kwargs).items():
        if isinstance(value, pl.DataFrame):
            connection().register("given", value.to_arrow())
            connection().execute(f'CREATE OR REPLACE TABLE "my {key}" AS FROM given')
            value = f'"my {key}"'
        arguments.append(f'"{key}" := {literal(value)}')
    try:
        return connection().sql(f"FROM loc_{name}({', '.join(arguments)})").pl()
    except (duckdb.InvalidInputException, duckdb.BinderException) as error:
        raise lm.InputError(str(error)) from error


def command(name, *args, **kwargs):
    bound = _bound(name, args, kwargs)
    scored = catalog.measure(bound["of"].__name__ if "of" in bound else name)
    first = next(iter(inspect.signature(scored.function).parameters))
    positional = [next(iter(bound)) if role == first else role for role in file_roles(scored)]
    with tempfile.TemporaryDirectory() as folder:
        words = [catalog.measure(name).command]
        if name in ("simulate_f1", "simulate_s2"):
            words = ["simulate", "--measure", name[-2:]]
        for key in [*positional, *(key for key in bound if key not in positional)]:
            value = bound[key]
            if key in ("terms", "proteins") and isinstance(value, list):
                value = pl.DataFrame({key[:-1]: value})
            if key in ("new", "removed") and isinstance(value, list) and "simulate" in name:
                value = pl.DataFrame(
                    dict.fromkeys(["added", "added_information", "removed"], value)
                )
            if isinstance(value, pl.DataFrame):
                value.write_parquet(path := Path(folder, f"{key}.parquet"))
                value = path
            if key in positional:
                words += value if isinstance(value, list) else ["none" if value is None else value]
            elif value is False and key in ("frequencies", "paired"):
                words.append(f"--no-{key}")
            elif value is not None and value is not False and value != []:
                words += [f"--{key.replace('_', '-')}", *([] if value is True else [_word(value)])]
        result = cli(*words, "-o", output := Path(folder, "result.parquet"))
        if result.exit_code:
            raise lm.InputError(result.stderr)
        return pl.read_parquet(output)


def _word(value):
    if isinstance(value, dict):
        value = [f"{label}={column}" for label, column in value.items()]
    if isinstance(value, list | tuple):
        csv.writer(text := io.StringIO(), lineterminator="", quoting=csv.QUOTE_ALL).writerow(value)
        return text.getvalue()
    return catalog.measure(value.__name__).command if callable(value) else value


def _bound(name, args, kwargs):
    bound = dict(inspect.signature(getattr(lm, name)).bind(*args, **kwargs).arguments)
    options = bound.pop("options", {})
    return bound | options


ENGINES = {"frame": frame, "lazy": lazy, "parquet": parquet, "sql": sql, "command": command}


def on_all_engines(name, *args, **options):
    """The result, after checking that frames, lazy plans, Parquet and SQL agree on it."""
    first = frame(name, *args, **options)
    for other in (lazy, parquet, sql):
        assert_same(other(name, *args, **options), first)
    return first
