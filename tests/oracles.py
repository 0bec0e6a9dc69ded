"""The definitions, by brute force on sets and exact fractions. Nothing here uses the package."""

import itertools
import math
from collections import defaultdict
from fractions import Fraction

import pytest


def close(value, within=1e-9):
    is_exact = value is None or isinstance(value, str | bool)
    return value if is_exact else pytest.approx(float(value), abs=within, rel=1e-9)


def assert_rows(table, expected):
    assert table.height == len(expected)
    for row, wanted in zip(table.to_dicts(), expected, strict=True):
        assert {name: row[name] for name in wanted} == {k: close(v) for k, v in wanted.items()}


def share(part, whole):
    return Fraction(part) / Fraction(whole) if whole else None


def mean(values, zero_division=None):
    values = [v for v in (zero_division if v is None else v for v in values) if v is not None]
    return share(sum(values), len(values)) if values else zero_division


def by_group(table, grouped=True):
    """The rows that have weight, for each value of `g`, with null last."""
    groups = defaultdict(list) if grouped else {None: []}
    for row in table.to_dicts():
        if row["w"]:
            groups[row["g"] if grouped else None].append(row | {"w": Fraction(row["w"])})
    return sorted(groups.items(), key=lambda item: (item[0] is None, item[0]))


def outcomes(rows, is_true, is_predicted):
    counts = dict.fromkeys(["tp", "fp", "fn", "tn"], 0)
    for row in rows:
        right = "t" if is_true(row) == is_predicted(row) else "f"
        counts[right + ("p" if is_predicted(row) else "n")] += row["w"]
    tp, fp, fn, tn = counts.values()
    return counts | {
        "recall": share(tp, tp + fn),
        "precision": share(tp, tp + fp),
        "fpr": share(fp, fp + tn),
    }


def classes_of(rows):
    return sorted({row[side] for row in rows for side in ("truth", "prediction")} - {None})


def coverage_point(rows, threshold, labels, zero_division):
    def is_covered(row):
        return row["prediction"] is not None and row["score"] >= threshold

    each = [
        outcomes(
            rows,
            lambda r, c=c: r["truth"] == c,
            lambda r, c=c: is_covered(r) and r["prediction"] == c,
        )
        for c in labels or classes_of(rows)
    ]
    n, tp = sum(r["w"] for r in rows if is_covered(r)), sum(c["tp"] for c in each)
    return {
        "threshold": threshold,
        "n": n,
        "coverage": mean([share(n, sum(r["w"] for r in rows))], zero_division),
        "micro_precision": mean([share(tp, tp + sum(c["fp"] for c in each))], zero_division),
        **{
            f"macro_{m}": mean([c[m] for c in each], zero_division)
            for m in ("precision", "recall", "fpr")
        },
    }


def pairwise_auc(positives, negatives, column):
    wins = sum(
        p["w"] * n["w"] * Fraction((p[column] > n[column]) + (p[column] >= n[column]), 2)
        for p in positives
        for n in negatives
    )
    return share(wins, sum(p["w"] for p in positives) * sum(n["w"] for n in negatives))


def closed_area(points):
    if not points or any(None in point for point in points):
        return None
    line = [(0, 0), *sorted(points), (1, 1)]
    return sum(Fraction(x - x0) * (y + y0) / 2 for (x0, y0), (x, y) in itertools.pairwise(line))


class Dag:
    def __init__(self, table):
        rows = table.rows()
        self.namespace = {term: space for term, _, space, live in rows if live == term}
        self.parents = {term: set() for term in self.namespace}
        self.live = defaultdict(set)
        for term, parent, space, live in rows:
            self.live[term] |= {live} - {None}
            if parent and self.namespace[parent] == space:
                self.parents[term].add(parent)

    def ancestors(self, term):
        return {term}.union(*map(self.ancestors, self.parents[term]))

    def sets(self, table):
        found = defaultdict(set)
        for protein, term in table.select("protein", "term").rows():
            found[protein].update(*map(self.ancestors, self.live[term]))
        return found

    def scores(self, table, propagation="max", max_terms=None):
        stated = defaultdict(dict)
        for protein, term, score in table.select("protein", "term", "score").rows():
            for live in self.live[term]:
                stated[protein][live] = max(score, stated[protein].get(live, -math.inf))
        return defaultdict(
            dict, {p: self._climb(s, propagation, max_terms) for p, s in stated.items()}
        )

    def _climb(self, stated, propagation, max_terms):
        ranked = sorted(stated, key=lambda term: (-stated[term], term))
        spaces = [
            [t for t in ranked if self.namespace[t] == s] for s in set(self.namespace.values())
        ]
        kept = {term: stated[term] for terms in spaces for term in terms[:max_terms]}

        def score(term):
            if term in kept and propagation == "fill":
                return kept[term]
            below = [score(child) for child, parents in self.parents.items() if term in parents]
            return max((s for s in [*below, kept.get(term)] if s is not None), default=None)

        return {term: score(term) for term in self.parents if score(term) is not None}


def cafa_point(pairs, information, normalization):
    """`pairs` holds each benchmark protein's true and predicted sets."""
    covered = [pair for pair in pairs if pair[1]]
    everyone = covered if normalization == "pred" else pairs

    def size(terms):
        return sum(Fraction(information.get(term, 0)) for term in terms)

    def rates(prefix, measure):
        precisions = [
            share(measure(t & p), measure(p))
            for t, p in (pairs if normalization == "gt" else covered)
        ]
        precision = mean([v or 0 for v in precisions] if normalization == "gt" else precisions)
        recall = mean([share(measure(t & p), measure(t)) or 0 for t, p in everyone])
        f1 = (
            None
            if None in (precision, recall)
            else share(2 * precision * recall, precision + recall) or 0
        )
        return {prefix + "precision": precision, prefix + "recall": recall, prefix + "f1": f1}

    tp, fp, fn = (
        sum(len(part(t, p)) for t, p in pairs)
        for part in (set.__and__, lambda t, p: p - t, set.__sub__)
    )
    ru, mi = mean([size(t - p) for t, p in everyone]), mean([size(p - t) for t, p in everyone])
    return {
        "n": len(pairs),
        "coverage": share(len(covered), len(pairs)),
        **rates("", len),
        "micro_precision": share(tp, tp + fp),
        "micro_recall": share(tp, tp + fn),
        "micro_f1": share(2 * tp, 2 * tp + fp + fn),
        **rates("information_", size),
        "remaining_uncertainty": ru,
        "misinformation": mi,
        "s2": None if ru is None else math.hypot(ru, mi),
    }
