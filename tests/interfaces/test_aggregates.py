"""What the expressions and the aggregate macros share, and then what only SQL has."""

import shutil
import subprocess
import sysconfig

import duckdb
import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import loc_metrics as lm
from engines import cli, connection, literal, streams_few_groups_together, takes_macros_under_over
from loc_metrics.metrics import CLASS_METRICS, per_class_metrics
from tables import calls

NAMES = ["a", "b", "c", "d"]
pytestmark = pytest.mark.filterwarnings("ignore:::sklearn")


def in_frames(table, name, column, **options):
    metric = getattr(lm.col("truth"), name)(column, **options)
    return table.group_by("g").agg(metric).sort("g")[name].to_list()


def in_streams(table, name, column, **options):
    metric = getattr(lm.col("truth"), name)(column, **options)
    batches = pl.concat([rows.lazy() for rows in table.iter_slices(len(table) // 3 + 1)])
    plan = batches.group_by("g").agg(metric).sort("g")
    result = plan.collect(engine="streaming")
    assert result.schema == plan.collect_schema()
    return result[name].to_list()


def in_sql(table, name, column, **options):
    if isinstance(column, list):
        column = {label: label for label in column}
    if isinstance(column, dict):
        column = f"MAP({literal(list(column))}, [{', '.join(column.values())}])"
    given = "".join(f", {k} := {v if k == 'weight' else literal(v)}" for k, v in options.items())
    found = query(
        f"SELECT loc_{name}_agg(truth, {column}{given}) FROM t GROUP BY g ORDER BY g", table
    )
    return [value for (value,) in found]


def query(text, table):
    connection().register("t", table.to_arrow())
    try:
        return connection().sql(text).fetchall()
    except duckdb.InvalidInputException as error:
        raise lm.InputError(str(error)) from error


@pytest.fixture(params=[in_frames, in_streams, in_sql])
def by_group(request):
    """The metric of each value of the column g. A table without one is a single group."""

    def run(table, *arguments, **options):
        table = table if "g" in table.columns else table.with_columns(g=0)
        return request.param(table, *arguments, **options)

    return run


def synthetic(rows=400, names=NAMES, nulls=0.0):
    random = np.random.default_rng(3)
    true = random.integers(0, len(names), rows)
    votes = random.integers(0, 4, (rows, len(names))) + 3 * np.eye(len(names))[true]
    sides = {"truth": true, "prediction": (votes + random.random(votes.shape) * 3).argmax(1)}
    return pl.DataFrame(
        {
            **{
                side: [None if random.random() < nulls else names[i] for i in index]
                for side, index in sides.items()
            },
            "g": random.integers(0, 3, rows),
            "w": random.random(rows) * (random.random(rows) > 0.1),
            "times": random.integers(0, 4, rows),
            **dict(zip(map(str, names), votes.T / votes.sum(1), strict=True)),
        }
    )


def groups_of(table):
    return table.sort("g").partition_by("g")


@pytest.mark.parametrize("name", ["precision", "recall", "f1", "jaccard"])
@pytest.mark.parametrize("average", ["macro", "micro", "weighted"])
@pytest.mark.parametrize("labels", [None, ["c", "a", "absent"]])
def test_averages_equal_scikit_learn(by_group, name, average, labels):
    table, options = synthetic(), {"average": average, "labels": labels, "zero_division": 1}
    score = getattr(metrics, f"{name}_score")
    expected = [
        score(rows["truth"], rows["prediction"], sample_weight=rows["w"], **options)
        for rows in groups_of(table)
    ]
    assert by_group(table, name, "prediction", weight="w", **options) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "score"), [("accuracy", metrics.accuracy_score), ("mcc", metrics.matthews_corrcoef)]
)
@pytest.mark.parametrize("names", [NAMES, [-1, 5, 70], [False, True]])
def test_agreement_equals_scikit_learn(by_group, name, score, names):
    table = synthetic(names=names)
    sides = [(rows["truth"], rows["prediction"]) for rows in groups_of(table)]
    assert by_group(table, name, "prediction") == pytest.approx([score(*s) for s in sides])
    assert by_group(table, name, "prediction", label=names[1]) == pytest.approx(
        [score(true == names[1], predicted == names[1]) for true, predicted in sides]
    )


@pytest.mark.parametrize("weight", [{}, {"weight": "w"}, {"weight": "times"}])
def test_one_class_equals_per_class(by_group, weight):
    table = synthetic(nulls=0.2)
    expected = lm.per_class(table, group_by="g", labels=["b"], **weight)
    for metric in per_class_metrics():
        found = by_group(table, metric.name, "prediction", label="b", **weight)
        assert found == pytest.approx(expected[metric.name].to_list())
    counts = by_group(table, "counts", "prediction", label="b", **weight)
    assert counts == [pytest.approx(row) for row in expected["tp", "fp", "fn", "tn"].to_dicts()]
    assert {type(n) for n in counts[0].values()} == {type(expected["tp"][0])}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weight": "times", "labels": ["d", "absent"], "zero_division": 0},
        {"weight": "w", "labels": ["b", "a", "e", "d", "c"], "kappa_weights": "linear"},
        {"labels": NAMES, "kappa_weights": "quadratic"},
    ],
)
def test_summary_equals_the_function(by_group, options):
    table = synthetic(nulls=0.2).with_columns(truth=pl.when(pl.col("g") > 0).then("truth"))
    expected = lm.summary(table, group_by="g", **options).drop("g")
    found = by_group(table, "summary", "prediction", **options)
    assert found == [pytest.approx(row) for row in expected.to_dicts()]
    assert list(found[0]) == expected.columns


