"""Packs weights once for the tile, with the offsets (zero points) folded into two column terms.

The dot-product instructions fix their operands' signedness, and flipping a byte's top bit changes
its value by 128. So x and w become x' and w' in the instruction's types, their offsets shift with
them to a and b, and modulo 2^32

    sum (x' - a)(w' - b) + bias = sum x'w' + [bias - a * sum (w' - b)] + [-b] * sum x'
                                             `------- constant -------'  factor  row sum

Weights that are packed as int16 have their offset subtracted, so b is 0 and no row sum is needed.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from acl_kernels.layer import Layer
from acl_kernels.memory import allocate_aligned
from acl_kernels.planner import round_up
from acl_kernels.target import TARGET
from acl_kernels.tile import DEPTHWISE_ORDER, LANES, Product
from acl_kernels.windows import Windows

_MAX_WIDENING_ROWS = 2  # so few rows wait for the weights to arrive from memory
_MAX_WORDS_PER_STEP = 4
_MIN_WORDS_TO_PAD = 64  # a run of this length is padded to whole steps


class PackedWeights(NamedTuple):
    """A panel holds one vector of output columns. tile.py shows how each field is used."""

    product: Product
    steps: np.ndarray  # in items of the input
    weights: np.ndarray  # [panel, word, lane]
    terms: np.ndarray  # [panel, constant or factor, lane]
    input_shift: np.integer  # x' - x, in the type of x'
    overrun: int = 0  # how many items past its window a tile may read
    words_per_step: int = 1
    has_row_sums: bool = False  # then the last panel is all ones, so that the tile gives them


def _get_range_shift(source: DTypeLike, target: DTypeLike) -> int:
    """Return the constant that maps the range of `source` into `target`: 0, 128 or -128."""
    return 0 if np.can_cast(source, target) else np.iinfo(target).min - np.iinfo(source).min


def pack_panels(words: np.ndarray, extra_panel_count: int = 0) -> np.ndarray:
    """Reorder [column, word] to [panel, word, lane], with zeros past the last column."""
    (column_count, word_count), remainder = words.shape, len(words) % LANES
    full_count = column_count // LANES
    shape = full_count + bool(remainder) + extra_panel_count, word_count, LANES
    panels = allocate_aligned(shape, words.dtype)
    by_column = panels.swapaxes(1, 2)
    by_column[:full_count] = words[: full_count * LANES].reshape(full_count, LANES, word_count)
    by_column[full_count : full_count + 1, :remainder] = words[full_count * LANES :]
    return panels


def pack_terms(constant: np.ndarray, factor: np.ndarray) -> np.ndarray:
    return pack_panels(np.stack([constant, factor], axis=1).astype(np.int32), extra_panel_count=1)


def _has_small_pairs(layer: Layer) -> bool:
    """Return whether no pair of uint8 × int8 products can exceed int16, as with 7-bit weights."""
    filters, windows = layer.filters, layer.windows
    if filters.dtype != np.int8 or layer.weight_offset.any() or windows.channels % 2:
        return False
    return bool(filters.min() >= -64 and filters.max() <= 64)


def pack_weights(layer: Layer) -> PackedWeights:
    """Select the product for `layer` and the target, and pack the layer's weights for it."""
    if layer.is_depthwise:
        return _pack_depthwise(layer)
    kind, input_type = Product.BYTES, TARGET.input_type
    if layer.saturates_pairs:
        kind, input_type = Product.SATURATING, np.uint8
    elif not TARGET.dot and TARGET.lanes > 4 and _has_small_pairs(layer):
        kind, input_type = Product.SATURATING, np.uint8  # which is faster, and then exact
    elif not TARGET.dot:
        is_memory_bound = layer.windows.pixels <= _MAX_WIDENING_ROWS
        kind = Product.SHORTS if layer.fits_int16() and not is_memory_bound else Product.WIDENING

    weights = layer.get_column_weights()
    if kind == Product.SHORTS:
        codes, offset = layer.get_centred_weights(), np.zeros_like(layer.weight_offset)
    else:
        shift = _get_range_shift(weights.dtype, np.int8)
        codes = (weights ^ 128).view(np.int8) if shift else weights
        offset = layer.weight_offset + shift
    input_shift = _get_range_shift(layer.input_type, input_type)
    centred_sums = codes.sum((1, 2), np.int32) - offset * codes[0].size
    constant = layer.bias - (layer.input_offset + input_shift) * centred_sums
    shift_value = np.array([input_shift]).astype(input_type)[0]
    return pack_dense(kind, layer.windows, codes, constant, -offset, shift_value)


