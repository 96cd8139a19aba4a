"""How the x86 build differs: ruy's AVX kernels round twice, and nothing is fused."""

from functools import partial

from acl_explore.core.case import Case
from acl_explore.core.recipes.conversions import RoundX86
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Steps
from acl_explore.core.recipes.steps import Add, Multiply
from acl_explore.operators.weighted import get_group_count
from acl_explore.runtimes.litert import X86, optimised, reference
from acl_explore.runtimes.litert.schemes import QUANTIZED, Scheme, register_model
from acl_kernels.arithmetic import Value


def build_multiply_add(factor: Value, addend: Value) -> Steps:
    """This build has no FMA instructions, so the product is rounded."""
    return Multiply(factor), Add(addend)


register_model(X86, QUANTIZED, "quantize")(partial(optimised.build_quantize, round_step=RoundX86))
register_model(X86, QUANTIZED, "dequantize")(
    partial(optimised.build_dequantize, build_multiply_add=build_multiply_add)
)


@register_model(X86, Scheme.INT8, "fully_connected", "conv2d")
def build_matrix_product(case: Case) -> Recipe:
    if get_group_count(case) > 1:
        return reference.build_convolution(case)
    kernel = "CustomGemv" if optimised.is_gemv(case) else "ruy, AVX"
    return optimised.build_layer_with_ties_up(case, kernel)
