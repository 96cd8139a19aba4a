"""The QDQ form: a float32 operator between DequantizeLinear and QuantizeLinear."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.graph_nodes import create_placeholder
from acl_explore.core.operator_schema import Category
from acl_explore.core.recipes.quantization import build_dequantization
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Detail, Inputs, Read, Source, Step, Steps
from acl_explore.core.recipes.tables import Tabulate
from acl_explore.core.runtime import Runtime
from acl_explore.core.types.dtypes import F32
from acl_explore.core.types.shapes import Shape
from acl_explore.core.types.tensor import Tensor
from acl_explore.core.validation import Check
from acl_explore.operators.activations import RELUS
from acl_explore.runtimes.onnx_reference import FLOAT, REFERENCE
from acl_explore.runtimes.onnx_reference.quantization import apply_steps, build_quantization
from acl_explore.runtimes.onnx_reference.rules import (
    FEATURES,
    check_arithmetic_attributes,
    check_qdq_types,
    has_8_bit_codes,
)
from acl_kernels.arithmetic import Value

ARITHMETIC_OPS = ("add", "subtract", "multiply")
POINTWISE_OPS = ("absolute", "divide", "leaky_relu", "negate", "prelu", "sqrt", "square")
# The standard has no quantised operator for these.
FLOAT_ONLY_OPS = (
    *ARITHMETIC_OPS,
    *POINTWISE_OPS,
    "activation",
    "softmax",
    "pool2d",
    "mean",
    "transpose_conv2d",
)
QLINEAR_OPS = ("fully_connected", "conv2d", "depthwise_conv2d", "conv3d", "matmul")


@dataclass(frozen=True, eq=False)
class OnDequantized(Source):
    """A float operator's source, applied to the results of `dequantizers`, by input name."""

    source: Source
    dequantizers: Mapping[str, Recipe]

    @property
    def title(self) -> str:
        return f"dequantise, then {self.source.title}"

    @property
    def cost_per_element(self) -> float:
        return self.source.cost_per_element

    def values(self, inputs: Inputs) -> np.ndarray:
        return self.source.values(_dequantize_inputs(self.dequantizers, inputs))

    def get_details(self, inputs: Inputs, index: Shape) -> tuple[Detail, ...]:
        return self.source.get_details(_dequantize_inputs(self.dequantizers, inputs), index)

    def show(self) -> str:
        return self.source.show()


@dataclass(frozen=True, eq=False)
class ApplySource(Step):
    """The source of a unary pointwise operator, as a step. It only fills lookup tables."""

    source: Source

    def apply(self, x: Value) -> Value:
        return self.source.values({"x": x})


def _dequantize_inputs(dequantizers: Mapping[str, Recipe], inputs: Inputs) -> Inputs:
    return {name: recipe.run(inputs) for name, recipe in dequantizers.items()}


def _dequantize_constant(case: Case, name: str) -> Tensor:
    """Return the weights or the bias in float32. An S32 bias without a scale has the sum's."""
    tensor = case.inputs[name]
    if name == "bias" and tensor.scale is None and not tensor.dtype.is_float:
        x_scale, weight_scale = (np.float32(case.inputs[n].scale or 1) for n in ("x", "weights"))
        return Tensor(tensor.data.astype(np.float32) * (x_scale * weight_scale).ravel(), F32)
    return Tensor(apply_steps(build_dequantization(name, tensor)[1:], tensor.codes), F32)


def build_qdq_recipe(case: Case, float_runtime: Runtime = FLOAT) -> Recipe:
    """Return `float_runtime`'s recipe, with each quantised input and output converted.

    Parameters
    ----------
    case : Case
        Each tensor is quantised or F32.
    float_runtime : Runtime
        Has the model of the operator for F32 tensors.

    Returns
    -------
    Recipe
        If the float operator is bounded, a code's bound is 0 unless its value lies within the
        float bound of a rounding boundary.
    """
    for name, type in case.types.items():
        if not (type.dtype.is_quantized or type.dtype is F32 or name == "bias"):
            raise NotModelled(
                f"ONNX's {case.op} is modelled for quantised types and F32; {name} is {type.dtype}"
            )
    constants = {n: _dequantize_constant(case, n) for n in ("weights", "bias") if n in case.inputs}
    variables = {name: x for name, x in case.inputs.items() if name not in constants}
    placeholders = {name: create_placeholder(x.shape, F32()) for name, x in variables.items()}
    float_case = case.replace(out=F32, **constants, **placeholders)
    if case.attrs.get("bounds") and case.output.dtype.is_quantized:  # they are codes
        float_case = float_case.replace(bounds=None)
    recipe = float_runtime.build_unchecked_recipe(float_case)
    has_fused_relu = case.attrs.get("activation") in RELUS and case.op != "activation"
    if has_fused_relu and case.output.dtype is F32 and recipe.bound is None:
        recipe = replace(recipe, bound=lambda inputs: np.zeros(()))  # a zero's sign is unknown
    if not any(dtype.is_quantized for dtype in case.dtypes):
        return recipe

    dequantizers = {n: Recipe(build_dequantization(n, x), x.shape) for n, x in variables.items()}
    is_per_tensor = all(type.axis is None for type in case.types.values())
    is_unary = case.operator.category is Category.ACTIVATION
    has_table = is_unary and is_per_tensor and has_8_bit_codes(case.dtypes[0])

    def dequantize_step(step: Step) -> Steps:
        if not isinstance(step, Source):
            return (step,)
        if has_table:
            function = () if isinstance(step, Read) else (ApplySource(step, name=step.title),)
            return Tabulate("x", case.dtypes[0].storage), *dequantizers["x"].steps[1:], *function
        if isinstance(step, Read):
            return dequantizers[step.input].steps
        return (OnDequantized(step, dequantizers),)

    float_steps = tuple(new for step in recipe.steps for new in dequantize_step(step))
    output_steps = (
        build_quantization(case.output, case.shape) if case.output.scale is not None else ()
    )
    kernel = f"DequantizeLinear, {recipe.kernel}" + ", QuantizeLinear" * bool(output_steps)

    def compute_bound(inputs: Inputs) -> np.ndarray:
        assert recipe.bound is not None
        real_inputs = _dequantize_inputs(dequantizers, inputs)
        error = recipe.bound(real_inputs)
        if not output_steps:
            return error
        values = recipe.run(real_inputs).astype(np.float64)
        low, high = (apply_steps(output_steps, values + sign * error) for sign in (-1, 1))
        return np.asarray(high.astype(np.float64) - low)

    bound = compute_bound if recipe.bound else None
    return replace(recipe, steps=(*float_steps, *output_steps), kernel=kernel, bound=bound)


def check_qdq_operator(case: Case) -> Iterator[Check]:
    yield from check_qdq_types(case)
    if case.op in ARITHMETIC_OPS:
        yield from check_arithmetic_attributes(case)


def register_qdq_models(runtime: Runtime, float_runtime: Runtime, ops: Sequence[str]) -> None:
    """Make `runtime` compute each of `ops` in the QDQ form, around `float_runtime`'s operator."""
    runtime.rules(*ops, features=FEATURES)(check_qdq_operator)
    runtime.models(*ops, features=FEATURES)(partial(build_qdq_recipe, float_runtime=float_runtime))


register_qdq_models(REFERENCE, FLOAT, FLOAT_ONLY_OPS)
