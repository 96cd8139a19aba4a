"""The scalar activation functions that ACL's kernels and its reference share."""

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.functions import DivideInto, Exp, HardSwish, Limit, Tanh
from acl_explore.core.recipes.step import Step, Steps
from acl_explore.core.recipes.steps import Add, Multiply
from acl_explore.operators.activations import RELUS, get_relu_range
from acl_explore.runtimes.acl.common import build_scalar_quantization
from acl_explore.runtimes.acl.pointwise import read_real_values
from acl_kernels.arithmetic import Number

_FLOAT32_HARD_SWISH = HardSwish()


def build_logistic(exp: Step, reciprocal: Step | None = None, dtype: Number = np.float32) -> Steps:
    """Return the steps of 1 ÷ (1 + exp(−x)) in `dtype`. `reciprocal` defaults to a division."""
    negate, add_one = Multiply(dtype(-1), name="negate"), Add(dtype(1), name="add 1")
    return negate, exp, add_one, reciprocal or DivideInto(dtype(1))


def build_scalar_activation(case: Case, hard_swish: Step = _FLOAT32_HARD_SWISH) -> Steps:
    """Return the activation of `case` as scalar C++ computes it on a float."""
    match function := case.attrs["activation"]:
        case _ if function in RELUS:
            low, high = map(np.float32, get_relu_range(case.attrs))
            return (Limit(low, high, keeps_nan=False, name=function),)
        case "LOGISTIC":
            return build_logistic(Exp())
    return (Tanh() if function == "TANH" else hard_swish,)


def build_quantized_activation(case: Case) -> Steps:
    """Return the steps that dequantise x, apply the scalar activation and quantise."""
    quantization = build_scalar_quantization(case.output)
    return *read_real_values(case), *build_scalar_activation(case), *quantization
