"""Work that scans a source more than once."""

from collections.abc import Callable

import polars as pl

from loc_metrics.core.threads import Cluster
from loc_metrics.sources import Data, Frame, StorageOptions, open_source
from loc_metrics.sources.base import Source
from loc_metrics.sources.frames import FrameSource
from loc_metrics.sources.plans import defer
from loc_metrics.sources.streams import StreamSource


def over_scans(
    data: Data,
    compute: Callable[[Source], pl.DataFrame],
    executor: Cluster | None = None,
    storage_options: StorageOptions | None = None,
) -> Frame:
    """A LazyFrame is scanned when the result is collected. A stream passes once, so it is kept."""
    source = open_source(data, executor, storage_options)
    if isinstance(data, pl.LazyFrame):
        no_rows = FrameSource(pl.DataFrame(schema=data.collect_schema()))
        return defer(
            pl.LazyFrame({"start": [0]}), lambda _: compute(source), lambda _: compute(no_rows)
        )
    is_stream = isinstance(source, StreamSource)
    return compute(FrameSource(source.read((), others=True)) if is_stream else source)
