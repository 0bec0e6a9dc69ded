"""How much less the rows of a slice say when they come in units, such as a user's visits.

A slice's design effect is the variance of its difference from the reference if units are
independent, over that variance if rows are. Dividing the counts by it before a test is Rao and
Scott's first-order correction. If each unit is 20 copies of one row it is 20, which leaves one row
for each unit. It is the smaller of two estimates:

- About the rates of the null hypothesis. This is safe however few the units are, but a real
  difference adds to it, and so hides itself among few large units.
- About the slice's own rate, with Korn and Graubard's allowance for few degrees of freedom. Units
  may agree by chance, so this is at least what the whole table's intraclass correlation implies.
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
    from scipy.special import ndtri, stdtrit

    group, chance = lattice.decode(numbers)[0], np.exp(tests.threshold)
    errors, n = tests.sides(counts, counts[group])
    states = np.broadcast_to(tests.states.T, (2, len(tests.states)))[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        # Under the null hypothesis the two sides have one rate, but for the margin.
        pooled = (errors.sum(axis=0) - tests.margin * n[0]) / n.sum(axis=0)
        null_rates = np.stack([pooled + tests.margin, pooled]).clip(0, 1)
        # Five values of a row, by side, slice and outcome: its residuals about the null rates and
        # the estimates, and 1 for being in the slice, in the reference, or in either.
        values = [(states == WRONG) - rates[:, :, None] for rates in (null_rates, errors / n)]
        values += [np.reshape(ones, (2, 1, 1)) for ones in ([1, 0], [0, 1], [1, 1])]
        weight = (states != LEFT_OUT) / n[:, :, None]
        first, second = np.nan_to_num(
            np.stack([v * weight for v in values], axis=1), posinf=0, neginf=0
        )
        # What the row adds to the difference. A baseline's side has the slice's own rows.
        inside, outside = (first - second, 0 * first) if tests.has_baseline else (first, -second)
        of_units = _squares_of_units(by_unit, lattice, numbers, inside, outside)
        of_rows = (counts * inside**2 + (counts[group] - counts) * outside**2).sum(axis=-1)
        about_null, about_estimate, size_in_slice, _, size_in_contrast = of_units / of_rows
        unit_size = size_in_slice if tests.has_baseline else size_in_contrast
        correlation = np.nan_to_num((about_estimate - 1) / (unit_size - 1))[group].clip(0, 1)
        implied = 1 + correlation * np.fmax(unit_size - 1, 0)
        # Kish's effective number of units, on the side that has fewer.
        _, _, units_in_slice, units_in_reference, _ = 1 / of_units
        freedom = np.minimum(units_in_slice, units_in_reference) - 1
        allowance = (stdtrit(freedom, chance) / ndtri(chance)) ** 2
        smaller = np.fmin(about_null, np.fmax(about_estimate, implied) * allowance)
    return np.asarray(np.fmax(smaller, 1))


def _squares_of_units(
    by_unit: Counts, lattice: Lattice, numbers: Array, inside: Array, outside: Array
) -> Array:
    """For each slice, add up some values within each unit, and then the squares of those sums.

    `inside[k, s, o]` is the k-th value of a row of outcome o in slice s, and `outside` of others.
    """
    group, outcome, *parts = (
        to_numpy(key.values).astype(np.min_scalar_type(-len(key.values) - 1))[key.codes]
        for key in by_unit.keys[1:]
    )
    # One value of the unit column is a unit in each group that has it.
    names, outcomes = by_unit.keys[0], inside.shape[-1]
    (unit_group, _), unit = find_cells([group, names.codes], [lattice.groups, len(names.values)])
    totals = sum_by(unit * outcomes + outcome, by_unit.n.astype(float), len(unit_group) * outcomes)
    totals = totals.reshape(len(unit_group), outcomes)
    # First, as if every unit lay outside the slice.
    products = np.zeros((lattice.groups, outcomes, outcomes))
    np.add.at(products, unit_group, totals[:, :, None] * totals[:, None])
    squares = np.einsum("ksi,sij,ksj->ks", outside, products[lattice.decode(numbers)[0]], outside)
    place = np.full(lattice.offsets[-1], -1, np.int32)
    place[numbers] = np.arange(len(numbers))
    # Then the units that have rows in a slice are put right.
    for position in np.unique(lattice.positions(numbers)):
        found = place[lattice.numbers(position, group, parts)]
        cells = np.flatnonzero(found >= 0)
        found, sizes = found[cells], [len(totals), len(numbers)]
        (pair_unit, pair_slice), pair = find_cells([unit[cells], found], sizes)
        entry, n, of_unit = found * outcomes + outcome[cells], by_unit.n[cells], totals[pair_unit]
        for k, changes in enumerate(inside - outside):
            as_outside = np.einsum("pi,pi->p", of_unit, outside[k].take(pair_slice, axis=0))
            sums = as_outside + sum_by(pair, changes.take(entry) * n, len(pair_unit))
            squares[k] += sum_by(pair_slice, sums**2 - as_outside**2, len(numbers))
    return np.asarray(squares)
