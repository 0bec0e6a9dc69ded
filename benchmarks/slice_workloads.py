"""Slices, beside DuckDB's GROUPING SETS."""

from functools import partial
from itertools import combinations

import polars as pl
import pyarrow.parquet as pq

from generators import cached, sliced_table
from harness import Peer, Workload, query, through


def path_of(rows, columns, is_text):
    def write(path):
        with pq.ParquetWriter(path, part(0).schema) as writer:
            for seed in range(max(1, rows // 5_000_000)):
                writer.write_table(part(seed), 122_880 if is_text else None)

    def part(seed):
        table = sliced_table(min(rows, 5_000_000), seed, columns=columns)
        texts = (pl.format(f"kind {{}} of {n}", n).alias(n) for n in table.columns[:columns])
        return (table.with_columns(texts) if is_text else table).to_arrow()

    return str(cached(f"slices-{rows}-{columns}-{is_text}.parquet", write))


def grouping_sets(path, by, depth):
    sets = (f"({', '.join(names)})" for k in range(depth + 1) for names in combinations(by, k))
    return query(
        f"""SELECT count(*) AS n, avg((truth = prediction)::INTEGER) AS accuracy
            FROM '{path()}' GROUP BY GROUPING SETS ({", ".join(sets)})"""
    )


def is_among_the_sets(ours, theirs):
    found = ours.select("n", accuracy=pl.col("^(estimate|accuracy)$").round(9))
    rounded = theirs.with_columns(pl.col("accuracy").round(9))
    assert found.join(rounded, on=["n", "accuracy"], how="semi").height == ours.height > 0


def workloads():
    for rows, columns, is_text, interfaces in (
        (5_000_000, 8, False, ("path", "frame")),
        (5_000_000, 8, True, ("path",)),
        (1_000_000, 16, False, ("path",)),
        (50_000_000, 8, False, ("path",)),
    ):
        path, by = partial(path_of, rows, columns, is_text), list("abcdefghijklmnop"[:columns])
        shape = f"{rows // 10**6}M × {columns} {'text' if is_text else 'integer'} columns"
        for name, depth, floor in (("weak_slices", 3, 10 * (rows <= 5_000_000)), ("slices", 2, 0)):
            peer = Peer(
                "DuckDB GROUPING SETS", (shape, depth), partial(grouping_sets, path, by, depth)
            )
            for interface in interfaces:
                yield Workload(
                    f"{name}, depth {depth}, {shape}, {interface}",
                    lambda i=interface, n=name, p=path, b=by, d=depth: through(
                        i, n, p(), by=b, depth=d
                    ),
                    peer,
                    is_among_the_sets,
                    floor,
                )
