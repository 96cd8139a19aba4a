"""The x86 kernels for an int8 QDQ group, whose activations the session converts to uint8."""

from functools import partial

from acl_explore.core.runtime import Runtime
from acl_explore.runtimes.onnx_reference import create_variant
from acl_explore.runtimes.onnx_reference.qdq import QLINEAR_OPS
from acl_explore.runtimes.onnx_reference.rules import FEATURES
from acl_explore.runtimes.onnxruntime import CASCADELAKE, HASWELL, binary, pooling, weighted
from acl_explore.runtimes.onnxruntime.common import UINT8_SHIFT


def _create_uint8_variant(target: Runtime) -> Runtime:
    variant = create_variant(target, "uint8 activations")
    variant.models("add")(partial(binary.build_x86_add_recipe, code_shift=UINT8_SHIFT))
    variant.models("multiply")(partial(binary.build_x86_multiply_recipe, code_shift=UINT8_SHIFT))
    variant.models("pool2d")(partial(pooling.build_x86_pool_recipe, code_shift=UINT8_SHIFT))
    model = partial(weighted.build_haswell_recipe, code_shift=UINT8_SHIFT)
    variant.models(*QLINEAR_OPS, features=FEATURES)(
        model if target is HASWELL else weighted.build_exact_recipe
    )
    # The lowering pass has checked the types.
    variant.rules(*QLINEAR_OPS, features=FEATURES)(lambda case: ())
    return variant


UINT8_VARIANTS = {target: _create_uint8_variant(target) for target in (HASWELL, CASCADELAKE)}
