"""A value wrapped where it should saturate, or the reverse, or overflowed an intermediate type."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from acl_explore.core.recipes.accumulate import Accumulate
from acl_explore.core.recipes.recipe import evaluate_steps_at
from acl_explore.core.recipes.reductions import AxisSum, WindowSum
from acl_explore.core.recipes.step import Step, Steps
from acl_explore.core.recipes.steps import Cast, Clamp, Combine, Narrow, Subtract
from acl_explore.diagnosis.accumulation_faults import (
    DotProductError,
    DotProducts,
    get_dot_product_source,
    with_dot_product_error,
)
from acl_explore.diagnosis.comparison import OutputComparison
from acl_explore.diagnosis.configuration import KernelConfiguration, RecipeFactory
from acl_explore.diagnosis.hypothesis import Cause, FaultHypothesis, format_tensor_name
from acl_kernels.arithmetic import Number, Overflow, get_limits, narrow

type Narrowing = Callable[[np.ndarray], np.ndarray]

_VERBS = {Overflow.WRAP: "wrapped", Overflow.SATURATE: "saturated"}
_BYTE_TYPES: tuple[Number, ...] = np.int8, np.uint8
_INT16_LIMITS = get_limits(np.int16)


def _generate_hypotheses(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    case, configuration = comparison.case, comparison.configuration
    dtype = case.output.dtype
    if not comparison.has_large_errors and (comparison.has_only_small_errors or dtype.low == 0):
        return
    if not dtype.is_float:
        yield from _generate_output_hypotheses(comparison)
    if not comparison.has_large_errors:
        return
    yield from _generate_narrow_intermediates(comparison, configuration, 11)
    yield from _generate_narrow_intermediates(comparison, configuration.with_exact_kernel(), 19)
    if case.operator.formula is None and case.operator.offset_sign > 0:
        yield from _generate_byte_subtractions(comparison)
    if sums := get_dot_product_source(comparison.builder):
        for text, cost, compute_error in _generate_sum_errors(sums):
            apply = partial(with_dot_product_error, compute_error=compute_error)
            yield FaultHypothesis(text, cost, apply)


def _generate_output_hypotheses(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    dtype, subject = comparison.case.output.dtype, "results outside the output's range"
    text = f"{subject} wrapped, and did not saturate"
    yield FaultHypothesis(text, 7, _wrap_output)
    yield FaultHypothesis(text, 8, partial(_wrap_output, uses_exact_kernel=True))
    yield FaultHypothesis(
        f"{subject} saturated, and did not wrap",
        7,
        lambda c: c.with_edit(lambda recipe, _: recipe.what_if(overflow=Overflow.SATURATE)),
    )
    if dtype.low < 0:
        yield FaultHypothesis(
            f"results saturated at {dtype.low + 1}, as for a symmetric range, not at {dtype.low}",
            12,
            lambda c: c.with_output_map(lambda values: np.maximum(values, dtype.low + 1)),
        )
    if comparison.observed.values.itemsize > np.dtype(dtype.storage).itemsize:
        apply = partial(_wrap_output, storage=np.int32)
        yield FaultHypothesis(f"{subject} were not saturated", 8, apply)


def _wrap_output(
    configuration: KernelConfiguration,
    storage: Number | None = None,
    uses_exact_kernel: bool = False,
) -> KernelConfiguration:
    """`uses_exact_kernel` is for a runtime that has no saturation step, as with a lookup table."""
    dtype = configuration.case.output.dtype
    # A RELU's lower bound may equal the type's minimum, and still clamps.
    open_low = dtype.low - bool(uses_exact_kernel and configuration.builder.fused_activation)

    def remove_saturation(steps: Steps) -> Iterator[Step]:
        for step in steps:
            if isinstance(step, Clamp):  # an activation's unbounded side is the type's limit
                low, high = map(step.low.dtype.type, get_limits(step.low.dtype))
                yield Clamp(
                    step.low if step.low > open_low else low,
                    step.high if step.high < dtype.high else high,
                )
            elif not isinstance(step, Narrow):
                yield step
        yield Narrow(storage or dtype.compute_type, Overflow.WRAP)

    base = configuration.with_exact_kernel() if uses_exact_kernel else configuration
    return base.with_steps(remove_saturation)


def _generate_narrow_intermediates(
    comparison: OutputComparison, configuration: KernelConfiguration, cost: float
) -> Iterator[FaultHypothesis]:
    """Store each sum, product or difference in each type that its sampled values overflow."""
    case, steps = comparison.case, configuration.recipe.steps
    flat_indices = configuration.get_output_indices(comparison.sample_positions)
    indices = np.unravel_index(flat_indices, case.shape or (1,))
    for step, values in zip(steps, evaluate_steps_at(steps, case.arrays, indices), strict=True):
        if values.dtype.kind != "i" or not isinstance(
            step, Combine | Subtract | WindowSum | AxisSum
        ):
            continue
        byte_types = _BYTE_TYPES * (isinstance(step, Subtract) or not step.arity)
        for dtype, overflow in product((*byte_types, np.int16, np.uint16, np.int32), _VERBS):
            low, high = get_limits(np.dtype(dtype))
            is_relu = overflow is Overflow.SATURATE and not low and values.max() <= high
            if (values.min() < low or values.max() > high) and not is_relu:
                narrowing = Narrow(dtype, overflow), Cast(values.dtype.type)
                text = f"the step '{step.title}' {_VERBS[overflow]} in {dtype.__name__}"
                apply = partial(_insert_steps, configuration.kernel, step.title, narrowing)
                yield FaultHypothesis(text, cost, apply)


def _insert_steps(
    kernel: RecipeFactory | None, title: str, inserted: Steps, configuration: KernelConfiguration
) -> KernelConfiguration:
    def insert(steps: Steps) -> Iterator[Step]:
        for step in steps:
            yield from (step, *inserted) if step.title == title else (step,)

    return replace(configuration, kernel=kernel).with_steps(insert)


def _generate_byte_subtractions(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    """Subtract an offset in 8 bits, for operators whose recipes have no subtraction step."""
    case = comparison.case
    for name in comparison.configuration.select_quantized(case.inputs):
        data, offset = case.arrays[name], case.inputs[name].offset
        if case.inputs[name].dtype.bits != 8 or not offset:
            continue
        minimum, maximum = int(data.min()) - offset, int(data.max()) - offset
        for dtype, overflow in product(_BYTE_TYPES, _VERBS):
            low, high = get_limits(np.dtype(dtype))
            if minimum < low or maximum > high:
                subject = f"{format_tensor_name(name)} minus the offset"
                text = f"{subject} {_VERBS[overflow]} in {dtype.__name__}"
                apply = partial(_subtract_in_byte, name, dtype, overflow)
                yield FaultHypothesis(text, 11 + (dtype is np.uint8), apply, subject=name)


def _subtract_in_byte(
    name: str, dtype: Number, overflow: Overflow, configuration: KernelConfiguration
) -> KernelConfiguration:
    """The tensor keeps its dtype, so that the runtime still accepts the case."""
    tensor_type = configuration.get_type(name)
    offset = int(tensor_type.dtype.low - get_limits(np.dtype(dtype))[0])
    differences = configuration.case.arrays[name].astype(np.int16) - tensor_type.offset
    data = narrow(differences, dtype, overflow).astype(np.int16) + offset
    return configuration.with_type_fields(name, offset=offset).with_data(name, data)


def _generate_sum_errors(sums: Accumulate) -> Iterator[tuple[str, float, DotProductError]]:
    is_x_signed, is_weight_signed = sums.input_type == np.int8, sums.filters.dtype == np.int8
    weight_offset = int(np.max(sums.weight_offset))  # the generic accumulator has only one
    weight_shift, centered = 128 * (not is_weight_signed), (sums.input_offset, weight_offset)
    operands = {  # what is subtracted from the inputs and the weights before they are multiplied
        (0, 0): ("the raw codes", 10),
        (-128 * is_x_signed, weight_shift): ("uint8 inputs and int8 weights", 10),
        (128 * (not is_x_signed), weight_shift): ("int8 codes", 12),
    }
    operands.setdefault((0, weight_offset), ("raw inputs and weights minus their offset", 12))
    operands.setdefault(centered, ("the codes minus their offsets", 11))
    for overflow, verb in _VERBS.items():
        to_int16 = partial(narrow, dtype=np.int16, overflow=overflow)
        for shifts, (phrase, cost) in operands.items():
            text = f"pairs of products of {phrase} were summed in 16 bits, and {verb}"
            yield text, cost, partial(_compute_group_error, to_int16, shifts, 2)
        text = f"products 8 apart were summed in 16 bits, as by SMULL and SMLAL2, and {verb}"
        yield text, 12, partial(_compute_half_vector_error, to_int16)
        text = f"each product {verb} in 16 bits"
        yield text, 13, partial(_compute_group_error, to_int16, centered, 1)
        text = f"the accumulator {verb} in 16 bits"
        yield text, 10, partial(_compute_total_error, to_int16, True)
        yield f"{text}, before the bias", 11, partial(_compute_total_error, to_int16, False)
    yield "the accumulator saturated in 16 bits after each product", 13, _compute_running_error


def _compute_group_error(
    to_int16: Narrowing, shifts: tuple[Any, Any], group_size: int, operands: DotProducts
) -> np.ndarray:
    products = (operands.x - shifts[0]) * (operands.weights - shifts[1])
    sums = np.add.reduceat(products, np.arange(0, products.shape[1], group_size), axis=1)
    return np.asarray((to_int16(sums) - sums).sum(-1))


def _compute_half_vector_error(to_int16: Narrowing, operands: DotProducts) -> np.ndarray:
    products = np.pad(operands.x * operands.weights, ((0, 0), (0, -operands.x.shape[1] % 16)))
    sums = products.reshape(len(products), -1, 2, 8).sum(2)
    return np.asarray((to_int16(sums) - sums).sum((1, 2)))


def _compute_total_error(
    to_int16: Narrowing, includes_bias: bool, operands: DotProducts
) -> np.ndarray:
    total = operands.products.sum(-1) + includes_bias * operands.bias
    return np.asarray(to_int16(total) - total)


def _compute_running_error(operands: DotProducts) -> np.ndarray:
    products, (low, high) = operands.products, _INT16_LIMITS
    total = np.zeros(len(products), np.int64)
    for column in products.T:
        total = np.maximum(np.minimum(total + column, high), low)
    return np.asarray(total - products.sum(-1))


CAUSE = Cause(
    "overflow",
    _generate_hypotheses,
    "Check the width of each intermediate and the narrowing instructions: SQXTN saturates, but XTN "
    "and a C cast wrap. On x86 without VNNI, PMADDUBSW saturates each pair of products.",
)
