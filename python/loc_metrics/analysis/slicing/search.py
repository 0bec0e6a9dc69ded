"""From the counts of all slices to the few that are weak in their own right.

One fault makes many slices look weak: those around it, those inside it and those that overlap it.
So slices are picked one at a time, the strongest evidence first, and the rows of each are set
aside. Another slice stays in the running only if it is weak on the rows that are left, or if it
lies inside a pick and is weaker than the rest of that pick.

Say that a model errs on 10% of the rows, but on 30% in Japan, and on 80% of Japan's phones.

1. `country = 'JP'` has the strongest evidence, and is picked. It now holds all of Japan's rows.
2. `device = 'phone'` looked weak too. Without Japan's rows it errs on 10%, and drops out.
3. `country = 'JP' AND device = 'phone'` is weaker than the rest of Japan. It is picked, and takes
   its rows from the first pick, which is its parent.
4. The rows that Japan still holds err on 30%, so both are listed. Had they erred on 10%, the
   phones would have explained Japan, and been listed alone.

Every group gets one pick in a round. A round takes one scan, which counts the rows that each slice
shares with the new picks.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from loc_metrics.analysis.slicing import evidence
from loc_metrics.analysis.slicing.lattice import ANY, PartsByFacet
from loc_metrics.analysis.slicing.outcomes import LEFT_OUT, WRONG
from loc_metrics.core.arrays import Array

# A row's holder is the round of the pick that holds it, from 1 up, or else one of these.
UNPICKED, NOBODY = 0, -1


@dataclass(frozen=True)
class Pick:
    """A slice, by its place among the candidates, that takes its rows from the holder `parent`.

    Rows that it shares with any other pick are explained twice over, and nobody holds them.
    """

    candidate: int
    group: int
    parts: Array
    round: int
    parent: int

    @property
    def places(self) -> list[int]:
        """The facets on which it sets a condition."""
        return np.flatnonzero(self.parts != ANY).tolist()

    def has(self, parts: PartsByFacet) -> Array:
        """Which rows have this pick's parts, whatever their group."""
        return np.asarray(np.all([parts[i] == int(self.parts[i]) for i in self.places], axis=0))


# Counts the rows in the newest picks: for each candidate, by their former holder and their outcome.
Recount: TypeAlias = Callable[[Sequence[Pick]], Array]


def former_holders(picks: Sequence[Pick], group: Array, parts: Sequence[Array]) -> Array:
    """Who held each row before the newest pick that has it. For other rows it is NOBODY."""
    holder, former = np.full(len(group), UNPICKED, np.int16), np.full(len(group), NOBODY, np.int16)
    for pick in picks:
        rows = np.flatnonzero((group == pick.group) & pick.has(parts))
        if pick.round == picks[-1].round:
            former[rows] = holder[rows]
        holder[rows] = np.where(holder[rows] == pick.parent, pick.round, NOBODY)
    return former


@dataclass(frozen=True)
class SliceTests:
    """Tests on counts that have a row for each slice and a column for each outcome.

    A slice is weak if its log p-value, for a difference above `margin`, is below `threshold`.
    """

    states: Array
    margin: float
    threshold: float = 0

    @property
    def has_baseline(self) -> bool:
        return bool(self.states.shape[1] > 1)

    def sizes(self, counts: Array) -> tuple[Array, Array]:
        """The errors and the denominators, each with a row for each model."""
        return (self.states == WRONG).T @ counts.T, (self.states != LEFT_OUT).T @ counts.T

    def sides(self, counts: Array, whole: Array) -> tuple[Array, Array]:
        """As `sizes`, with a row for the slices and one for what they are compared with."""
        if self.has_baseline:
            return self.sizes(counts)
        errors, n = np.concatenate([self.sizes(counts), self.sizes(whole - counts)], axis=1)
        return errors, n

    def weak(self, counts: Array, whole: Array) -> Array:
        """Against the baseline, or else against the other rows of the whole."""
        if not self.has_baseline:
            return self.weaker(counts, whole)
        (errors, n), is_counted = self.sizes(counts), self.states != LEFT_OUT
        shared_errors = counts @ (self.states == WRONG).all(axis=1)
        if (is_counted[:, 0] == is_counted[:, 1]).all():
            worse, better = errors - shared_errors
            return evidence.more_often_worse(worse, better, n[0], self.threshold, self.margin)
        shared = counts @ is_counted.all(axis=1)
        return evidence.higher_paired_rate(errors, n, shared_errors, shared, self.margin)

    def weaker(self, counts: Array, around: Array) -> Array:
        """Against the rest of a slice around it, on the errors that no baseline shares."""
        is_error = (self.states[:, 0] == WRONG) & (self.states[:, 1:] != WRONG).all(axis=1)
        is_counted = self.states[:, 0] != LEFT_OUT
        sums = counts @ is_error, counts @ is_counted, around @ is_error, around @ is_counted
        return evidence.more_than_the_rest(*sums, self.threshold, self.margin)


