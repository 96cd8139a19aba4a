"""The arithmetic of the ONNX specification, as the `onnx` package's reference evaluator has it.

ONNX defines quantised convolutions and matrix products only. Any other quantised operator is its
float operator between DequantizeLinear and QuantizeLinear: the QDQ form.
"""

from acl_explore.core.runtime import Runtime

# The float32 operators, which the QDQ form wraps.
FLOAT = Runtime("ONNX float32", listed=False)
# What every implementation of ONNX shares: conversions, data movement and validation rules.
SPECIFICATION = Runtime("ONNX", listed=False)
REFERENCE = Runtime("onnx-reference@1.24", "The ONNX specification's arithmetic", SPECIFICATION)


def create_variant(target: Runtime, description: str) -> Runtime:
    """Return an unlisted runtime for the nodes that a lowering pass gives other kernels."""
    variant = Runtime(f"{target.name} with {description}", target.description, target, listed=False)
    variant.target = target.target
    return variant
