"""How often a report's findings are wrong, and how often they miss a fact that was planted.

python benchmarks/report_findings.py [TABLES_PER_FACT] [FIRST_SEED]
"""

import html
import re
import sys
from collections import Counter
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
import polars as pl
from scipy.special import softmax

import loc_metrics as lm

FACTS = ("nothing", "lead", "blind slice", "miscalibration")
SITES = list("pqrs")
ROWS_PER_USER = 10
# Each kind of claim, with what it names.
CLAIMS = {
    "lead": r"(\w+) is the best model",
    "weak slice": r"is (?:weak|high) where site = '(\w)'",
    "worse model": r"(\w+) has a worse .* than \w+ .*where site = '(\w)'",
    "calibration": r"The scores.* are (?:not calibrated.*: they are )?(too \w+|\w+confident|not calibrated)",
}


@dataclass
class Planted:
    """A synthetic table, the report's arguments, and the claims that its findings must or may make."""

    rows: pl.DataFrame
    options: dict
    must: dict
    may: dict


def planted(fact, seed):
    """Each model sees a noisy signal of the true class, and gives the exact posterior as its score.

    So models with equal signals are equally good, calibrated, and as good at one site as another.
    The models share part of their noise, and so may the rows of a user. With two classes, the rate
    of the rarer differs between the sites.
    """
    random = np.random.default_rng([FACTS.index(fact), seed])
    classes, has_users = random.choice([2, 2, 3, 6]), random.random() < 0.5
    rate = random.choice([0.02, 0.1, 0.3]) if classes == 2 else 1 / classes
    users = int(random.uniform(30, 60) / min(rate, 0.1))
    user = np.repeat(np.arange(users), ROWS_PER_USER)
    site = random.integers(0, len(SITES), users)[user]
    truth, prior = random.integers(0, classes, len(user)), np.full(classes, 1 / classes)
    if classes == 2:
        truth = (random.random(len(user)) < rate * np.array([0.6, 0.8, 1, 1.6])[site]) * 1
        prior = np.array([1 - rate, rate])
    models = ["a", "b", "c"][: random.integers(1 + (fact == "lead"), 4 - (fact == "blind slice"))]
    target, blind, is_high = (
        random.choice(models),
        random.integers(len(SITES)),
        random.random() < 0.5,
    )
    shared = (
        random.normal(size=(users, classes))[user]
        if has_users
        else random.normal(size=(len(user), classes))
    )
    scores = {}
    for model in models:
        strength = 2.0 if fact == "lead" and model == target else 1.6
        signal = np.eye(classes)[truth]
        if fact == "blind slice" and model == target:
            signal[site == blind] = np.eye(classes)[0]
        seen = strength * signal + 0.5 * shared + 0.75**0.5 * random.normal(size=signal.shape)
        logits = strength * seen + np.log(prior)
        if fact == "miscalibration" and classes == 2:
            logits[:, 1] += 0.7 if is_high else -0.7
        elif fact == "miscalibration":
            logits *= 1.5 if is_high else 1 / 1.5
        scores[model] = softmax(logits, axis=1)[:, 1] if classes == 2 else softmax(logits, axis=1)

    unit = user if has_users else np.arange(len(user))
    rows = pl.DataFrame({"unit": unit, "site": np.array(SITES)[site], "truth": truth, **scores})
    options = {"by": "site", "scores_by_model": models, "unit": "unit" if has_users else None}
    if len(models) > 1 and random.random() < 0.5:
        rows = rows.unpivot(models, index=["unit", "site", "truth"], variable_name="model")
        options = {"by": "site", "scores": "value", "model": "model", "unit": "unit"}
    return Planted(rows, options, *_claims(fact, models, target, SITES[blind], is_high))


def _claims(fact, models, target, blind, is_high):
    """Those that state the fact, and all that are true, each by its kind."""
    must, may = {}, {}
    if fact == "lead":
        must = {"lead": {(target,)}}
        may = {"worse model": {(model, s) for model in models if model != target for s in SITES}}
    elif fact == "miscalibration":
        words = ("too high", "overconfident") if is_high else ("too low", "underconfident")
        must = {"calibration": {(word,) for word in (*words, "not calibrated")}}
    elif fact == "blind slice":
        must = {"worse model": {(target, blind)}} if models[1:] else {"weak slice": {(blind,)}}
        # A model that is blind somewhere is behind on the whole, and its scores are off.
        words = ("too low", "overconfident", "underconfident", "not calibrated")
        may = {"lead": {(model,) for model in models if model != target}}
        may |= {} if models[1:] else {"calibration": {(word,) for word in words}}
    return must, may | must


def judged(table):
    """The kinds of claim that were false, and whether the fact was missed."""
    with patch("loc_metrics.output.report.page._image", return_value=""):
        page = lm.report(table.rows, **table.options)
    verdicts = [
        html.unescape(re.sub("<.*?>", "", v))
        for v in re.findall("<strong>(.*?)</strong>", page, re.S)
    ]
    made = {
        kind: {match.groups() for verdict in verdicts if (match := re.search(pattern, verdict))}
        for kind, pattern in CLAIMS.items()
    }
    false = [kind for kind in CLAIMS if made[kind] - table.may.get(kind, set())]
    if "calibration" in table.must and any(
        re.search("(look|nearly) calibrated", v) for v in verdicts
    ):
        false.append("calibration")
    return false, any(not made[kind] & stating for kind, stating in table.must.items())


def main(tables=100, first_seed=1000):
    print(f"| Planted | Missed | False: {' | '.join(CLAIMS)} | any |\n|---" + "|--:" * 6 + "|")
    for fact in FACTS:
        counts = Counter()
        for seed in range(first_seed, first_seed + tables):
            false, is_missed = judged(planted(fact, seed))
            counts.update([*set(false), *["missed"] * is_missed, *["any"] * bool(false)])
        shares = (f"{counts[name] / tables:.1%}" for name in ("missed", *CLAIMS, "any"))
        print(f"| {fact} | {' | '.join(shares)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
