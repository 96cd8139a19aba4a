"""The innermost loop of every weighted layer: a stage that keeps a tile of sums in registers.

    out[r, c] = constant[c] + factor[c] * row_sum[r] + sum over s of
                source[starts[r] + steps[s]] (*) weights[c, s]

`starts` holds the offset of each output pixel's window and `steps` the offsets within a window, so
one loop serves a matrix product and a convolution of any rank. `Product` selects (*).
"""

from enum import Enum, auto
from functools import cache, lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from acl_kernels.emitter import I8, I16, I32, StageEmitter, Word
from acl_kernels.lanes import Lanes, emit_shuffle, emit_unpack
from acl_kernels.target import TARGET
from acl_kernels.x86 import emit_pair_sums, emit_saturated_pair_sums

LANES = TARGET.lanes
VECTOR_SIZE = 4 * LANES  # bytes
_SUMS, _SHORTS = ir.VectorType(I32, LANES), ir.VectorType(I16, 2 * LANES)
_BYTES = ir.VectorType(I8, VECTOR_SIZE)
_MAX_VECTOR_COUNT = 4

# A depthwise tile unpacks one register of bytes into four of sums. An unpack instruction works
# within 128 bits, so these are the channels of the four registers' lanes.
DEPTHWISE_VECTORS = 4
DEPTHWISE_ORDER = np.arange(VECTOR_SIZE).reshape(-1, 4, 4).swapaxes(0, 1).ravel()


class Product(Enum):
    """What each lane adds in one step. All but the last read the same word of inputs."""

    BYTES = auto()  # four products, by the target's dot-product instruction
    SATURATING = auto()  # four of uint8 × int8, as two pairs that saturate to int16
    SHORTS = auto()  # two of int16 × int16
    WIDENING = auto()  # the same, with weights that are stored as int8
    FLOATS = auto()  # one of float32, in a fused multiply-add
    DEPTHWISE = auto()  # its own channel's uint8 at two steps, times two int16 weights


class Tile(NamedTuple):
    product: Product
    rows: int
    vectors: int
    words_per_step: int = 1  # consecutive ones, which share an entry of `steps`
    adds_row_sums: bool = False
    is_row_sum: bool = False  # then only the first lane is stored


