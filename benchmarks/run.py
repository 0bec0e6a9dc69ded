"""Time each workload beside its peer, after checking that the results agree.

    python benchmarks/run.py [PATTERN] [--skip PATTERN] [--floors]

Each side runs in a process of its own, so that its peak memory is its own. Linux only.
"""

import argparse
import pickle
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl

import expression_workloads
import file_workloads
import harness
import interval_workloads
import label_workloads
import ontology_workloads
import probability_workloads
import random_workloads
import scaling_workloads
import score_workloads
import slice_workloads

TOPICS = (
    label_workloads,
    file_workloads,
    expression_workloads,
    score_workloads,
    probability_workloads,
    interval_workloads,
    slice_workloads,
    ontology_workloads,
    random_workloads,
    scaling_workloads,
)
WORKLOADS = {workload.name: workload for topic in TOPICS for workload in topic.workloads()}
MOST_RUNS, ENOUGH_SECONDS, LONG_SECONDS = 10, 1.5, 3.0
MOST_SECONDS = 240
COLUMNS = ("Workload", "Ours (s)", "Peer", "Peer (s)", "Ratio", "Floor", "Peak (MB)", "Met")
HEADING = f"| {' | '.join(COLUMNS)} |\n|---|--:|---|--:|--:|--:|--:|---|"


def measure(name, side, output):
    """The best of several runs, the first of which warms up. A long job runs once."""
    workload = WORKLOADS[name]
    run = (workload.ours if side == "ours" else workload.peers[int(side)].side)()
    Path("/proc/self/clear_refs").write_text("5")
    times, peak = [], None
    while len(times) < MOST_RUNS and (len(times) < 3 or sum(times[1:]) < ENOUGH_SECONDS):
        result, start = None, time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
        peak = (
            peak
            or int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
        )
        if min(times) > LONG_SECONDS:
            break
    result = pl.read_parquet(result) if isinstance(result, Path) else result
    Path(output).write_bytes(pickle.dumps((min(times), (harness.PEAKS or [peak])[0], result)))


def in_a_process(name, side):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, __file__, "--measure", name, side, f"{folder}/result"]
        finished = subprocess.run(command, capture_output=True, text=True, timeout=MOST_SECONDS)
        if finished.returncode:
            raise RuntimeError(finished.stderr.strip().rpartition("\n")[2])
        return pickle.loads(Path(folder, "result").read_bytes())


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "pattern", nargs="?", default="", help="run the workloads whose names match"
    )
    parser.add_argument("--skip", default="^$", help="but not those that match this")
    parser.add_argument("--floors", action="store_true", help="only those with a floor or a limit")
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        return measure(*arguments.measure)
    print(HEADING)
    timed, failures = {}, 0
    for name, workload in WORKLOADS.items():
        if not re.search(arguments.pattern, name) or re.search(arguments.skip, name):
            continue
        if arguments.floors and not (workload.floor or workload.megabytes):
            continue
        keys = [(peer.name, peer.key) for peer in workload.peers]
        try:
            timed = dict(list(timed.items())[-8:])
            for place, key in enumerate(keys):
                timed[key] = timed.get(key) or in_a_process(name, str(place))
            fastest = min(keys, key=lambda key: timed[key][0])
            peer_seconds, _, theirs = timed[fastest]
            seconds, peak, ours = in_a_process(name, "ours")
            workload.check(ours, theirs)
        except (RuntimeError, AssertionError, subprocess.TimeoutExpired) as error:
            failures += 1
            print(f"{name}: FAILED: {error!r}", file=sys.stderr, flush=True)
            continue
        ratio = peer_seconds / seconds
        is_met = ratio >= workload.floor and peak <= (workload.megabytes or peak)
        limit = f" of {workload.megabytes}" if workload.megabytes else ""
        cells = (
            name,
            f"{seconds:.3g}",
            fastest[0],
            f"{peer_seconds:.3g}",
            f"{ratio:.{2 if ratio >= 0.1 else 3}f}",
            f"{workload.floor:.2g}" if workload.floor else "",
            f"{peak:.0f}{limit}",
            ("yes" if is_met else "**no**") if workload.floor or limit else "",
        )
        print(f"| {' | '.join(cells)} |", flush=True)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
