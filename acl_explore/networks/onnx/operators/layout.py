"""Concat, and the operators that only change a tensor's shape."""

from acl_explore.core.errors import NotModelled
from acl_explore.core.graph_nodes import CaseNode
from acl_explore.networks.onnx.case_builder import CaseBuilder, register_conversion
from acl_explore.networks.onnx.evaluation import infer_outputs
from acl_explore.networks.onnx.operators.elementwise import select_axes
from acl_explore.operators.layout import CONCATENATE_INPUTS


@register_conversion("Concat")
def convert_concatenation(builder: CaseBuilder) -> CaseNode:
    input_count, axis = len(builder.operation.inputs), builder.attributes.get("axis", 1)
    if input_count > len(CONCATENATE_INPUTS):
        raise NotModelled(f"it has {input_count} inputs")
    axes = select_axes(builder, input_count)
    for index in range(input_count):
        builder.bind(CONCATENATE_INPUTS[index], index, axes)
    return builder.build(
        "concatenate", {"axis": axes.index(axis % len(axes)) if axes else axis}, axes
    )


@register_conversion("Reshape", "Flatten", "Squeeze", "Unsqueeze")
def convert_reshape(builder: CaseBuilder) -> CaseNode:
    (node,), type = builder.operation.protos, builder.get_code_type()
    output = infer_outputs(node, builder.values, builder.opset).get(node.output[0])
    if not output or not output.shape or min(output.shape) < 1:
        raise NotModelled("the output's shape is unknown, empty or scalar")
    builder.bind("x", 0, type=type)
    return builder.build("reshape", {"new_shape": output.shape}, type=type)
