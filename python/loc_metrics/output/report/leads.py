"""Which model is best, and whether its lead is real."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from loc_metrics.errors import InputError
from loc_metrics.metrics import Metric
from loc_metrics.output.report.estimates import Estimate, Key, folded_if_long
from loc_metrics.output.report.page import Entry, Finding, ReportTable
from loc_metrics.output.report.wording import (
    capital,
    joined,
    name,
    p_equals,
    p_value,
    percent,
    term,
    where,
)

MOST_TOLD = 4


def first_accepted(
    tests: Mapping[str, Callable[[], pl.DataFrame]],
) -> tuple[pl.DataFrame | None, str, str]:
    """The result and the phrase of the first test that works, and why any before it did not."""
    refusals = ""
    for design, test in tests.items():
        try:
            return test(), design, refusals
        except InputError as error:
            refusals += f" A test {design} was refused: {name(error)}"
    return None, "", refusals


@dataclass(frozen=True)
class Lead:
    """By how much one model is ahead of another, with the adjusted p-value of that gap."""

    gap: Estimate
    p: float | None
    method: str


@dataclass(frozen=True)
class Contest:
    """The models' estimates of one metric. They compete within each place: a value of the groups.

    Attributes:
        keys: The columns of an estimate's key: the model's, and then those of the place.
        tests: Calls of `compare` for all pairs, each under a phrase such as "paired by protein".
            The first that is not refused is used. The leader is picked after the fact, so only an
            adjustment over all pairs keeps a lucky one from passing.
    """

    metric: Metric
    keys: Sequence[str]
    estimates: Mapping[Key, Estimate]
    level: float
    tests: Mapping[str, Callable[[], pl.DataFrame]]

    @cached_property
    def rankings(self) -> dict[Key, list[Key]]:
        """For each place, the keys that have a value, the best first."""
        found: dict[Key, list[Key]] = {key[1:]: [] for key in self.estimates}
        values = {key: e.value for key, e in self.estimates.items() if e.value is not None}
        for key in sorted(values, key=lambda key: -self.metric.better * values[key]):
            found[key[1:]].append(key)
        return found

    @property
    def leaders(self) -> list[Key]:
        return [ranked[0] for ranked in self.rankings.values() if ranked]

    def placed(self, place: Key, sentence: str) -> str:
        """The sentence, begun with the group or the namespace that it is about."""
        group = where(self.keys[1:], place)
        return capital(f"in {group}, {sentence}" if group else sentence)

    def findings(self, more: Callable[[Key], str]) -> list[Finding]:
        """`more` gives a further sentence on a leader."""
        if len(self.rankings) > MOST_TOLD:
            return [self._tally()]
        found = []
        for place, ranked in self.rankings.items():
            verdict, evidence = self._verdict(ranked) if ranked[1:] else self._alone(ranked)
            sentences = filter(None, [evidence, *map(more, ranked[:1])])
            found.append(Finding(self.placed(place, verdict), " ".join(sentences)))
        return found

    def table(self) -> ReportTable:
        leads, design, _ = self._tested
        rows = []
        for key, lead in leads.items():
            pair = f"{name(self.rankings[key[1:]][0][0])} over {name(key[0])}"
            verdict = Entry("real" if self._is_beaten(key) else "unclear")
            entries = [lead.gap.entry(), Entry(p_value(lead.p)), verdict]
            rows.append((self.placed(key[1:], pair), entries))
        caption = f"The lead in {term(self.metric.name)}, {design}"
        return folded_if_long(
            ReportTable(caption, ["Models", "Lead", "Adjusted p", "Verdict"], rows)
        )

    @cached_property
    def _tested(self) -> tuple[dict[Key, Lead], str, str]:
        """The lead over each model that is not first, the test's phrase, and any refusal."""
        has_rivals = any(ranked[1:] for ranked in self.rankings.values())
        result, design, refusal = first_accepted(self.tests if has_rivals else {})
        return {} if result is None else self._leads(result), design, refusal

    def _leads(self, result: pl.DataFrame) -> dict[Key, Lead]:
        places, pairs = result.columns[: result.columns.index("model_a")], {}
        for row in result.filter(pl.col("metric") == self.metric.name).iter_rows(named=True):
            place, a, b = tuple(row[column] for column in places), row["model_a"], row["model_b"]
            # A row has a less b, so a loss is the gain of the other.
            for ahead, behind, sign in ((a, b, self.metric.better), (b, a, -self.metric.better)):
                gaps = [
                    row[column] and sign * row[column]
                    for column in ("difference", "lower", "upper")
                ]
                gap = Estimate(gaps[0], *(gaps[1:] if sign > 0 else reversed(gaps[1:])))
                pairs[ahead, (behind, *place)] = Lead(gap, row["p_adjusted"], row["method"])
        return {
            key: pairs.get((ranked[0][0], key), Lead(Estimate(), None, ""))
            for ranked in self.rankings.values()
            for key in ranked[1:]
        }

    def _is_beaten(self, key: Key) -> bool:
        lead = self._tested[0].get(key)
        return lead is not None and lead.p is not None and lead.p < 1 - self.level

    def _alone(self, ranked: list[Key]) -> tuple[str, str]:
        metric = term(self.metric.name)
        if not ranked:
            return f"the {metric} is undefined.", ""
        (key,) = ranked
        estimate, whose = self.estimates[key], f" of {name(key[0])}" if key else ""
        verdict = f"the {metric}{whose} is {Estimate(estimate.value)}."
        interval = f"Its {percent(self.level)} interval is {estimate.interval}."
        return verdict, interval if estimate.interval else ""

    def _verdict(self, ranked: list[Key]) -> tuple[str, str]:
        first, *others = ranked
        close = [key for key in others if not self._is_beaten(key)]
        rival, (leads, design, refusal) = (close or others)[0], self._tested
        leader = name(first[0])
        text = (
            f"The {term(self.metric.name)} of {leader} is {self.estimates[first]}, "
            f"against {self.estimates[rival]} for {name(rival[0])}."
        )
        if (lead := leads.get(rival)) and lead.p is not None:
            text += (
                f" The lead of {lead.gap} {'could be chance' if close else 'is real'}: "
                f"{p_equals(lead.p)} ({lead.method}, {design})."
            )
        elif leads:
            text += " There is too little data to test that gap."
        beaten = [name(key[0]) for key in others if key not in close and key != rival]
        if close[1:]:
            text += f" Nor is {leader} clearly ahead of {joined(name(k[0]) for k in close[1:])}."
        if beaten:
            text += f" {leader} is {'clearly' if close else 'also'} ahead of {joined(beaten)}."
        if not close:
            return f"{leader} is the best model.", text + refusal
        return f"no model is clearly {'the best' if others[1:] else 'better'}.", text + refusal

    def _tally(self) -> Finding:
        """One finding for many places."""
        wins: dict[object, list[str]] = {}
        for place, ranked in self.rankings.items():
            if ranked[1:] and all(map(self._is_beaten, ranked[1:])):
                wins.setdefault(ranked[0][0], []).append(where(self.keys[1:], place))
        order = sorted(wins, key=lambda model: -len(wins[model]))
        groups = f"{len(self.rankings)} groups of {joined(map(name, self.keys[1:]))}"
        told = joined(f"{name(model)} is clearly the best in {len(wins[model])}" for model in order)
        _, design, refusal = self._tested
        evidence = [f"{name(model)} leads in {joined(wins[model])}." for model in order[:MOST_TOLD]]
        if design:
            evidence.append(f"That is by {term(self.metric.name)}, {design}, in each group apart.")
        verdict = f"Of the {groups}, {told or 'none has a clearly best model'}."
        return Finding(verdict, " ".join(evidence) + refusal)
