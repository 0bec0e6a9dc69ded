"""The true and the predicted labels of each row, for what no measure counts."""

import numpy as np
import polars as pl
import pyarrow as pa

from loc_metrics.core.arrays import to_arrow
from loc_metrics.core.coded import encode
from loc_metrics.core.label_sets import read_sets
from loc_metrics.core.labels import number_labels
from loc_metrics.core.series import series_to_arrow
from loc_metrics.measures import shapes
from loc_metrics.output.report.predictions import Predictions
from loc_metrics.sources import open_source

SET_COLUMNS = ("truth", "prediction")


def label_sets(focus: Predictions) -> pl.DataFrame:
    """Sorted lists of the reported classes. The truth is null where a row is unlabelled."""
    arguments = {"prediction": "prediction", **focus.arguments(focus.summary)}
    reading = shapes.label_sets(open_source(focus.rows), arguments)
    names = reading.job.labels
    rows = reading.source.read(names)
    sets = [read_sets(n, encode(series_to_arrow(rows[n])), arguments["separators"]) for n in names]
    sides = [(name, own.labels) for name, own in zip(names, sets, strict=True)]
    classes, indexes = number_labels(sides, arguments["labels"])
    reported = len(classes.labels) if arguments["labels"] is None else len(arguments["labels"])
    columns = []
    for title, own, index in zip(SET_COLUMNS, sets, indexes, strict=True):
        is_kept = (index >= 0) & (index < reported)
        ends = np.append(0, np.cumsum(np.bincount(own.row[is_kept], minlength=rows.height)))
        labels = series_to_arrow(classes.series(index[is_kept]))
        mask = to_arrow(own.is_null) if title == "truth" else None
        lists = pa.LargeListArray.from_arrays(to_arrow(ends), labels, mask=mask)
        columns.append(pl.Series(title, lists).list.unique().list.sort())
    return pl.DataFrame(columns)
