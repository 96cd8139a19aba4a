"""The conversions, the arithmetic operators, the activations and Softmax."""

import math

import numpy as np

from acl_explore.core.errors import NotModelled
from acl_explore.core.graph_nodes import Axes, CaseNode
from acl_explore.core.types.dtypes import TensorType, as_dtype
from acl_explore.networks.onnx.case_builder import (
    CaseBuilder,
    get_channels_last_axes,
    register_conversion,
)
from acl_explore.networks.onnx.operation import DEQUANTIZE, QUANTIZE
from acl_explore.networks.onnx.reader import get_dtype
from acl_explore.operators.common import ACTIVATION_RANGES

_ARITHMETIC_OPS = {"Add": "add", "Sub": "subtract", "Mul": "multiply"}
_FUNCTIONS = {"Sigmoid": "LOGISTIC", "Tanh": "TANH", "HardSwish": "HARD_SWISH"}


def select_axes(builder: CaseBuilder, input_count: int = 1) -> Axes | None:
    """Return the channels-last axes if an input already has that memory layout."""
    values = [builder.get_value(index) for index in range(input_count)]
    rank = max(len(value.shape or ()) for value in values)
    can_transpose = all(len(v.shape or ()) == rank or v.data is not None for v in values)
    is_channels_last = any(v.is_channels_last and len(v.shape or ()) == rank for v in values)
    return get_channels_last_axes(rank) if can_transpose and is_channels_last else None


@register_conversion(QUANTIZE)
def convert_quantization(builder: CaseBuilder) -> CaseNode:
    attributes = builder.attributes
    if (
        not attributes.get("saturate", 1)
        or get_dtype(attributes.get("precision", 1) or 1) != np.float32
    ):
        raise NotModelled("it does not saturate, or does not divide in float32")
    builder.bind("x", 0, axes := select_axes(builder))
    return builder.build("quantize", axes=axes)


@register_conversion(DEQUANTIZE)
def convert_dequantization(builder: CaseBuilder) -> CaseNode:
    scale, _ = builder.get_parameters(builder.operation.inputs[0])
    storage = get_dtype(builder.attributes.get("output_dtype", 0)) or scale.dtype
    builder.bind("x", 0, axes := select_axes(builder))
    return builder.build("dequantize", axes=axes, type=TensorType(as_dtype(storage, False)))


@register_conversion(*_ARITHMETIC_OPS)
def convert_arithmetic(builder: CaseBuilder) -> CaseNode:
    shapes = builder.get_shape(0), builder.get_shape(1)
    is_scale_arithmetic = max(map(math.prod, shapes)) == 1 and not builder.operation.inputs[0].scale
    if is_scale_arithmetic or builder.attributes:
        raise NotModelled("the operands are float scalars, or it has legacy attributes")
    axes = select_axes(builder, 2)
    for index, name in enumerate("ab"):
        builder.bind(name, index, axes, is_broadcast=True)
    return builder.build(_ARITHMETIC_OPS[builder.operation.op], axes=axes)


def get_clip_range(builder: CaseBuilder) -> tuple[float, float]:
    """Return the bounds of a Relu or a Clip. Raises NotModelled unless they are constants."""
    if builder.operation.op == "Relu":
        return 0, math.inf
    low, high = (
        builder.get_constant(index).item()
        if builder.has_input(index)
        else builder.attributes.get(name, default)
        for index, name, default in ((1, "min", -math.inf), (2, "max", math.inf))
    )
    return low, high


def find_activation(bounds: tuple[float, float]) -> str | None:
    """Return the fused activation with these bounds."""
    return next((name for name, other in ACTIVATION_RANGES.items() if other == bounds), None)


@register_conversion("Relu", "Clip", *_FUNCTIONS)
def convert_activation(builder: CaseBuilder) -> CaseNode:
    attrs = {
        "activation": _FUNCTIONS.get(builder.operation.op)
        or find_activation(get_clip_range(builder))
    }
    if not attrs["activation"] or any(operand.scale for operand in builder.operation.inputs[1:]):
        raise NotModelled("the bounds are not those of a ReLU")
    builder.bind("x", 0, axes := select_axes(builder))
    return builder.build("activation", attrs, axes)


@register_conversion("LeakyRelu")
def convert_leaky_relu(builder: CaseBuilder) -> CaseNode:
    builder.bind("x", 0, axes := select_axes(builder))
    return builder.build("leaky_relu", {"alpha": builder.attributes.get("alpha", 0.01)}, axes)


@register_conversion("PRelu")
def convert_prelu(builder: CaseBuilder) -> CaseNode:
    axes = select_axes(builder, 2)
    for index, name in enumerate(("x", "alpha")):
        builder.bind(name, index, axes, is_broadcast=True)
    return builder.build("prelu", axes=axes)


@register_conversion("Softmax")
def convert_softmax(builder: CaseBuilder) -> CaseNode:
    """Before opset 13, it flattens every axis from `axis` on."""
    shape, is_legacy = builder.get_shape(0), builder.attributes.get("opset", builder.opset) < 13
    axis = builder.attributes.get(
        "axis", 1 if builder.opset < 13 and "opset" not in builder.attributes else -1
    )
    if not -len(shape) <= axis < len(shape):
        raise ValueError(f"axis is {axis}, but x has shape {shape}")
    axis %= len(shape)
    if is_legacy or axis == len(shape) - 1:
        builder.bind("x", 0, shape=(*shape[:axis], math.prod(shape[axis:])))
        return builder.build("softmax", shape=shape)
    builder.bind("x", 0, axes := (*range(axis), *range(axis + 1, len(shape)), axis))
    return builder.build("softmax", axes=axes)
