"""What fully_connected and the convolutions share: their geometry, bias and reference."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from acl_explore.core.case import Case
from acl_explore.core.errors import ShapeError
from acl_explore.core.operator_schema import Attribute, Category, Example, Region
from acl_explore.core.recipes.float_sum import compute_grouped_window_sums
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.steps import Clamp, Narrow
from acl_explore.core.samples import sample
from acl_explore.core.types.calibration import encode
from acl_explore.core.types.dtypes import F32, QASYMM8, S32, DTypeName
from acl_explore.core.types.shapes import Shape
from acl_explore.core.types.tensor import Tensor, as_numbers
from acl_explore.operators.common import (
    ACTIVATION_RANGES,
    BOUNDS,
    FUSED_ACTIVATION,
    build_case,
    build_region,
    build_saturating_example,
    create_shape_error,
)
from acl_kernels.windows import Windows

LAYERS = ("fully_connected", "conv2d", "depthwise_conv2d", "conv3d")
INPUTS = ("x", "weights", "bias")
GROUPS = "groups"  # the feature of a convolution whose filters each read a group of channels


def encode_bias(real: ArrayLike, x: Tensor, weights: Tensor, dtype: DTypeName = S32) -> Tensor:
    """Quantise a layer's bias, in units of x's scale × the weights' scale.

    Parameters
    ----------
    real : array_like
        One value for each output channel.
    x, weights : Tensor
    dtype : DType
        S32, or S64 for int16 activations.

    Returns
    -------
    Tensor
    """
    values, scale = as_numbers(real), get_accumulator_scale(x, weights)
    if scale.size > 1 and values.shape != scale.shape:
        raise ValueError(f"the bias has shape {values.shape}; it should have shape {scale.shape}")
    return encode(values / scale, dtype)


def get_accumulator_scale(x: Tensor, weights: Tensor) -> np.ndarray:
    """Return the real value of the accumulator's LSB in float64: one, or one for each output."""
    return _multiply_scales(x.scale, weights.scale)


def _multiply_scales(*scales: Any) -> np.ndarray:
    first, second = (1.0 if scale is None else scale for scale in scales)
    return np.multiply(first, second)


def get_bias_unit(bias: Tensor, x_scale: Any, weight_scale: Any) -> Any:
    """Return the factor from `bias.real` to real units: the scales' product, for plain integers."""
    is_plain = not bias.dtype.is_float and bias.scale is None
    return _multiply_scales(x_scale, weight_scale) if is_plain else 1.0


def get_bias_scale(case: Case) -> Any:
    """Return `get_bias_unit` for a weighted layer."""
    return get_bias_unit(case.inputs["bias"], case.inputs["x"].scale, case.inputs["weights"].scale)


def get_weight_channel_axis(case: Case) -> int:
    return case.operator.get_weight_channel_axis(case)


def get_output_channel_count(case: Case) -> int:
    return case.inputs["weights"].shape[get_weight_channel_axis(case)]


def _get_weight_lengths(case: Case, letters: str) -> Shape:
    """Return the lengths of the weights' axes whose layout letters are in `letters`."""
    axes = zip(
        case.operator.get_layouts(case)["weights"], case.inputs["weights"].shape, strict=False
    )
    return tuple(length for letter, length in axes if letter in letters)


def get_kernel_size(case: Case) -> Shape:
    return _get_weight_lengths(case, "DHW")


def is_depthwise(case: Case) -> bool:
    """Return whether the weights have no input channel axis."""
    return "I" not in case.operator.get_layouts(case).get("weights", "I")


def get_group_count(case: Case) -> int:
    """Return the number of channel groups. It is 1 for a depthwise layer and a matrix product."""
    if is_depthwise(case) or not get_kernel_size(case):
        return 1
    return case.inputs["x"].shape[-1] // _get_weight_lengths(case, "I")[0]


def get_filters(case: Case, weights: np.ndarray) -> np.ndarray:
    """Return a view of `weights` as (*kernel, inputs, outputs); if depthwise, without inputs."""
    if is_depthwise(case):
        return weights[0]
    return np.moveaxis(weights, get_weight_channel_axis(case), -1)


