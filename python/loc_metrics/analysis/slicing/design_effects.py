"""How much less the rows of a slice say when they come in units, such as a user's visits.

A slice's design effect is the variance of its difference from the reference if units are
independent, over that variance if rows are. Dividing the counts by it before a test is Rao and
Scott's first-order correction. If each unit is 20 copies of one row it is 20, which leaves one row
for each unit. Both variances are taken about the rates of the null hypothesis, so that a few units
with many errors never count for more than a few rows.
"""

import numpy as np

from loc_metrics.analysis.slicing.lattice import Lattice
from loc_metrics.analysis.slicing.outcomes import LEFT_OUT, WRONG, OutcomeTable
from loc_metrics.analysis.slicing.search import SliceTests
from loc_metrics.core.arrays import Array, to_numpy
from loc_metrics.core.cells import find_cells, sum_by
from loc_metrics.core.coded import encode, numbered
from loc_metrics.counting.counts import Batch, Counts, tally
from loc_metrics.errors import InputError


def count_units(batch: Batch, lattice: Lattice, outcomes: OutcomeTable, unit: str) -> Counts:
    """Keys: the unit, the group, the outcome, and the part of each facet."""
    *keys, units = batch.keys
    group, outcome = outcomes.look_up(keys[len(lattice.facets) :])
    is_counted = (outcomes.states != LEFT_OUT).any(axis=1)[outcome]
    if (to_numpy(units.values.is_null(nan_is_null=True))[units.codes] & is_counted).any():
        raise InputError(f"Unit column {unit!r} holds a null. Give every row a unit.")
    columns = [group, outcome, *lattice.parts(keys)]
    coded = [numbered(codes, int(codes.max(initial=0)) + 1) for codes in columns]
    distinct = encode(units.values)
    return tally(Batch([distinct.take(units.codes), *coded], batch.weights))


def design_effects(
    by_unit: Counts, lattice: Lattice, tests: SliceTests, numbers: Array, counts: Array
) -> Array:
    """Of these slices, which begin with the whole groups. None is taken to be below 1."""
    group, outcome, *parts = (to_numpy(key.values)[key.codes] for key in by_unit.keys[1:])
    # One value of the unit column is a unit in each group that has it.
    names = by_unit.keys[0]
    (unit_group, _), unit = find_cells([group, names.codes], [lattice.groups, len(names.values)])
    outcomes, slice_group = counts.shape[1], lattice.decode(numbers)[0]
    totals = sum_by(unit * outcomes + outcome, by_unit.n.astype(float), len(unit_group) * outcomes)
    totals = totals.reshape(len(unit_group), outcomes)
    inside, outside = _influences(tests, counts, counts[slice_group])
    rest = counts[slice_group] - counts
    of_rows = (counts * inside**2 + rest * outside**2).sum(axis=1)
    # The sum of the units' squared influences, first as if every unit lay outside the slice.
    products = np.zeros((lattice.groups, outcomes, outcomes))
    np.add.at(products, unit_group, totals[:, :, None] * totals[:, None])
    of_units = np.einsum("si,sij,sj->s", outside, products[slice_group], outside)
    place = np.full(lattice.offsets[-1], -1, np.int32)
    place[numbers] = np.arange(len(numbers))
    # Then the units that have rows in a slice are put right.
    for position in np.unique(lattice.positions(numbers)):
        found = place[lattice.numbers(position, group, parts)]
        cells = np.flatnonzero(found >= 0)
        sizes = [len(totals), len(numbers)]
        (pair_unit, pair_slice), pair = find_cells([unit[cells], found[cells]], sizes)
        change = (inside - outside)[found[cells], outcome[cells]] * by_unit.n[cells]
        as_outside = np.einsum("pi,pi->p", totals[pair_unit], outside[pair_slice])
        influence = as_outside + sum_by(pair, change, len(pair_unit))
        of_units += sum_by(pair_slice, influence**2 - as_outside**2, len(numbers))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.fmax(of_units / of_rows, 1))


def _influences(tests: SliceTests, counts: Array, whole: Array) -> tuple[Array, Array]:
    """What a row of each outcome adds to each slice's difference, inside the slice and outside."""
    errors, n = tests.sides(counts, whole)
    with np.errstate(divide="ignore", invalid="ignore"):
        # Under the null hypothesis the two sides share their errors, but for the margin.
        reference = (errors.sum(axis=0) - tests.margin * n[0]) / n.sum(axis=0)
        rates = np.stack([reference + tests.margin, reference]).clip(0, 1)
        states = np.broadcast_to(tests.states.T, (2, len(tests.states)))[:, None]
        residuals = (states == WRONG) - rates[:, :, None] * (states != LEFT_OUT)
        first, second = np.nan_to_num(residuals / n[:, :, None], posinf=0, neginf=0)
    return (first - second, np.zeros_like(first)) if tests.has_baseline else (first, -second)
