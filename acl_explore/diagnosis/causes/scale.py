"""A scale or a multiplier is wrong: by a factor, by one ULP, in its encoding, or per channel."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations, product
from typing import Any

import numpy as np

from acl_explore.core.recipes import execution
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Inputs
from acl_explore.core.recipes.steps import Cast, Multiply
from acl_explore.core.text_formatting import format_float32
from acl_explore.diagnosis.causes.channel_scales import generate_channel_hypotheses
from acl_explore.diagnosis.causes.multiplier import (
    MIN_RELATIVE_CHANGE,
    generate_encoding_hypotheses,
    multiply_parameter,
)
from acl_explore.diagnosis.comparison import MAX_UNSAMPLED_SIZE, OutputComparison
from acl_explore.diagnosis.configuration import OUTPUT, KernelConfiguration, Transform
from acl_explore.diagnosis.fitting import bisect_value, fit_least_squares, refine_factor
from acl_explore.diagnosis.generic_recipes import GenericRecipeBuilder
from acl_explore.diagnosis.hypothesis import (
    Cause,
    FaultHypothesis,
    create_fitted_hypothesis,
    format_possessive,
)

_FITTED_COST = 17


def _generate_hypotheses(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    case, configuration = comparison.case, comparison.configuration
    tensors = [*case.inputs, OUTPUT] if case.operator.uses_scales else []
    names = [name for name in configuration.select_quantized(tensors) if name != "bias"]
    attrs = [n for n, value in case.attrs.items() if isinstance(value, float) and n != "multiplier"]
    # Scales that form one multiplier are indistinguishable, so only the outer two are fitted.
    parameters = names[:1] + names[-1:] if comparison.builder.accumulator else attrs + names
    for name in dict.fromkeys(parameters or attrs + ["multiplier"] * ("multiplier" in case.attrs)):
        yield from _fit_gain(comparison, name)
    yield from generate_encoding_hypotheses(comparison)
    if case.output.dtype.is_float and comparison.has_large_errors:
        yield from _fit_output_gain(comparison)
    scales = {name: configuration.get_type(name).scale for name in names}
    for name in names:
        if np.ndim(scales[name]) == 1:
            yield from generate_channel_hypotheses(comparison, name)
    scales = {name: scale for name, scale in scales.items() if not np.ndim(scale)}
    if case.output.dtype.is_float or not comparison.has_large_errors:
        yield from _generate_adjacent_scales(scales)
    if not comparison.has_only_small_errors:
        for name in attrs:
            if (value := case.attrs[name]) not in (0, 1):
                apply = partial(multiply_parameter, name, 1 / value)
                yield FaultHypothesis(f"{name}={value:.6g} was ignored", 9, apply)
        yield from _generate_misused_scales(comparison, scales)


def _generate_adjacent_scales(scales: dict[str, float]) -> Iterator[FaultHypothesis]:
    for (name, scale), direction in product(scales.items(), ("higher", "lower")):
        adjacent = np.nextafter(
            np.float32(scale), np.float32(np.inf if direction == "higher" else 0)
        )
        values = f"{format_float32(adjacent)}, not {format_float32(scale)}"
        text = f"{format_possessive(name)} scale was one float32 ULP {direction}: {values}"
        apply = partial(KernelConfiguration.with_type_fields, name=name, scale=adjacent)
        advice = "Compute the scale with the same float operations, and print it with %.9g."
        yield FaultHypothesis(text, 11, apply, advice=advice)


def _generate_misused_scales(
    comparison: OutputComparison, scales: dict[str, float]
) -> Iterator[FaultHypothesis]:
    for name, scale in scales.items():
        for phrase, factor in (("left out", 1 / scale), ("inverted", scale**-2)):
            text = f"{format_possessive(name)} scale was {phrase}"
            yield FaultHypothesis(text, 11, partial(multiply_parameter, name, factor))
    for a, b in combinations(scales, 2):
        if scales[a] != scales[b] and (b == OUTPUT or not comparison.builder.accumulator):
            text = f"{format_possessive(a)} and {format_possessive(b)} scales were swapped"
            yield FaultHypothesis(text, 11, partial(_set_scales, {a: scales[b], b: scales[a]}))
            if OUTPUT not in (a, b):
                for source, target in ((a, b), (b, a)):
                    text = f"{format_possessive(source)} scale was also used for {target}"
                    yield FaultHypothesis(text, 11, partial(_set_scales, {target: scales[source]}))
    output = comparison.case.output
    for name in scales.keys() - {OUTPUT, comparison.case.operator.weight_input}:
        input_type = comparison.configuration.get_type(name)
        if input_type.dtype is output.dtype and input_type.scale != output.scale:
            owner = format_possessive(name)
            if len(comparison.case.inputs) == 1:
                text = f"the output was not requantised: it has {owner} scale and offset"
                types = {OUTPUT: input_type}
            else:
                text = f"{name} was not requantised: it was read with the output's scale and offset"
                types = {name: output}
            yield FaultHypothesis(text, 9, partial(KernelConfiguration.with_types, types=types))


def _set_scales(scales: dict[str, Any], configuration: KernelConfiguration) -> KernelConfiguration:
    for name, scale in scales.items():
        configuration = configuration.with_type_fields(name, scale=scale)
    return configuration


def _build_gain(name: str, gain: float) -> Transform:
    """The output codes are proportional to an input's scale, and inversely to the output's."""
    return partial(multiply_parameter, name, 1 / gain if name == OUTPUT and gain else gain)


def _fit_gain(comparison: OutputComparison, name: str) -> Iterator[FaultHypothesis]:
    def configure(gain: float) -> KernelConfiguration:
        return _build_gain(name, gain)(comparison.configuration)

    step = 2**-6 if comparison.case.operator.is_nonlinear else 1
    estimate = fit_least_squares(comparison, configure, 1, step)
    if estimate and estimate.value > 0:
        common = _find_common_factors(estimate.value, estimate.uncertainty / 2)
        yield from (_create_gain_hypothesis(comparison, name, *item) for item in common.items())
        if all(comparison.score(configure(gain)) for gain in common):
            # On a larger output, the search refits the gain on the rows that it mispredicts.
            is_final = comparison.size <= MAX_UNSAMPLED_SIZE or comparison.has_only_small_errors
            gain = bisect_value(comparison, configure, estimate, 16 * is_final)
            if abs(gain - 1) > MIN_RELATIVE_CHANGE:
                yield _create_gain_hypothesis(comparison, name, gain, _FITTED_COST)
    elif not comparison.has_only_small_errors and comparison.unclamped_mask.sum() < 8:
        yield from (_create_gain_hypothesis(comparison, name, gain, 12) for gain in (2, 0.5, 256))


def _find_common_factors(gain: float, tolerance: float) -> dict[float, float]:
    """Return the cost of each power of two, off-by-one ratio or short decimal near `gain`."""
    costs = {2.0 ** round(math.log2(gain)): 10.0}
    for level_count in (128, 256):
        costs |= {level_count / (level_count - 1): 13, (level_count - 1) / level_count: 13}
    for digits in (3, 2):
        for factor in (float(f"{gain:.{digits}g}"), 1 / float(f"{1 / gain:.{digits}g}")):
            costs.setdefault(factor, 12 + digits)
    return {
        factor: cost
        for factor, cost in costs.items()
        if abs(factor - gain) <= tolerance + gain * 1e-6 and abs(factor - 1) > MIN_RELATIVE_CHANGE
    }


def _create_gain_hypothesis(
    comparison: OutputComparison, name: str, gain: float, cost: float
) -> FaultHypothesis:
    def refit(latest: OutputComparison, others: KernelConfiguration) -> FaultHypothesis:
        def configure(gain: float) -> KernelConfiguration:
            return _build_gain(name, gain)(others)

        for factor, bits in _find_common_factors(gain, gain / 400).items():
            if not latest.score(configure(factor)):
                return _create_gain_hypothesis(comparison, name, factor, bits)
        if abs((refined := refine_factor(latest, configure, gain)) - 1) > MIN_RELATIVE_CHANGE:
            return _create_gain_hypothesis(comparison, name, refined, _FITTED_COST)
        return hypothesis

    power, value = math.log2(gain), float(gain)
    build_transform: Callable[[float], Transform] = partial(_build_gain, name)
    if comparison.builder.accumulator:
        template = "the multiplier was {} times the expected value"
        template += f", as from a shift that is off by {abs(power):.0f}" * (power % 1 == 0)
    else:
        subject = name if name in comparison.case.attrs else f"{format_possessive(name)} scale"
        template = f"{subject} was {{}} times the expected value"
        value = 1 / value if name == OUTPUT else value
        build_transform = partial(partial, multiply_parameter, name)
    cost += comparison.extra_width_bits * (cost >= _FITTED_COST)
    hypothesis = create_fitted_hypothesis(
        template, value, build_transform, cost, cause="scale", refit=refit
    )
    return hypothesis if cost > 13 else replace(hypothesis, parameter=None)


def _fit_output_gain(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    """A float output has no scale, but can still be wrong by a constant factor."""
    ratios = comparison.sample_observed / comparison.sample_predicted
    is_usable = comparison.sample_mismatch_mask & np.isfinite(ratios)
    if not is_usable.any():
        return
    largest = np.argsort(np.abs(comparison.sample_predicted[is_usable]))[is_usable.sum() // 2 :]
    gain = float(np.median(ratios[is_usable][largest]))
    if 2**-24 < abs(gain) < 2**24 and abs(gain - 1) > 0.01:
        text = f"the output was about {gain:.3g} times the expected value"
        apply = partial(KernelConfiguration.with_edit, edit=partial(_scale_output, gain))
        yield FaultHypothesis(text, _FITTED_COST + comparison.extra_width_bits, apply)


def _scale_output(gain: float, recipe: Recipe, builder: GenericRecipeBuilder) -> Recipe:
    dtype: Any = builder.case.output.dtype.compute_type
    info = np.finfo(dtype)

    def compute_bound(inputs: Inputs) -> np.ndarray:
        """`gain` is only as precise as the elements from which it was computed."""
        magnitude = np.abs(execution.plan_execution(recipe, False)(inputs)).astype(np.float64)
        bound = (recipe.bound(inputs) if recipe.bound else 0) + 4 * float(info.eps) * magnitude
        return np.asarray(abs(gain) * bound + info.smallest_subnormal)

    scaled = recipe.rewrite(lambda steps: (*steps, Multiply(np.float64(gain)), Cast(dtype)))
    return replace(scaled, bound=compute_bound)


CAUSE = Cause(
    "scale",
    _generate_hypotheses,
    "Print the scales, and the multiplier and shift that are computed from them. The multiplier is "
    "input scale × weight scale ÷ output scale, with one for each channel of per-channel weights.",
)
