import numpy as np
import polars as pl
import pytest

import loc_metrics as lm
from output.test_plot import Drawing

EXAMPLE = lm.example(450)
QUICK = {"resamples": 30, "seed": 1}


def whiskers(drawing):
    """The place, the colour's name, the point and the two ends of each interval."""
    (points,), rules = drawing.marks("symbol"), drawing.marks("rule")[-1]
    ticks = sorted(drawing.ticks("x").items(), key=lambda tick: tick[1])
    (low, left), (high, right) = ((float(t.replace("−", "-")), x) for t, x in (ticks[0], ticks[-1]))
    return [
        (
            drawing.name(point["y"], "y"),
            drawing.legend().get(point["fill"]),
            pytest.approx(
                [
                    low + (x - left) * (high - low) / (right - left)
                    for x in (point["x"], rule["x"], rule["x2"])
                ],
                abs=0.01,
            ),
        )
        for point, rule in zip(points, rules, strict=True)
    ]


@pytest.mark.parametrize("name", ["model", "a.b[0]"])
def test_models_stand_side_by_side_within_a_class(name):
    result = lm.bootstrap(EXAMPLE.rename({"model": name}), of=lm.per_class, group_by=name, **QUICK)
    drawing = Drawing(lm.plot.bootstrap(result.lazy(), ["recall"]))
    rows = result.filter(metric="recall").drop("method", "std").rows()
    assert whiskers(drawing) == [(label, model, values) for model, label, _, *values in rows]
    assert drawing.texts("legend-title") == [name]
    assert len({point["y"] for point in drawing.marks("symbol")[0]}) == len(rows)


def test_models_alone_have_a_row_each():
    result = lm.bootstrap(EXAMPLE, group_by="model", **QUICK)
    rows = result.filter(metric="mcc").drop("method", "std").rows()
    drawing = Drawing(lm.plot.bootstrap(result, ["mcc"]))
    assert whiskers(drawing) == [(model, None, values) for model, _, *values in rows]


def test_differences_stand_beside_zero():
    result = lm.compare(EXAMPLE, of=lm.per_class, unit="protein", baseline="ngram", **QUICK)
    drawing = Drawing(lm.plot.compare(result, ["f1"]))
    rows = result.filter(metric="f1")["model_a", "label", "difference", "lower", "upper"].rows()
    assert whiskers(drawing) == [(label, f"{a} − ngram", values) for a, label, *values in rows]
    assert drawing.value(drawing.marks("rule")[0][0], "x") == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize(
    ("of", "options", "panels"),
    [
        (lm.summary, {}, ["accuracy", "mcc", "macro_f1"]),
        (lm.per_class, {}, ["f1", "recall", "precision"]),
        (lm.auc, {"scores": ["Nucleus"]}, ["roc_auc", "average_precision"]),
        (lm.probability_summary, {"scores": ["Nucleus"]}, ["log_loss", "brier", "ece"]),
    ],
)
def test_the_panels_are_the_functions_main_metrics(of, options, panels):
    chart = lm.plot.bootstrap(lm.bootstrap(EXAMPLE, of=of, **options, **QUICK))
    assert [heading.split("\n")[0] for heading in chart.to_dict()["facet"]["sort"]] == panels


def test_an_unknown_metric_is_refused():
    result = pl.DataFrame({"metric": "f1", "estimate": 0.5, "lower": 0.4, "upper": 0.6})
    with pytest.raises(lm.InputError, match="names 'auc', but the result has 'f1'"):
        lm.plot.bootstrap(result, ["auc"])


def test_slices_get_the_rows_and_a_panel_names_its_method():
    table = EXAMPLE.with_columns(lot=pl.col("protein") % 2)
    result = lm.bootstrap(table, group_by="model", by="lot", **QUICK).filter(metric="accuracy")
    drawing = Drawing(lm.plot.bootstrap(result))
    rows = result["slice", "model", "estimate", "lower", "upper"].rows()
    assert whiskers(drawing) == [(condition, model, values) for condition, model, *values in rows]
    assert drawing.texts("title-text") == ["accuracy" + result["method"][0]]
    gaps = lm.compare(table, unit="protein", by="lot", **QUICK).filter(metric="accuracy")
    rows = gaps["slice", "model_a", "model_b", "difference", "lower", "upper"].rows()
    found = whiskers(Drawing(lm.plot.compare(gaps)))
    assert found == [(condition, f"{a} − {b}", values) for condition, a, b, *values in rows]


def test_runs_get_a_bar_of_one_standard_deviation():
    table = EXAMPLE.with_columns(fold=pl.col("protein") % 3)
    result = lm.bootstrap(table, group_by="model", run="fold", **QUICK).filter(metric="accuracy")
    drawing = Drawing(lm.plot.bootstrap(result))
    ends = [[drawing.value(bar, end) for end in ("x", "x2")] for bar in drawing.marks("rule")[0]]
    expected = [[mean - std, mean + std] for mean, std in result["estimate", "std"].rows()]
    assert np.array(ends) == pytest.approx(np.array(expected), abs=0.01)
    assert "Mean of the runs (wide bar: ± 1 SD)" in drawing.texts("axis-title")