@pytest.mark.parametrize("name", ["roc_auc", "average_precision"])
def test_areas_equal_scikit_learn(by_group, name):
    table, score = synthetic(nulls=0.1), getattr(metrics, f"{name}_score")
    for weight in ({}, {"weight": "w"}):
        expected = [
            score(rows["truth"] == "a", rows["a"], sample_weight=rows["w"] if weight else None)
            for rows in groups_of(table.drop_nulls("truth"))
        ]
        assert by_group(table, name, "a", label="a", **weight) == pytest.approx(expected)
    for dtype in (pl.Boolean, pl.Int8, pl.Float64):
        binary = table.with_columns((pl.col("truth") == "a").cast(dtype))
        assert by_group(binary, name, "a", weight="w") == pytest.approx(expected)
    assert by_group(table, name, "a", label="absent") == [None] * 3
    assert by_group(table, name, "a", label="absent", zero_division=1) == [1] * 3


@pytest.mark.parametrize(
    ("name", "score"), [("log_loss", metrics.log_loss), ("brier", metrics.brier_score_loss)]
)
@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
@pytest.mark.parametrize("names", [NAMES, NAMES[:2]])
def test_losses_equal_scikit_learn(by_group, name, score, dtype, names):
    table = synthetic(names=names, nulls=0.1).with_columns(pl.col(names).cast(dtype))
    table[0, "truth"], table[0, "w"] = "b", 1
    # One row is certain and wrong, so that the clipping shows.
    table = pl.concat(
        [table, table[0].with_columns(pl.lit(n == "a", dtype).alias(n) for n in names)]
    )
    groups = groups_of(table.drop_nulls("truth"))
    expected = [score(r["truth"], r[names].to_numpy(), sample_weight=r["w"]) for r in groups]
    for scores in (names[::-1], dict(zip(names, names, strict=True))):
        assert by_group(table, name, scores, weight="w") == pytest.approx(expected, rel=1e-5)
    expected = [score(rows["truth"] == "a", rows["a"].to_numpy()) for rows in groups]
    assert by_group(table, name, "a", label="a") == pytest.approx(expected, rel=1e-5)
    for kind in (pl.Boolean, pl.Int64):
        binary = table.with_columns((pl.col("truth") == "a").cast(kind))
        assert by_group(binary, name, "a") == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", ["roc_auc", "average_precision"])
