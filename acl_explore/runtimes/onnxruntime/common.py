"""What the models of the QLinear kernels share."""

from collections.abc import Callable
from functools import wraps

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.conversions import RoundX86
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.recipes.step import Steps
from acl_explore.core.recipes.steps import Subtract
from acl_explore.runtimes.onnx_reference.qdq import build_qdq_recipe
from acl_explore.runtimes.onnx_reference.quantization import EVEN, build_saturation

# On x86, a session stores an int8 tensor between QuantizeLinear and DequantizeLinear as uint8.
# A model's `code_shift` is what that adds to each code and offset: 0, or UINT8_SHIFT.
UINT8_SHIFT = 128


def require_quantized_input(model: Callable[..., Recipe]) -> Callable[..., Recipe]:
    """Decorate the model of a QLinear kernel, so that a float case gets the float operator."""

    @wraps(model)
    def build_recipe(case: Case, **options: object) -> Recipe:
        if not case.dtypes[0].is_quantized:
            return build_qdq_recipe(case)
        for name, type in case.types.items():
            if type.axis is not None and name != case.operator.weight_input:
                raise NotModelled(f"{name} has one per-channel scale; use a per-tensor type")
        return model(case, **options)

    return build_recipe


def build_x86_conversion_recipe(
    case: Case, kernel: str, steps: Steps, max_value: float, code_shift: int = 0
) -> Recipe:
    """Return the recipe of a kernel that converts floats to int32 without clamping them first.

    `steps` compute the floats, which are at most `max_value`.
    """
    floats = Recipe(steps, case.shape)
    overflow = KnownBug(
        "a value beyond 2^31 LSB overflows before it is saturated, and gives the lowest code.",
        lambda inputs: not np.all(floats.run(inputs) < 2**31),
    )
    unshift = (Subtract(np.int64(code_shift), name="convert to int8"),) if code_shift else ()
    steps = *steps, RoundX86(EVEN), *unshift, *build_saturation(case)
    return Recipe(steps, case.shape, kernel, faults=() if max_value < 2**30 else (overflow,))
