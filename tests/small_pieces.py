"""Limits so low that a small table takes the paths of a huge one, and meets every boundary."""


def shrink(monkeypatch, rows):
    """Sort at most so many rows at once, in ranges of a fifth of that, and keep the rest on disk."""
    for name, value in {
        "scores.walk.RANGE_ROWS": rows // 5,
        "scores.walk.MOST_SORTED_ROWS": rows,
        "scores.walk.MOST_REMOTE_ROWS": rows,
        "scores.external_sort.MOST_PARTITIONS": 4,
        "scores.external_sort.SLICE_ROWS": 1,
        "scores.rows.TASK_ROWS": rows,
        "counting.counts.MERGE_AFTER_CELLS": 0,
        "counting.stores.MOST_HELD_BYTES": rows,
        "counting.stores.FEWEST_WRITTEN_BYTES": 1,
    }.items():
        monkeypatch.setattr(f"loc_metrics.{name}", value)


def in_few_rows(monkeypatch):
    """A frame is read in batches of 7 rows, and its scores are walked in ranges of 3."""
    shrink(monkeypatch, 18)
    monkeypatch.setattr("loc_metrics.sources.base.BATCH_ROWS", 7)
    monkeypatch.setattr("loc_metrics.sources.base.LONG_BATCH_ROWS", 7)
