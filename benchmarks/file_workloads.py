"""Formats other than Parquet."""

from functools import partial

import polars as pl

from generators import cached
from harness import Peer, Workload, through
from label_workloads import agrees_with_cells, binary_table


def json_lines():
    return str(cached("rare-class.jsonl", pl.scan_parquet(binary_table()).sink_ndjson))


def polars_reader():
    cells = pl.scan_ndjson(json_lines()).group_by("g", "truth", "prediction").agg(n=pl.len())
    return partial(cells.collect, engine="streaming")


def workloads():
    yield Workload(
        "per_class, 10M of 0/1, JSON lines, path",
        lambda: through("path", "per_class", json_lines(), group_by="g"),
        Peer("Polars' reader and group-by", "JSON lines", polars_reader),
        agrees_with_cells,
        floor=0.7,
    )
