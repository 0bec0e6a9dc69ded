"""Seeded synthetic tables, on which interval_coverage.py measures the intervals and tests."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl
from scipy import special, stats

NGLOC = [210, 20, 345, 13, 49], [0.976, 0.95, 0.995, 0.93, 0.96]
WORSE = [0.96, 0.85, 0.99, 0.8, 0.93]
HARD = [0.5, 0.3, 0.15, 0.05], [0.8, 0.7, 0.5, 0.3]
TWELVE = [0.45, *[0.05] * 11], [0.9, *[0.85] * 11]
THREE = [0.6, 0.3, 0.1]


def calls(random, truth, is_right, classes):
    wrong = (truth + random.integers(1, classes, len(truth))) % classes
    return pl.DataFrame({"truth": truth, "prediction": np.where(is_right, truth, wrong)})


def classes_of(random, shares, rows):
    return random.choice(len(shares), rows, p=np.divide(shares, sum(shares)))


def labels(shares, recalls, random, rows):
    truth = classes_of(random, shares, rows)
    return calls(random, truth, random.random(rows) < np.take(recalls, truth), len(shares))


def surveyed(random, rows):
    return labels(*HARD, random, rows).with_columns(weight=random.integers(800, 3001, rows))


def two_models(shares, recalls, random, rows):
    """About half of the rows are equally hard for both."""
    truth, shared = classes_of(random, shares, rows), random.random(rows)
    luck = [np.where(random.random(rows) < 0.7, shared, random.random(rows)) for _ in recalls]
    return stacked(
        calls(random, truth, draws < np.take(recall, truth), len(shares))
        for draws, recall in zip(luck, recalls, strict=True)
    )


def stacked(models):
    return pl.concat(
        table.with_columns(model=pl.lit(name), row=pl.int_range(pl.len()))
        for name, table in zip("ab", models, strict=True)
    )


def clustered(models, random, rows):
    """Units of 10 rows, each with an accuracy of its own for each model."""
    truth, unit = classes_of(random, THREE, rows), np.arange(rows) // 10
    each = [
        calls(random, truth, random.random(rows) < random.beta(5, 1, rows // 10)[unit], 3)
        for _ in range(models)
    ]
    each = [table.with_columns(unit=unit) for table in each]
    return stacked(each) if models > 1 else each[0]


def sets(random, rows):
    is_true = random.random((rows, 5)) < [0.4, 0.2, 0.1, 0.05, 0.02]
    is_called = random.random((rows, 5)) < np.where(is_true, 0.9, 0.02)
    names = pl.Series(["|".join(c for i, c in enumerate("abcde") if n >> i & 1) for n in range(32)])
    masks = {"truth": is_true, "prediction": is_called}
    return pl.DataFrame({name: names[mask @ 2 ** np.arange(5)] for name, mask in masks.items()})


def binormal(gaps, missed, random, rows):
    """One row in 20 is positive. A gap of 2.904 gives an area of 0.98; some may have no gap."""
    truth, shared = np.arange(rows) % 20 == 0, random.normal(size=rows)
    is_found = truth & (random.random(rows) >= missed)
    each = [
        pl.DataFrame({"truth": truth, "p": 0.8 * shared + 0.6 * noise + gap * is_found})
        for gap, noise in zip(gaps, random.normal(size=(len(gaps), rows)), strict=True)
    ]
    return stacked(each) if len(gaps) > 1 else each[0]


def confident(errors, random, rows):
    """The error rate falls with the score, to a quarter of `errors` over the upper half."""
    score, truth = random.random(rows), classes_of(random, THREE, rows)
    return calls(random, truth, random.random(rows) > errors * (1 - score), 3).with_columns(
        score=score
    )


def softmax(sharpness, random, rows):
    """With a sharpness of 2, the probabilities are calibrated."""
    truth = classes_of(random, THREE, rows)
    odds = THREE * np.exp(sharpness * (random.normal(size=(rows, 3)) + 2 * np.eye(3)[truth]))
    return pl.DataFrame(odds / odds.sum(axis=1, keepdims=True), list("012")).with_columns(
        truth=truth
    )


def skewed(classes, power, recalls, gains, random, rows, unit_rows=0, weighted=False):
    """Class shares fall as 1/rank^power, and so do the wrong labels. Each gain makes a model.

    Units have an accuracy of their own for each model, and half of their rows share one class.
    """
    shares = 1 / np.arange(1, classes + 1) ** power
    shares /= shares.sum()
    truth, shared = classes_of(random, shares, rows), random.normal(size=rows)
    unit = np.arange(rows) // max(unit_rows, 1)
    if unit_rows:
        truth = np.where(random.random(rows) < 0.5, truth[unit * unit_rows], truth)
    columns = {"truth": truth, "unit": unit}
    if weighted:
        columns["weight"] = random.lognormal(0, 0.7, rows)
    each, before = [], np.cumsum(shares) - shares
    for gain in gains:
        luck = 0.8 * shared + 0.6 * random.normal(size=rows)
        if unit_rows:
            luck = 0.8**0.5 * luck + 0.2**0.5 * random.normal(size=unit[-1] + 1)[unit]
        other = random.random(rows) * (1 - shares[truth])
        wrong = before.searchsorted(other + shares[truth] * (other >= before[truth]), "right") - 1
        is_right = luck < special.ndtri(np.linspace(*recalls, classes))[truth] + gain
        each.append(pl.DataFrame({**columns, "prediction": np.where(is_right, truth, wrong)}))
    return stacked(each) if len(each) > 1 else each[0]


def balanced(classes, random, rows):
    return calls(random, np.arange(rows) % classes, random.random(rows) < 0.6, classes)


def many_sets(random, rows):
    """Fifty labels, each with a precision and a recall of 0.7."""
    prevalence = 0.3 / np.arange(1, 51)
    is_true = random.random((rows, 50)) < prevalence
    chance = np.where(is_true, 0.7, 0.3 * prevalence / (1 - prevalence))
    masks = {"truth": is_true, "prediction": random.random((rows, 50)) < chance}
    named = {name: np.where(mask, np.arange(10, 60), np.nan) for name, mask in masks.items()}
    lists = pl.all().arr.to_list().list.eval(pl.element().drop_nans().cast(int).cast(str))
    return pl.DataFrame(named).select(lists)


def heavy_weights(random, rows):
    weight = 1 + random.pareto(1.5, rows)
    is_right = random.random(rows) < np.where(weight > 100 ** (1 / 1.5), 0.6, 0.9)
    return calls(random, classes_of(random, THREE, rows), is_right, 3).with_columns(weight=weight)


def logistic(sd, noises, random, rows):
    """Each model adds noise to the true logit."""
    logit = random.normal(0, sd, rows)
    truth = random.random(rows) < special.expit(logit)
    each = [
        pl.DataFrame({"truth": truth, "p": special.expit(logit + random.normal(0, noise, rows))})
        for noise in noises
    ]
    return stacked(each) if len(each) > 1 else each[0]


def rare_events(random, rows):
    """The events are half as common again as one model says, in units of 200 random rows."""
    chance = random.beta(1, 99, rows)
    columns = {"truth": random.random(rows) < 1.5 * chance, "unit": np.arange(rows) // 200}
    return stacked(pl.DataFrame({**columns, "p": times * chance}) for times in (1, 1.5))


def rare_event_gaps():
    """The true differences, which even a million rows would show with too much noise."""
    chance = stats.beta(1, 99)

    def divergence(p):
        return special.rel_entr(1.5 * p, p) + special.rel_entr(1 - 1.5 * p, 1 - p)

    gaps = {"log_loss": chance.expect(divergence, ub=0.5), "brier": chance.moment(2) / 4}
    return {**gaps, "ece": chance.mean() / 2}


def overconfident(random, rows):
    """The true ECE is 0.093."""
    logit = random.normal(0, 1.5, rows)
    truth = random.random(rows) < special.expit(logit)
    return pl.DataFrame({"truth": truth, "p": special.expit(1.9 * logit)})


def correlated(areas, positives, correlation, random, rows):
    """Binormal scores with these areas. So many of 10,000 rows are positive."""
    truth, shared = np.arange(rows) % 10_000 < positives, random.normal(size=rows)
    noises = (1 - correlation) ** 0.5 * random.normal(size=(len(areas), rows))
    each = [
        pl.DataFrame({"truth": truth, "p": correlation**0.5 * shared + noise + gap * truth})
        for gap, noise in zip(2**0.5 * special.ndtri(areas), noises, strict=True)
    ]
    return stacked(each) if len(each) > 1 else each[0]


def seeded(gain, random, rows):
    """Five seeds of two methods on the same rows. A seed's accuracy has an SD of 0.01."""
    truth, shared = np.arange(rows) % 2, random.normal(size=rows)

    def one_run(seed, accuracy):
        luck = 0.9 * shared + 0.19**0.5 * random.normal(size=rows)
        table = calls(random, truth, luck < special.ndtri(accuracy), 2)
        return table.with_columns(seed=seed, unit=pl.int_range(rows))

    accuracies = (random.normal(mean, 0.01, 5) for mean in (0.85 + gain, 0.85))
    return stacked(pl.concat(map(one_run, range(5), of_seeds)) for of_seeds in accuracies)


