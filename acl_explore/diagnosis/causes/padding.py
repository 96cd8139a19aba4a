"""The padding has the wrong value, is on the wrong side, or is wrongly counted in a mean."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.diagnosis.comparison import OutputComparison
from acl_explore.diagnosis.configuration import KernelConfiguration, Transform
from acl_explore.diagnosis.fitting import fit_least_squares, minimize_integer
from acl_explore.diagnosis.hypothesis import (
    Cause,
    FaultHypothesis,
    create_fitted_hypothesis,
    create_location_hypothesis,
)
from acl_explore.diagnosis.location import get_axis_noun, is_best_location
from acl_explore.diagnosis.undefined_reads import resolve_outside_reads

_MODES = {"edge": "replicated the edge", "reflect": "reflected the input", "wrap": "was circular"}
_MAX_SPLIT_COUNT = 32


def _generate_hypotheses(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    case, positions = comparison.case, comparison.sample_positions
    if "padding" not in case.attrs or "x" not in case.inputs:
        return
    if not comparison.has_only_small_errors:
        yield from _generate_other_sides(case)
    if not np.any(case.attrs["padding"]):
        return
    if not case.operator.build_windows:
        yield from _generate_other_values(comparison)
        return
    is_border = _find_border_windows(case, positions)
    if is_border[comparison.large_error_mask].all():
        yield from _generate_other_values(comparison)
        yield from _generate_unchecked_bounds(comparison)
    if is_border[comparison.significant_error_mask].all():
        is_border = _find_border_windows(case, comparison.positions)
        evidence = comparison.compute_confinement_bits(
            max(is_border.sum(), comparison.mismatch_count)
        )
        is_confined = is_border[comparison.significant_error_rows].all()
        if is_confined and evidence >= 20 and is_best_location(comparison, evidence):
            text = "every difference is in a window that overlaps the padding"
            yield create_location_hypothesis(text, 12, evidence)


def _find_border_windows(case: Case, positions: np.ndarray) -> np.ndarray:
    assert case.operator.build_windows
    pixels, rows = np.unique(positions // case.shape[-1], return_inverse=True)
    input_pixels = case.operator.build_windows(case).get_input_pixels(pixels)
    return np.asarray(input_pixels.min(axis=1)[rows] < 0)


def _generate_other_sides(case: Case) -> Iterator[FaultHypothesis]:
    requested = case.attrs["padding"]
    costs = {tuple(pair[::-1] for pair in requested): 8.0}
    costs.setdefault(tuple((sum(pair), 0) for pair in requested), 9)
    costs.setdefault(tuple((0, sum(pair)) for pair in requested), 9)
    costs.setdefault(requested[::-1], 10)
    if math.prod(sum(pair) + 1 for pair in requested) <= _MAX_SPLIT_COUNT:
        splits = [[(n, sum(pair) - n) for n in range(sum(pair) + 1)] for pair in requested]
        for padding in product(*splits):
            costs.setdefault(padding, 12)
    if case.operator.build_windows:  # with a stride, this often keeps the output's shape
        costs.setdefault(tuple((before + 1, after) for before, after in requested), 11)
    for padding, cost in costs.items():
        if padding != requested:
            text = f"the padding was on the wrong side: {padding}, not {requested}"
            apply = partial(KernelConfiguration.with_case, padding=padding)
            yield FaultHypothesis(text, cost, apply, subject="sides")


def _generate_other_values(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    case, x = comparison.case, comparison.case.inputs["x"]
    if case.operator.is_average(case) and "exclude_padding" in case.attrs:
        is_excluded = case.attrs["exclude_padding"]
        text = f"the padding was {'counted in' if is_excluded else 'left out of'} the mean"
        apply = partial(KernelConfiguration.with_case, exclude_padding=not is_excluded)
        yield FaultHypothesis(text, 7, apply)
    contrast = f", not the input's offset of {x.offset}"
    text = f"the padding held code 0{contrast}" if x.offset else "the padding held zero"
    yield FaultHypothesis(text, 7.5, _build_constant_padding(0))
    if x.offset and not case.operator.weight_input:
        yield FaultHypothesis("the padding held real zero", 8, _build_constant_padding(x.offset))
    for mode, phrase in _MODES.items():
        yield FaultHypothesis(f"the padding {phrase}", 11, partial(_pad_input, mode=mode))
    if not x.dtype.is_quantized:
        return

    def configure(code: float) -> KernelConfiguration:
        return _build_constant_padding(code)(comparison.configuration)

    low, high = x.dtype.low, x.dtype.high
    initial = int(np.clip(x.offset, low, high - 1))
    if estimate := fit_least_squares(comparison, configure, initial, 1, is_integer=True):
        code = minimize_integer(comparison, configure, int(np.clip(estimate.value, low, high)))
        if code not in (0, x.offset):
            template = f"the padding's code was {{}}{contrast}"
            yield create_fitted_hypothesis(template, code, _build_constant_padding, 14)


def _build_constant_padding(code: float) -> Transform:
    return partial(_pad_input, constant_values=int(code))


def _pad_input(configuration: KernelConfiguration, **pad_options: Any) -> KernelConfiguration:
    """Make the padding part of the input, with the values that `np.pad` gives it."""
    case = configuration.case
    padding, x = case.attrs["padding"], case.arrays["x"]
    x.dtype.type(pad_options.get("constant_values", 0))  # raises OverflowError if out of range
    widths = ((0, 0), *padding, (0, 0)) if case.operator.build_windows else padding
    padded = np.pad(x, widths, **pad_options)
    return configuration.with_data("x", padded, padding=((0, 0),) * len(padding))


def _generate_unchecked_bounds(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    case = comparison.case
    padded_axes = [axis for axis, pair in enumerate(case.attrs["padding"], 1) if any(pair)]
    for axes in dict.fromkeys([*((axis,) for axis in padded_axes), tuple(padded_axes)]):
        indices = " and ".join(get_axis_noun(case, "x", axis) for axis in axes)
        text = (
            f"there was no bounds check on the {indices} index, so adjacent memory was the padding"
        )
        build_transform = partial(partial, _pad_from_adjacent_memory, axes)
        hypothesis = FaultHypothesis(text, 11, build_transform(None))
        bits = comparison.score(hypothesis.apply(comparison.configuration))
        if bits < 0.8 * comparison.residual_bits:
            yield resolve_outside_reads(comparison, hypothesis, "x", build_transform, (None, 0))


def _pad_from_adjacent_memory(
    axes: tuple[int, ...], fill: Any, configuration: KernelConfiguration
) -> KernelConfiguration:
    """`fill` has the codes before and after the input's buffer. Default: real zero."""
    x = configuration.case.arrays["x"]
    padding = [(0, 0), *configuration.case.attrs["padding"], (0, 0)]
    addresses: Any = 0
    for axis, (length, (before, after)) in enumerate(zip(x.shape, padding, strict=True)):
        indices = np.arange(-before, length + after) if axis in axes else np.arange(length)
        addresses = np.add.outer(addresses * length, indices)
    fill = np.asarray(configuration.get_zero_code("x") if fill is None else fill, x.dtype)
    is_inside = (addresses >= 0) & (addresses < x.size)
    padded = np.where(is_inside, x.take(addresses, mode="clip"), fill.take(addresses % fill.size))
    remaining = [(0, 0) if axis in axes else pair for axis, pair in enumerate(padding)][1:-1]
    return configuration.with_data("x", padded, padding=remaining)


CAUSE = Cause(
    "padding",
    _generate_hypotheses,
    "Check the padding's value: real zero is the input's offset (zero point), not code 0. Then "
    "its amounts: SAME puts the odd element last, and ACL's order is left, right, top, bottom.",
)
