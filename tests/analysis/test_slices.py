import datetime
import decimal
import itertools
import math

import duckdb
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from sklearn.metrics import roc_auc_score

import loc_metrics as lm
from engines import ENGINES, assert_same, cli, cli_table
from loc_metrics.analysis.slicing import lattice
from loc_metrics.metrics import CLASS_METRICS, LOWER, class_metric
from tables import assert_has

START = datetime.datetime(2024, 3, 30, 23, 59, 58)
NAMES = ["country", "Two Words", 'say "x"', "it's", "order", "user", "a.b", "é", "x'); --", "1st"]
MANY = np.random.default_rng(0).lognormal(0, 3, 60) - 1
LONG = pl.Decimal(38, 18)
COLUMNS = [
    pl.Series(["JP", "it's", 'a"b', "back\\slash", "two\nlines", "", " ", "NULL", "%_"]),
    pl.Series(["b", "a"], dtype=pl.Enum(["b", "a", "unused"])),
    pl.Series([True, False]),
    pl.Series([-128, 0, 127], dtype=pl.Int8),
    pl.Series([2**62, 2**62 + 1, -(2**60)]),
    pl.Series(MANY * 1000).cast(pl.Int64),
    pl.Series([0.1, -0.0, 0.0, 1e-300, 1 / 3, math.inf, -math.inf, math.nan]),
    pl.Series([0.1, 1 / 3, 1e20], dtype=pl.Float32),
    pl.Series([*MANY, math.nan, math.inf]),
    pl.Series(MANY, dtype=pl.Float32),
    pl.Series([decimal.Decimal("0.10"), decimal.Decimal("-7.35")]),
    pl.Series([START.date() + datetime.timedelta(days) for days in (0, 1, -30_000)]),
    pl.Series([START.date() + datetime.timedelta(days) for days in range(60)]),
    pl.Series([START + datetime.timedelta(seconds=s) for s in MANY]).cast(pl.Datetime("ns")),
    pl.Series([START, START + datetime.timedelta(hours=3)]).cast(pl.Datetime("ms")),
    pl.Series([START + datetime.timedelta(minutes=m) for m in MANY])
    .dt.replace_time_zone("UTC")
    .dt.convert_time_zone("Europe/Paris"),
    pl.Series([(START + datetime.timedelta(minutes=m)).time() for m in MANY]),
    pl.Series([0.1, 0.2, 1 / 3]).cast(pl.Float16),
    pl.Series(MANY).cast(pl.Float16),
    pl.Series(["0.1", "0.100000000000000001", "0.099999999999999999", "-7", "1e19"]).cast(LONG),
    pl.Series(MANY).cast(LONG),
    pl.Series(["123456789012345678.01", "123456789012345678.02"]).cast(pl.Decimal(38, 2)),
]
MEASURES = [
    (lm.summary, {}),
    (lm.per_class, {"weight": "w"}),
    (lm.confusion_matrix, {"scores": {"a": "p"}, "threshold": 0.5, "labels": ["a", "b"]}),
    (lm.multilabel_summary, {"separators": "|"}),
    (lm.threshold_curve, {"scores": {"a": "p"}, "thresholds": [0.3, 0.6]}),
    (lm.coverage_curve, {"score": "p", "thresholds": [0.5], "weight": "p"}),
    (lm.auc, {"scores": {"a": "p"}, "labels": ["a"], "weight": "w"}),
    (lm.threshold_curve, {"scores": {"a": "p"}, "labels": ["a"]}),
]


def in_duckdb(table, condition):
    with duckdb.connect() as connection:
        # DuckDB reads 16-bit floats from Parquet as FLOAT, but not from Arrow.
        rows = table.cast({pl.Float16: pl.Float32}).with_row_index("row")
        connection.from_arrow(rows.to_arrow()).create("given")
        return table[
            connection.sql(f"SELECT row FROM given WHERE {condition} ORDER BY row").pl()["row"]
        ]


def assert_each_row_is_its_conditions(table, by, of, options, engine, depth=2):
    found = ENGINES[engine]("slices", table, by=by, of=of, depth=depth, bins=3, **options)
    rows = dict.fromkeys(range(depth + 1), 0)
    for (condition, size), result in found.group_by("slice", "depth"):
        chosen = table.filter(pl.sql_expr(condition))
        assert chosen.equals(in_duckdb(table, condition)), condition
        assert_same(result.drop("slice", "depth"), of(chosen, **options), check_dtypes=False)
        rows[size] += chosen.height
    assert rows == {size: table.height * math.comb(len(by), size) for size in rows}