def pack_dense(
    kind: Product,
    windows: Windows,
    codes: np.ndarray,
    constant: np.ndarray,
    factor: np.ndarray,
    input_shift: np.integer,
) -> PackedWeights:
    """Pack [column, tap, channel] `codes` for a matrix product or a convolution."""
    column_count, tap_count, channel_count = codes.shape
    depth = 4 // input_shift.itemsize  # products in a word
    # Adjacent taps are contiguous in memory, so a 3-channel layer need not pad each tap to a word.
    taps_per_run = windows.kernel[-1] if windows.dilation[-1:] == (1,) else 1
    run_count, run_length = tap_count // taps_per_run, taps_per_run * channel_count
    if kind == Product.SATURATING and run_count > 1 and run_length % 2:
        raise ValueError(f"saturates_pairs needs contiguous runs of even length; got {run_length}")
    is_long = run_length >= _MIN_WORDS_TO_PAD * depth
    padded_length = round_up(run_length, depth * (_MAX_WORDS_PER_STEP if is_long else 1))
    runs = np.zeros((column_count, run_count, padded_length), codes.dtype)
    runs[..., :run_length] = codes.reshape(column_count, run_count, run_length)
    word_type, has_row_sums = f"i{depth * codes.itemsize}", bool(factor.any())
    weights = pack_panels(runs.reshape(column_count, -1).view(word_type), has_row_sums)
    if has_row_sums:
        ones = np.tile(np.arange(padded_length) < run_length, run_count).astype(codes.dtype)
        weights[-1] = ones.view(word_type)[:, None]
    words_per_step = math.gcd(padded_length // depth, _MAX_WORDS_PER_STEP)
    steps = np.add.outer(
        windows.get_tap_offsets()[::taps_per_run], np.arange(0, run_length, depth * words_per_step)
    )
    terms, overrun = pack_terms(constant, factor), padded_length - run_length
    return PackedWeights(
        kind, steps.ravel(), weights, terms, input_shift, overrun, words_per_step, has_row_sums
    )


def _pack_depthwise(layer: Layer) -> PackedWeights:
    """A word holds the weights of two taps. An odd last tap is paired with the first, times 0."""
    centred, taps = layer.get_centred_weights()[..., 0], layer.windows.get_tap_offsets()
    shift = _get_range_shift(layer.input_type, np.uint8)
    constant = layer.bias - (layer.input_offset + shift) * centred.sum(1, np.int64)
    column_count = round_up(len(centred), len(DEPTHWISE_ORDER))
    order = np.arange(column_count).reshape(-1, len(DEPTHWISE_ORDER))[:, DEPTHWISE_ORDER].ravel()
    pairs = np.zeros((column_count, round_up(len(taps), 2)), np.int16)
    pairs[: len(centred), : len(taps)] = centred
    return PackedWeights(
        Product.DEPTHWISE,
        steps=np.resize(taps, pairs.shape[1]).reshape(-1, 2),
        weights=pack_panels(pairs.view(np.int32)[order]),
        terms=pack_terms(constant.take(order, mode="clip"), np.zeros_like(order)),
        input_shift=np.uint8(shift),
        overrun=column_count - len(centred),
    )
