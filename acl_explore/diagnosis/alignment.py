"""Maps a parsed dump to a case's output elements, or says why its size or values do not fit."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import FormatError
from acl_explore.core.text_formatting import format_alternatives, format_count
from acl_explore.core.types.shapes import Shape, format_shape
from acl_explore.diagnosis.attribute_variants import format_changes, generate_attribute_variants
from acl_explore.diagnosis.comparison import ObservedValues, find_mismatches
from acl_explore.diagnosis.configuration import INAPPLICABLE, KernelConfiguration
from acl_explore.diagnosis.dumps.parsed_dump import ParsedDump
from acl_explore.diagnosis.hypothesis import FaultHypothesis
from acl_explore.diagnosis.strides import find_strided_layout

_MAX_GRID_DISTANCE = 0.1  # in LSB, from a dequantised value to its code
_MAX_TESTED_VARIANTS = 24
_SHAPE_ATTRIBUTES = "padding", "stride", "dilation", "size"  # also tried in pairs


class AlignedDump(NamedTuple):
    observed: ObservedValues
    notes: list[str]
    layout_hypothesis: FaultHypothesis | None = None  # how the tensor lies in a longer dump


def align_dump(
    dump: ParsedDump, configuration: KernelConfiguration, expected: np.ndarray
) -> AlignedDump:
    """Return the dump's values as output codes, without row padding. Raises FormatError."""
    case = configuration.case
    observed, conversion_notes = _convert_to_codes(dump, case, expected)
    notes = [*dump.parser_notes, *conversion_notes]
    if dump.indices is not None:
        implied_size = max(dump.indices.max() + 1, expected.size)
        if (size := math.prod(dump.shape) if dump.shape else implied_size) != expected.size:
            raise FormatError(_describe_size_mismatch(size, case) + _suggest_attributes(size, case))
        positions, rows = np.unique(dump.indices, return_index=True)
        dump.check_radix(expected[dump.indices])
        dump.check_precision(expected[dump.indices])
        is_partial = len(positions) < expected.size
        if is_partial:
            notes.append(f"The dump gives only {len(positions):,} of the {size:,} elements.")
        observed = replace(observed.select(rows), positions=positions if is_partial else None)
        return AlignedDump(observed, notes)
    if observed.values.size != expected.size:
        return _align_other_size(observed, dump.shape, configuration, notes)
    dump.check_radix(expected)
    dump.check_precision(expected)
    if dump.shape and len(dump.shape) > 1 and _squeeze(dump.shape) != _squeeze(case.shape):
        notes.append(f"The dump's shape is {dump.shape}, not {case.shape}; it was read flat.")
    return AlignedDump(observed, notes)


def _squeeze(shape: Shape) -> Shape:
    return tuple(length for length in shape if length != 1)


def _convert_to_codes(
    dump: ParsedDump, case: Case, expected: np.ndarray
) -> tuple[ObservedValues, list[str]]:
    values, output = dump.values, case.output
    if output.dtype.is_float:
        storage = np.dtype(output.dtype.compute_type)
        is_narrow_float = values.dtype.kind == "f" and values.itemsize <= 4
        dtype = np.promote_types(values.dtype, storage) if is_narrow_float else storage
        values, uncertainty = values.astype(dtype, copy=False), dump.uncertainty
        if uncertainty is not None:  # the printed value was rounded again, to the nearest float
            half_ulp = np.nan_to_num(np.abs(np.spacing(values)), posinf=0) / np.float64(2)
            uncertainty = uncertainty + half_ulp
        return ObservedValues(values, None, uncertainty), []
    if values.dtype.kind in "iu":
        return ObservedValues(values), []
    values, notes = values.astype(np.float64), []
    is_finite, is_scaled = np.isfinite(values), output.scale and output.axis is None
    codes = output.to_codes(values) if is_scaled else values
    if (values != np.rint(values))[is_finite].any():
        if not is_scaled or np.abs(codes - np.rint(codes))[is_finite].max() >= _MAX_GRID_DISTANCE:
            raise FormatError(
                f"the dump has fractional values that are neither codes of {output} nor their "
                f"dequantised values; dump the integer codes, or print floats with %.9g"
            )
        values, notes = np.rint(codes), ["The dump holds real values, which were quantised."]
    elif not np.array_equal(values, expected) and np.array_equal(np.rint(codes), expected):
        notes = ["The dump's floats were read as codes. If they are real values, they all match."]
    is_integral = is_finite.all() and np.abs(values).max() < 2**53
    return ObservedValues(values.astype(np.int64) if is_integral else values), notes


