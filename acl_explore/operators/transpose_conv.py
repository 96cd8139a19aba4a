"""transpose_conv2d, which ACL calls deconvolution."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from acl_explore.core.case import Case
from acl_explore.core.operator_schema import Attribute, Operator, Region
from acl_explore.core.recipes.transposed_windows import TransposedWindows
from acl_explore.core.types.dtypes import F32, TypeLike
from acl_explore.core.types.shapes import Shape
from acl_explore.core.types.tensor import Tensor
from acl_explore.operators.common import (
    build_case,
    build_region,
    check_layout_ranks,
    create_shape_error,
)
from acl_explore.operators.weighted import (
    INPUTS,
    LAYER_ATTRIBUTES,
    LAYER_TRAITS,
    check_bias,
    check_bounds,
    check_scales,
    create_layer_example,
    get_kernel_size,
)
from acl_explore.operators.windows import (
    compute_dilated_kernel_size,
    create_window_attributes,
    is_same_padding,
    parse_sizes,
)


def transpose_conv2d(
    x: Tensor | ArrayLike,
    weights: Tensor | ArrayLike,
    bias: Tensor | ArrayLike | None = None,
    out: TypeLike | None = None,
    *,
    stride: ArrayLike = 1,
    padding: str | ArrayLike = "valid",
    output_padding: ArrayLike = 0,
    dilation: ArrayLike = 1,
    activation: str | None = None,
    bounds: tuple[int, int] | None = None,
) -> Case:
    """A transposed 2-D convolution: each input pixel adds its multiple of the kernel to the output.

    An output axis has (size − 1) × stride + dilated kernel size − padding + output_padding
    elements.

    Parameters
    ----------
    x : Tensor or array_like
        NHWC.
    weights : Tensor or array_like
        OHWI, not flipped.
    bias : Tensor or array_like, optional
        One value for each output channel; see `encode_bias`.
    out : TensorType or DType, optional
        A dtype without a scale is fitted to the result. Default: the first input's dtype.
    stride, dilation : int or (int, int)
    padding : str, int or sequence
        What is cropped from the output: "valid" (nothing), one value, or a value or (before, after)
        for each spatial axis. "same" sets it and `output_padding` for size × stride outputs.
    output_padding : int or (int, int)
        The rows and columns that are added at the end.
    activation : str, optional
        RELU, RELU6 or RELU_N1_TO_1.
    bounds : (int, int), optional
        The minimum and maximum output codes, applied after `activation`.

    Returns
    -------
    Case
    """
    inputs = dict(zip(INPUTS, (x, weights, bias), strict=True))
    attrs: dict[str, Any] = {"stride": stride, "dilation": dilation}
    attrs |= {"activation": activation, "bounds": bounds}
    cropping: dict[str, Any] = {"padding": padding, "output_padding": output_padding}
    if is_same_padding(padding):
        if np.any(output_padding):
            raise ValueError(f'padding="same" sets output_padding; got {output_padding=}')
        provisional = Case("transpose_conv2d", inputs, F32, attrs)
        cropping = {} if provisional.shape_error else compute_same_cropping(provisional)
    return build_case("transpose_conv2d", inputs, out, **attrs, **cropping)


def compute_full_size(case: Case) -> Shape:
    """Return the output height and width without `padding` and `output_padding`."""
    sizes, spans = case.inputs["x"].shape[1:3], compute_dilated_kernel_size(case)
    axes = zip(sizes, case.attrs["stride"], spans, strict=True)
    return tuple((size - 1) * stride + span for size, stride, span in axes)


def compute_cropping(full_size: Sequence[int], output_size: Sequence[int]) -> dict[str, Any]:
    """Return TensorFlow's `padding` and `output_padding`: any odd element is cropped at the end."""
    excesses = [full - size for full, size in zip(full_size, output_size, strict=True)]
    return {
        "padding": tuple((max(n, 0) // 2, (max(n, 0) + 1) // 2) for n in excesses),
        "output_padding": tuple(max(-n, 0) for n in excesses),
    }


def compute_same_cropping(case: Case) -> dict[str, Any]:
    """Return the `padding` and `output_padding` that give size × stride outputs."""
    output_size = np.multiply(case.inputs["x"].shape[1:3], case.attrs["stride"]).tolist()
    return compute_cropping(compute_full_size(case), output_size)


def list_padding_schemes(case: Case) -> list[str]:
    """Return those of "VALID" and "SAME" whose convolution this case is the transpose of."""
    output_size, full_size = np.array(case.inferred_shape[1:3]), compute_full_size(case)
    expected = compute_cropping(full_size, output_size.tolist())["padding"]
    if [pair[0] for pair in expected] != [pair[0] for pair in case.attrs["padding"]]:
        return []
    spans = {"VALID": compute_dilated_kernel_size(case), "SAME": (1, 1)}
    return [
        scheme
        for scheme, span in spans.items()
        if tuple((output_size - span) // case.attrs["stride"] + 1) == case.inputs["x"].shape[1:3]
    ]


def _infer_shape(case: Case) -> Shape:
    check_layout_ranks(case)
    x, weights = case.inputs["x"].shape, case.inputs["weights"].shape
    if weights[3] != x[3]:
        hint = ". If it is IOHW, use weights.transpose(1, 2, 3, 0)" * (weights[0] == x[3])
        requirement = f"have shape {(*weights[:3], x[3])}, as x has {x[3]} channels{hint}"
        raise create_shape_error("weights", weights, requirement)
    check_scales(case)
    check_bias(case, weights[0])
    check_bounds(case)
    padding, added = case.attrs["padding"], case.attrs["output_padding"]
    size = [compute_full_size(case)[axis] - sum(padding[axis]) + added[axis] for axis in (0, 1)]
    if min(size) < 1:
        raise create_shape_error("x", x, f"be large enough to crop {padding} from the output")
    return x[0], *size, weights[0]


def _build_windows(case: Case) -> TransposedWindows:
    x, attrs = case.inputs["x"].shape, case.attrs
    before = tuple(pair[0] for pair in attrs["padding"])
    kernel = get_kernel_size(case), attrs["stride"], attrs["dilation"]
    return TransposedWindows(x[0], x[1:3], x[3], *kernel, before, case.inferred_shape[1:3])


def _map_regions(case: Case, index: Shape) -> dict[str, Region]:
    w, spans = _build_windows(case), compute_dilated_kernel_size(case)
    spatial = (
        range((i + before - span) // stride + 1, (i + before) // stride + 1)
        for i, before, span, stride in zip(index[1:3], w.before, spans, w.stride, strict=True)
    )
    regions = {
        "x": (range(index[0], index[0] + 1), *spatial, range(w.channels)),
        "weights": build_region((index[3], 0, 0, 0), case.inputs["weights"].shape, (1, 2, 3)),
        "bias": build_region(index[3:]),
    }
    return {name: regions[name] for name in case.inputs}


_TRAITS: dict[str, Any] = {
    **LAYER_TRAITS,
    "build_windows": _build_windows,
    "map_regions": _map_regions,
}

Operator(
    "transpose_conv2d",
    INPUTS,
    {
        **create_window_attributes(2),
        "output_padding": Attribute((0, 0), partial(parse_sizes, 2, low=0)),
        **LAYER_ATTRIBUTES,
    },
    _infer_shape,
    example=create_layer_example(
        "transpose_conv2d", ("cat", (1, 24, 24, 3)), (8, 4, 4, 3), stride=2, padding=1
    ),
    get_layouts=lambda case: {"x": "NHWC", "weights": "OHWI"},
    **_TRAITS,
)