@lru_cache(1024)
def select_tile_size(kind: Product, row_count: int, vector_count: int) -> tuple[int, int]:
    """Return the (rows, vectors) that fit the registers and take the fewest instructions."""
    if kind == Product.DEPTHWISE:  # the unpacked inputs take registers too
        return min(row_count, TARGET.rows * TARGET.vectors // 6), DEPTHWISE_VECTORS

    def estimate_cost(size: tuple[int, int]) -> int:
        rows, vectors = size
        tile_count = -(-row_count // rows) * -(-vector_count // vectors)
        return tile_count * (4 * rows * vectors + rows + 2 * vectors + 2)

    sizes = product(
        range(1, min(TARGET.rows, row_count) + 1),
        range(1, min(_MAX_VECTOR_COUNT, vector_count) + 1),
    )
    # Saturating products need one more register, for a vector of ones.
    register_count = (TARGET.rows + 1) * TARGET.vectors - (kind == Product.SATURATING)
    return min(((r, v) for r, v in sizes if (r + 1) * v <= register_count), key=estimate_cost)


@cache
def compile_tile(tile: Tile) -> int:
    """Compile the stage. Its `columns` counts panels, each of which is one vector of columns.

    The table's entries are the source, the starts, (steps, their count), (weights, bytes per
    panel), the terms, the row sums and (output, bytes per row).
    """
    emitter = StageEmitter(7)
    (source, _), (starts, _), (steps, step_count), (weights, panel_size), *rest = emitter.entries
    (terms, _), (row_sums, _), (out, row_size) = rest
    builder, rows, vectors = emitter.builder, range(tile.rows), range(tile.vectors)
    is_depthwise = tile.product == Product.DEPTHWISE
    tap_count = 2 if is_depthwise else 1  # in one step
    with emitter.columns.emit_loop(tile.vectors) as panel, emitter.rows.emit_loop(tile.rows) as row:
        sums = {}
        for r, v in product(rows, vectors):
            constants = terms + (panel + v) * (2 * VECTOR_SIZE)
            initial = constants.load(_SUMS)
            if tile.adds_row_sums:
                factors = (constants + VECTOR_SIZE).load(_SUMS)
                initial = builder.add(
                    initial, builder.mul(factors, _load_splat(row_sums + (row + r) * 4))
                )
            sums[r, v] = cgutils.alloca_once_value(builder, initial)

        windows = [source + (starts + (row + r) * 8).load_word() for r in rows]
        word_size = VECTOR_SIZE // (2 if tile.product == Product.WIDENING else 1)
        with step_count.emit_loop() as step:
            taps = [(steps + (step * tap_count + i) * 8).load_word() for i in range(tap_count)]
            for word in range(tile.words_per_step):
                offset = (step * tile.words_per_step + word) * word_size
                factors = [
                    _load_weights(tile.product, weights + (panel + v) * panel_size + offset)
                    for v in vectors
                ]
                for r in rows:
                    if is_depthwise:
                        inputs = _load_channel_pairs(windows[r] + panel * LANES, taps)
                    else:
                        inputs = [_load_splat(windows[r] + taps[0] + 4 * word)] * tile.vectors
                    for v in vectors:
                        total = builder.load(sums[r, v])
                        total = emit_products(tile.product, builder, total, inputs[v], factors[v])
                        builder.store(_emit_barrier(builder, total), sums[r, v])

        for r in rows:
            totals = [builder.load(sums[r, v]) for v in vectors]
            if is_depthwise:
                totals = [_restore_channel_order(builder, totals)]
            elif tile.is_row_sum:
                totals = [builder.extract_element(totals[0], I32(0))]
            for v, total in enumerate(totals):
                (out + (row + r) * row_size + (panel + v) * VECTOR_SIZE).store(total)
    return emitter.compile()


def _emit_barrier(builder: ir.IRBuilder, sums: ir.Value) -> ir.Value:
    """Keep the instructions in order. LLVM would group the loads, and spill the sums for them."""
    constraints = "=v,0" if TARGET.x86 else "=w,0"
    return builder.asm(ir.FunctionType(_SUMS, [_SUMS]), "", constraints, [sums], side_effect=True)


def _load_splat(address: Word) -> ir.Value:
    vector = address.builder.insert_element(_SUMS(None), address.load(I32), I32(0))
    return emit_shuffle(address.builder, [0] * LANES, vector)


def _load_weights(kind: Product, address: Word) -> ir.Value:
    if kind == Product.WIDENING:
        return address.builder.sext(address.load(ir.VectorType(I8, 2 * LANES)), _SHORTS)
    return address.load(_SUMS)


def _load_channel_pairs(channels: Word, taps: list[Word]) -> list[ir.Value]:
    """Return the bytes at two `taps` from `channels`, interleaved as int16, in DEPTHWISE_ORDER."""
    builder = channels.builder
    halves = emit_unpack(builder, *((channels + tap).load(_BYTES) for tap in taps))
    return [shorts for pairs in halves for shorts in emit_unpack(builder, pairs, _BYTES(None))]


def _restore_channel_order(builder: ir.IRBuilder, sums: list[ir.Value]) -> ir.Value:
    halves = (emit_shuffle(builder, range(2 * LANES), *sums[i : i + 2]) for i in (0, 2))
    return emit_shuffle(builder, DEPTHWISE_ORDER.argsort().tolist(), *halves)


def emit_products(
    kind: Product, builder: ir.IRBuilder, sums: ir.Value, inputs: ir.Value, weights: ir.Value
) -> ir.Value:
    """Add to each lane of `sums` the dot product of the same lanes of `inputs` and `weights`."""
    emitters = {
        Product.BYTES: _emit_byte_products,
        Product.SATURATING: _emit_saturating_products,
        Product.FLOATS: _emit_float_product,
    }
    return emitters.get(kind, _emit_short_products)(builder, sums, inputs, weights)


def _emit_byte_products(
    builder: ir.IRBuilder, sums: ir.Value, inputs: ir.Value, weights: ir.Value
) -> ir.Value:
    # LLVM upgrades x86's older signature, on words, if its own version takes bytes.
    operand = _SUMS if TARGET.x86 else _BYTES
    signature = ir.FunctionType(_SUMS, [_SUMS, operand, operand])
    instruction = cgutils.get_or_insert_function(builder.module, signature, TARGET.dot)
    operands = [builder.bitcast(words, operand) for words in (inputs, weights)]
    return builder.call(instruction, [sums, *operands])


def _emit_short_products(
    builder: ir.IRBuilder, sums: ir.Value, inputs: ir.Value, weights: ir.Value
) -> ir.Value:
    if (pair_sums := emit_pair_sums(builder, inputs, weights)) is not None:
        return builder.add(sums, pair_sums)
    wide = ir.VectorType(I32, 2 * LANES)
    products = builder.mul(
        *(builder.sext(builder.bitcast(words, _SHORTS), wide) for words in (inputs, weights))
    )
    even, odd = (emit_shuffle(builder, range(parity, 2 * LANES, 2), products) for parity in (0, 1))
    return builder.add(sums, builder.add(even, odd))


def _emit_saturating_products(
    builder: ir.IRBuilder, sums: ir.Value, inputs: ir.Value, weights: ir.Value
) -> ir.Value:
    inputs, weights = (builder.bitcast(words, _BYTES) for words in (inputs, weights))
    if (pair_sums := emit_saturated_pair_sums(builder, inputs, weights)) is not None:
        return builder.add(sums, pair_sums)
    wide = ir.VectorType(I32, 4 * LANES)
    products = builder.mul(builder.zext(inputs, wide), builder.sext(weights, wide))
    a, b, c, d = (emit_shuffle(builder, range(i, 4 * LANES, 4), products) for i in range(4))
    for pair in builder.add(a, b), builder.add(c, d):
        for comparison, limit in ("<", -(2**15)), (">", 2**15 - 1):
            limits = _SUMS([limit] * LANES)
            pair = builder.select(builder.icmp_signed(comparison, pair, limits), limits, pair)
        sums = builder.add(sums, pair)
    return sums


def _emit_float_product(
    builder: ir.IRBuilder, sums: ir.Value, inputs: ir.Value, weights: ir.Value
) -> ir.Value:
    total, x, w = (Lanes(builder, v, np.int32).view(np.float32) for v in (sums, inputs, weights))
    return x.call("fma", w, total).view(np.int32).value
