"""The Sources of the operators that move elements."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from acl_explore.core.recipes.recipe import Recipe, evaluate_steps_at
from acl_explore.core.recipes.step import (
    Context,
    Detail,
    Inputs,
    KernelSource,
    Program,
    Read,
    Source,
)
from acl_explore.core.types.shapes import Shape
from acl_kernels.arithmetic import Rounding
from acl_kernels.broadcast import concatenate, pad_array
from acl_kernels.strided_copy import copy_strided


def make_contiguous(view: np.ndarray) -> np.ndarray:
    """Return `view` in C order, copied only if it is not."""
    if view.flags.c_contiguous:
        return view
    out = np.empty(view.shape, view.dtype)
    copy_strided(out, view)
    return out


@dataclass(frozen=True, eq=False)
class Move(Source):
    """Its values are the complete output, so it needs no second pass if no step follows."""

    def fuse(self, program: Program, shape: Shape) -> Callable[[Inputs], np.ndarray] | None:
        return self.values if len(program.formula.outline) == 1 else None


@dataclass(frozen=True, eq=False)
class Reshaped(Move):
    shape: Shape
    label = "read x"

    def values(self, inputs: Inputs) -> np.ndarray:
        return inputs["x"].reshape(self.shape)

    def show(self, *_: Any, **__: Any) -> str:
        return "the element of x at the same flat index"


@dataclass(frozen=True, eq=False)
class Rearranged(Move):
    """The result of `rearrange(attrs, inputs, padding_code)`, a NumPy function of the inputs."""

    rearrange: Callable[..., np.ndarray]
    attrs: tuple[tuple[str, Any], ...]
    padding_code: int
    label = "read x"

    def values(self, inputs: Inputs) -> np.ndarray:
        return make_contiguous(self.rearrange(dict(self.attrs), inputs, self.padding_code))

    def get_details(self, inputs: Inputs, index: Shape) -> tuple[Detail, ...]:
        x = inputs["x"]
        flat_indices = np.arange(x.size, dtype=np.int32).reshape(x.shape)
        source = self.rearrange(dict(self.attrs), {**inputs, "x": flat_indices}, -1)[index]
        element = (
            f"x{list(map(int, np.unravel_index(source, x.shape)))}" if source >= 0 else "padding"
        )
        return (Detail("flat input index", source, element),)

    def show(self, *_: Any, **__: Any) -> str:
        return "the code, unchanged"


@dataclass(frozen=True, eq=False)
class Padded(KernelSource):
    padding: tuple[Shape, ...]
    constant: Any
    label = "read x or the padding"

    def compute(self, context: Context) -> np.ndarray:
        x = context.read(Read("x"))
        return context.call(pad_array, x, self.padding, np.array(self.constant).astype(x.dtype)[()])

    def show(self, *_: Any, **__: Any) -> str:
        return f"x, with {self.constant} around it"


@dataclass(frozen=True, eq=False)
class Concatenated(KernelSource):
    """The results of one recipe for each input, concatenated along `axis`."""

    segments: tuple[Recipe, ...]
    axis: int
    label = "join"

    def compute(self, context: Context) -> np.ndarray:
        return context.call(concatenate, self.axis, *map(context.compute_recipe, self.segments))

    def get_details(self, inputs: Inputs, index: Shape) -> tuple[Detail, ...]:
        segment_index = list(index)
        for segment in self.segments:
            if segment_index[self.axis] < segment.shape[self.axis]:
                break
            segment_index[self.axis] -= segment.shape[self.axis]
        part = segment.get_part_at(int(np.ravel_multi_index(segment_index, segment.shape)))
        values = evaluate_steps_at(part.steps, inputs, tuple(np.array([i]) for i in segment_index))
        formulas = [f"at {segment_index}{', in the ' if part.name else ''}{part.name}"]
        formulas += [s.show(str(x[0])) for s, x in zip(part.steps[1:], values, strict=False)]
        lines = zip(part.steps, values, formulas, strict=True)
        return tuple(Detail(step.title, x[0], formula) for step, x, formula in lines)

    def with_rounding(self, rounding: Rounding) -> Self:
        return replace(self, segments=tuple(segment.what_if(rounding) for segment in self.segments))

    def show(self, *_: Any, **__: Any) -> str:
        return f"along axis {self.axis}"
