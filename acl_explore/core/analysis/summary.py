"""Saturation counts, and the error from each source."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from acl_explore.core.analysis.reference import compute_reference
from acl_explore.core.analysis.saturation import (
    SaturationStatus,
    build_unrounded_code_steps,
    classify_saturation,
)
from acl_explore.core.operator_call import OperatorCall
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Read
from acl_explore.core.recipes.steps import Difference
from acl_explore.core.result import Result
from acl_explore.core.text_formatting import Report, format_count, format_percentage
from acl_kernels import errors


class Error(NamedTuple):
    """Output minus reference: maximum and mean absolute error, mean (bias) and RMS."""

    max: float
    mean: float
    bias: float
    rms: float
    sqnr: float  # signal power over error power, both in real units, in dB
    scale: float  # real units per LSB

    @property
    def real(self) -> Error:
        """The same in real units."""
        return Error(*(x * self.scale for x in self[:4]), self.sqnr, 1.0)  # type: ignore[call-arg]


class Analysis(Report):
    """The errors are in LSB, and add up element by element: total = input + rounding + clipping.

    `input` is the error from quantising the inputs; it is zero unless they came from `encode`. The
    rest is `clipping` for an element that overflows the output type, and `rounding` for any other.
    Elements whose reference or output is not finite are counted, but excluded from the errors.
    """

    header = (
        "error",
        "max abs, LSB",
        "mean abs, LSB",
        "bias, LSB",
        "max abs, real",
        "mean abs, real",
        "bias, real",
        "SQNR",
    )

    def __init__(self, case: OperatorCall, result: Result) -> None:
        self.case, self.result, out = case, result, case.output
        self.exact = compute_reference(case)  # in real units, from the inputs' codes
        has_sources = any(tensor.source is not None for tensor in case.inputs.values())
        self.reference = compute_reference(case, from_sources=True) if has_sources else self.exact
        # With several scales, the LSB varies, so the errors are given in LSB only.
        self.scale = (out.scale or 1.0) if out.axis is None else math.nan
        # A SaturationStatus for each element: 0 in range, ±1 saturated high or low, ±2 wrapped.
        is_clamped = bool(case.attrs.get("activation") or case.attrs.get("bounds"))
        self.saturation = classify_saturation(result, self.exact, is_clamped)
        self.wrapped_low, self.saturated_low, self.saturated_high, self.wrapped_high = (
            int(np.count_nonzero(self.saturation == status.value))
            for status in SaturationStatus
            if status
        )
        self.saturated = self.saturated_high + self.saturated_low
        self.wrapped = self.wrapped_high + self.wrapped_low

        steps = Read("code"), *build_unrounded_code_steps(result), Difference(np.float64)
        code_errors = Recipe(steps, result.shape).run({"code": result.codes, "exact": self.exact})
        measured = self.exact, self.reference, self.scale
        if out.axis is not None:
            measured = out.to_codes(self.exact), out.to_codes(self.reference), 1.0
        sums, finite_count = errors.compute_error_moments(code_errors, self.saturation, *measured)
        self.size, self.not_finite = result.data.size, result.data.size - finite_count
        powers = sums[:, -1]
        if out.axis is not None:  # powers in LSBs of different sizes cannot be added
            real_errors = code_errors * out.expand_scales(result.shape)
            real_sums, _ = errors.compute_error_moments(
                real_errors, self.saturation, self.exact, self.reference, 1.0
            )
            powers = real_sums[:, -1]
        *noise_powers, signal_power = powers.tolist()
        self.total, self.input, self.rounding, self.clipping = (
            self._build_error(part, signal_power, noise_power, max(finite_count, 1))
            for part, noise_power in zip(sums[:-1].tolist(), noise_powers, strict=True)
        )

    def _build_error(self, sums: list[float], signal: float, noise: float, count: int) -> Error:
        max_abs, abs_sum, total, power = sums
        rms = math.sqrt(power / count)
        with np.errstate(all="ignore"):
            sqnr = float(10 * np.log10(signal / noise)) if noise else math.inf
        return Error(max_abs, abs_sum / count, total / count, rms, sqnr, self.scale)

    @cached_property
    def error(self) -> np.ndarray:
        """Each element's total error, in LSB."""
        with np.errstate(all="ignore"):
            return self.result.codes - self.case.output.to_codes(self.reference)

    def title(self) -> str:
        counts = {
            "saturated high": self.saturated_high,
            "saturated low": self.saturated_low,
            "wrapped high": self.wrapped_high,
            "wrapped low": self.wrapped_low,
            "not finite": self.not_finite,
        }
        parts = [
            f"{n:,} {status} ({format_percentage(n, self.size)})"
            for status, n in counts.items()
            if n
        ]
        summary = ", ".join(parts) or "none saturated"
        elements = format_count(self.size, "element")
        return f"{self.case.op} on {self.result.runtime}: of {elements}, {summary}"

    def iterate_rows(self) -> Iterator[Sequence[object]]:
        parts = {
            "input quantisation": self.input,
            "rounding": self.rounding,
            "clipping": self.clipping,
            "total": self.total,
        }
        for name, error in parts.items():
            numbers = ("–" if math.isnan(x) else f"{x:.3g}" for x in (*error[:3], *error.real[:3]))
            yield name, *numbers, f"{error.sqnr:.1f} dB" if error.rms else "–"

    def notes(self) -> Iterable[str]:
        return self.result.notes()
