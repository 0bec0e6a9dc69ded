"""A month of synthetic nightly jobs, as one shell script over a Delta table that grows."""

import datetime
import os
import subprocess
import sysconfig

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from engines import cli

DAYS = [datetime.date(2024, 6, day) for day in range(1, 31)]
NO_LABELS, NO_POSITIVES, TWO_ROWS, BAD_MODEL = DAYS[0], DAYS[9], DAYS[14], DAYS[21]
# Each night, that day's commit and the labels that came in are moved into place.
SCRIPT = """
mkdir labels gates
for day in $(ls incoming); do
    mv incoming/$day/*.json calls/_delta_log/
    mv incoming/$day/*.csv labels/
    loc-metrics compare calls --where "day = '$day'" --group-by day \\
        --truth-file labels --on id --keep predictions \\
        --of auc --scores-by-model old,new --baseline old --by country \\
        --having "metric = 'roc_auc'" --require "coalesce(upper, 0) > -0.02" -o gates/$day.parquet
    echo $day $?
done
loc-metrics auc calls --truth-file labels --on id --keep predictions --scores new --group-by day \\
    -o daily.csv
"""


def calls_of(day):
    """Most labels come on the day, some three days later, and a tenth never."""
    random, rows = np.random.default_rng(day.day), 2 if day == TWO_ROWS else 600
    truth = (random.random(rows) < 0.2) * int(day != NO_POSITIVES)
    signal = 2 * truth - 1 + random.normal(size=rows)
    old, new = 1 / (1 + np.exp(-signal - random.normal(0, 0.2, (2, rows))))
    delay = random.choice([0, 3, 99], rows, p=[0.7, 0.2, 0.1])
    if day == TWO_ROWS:
        truth, old, new, delay = [0, 1], [0.9, 0.1], [0.8, 0.2], np.zeros(2, int)
    return pl.DataFrame(
        {
            "id": [f"{day:%d}-{row}" for row in range(rows)],
            "day": day,
            "country": random.choice(["BR", "JP"], rows),
            "old": old,
            "new": random.permutation(new) if day == BAD_MODEL else new,
            "truth": truth,
            "labelled_on": day.day + (delay + 99 if day == NO_LABELS else delay),
        }
    )


# One worker runs the month, which these tests share.
pytestmark = pytest.mark.xdist_group("nightly")


@pytest.fixture(scope="module")
def month(tmp_path_factory):
    """All the rows, and the folder and the output of the script."""
    deltalake, folder = pytest.importorskip("deltalake"), tmp_path_factory.mktemp("month")
    rows = pl.concat(map(calls_of, DAYS))
    for day in DAYS:
        calls = rows.filter(day=day).drop("truth", "labelled_on").to_arrow()
        deltalake.write_deltalake(folder / "calls", calls, mode="append", partition_by="day")
    for day, commit in zip(DAYS, sorted(folder.glob("calls/_delta_log/*.json")), strict=True):
        (incoming := folder / "incoming" / str(day)).mkdir(parents=True)
        commit.rename(incoming / commit.name)
        rows.filter(labelled_on=day.day).select("id", "truth").write_csv(incoming / f"{day}.csv")
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    ran = subprocess.run(
        ["bash", "-c", SCRIPT],
        cwd=folder,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    return rows, folder, ran


def area(rows, scores):
    return roc_auc_score(rows["truth"], rows[scores]) if rows["truth"].n_unique() == 2 else None


def test_the_gate_stops_the_one_bad_night(month):
    _, _, ran = month
    statuses = [f"{day} {3 if day == BAD_MODEL else 0}" for day in DAYS]
    assert (ran.stdout.splitlines(), ran.returncode) == (statuses, 0), ran.stderr


def test_the_saved_results_stack_and_hold_each_nights_labels(month):
    rows, folder, _ = month
    gates = pl.read_parquet(folder / "gates").filter(slice="TRUE")
    assert gates["day"].to_list() == DAYS
    for day, new, old in gates.select("day", "estimate_a", "estimate_b").rows():
        known = rows.filter(day=day, labelled_on=day.day)
        assert (new, old) == pytest.approx((area(known, "new"), area(known, "old")))


def test_late_labels_count_on_the_day_of_their_prediction(month):
    rows, folder, _ = month
    known = [rows.filter(pl.col("labelled_on") <= len(DAYS), day=day) for day in DAYS]
    daily = pl.read_csv(folder / "daily.csv")
    assert daily["n"].to_list() == list(map(len, known))
    assert daily["roc_auc"].to_list() == pytest.approx([area(day, "new") for day in known])


@pytest.mark.parametrize(
    "command",
    [
        "summary --threshold 0.5 --interval",
        "per-class --threshold 0.5 --labels 0,1",
        "confusion-matrix --threshold 0.5",
        "weak-slices --threshold 0.5 --by country --metric recall --label 1 --require-empty",
        "slices --of auc --by country",
        "probability-summary --interval",
        "calibration-curve",
        "best-threshold",
    ],
)
def test_no_odd_day_fails_or_changes_the_types(month, command, monkeypatch):
    monkeypatch.chdir(month[1])
    joined = "calls --truth-file labels --on id --keep predictions --scores new -o odd.parquet"
    schemas = []
    for day in (DAYS[1], NO_LABELS, NO_POSITIVES, TWO_ROWS):
        result = cli(*command.split(), *joined.split(), "--where", f"day = '{day}'")
        assert result.exit_code == 0, (day, result.stderr)
        schemas.append(pl.read_parquet_schema("odd.parquet"))
    assert schemas == schemas[:1] * 4
