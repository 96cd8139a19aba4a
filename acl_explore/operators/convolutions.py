"""conv2d, depthwise_conv2d and conv3d."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from acl_explore.core.case import Case
from acl_explore.core.errors import ShapeError
from acl_explore.core.operator_schema import Attribute, Operator, create_choice_attribute
from acl_explore.core.types.dtypes import F32, TypeLike
from acl_explore.core.types.shapes import Shape, check_size
from acl_explore.core.types.tensor import Tensor
from acl_explore.operators.common import build_case, check_layout_ranks, create_shape_error
from acl_explore.operators.weighted import (
    GROUPS,
    INPUTS,
    LAYER_ATTRIBUTES,
    LAYER_TRAITS,
    check_bias,
    check_bounds,
    check_scales,
    create_layer_example,
    get_group_count,
    get_output_channel_count,
)
from acl_explore.operators.windows import (
    compute_dilated_kernel_size,
    create_window_attributes,
    is_same_padding,
    same_padding,
)

LAYOUTS = {  # of x, and of the weights
    "conv2d": ("NHWC", "OHWI"),
    "depthwise_conv2d": ("NHWC", "1HWO"),
    "conv3d": ("NDHWC", "DHWIO"),
}
LAYOUT_ATTRS = {"x": "layout", "weights": "weights_layout", "the output": "output_layout"}


def conv2d(
    x: Tensor | ArrayLike,
    weights: Tensor | ArrayLike,
    bias: Tensor | ArrayLike | None = None,
    out: TypeLike | None = None,
    *,
    stride: ArrayLike = 1,
    padding: str | ArrayLike = "valid",
    dilation: ArrayLike = 1,
    activation: str | None = None,
    bounds: tuple[int, int] | None = None,
    groups: int | None = None,
) -> Case:
    """A 2-D convolution.

    Parameters
    ----------
    x : Tensor or array_like
        NHWC.
    weights : Tensor or array_like
        OHWI. If I divides x's channels, the convolution has channels ÷ I groups.
    bias : Tensor or array_like, optional
        One value for each output channel; see `encode_bias`.
    out : TensorType or DType, optional
        A dtype without a scale is fitted to the result. Default: the first input's dtype.
    stride, dilation : int or sequence of int
        One value, or one for each spatial axis.
    padding : str, int or sequence
        "same", "valid", one value, or a value or (before, after) for each spatial axis.
    activation : str, optional
        RELU, RELU6 or RELU_N1_TO_1.
    bounds : (int, int), optional
        The minimum and maximum output codes, applied after `activation`.
    groups : int, optional
        The expected group count. It is required only if `weights` could also be OIHW.

    Returns
    -------
    Case
    """
    attrs = {"stride": stride, "dilation": dilation, "activation": activation, "bounds": bounds}
    case = _build_convolution("conv2d", (x, weights, bias), out, padding, attrs)
    if not case.shape_error:
        _check_group_count(case, groups)
    return case


def _check_group_count(case: Case, expected: int | None) -> None:
    x, weights, actual = case.inputs["x"].shape, case.inputs["weights"].shape, get_group_count(case)
    could_be_oihw = actual > 1 and weights[1] == x[-1]
    if expected not in (None, actual) or (expected is None and could_be_oihw):
        raise ValueError(
            f"as OHWI, weights of shape {weights} on {x[-1]} channels mean groups={actual}; "
            f"got groups={expected}{_suggest_transposition(case)}"
        )


def depthwise_conv2d(
    x: Tensor | ArrayLike,
    weights: Tensor | ArrayLike,
    bias: Tensor | ArrayLike | None = None,
    out: TypeLike | None = None,
    *,
    stride: ArrayLike = 1,
    padding: str | ArrayLike = "valid",
    dilation: ArrayLike = 1,
    activation: str | None = None,
    bounds: tuple[int, int] | None = None,
) -> Case:
    """A 2-D convolution of each channel by its own filters.

    Parameters
    ----------
    x : Tensor or array_like
        NHWC.
    weights : Tensor or array_like
        (1, H, W, C × M): output channel c × M + m filters input channel c.
    bias : Tensor or array_like, optional
        One value for each output channel; see `encode_bias`.
    out : TensorType or DType, optional
        A dtype without a scale is fitted to the result. Default: the first input's dtype.
    stride, dilation : int or sequence of int
        One value, or one for each spatial axis.
    padding : str, int or sequence
        "same", "valid", one value, or a value or (before, after) for each spatial axis.
    activation : str, optional
        RELU, RELU6 or RELU_N1_TO_1.
    bounds : (int, int), optional
        The minimum and maximum output codes, applied after `activation`.

    Returns
    -------
    Case
    """
    attrs = {"stride": stride, "dilation": dilation, "activation": activation, "bounds": bounds}
    return _build_convolution("depthwise_conv2d", (x, weights, bias), out, padding, attrs)


def conv3d(
    x: Tensor | ArrayLike | None,
    weights: Tensor | ArrayLike | None,
    bias: Tensor | ArrayLike | None = None,
    out: TypeLike | None = None,
    *,
    stride: ArrayLike = 1,
    padding: str | ArrayLike = "valid",
    dilation: ArrayLike = 1,
    activation: str | None = None,
    bounds: tuple[int, int] | None = None,
    **layouts: str,
) -> Case:
    """A 3-D convolution.

    Parameters
    ----------
    x : Tensor or array_like
        NDHWC.
    weights : Tensor or array_like
        DHWIO.
    bias : Tensor or array_like, optional
        One value for each output channel; see `encode_bias`.
    out : TensorType or DType, optional
        A dtype without a scale is fitted to the result. Default: the first input's dtype.
    stride, dilation : int or sequence of int
        One value, or one for each spatial axis.
    padding : str, int or sequence
        "same", "valid", one value, or a value or (before, after) for each spatial axis.
    activation : str, optional
        RELU, RELU6 or RELU_N1_TO_1.
    bounds : (int, int), optional
        The minimum and maximum output codes, applied after `activation`.
    **layouts : str
        `layout`, `weights_layout` and `output_layout`: the labels that ACL's validation checks.

    Returns
    -------
    Case
    """
    attrs = {"stride": stride, "dilation": dilation, "activation": activation, "bounds": bounds}
    return _build_convolution("conv3d", (x, weights, bias), out, padding, attrs | layouts)


def _build_convolution(
    op: str, tensors: Any, out: TypeLike | None, padding: Any, attrs: Any
) -> Case:
    inputs = dict(zip(INPUTS, tensors, strict=True))
    if is_same_padding(padding):
        provisional = Case(op, inputs, F32, attrs)
        inputs, padding = dict(provisional.inputs), same_padding(provisional)
    return build_case(op, inputs, out, padding=padding, **attrs)


def get_layout(case: Case, name: str) -> str:
    """Return a tensor's layout label. An omitted label defaults to x's."""
    return case.attrs.get(LAYOUT_ATTRS[name]) or case.attrs.get("layout") or LAYOUTS[case.op][0]


def check_weights(case: Case) -> None:
    """Raise ShapeError unless x and the weights have valid ranks and input channel counts."""
    check_layout_ranks(case)
    shape, channels = case.inputs["weights"].shape, case.inputs["x"].shape[-1]
    if case.op == "depthwise_conv2d":
        if shape[0] != 1 or shape[-1] % channels:
            requirement = f"have shape (1, height, width, a multiple of {channels})"
            raise create_shape_error(
                "weights",
                shape,
                f"{requirement}, as x has {channels} channels{_suggest_transposition(case)}",
            )
    elif not _has_valid_input_channels(case, shape):
        axis = LAYOUTS[case.op][1].index("I")
        requirement = f"have shape {(*shape[:axis], channels, *shape[axis + 1 :])}"
        hint = _suggest_transposition(case)
        raise create_shape_error(
            "weights", shape, f"{requirement}, as x has {channels} channels{hint}"
        )
    check_scales(case)


def _has_valid_input_channels(case: Case, weights_shape: Shape) -> bool:
    """Return whether the filters read all of x's channels or, for conv2d, an equal group each."""
    filter_channels = weights_shape[LAYOUTS[case.op][1].index("I")]
    group_count, remainder = divmod(case.inputs["x"].shape[-1], filter_channels)
    if remainder or group_count == 1:
        return not remainder
    return case.op == "conv2d" and not weights_shape[0] % group_count


