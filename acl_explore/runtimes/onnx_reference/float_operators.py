"""The float32 operators: exact where IEEE 754 fixes the result, and otherwise bounded."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.functions import Limit
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.reductions import AxisSum, WindowMax, WindowSum, count_window_elements
from acl_explore.core.recipes.step import Inputs, Read, Source, Step, Steps
from acl_explore.core.recipes.steps import Cast, Clamp, Divide
from acl_explore.operators.activations import RELUS, get_relu_range
from acl_explore.operators.matmul import build_matrix_product, get_matrix_shape
from acl_explore.operators.pooling import build_pool_windows
from acl_explore.operators.reductions import get_reduced_axes
from acl_explore.operators.weighted import GROUPS
from acl_explore.runtimes.float_layers import build_float_layer_recipe
from acl_explore.runtimes.layout_common import build_copy_recipe
from acl_explore.runtimes.onnx_reference import FLOAT
from acl_explore.runtimes.onnx_reference.qdq import ARITHMETIC_OPS
from acl_explore.runtimes.shared_steps import ARITHMETIC_STEPS
from acl_kernels.arithmetic import Value, multiply_add

_EPSILON = float(np.finfo(np.float32).eps)
_MIN_NORMAL = float(np.finfo(np.float32).smallest_normal)
_ZERO_SIGN_ASSUMPTION = "that the sign of a maximum of −0 and +0 does not matter"
_LIBRARY_FUNCTION_ULPS = 8  # exp or tanh, and the few operations around it


@dataclass(frozen=True, eq=False)
class HardSwish(Step):
    """x × HardSigmoid(x). An arm64 compiler fuses the inner multiply-add."""

    is_fused: bool = False
    label = "hard swish"

    def apply(self, x: Value) -> Value:
        sixth, half = np.float32(1 / 6), np.float32(0.5)
        return x * np.clip(
            multiply_add(x, sixth, half) if self.is_fused else x * sixth + half, 0, 1
        )

    def show(self, x: str) -> str:
        return f"{x} × clip({x} × ⅙ + ½, 0, 1)" + ", fused" * self.is_fused


class Clip(Limit):
    """Unlike Limit, it keeps −0 at a lower bound of 0."""

    def apply(self, x: Value) -> Value:
        x = np.where(x < self.low, self.low, x)
        return np.where(x > self.high, self.high, x)


@dataclass(frozen=True, eq=False)
class Float64Reference(Source):
    """The operator's mathematical definition, in float64."""

    case: Case
    label = "float64 result"

    def values(self, inputs: Inputs) -> np.ndarray:
        assert self.case.operator.reference is not None
        real_inputs = {name: inputs[name].astype(np.float64) for name in self.case.inputs}
        with np.errstate(all="ignore"):
            return np.asarray(self.case.operator.reference(self.case, real_inputs))


class _CheckedWindowMax(WindowMax):
    """Raises NotModelled for a maximum that depends on the kernel's order or its initial value."""

    def values(self, inputs: Inputs) -> np.ndarray:
        maxima = super().values(inputs)
        if not maxima.min() > -np.inf:
            raise NotModelled("a window has NaN or only −∞, so its maximum depends on the kernel")
        return maxima


def build_fused_activation(case: Case) -> Steps:
    """Return the Clip that follows an operator with a fused activation."""
    if not (activation := case.attrs.get("activation")):
        return ()
    return (Clamp(*map(np.float32, get_relu_range(case.attrs)), name=f"clip for {activation}"),)


def _build_library_function_recipe(
    case: Case, kernel: str, count_ulps: Callable[[Inputs], Value]
) -> Recipe:
    """Return the correctly rounded result, with a relative bound of `count_ulps(inputs)`."""
    source = Float64Reference(case)

    def compute_bound(inputs: Inputs) -> np.ndarray:
        return np.asarray(
            count_ulps(inputs) * _EPSILON * np.abs(source.values(inputs)) + _MIN_NORMAL
        )

    return Recipe((source, Cast(np.float32)), case.shape, kernel, bound=compute_bound)


