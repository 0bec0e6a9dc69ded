"""The CAFA measures and the readers."""

import os
import tempfile
from functools import partial
from pathlib import Path

import polars as pl

import loc_metrics as lm
import queries
from generators import Cafa
from harness import TENTH, Peer, Workload, command, run_program, through
from label_workloads import plain_peer

LARGE = Cafa(5000)
SCORED = {
    "data": "predictions",
    "truth": "truth",
    "ontology": "ontology",
    "information": "information",
}
INPUTS = {
    "propagate": {"data": "predictions", "ontology": "ontology"},
    "information_accretion": {"data": "truth", "ontology": "ontology"},
    "cafa_curve": SCORED,
    "cafa_summary": SCORED,
    "cafa_per_protein": SCORED,
    "annotation_growth": {
        "data": "truth",
        "new": "later",
        "ontology": "ontology",
        "information": "information",
    },
    "observed_change": {
        "data": "predictions",
        "old": "truth",
        "new": "later",
        "ontology": "ontology",
    },
}
BESIDE_SUMMARY = {
    "cafa_per_term": {"data": "predictions", "truth": "truth", "ontology": "ontology"},
    "cafa_benchmark": {"data": "truth", "new": "later", "ontology": "ontology"},
    "cafa_forecast": SCORED,
}


def ours_on(interface, name, cafa):
    options = {role: cafa.table(table) for role, table in (INPUTS | BESIDE_SUMMARY)[name].items()}
    options |= {"threshold": 0.3} if name in ("cafa_per_protein", "observed_change") else {}
    return through(interface, name, options.pop("data"), **options)


def cafa_command(cafa):
    folder = cafa.folder
    return command(
        "cafa",
        folder / "go.obo",
        folder / "submissions",
        folder / "truth.tsv",
        "--information",
        folder / "ia.tsv",
    )


def protea(cafa):
    """cafaeval-protea imports as cafaeval, so it lives in an environment of its own."""
    program, folder = os.environ.get("LOC_METRICS_PROTEA"), cafa.folder
    if program is None:
        raise LookupError(
            "LOC_METRICS_PROTEA does not name the cafaeval program of cafaeval-protea"
        )

    def run():
        with tempfile.TemporaryDirectory() as output:
            run_program(
                program,
                folder / "go.obo",
                folder / "submissions",
                folder / "truth.tsv",
                "-ia",
                folder / "ia.tsv",
                "-no_orphans",
                "-threads",
                0,
                "-out_dir",
                output,
            )
            curve = pl.read_csv(Path(output, "evaluation_all.tsv"), separator="\t")
        return (
            curve.group_by(namespace="ns")
            .agg(fmax=pl.max("f"), information_fmax=pl.max("f_w"), smin=pl.min("s_w"))
            .sort("namespace")
        )

    return run


def agrees_to_three_decimals(ours, theirs):
    assert all((ours[name] - theirs[name]).abs().max() < 6e-4 for name in theirs.columns[1:])


def agrees_in_kind(ours, theirs):
    """Two sizes of one generator."""
    assert (ours["fmax"] - theirs["fmax"]).abs().max() < 0.02


def covers_the_namespaces(ours, summary):
    """The results are of different kinds; the tests hold their values to brute force."""
    assert set(ours["namespace"]) == set(summary["namespace"])


def reading(name, file, cafa):
    path = cafa.folder / file
    return lambda: getattr(lm, name)(path)


def plain_reading(file, cafa, names):
    path = cafa.folder / file
    if names is not None:
        read = partial(pl.read_csv, path, separator="\t", has_header=False, new_columns=names)
        return (lambda: read().unique().sort(names)) if names == ["protein", "term"] else read

    def obo():
        edges, spaces, is_term = [], {}, False
        for line in path.open():
            tag, _, value = line.partition(": ")
            if line.startswith("["):
                is_term = line.startswith("[Term]")
            elif is_term and tag == "id":
                term = value.strip()
            elif is_term and tag == "namespace":
                spaces[term] = value.strip()
            elif is_term and tag == "is_a":
                edges.append((term, value.split()[0]))
            elif is_term and tag == "relationship" and value.startswith("part_of "):
                edges.append((term, value.split()[1]))
        rows = [(a, b, spaces[a]) for a, b in edges if spaces[a] == spaces[b]]
        return pl.DataFrame(rows, ["term", "parent", "namespace"], orient="row").sort(pl.all())

    return obo


def same_rows(ours, theirs):
    assert (
        ours.select(theirs.columns)
        .drop_nulls()
        .unique()
        .sort(pl.all())
        .equals(theirs.unique().sort(pl.all()))
    )


def workloads():
    ours = partial(cafa_command, LARGE)
    yield Workload(
        "cafa, 1.5M from text files, command",
        ours,
        Peer("cafaeval-protea", None, partial(protea, LARGE)),
        agrees_to_three_decimals,
        10,
        1000,
    )
    yield Workload(
        "cafa, 15M from text files, command",
        partial(cafa_command, Cafa(50_000)),
        Peer(TENTH, None, ours),
        agrees_in_kind,
        1 / 11,
        2000,
    )
    summary = Peer("our cafa_summary", LARGE, partial(ours_on, "path", "cafa_summary", LARGE))
    for name in BESIDE_SUMMARY:
        yield Workload(
            f"{name}, 1.5M, path",
            partial(ours_on, "path", name, LARGE),
            summary,
            covers_the_namespaces,
            0.2 if name == "cafa_forecast" else 0.5,
        )
    for name in INPUTS:
        peer = plain_peer("sql", name, LARGE, queries.for_ontology)
        for interface in ("path", "sql"):
            yield Workload(
                f"{name}, 1.5M, {interface}", partial(ours_on, interface, name, LARGE), peer
            )
    readers = {
        "read_obo": ("go.obo", None),
        "read_annotations": ("truth.tsv", ["protein", "term"]),
        "read_predictions": ("submissions/model.tsv", ["protein", "term", "score"]),
        "read_information": ("ia.tsv", ["term", "information"]),
    }
    for name, (file, names) in readers.items():
        side = partial(plain_reading, file, LARGE, names)
        peer = Peer("Polars read_csv" if names else "Python loop", name, side)
        yield Workload(
            f"{name}, GO-sized, path", partial(reading, name, file, LARGE), peer, same_rows
        )
