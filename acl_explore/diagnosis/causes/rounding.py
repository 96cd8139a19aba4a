"""The kernel is mathematically correct, but uses other rounding modes or rounding steps."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from acl_explore.core.recipes.description import ROUNDING_DESCRIPTIONS
from acl_explore.core.recipes.quantization import (
    build_double_rounding_rescale,
    build_offset_subtraction,
    build_single_rounding_rescale,
    encode_multiplier,
)
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Step, Steps
from acl_explore.core.recipes.steps import (
    Add,
    Difference,
    Divide,
    Multiply,
    MultiplyHigh,
    Round,
    Sum,
)
from acl_explore.diagnosis.causes.targets import generate_target_hypotheses
from acl_explore.diagnosis.comparison import OutputComparison
from acl_explore.diagnosis.configuration import KernelConfiguration, RecipeFactory
from acl_explore.diagnosis.generic_recipes import GenericRecipeBuilder
from acl_explore.diagnosis.hypothesis import Cause, FaultHypothesis, create_location_hypothesis
from acl_kernels.arithmetic import Number, Rounding, Value

type StepsFactory = Callable[[GenericRecipeBuilder], Steps]
type Kernel = tuple[str, float, RecipeFactory]  # its description, its cost and its recipe

_MODE_COSTS = {
    Rounding.TO_NEAREST_EVEN: 6,
    Rounding.TO_NEAREST_AWAY: 6,
    Rounding.TO_NEAREST_UP: 6,
    Rounding.TO_ZERO: 10,
    Rounding.FLOOR: 10,
    Rounding.CEILING: 12,
}
_NEAREST_MODES = tuple(_MODE_COSTS)[:3]
_MAX_TIE_DISTANCE = 0.49  # in LSB; beyond it, a result is not one of the two nearest codes


def _generate_hypotheses(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    yield from generate_target_hypotheses(comparison)
    if comparison.case.output.dtype.is_float or _has_excessive_errors(comparison):
        return
    for mode, cost in _MODE_COSTS.items():
        description = ROUNDING_DESCRIPTIONS[mode]
        text = f"the rounding mode is {mode}: {description}"
        yield FaultHypothesis(text, cost, partial(_override_every_step, mode))
        text = f"the last rounding step's mode is {mode}: {description}"
        yield FaultHypothesis(text, cost + 1, partial(_override_last_step, mode))
    for text, bits, kernel in _generate_kernels(comparison.builder):
        yield FaultHypothesis(text, bits, partial(KernelConfiguration.with_kernel, kernel=kernel))
    yield from _locate_near_ties(comparison)


def _has_excessive_errors(comparison: OutputComparison) -> bool:
    errors = np.abs(comparison.sample_observed - comparison.sample_predicted)
    exceeds_rounding = comparison.has_mostly_large_errors or (
        comparison.is_large and np.mean(errors[comparison.sample_mismatch_mask] > 2) > 0.1
    )
    is_exempt = comparison.has_few_output_levels or comparison.deviates_from_reference
    return bool(exceeds_rounding) and not is_exempt


def _override_every_step(mode: Rounding, configuration: KernelConfiguration) -> KernelConfiguration:
    return configuration.with_steps(lambda steps: (step.with_rounding(mode) for step in steps))


def _override_last_step(mode: Rounding, configuration: KernelConfiguration) -> KernelConfiguration:
    def override(steps: Steps) -> Steps:
        last = max((i for i, step in enumerate(steps) if hasattr(step, "rounding")), default=0)
        return *steps[:last], steps[last].with_rounding(mode), *steps[last + 1 :]

    return configuration.with_steps(override)


def _generate_kernels(builder: GenericRecipeBuilder) -> Iterator[Kernel]:
    case = builder.case
    float_paths: dict[str, StepsFactory] = {"in float64": lambda builder: builder.unrounded}
    if builder.accumulator:
        float_paths["in float32"] = partial(_build_rescaled, np.float32)
        float_paths["in float32, from a float64 multiplier"] = partial(_build_rescaled, np.float64)
    if case.operator.formula or not builder.accumulator:
        float_paths["in float32, dividing by the scale"] = partial(_build_requantized, True)
        float_paths["in float32, with the scale's reciprocal"] = partial(_build_requantized, False)
    yield from _generate_biased_kernels(builder, float_paths.values())
    for mode, cost in _MODE_COSTS.items():
        description = ROUNDING_DESCRIPTIONS[mode]
        for rank, (path, build_steps) in enumerate(float_paths.items()):
            if rank and mode is Rounding.CEILING:
                continue
            text = f"the result is rounded once {path}, {description}"
            kernel = partial(_round_float, build_steps=build_steps, mode=mode)
            yield text, cost + 0.5 + (rank > 0), kernel
            depends_on_offset = rank or mode in (*_NEAREST_MODES[:2], Rounding.TO_ZERO)
            if case.output.offset and depends_on_offset:
                text += ", after the offset is added"
                yield text, cost + 2, partial(kernel, adds_offset_first=True)
        if builder.fused_activation and mode not in _NEAREST_MODES:
            text = f"the result is rounded after the activation, {description}"
            yield text, cost + 2, partial(_round_float, build_steps=_build_activated, mode=mode)
        if case.output.scale and mode is not Rounding.CEILING:
            if _find_sum_step(builder):
                text = f"each input is requantised before they are combined, {description}"
                yield text, cost + 5, partial(_requantize_inputs, mode)
            if builder.accumulator:
                yield from _generate_fixed_point_kernels(mode)


def _generate_fixed_point_kernels(mode: Rounding) -> Iterator[Kernel]:
    cost, description = _MODE_COSTS[mode], ROUNDING_DESCRIPTIONS[mode]
    high_modes = Rounding.TO_NEAREST_UP, Rounding.FLOOR, Rounding.TO_ZERO, Rounding.TO_NEAREST_AWAY
    for precision in (np.float64, np.float32):
        text = f"the result is rounded once in fixed point, {description}"
        yield text, cost + 1, partial(_build_fixed_point, precision, mode, None)
        for rank, high_mode in enumerate(high_modes if mode in _NEAREST_MODES else high_modes[:1]):
            modes = f"{ROUNDING_DESCRIPTIONS[high_mode]}, then {description}"
            kernel = partial(_build_fixed_point, precision, mode, high_mode)
            yield (
                f"the result is rounded twice in fixed point, {modes}",
                cost + 1 + 2 * (rank > 0),
                kernel,
            )


def _generate_biased_kernels(
    builder: GenericRecipeBuilder, float_paths: Iterable[StepsFactory]
) -> Iterator[Kernel]:
    """Yield the ways of rounding to nearest that are correct for positive results only."""
    effect = "so negative results are 1 LSB too high"
    for adds_offset_first in (False, True)[: 1 + (builder.case.output.offset != 0)]:
        truncate = partial(
            _round_float,
            mode=Rounding.TO_ZERO,
            adds_offset_first=adds_offset_first,
            adjustment=(Add(np.float64(0.5)),),
        )
        for rank, build_steps in enumerate(float_paths):
            text = f"the result is rounded as by (int)(x + 0.5), {effect}"
            yield text, 11 + (rank > 0), partial(truncate, build_steps=build_steps)
        is_mean = builder.accumulator and np.any(builder.term_count != 1)
        if is_mean and builder.compute_multiplier() == 1:
            text = f"the mean is (sum + count / 2) / count in integers, {effect}"
            yield text, 11, partial(_build_integer_mean, adds_offset_first)
    text = "0.5 is added away from zero before a right shift, so negative results are 1 LSB too low"
    kernel = partial(_round_float, build_steps=lambda b: b.unrounded, mode=Rounding.FLOOR)
    yield text, 12, partial(kernel, adjustment=(_AddSignedHalf(),))


@dataclass(frozen=True, eq=False)
class _AddSignedHalf(Step):
    label = "add 0.5, away from zero"

    def apply(self, x: Value) -> Value:
        return np.where(x < 0, x - 0.5, x + 0.5)


def _build_integer_mean(adds_offset_first: bool, builder: GenericRecipeBuilder) -> Recipe:
    count = np.asarray(builder.term_count, np.float64)[()]
    addend = count // 2 + count * builder.case.output.offset * adds_offset_first
    mean = Add(addend, name="add half the count"), Divide(count), Round(Rounding.TO_ZERO, np.int64)
    return builder.build_recipe((*builder.accumulator, *mean), adds_offset_first)


def _build_activated(builder: GenericRecipeBuilder) -> Steps:
    return *builder.unrounded, builder.build_unrounded_clamp()


def _build_rescaled(precision: Number, builder: GenericRecipeBuilder) -> Steps:
    return builder.build_rescaled(np.float32, builder.compute_multiplier(precision))


def _build_requantized(divides: bool, builder: GenericRecipeBuilder) -> Steps:
    scale = builder.case.output.expand_scales(builder.case.shape)
    return *builder.build_real(np.float32), Divide(scale) if divides else Multiply(1 / scale)


def _round_float(
    builder: GenericRecipeBuilder,
    build_steps: StepsFactory,
    mode: Rounding,
    adds_offset_first: bool = False,
    adjustment: Steps = (),
) -> Recipe:
    steps = build_steps(builder)
    if adds_offset_first:
        (last_parameter,) = steps[-1].get_parameters().values()
        offset = last_parameter.dtype.type(builder.case.output.offset)
        steps += (Add(offset, name="add the output's offset"),)
    return builder.build_recipe((*steps, *adjustment, Round(mode, np.int64)), adds_offset_first)


def _find_sum_step(builder: GenericRecipeBuilder) -> Step | None:
    formula = builder.case.operator.formula
    steps = formula(builder.case) if formula else ()
    return next((step for step in steps if isinstance(step, Sum | Difference)), None)


def _requantize_inputs(mode: Rounding, builder: GenericRecipeBuilder) -> Recipe:
    case, steps, sum_step = builder.case, [], _find_sum_step(builder)
    assert sum_step
    for name, tensor in case.inputs.items():
        rescale = Multiply(np.float64(tensor.scale) / case.output.scale, name=f"rescale {name}")
        steps += [*build_offset_subtraction(name, tensor), rescale, Round(mode)]
    return builder.build_recipe((*steps, sum_step.with_fields({"dtype": np.int32})))


def _build_fixed_point(
    precision: Number, mode: Rounding, high_mode: Rounding | None, builder: GenericRecipeBuilder
) -> Recipe:
    """`high_mode` is the high multiplication's rounding mode. None means single rounding."""
    encoded = encode_multiplier(builder.compute_multiplier(precision) / builder.term_count)
    if high_mode is None:
        steps = build_single_rounding_rescale(*encoded, mode)
    else:
        steps = tuple(
            replace(step, rounding=high_mode) if isinstance(step, MultiplyHigh) else step
            for step in build_double_rounding_rescale(*encoded, mode)
        )
    return builder.build_recipe((*builder.accumulator, *steps))