@FLOAT.models(*ARITHMETIC_OPS)
def build_arithmetic_recipe(case: Case) -> Recipe:
    step = ARITHMETIC_STEPS[case.op](np.float32)
    steps = Read("a"), Read("b"), step, *build_fused_activation(case)
    return Recipe(steps, case.shape, case.op[:3].title())


@FLOAT.models("activation")
def build_activation_recipe(case: Case) -> Recipe:
    function = case.attrs["activation"]
    if function in RELUS:
        low, high = map(np.float32, get_relu_range(case.attrs))
        return Recipe((Read("x"), Clip(low, high)), case.shape, "Clip")
    if function == "HARD_SWISH":
        return Recipe((Read("x"), HardSwish()), case.shape, "HardSwish")
    kernel = {"LOGISTIC": "Sigmoid", "TANH": "Tanh"}[function]
    return _build_library_function_recipe(case, kernel, lambda _: _LIBRARY_FUNCTION_ULPS)


@FLOAT.models("softmax")
def build_softmax_recipe(case: Case) -> Recipe:
    def count_ulps(inputs: Inputs) -> Value:
        """An absolute error in the exponent is a relative error in the result."""
        exponents = np.abs(case.attrs["beta"] * inputs["x"].astype(np.float64))
        return 4 * exponents.max(-1, keepdims=True) + case.shape[-1] + 2 * _LIBRARY_FUNCTION_ULPS

    return _build_library_function_recipe(case, "Softmax", count_ulps)


def _build_average_recipe(case: Case, kernel: str, total: Source, counts: Value) -> Recipe:
    """Return an average in index order, with a bound that holds for any order."""

    def compute_bound(inputs: Inputs) -> np.ndarray:
        magnitude = total.values({"x": np.abs(inputs["x"].astype(np.float64))})
        return np.asarray(_EPSILON * magnitude * (1 + 2 / counts) + _MIN_NORMAL)

    divide = Divide(counts.astype(np.float32), name="divide by the count")
    steps = total, divide, *build_fused_activation(case)
    return Recipe(steps, case.shape, kernel, bound=compute_bound)


@FLOAT.models("pool2d")
def build_pool_recipe(case: Case) -> Recipe:
    windows = build_pool_windows(case)
    if case.attrs["kind"] == "MAX":
        steps = _CheckedWindowMax(Read("x"), windows), *build_fused_activation(case)
        return Recipe(steps, case.shape, "MaxPool", assumptions=(_ZERO_SIGN_ASSUMPTION,))
    counts = count_window_elements(windows, case.attrs["exclude_padding"])
    return _build_average_recipe(case, "AveragePool", WindowSum(Read("x"), windows), counts)


@FLOAT.models("mean")
def build_mean_recipe(case: Case) -> Recipe:
    axes = get_reduced_axes(case)
    count = np.int64(math.prod(case.inputs["x"].shape[axis] for axis in axes))
    total = AxisSum(Read("x"), axes, case.attrs["keep_dims"])
    return _build_average_recipe(case, "ReduceMean", total, count)


@FLOAT.models("concatenate")
def build_concatenation_recipe(case: Case) -> Recipe:
    return build_copy_recipe(case, "Concat")


@FLOAT.models("fully_connected", "conv2d", "depthwise_conv2d", "conv3d", features=[GROUPS])
def build_layer_recipe(case: Case) -> Recipe:
    return build_float_layer_recipe(case, "Gemm" if case.op == "fully_connected" else "Conv")


FLOAT.models("transpose_conv2d")(partial(build_float_layer_recipe, kernel="ConvTranspose"))


@FLOAT.models("matmul")
def build_matmul_recipe(case: Case) -> Recipe:
    product, depth = build_matrix_product(case), get_matrix_shape(case, "a")[-1]

    def compute_bound(inputs: Inputs) -> np.ndarray:
        magnitudes = product.values({name: np.abs(inputs[name]) for name in "ab"})
        return np.asarray((depth + 2) * (_EPSILON * magnitudes + _MIN_NORMAL))

    return Recipe((product, Cast(np.float32)), case.shape, "MatMul", bound=compute_bound)
