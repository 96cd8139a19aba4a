"""The activation is omitted, not requested, another function, or clamps at the wrong codes."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from acl_explore.core.operator_schema import Category
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.steps import Add
from acl_explore.core.text_formatting import format_number
from acl_explore.diagnosis.comparison import OutputComparison
from acl_explore.diagnosis.configuration import KernelConfiguration
from acl_explore.diagnosis.generic_recipes import GenericRecipeBuilder, compute_activation_bounds
from acl_explore.diagnosis.hypothesis import Cause, FaultHypothesis
from acl_explore.operators.common import ACTIVATION_RANGES


def _generate_hypotheses(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    case, observed = comparison.case, comparison.sample_observed
    requested = case.attrs.get("activation")
    is_at_bound = np.isin(observed, (observed.min(), observed.max()))
    is_at_bound |= np.isin(comparison.sample_predicted, comparison.builder.bounds)
    if requested and case.operator.category is Category.ACTIVATION:
        yield from _generate_other_functions(comparison)
    elif comparison.is_large and is_at_bound[comparison.significant_error_mask].mean() < 0.9:
        return
    else:
        yield from _generate_other_clamps(comparison)
    if requested and "bias" in case.inputs and not comparison.has_only_small_errors:
        yield FaultHypothesis(f"the {requested} came before the bias", 12, _activate_before_bias)
    if case.output.scale and requested and requested in ACTIVATION_RANGES:
        real_bounds = ACTIVATION_RANGES[requested]
        text = f"{requested}'s bounds were used as codes, without being quantised"
        yield FaultHypothesis(text, 10, partial(_replace_clamp, real_bounds))
        text = f"{requested}'s bounds were quantised without the offset"
        low, high = np.rint(np.divide(real_bounds, case.output.scale))
        yield FaultHypothesis(text, 10, partial(_replace_clamp, (low, high)))
    yield from _fit_bounds(comparison)


def _generate_other_clamps(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    case, requested = comparison.case, comparison.case.attrs.get("activation")
    for other in ACTIVATION_RANGES:
        if other != requested:
            contrast = f"not {requested}" if requested else "although the case has no activation"
            text = f"{other} was applied, {contrast}" if other else f"the {requested} was left out"
            apply = partial(_replace_clamp, compute_activation_bounds(case, other))
            yield FaultHypothesis(text, 9 if other else 7, apply)
    if case.attrs.get("bounds"):
        yield FaultHypothesis("the clamp to `bounds` was left out", 7, _remove_activation)
    if case.operator.category is Category.POOLING and not case.operator.is_average(case):
        text = "the running maximum was initialised to 0, not to the type's minimum"
        yield FaultHypothesis(text, 8.5, partial(_add_clamp, (0, np.inf)), "accumulator")


def _generate_other_functions(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    case, requested = comparison.case, comparison.case.attrs["activation"]
    defaults = {name: attribute.default for name, attribute in case.operator.attrs.items()}
    yield FaultHypothesis(f"the {requested} was left out", 7, _remove_activation)
    for other in case.operator.attrs["activation"].choices:
        if other != requested:
            apply = partial(KernelConfiguration.with_case, **defaults | {"activation": other})
            yield FaultHypothesis(f"{other} was applied, not {requested}", 9, apply)
    text = f"the {requested} was applied twice"
    yield FaultHypothesis(text, 11, lambda c: c.with_case(x=c.case.run(c.runtime)))


def _remove_activation(configuration: KernelConfiguration) -> KernelConfiguration:
    attrs = configuration.case.attrs
    if attrs.get("activation") and not configuration.builder.fused_activation:
        return configuration.with_case(activation="LU_BOUNDED_RELU", a=1e6, b=-1e6)
    removed = {name: None for name in ("activation", "bounds") if attrs.get(name)}
    return configuration.with_case(**removed) if removed else configuration


def _add_clamp(
    bounds: tuple[float, float], configuration: KernelConfiguration
) -> KernelConfiguration:
    """The clamp is the first patch, because it is the kernel's last step."""
    dtype = configuration.case.output.dtype
    low, high = (b if dtype.is_float else int(np.clip(b, dtype.low, dtype.high)) for b in bounds)
    patches = lambda values, _: np.clip(values, low, high), *configuration.patches
    return replace(configuration, patches=patches)


def _replace_clamp(
    bounds: tuple[float, float], configuration: KernelConfiguration
) -> KernelConfiguration:
    return _add_clamp(bounds, _remove_activation(configuration))


def _activate_before_bias(configuration: KernelConfiguration) -> KernelConfiguration:
    clamp = configuration.builder.build_unrounded_clamp()

    def build_recipe(builder: GenericRecipeBuilder) -> Recipe:
        case = builder.case
        unit = builder.compute_multiplier() if builder.accumulator else 1.0
        bias = Add(case.arrays["bias"].astype(np.float64) * unit, name="add the bias")
        unbiased = GenericRecipeBuilder(case.replace(bias=None)).unrounded
        return builder.build_exact((*unbiased, clamp, bias))

    return _remove_activation(configuration).with_kernel(build_recipe)


def _fit_bounds(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    """Use the extreme observed values as bounds. Only a bound that is reached is known."""
    values, configuration = comparison.observed.values, comparison.configuration
    low, high = values.min(), values.max()
    has_clamp = comparison.builder.fused_activation or comparison.case.attrs.get("bounds")
    mismatches = comparison.sample_observed[comparison.sample_mismatch_mask]
    if not low < high or not (has_clamp or np.isin(mismatches, (low, high)).any()):
        return
    for clamp in (_add_clamp, _replace_clamp)[: 1 + bool(has_clamp)]:
        unclamped = comparison.predicted
        if clamp is _replace_clamp:
            unclamped = _remove_activation(configuration).predict_all()
        has_low, has_high = bool(unclamped.min() < low), bool(unclamped.max() > high)
        phrases = [f"a minimum of {format_number(low)}"] * has_low
        phrases += [f"a maximum of {format_number(high)}"] * has_high
        if phrases:
            bounds = float(low) if has_low else -np.inf, float(high) if has_high else np.inf
            text = f"the output was clamped to {' and '.join(phrases)}"
            text += ", in place of the case's own clamp" * (clamp is _replace_clamp)
            cost = 16 + 2 * comparison.extra_width_bits
            yield FaultHypothesis(text, cost, partial(clamp, bounds))


CAUSE = Cause(
    "activation",
    _generate_hypotheses,
    "Check which activation the layer was configured with. Its bounds are real values, so as codes "
    "they are offset + bound ÷ scale.",
    similar_causes=("overflow", "signedness"),
)
