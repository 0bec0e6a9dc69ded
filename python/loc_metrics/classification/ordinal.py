"""Cohen's weighted kappa, for classes that lie on a scale."""

from itertools import pairwise

import numpy as np

from loc_metrics.core.arrays import Array
from loc_metrics.core.labels import Classes
from loc_metrics.errors import InputError, listed, require_choice

POWERS = {"linear": 1, "quadratic": 2}
MOST_GRADES = 1000


def disagreements(classes: Classes, kappa_weights: str) -> Array:
    """The cost of each true class against each predicted one, and last against an abstention.

    As in the plain kappa, an abstention costs as much as the worst prediction.
    """
    require_choice("kappa_weights", kappa_weights, tuple(POWERS))
    _require_scale(classes)
    place = np.arange(len(classes.labels), dtype=float)
    distance = np.abs(place[:, None] - place)
    abstention = np.full(len(place), distance.max(initial=1))
    cost: Array = np.column_stack([distance, abstention]) ** POWERS[kappa_weights]
    return cost


def _require_scale(classes: Classes) -> None:
    labels = classes.labels
    if len(labels) > MOST_GRADES:
        raise InputError(
            f"kappa_weights= takes up to {MOST_GRADES:,} classes, not {len(labels):,}."
        )
    is_text = any(isinstance(label, str) for label in labels)
    if classes.requested is not None:
        if outside := labels[classes.requested :]:
            raise InputError(
                f"kappa_weights= needs a place for every class. Add {listed(outside)} to labels=."
            )
    # With a gap, a number's distance from the next could be read in two ways.
    elif is_text or len({int(b) - int(a) for a, b in pairwise(labels)}) > 1:
        raise InputError(
            "kappa_weights= needs the classes in order, unless they are evenly spaced numbers. "
            f"List every step of the scale in labels=; the table has {listed(labels)}."
        )
