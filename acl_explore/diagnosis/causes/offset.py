"""An offset (zero point) is negated, omitted, another tensor's, or has another value."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations

import numpy as np

from acl_explore.diagnosis.accumulation_faults import (
    DotProductError,
    get_dot_product_source,
    with_dot_product_error,
)
from acl_explore.diagnosis.comparison import OutputComparison
from acl_explore.diagnosis.configuration import OUTPUT, KernelConfiguration, Transform
from acl_explore.diagnosis.fitting import fit_least_squares, minimize_integer
from acl_explore.diagnosis.hypothesis import (
    Cause,
    FaultHypothesis,
    create_fitted_hypothesis,
    format_possessive,
)

# Σ (x − a)(w − b) is usually expanded into four terms. These are the errors from omitting one.
_OMITTED_TERMS: dict[str, DotProductError] = {
    "the offsets' product": lambda d: -np.sum(0 * d.x + d.x_offset * d.weight_offset, -1),
    "the row sums": lambda d: np.sum(d.weight_offset * d.x, -1),
    "the column sums": lambda d: np.sum(d.x_offset * d.weights, -1),
}


def _generate_hypotheses(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    configuration, case = comparison.configuration, comparison.case
    types = {
        name: configuration.get_type(name)
        for name in configuration.select_quantized([*case.inputs, OUTPUT])
    }
    offsets = {name: t.offset for name, t in types.items() if not t.dtype.is_symmetric}
    for name, offset in offsets.items():
        yield from _generate_tensor_hypotheses(comparison, name, offset)
    weights = case.operator.weight_input
    if weights in types.keys() - offsets.keys() and comparison.has_large_errors:
        yield from _generate_tensor_hypotheses(comparison, str(weights), 0)
    if comparison.has_only_small_errors:
        return
    nonzero = {name: offset for name, offset in offsets.items() if offset}
    inputs = {name: offset for name, offset in nonzero.items() if name != OUTPUT}
    groups = {
        "both inputs' offsets": inputs,
        "all the offsets": nonzero if OUTPUT in nonzero else {},
    }
    for subject, group in groups.items():
        if len(group) > 1:
            negated = _build_override({name: -offset for name, offset in group.items()})
            yield FaultHypothesis(f"{subject} have the wrong sign", 9, negated)
            omitted = _build_override(dict.fromkeys(group, 0))
            yield FaultHypothesis(f"{subject} were left out", 9, omitted)
    for a, b in combinations(sorted(offsets), 2):
        if offsets[a] != offsets[b]:
            text = f"{format_possessive(a)} and {format_possessive(b)} offsets were swapped"
            yield FaultHypothesis(text, 11, _build_override({a: offsets[b], b: offsets[a]}))
    if weights in inputs and get_dot_product_source(comparison.builder):
        for term, compute_error in _OMITTED_TERMS.items():
            apply = partial(with_dot_product_error, compute_error=compute_error)
            yield FaultHypothesis(f"the correction for {term} was left out", 12, apply)


def _build_override(offsets: dict[str, int]) -> Transform:
    return partial(KernelConfiguration.with_offsets, offsets=offsets)


def _generate_tensor_hypotheses(
    comparison: OutputComparison, name: str, offset: int
) -> Iterator[FaultHypothesis]:
    owner = format_possessive(name)

    def build_transform(value: float) -> Transform:
        return _build_override({name: int(value)})

    def configure(value: float) -> KernelConfiguration:
        return build_transform(value)(comparison.configuration)

    def create_hypothesis(phrase: str, cost: float, value: int) -> FaultHypothesis:
        text = f"{owner} offset of {offset} was {phrase}"
        return FaultHypothesis(text, cost, build_transform(value), subject=name)

    if offset:
        adds_offsets = comparison.case.operator.offset_sign < 0
        phrase = (
            "subtracted, not added" if adds_offsets or name == OUTPUT else "added, not subtracted"
        )
        yield create_hypothesis(phrase + ": GEMMLowp expects it negated" * adds_offsets, 8, -offset)
        yield create_hypothesis("left out", 8, 0)
    values = set()
    if estimate := fit_least_squares(comparison, configure, offset, 1, is_integer=True):
        values.add(minimize_integer(comparison, configure, int(estimate.value)))
    if name == OUTPUT and comparison.size > 2 and (shift := _find_modal_error(comparison)):
        values.add(offset + shift)
        yield from _generate_output_shifts(comparison, shift)
    if not comparison.has_only_small_errors and comparison.unclamped_mask.sum() < 4:
        values |= {2 * offset, offset - 1, offset + 1}  # too few elements for a fit
    for value in sorted(values - {offset, -offset, 0}):
        if value == 2 * offset:
            yield create_hypothesis("applied twice", 11, value)
            continue
        distance = abs(value - offset)
        cost = 12 if distance == 1 else max(14, 6 + distance.bit_length())
        template = f"{owner} offset was {{}}, not {offset}"
        yield create_fitted_hypothesis(template, value, build_transform, cost, subject=name)


def _find_modal_error(comparison: OutputComparison) -> int:
    """Return the error that over a third of the mismatches have, or 0. It survives wraparound."""
    errors = comparison.sample_observed - comparison.sample_predicted
    errors = errors[comparison.sample_mismatch_mask]
    values, counts = np.unique(errors[np.isfinite(errors)], return_counts=True)
    return int(values[counts.argmax()]) if counts.size and counts.max() > len(errors) / 3 else 0


def _generate_output_shifts(comparison: OutputComparison, shift: int) -> Iterator[FaultHypothesis]:
    dtype = comparison.case.output.dtype

    def shift_codes(wraps: bool, values: np.ndarray) -> np.ndarray:
        wide = values.astype(np.int64) + shift
        return wide.astype(dtype.compute_type) if wraps else wide.clip(dtype.low, dtype.high)

    for wraps in (False, True):
        text = f"{shift:+} was added to the output after saturation" + ", with wraparound" * wraps
        apply = partial(KernelConfiguration.with_output_map, function=partial(shift_codes, wraps))
        yield FaultHypothesis(text, 15 + wraps + comparison.extra_width_bits, apply, subject=OUTPUT)


CAUSE = Cause(
    "offset",
    _generate_hypotheses,
    "Print the offsets (zero points) that reach the kernel. Here real = scale × (code − offset), "
    "but GEMMLowp's and TFLite's kernels add their input offsets, so their callers negate them.",
    similar_causes=("signedness",),
)