# The reference tests. Each gives the p-value for the tables of two models.


def is_right(table):
    return (table["truth"] == table["prediction"]).to_numpy()


def mcnemar(a, b):
    wins, losses = (is_right(a) > is_right(b)).sum(), (is_right(a) < is_right(b)).sum()
    return stats.binomtest(wins, wins + losses).pvalue if wins + losses else 1


def paired_t(a, b):
    """Of the log loss or, for labels, of being right. Rows are summed by unit if they have one."""

    def sums(table):
        if "p" in table.columns:
            values = np.log(np.where(table["truth"], table["p"], 1 - table["p"]))
        else:
            values = is_right(table) * np.asarray(table.get_column("weight", default=1.0))
        return np.bincount(table["unit"], values) if "unit" in table.columns else values

    return stats.ttest_rel(sums(a), sums(b)).pvalue


def permutation(a, b, swaps=200):
    """Of macro F1, by swapping the two models' predictions in random rows."""
    truth, first, second = (c.to_numpy() for c in (a["truth"], a["prediction"], b["prediction"]))
    classes = max(truth.max(), first.max(), second.max()) + 1
    support = np.bincount(truth, minlength=classes)

    def macro_f1(predicted):
        found = np.bincount(truth, predicted == truth, classes)
        called = np.bincount(predicted, minlength=classes)
        return np.mean(2 * found[support > 0] / (support + called)[support > 0])

    is_swapped = np.random.default_rng(0).random((swaps, len(truth))) < 0.5
    is_swapped[0] = False
    gaps = [
        macro_f1(np.where(s, second, first)) - macro_f1(np.where(s, first, second))
        for s in is_swapped
    ]
    return np.mean(np.abs(gaps) >= abs(gaps[0]) - 1e-12)