def _locate_near_ties(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    """Detect an unlisted rounding scheme: every mismatch is close to a rounding boundary."""
    configuration, is_mismatch = comparison.configuration, comparison.sample_mismatch_mask
    if comparison.has_large_errors or configuration.patches or configuration.region:
        return
    exact = comparison.sample_unrounded
    if not np.abs(comparison.sample_observed - exact)[is_mismatch].max() - 0.5 <= _MAX_TIE_DISTANCE:
        return
    count = comparison.mismatch_count
    rows = comparison.mismatch_rows[:: 1 + count // 4096]
    mismatch_exact = configuration.compute_unrounded(comparison.observed.get_positions(rows))
    distance = np.abs(np.abs(comparison.observed.values[rows] - mismatch_exact) - 0.5).max()
    low, high = comparison.builder.bounds
    is_unclamped_match = ~is_mismatch & (exact > low) & (exact < high)
    near_count = np.count_nonzero(is_unclamped_match & (np.abs(exact % 1 - 0.5) <= distance))
    # Noise would have to hit an element near a boundary each time, and have the matching sign.
    match_weight = (comparison.size - count) / max(int((~is_mismatch).sum()), 1)
    smoothing = match_weight > 1
    near_total = count + (near_count + smoothing) * match_weight
    near_fraction = near_total / (count + (is_unclamped_match.sum() + smoothing) * match_weight)
    evidence = count * (1 - math.log2(near_fraction))
    if distance <= _MAX_TIE_DISTANCE and evidence >= 16:
        location = "on a tie" if distance < 1e-9 else f"within {distance:.2g} LSB of a tie"
        text = f"the kernel uses an unlisted rounding scheme: every difference is 1 LSB, {location}"
        yield create_location_hypothesis(text, 12, min(evidence, comparison.residual_bits))


CAUSE = Cause(
    "rounding",
    _generate_hypotheses,
    "Compare the two kernels' rounding steps in the trace. Libraries differ in how they round to "
    "nearest, so a test across runtimes should allow for that. Any other rounding adds a bias.",
)