def build_row_windows(input_shape: Shape, output_shape: Shape) -> Windows:
    """Return a matrix product's windows, which have no spatial axes."""
    row_count = math.prod(output_shape[:-1])
    return Windows(row_count, (), math.prod(input_shape) // row_count, (), (), (), (), ())


def build_windows(case: Case) -> Windows:
    """Return which inputs each output position of a layer reads."""
    assert case.operator.build_windows
    return case.operator.build_windows(case)


def _build_sliding_windows(case: Case) -> Windows:
    x, shape, kernel = case.inputs["x"].shape, case.inferred_shape, get_kernel_size(case)
    if not kernel:
        return build_row_windows(x, shape)
    stride, dilation = case.attrs["stride"], case.attrs["dilation"]
    before = tuple(pair[0] for pair in case.attrs["padding"])
    return Windows(x[0], x[1:-1], x[-1], kernel, stride, dilation, before, shape[1:-1])


def build_window_region(windows: Windows, index: Shape, channels: range) -> Region:
    """Return the window of the output element at `index`, over `channels`."""
    w = windows
    starts = (i * s - b for i, s, b in zip(index[1:-1], w.stride, w.before, strict=True))
    axes = zip(starts, w.kernel, w.dilation, strict=True)
    spatial = (range(start, start + (size - 1) * step + 1, step) for start, size, step in axes)
    return range(index[0], index[0] + 1), *spatial, channels


def _map_layer_regions(case: Case, index: Shape) -> dict[str, Region]:
    x, weights, windows = case.inputs["x"].shape, case.inputs["weights"].shape, build_windows(case)
    if windows.kernel:
        group_count = x[-1] if is_depthwise(case) else get_group_count(case)
        size, group = x[-1] // group_count, index[-1] * group_count // case.shape[-1]
        region = build_window_region(windows, index, range(group * size, (group + 1) * size))
    else:
        batch = index[:-1] if x[: len(index) - 1] == case.shape[:-1] else ()
        region = *build_region(batch), *map(range, x[len(batch) :])
    channel, axis = range(index[-1], index[-1] + 1), get_weight_channel_axis(case)
    regions = {"x": region, "bias": (channel,)}
    regions["weights"] = tuple(channel if a == axis else range(n) for a, n in enumerate(weights))
    return {name: regions[name] for name in case.inputs}


def check_bias(case: Case, channel_count: int) -> None:
    if (bias := case.inputs.get("bias")) is not None and bias.shape != (channel_count,):
        requirement = f"have shape ({channel_count},), one for each output channel"
        raise create_shape_error("bias", bias.shape, requirement)


def check_scales(case: Case) -> None:
    """Raise ShapeError for per-axis scales anywhere but on the weights' output channels."""
    weights, axis = case.inputs["weights"], get_weight_channel_axis(case)
    if weights.type.block_size:
        if "bias" in case.inputs and not case.inputs["bias"].dtype.is_float:
            raise ShapeError("weights has per-block scales, so bias should be a float tensor")
    elif weights.type.axis is not None and weights.type.axis % weights.data.ndim != axis:
        raise ShapeError(
            f"weights has {len(weights.scale)} scales, along axis {weights.type.axis}; it should "
            f"have {weights.shape[axis]}, along axis {axis}, one for each output channel"
        )
    for name, tensor in case.inputs.items():
        if name != "weights" and tensor.type.axis is not None:
            raise ShapeError(f"{name} has a scale for each channel; only the weights should")


def check_bounds(case: Case) -> None:
    """Raise ShapeError unless `bounds` is None or an ordered pair of the output's codes."""
    dtype, bounds = case.output.dtype, case.attrs["bounds"]
    if bounds and not dtype.low <= bounds[0] <= bounds[1] <= dtype.high:
        raise ShapeError(f"bounds is {bounds}; it should be two codes of {dtype}, minimum first")


def compute_layer_reference(case: Case, real: Mapping[str, np.ndarray]) -> Any:
    filters = get_filters(case, real["weights"])
    sums = compute_grouped_window_sums(real["x"], filters, build_windows(case))
    if "bias" in case.inputs:
        sums += real["bias"] * get_bias_scale(case)
    sums.clip(*ACTIVATION_RANGES[case.attrs["activation"]], out=sums)
    if bounds := case.attrs["bounds"]:
        sums.clip(*case.output.to_real(bounds), out=sums)
    return sums.reshape(case.inferred_shape)


def _append_bounds(case: Case, recipe: Recipe) -> Recipe:
    """Clamp the output codes to `bounds`, as a kernel's activation minimum and maximum do."""
    name, storage = "clamp to the bounds", case.output.dtype.compute_type
    if not case.attrs["bounds"] or any(step.name == name for step in recipe.steps):
        return recipe
    clamp = Clamp(*map(storage, case.attrs["bounds"]), name=name)
    return recipe.rewrite(lambda steps: (*steps, clamp, Narrow(storage, name="store")))


def create_layer_example(op: str, x: tuple[str, Shape], weights: Shape, **attrs: Any) -> Example:
    """Return an example with a bias. `x` is a sample name and a shape."""

    def build_example_case(x: Tensor, weights: Tensor) -> Case:
        channel_count = build_case(op, {"x": x, "weights": weights}, F32, **attrs).shape[-1]
        bias = encode_bias(sample("normal", channel_count, seed=2).data, x, weights)
        return build_saturating_example(op, x=x, weights=weights, bias=bias, **attrs)

    return Example(
        {"x": (*x, QASYMM8), "weights": ("normal", weights, QASYMM8)}, build_example_case
    )


LAYER_ATTRIBUTES: dict[str, Attribute] = {
    "activation": FUSED_ACTIVATION,
    "bounds": BOUNDS._replace(is_optional=True),
}
LAYER_TRAITS: dict[str, Any] = {
    "reference": compute_layer_reference,
    "optional": ("bias",),
    "category": Category.LAYER,
    "weight_input": "weights",
    "constant_inputs": ("weights", "bias"),
    "fixed_dtype_tensors": ("bias",),
    "build_windows": _build_sliding_windows,
    "map_regions": _map_layer_regions,
    "finish_recipe": _append_bounds,
}
