"""Per-channel scales were collapsed, reordered or replaced. Part of the cause `scale`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from acl_explore.diagnosis.address_maps import IndexMap, generate_index_maps
from acl_explore.diagnosis.comparison import MAX_UNSAMPLED_SIZE, OutputComparison
from acl_explore.diagnosis.configuration import KernelConfiguration, Transform
from acl_explore.diagnosis.fitting import bisect_value, fit_least_squares
from acl_explore.diagnosis.hypothesis import (
    FaultHypothesis,
    create_fitted_hypothesis,
    format_possessive,
    format_tensor_name,
)

type ScaleMap = Callable[[np.ndarray], Any]

_REDUCTIONS: dict[str, tuple[ScaleMap, float]] = {
    "the first channel's scale": (lambda scales: scales[0], 8),
    "the largest scale": (np.max, 9),
    "the mean scale": (np.mean, 10),
    "the smallest scale": (np.min, 11),
    "the last channel's scale": (lambda scales: scales[-1], 11),
}
_REORDERINGS: dict[str, ScaleMap] = {
    "in reverse order": np.flip,
    "one channel late": partial(np.roll, shift=1),
    "one channel early": partial(np.roll, shift=-1),
}


def generate_channel_hypotheses(
    comparison: OutputComparison, name: str
) -> Iterator[FaultHypothesis]:
    case, tensor_type = comparison.case, comparison.configuration.get_type(name)
    owner = format_possessive(name)
    for subject, (scale_map, cost) in _REDUCTIONS.items():
        text = f"{subject} was used for every channel of {format_tensor_name(name)}"
        yield FaultHypothesis(text, cost, partial(_map_scales, name, scale_map))
    if comparison.has_only_small_errors:
        return
    for phrase, scale_map in _REORDERINGS.items():
        text = f"{owner} scales were read {phrase}"
        yield FaultHypothesis(text, 12, partial(_map_scales, name, scale_map))

    def build_transform(scale: float) -> Transform:
        return partial(_map_scales, name, lambda _: scale)

    def configure(scale: float) -> KernelConfiguration:
        return build_transform(scale)(comparison.configuration)

    first_scale = tensor_type.scale[0]
    if estimate := fit_least_squares(comparison, configure, first_scale, first_scale):
        scale = float(bisect_value(comparison, configure, estimate))
        template = "every channel used the same scale, {}"
        yield create_fitted_hypothesis(template, scale, build_transform, 17)
    if name != case.operator.weight_input:
        for axis, length in enumerate(case.shape if case.operator.is_pointwise else ()):
            fields: dict[str, Any] = {"axis": axis, "scale": np.resize(tensor_type.scale, length)}
            apply = partial(KernelConfiguration.with_type_fields, name=name, **fields)
            text = f"the scales were applied along axis {axis}, not {tensor_type.axis}"
            yield FaultHypothesis(text, 10, apply)
    elif (gains := _fit_channel_gains(comparison)) is not None:
        yield from _match_reordered_scales(name, np.array(tensor_type.scale), gains)
        text = f"{owner} scales had other values: each channel is off by its own factor"
        cost = 14 + (10 + comparison.extra_width_bits) * int(np.sum(gains != 1))
        yield FaultHypothesis(text, cost, partial(_map_scales, name, lambda scales: scales * gains))


def _match_reordered_scales(
    name: str, scales: np.ndarray, gains: np.ndarray
) -> Iterator[FaultHypothesis]:
    for phrase, cost, index_map in generate_index_maps(len(scales)):
        reorder = partial(_reorder_scales, index_map)
        if np.mean(np.abs(reorder(scales) / scales / gains - 1) < 0.02) > 0.8:
            text = f"the channel index into {format_possessive(name)} scales {phrase}"
            yield FaultHypothesis(text, cost, partial(_map_scales, name, reorder))


def _reorder_scales(index_map: IndexMap, scales: np.ndarray) -> np.ndarray:
    return scales.take(index_map(np.arange(len(scales)), len(scales)), mode="wrap")


def _map_scales(
    name: str, scale_map: ScaleMap, configuration: KernelConfiguration
) -> KernelConfiguration:
    scales = np.array(configuration.get_type(name).scale)
    mapped = np.broadcast_to(scale_map(scales), scales.shape)
    return configuration.with_type_fields(name, scale=mapped)


def _fit_channel_gains(comparison: OutputComparison) -> np.ndarray | None:
    """Return each output channel's least-squares gain, or None if the gains leave large errors."""
    channel_count, offset = comparison.case.shape[-1], comparison.case.output.offset
    if comparison.configuration.order or comparison.size < 4 * channel_count:
        return None
    rows = np.arange(min(comparison.size, 8 * max(MAX_UNSAMPLED_SIZE, channel_count)))
    positions = comparison.observed.get_positions(rows)
    observed = comparison.observed.values[rows].astype(float)
    low, high = comparison.builder.bounds
    is_unclamped, channels = (observed > low) & (observed < high), positions % channel_count
    exact = (comparison.configuration.compute_unrounded(positions) - offset) * is_unclamped
    covariance, variance, mismatch_counts = (
        np.bincount(channels, terms, channel_count)
        for terms in (exact * (observed - offset), exact**2, comparison.mismatch_mask[rows])
    )
    gains = np.where((mismatch_counts > 0) & (covariance > 0), covariance / variance, 1)
    residuals = (exact * gains[channels] - (observed - offset))[exact != 0]
    return gains if np.all(np.abs(residuals) < 1.5) else None
