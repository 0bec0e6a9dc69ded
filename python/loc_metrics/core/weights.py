"""Whether a weight stands for so many rows. Intervals and tests depend on it; estimates do not."""

from loc_metrics.errors import InputError


def are_frequencies(
    weight: str | None,
    frequencies: bool | None,
    *,
    are_whole: bool,
    are_ones: bool,
    has_unit: bool = False,
) -> bool:
    """Whether a row of weight 3 is three independent rows, and not one row that matters more.

    Args:
        weight: The name of the weight column, if there is one.
        frequencies: What the user said.
        are_whole: Whether all the weights are whole numbers.
        are_ones: Whether all the weights are 0 or 1, so that both readings agree.
        has_unit: Whether units, and not rows, are independent. Little then hangs on the answer,
            so the user is not asked.
    """
    if not isinstance(frequencies, bool | None):
        raise InputError(f"frequencies= takes True or False, not {frequencies!r}.")
    if weight is None:
        if frequencies:
            raise InputError("frequencies=True needs weight=, the column with the numbers of rows.")
        return True
    if frequencies and not are_whole:
        raise InputError(
            f"Weight column {weight!r} holds fractions, which cannot be numbers of rows. "
            "Drop frequencies=True."
        )
    if are_ones:
        return True
    if frequencies is not None:
        return frequencies
    if are_whole and weight != "n" and not has_unit:
        raise InputError(
            f"Weight column {weight!r} holds whole numbers. Pass frequencies=True if each stands "
            "for so many rows, or frequencies=False if it weighs one row, as an amount or a "
            "survey weight does."
        )
    return are_whole and weight == "n"
