"""The change in F1 when annotations come and go at random: drawn in two ways, and exactly."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from loc_metrics import formulas
from loc_metrics.arithmetic import ROUNDING
from loc_metrics.core.arrays import Array
from loc_metrics.core.rates import ratio
from loc_metrics.core.seeds import Seeds
from loc_metrics.core.threads import run_tasks, slices
from loc_metrics.incompleteness.distributions import binomial_between, binomial_draws, log_binomial
from loc_metrics.incompleteness.trials import (
    BLOCK_VALUES,
    SHARING,
    GrowthSizes,
    draw_sizes,
    require_draws,
    run_blocks,
    summarise,
    summarise_counted,
)

# With up to this many outcomes for each trial, it is quicker to draw how often each comes up.
FEW_OUTCOMES = 1 / 4


@dataclass(frozen=True)
class Side:
    """The additions or the removals: their sizes, and the chance that each had been predicted.

    A draw is valid if at most `most_predicted` had been predicted, and at most `most_missed` not.
    """

    sizes: GrowthSizes
    rate: Array
    most_predicted: Array
    most_missed: Array

    @staticmethod
    def of(sizes: GrowthSizes, rate: Array, most_predicted: Array, most_missed: Array) -> "Side":
        """A rate above 1 leaves its row undefined, unless there is nothing to draw."""
        rate = np.where(sizes.largest == 0, 0, rate)
        rate = np.where(rate <= 1 + ROUNDING, np.minimum(rate, 1), np.nan)
        limits = (np.floor(limit + ROUNDING) for limit in (most_predicted, most_missed))
        return Side(sizes, rate, *limits)

    @property
    def width(self) -> Array:
        """How many numbers of predicted annotations each row can meet."""
        return np.asarray(np.minimum(self.sizes.largest, self.most_predicted) + 1)

    def outcomes(self, rows: Array) -> tuple[Array, Array, Array]:
        """Each outcome's size, number predicted and chance, as rows by outcomes."""
        size, width = self.sizes.of(rows), int(self.width[rows].max())
        chances = np.exp(log_binomial(np.zeros(1), width, size, self.rate[rows, None]))
        return (
            size.repeat(width, axis=1),
            np.tile(np.arange(width), size.shape[1])[None],
            (chances * self.sizes.chances[:, None]).reshape(len(rows), -1),
        )

    def draw(
        self, rows: Array, size: Array, generator: np.random.Generator, trials: int
    ) -> Callable[[slice], tuple[Array, Array]]:
        """The sizes and the numbers predicted, for any few of these rows."""
        if not size.any():
            return lambda _: (size[:1, :1], size[:1, :1])
        whole, rate = size.astype(np.int64), self.rate[rows]
        if len(size) > 1:
            predicted = generator.binomial(whole, rate[:, None], (len(rows), trials))
            return lambda few: (size[few], predicted[few])
        rates, place = np.unique(rate, return_inverse=True)
        shared = binomial_draws(generator, whole[0], rates, trials)
        return lambda few: (size, shared[place[few]])

    def valid_means(self, rows: Array) -> tuple[Array, Array, Array]:
        """Rows by choices: the size, its valid draws' mean, and the chance of such a draw."""
        size, rate = self.sizes.of(rows), self.rate[rows, None]
        first = (size - self.most_missed[rows, None]).clip(0)
        last = np.minimum(size, self.most_predicted[rows, None])
        valid = binomial_between(first, last, size, rate)
        total = size * rate * binomial_between(first - 1, last - 1, size - 1, rate)
        # Near the smallest float, the ratio of two tails has no digits left.
        is_valid = valid > 1e-290
        mean = np.where(is_valid, ratio(total, valid).clip(first, last), 0)
        return np.broadcast_to(size, mean.shape), mean, is_valid * valid * self.sizes.chances


