"""Saving charts without a network or a browser."""

import os

from loc_metrics.errors import import_extra
from loc_metrics.output.plot.data import Chart
from loc_metrics.output.saving import CHART_ENDINGS, replacing, require_ending

PAGE = '<!doctype html>\n<meta charset="utf-8">\n<title>loc-metrics</title>\n{}\n'


def to_svg(chart: Chart) -> str:
    spec = chart.to_dict(validate=False)
    return str(import_extra("vl_convert", "plot").vegalite_to_svg(spec, allowed_base_urls=[]))


def save(chart: Chart, path: str | os.PathLike[str]) -> None:
    """Write a chart as PNG, SVG, or an HTML page that holds the SVG and runs no script."""
    ending, svg = require_ending(path, CHART_ENDINGS), to_svg(chart)
    with replacing(path) as draft:
        if ending == ".png":
            draft.write_bytes(import_extra("vl_convert", "plot").svg_to_png(svg, scale=2))
        else:
            draft.write_text(svg if ending == ".svg" else PAGE.format(svg), encoding="utf-8")