def delong(a, b):
    truth = a["truth"].to_numpy()

    def placements(table):
        score = table["p"].to_numpy()
        ranks = stats.rankdata(score)
        return [(ranks[s] - stats.rankdata(score[s])) / (~s).sum() for s in (truth, ~truth)]

    positives, negatives = (x - y for x, y in zip(placements(a), placements(b), strict=True))
    return 2 * stats.norm.sf(
        abs(positives.mean()) / np.hypot(*map(stats.sem, (positives, negatives)))
    )


def across_seeds(a, b):
    return stats.ttest_rel(
        *(is_right(table).reshape(5, -1).mean(axis=1) for table in (a, b))
    ).pvalue


@dataclass(frozen=True)
class Setting:
    """How to draw a table, and what to ask of it.

    Attributes:
        equal: The two models are equally good, so any difference is a false alarm.
        references: For some metrics, the standard test whose power ours is held to.
        true: The true values, if a large table does not show them.
        least_held: The share of the tables in which each interval must hold.
        least_power: The share of the reference's power that a test must have. A setting that is
            known to be beyond our methods has 0 for either target, and is only reported.
        cost: The setting is drawn so many times less often.
        band: Which random settings its figures are pooled with.
    """

    name: str
    draw: Callable
    rows: int
    functions: tuple = ("summary", "per_class")
    options: dict = field(default_factory=dict)
    unit: str | None = None
    run: str | None = None
    equal: bool = False
    references: dict = field(default_factory=dict)
    true: dict | None = None
    least_held: float = 0.92
    least_power: float = 0.9
    cost: int = 1
    band: str = ""


