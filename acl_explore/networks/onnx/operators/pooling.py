"""MaxPool, AveragePool, GlobalAveragePool and ReduceMean."""

from dataclasses import replace

from acl_explore.core.errors import NotModelled
from acl_explore.core.graph_nodes import CaseNode
from acl_explore.networks.onnx.case_builder import (
    CaseBuilder,
    get_channels_last_axes,
    register_conversion,
)
from acl_explore.networks.onnx.operators.windows import expand_to_image, parse_window


@register_conversion("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool")
def convert_pooling(builder: CaseBuilder) -> CaseNode:
    op, attributes, rank = builder.operation.op, builder.attributes, len(builder.get_shape(0))
    if rank not in (3, 4) or any(output.name for output in builder.operation.outputs[1:]):
        raise NotModelled("it needs one or two spatial axes, and one output")
    axes = None if attributes.get("channels_last") else get_channels_last_axes(rank)
    shape = tuple(builder.get_shape(0)[axis] for axis in axes or range(rank))
    is_max = op.endswith("MaxPool")
    type = builder.get_code_type() if is_max else builder.get_input_type(0)
    builder.bind("x", 0, axes, expand_to_image(shape), type)
    if op == "GlobalAveragePool":
        node = builder.build("mean", {"axes": (1, 2), "keep_dims": True}, axes)
    else:
        kernel = attributes.get("kernel_shape", shape[1:-1])
        attrs = parse_window(builder, shape[1:-1], kernel)
        if max(attrs.pop("dilation")) > 1:
            raise NotModelled("the window is dilated")
        attrs |= {"kind": "MAX" if is_max else "AVG", "size": [1] * (4 - rank) + list(kernel)}
        attrs["exclude_padding"] = not attributes.get("count_include_pad")
        is_copy = is_max and not builder.operation.inputs[0].scale
        node = builder.build("pool2d", attrs, axes, type=type if is_copy else None)
    return replace(node, output_shape=(shape[0], *node.cases[0].shape[2:])) if rank == 3 else node


@register_conversion("ReduceMean")
def convert_mean(builder: CaseBuilder) -> CaseNode:
    attributes, rank = builder.attributes, len(builder.get_shape(0))
    axes = builder.get_constant(1).tolist() if builder.has_input(1) else attributes.get("axes")
    if not axes and attributes.get("noop_with_empty_axes"):
        raise NotModelled("it reduces no axis")
    axes, keep_dims = axes or list(range(rank)), bool(attributes.get("keepdims", 1))
    if rank == 4 and sorted(axis % rank for axis in axes) == [2, 3]:
        builder.bind("x", 0, order := get_channels_last_axes(rank))
        attrs = {"axes": (1, 2), "keep_dims": keep_dims}
        return builder.build("mean", attrs, order if keep_dims else None)
    builder.bind("x", 0)
    return builder.build("mean", {"axes": axes, "keep_dims": keep_dims})
