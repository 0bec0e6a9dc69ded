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
    rows = result.filter(metric="recall").rows()
    assert whiskers(drawing) == [(label, model, values) for model, label, _, *values in rows]
    assert drawing.texts("legend-title") == [name]
    assert len({point["y"] for point in drawing.marks("symbol")[0]}) == len(rows)


def test_models_alone_have_a_row_each():
    result = lm.bootstrap(EXAMPLE, group_by="model", **QUICK)
    rows = result.filter(metric="mcc").rows()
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
    assert chart.to_dict()["facet"]["sort"] == panels


def test_an_unknown_metric_is_refused():
    result = pl.DataFrame({"metric": "f1", "estimate": 0.5, "lower": 0.4, "upper": 0.6})
    with pytest.raises(lm.InputError, match="names 'auc', but the result has 'f1'"):
        lm.plot.bootstrap(result, ["auc"])