@pytest.mark.parametrize("zero_division", [None, 0, 1])
def test_areas_of_groups_without_labelled_rows(by_group, name, zero_division):
    table = pl.DataFrame(
        {"g": [0, 1, 1, 2], "truth": [None, 1, 0, 1], "p": [0.1, 0.2, 0.4, 0.3], "w": [1, 1, 1, 0]}
    )
    found = by_group(table, name, "p", weight="w", zero_division=zero_division)
    assert found == [zero_division, 0 if name == "roc_auc" else 0.5, zero_division]


@pytest.mark.parametrize("name", ["roc_auc", "average_precision"])
def test_areas_with_ties_in_groups_of_every_size_and_scale(by_group, name):
    random, sizes = np.random.default_rng(1), [2, 15, 16, 17, 33, 256, 257, 5000]
    groups = [
        pl.DataFrame(
            {
                "g": size,
                "truth": [1, 0, *random.integers(0, 2, size - 2)],
                "p": random.integers(0, size // 2 + 1, size),
                "w": random.random(size) * 10.0 ** random.integers(-40, 40),
            }
        )
        for size in sizes
    ]
    score = getattr(metrics, f"{name}_score")
    expected = [score(rows["truth"], rows["p"], sample_weight=rows["w"]) for rows in groups]
    table = pl.concat(groups).sample(fraction=1, shuffle=True, seed=0)
    assert by_group(table, name, "p", weight="w") == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("name", ["log_loss", "brier"])
def test_probabilities_just_outside_their_range_are_clipped(by_group, name):
    table = pl.DataFrame({"truth": [0, 1, 1], "p": [1.0001, -0.0001, 1.00005]})
    expected = by_group(table.with_columns(p=pl.Series([1.0, 0, 1])), name, "p")
    assert by_group(table, name, "p") == expected
    assert by_group(table.with_columns(q=1 - pl.col("p")), name, {0: "q", 1: "p"}) == expected
    with pytest.raises(lm.InputError, match=r"holds 1\.0002"):
        by_group(table.with_columns(p=1.0002), name, "p")


@pytest.mark.parametrize("name", ["accuracy", "specificity", "fpr", "npv", "counts"])
def test_a_label_on_neither_side_gives_null(by_group, name):
    table = calls(["cat", "dog"], ["cat", "cat"])
    assert by_group(table, name, "prediction", label="cats") == [None]
    assert by_group(table, name, "prediction", label="cats", labels=["cats"]) != [None]


@pytest.mark.parametrize("name", ["log_loss", "brier"])
def test_a_loss_needs_its_text_label_but_not_a_positive(by_group, name):
    table = pl.DataFrame({"truth": ["cat", "cat"], "p": [0.1, 0.2]})
    assert by_group(table, name, "p", label="cats") == [None]
    expected = -np.log([0.9, 0.8]).mean() if name == "log_loss" else 0.025
    for negatives in (False, 0):
        for options in ({}, {"label": 1}):
            found = by_group(table.with_columns(truth=negatives), name, "p", **options)
            assert found == pytest.approx([expected])


@pytest.mark.parametrize("name", ["log_loss", "brier", "roc_auc", "average_precision"])
@pytest.mark.parametrize(
    ("truth", "message"),
    [(["Golgi", "golgi", "x"], "Spell them alike"), (["Golgi", "x", "Golgi|x"], "labels too")],
)
def test_the_truth_beside_a_score_follows_the_label_rules(by_group, name, truth, message):
    table = pl.DataFrame({"truth": truth, "p": [0.9, 0.8, 0.1]})
    with pytest.raises(lm.InputError, match=f"{message}.*Boolean"):
        by_group(table, name, "p", label="Golgi")


@pytest.mark.parametrize("name", ["log_loss", "brier", "roc_auc", "average_precision"])
def test_the_truth_is_not_its_own_score(by_group, name):
    with pytest.raises(lm.InputError, match="against itself"):
        by_group(pl.DataFrame({"truth": [0, 1, 0, 1]}), name, "truth")


def test_lists_as_text_are_refused_but_bins_are_not(by_group):
    lists = calls(["[1, 2]", "[3]"], ["[1, 2]", "[3, 4]"])
    with pytest.raises(lm.InputError, match="multilabel_summary"):
        by_group(lists, "accuracy", "prediction")
    assert by_group(lists, "accuracy", "prediction", labels=["[3]"]) == [0.5]
    bins = calls(["[0,10]", "(10,20]"], ["(10,20]", "[0,10]"])
    assert by_group(bins, "accuracy", "prediction") == [0]


def test_losses_of_the_yardstick_data(by_group, reference):
    table = pl.read_csv(reference / "yardstick" / "hpc_cv.csv").rename({"obs": "truth"})
    found = [
        by_group(table, name, score, **options)[0]
        for score, options in ((["VF", "F", "M", "L"], {}), ("M", {"label": "M"}))
        for name in ("log_loss", "brier")
    ]
    assert found == pytest.approx([0.802137, 0.421679, 0.297210, 0.086325], abs=1e-6)


def test_rows_without_truth_or_weight_need_no_score(by_group):
    table = pl.DataFrame({"truth": [1, None, 7], "p": [0.5, None, 9], "w": [1, 1, 0]})
    assert by_group(table, "brier", "p", weight="w") == [0.25]
    assert by_group(table, "average_precision", "p", label=1, weight="w") == [1]
    assert by_group(table[1], "log_loss", "p") == [None]


@pytest.mark.parametrize(
    ("truth", "prediction", "label"),
    [
        (pl.Series([1.0, 1, 0, float("nan")]), pl.Series([1, None, 0, 1], dtype=pl.UInt8), 1),
        (pl.Series([True, True, False, None]), pl.Series([1.0, float("nan"), 0, 1]), 1),
        (pl.Series([1, 1, 0, None]), pl.Series([True, None, False, True]), True),
        (
            pl.Series([2**60 + 1] * 2 + [2**60, None]),
            pl.Series([2**60 + 1, 3, 2**60, 3]),
            2**60 + 1,
        ),
        (pl.Series([*"aab", None], dtype=pl.Enum(["b", "a"])), pl.Series([*"azba"]), "a"),
        (pl.Series([*"aab", None]), pl.Series([*"azba"], dtype=pl.Categorical), "a"),
    ],
)
def test_types_of_labels(by_group, truth, prediction, label):
    table = pl.DataFrame({"truth": truth, "prediction": prediction})
    assert by_group(table, "accuracy", "prediction") == pytest.approx([2 / 3])
    assert by_group(table, "recall", "prediction", average="macro") == [0.75]
    assert by_group(table, "counts", "prediction", label=label) == [
        {"tp": 1, "fp": 0, "fn": 1, "tn": 1}
    ]


@pytest.mark.parametrize("dtype", [pl.Boolean, pl.Int64, pl.Float32])
def test_two_values_must_say_what_is_meant(by_group, dtype):
    table = pl.DataFrame({"truth": [1, 1, 0], "prediction": [1, 0, 0]}).cast(dtype)
    for options in ({}, {"labels": [0, 1]}):
        with pytest.raises(lm.InputError, match=r"label ?:?= ?(1|True) for the positive class"):
            by_group(table, "recall", "prediction", **options)
    assert by_group(table, "recall", "prediction", label=1) == [0.5]
    assert by_group(table, "recall", "prediction", average="macro") == [0.75]


def test_rules_leave_honest_tables_alone(by_group, request):
    if "in_streams" in request.node.name and not streams_few_groups_together():
        pytest.skip("this Polars shows the rules a part of the groups")
    # Groups and batches that share no label, and two classes that differ only in their case.
    table = calls("ababcd", "cdabcd", g=[0, 0, 1, 1, 1, 1])
    assert by_group(table, "f1", "prediction") == [0, 1]
    assert by_group(table, "accuracy", "prediction") == [0, 1]
    assert by_group(calls("aaaAAA", "AAaaaA"), "recall", "prediction", label="a") == [1 / 3]
    assert by_group(calls("aa", "aA"), "recall", "prediction", label="a", labels=["a"]) == [0.5]
    assert by_group(calls("aa", "aA", w=[1, 0]), "accuracy", "prediction", weight="w") == [1]


BAD = calls(
    "abab", "abAb", w=[1, 1, -1, 1], gap=[1, None, 1, 1], p=[0.5, 0.5, 0.5, 0.5]
).with_columns(
    copy=pl.col("truth"),
    nan=pl.Series([1.0, 1, float("nan"), 1]),
    codes=pl.Series([*"xyxy"]),
    joined=pl.Series(["a", "b", "a|b", "b"]),
    percent=pl.col("p") * 100,
    little=pl.col("p") / 2,
)


@pytest.mark.parametrize(
    ("name", "options"), [("accuracy", {}), ("f1", {}), ("f1", {"label": "b"}), ("summary", {})]
)
@pytest.mark.parametrize(
    ("column", "weight", "message"),
    [
        ("prediction", {}, "Spell them alike"),
        ("codes", {}, "share no label"),
        ("joined", {}, "parts are labels too"),
        ("w", {}, "holds text but .* holds numbers"),
        ("p", {}, "holds 0.5, which is not a label"),
        ("copy", {"weight": "w"}, "holds -1"),
        ("copy", {"weight": "gap"}, "holds a null"),
        ("copy", {"weight": "nan"}, "(?i)holds .*nan"),
        ("copy", {"weight": "codes"}, "must hold numbers"),
    ],
)
def test_bad_columns(by_group, name, options, column, weight, message):
    with pytest.raises(lm.InputError, match=message):
        by_group(pl.concat([BAD] * 10), name, column, **options, **weight)


@pytest.mark.parametrize(
    ("name", "column", "options", "message"),
    [
        ("f1", "copy", {"label": "a", "average": "macro"}, "not both"),
        ("f1", "copy", {"average": "mean"}, "average"),
        ("f1", "copy", {"label": "A"}, "'A'.*'a'"),
        ("f1", "copy", {"label": 1}, "holds text"),
        ("f1", "copy", {"labels": ["a", "a"]}, "once"),
        ("f1", "copy", {"zero_division": 2}, "zero_division"),
        ("summary", "copy", {"kappa_weights": "linear"}, "in labels"),
        ("summary", "copy", {"kappa_weights": "cubic", "labels": ["a", "b"]}, "quadratic"),
        ("roc_auc", "p", {}, "needs label"),
        ("roc_auc", "p", {"label": "A"}, "'A'.*'a'"),
        ("roc_auc", "nan", {"label": "a"}, "null or NaN"),
        ("log_loss", "p", {}, "needs label"),
        ("log_loss", "p", {"label": "A"}, "'A'.*'a'"),
        ("log_loss", "codes", {"label": "a"}, "must hold numbers"),
        ("log_loss", "percent", {"label": "a"}, r"holds 50.* 0\.\.1"),
        ("brier", "gap", {"label": "a"}, "holds a null"),
        ("brier", "p", {"label": "a", "weight": "w"}, "holds -1"),
        ("brier", {"a": "p", "b": "little"}, {}, "add up to 0.75"),
        ("brier", {"a": "p", "c": "p"}, {}, "'b', for which there is no score column"),
        ("brier", {"a": "p", "b": "p"}, {"label": "a"}, "single score"),
    ],
)
def test_bad_arguments(by_group, name, column, options, message):
    with pytest.raises(lm.InputError, match=message) as raised:
        by_group(BAD, name, column, **options)
    assert "python_udf" not in str(raised.value)


def test_every_expression_has_a_macro():
    names = {name for name in dir(lm.col("truth")) if not name.startswith("_")}
    macros = connection().sql(
        "SELECT function_name FROM duckdb_functions() WHERE function_name LIKE 'loc%\\_agg' ESCAPE '\\'"
    )
    assert {name for (name,) in macros.fetchall()} == {f"loc_{name}_agg" for name in names}
    assert names >= set(CLASS_METRICS)


def macro_f1(rows):
    return metrics.f1_score(rows["truth"], rows["prediction"], average="macro")


def test_rollup_and_having():
    table = synthetic()
    expected = [macro_f1(rows) for rows in [*groups_of(table), table]]
    rollup = "SELECT loc_f1_agg(truth, prediction) FROM t GROUP BY ROLLUP (g) ORDER BY g"
    assert [f1 for (f1,) in query(rollup, table)] == pytest.approx(expected)
    having = f"SELECT g FROM t GROUP BY g HAVING loc_f1_agg(truth, prediction) > {sorted(expected[:3])[1] + 1e-9}"
    assert query(having, table) == [(np.argmax(expected[:3]),)]
    losses = "SELECT loc_brier_agg(truth = 'a', a), loc_roc_auc_agg(truth = 'a', a) FROM t GROUP BY ROLLUP (g) ORDER BY g"
    sides = table["truth"] == "a", table["a"]
    assert query(losses, table)[-1] == pytest.approx(
        (metrics.brier_score_loss(*sides), metrics.roc_auc_score(*sides))
    )


@pytest.mark.skipif(not takes_macros_under_over(), reason="this DuckDB lacks that")
def test_windows():
    table = synthetic(40).with_row_index("i")
    found = query(
        """SELECT loc_f1_agg(truth, prediction) OVER recent,
            loc_summary_agg(truth, prediction) OVER recent,
            loc_roc_auc_agg(truth, a, label := 'a') OVER ()
        FROM t WINDOW recent AS (ORDER BY i ROWS 9 PRECEDING) ORDER BY i""",
        table,
    )
    area = metrics.roc_auc_score(table["truth"] == "a", table["a"])
    for row, (f1, summary, overall) in enumerate(found):
        expected = macro_f1(table[max(row - 9, 0) : row + 1])
        assert (f1, summary["macro_f1"], overall) == pytest.approx((expected, expected, area))


def test_joined_columns_of_one_name_are_two_columns():
    table = pl.DataFrame({"id": [1, 2, 3, 4], "y": [0, 1, 0, 1], "p": [0.2, 0.7, 0.6, 0.45]})
    text = """SELECT loc_roc_auc_agg(t.y, s.y), loc_brier_agg(t.y::DOUBLE, s.y), loc_accuracy_agg(t.y, u.y)
        FROM t JOIN (SELECT id, p AS y FROM t) s USING (id) JOIN t u USING (id)"""
    assert query(text, table) == [pytest.approx((0.75, 0.198125, 1))]


def test_no_rows():
    text = """SELECT loc_f1_agg(truth, prediction), loc_summary_agg(truth, prediction).n,
        loc_roc_auc_agg(truth, a, label := 'a'), loc_brier_agg(truth, a, label := 'a') FROM t"""
    assert query(text, synthetic(5).clear()) == [(None, 0, None, None)]


def test_columns_named_like_arguments_and_a_label_per_group():
    table = calls("aab", "abb", labels=[1, 1, 2]).rename({"truth": "label", "prediction": "truth"})
    text = """SELECT loc_recall_agg(label, truth, label := label, weight := labels)
        FROM t GROUP BY label ORDER BY label"""
    assert query(text, table) == [(0.5,), (1,)]


def test_the_duckdb_cli_under_integer_division(tmp_path):
    table = synthetic()
    table.write_parquet(tmp_path / "in.parquet")
    (tmp_path / "macros.sql").write_bytes(cli("sql").stdout_bytes)
    script = """SET integer_division = true;\n.output ignored\n.read macros.sql\n.output
        SELECT loc_f1_agg(truth, prediction), loc_recall_agg(truth, prediction, average := 'weighted'),
            loc_summary_agg(truth, prediction).kappa, loc_summary_agg(truth, nullif(truth, 'a')).coverage,
            loc_brier_agg(truth = 'a', 1), loc_roc_auc_agg(truth = 'a', times)
        FROM 'in.parquet' GROUP BY ROLLUP (g) ORDER BY g;"""
    program = shutil.which("duckdb", path=sysconfig.get_path("scripts"))
    printed = subprocess.check_output(
        [program, "-bail", "-csv"], input=script.encode(), cwd=tmp_path
    )
    sides, is_a = (table["truth"], table["prediction"]), table["truth"] == "a"
    assert pl.read_csv(printed).row(-1) == pytest.approx(
        (
            macro_f1(table),
            metrics.recall_score(*sides, average="weighted"),
            metrics.cohen_kappa_score(*sides),
            *[1 - is_a.mean()] * 2,
            metrics.roc_auc_score(is_a, table["times"]),
        )
    )
