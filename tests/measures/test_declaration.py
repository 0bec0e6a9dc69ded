"""A declared measure gets the label rules, and skips unlabelled rows, without asking."""

import polars as pl
import pytest

import loc_metrics as lm
from loc_metrics import catalog
from loc_metrics.core.cells import sum_by
from loc_metrics.core.groups import number_groups
from loc_metrics.core.rates import ratio
from loc_metrics.counting.counts import tally_sums
from loc_metrics.measures import shapes
from loc_metrics.measures.declaration import Recipe, measure
from loc_metrics.metrics import HIGHER, Metric
from tables import assert_has


def count(batch, job):
    return tally_sums(batch, {"score": batch.scores[0]} if batch.scores else {})


@pytest.fixture
def declare():
    def with_shape(shape):
        @measure(reads=shape, metrics=[Metric("mean", HIGHER, "mean")], command=None)
        def mean_score(
            data, truth="truth", prediction="prediction", score="score", *, group_by=(), scores=None
        ):
            """The rows, and their mean score."""

            def derive(counts, job):
                groups = number_groups(job.groups, counts.keys)
                n = sum_by(groups.index, counts.n, groups.count)
                total = sum_by(groups.index, counts.sums.get("score", counts.n), groups.count)
                return groups.table(None, {"n": n, "mean": ratio(total, n)})

            return Recipe(derive, count)

        return mean_score

    yield with_shape
    del catalog.DECLARED["mean_score"]


def test_unlabelled_rows_are_skipped_on_a_million_rows(declare):
    mean_score = declare(shapes.confidences)
    rows = pl.DataFrame(
        {
            "truth": ["a", "b", None, None],
            "prediction": "a",
            "score": [0.2, 0.6, 0.9, None],
            "g": [1, 2, 1, 2],
        }
    )
    rows = rows.sample(fraction=250_000, with_replacement=True, seed=0)
    labelled = rows.drop_nulls("truth")
    expected = labelled["score"].mean()
    assert_has(mean_score(rows), n=labelled.height, mean=expected)
    assert_has(rows.lazy().loc_metrics.mean_score().collect(), mean=expected)
    assert_has(lm.bootstrap(rows, of=mean_score), estimate=expected)
    assert lm.slices(rows, of=mean_score, by="g")["mean"].to_list() == pytest.approx(
        [expected, 0.2, 0.6]
    )


@pytest.mark.parametrize(
    ("shape", "truth", "prediction", "options", "message"),
    [
        (shapes.confidences, ["Golgi", "ER"], ["golgi", "ER"], {}, "'golgi'"),
        (shapes.label_pairs, [["a"], ["b"]], ["a", "b"], {}, "holds lists"),
        (shapes.label_sets, [["Golgi"], ["ER"]], [["golgi", "ER"], []], {}, "'golgi'"),
        (shapes.class_scores, ["a", "b"], ["a", "b"], {"scores": "score"}, "None of the score"),
    ],
)
def test_the_label_rules_apply(declare, shape, truth, prediction, options, message):
    rows = pl.DataFrame({"truth": truth, "prediction": prediction, "score": [0.2, 0.6]})
    with pytest.raises(lm.InputError, match=message):
        declare(shape)(rows, **options)
