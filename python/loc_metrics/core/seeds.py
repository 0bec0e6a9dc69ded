"""Random streams and interval levels, shared by the simulators and the bootstrap."""

from numbers import Integral

import numpy as np

from loc_metrics.errors import InputError


class Seeds:
    """A stream for each numbered piece of work, so that no result depends on the threads."""

    def __init__(self, seed: int | None) -> None:
        if seed is not None and (not isinstance(seed, Integral) or seed < 0):
            raise InputError(f"seed= must be a whole number from 0 up, not {seed!r}.")
        self.entropy = np.random.SeedSequence(seed).entropy

    def generator(self, *piece: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.entropy, spawn_key=piece))


def tails(level: float) -> tuple[float, float]:
    """The quantiles at the ends of a central interval."""
    if not 0 < level < 1:
        raise InputError(f"level= must be between 0 and 1, such as 0.95, not {level}.")
    return (1 - level) / 2, (1 + level) / 2
