"""The ways in which a kernel commonly computes a wrong address in a tensor."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.text_formatting import format_count
from acl_explore.core.types.shapes import Shape
from acl_explore.diagnosis.configuration import OUTPUT
from acl_explore.diagnosis.hypothesis import format_possessive
from acl_explore.diagnosis.location import get_axis_noun, get_tensor_shape

type IndexMap = Callable[[np.ndarray, int], np.ndarray]  # from indices and the axis's length

_BLOCK_SIZES = 2, 4, 8, 16, 32
_SHIFTS = 1, -1, 2, -2, 3, 4, -4, 8, 16


class AddressMap(NamedTuple):
    """`function(addresses, shape)` returns the flat addresses that are used in their place."""

    text: str
    cost: float
    function: Callable[[np.ndarray, Shape], np.ndarray]


def generate_address_maps(case: Case, name: str) -> Iterator[AddressMap]:
    """Yield maps for the tensor `name`. Some addresses that they return lie outside it."""
    shape, owner = get_tensor_shape(case, name), format_possessive(name)
    axes = [axis for axis, length in enumerate(shape) if length > 1]
    for axis in axes:
        noun = get_axis_noun(case, name, axis)
        for phrase, cost, index_map in generate_index_maps(shape[axis]):
            yield AddressMap(f"{owner} {noun} index {phrase}", cost, map_axis(axis, index_map))
    if len(axes) > 1:
        for phrase, cost, index_map in generate_index_maps(math.prod(shape)):
            if name == OUTPUT or not phrase.startswith("was 1 "):  # else a pointer shift, below
                yield AddressMap(
                    f"{owner} flat index {phrase}", cost + 1, map_axis(None, index_map)
                )
    if name == OUTPUT:  # the cause `capture` solves for the output's start and strides
        return
    strides = [math.prod(shape[axis + 1 :]) for axis in axes[:-1]]
    for shift in dict.fromkeys((*_SHIFTS, *strides, *(-stride for stride in strides))):
        text = f"started {format_count(abs(shift), 'element')} {'late' if shift > 0 else 'early'}"
        yield AddressMap(f"{owner} pointer {text}", 12 + (abs(shift) > 1), partial(_shift, shift))
    for axis, stride in zip(axes, strides, strict=False):
        for other in _generate_strides(shape, axis, stride, case.shape):
            text = f"{owner} {get_axis_noun(case, name, axis)} stride was {other}, not {stride}"
            yield AddressMap(text, 15, partial(_restride, shape, axis, other, False))
            if axis != axes[0]:
                yield AddressMap(text, 15, partial(_restride, shape, axis, other, True))


def map_axis(axis: int | None, index_map: IndexMap) -> Callable[[np.ndarray, Shape], np.ndarray]:
    """Apply `index_map` along `axis`; None means the flattened tensor."""

    def map_addresses(addresses: np.ndarray, shape: Shape) -> np.ndarray:
        if axis is None:
            return index_map(addresses, math.prod(shape))
        length, stride = shape[axis], math.prod(shape[axis + 1 :])
        indices = np.arange(length)
        deltas = (index_map(indices, length) - indices) * stride
        return np.asarray(addresses + deltas[addresses // stride % length])

    return map_addresses


def describe_lane_order(order: Sequence[int] | np.ndarray) -> str:
    return f"had the order {list(map(int, order))} in each block of {len(order)}"


def permute_lanes(
    order: Sequence[int] | np.ndarray, indices: np.ndarray, length: int
) -> np.ndarray:
    """A last, incomplete block keeps its order, as it would in a scalar tail."""
    lanes = indices % len(order)
    is_tail = indices >= length - length % len(order)
    return np.where(is_tail, indices, indices - lanes + np.take(order, lanes))


def generate_index_maps(length: int) -> Iterator[tuple[str, float, IndexMap]]:
    yield "did not advance: it stayed at 0", 11, lambda i, n: 0 * i
    yield "stayed at its last value", 14, lambda i, n: 0 * i + n - 1
    yield "ran in reverse", 13, lambda i, n: n - 1 - i
    if length == 2:
        return
    for shift, side in ((1, "ahead"), (-1, "behind")):
        yield f"was 1 {side}, modulo its length", 13, partial(_rotate, shift)
        yield f"was 1 {side}, clamped to its range", 14, partial(_shift_clamped, shift)
    yield "advanced twice as fast", 15, lambda i, n: 2 * i
    yield "stopped one short, and repeated its last value", 14, lambda i, n: np.minimum(i, n - 2)
    for size in (size for size in _BLOCK_SIZES if size < length):
        yield f"restarted every {size}, as index mod {size}", 13, partial(_wrap, size)
        yield f"did not advance within each block of {size}", 13, partial(_floor_to_block, size)
        yield f"advanced once every {size}, as index / {size}", 14, partial(_divide, size)
    for size in (size for size in _BLOCK_SIZES if size <= length):
        lanes = np.arange(size)
        orders = lanes[::-1], np.roll(lanes, size // 2), *_list_transposes(size, (2, 4))
        for order in dict.fromkeys(tuple(order) for order in orders):
            yield describe_lane_order(order), 14, partial(permute_lanes, order)
    for count in (count for count in (2, 3, 4) if length % count == 0 and length > 2 * count):
        yield f"was interleaved from {count} parts", 15, partial(_interleave, count)
        yield f"was deinterleaved into {count} parts", 15, partial(_deinterleave, count)


def _list_transposes(size: int, row_counts: Sequence[int]) -> list[np.ndarray]:
    """Return the orders of the zip and unzip instructions."""
    shapes = [s for n in row_counts if n < size for s in ((n, size // n), (size // n, n))]
    return [np.arange(size).reshape(shape).T.ravel() for shape in shapes]


def _rotate(shift: int, indices: np.ndarray, length: int) -> np.ndarray:
    return (indices + shift) % length


def _shift_clamped(shift: int, indices: np.ndarray, length: int) -> np.ndarray:
    return np.clip(indices + shift, 0, length - 1)


def _wrap(size: int, indices: np.ndarray, length: int) -> np.ndarray:
    return indices % size


def _floor_to_block(size: int, indices: np.ndarray, length: int) -> np.ndarray:
    return indices - indices % size


def _divide(size: int, indices: np.ndarray, length: int) -> np.ndarray:
    return indices // size


def _interleave(count: int, indices: np.ndarray, length: int) -> np.ndarray:
    return indices % count * (length // count) + indices // count


def _deinterleave(count: int, indices: np.ndarray, length: int) -> np.ndarray:
    return _interleave(max(length // count, 1), indices, length)


def _shift(shift: int, addresses: np.ndarray, shape: Shape) -> np.ndarray:
    return addresses + shift


def _generate_strides(shape: Shape, axis: int, stride: int, output_shape: Shape) -> list[int]:
    """Return the strides that are off by one, padded, or computed from another axis's length."""
    length = shape[axis + 1]
    inner = stride // length
    strides = [stride + delta for delta in (1, -1, inner, -inner, 2 * inner, -2 * inner)]
    strides += [
        -(-n // size) * size * stride // n for n in (length, stride) for size in (4, 8, 16, 32)
    ]
    strides += [other * inner for other in (*shape, *output_shape)]
    strides += [length, inner, 2 * stride, stride // 2]
    return [other for other in dict.fromkeys(strides) if other not in (0, stride)]


def _restride(
    original_shape: Shape,
    axis: int,
    stride: int,
    scales_outer_strides: bool,
    addresses: np.ndarray,
    shape: Shape,
) -> np.ndarray:
    if shape[axis + 1 :] != original_shape[axis + 1 :]:
        raise ValueError(f"the stride {stride} is for shape {original_shape}, not {shape}")
    correct_stride = math.prod(shape[axis + 1 :])
    indices = addresses // correct_stride
    indices = indices if scales_outer_strides else indices % shape[axis]
    return addresses + indices * (stride - correct_stride)