def table_with(columns, seed, rows):
    random = np.random.default_rng(seed)
    facets = {
        name: values.extend_constant(None, 1).gather(random.integers(0, len(values) + 1, rows))
        for name, values in columns.items()
    }
    labels = {side: random.choice(["a", "b"], rows) for side in ("truth", "prediction")}
    return pl.DataFrame(
        {**labels, "p": random.random(rows), "w": random.integers(1, 4, rows), **facets}
    )


@pytest.mark.parametrize("place", range(len(COLUMNS)))
def test_conditions_for_each_type(place):
    table = table_with({NAMES[place % len(NAMES)]: COLUMNS[place]}, place, 200)
    assert_each_row_is_its_conditions(table, table.columns[4:], lm.summary, {}, "parquet", 1)


@given(
    st.data(),
    st.integers(0, 99),
    st.sampled_from(MEASURES),
    st.sampled_from(["frame", "lazy", "parquet", "command"]),
)
def test_each_row_equals_the_measure_on_its_own_condition(data, seed, measure, engine):
    names = data.draw(st.lists(st.sampled_from(NAMES), min_size=1, max_size=2, unique=True))
    table = table_with({name: data.draw(st.sampled_from(COLUMNS)) for name in names}, seed, 4)
    assert_each_row_is_its_conditions(table, names, *measure, engine)


def test_cuts_are_quantiles_whatever_the_batches(tmp_path):
    table = table_with({}, 0, 600_000).with_columns(age=(pl.col("p") * 9).exp())
    table.sort("age").write_parquet(tmp_path / "sorted.parquet", row_group_size=70_000)
    found = lm.slices(table, by="age", bins=4)
    assert found["n"].to_list()[1:] == pytest.approx([150_000] * 4, rel=0.01)
    assert_same(lm.slices(tmp_path, by="age", bins=4), found)


def test_groups_the_least_rows_and_the_where_option(python_engine, tmp_path):
    table = table_with({"site": COLUMNS[0], "g": COLUMNS[1]}, 1, 150)
    found = python_engine("slices", table, by="site", group_by="g", min_rows=6)
    sizes = table.group_by("g", "site").len()["len"]
    assert found.columns[:4] == ["g", "slice", "depth", "n"]
    assert sorted(found.filter(depth=1)["n"]) == sorted(sizes.filter(sizes >= 6))
    table.write_parquet(tmp_path / "a.parquet")
    for condition, n in lm.slices(table, by="site").select("slice", "n").rows():
        assert_has(cli_table("summary", tmp_path, "--where", condition), n=n)


@pytest.mark.parametrize("of", [lm.auc, lm.auc_summary])
def test_exact_areas_by_group_and_slice(python_engine, of):
    table = table_with({"site": COLUMNS[2], "g": COLUMNS[1]}, 2, 300).with_columns(
        q=1 - pl.col("p")
    )
    options = {"scores": {"a": "p", "b": "q"}, "group_by": "g"}
    found = python_engine("slices", table, by="site", of=of, min_rows=33, **options)
    assert found.columns[:3] == ["g", "slice", "depth"]
    sizes = table.group_by("g", "site").len()["len"]
    assert 0 < found.filter(depth=1).n_unique(["g", "slice"]) == (sizes >= 33).sum() < len(sizes)
    name = "roc_auc" if of is lm.auc else "macro_auc"
    for g, condition, area in found.select("g", "slice", name).rows():
        rows = table.filter(pl.col("g").eq_missing(g), pl.sql_expr(condition))
        assert area == pytest.approx(roc_auc_score(rows["truth"] == "a", rows["p"]))


def test_the_least_rows_go_by_the_rule_for_frequencies():
    table = pl.DataFrame({"truth": 1, "prediction": 1, "site": list("xxy"), "n": [1, 1, 5]})

    def kept(table, **options):
        return lm.slices(table, by="site", min_rows=2, weight="n", **options)["slice"][1:].to_list()

    assert kept(table) == kept(table.cast({"n": float})) == ["site = 'x'", "site = 'y'"]
    assert kept(table, frequencies=False) == kept(table.with_columns(n=2.5)) == ["site = 'x'"]


