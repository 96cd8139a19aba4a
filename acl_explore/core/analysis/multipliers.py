"""The real multiplier from an operator's integer result to its output codes."""

from typing import Any

import numpy as np

from acl_explore.core.operator_call import OperatorCall
from acl_explore.core.recipes.steps import Product


def is_product(call: OperatorCall) -> bool:
    """Return whether the operator multiplies two inputs, so that their scales multiply."""
    steps = call.operator.formula(call) if call.operator.formula else ()
    return bool(call.operator.weight_input) or any(isinstance(step, Product) for step in steps)


def compute_input_scale(call: OperatorCall) -> Any:
    """Return the real value of one unit of the integer result: a scalar, or one per channel."""
    scales = [
        np.float64(x.scale)
        for name, x in call.inputs.items()
        if name != "bias" and x.scale is not None
    ]
    if is_product(call) and len(scales) == 2:
        return scales[0] * scales[1] * call.attrs.get("scale", 1)
    return max(map(np.max, scales), default=1.0)


def compute_multiplier(call: OperatorCall) -> Any:
    """Return `compute_input_scale` divided by the output's scale, or an output stage's factor."""
    if "multiplier" not in call.attrs:
        return compute_input_scale(call) / np.max(call.output.scale or 1.0)
    multiplier, shift = call.attrs["multiplier"], call.attrs["shift"]
    exponent = 0 if shift is None else -31 - np.array(shift)
    return np.ldexp(np.asarray(multiplier, float), exponent)[()]
