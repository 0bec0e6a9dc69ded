"""Short ways to write test tables."""

import inspect

import polars as pl

from loc_metrics import catalog
from oracles import close


def calls(truth, prediction, **columns):
    """`aab` is three rows, and `-` is null."""
    labels = [[None if c == "-" else c for c in text] for text in (truth, prediction)]
    schema = {"truth": pl.String, "prediction": pl.String}
    return pl.DataFrame(
        {**dict(zip(schema, labels, strict=True)), **columns}, schema_overrides=schema
    )


def annotations(text):
    """`P:A Q:B`, or with scores `P:A:0.9`."""
    rows = [entry.split(":") for entry in text.split()]
    table = pl.DataFrame(rows, ["protein", "term", "score"][: len(rows[0])], orient="row")
    return table.with_columns(pl.col("^score$").cast(pl.Float64))


def ontology(text, namespaces=None):
    """`R A<R B<A`: roots, and children with a parent each."""
    rows = [(*entry.split("<"), None)[:2] for entry in text.split()]
    return pl.DataFrame(
        [(term, parent, (namespaces or {}).get(term, "n"), term) for term, parent in rows],
        dict.fromkeys(["term", "parent", "namespace", "live_term"], pl.String),
        orient="row",
    )


def assert_has(table, **expected):
    """The one row has these values, to the six decimals that checked values are given in."""
    row = only(table)
    assert {name: row[name] for name in expected} == {
        k: close(v, 6e-7) for k, v in expected.items()
    }


def only(table):
    assert table.height == 1
    return table.row(0, named=True)


COUNTED = [m.name for m in catalog.measures() if m.reads and m.name in catalog.HOMES]


def counted_options(name, scores):
    """What a counted measure needs beyond its defaults, on `lm.example`."""
    if "prediction" not in inspect.signature(catalog.load(name)).parameters:
        return {"scores": scores}
    return {"separators": "|"} if name.startswith("multilabel") else {}
