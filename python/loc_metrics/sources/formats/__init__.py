"""One module for each format, behind the interface in `base`. `data_file.ENDINGS` chooses."""

from loc_metrics.sources.formats.arrow import Arrow
from loc_metrics.sources.formats.base import Format
from loc_metrics.sources.formats.delimited import Delimited
from loc_metrics.sources.formats.delta import Delta
from loc_metrics.sources.formats.excel import Excel
from loc_metrics.sources.formats.json_records import Json
from loc_metrics.sources.formats.parquet import Parquet

FORMATS: dict[str, Format] = {
    "parquet": Parquet(),
    "delimited": Delimited(),
    "json": Json(),
    "arrow": Arrow(),
    "excel": Excel(),
    "delta": Delta(),
}
