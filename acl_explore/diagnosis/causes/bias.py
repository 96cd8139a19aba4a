"""The bias is omitted, doubled, in the wrong units, or another channel's."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from acl_explore.diagnosis.comparison import LARGE_SIZE, MAX_UNSAMPLED_SIZE, OutputComparison
from acl_explore.diagnosis.configuration import KernelConfiguration, Transform
from acl_explore.diagnosis.fitting import bisect_value, fit_least_squares, refine_factor
from acl_explore.diagnosis.hypothesis import Cause, FaultHypothesis, create_fitted_hypothesis
from acl_explore.diagnosis.location import describe_indices
from acl_kernels.arithmetic import Overflow, narrow

type BiasMap = Callable[[np.ndarray], np.ndarray]

_VARIANTS: dict[str, tuple[BiasMap, float]] = {
    "left out": (np.zeros_like, 7),
    "added twice": (lambda bias: 2 * bias, 8),
    "subtracted, not added": (np.negative, 9),
    "the first channel's for every channel": (lambda bias: np.full_like(bias, bias[0]), 10),
    "read in reverse order": (np.flip, 11),
    "read one channel late": (partial(np.roll, shift=1), 11),
    "read one channel early": (partial(np.roll, shift=-1), 11),
}
_NARROWINGS = {
    f"{verb} to {dtype.__name__}": partial(narrow, dtype=dtype, overflow=overflow)
    for dtype in (np.int16, np.int8)
    for verb, overflow in (("truncated", Overflow.WRAP), ("saturated", Overflow.SATURATE))
}


def _generate_hypotheses(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    case = comparison.case
    if "bias" not in case.operator.inputs or not _may_be_constant_per_channel(comparison):
        return
    if (bias := case.arrays.get("bias")) is not None:
        for phrase, (bias_map, cost) in _VARIANTS.items():
            yield FaultHypothesis(f"the bias was {phrase}", cost, partial(_map_bias, bias_map))
        for phrase, bias_map in _NARROWINGS.items() if bias.dtype.kind == "i" else ():
            if not np.array_equal(bias_map(bias), bias):
                yield FaultHypothesis(f"the bias was {phrase}", 12, partial(_map_bias, bias_map))
        yield from _fit_factor(comparison)
    yield from _fit_channel_values(comparison)


def _may_be_constant_per_channel(comparison: OutputComparison) -> bool:
    """On a large output, test a few channels for a constant error before scoring any variant."""
    if not (comparison.is_large and comparison.is_complete) or comparison.configuration.order:
        return True
    channel_count = comparison.case.shape[-1]
    pixels = np.linspace(0, comparison.size // channel_count - 1, 24, dtype=int)[:, None]
    channels = comparison.sample_positions[comparison.significant_error_mask][:6] % channel_count
    return (
        _solve_channel_errors(comparison, np.ravel(pixels * channel_count + channels)) is not None
    )


def _map_bias(bias_map: BiasMap, configuration: KernelConfiguration) -> KernelConfiguration:
    case = configuration.case
    default_dtype = np.int32 if configuration.builder.accumulator else case.output.dtype.storage
    bias = case.arrays.get("bias", np.zeros(case.shape[-1], default_dtype))
    mapped = bias_map(bias) if bias.dtype.kind == "f" else np.rint(bias_map(bias))
    if "bias" in case.inputs:
        return configuration.with_data("bias", mapped.astype(bias.dtype))
    return configuration.with_case(bias=mapped.astype(bias.dtype))


def _build_scaling(factor: float) -> Transform:
    return partial(_map_bias, lambda bias: bias * factor)


def _fit_factor(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    def create_hypothesis(factor: float) -> FaultHypothesis:
        def refit(latest: OutputComparison, others: KernelConfiguration) -> FaultHypothesis:
            refined = refine_factor(latest, lambda value: _build_scaling(value)(others), factor)
            return create_hypothesis(refined)

        template = "the bias was {} times the expected value, as if it had another scale"
        cost = 17 + comparison.extra_width_bits
        return create_fitted_hypothesis(
            template, float(factor), _build_scaling, cost, cause="bias", refit=refit
        )

    def configure(factor: float) -> KernelConfiguration:
        return _build_scaling(factor)(comparison.configuration)

    if not (estimate := fit_least_squares(comparison, configure, 1, -1)):
        return
    if comparison.builder.accumulator:
        text = "the bias was added after requantisation, as if it were in the output's LSB"
        yield FaultHypothesis(
            text, 12, lambda c: _build_scaling(1 / c.builder.compute_multiplier())(c)
        )
    if abs(estimate.value - 1) > 0.01:
        step_count = 16 * (comparison.size <= MAX_UNSAMPLED_SIZE)
        yield create_hypothesis(bisect_value(comparison, configure, estimate, step_count))


def _fit_channel_values(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    """Solve for the bias that the kernel in effect used."""
    case, builder = comparison.case, comparison.builder
    channel_count = case.shape[-1]
    if comparison.size < 2 * channel_count or comparison.configuration.order:
        return
    rows = np.arange(min(comparison.size, 8 * max(MAX_UNSAMPLED_SIZE, channel_count)))
    if (errors := _solve_channel_errors(comparison, rows)) is None:
        return
    unit = builder.compute_multiplier() if builder.accumulator else 1 / (case.output.scale or 1)
    is_changed = np.zeros(channel_count, bool)
    error_positions = comparison.observed.get_positions(comparison.significant_error_rows)
    is_changed[error_positions[:LARGE_SIZE] % channel_count] = True
    deltas = np.where(is_changed, errors / unit, 0)
    channels = "every channel" if is_changed.all() else describe_indices(is_changed, "channel")[0]
    yield FaultHypothesis(
        f"the error is constant within {channels}, as from another bias or input offset correction",
        14 + (10 + comparison.extra_width_bits) * is_changed.sum(),
        partial(_map_bias, lambda bias: bias + deltas),
    )


def _solve_channel_errors(comparison: OutputComparison, rows: np.ndarray) -> np.ndarray | None:
    """Return, for each channel, the constant that brings the exact results within 1 LSB."""
    channel_count, positions = comparison.case.shape[-1], comparison.observed.get_positions(rows)
    exact = comparison.configuration.compute_unrounded(positions)
    observed, (low, high) = comparison.observed.values[rows], comparison.builder.bounds
    error, channels = observed - exact, positions % channel_count
    lower, upper = np.full(channel_count, -np.inf), np.full(channel_count, np.inf)
    np.maximum.at(lower, channels, np.where(observed > low, error, -np.inf))
    np.minimum.at(upper, channels, np.where(observed < high, error, np.inf))
    tolerance = 1e-3 * np.abs(exact).max() if comparison.case.output.dtype.is_float else 1.6
    if not np.all(lower - upper <= tolerance):
        return None
    one_sided = np.clip(0, lower, upper)  # for a channel in which every element is clamped
    return np.where(np.isfinite(lower - upper), (lower + upper) / 2, one_sided)


CAUSE = Cause(
    "bias",
    _generate_hypotheses,
    "Check that the bias reaches the kernel once, with one value for each output channel. A "
    "quantised layer's is S32, in units of input scale × weight scale, and has no offset.",
)