@dataclass
class Search:
    """The candidates are the weak slices, after the whole groups, whether those are weak or not.

    `held[h, c]` counts the outcomes of the rows of candidate c that holder h has. A candidate's
    counts are divided by its `design_effect` for every test.
    """

    tests: SliceTests
    group: Array
    parts: Array
    log_p: Array
    design_effect: Array
    held: Array
    picks: tuple[Pick, ...] = ()

    def run(self, top: int, recount: Recount) -> list[int]:
        """The candidates to list, at most `top` for a group."""
        groups = self.group.max(initial=0) + 1
        while newest := self._best(np.bincount(self.group[self._listed()], minlength=groups) < top):
            self.picks += newest
            shared, parent = recount(self.picks), np.full(groups, UNPICKED)
            parent[[pick.group for pick in newest]] = [pick.parent for pick in newest]
            taken = shared[np.arange(len(shared)), parent[self.group]]
            self.held = np.concatenate([self.held - shared.swapaxes(0, 1), taken[None]])
        return self._listed()

    def _best(self, has_room: Array) -> tuple[Pick, ...]:
        """Each group's strongest slice on the unpicked rows, or else inside a pick."""
        log_p = self.tests.weak(*self._effective(UNPICKED, np.arange(len(self.group))))
        parent = np.full(len(log_p), UNPICKED)
        for pick in self.picks:
            inside = np.flatnonzero((self.group == pick.group) & pick.has(list(self.parts.T)))
            within_pick = self.tests.weaker(*self._effective(pick.round, inside))
            parent[inside[within_pick < log_p[inside]]] = pick.round
            log_p[inside] = np.minimum(log_p[inside], within_pick)
        # Setting rows aside must not make the evidence stronger than it is on all rows.
        log_p = np.maximum(log_p, self.log_p)
        log_p[[pick.candidate for pick in self.picks]] = 0
        # Of slices with the same rows, the one with the fewest columns comes first.
        ranked = np.lexsort((log_p, parent != UNPICKED))
        ranked = ranked[(log_p[ranked] < self.tests.threshold) & has_room[self.group[ranked]]]
        best = ranked[np.unique(self.group[ranked], return_index=True)[1]].tolist()
        this_round = len(self.held)
        return tuple(
            Pick(i, int(self.group[i]), self.parts[i], this_round, parent[i]) for i in best
        )

    def _effective(self, holder: int, candidates: Array) -> tuple[Array, Array]:
        """The holder's counts in these candidates and in their whole groups, ready for a test."""
        held, design_effect = self.held[holder], self.design_effect[candidates, None]
        return held[candidates] / design_effect, held[self.group[candidates]] / design_effect

    def _listed(self) -> list[int]:
        """The picks, but for the parents that are not weak without the picks inside them."""
        parents = {(pick.group, pick.parent) for pick in self.picks}

        def stays(pick: Pick) -> bool:
            counts = self.held[[pick.round, UNPICKED], pick.group, None]
            left, unpicked = counts / self.design_effect[pick.candidate]
            return bool(self.tests.weak(left, left + unpicked)[0] < self.tests.threshold)

        return [p.candidate for p in self.picks if (p.group, p.round) not in parents or stays(p)]
