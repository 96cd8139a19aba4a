"""Detects a valid case that is probably not the one that the user meant."""

from collections.abc import Iterator

import numpy as np

from acl_explore.core.case import Case

_MIN_SATURATION_SIZE = 32  # elements
_MAX_SAMPLE_SIZE = 4096


def generate_case_warnings(case: Case, expected: np.ndarray) -> Iterator[str]:
    """Yield a sentence for each suspicious parameter. `expected` is the runtime's output."""
    if case.operator.offset_sign < 0:
        yield from _check_added_offsets(case)
    else:
        for name, tensor_type in case.types.items():
            if not tensor_type.is_offset_in_range:
                dtype = tensor_type.dtype
                yield (
                    f"The offset (zero point) of {name} is outside the range of {dtype}, "
                    f"{dtype.low} to {dtype.high}: check its sign and the tensor's signedness."
                )
    output, codes = case.output, _subsample(expected)
    if (
        output.dtype.is_quantized
        and not output.dtype.is_float
        and codes.size >= _MIN_SATURATION_SIZE
    ):
        limits = [
            code for code in (output.dtype.low, output.dtype.high) if np.all(code != output.offset)
        ]
        if (fraction := np.isin(codes, limits).mean()) > 0.75:
            yield (
                f"{fraction:.0%} of the expected output is at a limit of {output.dtype}, where "
                f"differences are invisible: check the output's scale."
            )


def _check_added_offsets(case: Case) -> Iterator[str]:
    """An offset is suspicious if its negation would centre the codes on zero far better."""
    offsets = {}
    for name, tensor in case.inputs.items():
        mean, offset = _subsample(tensor.codes).mean(), tensor.offset
        is_off_center = abs(offset) > 16 and abs(mean + offset) > 2 * abs(mean - offset)
        if offset > 0 if tensor.dtype.low == 0 else is_off_center:
            offsets[name] = offset
    if offsets:
        actual = " and ".join(f"{name} has offset {offset}" for name, offset in offsets.items())
        negated = " and ".join(str(-offset) for offset in offsets.values())
        yield (
            f"{case.op} adds its offsets to the codes, and {actual}. "
            f"A zero point must be negated: use {negated}."
        )


def _subsample(array: np.ndarray) -> np.ndarray:
    return array.ravel()[:: (array.size // _MAX_SAMPLE_SIZE) | 1]
