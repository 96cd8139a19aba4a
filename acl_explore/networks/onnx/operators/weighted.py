"""Conv, Gemm and MatMul, in float32 or quantised, and the integer and low-bit products."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from acl_explore.core.errors import NotModelled
from acl_explore.core.graph_nodes import CaseNode
from acl_explore.core.types.dtypes import F32, QASYMM2, QASYMM4, QASYMM8, S32, TensorType
from acl_explore.core.types.tensor import Tensor
from acl_explore.networks.onnx.case_builder import (
    CaseBuilder,
    get_channels_last_axes,
    register_conversion,
)
from acl_explore.networks.onnx.graph_builder import CONTRIB
from acl_explore.networks.onnx.operators.windows import expand_to_image, parse_window
from acl_explore.runtimes.onnx_reference.node_attributes import Form

_BIAS_SCALE_TOLERANCE = 1e-2  # relative, as in ONNX Runtime's fusion of Conv


def _get_operand_type(builder: CaseBuilder, index: int, axes: Any = None) -> TensorType:
    """ConvInteger and MatMulInteger have zero points, but no scales."""
    if not builder.operation.op.endswith("Integer"):
        return builder.get_input_type(index, axes)
    return builder.create_type(
        builder.operation.inputs[index], builder.get_value(index).dtype, axes
    )


def _bind_bias(builder: CaseBuilder, channel_count: int) -> dict[str, Any]:
    """Bind input 2, in the accumulator's units if x is quantised. Return `OnnxSource` fields."""
    if not builder.has_input(2):
        return {}
    if builder.get_shape(2) not in ((channel_count,), (1, channel_count)):
        raise NotModelled("the bias is broadcast along the channels or varies along the rows")
    form = builder.operation.form
    if form is not Form.QDQ or not builder.inputs["x"].dtype.is_quantized:
        builder.bind(
            "bias", 2, shape=(channel_count,), type=S32() if form is Form.QLINEAR else None
        )
        return {}
    data, operand = builder.get_constant(2).ravel(), builder.operation.inputs[2]
    x_scale, weight_scale = (np.float32(builder.inputs[name].scale) for name in ("x", "weights"))
    accumulator_scale, (scale, offset) = x_scale * weight_scale, builder.get_parameters(operand)
    if not operand.scale:
        codes = np.rint(data / accumulator_scale)
    elif (
        data.dtype == np.int32
        and not offset.any()
        and np.allclose(scale, accumulator_scale, _BIAS_SCALE_TOLERANCE, 0)
    ):
        codes = data
    else:
        raise NotModelled("the bias is not int32 with the accumulator's scale")
    builder.inputs["bias"] = Tensor(codes, S32)
    real_bias = Tensor(data.astype(np.float32) * scale, F32)
    return {"real_bias": real_bias, "is_bias_quantized": bool(operand.scale)}


def _get_output_type(builder: CaseBuilder) -> TensorType | None:
    return S32() if builder.operation.op.endswith("Integer") else None


@register_conversion("Conv", "ConvInteger")
def convert_convolution(builder: CaseBuilder) -> CaseNode:
    x_shape, weight_shape = builder.get_shape(0), builder.get_shape(1)
    rank, group_count = len(x_shape), builder.attributes.get("group", 1)
    if rank not in (3, 4, 5):
        raise NotModelled(f"x has {rank} dimensions")
    if len(weight_shape) != rank or x_shape[1] != weight_shape[1] * group_count:
        raise ValueError(
            f"x has shape {x_shape}, and the weights {weight_shape} with group={group_count}"
        )
    op, axes = "conv2d", get_channels_last_axes(rank)
    weight_axes = axes
    if rank == 5:
        op, weight_axes = "conv3d", (2, 3, 4, 1, 0)
    elif group_count == x_shape[1] > 1:
        op, weight_axes = "depthwise_conv2d", (1, *range(2, rank), 0)
    for name, index, order in ("x", 0, axes), ("weights", 1, weight_axes):
        shape = expand_to_image(tuple(builder.get_shape(index)[axis] for axis in order))
        type = _get_operand_type(builder, index, order)
        if rank == 3 and type.axis:
            type = TensorType(type.dtype, type.scale, type.offset, type.axis + 1, type.block_size)
        builder.bind(name, index, order, shape, type)
    fields = _bind_bias(builder, weight_shape[0])
    window = parse_window(builder, x_shape[2:], weight_shape[2:])
    node = builder.build(op, window, axes, type=_get_output_type(builder), **fields)
    return replace(node, output_shape=(x_shape[0], *node.cases[0].shape[2:])) if rank == 3 else node


@register_conversion("ConvTranspose")
def convert_transposed_convolution(builder: CaseBuilder) -> CaseNode:
    attributes, weight_shape = builder.attributes, builder.get_shape(1)
    has_explicit_pads = attributes.get("auto_pad", "NOTSET") in ("NOTSET", "VALID")
    if len(weight_shape) != 4 or attributes.get("group", 1) != 1:
        raise NotModelled("it needs two spatial axes and one group")
    if not has_explicit_pads or "output_shape" in attributes:
        raise NotModelled("its padding is implicit")
    builder.bind("x", 0, axes := get_channels_last_axes(4))
    builder.bind("weights", 1, (1, 2, 3, 0))
    fields = _bind_bias(builder, weight_shape[1])
    attrs = parse_window(builder, builder.get_shape(0)[2:], weight_shape[2:])
    attrs["output_padding"] = attributes.get("output_padding", 0)
    return builder.build("transpose_conv2d", attrs, axes, **fields)


