"""`Lanes`: a SIMD register that behaves like a NumPy array.

A formula written for NumPy, called on Lanes, emits the vector instructions that give the same
bits. So each formula exists once, for both the trace and the compiled loop.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numpy.typing import DTypeLike

from acl_kernels import half


def get_element_type(dtype: np.dtype) -> ir.Type:
    """Return the LLVM type of `dtype`. float16 is stored as i16: not every CPU converts it."""
    float_types = {"float32": ir.FloatType(), "float64": ir.DoubleType()}
    return float_types.get(dtype.name) or ir.IntType(1 if dtype.kind == "b" else 8 * dtype.itemsize)


def emit_shuffle(builder: ir.IRBuilder, indices: Iterable[int], *vectors: ir.Value) -> ir.Value:
    """Select the lanes at `indices` from one vector, or from the concatenation of two."""
    index_list = list(indices)
    mask = ir.VectorType(ir.IntType(32), len(index_list))(index_list)
    return builder.shuffle_vector(vectors[0], vectors[-1], mask)


def emit_unpack(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> list[ir.Value]:
    """Interleave two byte vectors: the low half of each 128 bits, then the high (PUNPCK, ZIP)."""
    halves = np.arange(2 * a.type.count).reshape(2, -1, 2, 8).transpose(2, 1, 3, 0)
    return [emit_shuffle(builder, half.ravel().tolist(), a, b) for half in halves]


class Lanes(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, builder: ir.IRBuilder, value: ir.Value, dtype: DTypeLike) -> None:
        self.builder, self.value, self.dtype = builder, value, np.dtype(dtype)

    def __bool__(self) -> bool:
        raise TypeError("a step's formula cannot branch on a value: use np.where")

    def _get_vector_type(self, dtype: np.dtype) -> ir.VectorType:
        return ir.VectorType(get_element_type(dtype), self.value.type.count)

    def _coerce(self, other: Any, dtype: np.dtype) -> Lanes:
        """Convert `other`, which is Lanes or a constant, to Lanes of `dtype` and of this width."""
        if isinstance(other, Lanes):
            return other.astype(dtype)
        number = np.array(other, dtype)
        item = (number.view(np.uint16) if dtype == np.float16 else number).item()
        vector = self._get_vector_type(dtype)
        return Lanes(self.builder, ir.Constant(vector, [item] * vector.count), dtype)

    def call(self, name: str, *others: Lanes) -> Lanes:
        """Call the LLVM intrinsic `name` on operands of this type."""
        vector, values = self.value.type, [self.value, *(other.value for other in others)]
        function = cgutils.get_or_insert_function(
            self.builder.module,
            ir.FunctionType(vector, [vector] * len(values)),
            f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}",
        )
        return Lanes(self.builder, self.builder.call(function, values), self.dtype)

    def view(self, dtype: DTypeLike) -> Lanes:
        vector = self._get_vector_type(np.dtype(dtype))
        return Lanes(self.builder, self.builder.bitcast(self.value, vector), dtype)

    def astype(self, dtype: DTypeLike) -> Lanes:
        source, target, builder = self.dtype, np.dtype(dtype), self.builder
        if source == target:
            return self
        if source == np.float16:
            return half.widen(self).astype(target)
        if target == np.float16:
            return half.narrow(self)
        if target.kind == "b":
            return self != 0
        if source.kind == "f" and target.kind == "f":
            convert = builder.fpext if target.itemsize > source.itemsize else builder.fptrunc
        elif source.kind == "f":
            convert = builder.fptosi if target.kind == "i" else builder.fptoui
        elif target.kind == "f":
            convert = builder.sitofp if source.kind == "i" else builder.uitofp
        elif target.itemsize > source.itemsize or source.kind == "b":
            convert = builder.sext if source.kind == "i" else builder.zext
        else:
            convert = builder.trunc if target.itemsize < source.itemsize else builder.bitcast
        return Lanes(builder, convert(self.value, self._get_vector_type(target)), target)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc not in _UFUNCS:
            return NotImplemented
        operand_types: Any = (*(getattr(x, "dtype", type(x)) for x in inputs), None)
        *dtypes, result = ufunc.resolve_dtypes(operand_types)
        operands = [self._coerce(x, dtype) for x, dtype in zip(inputs, dtypes, strict=True)]
        if dtypes[0] == np.float16:  # as NumPy does; for + - * / it equals true half arithmetic
            return ufunc(*(x.astype(np.float32) for x in operands)).astype(result)
        return _UFUNCS[ufunc](*operands)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is np.clip:
            return np.minimum(np.maximum(args[0], args[1]), args[2])
        if function is not np.where:
            return NotImplemented
        condition, *choices = args
        dtype = np.result_type(*(getattr(x, "dtype", x) for x in choices))
        values = [self._coerce(x, dtype).value for x in choices]
        selected = self.builder.select(self._coerce(condition, np.dtype(bool)).value, *values)
        return Lanes(self.builder, selected, dtype)


def _emit_binary(integer_instruction: str, float_instruction: str, a: Lanes, b: Lanes) -> Lanes:
    emit = getattr(a.builder, float_instruction if a.dtype.kind == "f" else integer_instruction)
    return Lanes(a.builder, emit(a.value, b.value), a.dtype)


def _emit_comparison(symbol: str, a: Lanes, b: Lanes) -> Lanes:
    builder = a.builder
    compare_floats = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
    compare = {"f": compare_floats, "i": builder.icmp_signed}.get(
        a.dtype.kind, builder.icmp_unsigned
    )
    return Lanes(builder, compare(symbol, a.value, b.value), bool)


def _emit_min_max(operation: str, a: Any, b: Any) -> Any:
    if a.dtype.kind != "f":
        return a.call(("s" if a.dtype.kind == "i" else "u") + operation, b)
    return np.where(np.isnan(b), b, np.where(b < a if operation == "min" else b > a, b, a))


def _emit_shift(instruction: str, a: Any, bits: Any) -> Any:
    """Shift as NumPy does. LLVM leaves a count of the full width or more undefined."""
    max_count = 8 * a.dtype.itemsize - 1
    shifted: Any = _emit_binary(
        instruction, "", a, bits.call("umin", a._coerce(max_count, a.dtype))
    )
    return (
        shifted if instruction == "ashr" else np.where((bits < 0) | (bits > max_count), 0, shifted)
    )


_UFUNCS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: partial(_emit_binary, "add", "fadd"),
    np.subtract: partial(_emit_binary, "sub", "fsub"),
    np.multiply: partial(_emit_binary, "mul", "fmul"),
    np.divide: partial(_emit_binary, "", "fdiv"),
    np.bitwise_and: partial(_emit_binary, "and_", ""),
    np.bitwise_or: partial(_emit_binary, "or_", ""),
    np.bitwise_xor: partial(_emit_binary, "xor", ""),
    np.less: partial(_emit_comparison, "<"),
    np.less_equal: partial(_emit_comparison, "<="),
    np.greater: partial(_emit_comparison, ">"),
    np.greater_equal: partial(_emit_comparison, ">="),
    np.equal: partial(_emit_comparison, "=="),
    np.not_equal: partial(_emit_comparison, "!="),
    np.minimum: partial(_emit_min_max, "min"),
    np.maximum: partial(_emit_min_max, "max"),
    np.left_shift: partial(_emit_shift, "shl"),
    np.right_shift: lambda a, bits: _emit_shift("ashr" if a.dtype.kind == "i" else "lshr", a, bits),
    np.invert: lambda a: a ^ ~a.dtype.type(0),
    np.negative: lambda a: a * -1.0 if a.dtype.kind == "f" else 0 - a,
    np.absolute: lambda a: a.call("fabs") if a.dtype.kind == "f" else np.where(a < 0, -a, a),
    np.isnan: lambda a: a != a,
    np.copysign: lambda a, b: a.call("copysign", b),
    np.sqrt: lambda a: a.call("sqrt"),
    np.floor: lambda a: a.call("floor"),
    np.ceil: lambda a: a.call("ceil"),
    np.trunc: lambda a: a.call("trunc"),
    np.rint: lambda a: a.call("rint"),
}
