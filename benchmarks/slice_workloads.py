"""Slices, beside DuckDB's GROUPING SETS, and truth in another file, beside its join."""

from functools import partial
from itertools import combinations

import numpy as np
import polars as pl
import pyarrow.parquet as pq

import loc_metrics as lm
from generators import cached, sliced_table
from harness import Peer, Workload, command, query, script, through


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


def late_labels():
    """The paths of 10M predictions and of the truth of 8M, each in an order of its own."""

    def write(rows, name, path):
        ids = np.random.default_rng(rows).permutation(rows)
        wrong = (name == "prediction") & (np.random.default_rng(0).random(rows) < 0.1)
        pl.DataFrame({"id": ids, name: ((ids % 20 == 0) ^ wrong).astype(int)}).write_parquet(path)

    sizes = {"prediction": 10_000_000, "truth": 8_000_000}
    return [str(cached(f"late-{k}.parquet", partial(write, n, k))) for k, n in sizes.items()]


def joined_in_sql(run):
    predictions, truth = late_labels()
    return run(
        f"""SELECT truth, prediction, count(*) AS n FROM '{predictions}'
            FULL JOIN '{truth}' USING (id) GROUP BY ALL"""
    )


def joined_lazily():
    predictions, truth = map(pl.scan_parquet, late_labels())
    return lambda: lm.per_class(lm.align(truth, predictions, on="id")).collect()


def joined_in_the_shell():
    predictions, truth = late_labels()
    return command("per-class", predictions, "--truth-file", truth, "--on", "id")


def same_hits(ours, theirs):
    hits = theirs.filter(pl.col("truth") == pl.col("prediction")).sort("truth")
    assert ours["tp"].to_list() == hits["n"].to_list()
    assert ours["support"].sum() == theirs.drop_nulls("truth")["n"].sum()


def workloads():
    for interface, ours, run in (
        ("lazy", joined_lazily, query),
        ("command", joined_in_the_shell, script),
    ):
        peer = Peer("DuckDB's join and group-by", interface, partial(joined_in_sql, run))
        name = f"per_class, 10M with the truth of 8M in another file, {interface}"
        # The memory is that of Polars' own streaming join of these files. A command's time
        # includes the start of Python and the imports, so it has no floor.
        yield Workload(name, ours, peer, same_hits, floor=0.7 * (run is query), megabytes=950)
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
