"""Each function on ten times the input, beside itself."""

from dataclasses import replace
from functools import partial

import ontology_workloads
import random_workloads
import score_workloads
from generators import Cafa, Table
from harness import TENTH, Peer, Workload, through

# "About" ten times as long: sorts grow faster than the rows, and the cache is outgrown.
FLOOR = 1 / 15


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
            replace(table, rows=10 * table.rows): names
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
        ("simulate_f1", cells("f1", "own counts"), 2500, {"new": 10**6}),
        ("simulate_s2", cells("s2", "own counts"), 2500, {"new": 10}),
        ("simulate_ranking", random_workloads.ranked, 15_000, {"new": 10}),
        ("bootstrap", random_workloads.paired, 6_000_000, {"unit": "protein"}),
        ("compare", random_workloads.paired, 6_000_000, {"unit": "protein"}),
    ):
        sides[name] = [partial(on_file, name, make, rows // n, **options) for n in (1, 10)]
    for name, (whole, tenth) in sides.items():
        yield Workload(f"{name}, tenfold, path", whole, Peer(TENTH, name, tenth), grows, FLOOR)
