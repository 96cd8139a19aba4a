"""The kernel computed a neighbouring case: another attribute value, operator or operand order."""

from collections.abc import Iterator
from functools import partial
from itertools import permutations
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.operator_schema import Operator, get_operators
from acl_explore.diagnosis.acceptance import MAX_MINIMAL_SIZE
from acl_explore.diagnosis.attribute_variants import (
    generate_attribute_variants,
    generate_same_padding,
)
from acl_explore.diagnosis.comparison import OutputComparison
from acl_explore.diagnosis.configuration import KernelConfiguration
from acl_explore.diagnosis.hypothesis import Cause, FaultHypothesis

# Other causes cover these attributes, or they do not change the mathematical result.
_SKIPPED_ATTRIBUTES = {"activation", "rounding", "overflow", "exclude_padding", "multiplier"}
_SKIPPED_ATTRIBUTES |= {"fast_math", "weight_format", "layout", "weights_layout", "output_layout"}
_MAX_PERMUTED_OPERANDS = 4


def _generate_hypotheses(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    if not comparison.has_large_errors and comparison.size > MAX_MINIMAL_SIZE:
        return
    case = comparison.case
    for name, value in generate_attribute_variants(case):
        if name in _SKIPPED_ATTRIBUTES:
            continue
        is_default = value == case.operator.attrs[name].default
        cost = 10 if is_default or isinstance(value, str) else 13
        text = f"{name} was {value}, not {case.attrs[name]}"
        yield FaultHypothesis(text, cost, partial(_change_attribute, name, value, False))
        if name in ("stride", "dilation", "size") and np.any(case.attrs.get("padding")):
            text += ", with the SAME padding for that"
            yield FaultHypothesis(text, cost + 1, partial(_change_attribute, name, value, True))
    for operator in get_operators().values():
        is_similar = (operator.inputs, operator.category) == (
            case.operator.inputs,
            case.operator.category,
        )
        if is_similar and operator is not case.operator:
            text = f"the operator was {operator.name}, not {case.op}"
            yield FaultHypothesis(text, 10, partial(_change_operator, operator))
    yield from _generate_operand_hypotheses(case)


def _change_attribute(
    name: str, value: Any, uses_same_padding: bool, configuration: KernelConfiguration
) -> KernelConfiguration:
    """A windowed kernel keeps its output shape, so its input is cropped or padded to match."""
    original = configuration.case
    case = original.replace(**{name: value})
    if not (case.operator.build_windows and "padding" in case.attrs) or (
        case.shape == original.shape and not uses_same_padding
    ):
        return configuration.with_call(case)
    if case.shape_error:
        raise ValueError(case.shape_error)
    windows = case.operator.build_windows(case)
    padding = next(generate_same_padding(case)) if uses_same_padding else case.attrs["padding"]
    crop, new_padding = [slice(None)], []
    for axis, (before, _) in enumerate(padding):
        span = (windows.kernel[axis] - 1) * windows.dilation[axis] + 1
        length = (original.shape[axis + 1] - 1) * windows.stride[axis] + span - before
        crop.append(slice(max(length, 1)))
        new_padding.append((before, max(length - windows.size[axis], 0)))
    changes = {name: value} | {"padding": tuple(new_padding)}
    return configuration.with_data("x", case.arrays["x"][tuple(crop)], **changes)


def _change_operator(operator: Operator, configuration: KernelConfiguration) -> KernelConfiguration:
    case = configuration.case
    attrs = {name: value for name, value in case.attrs.items() if name in operator.attrs}
    return configuration.with_call(Case(operator.name, case.inputs, case.output, attrs))


def _generate_operand_hypotheses(case: Case) -> Iterator[FaultHypothesis]:
    special = *case.operator.constant_inputs, *case.operator.fixed_dtype_tensors
    names = tuple(name for name in case.inputs if name not in special)
    if not 1 < len(names) <= _MAX_PERMUTED_OPERANDS:
        return
    orders = {
        order: f"the operands were in the order {', '.join(order)}" for order in permutations(names)
    }
    for name in names:
        orders[(name,) * len(names)] = (
            f"{name} was read for {'both' if len(names) == 2 else 'all'} operands"
        )
    for order, text in orders.items():
        if order != names:
            sources = dict(zip(names, order, strict=True))
            yield FaultHypothesis(text, 10 + len(names) / 2, partial(_move_operands, sources, True))
            text += ", but each position kept its scale and offset"
            yield FaultHypothesis(
                text, 11 + len(names) / 2, partial(_move_operands, sources, False)
            )


def _move_operands(
    sources: dict[str, str], moves_types: bool, configuration: KernelConfiguration
) -> KernelConfiguration:
    inputs = configuration.case.inputs
    configuration = configuration.with_case(**{n: inputs[source] for n, source in sources.items()})
    return (
        configuration
        if moves_types
        else configuration.with_types({n: inputs[n].type for n in sources})
    )


CAUSE = Cause(
    "parameter",
    _generate_hypotheses,
    "Print the attributes, the operator and the operands that reach the kernel, and compare them "
    "with the case's. Either of the two may be the wrong one.",
    is_structural=True,
)