def _align_other_size(
    observed: ObservedValues,
    stated_shape: Shape | None,
    configuration: KernelConfiguration,
    notes: list[str],
) -> AlignedDump:
    """Another attribute value that reproduces the dump takes precedence over padded rows."""
    case, values = configuration.case, observed.values
    expected, message = configuration.predict_all(), _describe_size_mismatch(values.size, case)
    variants = list(_find_variants_of_size(values.size, case))
    agreements = [
        _compute_agreement(values, KernelConfiguration.from_case(variant, configuration.runtime))
        for _, variant in variants[:_MAX_TESTED_VARIANTS]
    ]
    if max(agreements, default=0) > 0.5:
        changes, variant = variants[int(np.argmax(agreements))]
        raise FormatError(
            f"{message}. With {format_changes(changes)} the output has shape {variant.shape}, and "
            f"{max(agreements):.0%} of its elements agree: check the case's {' and '.join(changes)}"
        )
    suggestion, layout = _suggest_attributes(values.size, case), None
    if values.size > expected.size:  # the runtime's result may itself be far from the exact one
        for tensor in (configuration, configuration.with_exact_kernel()):
            layout = layout or find_strided_layout(values, tensor.predict_all().reshape(case.shape))
    is_single_row = len(_squeeze(case.shape)) == 1 and len(stated_shape or ()) > 1
    if layout and (layout.gaps or is_single_row):
        rows = layout.compute_positions()
        filler = np.delete(values, rows[rows < values.size])
        # Varied values between the rows could be the elements of a larger output.
        is_ambiguous = suggestion and find_mismatches(filler, filler[:1]).any()
        if rows.max() < values.size:
            text = str(layout) if layout.gaps else f"the dump's row is padded to {values.size:,}"
            if is_ambiguous:
                options = format_alternatives(format_changes(c) for c, _ in variants[:2])
                text = f"the dump's size fits {options}, but its values show that {text}"
            hypothesis = FaultHypothesis(text, 0, lambda unchanged: unchanged, "capture")
            return AlignedDump(replace(observed.select(rows), positions=None), notes, hypothesis)
    raise FormatError(f"{message}{suggestion}; {_describe_other_reasons(values, case, expected)}")


def _find_variants_of_size(size: int, case: Case) -> Iterator[tuple[dict[str, Any], Case]]:
    """Yield the cases that differ in one attribute, or else two, and have `size` outputs."""
    singles = list(generate_attribute_variants(case))
    geometric = [(name, value) for name, value in singles if name in _SHAPE_ATTRIBUTES]
    pairs = (pair for pair in combinations(geometric, 2) if pair[0][0] != pair[1][0])
    for changes in (*({name: value} for name, value in singles), *map(dict, pairs)):
        with suppress(*INAPPLICABLE):
            variant = case.replace(**changes)
            if not variant.shape_error and math.prod(variant.shape) == size:
                yield changes, variant


def _suggest_attributes(size: int, case: Case) -> str:
    options = [format_changes(c) for c, _ in _find_variants_of_size(size, case) if len(c) == 1]
    return (
        f". The case would have that many with {format_alternatives(options[:3])}"
        if options
        else ""
    )


def _compute_agreement(values: np.ndarray, configuration: KernelConfiguration) -> float:
    """Return the fraction of sampled elements near the prediction, ignoring its mode."""
    positions = np.random.default_rng(0).permutation(values.size)[:256]
    try:
        predicted = configuration.predict_at(positions)
    except INAPPLICABLE:
        return 0
    distinct, counts = np.unique(predicted, return_counts=True)
    is_informative = (predicted != distinct[counts.argmax()]) | (
        counts.max() in (1, len(predicted))
    )
    tolerance = np.abs(predicted) / 100 if predicted.dtype.kind == "f" else 1
    return 1 - float(
        find_mismatches(values[positions], predicted, tolerance)[is_informative].mean()
    )


def _describe_size_mismatch(size: int, case: Case) -> str:
    output = f"the output of shape {format_shape(case.shape)} has {math.prod(case.shape):,}"
    return f"the dump has {format_count(size, 'element')}, but {output}"


def _describe_other_reasons(values: np.ndarray, case: Case, expected: np.ndarray) -> str:
    """Return what else would account for the dump's size."""
    size, expected_size = values.size, expected.size
    common_size, excess = min(size, expected_size), abs(size - expected_size)
    for side, part in (("end", slice(common_size)), ("start", slice(-common_size, None))):
        if common_size > 2 and np.mean(find_mismatches(values[part], expected[part])) < 0.05:
            if size < expected_size:
                return f"its values agree, so the dump lacks {excess:,} at its {side}"
            return f"the others agree, so the dump has {excess:,} too many at its {side}"
    reasons = [f"{name} has that many" for name, x in case.arrays.items() if x.size == size]
    if (ratio := max(size, expected_size) / max(common_size, 1)) in (2, 4, 8):
        width = "narrower" if size > expected_size else "wider"
        reasons.append(f"its bytes may have been read as a type {ratio:.0f} times {width}")
    for axis, length in reversed(list(enumerate(case.shape))):
        if size and size * length % expected_size == 0:
            other = size * length // expected_size
            padded = f", or rows padded from {length} to {other}," * (other > length > 1)
            reasons.append(f"a length of {other} on axis {axis}{padded} would give that many")
            break
    problem = "be truncated" if size < expected_size else "include a header, or be another tensor"
    return "; ".join(reasons) or f"it may {problem} ({excess:,} elements)"