AUC = {"functions": ("auc",), "options": {"scores": "p"}}
CLASSES = {"scores": list("012")}
EQUAL = partial(two_models, NGLOC[0], [NGLOC[1]] * 2)
SMALL_SAMPLES = [
    *(Setting(f"ngLOC, {n:,} rows", partial(labels, *NGLOC), n) for n in (125, 637, 5000)),
    Setting("Four hard classes, 200 rows", partial(labels, *HARD), 200),
    Setting("Twelve classes, 150 rows", partial(labels, *TWELVE), 150),
    Setting(
        "Five labels, 150 rows",
        sets,
        150,
        ("multilabel_summary", "multilabel_per_class"),
        {"separators": "|"},
    ),
    Setting("30 units of 10 rows", partial(clustered, 1), 300, unit="unit"),
    Setting("8 units of 10 rows", partial(clustered, 1), 80, ("summary",), unit="unit"),
    Setting("Survey weights, 50 rows", surveyed, 50, ("summary",), {"weight": "weight"}),
    Setting("Area 0.98, 15 positives", partial(binormal, [2.904], 0), 300, **AUC),
    Setting("Area 0.76, 50 positives", partial(binormal, [1], 0), 1000, **AUC),
    Setting("A tenth missed, 30 positives", partial(binormal, [5], 0.1), 600, **AUC),
    Setting(
        "Precision 0.99, 300 rows",
        partial(confident, 0.04),
        300,
        ("precision_at_coverage", "coverage_summary"),
        {"coverage": 0.5},
    ),
    Setting(
        "Precision 0.9, 300 rows",
        partial(confident, 0.4),
        300,
        ("coverage_at_precision",),
        {"precision": 0.9},
    ),
    Setting(
        "Three scores, 100 rows",
        partial(softmax, 3),
        100,
        ("auc_summary", "probability_summary", "best_threshold"),
        CLASSES,
    ),
    Setting("Calibrated, 300 rows", partial(softmax, 2), 300, ("probability_summary",), CLASSES),
    Setting("Equal models, ngLOC, 125 rows", EQUAL, 125, unit="row", equal=True),
    Setting("Equal models, ngLOC, 637 rows", EQUAL, 637, unit="row", equal=True),
    Setting(
        "Unequal models, ngLOC, 637 rows",
        partial(two_models, NGLOC[0], [NGLOC[1], WORSE]),
        637,
        unit="row",
    ),
    Setting("Equal models, 30 units", partial(clustered, 2), 300, unit="unit", equal=True),
    Setting(
        "Equal areas 0.98, 15 positives",
        partial(binormal, [2.904] * 2, 0),
        300,
        **AUC,
        unit="row",
        equal=True,
    ),
    Setting(
        "Equal areas 0.76, 50 positives",
        partial(binormal, [1, 1], 0),
        1000,
        **AUC,
        unit="row",
        equal=True,
    ),
    Setting(
        "Areas 0.98 and 0.92, 15 positives",
        partial(binormal, [2.904, 2], 0),
        300,
        **AUC,
        unit="row",
    ),
]


