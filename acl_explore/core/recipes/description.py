"""Describes how a recipe rounds, in words."""

import numpy as np

from acl_explore.core.recipes.recipe import Recipe, evaluate_steps_at
from acl_explore.core.recipes.step import Inputs, Steps
from acl_kernels.arithmetic import Rounding

ROUNDING_DESCRIPTIONS = {
    Rounding.TO_NEAREST_EVEN: "ties to even",
    Rounding.TO_NEAREST_AWAY: "ties away from zero",
    Rounding.TO_NEAREST_UP: "ties up",
    Rounding.TO_ZERO: "truncated towards zero",
    Rounding.FLOOR: "towards −∞ (floor)",
    Rounding.CEILING: "towards +∞ (ceiling)",
}


def describe_rounding(recipe: Recipe, inputs: Inputs) -> str:
    """Return the number, arithmetic and modes of the rounding steps of `recipe`.

    Parameters
    ----------
    recipe : Recipe
    inputs : mapping of str to ndarray
        The case's arrays. One element is evaluated to find the type of each intermediate.

    Returns
    -------
    str
        A participle phrase, such as "rounded once in float32, ties to even".
    """
    body, *tails = (_describe_steps(part.steps, inputs, len(recipe.shape)) for part in recipe.parts)
    if tails and tails[-1] != body:
        return f"{body} (in the scalar tail: {tails[-1]})"
    return body


def _describe_steps(steps: Steps, inputs: Inputs, rank: int) -> str:
    values = evaluate_steps_at(steps, inputs, (np.zeros(1, np.intp),) * max(rank, 1))
    float_types = [value.dtype for value in values if value.dtype.kind == "f"]
    arithmetic = str(float_types[-1]) if float_types else "fixed point"
    modes = [ROUNDING_DESCRIPTIONS[step.rounding] for step in steps if hasattr(step, "rounding")]
    if not modes:
        return f"computed in {arithmetic}" if float_types else "computed with no rounding step"
    if modes == [ROUNDING_DESCRIPTIONS[m] for m in (Rounding.FLOOR, Rounding.TO_NEAREST_UP)]:
        # floor(floor(x) / 2^n + ½) equals floor(x / 2^n + ½), so there is no double rounding.
        return f"rounded once in {arithmetic}, {modes[1]}, after a truncating step"
    count = {1: "once", 2: "twice"}.get(len(modes), f"{len(modes)} times")
    order = ", then ".join(modes) if len(modes) == 2 else " and ".join(dict.fromkeys(modes))
    return f"rounded {count} in {arithmetic}, {modes[0] if len(set(modes)) == 1 else order}"
