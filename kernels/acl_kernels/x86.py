"""x86 instructions that LLVM does not select by itself, for the most frequent primitives.

A primitive gives the same bits as its caller in arithmetic.py, or None if it does not apply.
"""

from collections.abc import Callable
from functools import reduce
from itertools import batched
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from acl_kernels.emitter import I8, I16, I32, I64, Word
from acl_kernels.lanes import Lanes, emit_shuffle, emit_unpack
from acl_kernels.target import FEATURES, TARGET


def _is_supported(x: Lanes, dtype: type, lane_count: int) -> bool:
    return TARGET.x86 and x.dtype == dtype and x.value.type.count % lane_count == 0


def _call_intrinsic(
    builder: ir.IRBuilder, name: str, result: ir.Type, *values: ir.Value
) -> ir.Value:
    signature = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.x86.{name}")
    return builder.call(function, values)


def _get_intrinsic_name(x: Lanes) -> str:
    """Return the name of the LLVM intrinsic that produced `x`, such as "rint"; or ""."""
    return x.value.callee.name.split(".")[1] if isinstance(x.value, ir.CallInstr) else ""


def _split_registers(x: Lanes, lanes: int = TARGET.lanes) -> list[ir.Value]:
    starts = range(0, x.value.type.count, lanes)
    return [emit_shuffle(x.builder, range(start, start + lanes), x.value) for start in starts]


def _concatenate_registers(builder: ir.IRBuilder, parts: list[ir.Value]) -> ir.Value:
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [emit_shuffle(builder, range(2 * a.type.count), a, b) for a, b in pairs]
    return parts[0]


def _split_table(table: Word, size: int) -> list[ir.Value]:
    return [(table + start).load(ir.VectorType(I8, size)) for start in range(0, 256, size)]


