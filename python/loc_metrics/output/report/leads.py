"""Which model is best, and whether its lead is real."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from loc_metrics.errors import InputError
from loc_metrics.output.report.estimates import Estimate, Key, spelt
from loc_metrics.output.report.page import Entry, Finding, Table
from loc_metrics.output.report.wording import capital, joined, name, p_value, percent, term

MOST_TOLD = 4


def _group(key: Key) -> str:
    text = spelt(key)
    return "group " * (text[0].isdigit() or text in ("true", "false")) + name(text)


def placed(place: Key, sentence: str) -> str:
    """The sentence, begun with the group or the namespace that it is about."""
    return capital(f"in {_group(place)}, {sentence}" if spelt(place, "") else sentence)


@dataclass(frozen=True)
class Lead:
    """By how much the first model is ahead of another."""

    gap: Estimate
    p: float | None


@dataclass(frozen=True)
class Contest:
    """One metric of the groups. If they are models, the model is the first of a key.

    `compare` takes a baseline and the resamples, and gives the other groups' columns first.
    """

    metric: str
    direction: int
    estimates: Mapping[Key, Estimate]
    level: float
    resamples: int
    has_models: bool
    compare: Callable[..., pl.DataFrame] | None = None
    pairing: str = ""

    @cached_property
    def rankings(self) -> dict[Key, list[Key]]:
        """Where they compete, the keys that have a value, the best first."""
        found: dict[Key, list[Key]] = {}
        for key, own in self.estimates.items():
            ranked = found.setdefault(key[1:] if self.has_models else (), [])
            ranked += [key] * (own.value is not None)
        return {place: sorted(keys, key=self._badness) for place, keys in found.items()}

    @property
    def leaders(self) -> list[Key]:
        return [ranked[0] for ranked in self.rankings.values() if ranked]

    def findings(self, more: Callable[[Key], str]) -> list[Finding]:
        """`more` gives a further sentence on a leader."""
        if len(self.rankings) > MOST_TOLD:
            return [self._tally()]
        found = []
        for place, ranked in self.rankings.items():
            verdict, evidence = self._judged(ranked)
            sentences = filter(None, [evidence, *map(more, ranked[:1])])
            found.append(Finding(placed(place, verdict), " ".join(sentences)))
        return found

    def table(self) -> Table:
        rows = []
        for key, lead in self._tests[0].items():
            place = spelt(key[1:], "")
            pair = f"{spelt(self.rankings[key[1:]][0][:1])} over {spelt(key[:1])}"
            verdict = Entry("real" if self._is_beaten(key) else "unclear")
            entries = [lead.gap.entry(), Entry(p_value(lead.p)), verdict]
            rows.append((f"{place}: {pair}" if place else pair, entries))
        caption = f"The lead in {term(self.metric)}, paired by {self.pairing}"
        return Table(caption, ["Models", "Lead", "Adjusted p", "Verdict"], rows)

    def _badness(self, key: Key) -> float:
        return -self.direction * (self.estimates[key].value or 0)

    @cached_property
    def _tests(self) -> tuple[dict[Key, Lead], str]:
        """The lead over each model that is not first, or why there is no paired test."""
        rivals = {key: ranked[0] for ranked in self.rankings.values() for key in ranked[1:]}
        if self.compare is None or not rivals:
            return {}, "To test it, name the column that pairs the models' rows as the unit."
        # With fewer resamples, no adjusted p-value could be small enough.
        resamples = max(self.resamples, math.ceil(4 * len(self.estimates) / (1 - self.level)))
        found = {}
        for leader in dict.fromkeys(first[0] for first in rivals.values()):
            try:
                result = self.compare(baseline=leader, resamples=resamples)
            except InputError as error:
                return {}, f"A paired test was refused: {spelt([error])}"
            places = result.columns.index("model_a")
            for row in result.filter(pl.col("metric") == self.metric).iter_rows(named=True):
                key = (row["model_a"], *list(row.values())[:places])
                if rivals.get(key, [None])[0] == leader:
                    found[key] = self._lead(row)
        return {key: found.get(key, Lead(Estimate(), None)) for key in rivals}, ""

    def _lead(self, row: dict[str, Any]) -> Lead:
        """The row has the other model's metric less the leader's."""
        names = ("difference", *("lower", "upper")[:: -self.direction])
        gaps = (None if row[own] is None else -self.direction * row[own] for own in names)
        return Lead(Estimate(*gaps), row["p_adjusted"])

    def _is_beaten(self, key: Key) -> bool:
        if key not in self._tests[0]:
            return self._are_apart(self.rankings[key[1:]][0], key)
        p = self._tests[0][key].p
        return p is not None and p < 1 - self.level

    def _are_apart(self, first: Key, second: Key) -> bool:
        """Intervals that do not overlap show a gap, however the two samples are related."""
        low, high = (self.estimates[key] for key in (second, first)[:: self.direction])
        return low.upper is not None and high.lower is not None and low.upper < high.lower

    def _judged(self, ranked: list[Key]) -> tuple[str, str]:
        metric = term(self.metric)
        if not ranked:
            return f"the {metric} is undefined.", ""
        if ranked[1:]:
            return (self._models if self.has_models else self._groups)(ranked)
        own = self.estimates[ranked[0]]
        whose = f" of {name(ranked[0][0])}" if self.has_models else ""
        interval = f"Its {percent(self.level)} interval is {own.interval}." if own.interval else ""
        return f"the {metric}{whose} is {Estimate(own.value)}.", interval

    def _groups(self, ranked: list[Key]) -> tuple[str, str]:
        first, last = ranked[0], ranked[-1]
        span = (
            f"It runs from {self.estimates[last]} for {_group(last)} "
            f"to {self.estimates[first]} for {_group(first)}."
        )
        if not self._are_apart(first, last):
            verdict = f"no group stands out in {term(self.metric)}."
            return verdict, f"{span} Those two intervals overlap."
        luck = ", though the extremes of many groups can part by chance" * (len(ranked) > 5)
        verdict = f"the {term(self.metric)} is best for {_group(first)}."
        return verdict, f"{span} Those two intervals do not overlap{luck}."

    def _models(self, ranked: list[Key]) -> tuple[str, str]:
        first, *others = ranked
        level = [key for key in others if not self._is_beaten(key)]
        rival, (leads, obstacle) = (level or others)[0], self._tests
        a, b = name(first[0]), name(rival[0])
        text = (
            f"The {term(self.metric)} of {a} is {self.estimates[first]}, "
            f"against {self.estimates[rival]} for {b}. "
        )
        if rival in leads:
            lead, p = leads[rival], p_value(leads[rival].p)
            text += (
                f"The lead of {lead.gap} {'could be chance' if level else 'is real'}: "
                f"p {p if p[0] == '<' else '= ' + p} in a test paired by {self.pairing}."
            )
        elif level:
            text += (
                f"The intervals overlap, which neither shows a lead nor rules one out. {obstacle}"
            )
        else:
            text += (
                "The rows are not paired, but the intervals do not overlap. So the lead is real, "
                "provided that the models were scored on comparable rows."
            )
        beaten = [name(key[0]) for key in others if key not in level and key != rival]
        if level[1:]:
            text += f" Nor is {a} clearly ahead of {joined(name(key[0]) for key in level[1:])}."
        if beaten:
            text += f" {a} is {'clearly' if level else 'also'} ahead of {joined(beaten)}."
        if not level:
            return f"{a} is the best model.", text
        return f"no model is clearly {'the best' if others[1:] else 'better'}.", text

    def _tally(self) -> Finding:
        wins: dict[Any, int] = {}
        for ranked in self.rankings.values():
            if ranked[1:] and all(map(self._is_beaten, ranked[1:])):
                wins[ranked[0][0]] = wins.get(ranked[0][0], 0) + 1
        order = sorted(wins, key=lambda model: -wins[model])
        groups, (leads, obstacle) = len(self.rankings), self._tests
        told = joined(f"{name(model)} is clearly the best in {wins[model]}" for model in order)
        verdict = f"Of {groups} groups, {told}." if wins else "No model is clearly the best."
        how = f"a test paired by {self.pairing}" if leads else "intervals that do not overlap"
        evidence = f"That is by {term(self.metric)} and {how}, in each group apart. {obstacle}"
        return Finding(verdict, evidence.strip())
