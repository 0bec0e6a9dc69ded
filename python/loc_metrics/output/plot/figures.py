"""The analyses of Figures 2 to 6 in the supplement of Jiang et al., Bioinformatics 30(17), 2014."""

from collections.abc import Callable, Iterator
from typing import Any

import altair as alt
import numpy as np
import polars as pl

from loc_metrics.incompleteness.expected import expected_change
from loc_metrics.incompleteness.grids import f1_grid, s2_grid
from loc_metrics.incompleteness.simulation import simulate_f1, simulate_s2
from loc_metrics.output.plot import changes
from loc_metrics.output.plot.data import Chart

KNOWN_TERMS, KNOWN_INFORMATION = 50, 20
SYNTHETIC_SIZES = 1000


def supplement_figures(
    growth: pl.DataFrame | None, steps: int, trials: int, seed: int
) -> Iterator[tuple[str, Chart]]:
    """Each figure's name and chart.

    The supplement does not give the sizes behind Figures 5 and 6. They come from `growth`, a result
    of `annotation_growth`, or else are synthetic: exponential, with half of what is known as mean.
    """
    exponential = -np.log1p(-(np.arange(SYNTHETIC_SIZES) + 0.5) / SYNTHETIC_SIZES)
    terms: Any = np.rint(exponential * KNOWN_TERMS / 2)
    information: Any = exponential * KNOWN_INFORMATION / 2
    origin = "synthetic exponential sizes"
    if growth is not None:
        terms, information, origin = growth["added"], growth["added_information"], "observed sizes"
    counts = f1_grid(KNOWN_TERMS, steps)
    rates = counts.select(precision="grid_precision", recall="grid_recall")
    closed = expected_change(rates, rho=[0.5, 1])
    yield (
        "figure-2",
        _pair(changes.expected_change, closed, "Closed form, consistent recall", alt.vconcat),
    )
    for number, ratio, recall in ((3, 1, "Consistent"), (4, 0.5, "Halved")):
        simulated = simulate_f1(counts, KNOWN_TERMS, ratio, trials, seed)
        title = f"{recall} recall, γ = δ = {KNOWN_TERMS}, {trials:,} trials"
        yield f"figure-{number}", _pair(changes.simulate_f1, simulated, title)
    simulated = simulate_f1(counts, terms, 0.5, trials, seed)
    title = f"Halved recall, γ = {KNOWN_TERMS}, δ from {origin} (mean {terms.mean():.1f})"
    yield "figure-5", _pair(changes.simulate_f1, simulated, title)
    simulated = simulate_s2(s2_grid(KNOWN_INFORMATION, steps), information, 0.5, trials, seed)
    title = f"Halved odds of recall, γ = {KNOWN_INFORMATION}, δ from {origin}"
    title += f" (mean {information.mean():.1f})"
    yield "figure-6", _pair(changes.simulate_s2, simulated, title)


def _pair(
    draw: Callable[..., Any],
    result: pl.DataFrame,
    title: str,
    join: Callable[..., Any] = alt.hconcat,
) -> Chart:
    both = join(draw(result), draw(result, relative=True), title=title)
    chart: Chart = both.resolve_scale(color="independent", stroke="independent")
    return chart