def multiply_high(
    x: Lanes, multiplier: Any, compute_high_half: Callable[..., Lanes], *addends: Lanes
) -> Lanes | None:
    """PMULDQ multiplies the even lanes in place, which saves five shuffles."""
    if not _is_supported(x, np.int32, 2) or multiplier.dtype != np.int32:
        return None
    builder, count = x.builder, x.value.type.count

    def widen_lanes(words: Lanes, parity: int) -> Any:
        """LLVM selects PMULDQ for a hoisted operand only if it is sign-extended in this way."""
        pairs = emit_shuffle(builder, (lane | parity for lane in range(count)), words.value)
        wide: Any = Lanes(builder, builder.bitcast(pairs, ir.VectorType(I64, count // 2)), np.int64)
        return wide << 32 >> 32

    def compute_half(parity: int) -> Any:
        factors = (widen_lanes(a, parity) for a in (x, x._coerce(multiplier, x.dtype)))
        halves = (emit_shuffle(builder, range(parity, count, 2), a.value) for a in addends)
        return compute_high_half(*factors, *(Lanes(builder, half, np.int64) for half in halves))

    even, odd = compute_half(0), compute_half(1)
    words = [builder.bitcast(half.value, x.value.type) for half in (even, odd << 32)]
    indices = [lane + lane % 2 * count for lane in range(count)]
    return Lanes(builder, emit_shuffle(builder, indices, *words), np.int32)


def copy_sign(x: Lanes, magnitude: Lanes) -> Lanes | None:
    """PSIGND negates where x is negative. It gives 0 where x is 0, as the magnitude then is."""
    if not _is_supported(x, np.int32, 8) or TARGET.lanes != 8:
        return None
    pairs = zip(_split_registers(magnitude), _split_registers(x), strict=True)
    parts = [_call_intrinsic(x.builder, "avx2.psign.d", a.type, a, b) for a, b in pairs]
    return Lanes(x.builder, _concatenate_registers(x.builder, parts), np.int32)


def to_integer(integral: Lanes, dtype: Any) -> Any:
    """CVTPS2DQ rounds to even itself. It and CVTTPS2DQ give −2^31 for NaN and on overflow."""
    if not _is_supported(integral, np.float32, TARGET.lanes) or np.dtype(dtype) != np.int32:
        return None
    builder, is_rint = integral.builder, _get_intrinsic_name(integral) == "rint"
    x = Lanes(builder, integral.value.args[0], np.float32) if is_rint else integral
    words = ir.VectorType(I32, TARGET.lanes)
    convert = "cvt" if is_rint else "cvtt"
    name, *options = {
        4: [f"sse2.{convert}ps2dq"],
        8: [f"avx.{convert}.ps2dq.256"],
        16: [f"avx512.mask.{convert}ps2dq.512", words(None), I16(-1), I32(4)],  # no mask or mode
    }[TARGET.lanes]
    parts = [_call_intrinsic(builder, name, words, part, *options) for part in _split_registers(x)]
    converted: Any = Lanes(builder, _concatenate_registers(builder, parts), np.int32)
    result = cgutils.alloca_once(builder, converted.value.type)
    builder.store(converted.value, result)
    registers: list[Any] = [Lanes(builder, part, np.int32) for part in parts]
    minimum = reduce(np.minimum, registers)
    flags = builder.bitcast((minimum == -(2**31)).value, ir.IntType(TARGET.lanes))
    # A branch skips the correction, but also stops LLVM from hoisting a broadcast operand's term.
    is_needed = builder.icmp_unsigned("!=", flags, flags.type(0)) if is_rint else cgutils.true_bit
    with builder.if_then(is_needed, likely=False):
        # Comparisons give all-ones masks, and bitwise operations on them are cheaper than blends.
        overflow_mask, number_mask = (-mask.astype(np.int32) for mask in (x >= 2.0**31, x == x))
        builder.store(((converted ^ overflow_mask) & number_mask).value, result)
    return Lanes(builder, builder.load(result), np.int32)


def emit_pair_sums(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value | None:
    """PMADDWD multiplies the 16-bit lanes of two registers, and adds each adjacent pair."""
    if not TARGET.x86:
        return None
    name = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}[TARGET.lanes]
    shorts = (builder.bitcast(x, ir.VectorType(I16, 2 * TARGET.lanes)) for x in (a, b))
    return _call_intrinsic(builder, name, ir.VectorType(I32, TARGET.lanes), *shorts)


def _emit_byte_pair_sums(builder: ir.IRBuilder, unsigned: ir.Value, signed: ir.Value) -> ir.Value:
    """PMADDUBSW multiplies uint8 by int8, and saturates each adjacent pair's sum to int16."""
    name = {8: "avx2.pmadd.ub.sw", 16: "avx512.pmaddubs.w.512"}[TARGET.lanes]
    operands = (builder.bitcast(x, ir.VectorType(I8, 4 * TARGET.lanes)) for x in (unsigned, signed))
    return _call_intrinsic(builder, name, ir.VectorType(I16, 2 * TARGET.lanes), *operands)


def emit_saturated_pair_sums(
    builder: ir.IRBuilder, inputs: ir.Value, weights: ir.Value
) -> ir.Value | None:
    """Return each lane's four uint8 × int8 products, added as two pairs that saturate to int16."""
    if not TARGET.x86 or TARGET.lanes == 4:
        return None
    pairs = _emit_byte_pair_sums(builder, inputs, weights)
    return emit_pair_sums(builder, pairs, pairs.type([1] * pairs.type.count))


def sum_scaled_bytes(a: Any, b: Any, factors: Any, addend: Any, bits: int) -> Lanes | None:
    """Each factor is split as 128 × high + low, so that both sums of products fit in int16."""
    size, builder = 4 * TARGET.lanes, a.builder
    if not _is_supported(a, a.dtype.type, size) or TARGET.lanes == 4:
        return None
    dtype = a.dtype
    if dtype.kind == "i":
        a, b, addend = a ^ -128, b ^ -128, addend - 128 * (factors[0] + factors[1])
    highs = [(factor + 64) >> 7 for factor in factors]
    lows = [factor - 128 * high for factor, high in zip(factors, highs, strict=True)]
    high_factors, low_factors, high_addend, low_addend = (
        Lanes(builder, _split_registers(x.astype(np.int16), size // 2)[0], np.int16)
        for x in (
            highs[0] & 255 | highs[1] << 8,
            lows[0] & 255 | lows[1] << 8,
            addend >> 7,
            addend & 127,
        )
    )

    def emit_sums(pairs: ir.Value) -> ir.Value:
        high: Any
        high, low = (
            Lanes(builder, _emit_byte_pair_sums(builder, pairs, each.value), np.int16)
            for each in (high_factors, low_factors)
        )
        return ((high + high_addend + ((low + low_addend) >> 7)) >> (bits - 7)).value

    # The pack restores the order that the unpack changed.
    name = "packuswb" if dtype.kind == "u" else "packsswb"
    parts = [
        _emit_pack(builder, name, *map(emit_sums, emit_unpack(builder, x, y)))
        for x, y in zip(_split_registers(a, size), _split_registers(b, size), strict=True)
    ]
    return Lanes(builder, _concatenate_registers(builder, parts), dtype)


def _emit_pack(builder: ir.IRBuilder, name: str, a: ir.Value, b: ir.Value) -> ir.Value:
    """Saturate two registers into one of half-width lanes, alternating within each 128 bits."""
    result = ir.VectorType(ir.IntType(a.type.element.width // 2), 2 * a.type.count)
    name = {8: "avx2.{}", 16: "avx512.{}.512"}[TARGET.lanes].format(name)
    return _call_intrinsic(builder, name, result, a, b)


def saturate(x: Lanes, dtype: Any) -> Lanes | None:
    """Three packs and a permutation turn four registers of int32 into one of bytes."""
    lanes = TARGET.lanes
    if not _is_supported(x, np.int32, 2 * lanes) or lanes == 4 or np.dtype(dtype).itemsize != 1:
        return None
    builder, count = x.builder, x.value.type.count
    if _get_intrinsic_name(x) in ("smin", "smax"):  # a clamp costs a quarter as much on bytes
        a, b = (saturate(Lanes(builder, value, np.int32), dtype) for value in x.value.args)
        return np.minimum(a, b) if _get_intrinsic_name(x) == "smin" else np.maximum(a, b)  # type: ignore

    def pack_pairs(name: str, parts: list[ir.Value]) -> list[ir.Value]:
        pairs = batched(parts, 2, strict=False)
        return [_emit_pack(builder, name, pair[0], pair[-1]) for pair in pairs]

    shorts = pack_pairs("packssdw", _split_registers(x))
    name = "packuswb" if np.dtype(dtype).kind == "u" else "packsswb"
    # A pack works within 128 bits, so each 128 bits hold four bytes of each of four registers.
    positions = (divmod(word, lanes // 4) for word in range(min(count // 4, lanes)))
    indices = [register + 4 * section for register, section in positions]
    words = [
        emit_shuffle(builder, indices, builder.bitcast(packed, ir.VectorType(I32, lanes)))
        for packed in pack_pairs(name, shorts)
    ]
    result = builder.bitcast(_concatenate_registers(builder, words), ir.VectorType(I8, count))
    return Lanes(builder, result, dtype)


def load_byte_table(table: Word) -> Callable[[ir.Value], ir.Value] | None:
    """Load a table of 256 bytes, and return the emitter of 64 look-ups in it."""
    if "avx512vbmi" in FEATURES:
        return _load_vbmi_table(table.builder, table)
    return _load_avx2_table(table.builder, table) if "avx2" in FEATURES else None


def _load_vbmi_table(builder: ir.IRBuilder, table: Word) -> Callable[[ir.Value], ir.Value]:
    """VPERMI2B selects from 128 entries, and the top bit of the index selects one of two."""
    vector, name = ir.VectorType(I8, 64), "avx512.vpermi2var.qi.512"
    quarters = _split_table(table, 64)

    def emit_look_up(codes: ir.Value) -> ir.Value:
        low, high = (
            _call_intrinsic(builder, name, vector, quarters[i], codes, quarters[i + 1])
            for i in (0, 2)
        )
        return builder.select(builder.icmp_signed("<", codes, vector(None)), high, low)

    return emit_look_up


def _load_avx2_table(builder: ir.IRBuilder, table: Word) -> Callable[[ir.Value], ir.Value]:
    """PSHUFB selects from a row of 16 entries, or gives 0 for a negative index.

    Each row is XORed with the previous one, so the XOR of the rows up to the index's own is the
    entry. The top bit of the index then selects a half of the table.
    """
    vector, rows = ir.VectorType(I8, 32), _split_table(table, 16)
    rows = [builder.xor(row, rows[i - 1]) if i % 8 else row for i, row in enumerate(rows)]
    rows = [emit_shuffle(builder, range(32), row, row) for row in rows]

    def emit_row_look_up(row: ir.Value, indices: Lanes) -> Any:
        parts = [
            _call_intrinsic(builder, "avx2.pshuf.b", vector, row, part)
            for part in _split_registers(indices, 32)
        ]
        return Lanes(builder, _concatenate_registers(builder, parts), np.int8)

    def emit_look_up(values: ir.Value) -> ir.Value:
        codes: Any = Lanes(builder, values, np.int8)
        indices, low, high = codes & 127, 0, 0
        for low_row, high_row in zip(rows[:8], rows[8:], strict=True):
            low = low ^ emit_row_look_up(low_row, indices)
            high = high ^ emit_row_look_up(high_row, indices)
            # It never saturates, but LLVM would fold plain subtractions into seven constants.
            indices = indices.call("ssub.sat", indices._coerce(16, indices.dtype))
        result: Any = np.where(codes < 0, high, low)
        return result.value

    return emit_look_up
