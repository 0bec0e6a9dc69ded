"""Saving charts without a network or a browser."""

import html
import os
from pathlib import Path
from typing import Any

from loc_metrics.errors import import_extra
from loc_metrics.output.plot.data import Chart
from loc_metrics.output.saving import CHART_ENDINGS, replacing, require_ending
from loc_metrics.output.values import printable

PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>svg {{ max-width: 100%; height: auto; }}</style>
{svg}
"""


def to_svg(spec: dict[str, Any]) -> str:
    return str(import_extra("vl_convert", "plot").vegalite_to_svg(spec, allowed_base_urls=[]))


def save(chart: Chart, path: str | os.PathLike[str]) -> None:
    """Write a chart as PNG, SVG, PDF, or an HTML page that holds the SVG and runs no script."""
    ending, svg = require_ending(path, CHART_ENDINGS), to_svg(chart.to_dict(validate=False))
    converter = import_extra("vl_convert", "plot")
    with replacing(path) as draft:
        if ending == ".png":
            draft.write_bytes(converter.svg_to_png(svg, scale=2))
        elif ending == ".pdf":
            draft.write_bytes(converter.svg_to_pdf(svg))
        else:
            page = PAGE.format(title=html.escape(printable(Path(path).stem)), svg=svg)
            draft.write_text(svg if ending == ".svg" else page, encoding="utf-8")