SUMMARY = {"functions": ("summary",)}
LOSSES = {"functions": ("probability_summary",), "options": {"scores": "p"}}
LABEL_TESTS = {"accuracy": mcnemar, "macro_f1": permutation}
HUNDRED = partial(skewed, 100, 1, (0.9, 0.5))
LARGER_SAMPLES = [
    Setting("100 classes, 1,000 rows", partial(HUNDRED, [0]), 1000, **SUMMARY),
    Setting(
        "Equal models, 100 classes",
        partial(HUNDRED, [0, 0]),
        1000,
        **SUMMARY,
        unit="row",
        equal=True,
        cost=2,
    ),
    Setting(
        "Unequal models, 100 classes",
        partial(HUNDRED, [0.15, 0]),
        1000,
        **SUMMARY,
        unit="row",
        references=LABEL_TESTS,
        least_power=0,
        cost=2,
    ),
    Setting(
        "Unequal models, four classes",
        partial(skewed, 4, 1.5, (0.9, 0.7), [0.2, 0]),
        500,
        **SUMMARY,
        unit="row",
        references=LABEL_TESTS,
    ),
    *(
        Setting(
            f"77 classes of {n} rows", partial(balanced, 77), 77 * n, **SUMMARY, least_held=0.85
        )
        for n in (3, 5)
    ),
    Setting("50 labels, 500 rows", many_sets, 500, ("multilabel_summary",), cost=2),
    Setting(
        "Pareto weights, 1,000 rows",
        heavy_weights,
        1000,
        **SUMMARY,
        options={"weight": "weight"},
        least_held=0,
    ),
    *(
        Setting(
            f"Log loss, logits of SD {sd}",
            partial(logistic, sd, [0, noise]),
            2000,
            **LOSSES,
            unit="row",
            references={"log_loss": paired_t},
        )
        for sd, noise in ((1.5, 0.3), (4, 0.5))
    ),
    Setting(
        "Equal log losses", partial(logistic, 4, [0.5, 0.5]), 2000, **LOSSES, unit="row", equal=True
    ),
    Setting(
        "Rare events, 1,000 units",
        rare_events,
        200_000,
        **LOSSES,
        unit="unit",
        references={"log_loss": paired_t},
        true=rare_event_gaps(),
        cost=10,
    ),
    Setting("An ECE of 0.093, 500 rows", overconfident, 500, **LOSSES),
    Setting("Area 0.995, 100 positives", partial(correlated, [0.995], 100, 0.8), 10_000, **AUC),
    *(
        Setting(
            f"Areas {a} and {b}, {positives:,} positives",
            partial(correlated, [a, b], positives, correlation),
            10_000,
            **AUC,
            unit="row",
            equal=a == b,
            references={"roc_auc": delong},
        )
        for a, b, positives, correlation in (
            (0.995, 0.988, 100, 0.8),
            (0.995, 0.995, 100, 0.8),
            (0.85, 0.84, 1000, 0.99),
        )
    ),
    *(
        Setting(
            f"Five seeds, a gain of {gain}",
            partial(seeded, gain),
            10_000,
            **SUMMARY,
            unit="unit",
            run="seed",
            equal=not gain,
            references={"accuracy": across_seeds},
            true={"accuracy": gain},
            cost=4,
        )
        for gain in (0, 0.025)
    ),
]
SETTINGS = SMALL_SAMPLES + LARGER_SAMPLES


def random_settings(count, seed):
    """Each gives one model, two equal ones, and two whose accuracies differ by a few errors."""
    random = np.random.default_rng(seed)
    for number in range(count):
        classes, rows = (
            round(np.exp(random.uniform(*np.log(ends)))) for ends in ((2, 300), (50, 20_000))
        )
        power, best = random.uniform(0, 1.5), random.uniform(0.6, 0.98)
        recalls = best, best * random.uniform(0.5, 1)
        weighted, has_units = random.random(2) < 0.3
        unit_rows = min(int(random.integers(2, 21)), rows // 10) * has_units
        name = f"{number}: {classes} classes, {rows:,} rows, skew {power:.1f}"
        name += ", weights" * int(weighted) + f", units of {unit_rows}" * int(has_units)
        gain = 3 * ((1 + 0.3 * unit_rows) / rows) ** 0.5
        test = paired_t if weighted or has_units else mcnemar
        for title, gains in (("one model", [0]), ("equal", [0, 0]), ("unequal", [gain, 0])):
            draw = partial(
                skewed, classes, power, recalls, gains, unit_rows=unit_rows, weighted=weighted
            )
            yield Setting(
                f"{name}, {title}",
                draw,
                rows,
                **SUMMARY,
                options={"weight": "weight"} if weighted else {},
                unit="unit" if has_units or len(gains) > 1 else None,
                equal=title == "equal",
                references={"accuracy": test} if title == "unequal" else {},
                cost=len(gains),
                band="10 rows a class or more" if rows >= 10 * classes else "fewer rows",
            )
