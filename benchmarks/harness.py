"""What a workload is, and our functions behind each interface.

A side is a function that prepares, untimed, and returns the function to time.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

import loc_metrics as lm
import loops

SCRATCH = Path(tempfile.gettempdir()) / "loc-metrics-benchmark.parquet"
PEAKS = []
TENTH = "ours on a tenth"


def same_columns(ours, theirs):
    """Every column that both have, on the rows that the peer has."""
    keys = [
        c
        for c in theirs.columns
        if c in ours.columns and (theirs[c].dtype == pl.String or c in ("target", "threshold"))
    ]
    if ours.height != theirs.height:
        ours = ours.join(theirs.select(keys), on=keys, how="semi", maintain_order="left")
    shared = [name for name in theirs.columns if name in ours.columns and name not in keys]
    assert shared
    assert ours.height == theirs.height > 0
    for name in shared:
        np.testing.assert_allclose(
            ours[name].cast(float), theirs[name].cast(float), 1e-7, 1e-7, err_msg=name
        )


@dataclass(frozen=True)
class Peer:
    """Peers with the same name and key are timed once."""

    name: str
    key: object
    side: Callable


@dataclass(frozen=True)
class Workload:
    """`floor` is the least ratio of the peer's time to ours, and `megabytes` the most memory.

    Of several peers, the fastest counts.
    """

    name: str
    ours: Callable
    peer: Peer | tuple[Peer, ...]
    check: Callable = same_columns
    floor: float = 0
    megabytes: float | None = None

    @property
    def peers(self):
        return self.peer if isinstance(self.peer, tuple) else (self.peer,)


def run_program(*command):
    """Run a program, and note its peak memory."""
    watcher = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    command = [str(word) for word in command]
    if PEAKS:
        subprocess.run(command, check=True, capture_output=True)
    else:
        # A child's peak includes its parent's size, so the first run goes through a small one.
        printed = subprocess.run(
            [sys.executable, "-c", watcher, *command], check=True, capture_output=True
        ).stdout
        PEAKS.append(int(printed.split()[-1]) / 1024)


def connect():
    import duckdb

    connection = duckdb.connect()
    connection.execute("SET enable_progress_bar = false")
    return connection


def query(text):
    connection = connect()
    return lambda: connection.sql(text).pl()


def script(text):
    """A query in a Python script of its own, which is what a command competes with."""
    program = "import duckdb, sys; duckdb.sql(sys.argv[1]).write_parquet(sys.argv[2])"
    return lambda: run_program(sys.executable, "-c", program, text, SCRATCH) or SCRATCH


def loop_peer(interface, key, path, title, name, *arguments):
    """A function of loops.py, on the file that `path` makes. It reads the file if we must."""
    function = getattr(loops, name)

    def side():
        file = path()
        if interface == "frame":
            frame = pl.read_parquet(file)
            return lambda: function(frame, *arguments)
        if interface != "command":
            return lambda: function(pl.read_parquet(file), *arguments)
        program = f"""import sys; sys.path.append({str(Path(__file__).parent)!r}); import loops
loops.{name}(loops.pl.read_parquet({file!r}), *{arguments}).write_parquet({str(SCRATCH)!r})"""
        return lambda: run_program(sys.executable, "-c", program) or SCRATCH

    where = {"command": " in a script"}.get(interface, "")
    return Peer(title + where, (key, interface == "frame"), side)


def literal(value):
    if isinstance(value, dict):
        return f"MAP({list(value)}, {list(value.values())})"
    return repr(value)


def through(interface, name, path, **options):
    """Our function `name` on the file, by one interface."""
    function = getattr(lm, name)
    if "of" in options:
        options["of"] = (
            options["of"].replace("_", "-")
            if interface == "command"
            else getattr(lm, options["of"])
        )
    if interface == "path":
        return lambda: function(path, **options)
    if interface == "lazy":
        return lambda: function(pl.scan_parquet(path), **options).collect()
    if interface == "frame":
        frame = pl.read_parquet(path)
        options = {
            k: pl.read_parquet(v) if str(v).endswith(".parquet") else v for k, v in options.items()
        }
        return lambda: function(frame, **options)
    if interface == "arrow":
        table = pl.read_parquet(path).to_arrow()
        return lambda: function(table, **options)
    if interface == "sql":
        lm.install(connection := connect())
        arguments = "".join(f", {key} := {literal(value)}" for key, value in options.items())
        return lambda: connection.sql(f"FROM loc_{name}('{path}'{arguments})").pl()
    from loc_metrics.interfaces.cli.measures import file_roles

    words = [options.pop(role, path) for role in file_roles(lm.catalog.measure(name))]
    for key, value in options.items():
        value = [f"{k}={v}" for k, v in value.items()] if isinstance(value, dict) else value
        if value != []:
            words += [
                f"--{key.replace('_', '-')}",
                ",".join(map(str, value)) if isinstance(value, list) else value,
            ]
    if name in ("simulate_f1", "simulate_s2"):
        return command("simulate", "--measure", name[-2:], *words)
    return command(lm.catalog.measure(name).command, *words)


def command(*words):
    return lambda: (
        run_program(sys.executable, "-m", "loc_metrics", *words, "-o", SCRATCH) or SCRATCH
    )
