"""The LSTM with float activations, and float or int8 weights. The result is bounded."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.intervals import ROUNDING_ERROR, Interval, as_interval
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.stateful import StatefulSource
from acl_explore.core.recipes.step import Detail, Inputs
from acl_explore.core.recipes.steps import Cast
from acl_explore.core.types.dtypes import F32
from acl_explore.core.types.shapes import Shape
from acl_explore.operators.lstm_cell import (
    STATES,
    VARIANCE_EPSILON,
    LstmCell,
    compute_logistic,
    to_time_major,
)
from acl_explore.runtimes.litert.dynamic_range import quantize_rows
from acl_explore.runtimes.litert.floats import ReadFinite

_FUNCTION_ERROR = 16 * ROUNDING_ERROR  # of the rational approximations of tanh and the logistic


class _HybridCell(LstmCell):
    """Each vector that meets int8 weights is first quantised over its own range."""

    def quantize(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the codes minus their offset, and a column of scales."""
        codes, scales, _ = quantize_rows(
            vectors, len(vectors), self.case.attrs["asymmetric_inputs"]
        )
        return codes, scales[:, None]

    def multiply_weights(self, vectors: Any, name: str) -> Any:
        if self.case.inputs[name].dtype is not F32:
            vectors = np.multiply(*self.quantize(vectors))
        return vectors @ self.real[name].T


class _IntervalCell(_HybridCell):
    """The same equations on intervals."""

    def multiply_weights(self, vectors: Any, name: str) -> Interval:
        vectors = as_interval(vectors)
        if self.case.inputs[name].dtype is not F32:
            vectors = self._quantize_interval(vectors)
        return vectors @ self.real[name].T

    def _quantize_interval(self, x: Interval) -> Interval:
        """A code is certain if no value and scale in the interval can move it over a boundary."""
        codes, scales = self.quantize(x.value)
        radius = np.broadcast_to(x.radius, x.value.shape)
        scale_error = radius.max(-1, keepdims=True) / 127 + 8 * ROUNDING_ERROR * scales
        drift = radius + 256 * scale_error
        error = np.abs(x.value - codes * scales)
        # With an offset, the highest code may also be clamped, which depends on the offset's tie.
        is_certain = error + drift < scales / 2
        if self.case.attrs["asymmetric_inputs"]:
            is_certain &= is_certain.all(-1, keepdims=True) | (codes < codes.max(-1, keepdims=True))
        uncertain_radius = error + radius + scales + scale_error
        radius = np.where(is_certain, np.abs(codes) * scale_error, uncertain_radius)
        return Interval(codes * scales, radius)

    def apply_monotonic(self, function: Callable[[Any], Any], x: Any) -> Interval:
        is_approximated = function in (np.tanh, compute_logistic)
        return as_interval(x).apply_monotonic(function, _FUNCTION_ERROR * is_approximated)

    def normalize(self, x: Interval) -> Interval:
        count, value = x.value.shape[-1], super().normalize(x.value)
        mean_error = (count + 2) * ROUNDING_ERROR * x.magnitude.max(-1, keepdims=True)
        radius = x.radius + x.radius.mean(-1, keepdims=True) + mean_error
        deviation = np.sqrt(x.value.var(-1, keepdims=True) + VARIANCE_EPSILON)
        deviation_error = radius.max(-1, keepdims=True) + (count + 8) * ROUNDING_ERROR * deviation
        error = (radius + np.abs(value) * deviation_error) / (deviation - deviation_error)
        # No normalised value exceeds the square root of the count.
        max_error = np.abs(value) + 2 * np.sqrt(count)
        radius = np.where(deviation > deviation_error, np.fmin(error, max_error), max_error)
        return Interval(value, radius).add_rounding(4)


@dataclass(frozen=True, eq=False)
class FloatRecurrence(StatefulSource):
    """The output state after each time step, in float64."""

    case: Case
    label = "recurrence"

    def compute_steps(
        self, inputs: Inputs, cell_type: type[LstmCell] = _HybridCell, step_count: int | None = None
    ) -> list[dict[str, Any]]:
        real = {
            name: self.case.inputs[name].type.to_real(inputs[name]) for name in self.case.inputs
        }
        for name in ("x", *STATES):
            ReadFinite(name).values(inputs)
        with np.errstate(all="ignore"):
            return list(islice(cell_type(self.case, real).iterate_steps(), step_count))

    def values(self, inputs: Inputs) -> np.ndarray:
        outputs = [step["output_state"] for step in self.compute_steps(inputs)]
        return to_time_major(self.case, np.stack(outputs))

    def compute_state(self, inputs: Inputs) -> dict[str, np.ndarray]:
        last_step = self.compute_steps(inputs)[-1]
        return {name: last_step[name].astype(np.float32) for name in STATES}

    def get_details(self, inputs: Inputs, index: Shape) -> tuple[Detail, ...]:
        time, row = index[:2] if self.case.attrs["time_major"] else index[1::-1]
        step = self.compute_steps(inputs, step_count=time + 1)[-1]
        cells = slice(None) if "projection" in self.case.inputs else index[2]
        names = [name for name in step if name != "output_state"]
        return tuple(Detail(name.replace("_", " "), step[name][row, cells]) for name in names)

    def show(self) -> str:
        hidden = "output gate × activation(cell state)"
        return f"projection of {hidden}" if "projection" in self.case.inputs else hidden


def build_float_lstm(case: Case) -> Recipe:
    """The bound comes from interval arithmetic, so it grows with each time step."""
    if case.attrs["cell_activation"] is None:
        raise NotModelled("without a cell_activation, the float kernel reads a stale buffer")
    if case.shape[-1] > case.inputs["cell_state"].shape[-1]:
        raise NotModelled("with more outputs than cells, the float kernel overruns a buffer")
    source = FloatRecurrence(case)

    def compute_bound(inputs: Inputs) -> np.ndarray:
        steps = source.compute_steps(inputs, _IntervalCell)
        radii = np.stack([step["output_state"].add_rounding().radius for step in steps])
        return to_time_major(case, np.nan_to_num(radii, nan=np.inf, posinf=np.inf))

    kernel = "EvalFloat" if case.inputs["input_to_output"].dtype is F32 else "EvalHybrid"
    return Recipe(
        (source, Cast(np.float32)), case.shape, f"lstm_eval::{kernel}", bound=compute_bound
    )
