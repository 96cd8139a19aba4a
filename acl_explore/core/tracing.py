"""The intermediate values of one output element, from the input codes to the output code."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from acl_explore.core import parsing
from acl_explore.core.analysis.reference import compute_reference_at
from acl_explore.core.operator_call import OperatorCall
from acl_explore.core.recipes.recipe import Recipe, evaluate_steps_at, gather_parameters
from acl_explore.core.recipes.step import Detail, Read, Source, Step, gather_elements
from acl_explore.core.text_formatting import (
    Report,
    format_html_pre,
    format_html_text,
    format_number,
)
from acl_explore.core.types.dtypes import TensorType
from acl_explore.core.types.shapes import Shape


class TraceStep(NamedTuple):
    name: str
    value: Any  # a NumPy scalar of the type that the runtime holds it in
    formula: str
    details: tuple[Detail, ...] = ()  # its operands: a window, its weights, partial sums


class Trace(Report, list[TraceStep]):
    """The steps in order. The last value is the output code."""

    header = ("step", "formula", "value", "type")

    def __init__(self, case: OperatorCall, recipe: Recipe, index: Any, runtime: str) -> None:
        self.case, self.recipe, self.runtime = case, recipe, runtime
        self.element = validate_index(index, recipe.shape)
        self.flat_index = int(np.ravel_multi_index(self.element, recipe.shape))
        self.in_tail = bool(recipe.is_in_tail(self.flat_index))
        self._indices = tuple(np.array([i]) for i in self.element)
        self.part, steps, _ = recipe.get_part_at(self.flat_index)
        stack: list[str] = []
        for step, values in zip(
            steps, evaluate_steps_at(steps, case.arrays, self._indices), strict=True
        ):
            operands = [stack.pop() for _ in range(step.arity)][::-1]
            self.append(self._build_step(step, values[0], operands))
            stack.append(format_number(values[0]))

    def _build_step(self, step: Step, value: Any, operands: list[str]) -> TraceStep:
        if isinstance(step, Read) and step.input in self.case.inputs:
            return TraceStep(step.title, value, self._describe_input(step.input, value))
        if isinstance(step, Source):
            details = step.get_details(self.case.arrays, self.element)
            return TraceStep(step.title, value, step.show(), details)
        local = gather_parameters(step, self._indices)
        scalars = {key: array.flat[0] for key, array in local.get_parameters().items()}
        return TraceStep(step.title, value, local.with_fields(scalars).show(*operands))

    def _describe_input(self, name: str, code: Any) -> str:
        tensor = self.case.inputs[name]
        components = zip(self.element[::-1], tensor.shape[::-1], strict=False)
        element = f"{name}[{', '.join([str(i % n) for i, n in components][::-1])}]"
        if tensor.scale is None:
            return element
        scale, offset = self._get_parameters(tensor.type, tensor.shape)
        return f"{element}, which dequantises to {scale * (float(code) - offset):.7g}"

    def _get_parameters(self, type: TensorType, shape: Shape) -> tuple[float, float]:
        """Return the scale and the offset of the element that pairs with the traced one."""
        parameters = type.expand_scales(shape), type.expand_offsets(shape)
        scale, offset = (float(gather_elements(x, self._indices)[0]) for x in parameters)
        return scale, offset

    @cached_property
    def exact(self) -> float:
        """The exact result in real units."""
        return compute_reference_at(self.case, self.flat_index)

    def title(self) -> str:
        part = f", {self.part}" if self.part else ""
        kernel = f" ({self.recipe.kernel}{part})" if self.recipe.kernel else ""
        return f"{self.case.op}[{', '.join(map(str, self.element))}] on {self.runtime}{kernel}"

    def iterate_rows(self) -> Iterator[Sequence[object]]:
        for step in self:
            for detail in step.details:
                if not np.ndim(detail.value):
                    yield f"· {detail.name}", detail.formula, format_number(detail.value), ""
            yield step.name, step.formula, format_number(step.value), step.value.dtype

    def notes(self) -> Iterator[str]:
        out, code = self.case.output, float(self[-1].value)
        scale, offset = self._get_parameters(out, self.recipe.shape)
        exact_code = self.exact / scale + offset
        if out.scale is None:
            yield f"Exact result {self.exact:.10g}; error {code - exact_code:+.4g}."
        else:
            yield (
                f"Exact result {self.exact:.7g}, or code {exact_code:.4f}. The output {code:.10g} "
                f"dequantises to {scale * (code - offset):.7g}: an error of "
                f"{code - exact_code:+.4f}{'' if out.dtype.is_float else ' LSB'}."
            )
        yield from (f"Assumes {assumption}." for assumption in self.recipe.assumptions)
        if self.recipe.bound:
            yield "Not bit-exact: the real library's result lies within the result's bound."
        for fault in self.recipe.find_faults(self.case.arrays):
            yield f"Known bug of {self.runtime}: {fault}"

    def _iterate_grids(self) -> Iterator[tuple[str, str]]:
        for step in self:
            for detail in step.details:
                if np.ndim(detail.value):
                    padded = detail.padding is not None and detail.padding.any()
                    caption = f"{detail.name} {detail.value.shape}"
                    yield caption + (", * is padding" if padded else ""), _format_grid(detail)

    def __repr__(self) -> str:
        return "\n".join(
            [super().__repr__(), *(f"{name}:\n{grid}" for name, grid in self._iterate_grids())]
        )

    def _repr_html_(self) -> str:
        grids = "".join(
            f"<div>{format_html_text(n)}{format_html_pre(grid)}</div>"
            for n, grid in self._iterate_grids()
        )
        row = f'<div style="display:flex;flex-wrap:wrap;gap:0 24px">{grids}</div>'
        return super()._repr_html_() + row


def _format_grid(detail: Detail, max_count: int = 9) -> str:
    """Return one line for each window position, with one column for each channel."""
    values = np.reshape(detail.value, (-1, detail.value.shape[-1]))
    padding = np.broadcast_to(
        False if detail.padding is None else detail.padding, detail.value.shape
    )
    displayed = zip(values[:max_count, :max_count], padding.reshape(values.shape), strict=False)
    cells = [
        [format_number(x) + " *"[int(pad)] for x, pad in zip(*row, strict=False)]
        for row in displayed
    ]
    width = max(len(cell) for row in cells for cell in row)
    more = " …" if values.shape[1] > max_count else ""
    lines = [" ".join(cell.rjust(width) for cell in row) + more for row in cells]
    return "\n".join(lines + ["…"] * (len(values) > max_count))


def validate_index(index: Any, shape: Shape) -> Shape:
    if np.ndim(index) == 0:
        size = math.prod(shape)
        flat = parsing.parse_integer("the flat index", index, -size, size - 1) % size
        return tuple(map(int, np.unravel_index(flat, shape)))
    if len(index) != len(shape):
        raise ValueError(
            f"index must have {len(shape)} components for output shape {shape}; got {tuple(index)}"
        )
    return tuple(
        parsing.parse_integer(f"the index on axis {axis}", i, -n, n - 1) % n
        for axis, (i, n) in enumerate(zip(index, shape, strict=True))
    )