def test_a_late_fraction_is_a_slice_of_its_own(tmp_path):
    rows = "1,a,a\n2,a,a\n" * 6000 + "1.5,a,b\n" * 200
    (path := tmp_path / "calls.csv").write_text("dose,truth,prediction\n" + rows)
    assert lm.weak_slices(path, by="dose").select("slice", "n").rows() == [("dose = 1.5", 200)]


def test_text_that_looks_like_numbers_stays_apart(tmp_path):
    rows = "3.1,10001,a,a\n3.10,10001,a,b\n" * 6000 + "3.1,02139,a,a\n"
    (path := tmp_path / "calls.csv").write_text("version,zip,truth,prediction\n" + rows)
    assert lm.slices(path, by=["version", "zip"]).select("slice", "n")[1:].rows() == [
        ("version = '3.1'", 6001),
        ("version = '3.10'", 6000),
        ("zip = '02139'", 1),
        ("zip = '10001'", 12000),
    ]


def test_a_label_column_of_a_text_file_can_be_sliced_by(tmp_path):
    (path := tmp_path / "calls.csv").write_text("truth,prediction\n" + "1,1\n2,x\n" * 50)
    assert lm.slices(path, by="truth")["accuracy"].to_list() == [0.5, 1, 0]
    assert lm.weak_slices(path, by="truth")["n"].to_list() == [50]


@pytest.mark.parametrize("names", ["ab", "ba"])
@pytest.mark.parametrize(
    "parts",
    [
        (pl.Series([1, 44], dtype=pl.Int8), pl.Series([300, 1])),
        (pl.Series([START] * 2), pl.Series([START.replace(2025)] * 2).cast(pl.Datetime("ns"))),
    ],
)
def test_files_of_unlike_types_give_the_slices_of_one_table(tmp_path, parts, names):
    tables = [pl.DataFrame({"x": x, "truth": 1, "prediction": [0, 1], "p": 0.5}) for x in parts]
    for name, table in zip(names, tables, strict=True):
        table.write_parquet(tmp_path / f"{name}.parquet")
    whole = pl.concat(table.cast({"x": parts[1].dtype}) for table in tables)
    for options in ({}, {"of": lm.auc, "scores": "p"}):
        found = lm.slices(tmp_path, by="x", **options)
        assert_same(found, lm.slices(whole, by="x", **options))
        assert sorted(found["n"][1:]) == sorted(whole["x"].value_counts()["count"])


def test_all_scans_see_one_version_of_a_delta_table(tmp_path, monkeypatch):
    deltalake = pytest.importorskip("deltalake")
    table = pl.DataFrame({"site": ["x", "y"], "truth": 1, "prediction": [0, 1]})
    deltalake.write_deltalake(tmp_path, table.to_arrow())
    find_facets = lattice.find_facets

    def find_and_commit(*arguments):
        found = find_facets(*arguments)
        later = table.with_columns(site=pl.lit("z"))
        deltalake.write_deltalake(tmp_path, later.to_arrow(), mode="append")
        return found

    expected = lm.slices(table, by="site")
    monkeypatch.setattr(lattice, "find_facets", find_and_commit)
    assert_same(lm.slices(tmp_path, by="site"), expected)


def population(seed, rows=40_000, planted=(), is_correlated=False, rate=0.1):
    """Synthetic: eight columns, and errors at `rate` but for the planted (values, rate) pairs."""
    random = np.random.default_rng(seed)
    sizes = dict(zip("abcdefgh", (2, 3, 4, 5, 6, 8, 10, 12), strict=True))
    columns = {name: random.integers(0, size, rows) for name, size in sizes.items()}
    for copy, original in ("cb", "ed", "gf") * is_correlated:
        columns[copy] = np.where(random.random(rows) < 0.8, columns[original], columns[copy])
    rates = np.full(rows, rate)
    for values, planted_rate in planted:
        rates[np.all([columns[name] == value for name, value in values.items()], axis=0)] = (
            planted_rate
        )
    truth = random.integers(0, 2, rows)
    wrong = {"prediction": random.random(rows) < rates, "old": random.random(rows) < rate}
    return pl.DataFrame(
        {**columns, "truth": truth, **{name: truth ^ flips for name, flips in wrong.items()}}
    )


BY, TRIPLE = list("abcdefgh"), {"b": 1, "d": 2, "f": 3}


def condition(values):
    return " AND ".join(f"{name} = {value}" for name, value in sorted(values.items()))


