"""Sigmoid, Tanh and HardSwish in float32, and the ReLUs as a Clip on 8-bit codes.

QLinearSigmoid is a table of the results of DequantizeLinear, Sigmoid and QuantizeLinear.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.functions import Limit
from acl_explore.core.recipes.recipe import Recipe, Tail
from acl_explore.core.recipes.step import Read, Step
from acl_explore.core.recipes.steps import Add, Narrow
from acl_explore.core.recipes.tables import Tabulate
from acl_explore.core.runtime import Runtime
from acl_explore.core.types.dtypes import F32
from acl_explore.core.validation import Check
from acl_explore.operators.activations import RELUS
from acl_explore.runtimes.onnx_reference import FLOAT, float_operators
from acl_explore.runtimes.onnx_reference.pointwise import build_leaky_relu_recipe
from acl_explore.runtimes.onnx_reference.qdq import POINTWISE_OPS, build_qdq_recipe
from acl_explore.runtimes.onnx_reference.quantization import quantize_activation_range
from acl_explore.runtimes.onnx_reference.rules import has_8_bit_codes
from acl_explore.runtimes.onnxruntime import ARM64, COMMON, X86
from acl_explore.runtimes.onnxruntime.rules import check_float_operator_types, check_qlinear_types
from acl_kernels.arithmetic import Value, multiply_add

FLOAT_X86 = Runtime("ONNX Runtime float32 on x86", base=FLOAT, listed=False)
FLOAT_ARM64 = Runtime("ONNX Runtime float32 on arm64", base=FLOAT, listed=False)


@dataclass(frozen=True, eq=False)
class Rational(Step):
    """x × P(x²) ÷ Q(x²) in float32, by Horner's rule with fused multiply-adds.

    The coefficients are in descending order of degree.
    """

    numerator: tuple[float, ...]
    denominator: tuple[float, ...]

    def apply(self, x: Value) -> Value:
        square = x * x
        numerator = _evaluate_polynomial(square, self.numerator)
        return numerator * x / _evaluate_polynomial(square, self.denominator)

    def show(self, x: str) -> str:
        return f"{x} × P({x}²) ÷ Q({x}²)"


def _evaluate_polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total, *lower_coefficients = map(np.float32, coefficients)
    for coefficient in lower_coefficients:
        total = multiply_add(x, total, coefficient)
    return total


# Eigen's approximations, as MlasComputeLogistic and MlasComputeTanh use them.
_LOGISTIC = Rational(
    (4.37031012579801e-11, 1.15627324459942e-07, 6.08574864600143e-05, 8.51377133304701e-03,
     2.48287947061529e-01),
    (6.10247389755681e-13, 5.76102136993427e-09, 6.29106785017040e-06, 1.70198817374094e-03,
     1.16817656904453e-01, 9.93151921023180e-01),
    name="logistic − ½",
)  # fmt: skip
_TANH = Rational(
    (-2.76076847742355e-16, 2.00018790482477e-13, -8.60467152213735e-11, 5.12229709037114e-08,
     1.48572235717979e-05, 6.37261928875436e-04, 4.89352455891786e-03),
    (1.19825839466702e-06, 1.18534705686654e-04, 2.26843463243900e-03, 4.89352518554385e-03),
    name="tanh",
)  # fmt: skip


def _build_limit(low: float, high: float) -> Limit:
    return Limit(np.float32(low), np.float32(high))


_SIGMOID = _build_limit(-18, 18), _LOGISTIC, Add(np.float32(0.5), name="add ½"), _build_limit(0, 1)


def _build_float_recipe(case: Case, is_fused: bool) -> Recipe:
    match case.attrs["activation"]:
        case "LOGISTIC":
            return Recipe((Read("x"), *_SIGMOID), case.shape, "Sigmoid")
        case "TANH":
            return Recipe((Read("x"), _build_limit(-9, 9), _TANH), case.shape, "Tanh")
        case "HARD_SWISH":
            return Recipe((Read("x"), float_operators.HardSwish(is_fused)), case.shape, "HardSwish")
    return float_operators.build_activation_recipe(case)


@COMMON.rules("activation")
def check_activation(case: Case) -> Iterator[Check]:
    is_sigmoid = case.attrs["activation"] == "LOGISTIC"
    return check_qlinear_types(case) if is_sigmoid else check_float_operator_types(case)


def _build_recipe(case: Case, float_runtime: Runtime) -> Recipe:
    x, output, function = case.inputs["x"], case.output, case.attrs["activation"]
    if function in RELUS and x.type == output and has_8_bit_codes(x.dtype) and output.axis is None:
        storage = x.dtype.storage
        steps = Tabulate("x", storage), Limit(*quantize_activation_range(case)), Narrow(storage)
        return Recipe(steps, case.shape, "Clip")
    recipe = build_qdq_recipe(case, float_runtime)
    if function in RELUS and case.dtypes == (F32, F32) and float_runtime is FLOAT_ARM64:
        read, clip = recipe.steps  # FMAX turns −0 into +0, which the scalar tail does not
        vector_steps = read, Limit(**clip.get_parameters())
        return replace(recipe, steps=vector_steps, tail=Tail(recipe.steps, lanes=4, flat=True))
    has_kernel = function == "LOGISTIC" and x.dtype.is_quantized
    return replace(recipe, kernel="QLinearSigmoid") if has_kernel else recipe


# QLinearLeakyRelu is a table of the same results.
COMMON.rules(*POINTWISE_OPS)(check_float_operator_types)

for _runtime, _float_runtime in (X86, FLOAT_X86), (ARM64, FLOAT_ARM64):
    _float_runtime.models("activation")(partial(_build_float_recipe, is_fused=_runtime is ARM64))
    _runtime.models("activation")(partial(_build_recipe, float_runtime=_float_runtime))
    _float_runtime.models("leaky_relu", "prelu")(partial(build_leaky_relu_recipe, keeps_zero=True))
    _runtime.models(*POINTWISE_OPS)(partial(build_qdq_recipe, float_runtime=_float_runtime))