@dataclass(frozen=True)
class F1Trials:
    counts: list[Array]
    added: Side
    removed: Side
    trials: int
    cuts: tuple[float, float]

    def open_rows(self) -> Array:
        sides = (side.rate + side.sizes.largest for side in (self.added, self.removed))
        return np.flatnonzero(~np.isnan(sum(sides, formulas.f1(*self.counts))))

    def statistics(self, seeds: Seeds) -> Array:
        """The statistics of each row's draws."""
        added, removed, rows = self.added, self.removed, self.open_rows()
        outcomes = len(added.sizes.chances) * len(removed.sizes.chances) * added.width
        outcomes *= removed.width
        is_few = outcomes[rows] <= self.trials * FEW_OUTCOMES
        few, many = rows[is_few], rows[~is_few]
        few = few[np.argsort(outcomes[few], kind="stable")]
        many = many[np.argsort(formulas.recall(*self.counts[::2])[many], kind="stable")]
        # Rows that are drawn together meet the widest of each side, whichever row has it.
        widest = 1.0
        for side in (added, removed):
            widest *= len(side.sizes.chances) * side.width[few].max(initial=1)
        widest = min(widest, BLOCK_VALUES)
        plan = [(self._by_outcome, few, widest, 1), (self._by_trial, many, self.trials, SHARING)]
        return run_blocks(plan, len(outcomes), seeds)

    def exact_means(self) -> Array:
        """What endless trials would give."""
        rows, exact = self.open_rows(), np.full(len(self.counts[0]), np.nan)
        choices = len(self.added.sizes.chances), len(self.removed.sizes.chances)
        require_draws(len(rows) * choices[0] * choices[1])
        batches = [rows[part] for part in slices(len(rows), max(1, BLOCK_VALUES // max(choices)))]
        exact[rows] = np.concatenate(list(run_tasks(self._exact, batches))) if len(rows) else 0
        return exact

    def _by_outcome(self, rows: Array, generator: np.random.Generator) -> Array:
        """How often each outcome comes up among the trials is one multinomial draw."""
        *gains, gain_chances = (part[:, :, None] for part in self.added.outcomes(rows))
        *losses, loss_chances = (part[:, None, :] for part in self.removed.outcomes(rows))
        counts = (count[rows, None, None] for count in self.counts)
        values = formulas.delta_f1_from_counts(*counts, *gains, *losses).reshape(len(rows), -1)
        chances = (gain_chances * loss_chances).reshape(values.shape) * ~np.isnan(values)
        chances /= np.maximum(1, chances.sum(axis=1, keepdims=True))
        # NumPy gives the chance that is left to the last outcome: here, the discarded draws.
        times = generator.multinomial(self.trials, np.pad(chances, ((0, 0), (0, 1))))
        return summarise_counted(values, times[:, :-1], self.trials, self.cuts)

    def _by_trial(self, rows: Array, generator: np.random.Generator) -> Array:
        sides = self.added, self.removed
        sizes, drawn = draw_sizes([side.sizes for side in sides], rows, generator, self.trials)
        gains, losses = (
            side.draw(rows, size, generator, drawn) for side, size in zip(sides, sizes, strict=True)
        )

        def changes(few: slice) -> Array:
            tp, fp, fn = (count[rows[few], None] for count in self.counts)
            return np.asarray(formulas.delta_f1_from_counts(tp, fp, fn, *gains(few), *losses(few)))

        return summarise(changes, (len(rows), drawn), self.trials, self.cuts)

    def _exact(self, rows: Array) -> Array:
        """At given sizes ΔF1 is linear in the numbers predicted, so their means are enough."""
        new, predicted, gain_chances = self.added.valid_means(rows)
        removed, lost, loss_chances = self.removed.valid_means(rows)
        loss_chances = ratio(loss_chances, loss_chances.sum(axis=1, keepdims=True))
        tp, fp, fn = (count[rows, None] for count in self.counts)
        total, weight = np.zeros((2, len(rows)))
        for choice in np.flatnonzero((loss_chances > 0).any(axis=0)):
            possible = np.flatnonzero(loss_chances[:, choice] > 0)
            grown = new[possible] - removed[possible, choice, None]
            gained = predicted[possible] - lost[possible, choice, None]
            # With no annotation and no prediction left there is no F1, and the draw is discarded.
            is_left = 2 * tp[possible] + fp[possible] + fn[possible] + grown > 0
            change = formulas.net_delta_f1(
                tp[possible], fp[possible], fn[possible], grown * is_left, gained
            )
            chances = gain_chances[possible] * is_left
            total[possible] += loss_chances[possible, choice] * (change * chances).sum(axis=1)
            weight[possible] += loss_chances[possible, choice] * chances.sum(axis=1)
        return ratio(total, weight)
