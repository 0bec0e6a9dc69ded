"""Each function on ten times the input, beside itself."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import ontology_workloads
import random_workloads
import score_workloads
from generators import CHUNK_ROWS, Cafa, Table, cached
from harness import TENTH, Peer, Workload, through

# "About" ten times as long: sorts grow faster than the rows, and the cache is outgrown.
FLOOR = 1 / 15
ONE_CLASS = {"truth": "truth", "scores": {1: "score"}}
EXACT = {
    "auc": ONE_CLASS,
    "auc, tied": ONE_CLASS | {"scores": {1: "tied"}},
    "auc, skewed": ONE_CLASS | {"scores": {1: "skewed"}},
    "auc, many groups": ONE_CLASS | {"group_by": "user"},
    "auc_summary": ONE_CLASS | {"scores": {0: "skewed", 1: "score"}},
    "best_threshold": ONE_CLASS,
    "coverage_summary": {},
    "precision_at_coverage": {},
    "coverage_at_precision": {"precision": [0.8, 0.9]},
}


def binary_scores(rows):
    """Scores that are distinct, mostly 0 or else rounded, and spread over many powers of ten."""

    def chunk(start):
        random = np.random.default_rng(start)
        score, chance, other = random.random((3, CHUNK_ROWS))
        truth = (chance < score).astype(np.int8)
        columns = {
            "truth": truth,
            "prediction": truth ^ (other > 0.5 + score / 2),
            "score": score,
            "tied": score.round(2) * (score > 0.7),
            "skewed": ((1 - score) ** 12).astype(np.float32),
            "user": random.integers(0, 50_000, CHUNK_ROWS, np.int32),
        }
        return pa.table(columns)

    def write(path):
        with pq.ParquetWriter(path, chunk(0).schema) as writer:
            for start in range(0, rows, CHUNK_ROWS):
                writer.write_table(chunk(start), 500_000)

    return str(cached(f"binary-scores-{rows}.parquet", write))


def on_table(name, table):
    return through("path", name, table.path, **score_workloads.options_for(name, table))


def on_file(name, make, rows, **options):
    return through("path", name, make(rows), **options)


def grows(ours, theirs):
    assert ours.schema == theirs.schema
    assert ours.height >= theirs.height > 0


def workloads():
    tables = {
        Table(50_000_000): ("confusion_matrix", "per_class", "summary"),
        Table(5_000_000, labels="sets"): ("multilabel_per_class", "multilabel_summary"),
        **{
            replace(table, rows=10 * table.rows): [name for name in names if name not in EXACT]
            for table, names in score_workloads.FUNCTIONS.items()
        },
    }
    sides = {
        name: [partial(on_table, name, replace(table, rows=table.rows // n)) for n in (1, 10)]
        for table, names in tables.items()
        for name in names
    }
    for name in ontology_workloads.INPUTS:
        sides[name] = [
            partial(ontology_workloads.ours_on, "path", name, Cafa(n)) for n in (5000, 500)
        ]
    cells = partial(partial, random_workloads.cells)
    for name, make, rows, options in (
        ("expected_change", random_workloads.rates, 5_000_000, {"rho": 0.5}),
        ("simulate_f1", cells("f1", "own counts"), 2500, {"new": 20}),
        ("simulate_s2", cells("s2", "own counts"), 2500, {"new": 10}),
        ("simulate_ranking", random_workloads.ranked, 15_000, {"new": 10}),
        ("bootstrap", random_workloads.paired, 6_000_000, {"unit": "protein"}),
        ("compare", random_workloads.paired, 6_000_000, {"unit": "protein"}),
    ):
        sides[name] = [partial(on_file, name, make, rows // n, **options) for n in (1, 10)]
    for name, (whole, tenth) in sides.items():
        yield Workload(f"{name}, tenfold, path", whole, Peer(TENTH, name, tenth), grows, FLOOR)
    for name, options in EXACT.items():
        whole, tenth = (
            partial(on_file, name.partition(",")[0], binary_scores, rows, **options)
            for rows in (200_000_000, 20_000_000)
        )
        yield Workload(f"{name}, 200M, path", whole, Peer(TENTH, name, tenth), grows, 1 / 13, 1500)