@pytest.mark.parametrize("is_correlated", [False, True])
@pytest.mark.parametrize("baseline", [None, "old"])
@pytest.mark.parametrize(
    "planted",
    [
        [(TRIPLE, 0.6)],
        [({"b": 1, "d": 2}, 0.4), ({"d": 2, "h": 5}, 0.6)],
        [({"h": 5}, 0.3), ({"h": 5, "d": 2}, 0.8)],
        [({"h": 5, "b": 0}, 0.3), ({"h": 5, "d": 2, "a": 1}, 0.9)],
    ],
)
def test_planted_slices_are_listed_and_nothing_else(planted, is_correlated, baseline):
    table = population(1, 200_000, planted, is_correlated)
    found = lm.weak_slices(table, by=BY, baseline=baseline)
    assert sorted(found["slice"]) == sorted(condition(values) for values, _ in planted)
    assert found["p_adjusted"].is_sorted()


@pytest.mark.parametrize(
    ("is_correlated", "rate", "options"),
    [
        (False, 0.1, {}),
        (True, 0.01, {}),
        (True, 0.1, {"baseline": "old"}),
        (False, 0.1, {"baseline": "old", "metric": "precision", "label": 1}),
    ],
)
def test_without_a_weak_slice_few_tables_list_one(is_correlated, rate, options):
    tables = (population(seed, 4000, (), is_correlated, rate) for seed in range(30))
    assert sum(lm.weak_slices(table, by=BY[:5], **options).height > 0 for table in tables) <= 2


@pytest.mark.parametrize(
    ("metric", "label"), [("accuracy", None), ("recall", 1), ("precision", 0), ("fpr", 1)]
)
def test_values_equal_the_metric_and_fishers_test(python_engine, metric, label):
    table = population(2, 3000, [({"b": 1}, 0.25)])
    found = python_engine("weak_slices", table, by=["a", "b"], metric=metric, label=label, depth=2)
    inside, outside = table.filter(b=1), table.filter(pl.col("b") != 1)

    def errors_and_rows(rows):
        if label is None:
            return (rows["truth"] != rows["prediction"]).sum(), rows.height
        counts = lm.per_class(rows, labels=[label]).row(0, named=True)
        wrong, right = {"recall": ("fn", "tp"), "precision": ("fp", "tp"), "fpr": ("fp", "tn")}[
            metric
        ]
        return counts[wrong], counts[wrong] + counts[right]

    (wrong, n), (others_wrong, others) = errors_and_rows(inside), errors_and_rows(outside)
    rates = [rate if metric == "fpr" else 1 - rate for rate in (wrong / n, others_wrong / others)]
    assert_has(
        found,
        slice="b = 1",
        depth=1,
        n=n,
        estimate=rates[0],
        reference=rates[1],
        difference=rates[0] - rates[1],
        excess_errors=wrong - n * others_wrong / others,
    )
    p = stats.fisher_exact(
        [[wrong, n - wrong], [others_wrong, others - others_wrong]], "greater"
    ).pvalue
    assert found["p_adjusted"].item() == pytest.approx(p * (2 + 3 + 6), rel=1e-6, abs=0)


def test_a_regression_by_mcnemars_test(python_engine):
    table = population(3, 3000, [({"b": 1}, 0.2)])
    found = python_engine("weak_slices", table, by="b", baseline="old")
    rows = table.filter(b=1).select(pl.col("prediction", "old") == pl.col("truth"))
    worse, better = (rows.filter(prediction=new, old=not new).height for new in (False, True))
    assert_has(found, slice="b = 1", reference=rows["old"].mean(), excess_errors=worse - better)
    p = stats.binomtest(worse, worse + better, alternative="greater").pvalue
    assert found["p_adjusted"].item() == pytest.approx(p * 4, rel=1e-6, abs=0)
    everywhere = population(3, 20_000, [({"a": 0}, 0.2), ({"a": 1}, 0.2)])
    assert lm.weak_slices(everywhere, by=BY, baseline="old")["slice"].to_list() == ["TRUE"]


