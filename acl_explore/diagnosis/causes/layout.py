"""An input, the weights or the output has another memory layout."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise, permutations

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.operator_schema import Category
from acl_explore.core.types.shapes import Shape
from acl_explore.core.types.tensor import Tensor
from acl_explore.core.types.weight_formats import NAMES, WeightFormat
from acl_explore.diagnosis.comparison import LARGE_SIZE, OutputComparison
from acl_explore.diagnosis.configuration import OUTPUT, KernelConfiguration, OutputOrder
from acl_explore.diagnosis.hypothesis import Cause, FaultHypothesis, format_tensor_name
from acl_explore.diagnosis.location import get_axis_letters, get_tensor_shape
from acl_explore.operators.weighted import is_depthwise

type Rearrangement = Callable[[np.ndarray], np.ndarray]

_COMMON_LAYOUTS = {"NCHW", "NCDHW", "OIHW", "HWIO", "OIDHW", "ODHWI", "O1HW", "1OHW", "IO", "OI"}


def _generate_hypotheses(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    case = comparison.case
    if not comparison.has_large_errors:
        return
    for name in (OUTPUT, *case.inputs):
        shape = get_tensor_shape(case, name)
        subject = f"{format_tensor_name(name)} {'were' if name == 'weights' else 'was'}"
        for axes, phrase, cost in _generate_axis_orders(case, name, shape):
            stored = partial(_transpose, [name], axes, False)
            yield FaultHypothesis(f"{subject} stored {phrase}", cost, stored, subject=name)
            is_involution = all(axes[a] == i and shape[a] == shape[i] for i, a in enumerate(axes))
            if not is_involution and (cost < 10 or math.prod(shape) <= LARGE_SIZE):
                assumed = partial(_transpose, [name], axes, True)
                yield FaultHypothesis(f"{subject} read {phrase}", cost + 1, assumed, subject=name)
    yield from _generate_channels_first(case)
    for text, cost, name, rearrange in _generate_rearrangements(case):
        apply = partial(KernelConfiguration.with_mapped_data, name=name, function=rearrange)
        yield FaultHypothesis(text, cost, apply, subject=name)
    if is_depthwise(case) and 1 < case.arrays["x"].shape[-1] < case.shape[-1]:
        text = "output channel c read input channel c mod channels, not c / depth multiplier"
        yield FaultHypothesis(text, 11, _tile_input_channels)
    if case.operator.category is Category.ARITHMETIC and not case.operator.is_commutative:
        yield FaultHypothesis(f"{' and '.join(case.inputs)} were swapped", 9, _reverse_operands)
    if case.operator.category is Category.NORMALIZATION:
        for axis in range(len(case.shape) - 1):
            text = f"the {case.op} ran along axis {axis}, not the last"
            yield FaultHypothesis(text, 9, partial(_normalize_along, axis))
    for name in ("stride", "dilation", "size"):
        if len(set(case.attrs.get(name) or ())) > 1:
            apply = partial(KernelConfiguration.with_case, **{name: case.attrs[name][::-1]})
            yield FaultHypothesis(f"the {name} was given in reverse order, width first", 11, apply)


def _generate_axis_orders(
    case: Case, name: str, shape: Shape
) -> Iterator[tuple[Shape, str, float]]:
    """Yield each permutation of the axes that changes the memory order, most common first."""
    letters, rank = get_axis_letters(case, name), len(shape)

    def format_layout(axes: Shape) -> str:
        return "".join(letters[axis] for axis in axes) if letters else ""

    def compute_rarity(axes: Shape) -> int:
        if format_layout(axes) in _COMMON_LAYOUTS or rank == 2 or axes == (2, 0, 1):
            return 0
        break_count = sum(b != a + 1 for a, b in pairwise((-1, *axes, rank)))
        return 2 if axes == tuple(range(rank))[::-1] else max(break_count, 3)

    seen = {tuple(axis for axis in range(rank) if shape[axis] > 1)}
    is_expensive = name != OUTPUT and math.prod(shape) > LARGE_SIZE
    max_rarity = 3 if is_expensive or (rank > 4 and name != case.operator.weight_input) else 6
    for axes in sorted(permutations(range(rank)), key=compute_rarity):
        memory_order = tuple(axis for axis in axes if shape[axis] > 1)
        if memory_order not in seen and compute_rarity(axes) <= max_rarity:
            seen.add(memory_order)
            layout = f"as {format_layout(axes)}, not {letters}"
            phrase = "transposed" if rank == 2 else layout if letters else f"in axis order {axes}"
            yield axes, phrase, 8 + compute_rarity(axes)


def _transpose(
    names: list[str], axes: Shape, is_assumed: bool, configuration: KernelConfiguration
) -> KernelConfiguration:
    """The memory has the order `axes` or, if `is_assumed`, is wrongly read as if it had."""
    for name in names:
        shape = get_tensor_shape(configuration.case, name)
        source_shape = tuple(shape[axis] for axis in axes) if is_assumed else shape
        permutation = tuple(map(int, np.argsort(axes))) if is_assumed else axes
        rearrange = partial(_permute_axes, source_shape, permutation)
        if name == OUTPUT:
            get_indices = partial(_get_source_indices, source_shape, permutation)
            configuration = replace(configuration, order=OutputOrder(get_indices, rearrange))
        else:
            configuration = configuration.with_mapped_data(name, rearrange)
    return configuration


def _permute_axes(shape: Shape, axes: Shape, data: np.ndarray) -> np.ndarray:
    return data.reshape(shape).transpose(axes).ravel()


def _get_source_indices(shape: Shape, axes: Shape, positions: np.ndarray) -> np.ndarray:
    indices = np.unravel_index(positions, [shape[axis] for axis in axes])
    return np.asarray(np.ravel_multi_index([indices[i] for i in np.argsort(axes)], shape))


def _generate_channels_first(case: Case) -> Iterator[FaultHypothesis]:
    rank, weights = len(case.shape), case.operator.weight_input
    inputs = [name for name, x in case.arrays.items() if x.ndim == rank and name != weights]
    if rank < 3 or not inputs:
        return
    axes = (0, rank - 1, *range(1, rank - 1)) if rank > 3 else (2, 0, 1)

    def run_channels_first(names: list[str], base: KernelConfiguration) -> KernelConfiguration:
        return _transpose([OUTPUT], axes, False, _transpose(names, axes, True, base))

    text = "the input and the output were treated as channels-first"
    yield FaultHypothesis(text, 10, partial(run_channels_first, inputs))
    if weights and case.arrays[weights].ndim == rank:
        text = "the input, the weights and the output were treated as channels-first"
        yield FaultHypothesis(text, 11, partial(run_channels_first, [*inputs, weights]))
    for is_assumed, verb in enumerate(("stored", "read")) if len(inputs) > 1 else ():
        apply = partial(_transpose, inputs, axes, bool(is_assumed))
        yield FaultHypothesis(f"both inputs were {verb} as channels-first", 10, apply)


def _generate_rearrangements(case: Case) -> Iterator[tuple[str, float, str, Rearrangement]]:
    x, weights = case.arrays.get("x"), case.arrays.get("weights")
    if x is not None and x.ndim > 2 and x.shape[-1] == 3:
        yield "the input's channels were reversed, as in BGR", 11, "x", partial(np.flip, axis=-1)
    if x is None or weights is None:
        return
    letters, channel_count = get_axis_letters(case, "weights"), x.shape[-1]
    kernel_axes = tuple(axis for axis, letter in enumerate(letters) if letter in "DHW")
    if any(weights.shape[axis] > 1 for axis in kernel_axes):
        text = "the kernel was flipped, as in a true convolution"
        yield text, 11, "weights", partial(np.flip, axis=kernel_axes)
    if "I" not in letters and 1 < channel_count < weights.shape[-1]:
        for inner_length in (channel_count, weights.shape[-1] // channel_count):
            text = "the weights' channel and depth multiplier axes were swapped"
            yield text, 11, "weights", partial(_transpose_last_axis, inner_length)
    if not kernel_axes and x.ndim <= 2:
        for divisor in [n for n in range(2, channel_count) if channel_count % n == 0][:24]:
            text = f"the input was flattened channels-first, from {divisor} channels"
            yield text, 13, "x", partial(_transpose_last_axis, divisor)
    if letters.startswith("O") and weights.size <= LARGE_SIZE:
        for format in map(WeightFormat, NAMES[1:]):
            is_dense = math.prod(format.compute_stored_shape(weights.shape)) == weights.size
            if is_dense and not format.bfloat16:
                yield f"the weights were already in {format.name}", 13, "weights", format.reorder
                restore = partial(format.restore, shape=weights.shape)
                yield f"the weights were read as {format.name}", 13, "weights", restore


def _transpose_last_axis(inner_length: int, data: np.ndarray) -> np.ndarray:
    return data.reshape(*data.shape[:-1], -1, inner_length).swapaxes(-1, -2)


def _tile_input_channels(configuration: KernelConfiguration) -> KernelConfiguration:
    x, channel_count = configuration.case.arrays["x"], configuration.case.shape[-1]
    return configuration.with_data("x", np.tile(x, channel_count // x.shape[-1]))


def _reverse_operands(configuration: KernelConfiguration) -> KernelConfiguration:
    inputs = configuration.case.inputs
    return configuration.with_case(**dict(zip(inputs, [*inputs.values()][::-1], strict=True)))


def _normalize_along(axis: int, configuration: KernelConfiguration) -> KernelConfiguration:
    x = configuration.case.inputs["x"]
    moved = configuration.case.replace(x=Tensor(np.moveaxis(x.data, axis, -1), x.type))
    values = np.moveaxis(moved.run(configuration.runtime).codes, -1, axis).ravel()
    return configuration.with_patch(lambda _, positions: values[positions])


CAUSE = Cause(
    "layout",
    _generate_hypotheses,
    "Check the axis order in which each buffer is written and read. Shapes here are in NumPy's "
    "order; ACL lists them in reverse, and its tensors are NCHW by default.",
    similar_causes=("parameter",),
)
