"""The shape checks of ACL's validate() functions, which miss some malformed cases.

ACL lists dimensions innermost first, and treats every shape as padded with ones to six of them.
"""

import math
from collections.abc import Callable, Iterator

from acl_explore.core.case import Case
from acl_explore.core.types.dtypes import QSYMM8
from acl_explore.core.types.shapes import Shape
from acl_explore.core.validation import Check, check_shapes
from acl_explore.runtimes.acl.convolution_methods import Method, select_convolution_method
from acl_explore.runtimes.acl.dimensions import get_acl_dimensions, get_acl_rank
from acl_explore.runtimes.acl.platforms import Platform


def check_acl_shapes(case: Case, platform: Platform) -> Check:
    """Return the shape rule, which also passes for a malformed case that ACL accepts."""
    check = check_shapes(case)
    if check.passed or not all(_SHAPE_CONDITIONS[case.op](case, platform)):
        return check
    return check._replace(passed=True, found=f"{check.found}, which ACL does not check")


def get_flattened_shape(x_shape: Shape, output_shape: Shape) -> Shape:
    """Return the (row count, depth) that CpuFullyConnected infers from the two shapes."""
    x, output = get_acl_dimensions(x_shape), get_acl_dimensions(output_shape)
    is_flattened = x[3:] == output[1:4] if output[1] > 1 else math.prod(x[1:]) > 1
    return (x[3], math.prod(x[:3])) if is_flattened else (x[1], x[0])


def _get_input_dimensions(case: Case) -> list[Shape]:
    return [get_acl_dimensions(tensor.shape) for tensor in list(case.inputs.values())[:2]]


def _get_output_dimensions(case: Case, expected: Shape) -> Shape:
    """Return the declared dimensions; ACL initialises an undeclared output to `expected`."""
    return get_acl_dimensions(case.shape or expected[::-1])


def _has_output_dimensions(case: Case, expected: Shape) -> bool:
    return _get_output_dimensions(case, expected) == get_acl_dimensions(expected[::-1])


def _has_bias_length(case: Case, length: int | None) -> bool:
    """Return whether the bias is absent, or a vector of `length` (None: of any length)."""
    if (bias := case.inputs.get("bias")) is None:
        return True
    return get_acl_rank(bias.shape) == 1 and length in (None, bias.data.size)


def _compute_extents(case: Case, sizes: Shape, kernel: Shape, is_dilated: bool = True) -> Shape:
    """Return the output's spatial dimensions, innermost first; below 1 if the kernel is larger."""
    strides, paddings = case.attrs["stride"][::-1], case.attrs["padding"][::-1]
    dilations = case.attrs["dilation"][::-1] if is_dilated else (1,) * len(sizes)
    return tuple(
        (size + sum(padding) - (taps - 1) * dilation - 1) // stride + 1
        for size, taps, stride, padding, dilation in zip(
            sizes, kernel, strides, paddings, dilations, strict=True
        )
    )


def _iterate_fully_connected_conditions(case: Case, platform: Platform) -> Iterator[bool]:
    x, weights = _get_input_dimensions(case)
    channel_count, depth = weights[:2] if case.attrs["transposed"] else weights[1::-1]
    output = _get_output_dimensions(case, (channel_count, x[1] if x[0] == depth else x[3]))
    yield math.prod(weights[2:]) == 1 and _has_bias_length(case, None)
    yield get_flattened_shape(x[::-1], output[::-1]) == (output[1], depth)
    yield output[0] == channel_count


