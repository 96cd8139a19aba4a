"""The broadcast view: shape alignment, repeated elements, and the loop that computes each one."""

import math
from collections.abc import Iterator

import numpy as np

from acl_explore.core.errors import NotModelled, Rejected
from acl_explore.core.types.shapes import Shape
from acl_explore.plots.chart import Chart
from acl_explore.plots.palette import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PINK,
    RED,
    TRANSLUCENT_GREY,
    apply_opacity,
    parse_rgba,
)
from acl_explore.plots.panels import SPACER, Axis, Image, Labels, Mark, Panel, Rectangles
from acl_explore.plots.tensor_panels import ELEMENT_KEY, arrange_panels
from acl_explore.plots.tensor_slices import TensorSlice
from acl_explore.plots.view_model import CaseViewModel

_LOOP_COLOURS = {"vector body": GREEN, "shorter vector": PINK, "scalar tail": ORANGE, "": GREEN}


def build_broadcast_charts(model: CaseViewModel) -> Iterator[Chart]:
    """Plot the aligned shapes, each broadcast input, and the kernel's vector body and tail."""
    case = model.case
    if not case.operator.is_pointwise:
        raise ValueError(f"{case.op} does not broadcast")
    shapes = {name: tensor.shape for name, tensor in case.inputs.items()}
    if case.shape_error:
        yield Chart(_build_alignment_panel(shapes), SPACER, height=165)
        return
    output_slice = TensorSlice(case.inferred_shape, model.element)
    yield from arrange_panels(
        _build_alignment_panel(shapes | {"output": output_slice.shape}),
        *(_build_input_panel(name, shape, output_slice) for name, shape in shapes.items()),
        *_build_loop_panels(model, output_slice),
    )


def _build_alignment_panel(shapes: dict[str, Shape]) -> Panel:
    rank, marks, legend = max(1, *map(len, shapes.values())), list[Mark](), {}
    for row, shape in enumerate(shapes.values()):
        for axis in range(-rank, 0):
            sizes = {other[axis] for other in shapes.values() if len(other) >= -axis} - {1}
            size = shape[axis] if len(shape) >= -axis else None
            colour = TRANSLUCENT_GREY
            if len(sizes) > 1 or (sizes and size not in sizes):
                label, colour = ("incompatible", RED) if len(sizes) > 1 else ("repeated", BLUE)
                legend[label] = colour = apply_opacity(colour, 0.45)
            marks.append(Rectangles(axis - 0.46, axis + 0.46, row - 0.42, row + 0.42, colour))
            marks.append(Labels(axis, row, [str(size or "(1)")], size=13))
    x = Axis("axis", (-max(rank, 2) - 0.5, -0.5), ticks={a: str(a) for a in range(-rank, 0)})
    y = Axis(limits=(len(shapes) - 0.5, -0.5), ticks=dict(enumerate(shapes)))
    return Panel("shapes", marks, x, y, legend=[*legend.items()], subtitle="right-aligned")


def _build_category_image(
    output_slice: TensorSlice, categories: np.ndarray, legend: list[tuple[str, str]]
) -> Image:
    """Colour each element as the entry of `legend` that `categories` indexes."""
    colours = np.array([parse_rgba(colour) for _, colour in legend])
    return output_slice.build_image(colours.take(output_slice.extract_max_pooled(categories), 0))


def _build_input_panel(name: str, shape: Shape, output_slice: TensorSlice) -> Panel:
    """Show an input at the output's shape, with the cursor on the stored value that is read."""
    is_stored = np.zeros(output_slice.shape, np.uint8)
    sizes = ((1,) * is_stored.ndim + shape)[len(shape) :]
    is_stored[tuple(map(slice, sizes))] = 1
    source = TensorSlice(output_slice.shape, np.mod(output_slice.element, sizes).tolist())
    legend = [("repeated", apply_opacity(BLUE, 0.25)), ("stored", BLUE)]
    read_count = is_stored.size // math.prod(shape)
    return Panel(
        name + output_slice.label,
        [_build_category_image(output_slice, is_stored, legend), *source.build_cursor()],
        key=ELEMENT_KEY,
        legend=legend[::-1] if read_count > 1 else legend[1:],
        subtitle="each value is read " + (f"{read_count:,} times" if read_count > 1 else "once"),
    )


def _build_loop_panels(model: CaseViewModel, output_slice: TensorSlice) -> Iterator[Panel]:
    """Yield no panel if the runtime has no recipe for the case."""
    try:
        recipe = model.case.recipe(model.runtime)
    except Rejected, NotModelled:
        return
    loop_indices = np.zeros(output_slice.shape, np.uint8)
    for index, (_, _, start) in enumerate(recipe.parts):
        loop_indices.reshape(-1, recipe.row)[:, start:] = index
    legend = [
        (
            f"{name} {np.count_nonzero(loop_indices == index):,}" if name else "one loop",
            _LOOP_COLOURS.get(name, GREY),
        )
        for index, (name, _, _) in enumerate(recipe.parts)
    ]
    image = _build_category_image(output_slice, loop_indices, legend)
    marks, title = [image, *output_slice.build_cursor()], "output" + output_slice.label
    yield Panel(title, marks, key=ELEMENT_KEY, legend=legend, subtitle=recipe.kernel)
