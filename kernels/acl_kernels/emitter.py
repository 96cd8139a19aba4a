"""The calling convention of a *stage*, a compiled loop over a 2-D block, and its IR builder.

    void stage(int64 *table, int64 rows, int64 columns)

The table has a pair of words for each operand: usually its address, and the bytes from one row to
the next. A schedule calls stages by address, so its driver compiles once for all of them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from llvmlite import ir
from numba.core import cgutils

from acl_kernels.jit import compile_llvm_function

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
STAGE_TYPE = ir.FunctionType(ir.VoidType(), [I64.as_pointer(), I64, I64])


@dataclass(frozen=True)
class Word:
    """An int64 of the generated code, such as an address. Its operators emit instructions."""

    builder: ir.IRBuilder
    value: ir.Value

    def __add__(self, other: Word | int) -> Word:
        return Word(self.builder, self.builder.add(self.value, _get_value(other)))

    def __mul__(self, other: Word | int) -> Word:
        return Word(self.builder, self.builder.mul(self.value, _get_value(other)))

    def as_pointer(self, value_type: ir.Type) -> ir.Value:
        return self.builder.inttoptr(self.value, value_type.as_pointer())

    def load(self, value_type: ir.Type) -> ir.Value:
        return self.builder.load(self.as_pointer(value_type), align=1)

    def load_word(self) -> Word:
        return Word(self.builder, self.load(I64))

    def store(self, value: ir.Value) -> None:
        self.builder.store(value, self.as_pointer(value.type), align=1)

    @contextmanager
    def emit_loop(self, size: int = 1) -> Iterator[Word]:
        """Loop over `range(0, self, size)`. The last span of `size` overlaps the previous one."""
        builder, last = self.builder, (self + -size).value
        with cgutils.for_range_slice(builder, I64(0), self.value, I64(size)) as (index, _):
            is_whole = builder.icmp_signed("<", index, last)
            yield Word(builder, builder.select(is_whole, index, last) if size > 1 else index)


def _get_value(operand: Word | int) -> ir.Value:
    return operand.value if isinstance(operand, Word) else I64(operand)


class StageEmitter:
    """An empty stage. `entries` are the pairs of its table."""

    def __init__(self, entry_count: int) -> None:
        function = ir.Function(ir.Module(), STAGE_TYPE, "stage")
        function.attributes.add("optsize")  # the loops are already vectorised and unrolled
        self.builder = builder = ir.IRBuilder(function.append_basic_block())
        table = Word(builder, builder.ptrtoint(function.args[0], I64))
        self.rows, self.columns = (Word(builder, argument) for argument in function.args[1:])
        self.entries = [
            ((table + 16 * i).load_word(), (table + (16 * i + 8)).load_word())
            for i in range(entry_count)
        ]

    def compile(self) -> int:
        """Finish the function, and return its address."""
        self.builder.ret_void()
        return compile_llvm_function(self.builder.function)