def _iterate_gemmlowp_conditions(case: Case, platform: Platform) -> Iterator[bool]:
    a, b = _get_input_dimensions(case)
    output = _get_output_dimensions(case, (b[0], *a[1:]))
    yield a[0] == b[1]
    if case.dtypes[1] is QSYMM8:  # only the assembly path checks the row and column counts
        output = get_acl_dimensions(case.shape)
        yield not case.inputs["a"].offset or output[0] == b[0]
        if output[1] == 1:  # a vector product, checked on the interleaved shapes if a has rows
            yield a[1] == 1 or 4 * a[0] == -(-b[0] // 16)
        else:  # it takes the fourth dimension for the batch
            yield a[3] == output[3] and b[3] in (1, a[3]) and (a[1] > 1 or b[0] % 16 == 0)
        return
    yield output[:2] == (b[0], a[1])
    if case.inputs["b"].offset and math.prod(output[1:]) > 1:  # the row sums have a's batches
        yield math.prod(a[2:]) == math.prod(output[2:])
        yield not case.inputs["a"].offset or math.prod(b[2:]) in (1, math.prod(a[2:]))


def _iterate_output_stage_conditions(case: Case, platform: Platform) -> Iterator[bool]:
    x = get_acl_dimensions(case.inputs["x"].shape)
    yield _has_bias_length(case, x[0]) and _has_output_dimensions(case, x)


def _iterate_conv2d_conditions(case: Case, platform: Platform) -> Iterator[bool]:
    x, weights = _get_input_dimensions(case)
    method = select_convolution_method(case, platform)
    if method is not Method.GEMM:  # these two methods ignore the output's shape
        yield _has_bias_length(case, None if method is Method.WINOGRAD else weights[3])
        return
    extents = tuple(max(extent, 1) for extent in _compute_extents(case, x[1:3], weights[1:3]))
    output = _get_output_dimensions(case, (weights[3], *extents, x[3]))
    yield x[0] == weights[0] and math.prod(weights[4:]) == 1
    yield min(_compute_extents(case, x[1:3], weights[1:3], is_dilated=False)) > 0
    yield _has_bias_length(case, output[0]) and output[0] == weights[3]
    yield math.prod(output[1:3]) == math.prod(extents)


def _iterate_depthwise_conditions(case: Case, platform: Platform) -> Iterator[bool]:
    x, weights = _get_input_dimensions(case)
    extents = _compute_extents(case, x[1:3], weights[1:3])
    channel_count = x[0] * max(weights[0] // x[0], 1)
    weight_type = case.inputs["weights"].type
    yield weight_type.axis is None or len(weight_type.scale) == weights[0]
    yield min(extents) > 0 and _has_bias_length(case, weights[0])
    yield _has_output_dimensions(case, (channel_count, *extents, *x[3:]))
    yield channel_count == weights[0] or not needs_native_depthwise(case)


def needs_native_depthwise(case: Case) -> bool:
    """Return whether the padding is as wide as the dilated kernel, which assembly rejects."""
    kernel = get_acl_dimensions(case.inputs["weights"].shape)[2:0:-1]
    axes = zip(case.attrs["padding"], kernel, case.attrs["dilation"], strict=True)
    return any(max(padding) > (taps - 1) * dilation for padding, taps, dilation in axes)


def _iterate_conv3d_conditions(case: Case, platform: Platform) -> Iterator[bool]:
    x, weights = _get_input_dimensions(case)
    extents = _compute_extents(case, x[1:4], weights[2:5])
    yield x[0] == weights[1] and weights[5] == 1 and _has_bias_length(case, weights[0])
    yield min(extents) > 0 and _has_output_dimensions(case, (weights[0], *extents, *x[4:]))


def _iterate_pool2d_conditions(case: Case, platform: Platform) -> Iterator[bool]:
    x = get_acl_dimensions(case.inputs["x"].shape)
    extents = _compute_extents(case, x[1:3], case.attrs["size"][::-1], is_dilated=False)
    yield min(extents) > 0 and _has_output_dimensions(case, (x[0], *extents, *x[3:]))


def _iterate_unpool_conditions(case: Case, platform: Platform) -> Iterator[bool]:
    x, indices = _get_input_dimensions(case)
    yield x == indices


def _iterate_mean_conditions(case: Case, platform: Platform) -> Iterator[bool]:
    """A repeated axis is accepted, with the output that the distinct axes give, if kept."""
    shape = case.inputs["x"].shape
    rank = get_acl_rank(shape)
    axes = [-1 - axis if axis < 0 else len(shape) - 1 - axis for axis in case.attrs["axes"]]
    yield bool(case.shape_error) and all(0 <= axis < min(rank, 4) for axis in axes)
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(shape[::-1]))
    yield not case.shape or (case.attrs["keep_dims"] and _has_output_dimensions(case, kept))


def _iterate_reshape_conditions(case: Case, platform: Platform) -> Iterator[bool]:
    yield bool(case.shape) and math.prod(case.shape) == case.inputs["x"].data.size


_SHAPE_CONDITIONS: dict[str, Callable[[Case, Platform], Iterator[bool]]] = {
    "fully_connected": _iterate_fully_connected_conditions,
    "gemmlowp": _iterate_gemmlowp_conditions,
    "output_stage": _iterate_output_stage_conditions,
    "conv2d": _iterate_conv2d_conditions,
    "depthwise_conv2d": _iterate_depthwise_conditions,
    "conv3d": _iterate_conv3d_conditions,
    "pool2d": _iterate_pool2d_conditions,
    "max_unpool": _iterate_unpool_conditions,
    "mean": _iterate_mean_conditions,
    "reshape": _iterate_reshape_conditions,
}