def _convert_batched_product(builder: CaseBuilder) -> CaseNode:
    for index, name in enumerate("ab"):
        builder.bind(name, index, type=_get_operand_type(builder, index))
    if not builder.inputs["a"].dtype.is_quantized:
        raise NotModelled("NumPy multiplies batches of floats")
    return builder.build("matmul", type=_get_output_type(builder))


@register_conversion("Gemm", "MatMul")
def convert_matrix_product(builder: CaseBuilder) -> CaseNode:
    attributes, x_shape, weight_shape = builder.attributes, *map(builder.get_shape, (0, 1))
    if len(weight_shape) > 2 and len(x_shape) > 1 and builder.operation.op != "Gemm":
        return _convert_batched_product(builder)
    if len(weight_shape) != 2 or not x_shape:
        raise NotModelled("an operand is a vector or a scalar")
    if attributes.get("alpha", 1) != 1 or attributes.get("beta", 1) != 1:
        raise NotModelled("alpha or beta is not 1")
    if attributes.get("transA"):
        x_shape = x_shape[::-1]
    is_transposed = not attributes.get("transB")
    depth, channel_count = weight_shape if is_transposed else weight_shape[::-1]
    if x_shape[-1] != depth:
        raise ValueError(f"the operands have shapes {x_shape} and {weight_shape}")
    x_axes, rows = (1, 0) if attributes.get("transA") else None, (math.prod(x_shape[:-1]), depth)
    builder.bind("x", 0, x_axes, rows, _get_operand_type(builder, 0, x_axes))
    builder.bind("weights", 1, type=_get_operand_type(builder, 1))
    fields = _bind_bias(builder, channel_count)
    shape, attrs = (*x_shape[:-1], channel_count), {"transposed": is_transposed}
    return builder.build("fully_connected", attrs, None, shape, _get_output_type(builder), **fields)


@register_conversion("MatMulInteger")
def convert_integer_product(builder: CaseBuilder) -> CaseNode:
    types = [_get_operand_type(builder, index) for index in (0, 1)]
    if len(builder.get_shape(1)) != 2 or any(np.ndim(type.offset) for type in types):
        return convert_matrix_product(builder)
    if not (a_shape := builder.get_shape(0)):
        raise ValueError("the first operand is a scalar")
    a_type, b_type = (type.dtype(1, -type.offset) for type in types)  # gemmlowp adds its offsets
    builder.bind("a", 0, shape=(math.prod(a_shape[:-1]), a_shape[-1]), type=a_type)
    builder.bind("b", 1, type=b_type)
    return builder.build("gemmlowp", shape=(*a_shape[:-1], builder.get_shape(1)[1]), type=S32())


def _unpack_bits(packed: np.ndarray, bits: int, row_count: int) -> np.ndarray:
    """Return the codes of each row of bytes, low bits first."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    return np.reshape((packed[..., None] >> shifts) & np.uint8(2**bits - 1), (row_count, -1))


@register_conversion(f"{CONTRIB}.MatMulNBits")
def convert_low_bit_product(builder: CaseBuilder) -> CaseNode:
    attributes, x_shape = builder.attributes, builder.get_shape(0)
    depth, channel_count, block_size = (attributes.get(n, 0) for n in ("K", "N", "block_size"))
    dtype = {2: QASYMM2, 4: QASYMM4, 8: QASYMM8}.get(bits := attributes.get("bits", 4))
    if min(depth, channel_count, block_size) < 1 or x_shape[-1:] != (depth,):
        raise ValueError(
            f"x has shape {x_shape}; K={depth}, N={channel_count}, block_size={block_size}"
        )
    has_float_offsets = builder.has_input(3) and builder.get_value(3).dtype != np.uint8
    if dtype is None or has_float_offsets or builder.has_input(4):
        raise NotModelled("it needs 2, 4 or 8 bits, integer zero points and no g_idx")
    scales, offsets = builder.get_constant(2).reshape(channel_count, -1), np.array(2 ** (bits - 1))
    if builder.has_input(3):
        offsets = _unpack_bits(builder.get_constant(3), bits, channel_count)[:, : scales.shape[1]]
    codes = _unpack_bits(builder.get_constant(1), bits, channel_count)[:, :depth]
    # A type's scales are positive. Where the file's are not, change the codes to the same values.
    blocks = np.arange(depth) // block_size
    offsets = np.where(scales < 0, dtype.high - offsets, offsets).astype(np.uint8)
    codes = np.where((scales < 0)[:, blocks], dtype.high - codes, codes)
    codes = np.where((scales == 0)[:, blocks], offsets[:, blocks], codes)
    type = dtype(np.where(scales == 0, 1, np.abs(scales)), offsets, 1, block_size)
    builder.bind("x", 0, shape=(math.prod(x_shape[:-1]), depth))
    builder.inputs["weights"] = Tensor(codes, type)
    if builder.has_input(5):
        builder.bind("bias", 5)
    shape, level = (*x_shape[:-1], channel_count), attributes.get("accuracy_level", 0)
    return builder.build("fully_connected", shape=shape, accuracy_level=level)