def _suggest_transposition(case: Case) -> str:
    """Return a hint if the shapes match PyTorch's or Keras's layout, and "" otherwise."""
    x, weights = case.inputs["x"].shape, case.inputs["weights"].shape
    layout, spatial = LAYOUTS[case.op][1], LAYOUTS[case.op][0][1:-1]
    letter, expected = ("1", 1) if "1" in layout else ("I", x[-1])
    for source in f"O{letter}{spatial}", f"{spatial}{letter}O":
        if source != layout and weights[source.index(letter)] == expected:
            axes = tuple(map(source.index, layout))
            return f". If it is {source}, use weights.transpose{axes} for {layout}"
    if "I" in layout and x[1] in (weights[1], weights[layout.index("I")]):
        return f". If x is NC{spatial}, use np.moveaxis(x, 1, -1)"
    return ""


def _infer_shape(case: Case) -> Shape:
    for name in LAYOUT_ATTRS:
        if (layout := get_layout(case, name)) != LAYOUTS[case.op][0]:
            raise ShapeError(f"{name} is {layout}; it should be {LAYOUTS[case.op][0]}")
    check_weights(case)
    check_bias(case, get_output_channel_count(case))
    check_bounds(case)
    return compute_output_shape(case)


def compute_output_shape(case: Case) -> Shape:
    """Return the output shape of a case that passes `check_weights`."""
    x, spans = case.inputs["x"].shape, compute_dilated_kernel_size(case)
    padded = tuple(n + sum(pair) for n, pair in zip(x[1:-1], case.attrs["padding"], strict=True))
    if any(np.less(padded, spans)):
        padded_size, minimum = ("×".join(map(str, sizes)) for sizes in (padded, spans))
        requirement = f"be at least {minimum}, the dilated kernel size"
        hint = _suggest_transposition(case) if get_group_count(case) > 1 else ""
        raise create_shape_error(
            "x", x, f"{requirement}, but with its padding it is {padded_size}{hint}"
        )
    check_size("x with its padding", (x[0], math.prod(padded), x[-1]), 1)
    axes = zip(padded, spans, case.attrs["stride"], strict=True)
    return (
        x[0],
        *((n - span) // stride + 1 for n, span, stride in axes),
        get_output_channel_count(case),
    )


def _create_convolution(op: str, x: Shape, weights: Shape, **attrs: Attribute) -> Operator:
    """Register a convolution, with an example of the shapes `x` and `weights`."""
    return Operator(
        op,
        INPUTS,
        {**create_window_attributes(len(x) - 2), **LAYER_ATTRIBUTES, **attrs},
        _infer_shape,
        example=create_layer_example(op, ("cat", x), weights, padding=1),
        get_layouts=lambda case: dict(zip(("x", "weights"), LAYOUTS[op], strict=True)),
        get_features=lambda case: [GROUPS] * (get_group_count(case) > 1),
        **LAYER_TRAITS,
    )


_LAYOUT_LABEL = create_choice_attribute([None, "NDHWC", "NCDHW", "NHWC", "NCHW"])._replace(
    is_varied=False
)

_create_convolution("conv2d", (1, 48, 48, 3), (8, 3, 3, 3))
_create_convolution("depthwise_conv2d", (1, 48, 48, 3), (1, 3, 3, 6))
_create_convolution(
    "conv3d",
    (1, 4, 24, 24, 3),
    (3, 3, 3, 3, 8),
    **dict.fromkeys(LAYOUT_ATTRS.values(), _LAYOUT_LABEL),
)
