"""Floats were stored or summed in another precision."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from acl_explore.core.operator_schema import Category
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Inputs
from acl_explore.core.recipes.steps import Difference, Sum
from acl_explore.core.types.weight_formats import to_bfloat16
from acl_explore.diagnosis.comparison import OutputComparison, find_mismatches
from acl_explore.diagnosis.configuration import KernelConfiguration
from acl_explore.diagnosis.generic_recipes import GenericRecipeBuilder
from acl_explore.diagnosis.hypothesis import Cause, FaultHypothesis

type Conversion = Callable[[np.ndarray], np.ndarray]

_MIN_F16 = 2.0**-24


def _round_to_f16(x: np.ndarray) -> np.ndarray:
    return x.astype(np.float16).astype(x.dtype)


def _truncate_bits(bit_count: int, x: np.ndarray) -> np.ndarray:
    bits = x.astype(np.float32).view(np.uint32)
    return np.asarray(bits >> bit_count << bit_count).view(np.float32)


_CONVERSIONS: dict[str, tuple[Conversion, int]] = {  # with the float32 fraction bits that it drops
    "rounded to F16": (_round_to_f16, 13),
    "rounded to bfloat16": (to_bfloat16, 16),
    "truncated to bfloat16": (partial(_truncate_bits, 16), 16),
    "truncated to 10 fraction bits, as in TF32": (partial(_truncate_bits, 13), 13),
}


def _generate_hypotheses(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    case = comparison.case
    if case.output.dtype.is_float and comparison.bound is None:
        create_hypothesis = partial(FaultHypothesis, cost=6, subject="kernel")
        text = "the result was computed in float64, and rounded once"
        yield create_hypothesis(text, apply=KernelConfiguration.with_exact_kernel)
        apply = partial(KernelConfiguration.with_kernel, kernel=_build_float32_recipe)
        yield create_hypothesis("the result was computed in float32", apply=apply)
        has_float_input = "x" in case.inputs and case.inputs["x"].dtype.is_float
        if has_float_input and (case.operator.is_nonlinear or case.operator.is_average(case)):
            yield OPERATION_ORDER
    yield from _generate_conversions(comparison)


def _generate_conversions(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    case = comparison.case
    inputs = [name for name, array in case.arrays.items() if array.dtype.kind == "f"]
    groups = {"the inputs": inputs} if inputs else {}
    if (weights := case.operator.weight_input) and weights in inputs:
        groups["the input and the weights"] = [name for name in inputs if name != "bias"]
        groups["the weights"] = [weights]
    uncertainty = comparison.observed.select(comparison.sample_rows).uncertainty
    for phrase, (convert, dropped_bits) in _CONVERSIONS.items():
        # Representable observed values are evidence only if the predicted ones are not.
        observed_changes, predicted_changes = (
            find_mismatches(convert(values), values, uncertainty).sum()
            for values in (comparison.sample_observed, comparison.sample_predicted)
        )
        is_converted = case.output.dtype.is_float and bool(
            predicted_changes and not observed_changes
        )
        for rank, (subject, names) in enumerate(groups.items()):
            text = f"{subject} were {phrase}" + ", and so was the output" * is_converted
            yield FaultHypothesis(
                text, 9 + rank, partial(_convert_tensors, names, convert, is_converted)
            )
        if is_converted:
            apply = partial(_convert_tensors, [], convert, True)
            yield FaultHypothesis(f"the output was {phrase}", 8, apply)
        if is_converted and predicted_changes > 3:
            text = f"every step was {phrase}: the errors are within the bound for that precision"
            yield FaultHypothesis(text, 16, partial(_widen_bound, 2.0**dropped_bits))


def _build_float32_recipe(builder: GenericRecipeBuilder) -> Recipe:
    if builder.accumulator:
        multiplier = builder.compute_multiplier(np.float32)
        return builder.build_recipe(builder.build_rescaled(np.float32, multiplier))
    return builder.build_recipe(builder.build_real(np.float32))


def _build_bounded_recipe(builder: GenericRecipeBuilder) -> Recipe:
    """Return the exact result, with a bound for any order of operations in x's precision."""
    case, x = builder.case, builder.case.inputs["x"]

    def compute_bound(inputs: Inputs) -> np.ndarray:
        if case.operator.is_average(case):
            magnitude = case.replace(x=np.abs(x.data)).reference()
            rounding_count = builder.term_count + 2
        elif case.operator.category is Category.NORMALIZATION:
            exponent_range = np.ptp(x.real, axis=-1, keepdims=True) * abs(case.attrs.get("beta", 1))
            magnitude = np.abs(case.reference())
            rounding_count = case.shape[-1] + 2 * exponent_range + 8
        else:
            magnitude, rounding_count = np.abs(case.reference()) + np.minimum(np.abs(x.real), 1), 8
        info = np.finfo(x.codes.dtype)
        return np.asarray(rounding_count * info.eps / 2 * magnitude + info.smallest_subnormal)

    return replace(builder.build_exact(), bound=compute_bound)


OPERATION_ORDER = FaultHypothesis(
    "the least significant bits differ, as with another order of operations",
    8,
    partial(KernelConfiguration.with_kernel, kernel=_build_bounded_recipe),
    "precision",
    "kernel",
)


def _convert_tensors(
    names: list[str], convert: Conversion, converts_output: bool, configuration: KernelConfiguration
) -> KernelConfiguration:
    for name in names:
        configuration = configuration.with_data(name, convert(configuration.case.arrays[name]))
    return configuration.with_output_map(convert) if converts_output else configuration


def _widen_bound(factor: float, configuration: KernelConfiguration) -> KernelConfiguration:
    def add_bound(recipe: Recipe, builder: GenericRecipeBuilder) -> Recipe:
        case = builder.case

        def compute_bound(inputs: Inputs) -> np.ndarray:
            if recipe.bound:
                return recipe.bound(inputs) + _MIN_F16 / factor
            # A sum's error is relative to its operands, and any other error to the result.
            formula = case.operator.formula(case) if case.operator.formula else ()
            is_sum = any(isinstance(step, Sum | Difference) for step in formula)
            operands = [np.abs(array) for array in inputs.values() if is_sum]
            return 2.0**-22 * sum(operands, np.abs(case.reference())) + _MIN_F16 / factor

        return replace(recipe, bound=compute_bound)

    return replace(configuration.with_edit(add_bound), bound_fraction=factor)


CAUSE = Cause(
    "precision",
    _generate_hypotheses,
    "Check for fast_math, an F16 delegate or a half-precision buffer. Floats summed in another "
    "order differ in their least significant bits, so compare them against the error bound.",
)
