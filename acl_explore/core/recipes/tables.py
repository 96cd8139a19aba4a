"""Sources for functions of one 8-bit code, which run as a look-up in a table of 256 results."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from acl_explore.core.recipes.execution import compile_plan
from acl_explore.core.recipes.step import (
    Context,
    Detail,
    Indices,
    Inputs,
    KernelSource,
    Program,
    Read,
    Source,
    gather_elements,
)
from acl_explore.core.types.shapes import Shape
from acl_kernels.arithmetic import Number
from acl_kernels.broadcast import look_up


def enumerate_codes(dtype: Number) -> np.ndarray:
    """Return the 256 codes in table order: by their bit pattern."""
    return np.arange(256, dtype=np.uint8).view(dtype)


@dataclass(frozen=True, eq=False)
class Tabulate(Read):
    """Reads an 8-bit input, as the first step of a recipe that depends on nothing else.

    A trace shows every step that follows. A run evaluates them once for each code, into a lookup
    table.
    """

    dtype: Number

    def fuse(self, program: Program, shape: Shape) -> Callable[[Inputs], np.ndarray] | None:
        if any(parameter.ndim for parameter in program.parameters):
            return None
        with np.errstate(all="ignore"):
            table = program.formula(enumerate_codes(self.dtype), *program.parameters)
        return compile_plan(lambda context: context.read(LookUp(self, table)).reshape(shape))


@dataclass(frozen=True, eq=False)
class LookUp(KernelSource):
    """The entry of `table`, in the order of `enumerate_codes`, for each 8-bit code of `index`."""

    index: Source
    table: np.ndarray
    label = "look up"

    def compute(self, context: Context) -> np.ndarray:
        return context.call(look_up, np.ascontiguousarray(self.table), context.read(self.index))

    def evaluate_at(self, inputs: Inputs, indices: Indices) -> np.ndarray:
        return self.table[self.index.evaluate_at(inputs, indices)]

    def get_details(self, inputs: Inputs, index: Shape) -> tuple[Detail, ...]:
        code = gather_elements(self.index.values(inputs), tuple(np.array([i]) for i in index))[0]
        return (Detail(self.index.title, code),)

    def show(self) -> str:
        return "its entry in a table of 256"