def test_kosinskis_test_is_a_score_test_with_a_continuity_correction():
    """If the models never fire together, it is the two-sample test with Yates' correction."""
    truth = [1] * 60 + [0] * 40 + [1] * 170 + [0] * 30
    table = pl.DataFrame({"truth": truth, "prediction": [1] * 100 + [0] * 200, "lot": 1})
    table = table.with_columns(old=1 - pl.col("prediction"))
    found = lm.weak_slices(table, by="lot", baseline="old", metric="precision", label=1)
    p = stats.chi2_contingency([[60, 40], [170, 30]], correction=True).pvalue / 2
    assert found["p_adjusted"].item() == pytest.approx(p * 2, rel=1e-9, abs=0)


@pytest.mark.parametrize("name", [n for n, m in CLASS_METRICS.items() if m.statistic == "rate"])
def test_every_rate_follows_from_its_record(name):
    table, record = population(2, 6000, [({"b": 1}, 0.3)]), CLASS_METRICS[name]
    found = lm.weak_slices(table, by="b", metric=name, label=1)
    inside, outside = (
        lm.per_class(rows, labels=[1]).row(0, named=True)
        for rows in (table.filter(b=1), table.filter(pl.col("b") != 1))
    )
    n = sum(inside[outcome] for outcome in record.denominator)
    assert_has(found, slice="b = 1", n=n, estimate=record.of(inside), reference=record.of(outside))


def test_a_new_rate_needs_only_its_record(monkeypatch):
    def fdr(tp, fp):
        return fp / (tp + fp)

    record = class_metric(fdr, LOWER, numerator=("fp",), denominator=("tp", "fp"))
    monkeypatch.setitem(CLASS_METRICS, "fdr", record)
    table = population(2, 6000, [({"b": 1}, 0.3)])
    found = lm.weak_slices(table, by="b", metric="fdr", label=1)
    rows = table.filter(b=1, prediction=1)
    assert_has(found, slice="b = 1", n=rows.height, estimate=1 - rows["truth"].mean())


