"""Random tables, written by four libraries in every format and dialect, give their own result."""

import csv
import datetime
import os
import random

import deltalake
import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import loc_metrics as lm
from engines import assert_same

EXAMPLES = int(os.environ.get("LOC_METRICS_EXAMPLES", 40)) // 8
LABELS = (
    [
        "a",
        "b b",
        "é",
        "x,y",
        'say "hi"',
        "one\ntwo",
        "t\tab",
        "s;t",
        "#c",
        "'1",
        "=d",
        "back\\slash",
    ],
    ["007", "1", "x"],
    ["a", "NA", "None", "null"],
    [-1, 0, 7, 2**40],
    [False, True],
)
GROUPS = (["u", "NA", "v w"], [1, 20], [datetime.date(2020, 1, 2), datetime.date(2021, 3, 4)])


def random_table(draw):
    labels, groups, rows = draw.choice(LABELS), draw.choice(GROUPS), draw.choice([0, 3, 300])
    # Every label is true and predicted somewhere, or a text file could not show its type.
    columns = {
        "truth": [*labels, *draw.choices([*labels, None], k=rows)],
        "prediction": [*labels, *draw.choices([*labels, None], k=rows)],
    }
    height = len(columns["truth"])
    columns |= {
        "g": [groups[0], *draw.choices(groups, k=height - 1)],
        "score": [draw.random() ** 9 for _ in range(height)],
        "w": draw.choices([1, 2, 5], k=height),
        "a note": draw.choices(["", "x", 'a,"b"\r\nc', None], k=height),
    }
    return pl.DataFrame(columns).select(draw.sample(list(columns), len(columns)))


def polars_csv(table, path, draw):
    table.write_csv(
        path,
        separator=draw.choice(",;\t"),
        line_terminator=draw.choice(["\n", "\r\n", "\r"]),
        quote_style=draw.choice(["necessary", "always", "non_numeric"]),
        include_bom=draw.random() < 0.3,
    )


def pandas_csv(table, path, draw):
    options = {
        "encoding": draw.choice(["utf-8", "cp1252", "utf-16"]),
        "separator": draw.choice(",;|"),
    }
    options["decimal_comma"] = draw.random() < 0.3
    table.to_pandas(use_pyarrow_extension_array=True).astype({"score": float}).to_csv(
        path,
        sep=options["separator"],
        encoding=options["encoding"],
        decimal="," if options["decimal_comma"] else ".",
        index=draw.random() < 0.5,
        quoting=draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    )
    return options


def pyarrow_csv(table, path, draw):
    style, separator = draw.choice(["needed", "all_valid"]), draw.choice(",\t")
    with pa.output_stream(str(path)) as stream:
        options = pyarrow.csv.WriteOptions(delimiter=separator, quoting_style=style)
        pyarrow.csv.write_csv(table.to_arrow(), stream, options)


def by_duckdb(*choices):
    def write(table, path, draw):
        with duckdb.connect() as connection:
            connection.register("rows", table.to_arrow())
            connection.execute(f"COPY rows TO '{path}' ({(options := draw.choice(choices))})")
        return {"escape": "\\"} if "ESCAPE" in options else None

    return write


def pyarrow_parquet(table, path, draw):
    texts = [name for name, dtype in table.schema.items() if dtype == pl.String]
    encoding = draw.choice([None, "PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
    pq.write_table(
        table.to_arrow(),
        path,
        use_dictionary=encoding is None,
        column_encoding=encoding and dict.fromkeys(texts, encoding),
        row_group_size=draw.choice([2, 100]),
        data_page_version=draw.choice(["1.0", "2.0"]),
        compression=draw.choice(["none", "gzip", "zstd"]),
    )


def categories(table, draw):
    return table.with_columns(pl.col(pl.String).cast(draw.choice([pl.String, pl.Categorical])))


def pandas_json(table, path, draw):
    table.to_pandas().to_json(
        path, orient="records", lines=draw.random() < 0.5, double_precision=15
    )


WRITERS = {
    "polars.csv": polars_csv,
    "pandas.csv": pandas_csv,
    "pandas.csv.bz2": pandas_csv,
    "pandas.csv.zip": pandas_csv,
    "pyarrow.csv": pyarrow_csv,
    "pyarrow.tsv.zst": pyarrow_csv,
    "duckdb.csv.gz": by_duckdb("DELIMITER ';'", "FORCE_QUOTE *", "ESCAPE '\\'", "NULLSTR 'NA'"),
    "polars.jsonl": lambda table, path, draw: table.write_ndjson(path),
    "polars.json": lambda table, path, draw: table.write_json(path),
    "pandas.json.gz": pandas_json,
    "duckdb.json.zst": by_duckdb("FORMAT json, ARRAY true", "FORMAT json"),
    "polars.parquet": lambda table, path, draw: categories(table, draw).write_parquet(
        path, row_group_size=draw.choice([2, 100])
    ),
    "pandas.parquet": lambda table, path, draw: table.to_pandas(date_as_object=True).to_parquet(
        path, index=True
    ),
    "pyarrow.parquet": pyarrow_parquet,
    "duckdb.parquet": by_duckdb("PARQUET_VERSION v1", "PARQUET_VERSION v2", "PARTITION_BY g"),
    "polars.arrow": lambda table, path, draw: categories(table, draw).write_ipc(
        path, compression=draw.choice(["uncompressed", "lz4"])
    ),
    "polars.arrows": lambda table, path, draw: categories(table, draw).write_ipc_stream(path),
    "pyarrow.feather": lambda table, path, draw: pyarrow.feather.write_feather(
        table.to_arrow(), path, chunksize=draw.choice([2, 100])
    ),
    "polars.xlsx": lambda table, path, draw: table.write_excel(
        path, position=draw.choice(["A1", "C3"])
    ),
    "pandas.xlsx": lambda table, path, draw: table.to_pandas().to_excel(
        path, engine="xlsxwriter", engine_kwargs={"options": {"strings_to_formulas": False}}
    ),
    "delta": lambda table, path, draw: deltalake.write_deltalake(
        path, table.to_arrow(), partition_by=draw.choice([None, "g"])
    ),
}


@pytest.mark.parametrize("name", list(WRITERS))
def test_a_written_table_gives_the_frames_result(tmp_path, name):
    for seed in range(EXAMPLES):
        draw, path = random.Random(f"{name} {seed}"), tmp_path / f"{seed} {name}"
        table = random_table(draw)
        if "json" in name and table["g"].dtype == pl.Date:
            table = table.cast({"g": pl.String})
        options = WRITERS[name](table, path, draw)
        source = lm.files(path, **(options if isinstance(options, dict) else {}))
        for function in (lm.confusion_matrix, lm.coverage_summary):
            try:
                found = function(source, group_by="g", weight="w")
            except lm.InputError as error:
                # Only what the file leaves in doubt may be refused.
                if "may be a label or a missing value" not in str(error):
                    raise
                assert "NA" in table["truth"].cast(pl.String) or name == "duckdb.csv.gz"
            else:
                assert_same(found, function(table, group_by="g", weight="w"))
