"""Any call on any form of a table gives the result of the plain one in memory, or is refused.

`LOC_METRICS_CASES` sets how many cases are drawn. A new argument or shape belongs in cases.py.
"""

import os
import re

import duckdb
import numpy as np
import polars as pl
import pytest

import loc_metrics as lm
from cases import SET_MEASURES, draw_case, in_memory, pick, write_parts
from engines import command, connection, literal
from pages import undrawn_report

CASES = int(os.environ.get("LOC_METRICS_CASES", 300))
FIRST_CASE = int(os.environ.get("LOC_METRICS_FIRST_CASE", 0))
SOURCES = [
    "frame",
    "lazy",
    "stream",
    "mapping",
    "parquet",
    "parquet",
    "parquet",
    "arrow",
    "csv",
    "csv",
    "jsonl",
]


def call(case, data, options, interface):
    name = case.wrapper or case.measure
    if case.wrapper in ("bootstrap", "compare", "slices"):
        options = options | {"of": getattr(lm, case.measure)}
    if interface == "command":
        return command(name, data, **options)
    if interface == "sql":
        return in_sql(name, data, options)
    if interface == "namespace":
        return getattr(data.loc_metrics, name)(**options).lazy().collect()
    if name == "report":
        return undrawn_report(data, **options)
    return getattr(lm, name)(data, **options).lazy().collect()


def in_sql(name, paths, options):
    files = literal([str(path) for path in paths])
    connection().execute(
        f"CREATE OR REPLACE VIEW parts AS FROM read_parquet({files}, union_by_name := true)"
    )
    single = {
        key: value[0] if key in ("prediction", "score") else value for key, value in options.items()
    }
    arguments = "".join(
        f', "{key}" := {literal(value)}' for key, value in ({"truth": "truth"} | single).items()
    )
    try:
        return connection().sql(f"FROM loc_{name}('parts'{arguments})").pl()
    except duckdb.InvalidInputException as error:
        raise lm.InputError(str(error)) from error


def interfaces(case, source):
    """Those that can express the call."""
    found = ["function"]
    if case.wrapper == "report":
        return found
    if source in ("frame", "lazy"):
        return [*found, "namespace"]
    is_nested = isinstance(case.options.get("scores_by_model"), dict)
    if source not in ("stream", "mapping") and case.shape != "expression" and not is_nested:
        found.append("command")
    has_one_model = (
        len(case.options.get("prediction", "1")) == 1 and "scores_by_model" not in case.options
    )
    takes_shape = case.shape == "labels" or (
        case.shape == "mapped"
        and "summary" not in case.measure
        and "coverage" not in case.measure
        and "threshold" not in case.options
        and case.measure not in ("confusion_matrix", "per_class")
    )
    if source == "parquet" and case.wrapper is None and has_one_model and takes_shape:
        found += ["sql"] * 2
    return found


def comparable(result):
    """The rows, without what only the types decide: True is 1, and so is 1.0 in a slice's name."""
    if not isinstance(result, pl.DataFrame):
        rows = result.tables.get("Main metrics", {}).values()
        return [re.findall(r"\d\.\d+", " ".join(row.values())) for row in rows]
    result = result.with_columns(
        pl.col(pl.Datetime, pl.Date).cast(pl.String).str.replace(r"\.0+$", "").str.replace("T", " ")
    )
    text = pl.col(pl.String, pl.Categorical).cast(pl.String)
    result = result.with_columns(
        text.str.replace_all(r"\.0+\b|TIMESTAMP(_\w+)? |DATE |'", "").str.replace(
            r"(\d)T(\d)", "$1 $2"
        )
    )
    return [list(map(as_number, row)) for row in result.rows()]


def as_number(value):
    """A text file's labels and groups stay text if a number would be spelt otherwise."""
    is_word = isinstance(value, str) and not re.fullmatch(r"\d(\.\d)?", value)
    return value if value is None or is_word else float(value)


def documented_refusal(case, source, message):
    """Whether the manual says that this form of the table cannot tell what the plain one can."""
    # The labels of lists that are written as text stay text, so `labels=` cannot be numbers.
    has_written_lists = source == "csv" and case.measure in SET_MEASURES
    if has_written_lists and "labels" in case.options and "which holds text" in message:
        return True
    if case.shape == "logits" and case.plain.height < 3 and "as probabilities do" in message:
        return True
    if case.plain.height == 0 and source == "jsonl":
        return "empty" in message or "no column" in message
    return shows_no_classes(case)


def shows_no_classes(case):
    """Without a row, nothing shows the length of a vector or the labels of a list."""
    is_flat = case.shape in ("labels", "mapped", "one_score", "one_logit", "expression")
    return case.plain.height == 0 and not is_flat


def outcome(*arguments):
    """The rows of the result, or the message of a refusal. Any other exception fails the test."""
    try:
        return comparable(call(*arguments))
    except lm.InputError as error:
        return str(error)


@pytest.mark.parametrize("seed", range(FIRST_CASE, FIRST_CASE + CASES))
def test_any_form_gives_the_plain_result(seed, tmp_path):
    random = np.random.default_rng(seed)
    case = draw_case(random)
    is_flat = not any(
        isinstance(dtype, pl.Struct) or getattr(dtype, "inner", None) == pl.Struct
        for dtype in case.shaped.dtypes
    )
    # A CSV holds no structs, and JSON has no type for dates.
    unfit = {"csv": not is_flat, "jsonl": case.shaped["g"].dtype.is_temporal()}
    source = pick(random, [source for source in SOURCES if not unfit.get(source)])
    interface = pick(random, interfaces(case, source))
    if source in ("frame", "lazy", "stream", "mapping"):
        data = in_memory(random, case, source)
    else:
        data = write_parts(random, case, tmp_path, source)
    about = f"{case.wrapper} of {case.measure}, {case.shape}, {source}, {interface}, {case.plain.height} rows, {case.options}"
    print(about)

    expected = outcome(case, case.plain, case.plain_options, "function")
    found = outcome(case, data, case.options, interface)
    if isinstance(found, str):
        assert isinstance(expected, str) or documented_refusal(case, source, found), found
        assert not re.search(r"cs\.by_name|col\(|python_udf|\x1f", found)
    elif not shows_no_classes(case):
        assert not isinstance(expected, str), expected
        assert found == [pytest.approx(row, abs=1e-6) for row in expected]