@pytest.mark.parametrize("baseline", [None, "old"])
def test_a_least_difference_by_the_likelihood_ratio(baseline):
    table, margin = population(3, 6000, [({"b": 1}, 0.25)]), 0.08
    wrong = table.select("b", pl.col("prediction", "old") != pl.col("truth"))
    inside, outside = wrong.filter(b=1), wrong.filter(pl.col("b") != 1)
    errors, others = inside["prediction"].sum() - 0.5, outside["prediction"].sum() + 0.5
    worse = inside.filter(prediction=True, old=False).height - 0.5
    better = inside.filter(prediction=False, old=True).height

    def deviance(q):
        if baseline:
            observed = [worse, better, inside.height - worse - better]
            expected = np.array([q + margin, q, 1 - 2 * q - margin]) * inside.height
        else:
            observed = [errors, inside.height - errors, others, outside.height - others]
            sizes = np.repeat([inside.height, outside.height], 2)
            expected = np.array([q + margin, 1 - q - margin, q, 1 - q]) * sizes
        return stats.power_divergence(observed, expected, lambda_="log-likelihood").statistic

    least = optimize.minimize_scalar(deviance, bounds=(0.01, 0.4), options={"xatol": 1e-10}).fun
    found = lm.weak_slices(table, by="b", baseline=baseline, min_difference=margin)
    p = stats.norm.sf(math.sqrt(least)) * (4 if baseline else 3)
    assert found.select("slice", "p_adjusted").row(0) == ("b = 1", pytest.approx(p, 1e-6, 0))
    assert lm.weak_slices(table, by="b", baseline=baseline, min_difference=0.15).is_empty()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"baseline": "old"},
        {"metric": "recall", "label": 1, "min_difference": 0.02},
        {"baseline": "old", "metric": "precision", "label": 1},
    ],
)
def test_copies_of_a_row_in_one_unit_count_as_one_row(python_engine, options):
    table = population(4, 2000, [({"b": 1}, 0.3)]).with_row_index("user")
    once = lm.weak_slices(table, by=["a", "b"], unit="user", **options)
    assert_same(once, lm.weak_slices(table, by=["a", "b"], **options))
    copies = python_engine(
        "weak_slices", pl.concat([table] * 5), by=["a", "b"], unit="user", **options
    )
    assert copies.select("slice", pl.col("n") // 5).rows() == once.select("slice", "n").rows() != []
    assert copies["p_adjusted"].to_list() == pytest.approx(once["p_adjusted"], rel=1e-6, abs=0)


def visits(seed, users, rows, correlation, effect=0.0):
    """Synthetic: each user has the columns, and a beta distributed error rate around 0.1."""
    random, scale = np.random.default_rng(seed), 1 / correlation - 1
    table = population(seed, users).with_row_index("user")
    rates = random.beta(0.1 * scale, 0.9 * scale, users) + effect * (table["b"] == 1).to_numpy()
    is_wrong = random.random(users * rows) < rates.repeat(rows)
    table = table[np.arange(users).repeat(rows)]
    return table.with_columns(prediction=table["truth"].to_numpy() ^ is_wrong)


def test_units_stop_false_alarms_and_keep_real_ones():
    def listing(effect, unit):
        tables = (visits(seed, 500, 20, 0.1, effect) for seed in range(15))
        return [lm.weak_slices(t, by=BY[:4], unit=unit)["slice"].to_list() for t in tables]

    assert sum(map(bool, listing(0, None))) >= 8
    assert sum(map(bool, listing(0, "user"))) <= 1
    assert listing(0.1, "user").count(["b = 1"]) >= 13


def test_a_few_large_units_show_a_difference_that_each_has_within_it():
    table = population(5, 12_000, [({"b": 1}, 0.2)]).with_columns(site=pl.int_range(pl.len()) % 8)
    assert lm.weak_slices(table, by=BY[:4], unit="site")["slice"].to_list() == ["b = 1"]


def test_units_in_groups_and_in_counts():
    tables = {"x": visits(1, 400, 10, 0.1, 0.15), "y": visits(2, 400, 10, 0.3, 0.3)}
    table = pl.concat(rows.with_columns(model=pl.lit(name)) for name, rows in tables.items())
    options = {"by": "b", "unit": "user"}
    found = lm.weak_slices(table, group_by="model", **options)
    alone = [lm.weak_slices(rows, level=0.975, **options) for rows in tables.values()]
    doubled = pl.concat(alone).with_columns(pl.col("p_adjusted") * 2)
    assert doubled.height == 2
    assert np.log(found["p_adjusted"]).to_list() == pytest.approx(np.log(doubled["p_adjusted"]))
    counts = lm.confusion_matrix(table, group_by=["model", "user", "b"])
    assert_same(lm.weak_slices(counts, weight="n", group_by="model", **options), found)


def test_a_slice_has_one_spelling_whatever_the_order_of_the_columns():
    table = population(3, 5000, [({"b": 1, "d": 2}, 0.6)]).with_columns(copy="d")
    for by in itertools.permutations(["b", "copy", "d"]):
        assert lm.weak_slices(table, by=by)["slice"].to_list() == ["b = 1 AND copy = 2"]
    assert "b = 1 AND d = 2" in lm.slices(table, by=["d", "b"], depth=2)["slice"]


@pytest.mark.parametrize(
    ("truth", "options"),
    [
        (0, {"label": 1}),
        (False, {"label": 1}),
        (None, {"label": 1}),
        ("ham", {"label": "spam", "labels": ["ham", "spam"]}),
    ],
)
def test_a_day_without_positives_has_no_weak_recall(python_engine, truth, options):
    table = pl.DataFrame({"lot": [1, 2] * 50, "truth": truth, "prediction": truth or 0})
    found = python_engine("weak_slices", table, by="lot", metric="recall", **options)
    assert (found.height, found.columns[:3]) == (0, ["slice", "depth", "n"])


def test_groups_counts_scores_and_limits():
    planted = {"x": [({"b": 1}, 0.3), ({"d": 2}, 0.2)], "y": [({"c": 0}, 0.3)], "z": []}
    table = pl.concat(
        population(4, 9000, faults).with_columns(model=pl.lit(name))
        for name, faults in planted.items()
    )
    options = {"by": ["b", "c", "d"], "group_by": "model"}
    found = lm.weak_slices(table, **options)
    assert found.select("model", "slice").rows() == [("x", "b = 1"), ("x", "d = 2"), ("y", "c = 0")]
    counts = lm.confusion_matrix(table, group_by=["model", *options["by"]])
    assert_same(lm.weak_slices(counts, weight="n", **options), found)
    assert_same(
        lm.weak_slices(counts.rename({"n": "k"}), weight="k", frequencies=True, **options), found
    )
    assert_same(
        lm.weak_slices(table, scores=pl.col("prediction") * 0.9, threshold=0.5, **options), found
    )
    assert_same(lm.weak_slices(table, top=1, **options), found[::2])
    assert lm.weak_slices(table, min_rows=2500, **options)["slice"].to_list() == ["b = 1"]
    level = 1 - 1e-15
    assert lm.weak_slices(table, level=level, **options).equals(
        found.filter(pl.col("p_adjusted") < 1 - level)
    )


def test_large_facets_are_counted_like_small_ones(monkeypatch):
    table = population(5, 20_000, [({"b": 1, "d": 2}, 0.5)])
    expected = lm.weak_slices(table, by=BY)
    monkeypatch.setattr("loc_metrics.analysis.slicing.lattice.CUBE_CELLS", 8)
    assert expected.height == 1
    assert_same(lm.weak_slices(table, by=BY), expected)


def test_a_pipeline_stops_on_a_weak_slice(tmp_path):
    population(6, 5000, [({"b": 1}, 0.3)]).write_csv(path := tmp_path / "calls.csv")
    failed = cli("weak-slices", path, "--by", "a,b", "--require-empty")
    assert (failed.exit_code, "b = 1" in failed.stdout, "b = 1" in failed.stderr) == (3, True, True)
    assert cli("weak-slices", path, "--by", "a", "--require-empty").exit_code == 0
    assert cli("slices", path, "--by", "b", "--require", "accuracy > 0.8").exit_code == 3


WIDE = population(7, 6000).with_columns(
    id=pl.int_range(pl.len()).cast(pl.String),
    gaps=pl.col("h").replace(3, None),
    wait=pl.duration(seconds="h"),
    **{f"k{i}": (pl.int_range(pl.len()) % 500).cast(pl.String) for i in range(60)},
)


@pytest.mark.parametrize(
    ("name", "table", "options", "message"),
    [
        ("weak_slices", WIDE, {"by": ["a", "id"]}, "'id' has 6,000 values.*5,000"),
        ("slices", WIDE[:200], {"by": "id"}, "like an id"),
        ("weak_slices", WIDE, {"by": ["k0", "k1", "k2"]}, "limit is 20,000,000"),
        ("weak_slices", WIDE, {"by": [f"k{i}" for i in range(60)]}, "limit is 20,000"),
        ("weak_slices", WIDE, {"by": "z"}, "no column 'z'"),
        ("weak_slices", WIDE, {"by": "a", "metric": "recall"}, "one class"),
        ("weak_slices", WIDE, {"by": "a", "metric": "recall", "label": 7}, "the classes are 0, 1"),
        ("weak_slices", WIDE, {"by": "a", "weight": "h"}, "frequencies"),
        ("weak_slices", WIDE, {"by": "a", "baseline": "prediction"}, "another model"),
        ("weak_slices", WIDE, {"by": "a", "metric": "f1", "label": 1}, "must be one of"),
        ("weak_slices", WIDE, {"by": "a", "min_difference": 5}, "such as 0.05"),
        ("weak_slices", WIDE, {"by": "a", "unit": "b", "group_by": "b"}, "unit and a group"),
        ("weak_slices", WIDE, {"by": "a", "unit": "gaps"}, "'gaps' holds a null"),
        ("weak_slices", WIDE, {"by": "a", "unit": "b", "weight": "h"}, "count rows"),
        ("slices", WIDE, {"by": "a", "weight": "h", "min_rows": 5}, "frequencies"),
        ("slices", WIDE, {"by": "wait"}, "'wait' holds Duration"),
    ],
    ids=itertools.count(),
)
def test_refusals(python_engine, name, table, options, message):
    with pytest.raises(lm.InputError, match=message):
        python_engine(name, table, **options)


def test_charts_draw_the_values():
    table = population(8, 5000, [({"b": 1}, 0.3)])
    result = lm.slices(table, by=["a", "b"])
    spec = lm.plot.slices(result, "macro_fpr").to_dict()
    (rows,) = spec["datasets"].values()
    assert [(r["slice"], r["value"]) for r in rows] == result.select("slice", "macro_fpr").rows()
    assert spec["layer"][1]["encoding"]["y"]["scale"]["domain"][0] == "b = 1"
    weak = lm.weak_slices(table, by="b")
    spec = lm.plot.weak_slices(weak).to_dict()
    ((row,),) = spec["datasets"].values()
    drawn = {
        layer["mark"].get("filled"): row[layer["encoding"]["x"]["field"]]
        for layer in spec["layer"][1:]
    }
    assert drawn == {True: weak["estimate"].item(), None: weak["reference"].item()}
