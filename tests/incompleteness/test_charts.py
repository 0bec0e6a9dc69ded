"""The charts of change hold the right values, on the right channels."""

import polars as pl
import pytest

import loc_metrics as lm
from loc_metrics.output.plot.figures import supplement_figures

RATES = pl.DataFrame({"precision": [0.25, 0.1], "recall": [0.5, 0.9]})
COUNTS = pl.DataFrame({"tp": [25, 9], "fp": [75, 81], "fn": [25, 1]})
DISTANCES = pl.DataFrame(
    {"known_information": 9, "remaining_uncertainty": [3, 1], "misinformation": [4, 8]}
)
RECALL_BY_PRECISION = {"Recall": [0.5, 0.9], "Precision": [0.25, 0.1]}


def drawn(chart):
    """A chart's encoding, and its data."""
    whole = chart.to_dict()
    (rows,) = whole["datasets"].values()
    return whole.get("spec", whole)["encoding"], pl.DataFrame(rows)


@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize(
    ("name", "table", "size", "measure", "axes"),
    [
        ("expected_change", RATES, 1, "f1", RECALL_BY_PRECISION),
        ("simulate_f1", COUNTS, 20, "f1", RECALL_BY_PRECISION),
        (
            "simulate_s2",
            DISTANCES,
            2,
            "s2",
            {"Remaining uncertainty": [3, 1], "Misinformation": [4, 8]},
        ),
    ],
)
def test_points_show_the_change_that_their_legend_names(name, table, size, measure, axes, relative):
    result = getattr(lm, name)(table, size)
    encoding, data = drawn(getattr(lm.plot, name)(result, relative=relative))
    shown = [
        (encoding[c]["title"], data[encoding[c]["field"]].to_list()) for c in ("x", "y", "color")
    ]
    title, column = ("Relative change", "relative_delta") if relative else ("Change", "delta")
    assert shown == [
        *axes.items(),
        (f"{title} in {measure.upper()}", result[f"{column}_{measure}"].to_list()),
    ]
    assert encoding["color"]["legend"]["format"].endswith("%") == relative
    assert encoding["color"]["scale"]["reverse"] == (measure == "s2")


def test_a_grid_gives_cells_around_its_points_and_a_panel_for_each_rho():
    result = lm.expected_change(lm.f1_grid(known=8, steps=4), rho=[0.25, 1], removed=0.1)
    encoding, data = drawn(lm.plot.expected_change(result))
    middles = [(data[encoding[c]["field"]] + data[encoding[f"{c}2"]["field"]]) / 2 for c in "xy"]
    expected = result.filter("feasible").select(
        "grid_recall", "grid_precision", "delta_f1", pl.format("ρ = {}", "rho")
    )
    assert list(zip(*middles, data["change"], data["group"], strict=True)) == expected.rows()


def test_removals_stand_beside_additions():
    growth = pl.DataFrame(
        {"namespace": list("aaab"), "added": [0, 2, 2, 1], "removed": [0, 0, 3, 1]}
    )
    encoding, data = drawn(lm.plot.annotation_growth(growth))
    x, x2, y, colour = (pl.col(encoding[c]["field"]) for c in ("x", "x2", "y", "color"))
    assert data.select("namespace", colour, x.round(2), x2.round(2), y).rows() == [
        ("a", "added", -0.45, 0, 1),
        ("a", "removed", 0, 0.45, 2),
        ("a", "added", 1.55, 2, 2),
        ("a", "removed", 3, 3.45, 1),
        ("b", "added", 0.55, 1, 1),
        ("b", "removed", 1, 1.45, 1),
    ]


def test_the_last_bars_hold_the_largest_sizes():
    growth = pl.DataFrame({"namespace": "a", "added": [*range(200), 10**6], "removed": 0})
    encoding, data = drawn(lm.plot.annotation_growth(growth))
    assert data.filter(change="added")["proteins"].to_list() == [7] * 28 + [5]
    assert "196 or more" in encoding["x"]["title"]


def test_the_figures_pair_absolute_with_relative_change():
    growth = pl.DataFrame({"added": [20], "added_information": [3.0]})
    figures, grid = dict(supplement_figures(growth, steps=3, trials=50, seed=4)), lm.f1_grid(50, 3)
    results = {
        "figure-2": lm.expected_change(
            grid.select(precision="grid_precision", recall="grid_recall"), [0.5, 1]
        ),
        "figure-3": lm.simulate_f1(grid, 50, 1, 50, 4),
        "figure-4": lm.simulate_f1(grid, 50, 0.5, 50, 4),
        "figure-5": lm.simulate_f1(grid, 20, 0.5, 50, 4),
        "figure-6": lm.simulate_s2(lm.s2_grid(20, 3), 3, 0.5, 50, 4),
    }
    assert list(figures) == list(results)
    for name, result in results.items():
        whole, change = figures[name].to_dict(), "delta_s2" if name == "figure-6" else "delta_f1"
        halves = whole.get("hconcat") or whole["vconcat"]
        assert [
            [row["change"] for row in whole["datasets"][half["data"]["name"]]] for half in halves
        ] == [result[column].drop_nulls().to_list() for column in (change, f"relative_{change}")]
