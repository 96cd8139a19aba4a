"""The plain float32 operators of a transformer, which the `onnx` package evaluates slowly.

Each gives the package's result, except that Erf has an absolute error of up to 1e-6.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import onnx

from acl_explore.core.recipes.conversions import RoundClamped
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Read, Step, Steps
from acl_explore.core.recipes.steps import Narrow, Quotient, Sum
from acl_explore.core.types.shapes import Shape
from acl_explore.networks.onnx.operation import get_attributes
from acl_kernels import neon_math
from acl_kernels.arithmetic import Rounding, Value

type Function = Callable[..., Sequence[np.ndarray]]

_UFUNCS = {"Div": np.divide, "MatMul": np.matmul, "Mul": np.multiply, "Sqrt": np.sqrt}
_ERF_COEFFICIENTS = np.array(
    [1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592], np.float32
)


@dataclass(frozen=True, eq=False)
class _Erf(Step):
    """Abramowitz and Stegun's formula 7.1.26."""

    def apply(self, x: Value) -> Value:
        one = np.float32(1)
        t = one / (one + np.float32(0.3275911) * np.abs(x))
        total = _ERF_COEFFICIENTS[0] * t
        for coefficient in _ERF_COEFFICIENTS[1:]:
            total = (total + coefficient) * t
        return np.copysign(one - total * neon_math.exp(-x * x), x)


_ERF_STEPS = Read("x"), _Erf()
_QUANTIZATION_STEPS = (
    *(Read("x"), Read("scale"), Quotient(np.float32), RoundClamped(Rounding.TO_NEAREST_EVEN)),
    *(Read("offset"), Sum(np.int32), Narrow(np.uint8)),
)


@lru_cache(maxsize=64)
def _get_recipe(steps: Steps, shape: Shape) -> Recipe:
    return Recipe(steps, shape)


def _quantize_dynamically(x: np.ndarray) -> Sequence[np.ndarray]:
    low, high = x.min(initial=0), x.max(initial=0)
    scale = np.asarray((high - low) / 255 if high != low else 1, np.float32)
    offset = np.asarray(min(np.rint(-low / scale), 255)).astype(np.int32)
    recipe = _get_recipe(_QUANTIZATION_STEPS, x.shape)
    return recipe.run({"x": x, "scale": scale, "offset": offset}), scale, offset.astype(np.uint8)


def _compute_power(x: np.ndarray, exponent: np.ndarray) -> Sequence[np.ndarray]:
    return [np.square(x) if not exponent.ndim and exponent == 2 else np.power(x, exponent)]


def find_function(node: onnx.NodeProto, inputs: Sequence[np.ndarray | None]) -> Function | None:
    """Return the function for `node` on inputs of these dtypes; None if there is none."""
    dtypes, attributes = {x is None or x.dtype.name for x in inputs}, get_attributes(node)
    if (node.op_type, attributes.get("to")) == ("Cast", onnx.TensorProto.FLOAT):
        return lambda x: [x.astype(np.float32)]
    if node.op_type == "Transpose" and "perm" in attributes:
        return lambda x: [x.transpose(attributes["perm"])]
    if dtypes != {"float32"} or attributes:
        return None
    if ufunc := _UFUNCS.get(node.op_type):
        return lambda *operands: [ufunc(*operands)]
    functions: dict[str, Function] = {
        "DynamicQuantizeLinear": _quantize_dynamically,
        "Erf": lambda x: [_get_recipe(_ERF_STEPS, x.shape).run({"x": x})],
        "Pow": _compute_power,
    }
    return functions.get(node.op_type)
