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

UNLISTED = 0


@dataclass(frozen=True)
class Pick:
    """A slice that was listed in a round, from 1 up, inside the pick of the round `parent`.

    It holds the rows that it takes from its parent. Rows that it shares with another pick are
    explained twice over, and nobody holds them.
    """

    row: int
    group: int
    parts: Array
    round: int
    parent: int


# Slices by holders by outcomes, for the rows in the last round's picks, as they were held before.
Recount: TypeAlias = Callable[[Sequence[Pick]], Array]


def holders(picks: Sequence[Pick], group: Array, parts: Sequence[Array]) -> Array:
    """Who held each row that is in a pick of the last round, and -1 for the other rows."""
    holder, before = np.full(len(group), UNLISTED, np.int16), np.full(len(group), -1, np.int16)
    for pick in picks:
        is_inside = group == pick.group
        for place in np.flatnonzero(pick.parts >= 0).tolist():
            is_inside &= parts[place] == int(pick.parts[place])
        rows = np.flatnonzero(is_inside)
        if pick.round == picks[-1].round:
            before[rows] = holder[rows]
        holder[rows] = np.where(holder[rows] == pick.parent, pick.round, -1)
    return before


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
        self.held = counts[None].copy()

    def run(self, top: int, recount: Recount) -> list[int]:
        """The slices to list. Each round picks one for every group, and takes one scan."""
        while True:
            sizes = np.bincount(self.group[self._listed()], minlength=self.group.max(initial=0) + 1)
            if not (found := self._best(sizes < top)):
                return self._listed()
            self.picks += found
            taken, parent = recount(self.picks), np.full(len(sizes), UNLISTED)
            parent[[pick.group for pick in found]] = [pick.parent for pick in found]
            newest = taken[np.arange(len(taken)), parent[self.group]]
            self.held = np.concatenate([self.held - taken.swapaxes(0, 1), newest[None]])

    def _best(self, has_room: Array) -> list[Pick]:
        """Each group's strongest slice on the unlisted rows, or else inside a listed one."""
        strength = self.tests.weak(self.held[UNLISTED], self.held[UNLISTED, self.group])
        parent = np.full(len(strength), UNLISTED)
        for pick in self.picks:
            is_inside = ((self.parts == pick.parts) | (pick.parts < 0)).all(axis=1)
            rows, held = (
                np.flatnonzero(is_inside & (self.group == pick.group)),
                self.held[pick.round],
            )
            own = self.tests.weaker(held[rows], held[self.group[rows]])
            parent[rows[own < strength[rows]]] = pick.round
            strength[rows] = np.minimum(strength[rows], own)
        strength = np.maximum(strength, self.log_p)
        strength[[pick.row for pick in self.picks]] = 0
        # Of slices with the same rows, the one with the fewest columns comes first.
        ranked = np.lexsort((strength, parent != UNLISTED))
        ranked = ranked[(strength[ranked] < self.tests.most) & has_room[self.group[ranked]]]
        best = ranked[np.unique(self.group[ranked], return_index=True)[1]].tolist()
        return [Pick(i, int(self.group[i]), self.parts[i], len(self.held), parent[i]) for i in best]

    def _listed(self) -> list[int]:
        """A pick goes again if those inside it hold all of its excess."""
        parents = {(pick.group, pick.parent) for pick in self.picks}

        def stays(pick: Pick) -> bool:
            own, others = self.held[[pick.round, UNLISTED], pick.group, None]
            return bool(self.tests.weak(own, own + others)[0] < self.tests.most)

        return [p.row for p in self.picks if (p.group, p.round) not in parents or stays(p)]
