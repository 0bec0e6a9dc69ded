"""From the counts of all slices to the few that are weak in their own right.

Slices are listed one at a time, by their evidence. The rows of each are then set aside, and a
slice stays in the running only if it is still weak without them, or if it lies inside a listed
slice and is weaker than the rest of that.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from loc_metrics.analysis.slicing import evidence
from loc_metrics.analysis.slicing.outcomes import OUTSIDE, WRONG
from loc_metrics.core.arrays import Array


@dataclass(frozen=True)
class Pick:
    """A listed slice. It takes its rows from the pick numbered `parent`, or -1 for the unlisted."""

    group: int
    parts: Array
    parent: int


# The counts of the slices on the rows that are taken by the picks from this number on.
Recount: TypeAlias = Callable[[Sequence[Pick], int], Array]


@dataclass(frozen=True)
class Tests:
    """Tests on tables of slices by outcomes. A slice is weak below the log p-value `most`."""

    states: Array
    most: float

    def sizes(self, counts: Array) -> tuple[Array, Array]:
        """The errors and the rows that count, each as models by slices."""
        return (self.states == WRONG).T @ counts.T, (self.states != OUTSIDE).T @ counts.T

    def weak(self, counts: Array, whole: Array) -> Array:
        """Against the other rows of the whole, or against the baseline."""
        (wrong, n), counted = self.sizes(counts), self.states != OUTSIDE
        if len(n) == 1:
            all_wrong, all_n = self.sizes(whole)
            return evidence.more_than_the_rest(wrong[0], n[0], all_wrong[0], all_n[0], self.most)
        shared_wrong = counts @ (self.states == WRONG).all(axis=1)
        if (counted[:, 0] == counted[:, 1]).all():
            alone = wrong - shared_wrong
            return evidence.more_than_half(alone[0], alone.sum(axis=0), self.most)
        return evidence.higher_paired_share(wrong, n, shared_wrong, counts @ counted.all(axis=1))

    def weaker(self, counts: Array, around: Array) -> Array:
        """Against the rest of a slice around it, on the errors that no baseline shares."""
        is_own = (self.states[:, 0] == WRONG) & (self.states[:, 1:] != WRONG).all(axis=1)
        counted = self.states[:, 0] != OUTSIDE
        sums = (own @ chosen for own in (counts, around) for chosen in (is_own, counted))
        wrong, n, all_wrong, all_n = sums
        return evidence.more_than_the_rest(wrong, n, all_wrong, all_n, self.most)


class Search:
    """Over the weak slices. The first of them are the whole groups, whether weak or not."""

    def __init__(
        self, tests: Tests, group: Array, parts: Array, counts: Array, log_p: Array
    ) -> None:
        self.tests, self.group, self.parts, self.log_p = tests, group, parts, log_p
        self.picks: list[Pick] = []
        self.picked: list[int] = []
        # The counts on the rows that each pick holds, and under -1 those on the other rows.
        self.held = {-1: counts.copy()}

    def run(self, top: int, recount: Recount) -> list[int]:
        """The slices to list. Each round picks one for every group, and takes one scan."""
        while True:
            sizes = np.bincount(self.group[self._listed()], minlength=self.group.max(initial=0) + 1)
            found = self._best(sizes < top)
            if not found:
                return self._listed()
            first = len(self.picks)
            self.picked += found
            self.picks += [
                Pick(self.group[i], self.parts[i], parent) for i, parent in found.items()
            ]
            taken = recount(self.picks, first)
            for number, pick in enumerate(self.picks[first:], first):
                self.held[number] = taken * (self.group == pick.group)[:, None]
                self.held[pick.parent] -= self.held[number]

    def _best(self, has_room: Array) -> dict[int, int]:
        """The strongest slice of each group, and the pick that its rows come from."""
        strength = self.tests.weak(self.held[-1], self.held[-1][self.group])
        parent = np.full(len(strength), -1)
        for number, pick in enumerate(self.picks):
            is_inside = ((self.parts == pick.parts) | (pick.parts < 0)).all(axis=1)
            rows = np.flatnonzero(is_inside & (self.group == pick.group))
            own = self.tests.weaker(self.held[number][rows], self.held[number][self.group[rows]])
            parent[rows[own < strength[rows]]] = number
            strength[rows] = np.minimum(strength[rows], own)
        strength = np.maximum(strength, self.log_p)
        strength[self.picked] = 0
        # Of slices with the same rows, the one with the fewest columns comes first.
        ranked = np.argsort(strength, kind="stable")
        ranked = ranked[(strength[ranked] < self.tests.most) & has_room[self.group[ranked]]]
        best = ranked[np.unique(self.group[ranked], return_index=True)[1]]
        return {int(own): int(parent[own]) for own in best}

    def _listed(self) -> list[int]:
        """A pick goes again if those inside it hold all of its excess."""

        def stays(number: int, pick: Pick) -> bool:
            own = self.held[number][[pick.group]]
            return bool(self.tests.weak(own, own + self.held[-1][pick.group])[0] < self.tests.most)

        parents = {pick.parent for pick in self.picks}
        pairs = enumerate(zip(self.picked, self.picks, strict=True))
        return [
            own for number, (own, pick) in pairs if number not in parents or stays(number, pick)
        ]
