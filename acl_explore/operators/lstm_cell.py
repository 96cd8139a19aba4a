"""The LSTM's tensor names, and its equations on real numbers."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.operators.common import ACTIVATION_RANGES
from acl_explore.operators.weighted import get_bias_unit

GATES = "input", "forget", "cell", "output"
STATES = "output_state", "cell_state"
INPUTS = (  # in the order of a .tflite file
    "x",
    *(f"input_to_{gate}" for gate in GATES),
    *(f"recurrent_to_{gate}" for gate in GATES),
    *(f"cell_to_{gate}" for gate in GATES if gate != "cell"),
    *(f"{gate}_bias" for gate in GATES),
    "projection",
    "projection_bias",
    *STATES,
    *(f"{gate}_layer_norm" for gate in GATES),
)
CONSTANTS = tuple(name for name in INPUTS[1:] if name not in STATES)
NORMALIZED_SCALE = 2.0**-10  # of a gate after layer normalisation
VARIANCE_EPSILON = 1e-8


def list_gates(case: Case) -> tuple[str, ...]:
    """Return the gates that have weights. With CIFG, the input gate has none."""
    return GATES if "input_to_input" in case.inputs else GATES[1:]


def get_hidden_quantization(case: Case) -> tuple[float, int]:
    """Return the scale and the offset of output gate × activation(cell state)."""
    if case.attrs["hidden_scale"] is None:
        return case.inputs["output_state"].scale, case.inputs["output_state"].offset
    return case.attrs["hidden_scale"], case.attrs["hidden_offset"]


def to_time_major(case: Case, sequence: np.ndarray) -> np.ndarray:
    """Convert between the case's layout and (time, batch, ...), in either direction."""
    return sequence if case.attrs["time_major"] else sequence.swapaxes(0, 1)


def compute_logistic(x: np.ndarray) -> np.ndarray:
    return np.asarray((1 + np.tanh(x / 2)) / 2)


@dataclass(frozen=True, eq=False)
class LstmCell:
    """The equations in float64. A subclass overrides the primitives for another arithmetic."""

    case: Case
    real: Mapping[str, Any]

    def multiply_weights(self, vectors: Any, name: str) -> Any:
        return vectors @ self.real[name].T

    def apply_monotonic(self, function: Callable[[Any], Any], x: Any) -> Any:
        return function(x)

    def normalize(self, x: Any) -> Any:
        deviations = x - x.mean(-1, keepdims=True)
        return deviations / np.sqrt(x.var(-1, keepdims=True) + VARIANCE_EPSILON)

    def iterate_steps(self) -> Iterator[dict[str, Any]]:
        """Yield the gates and both states after each time step, each as (batch, elements)."""
        output, cell = (self.real[name] for name in STATES)
        for x in to_time_major(self.case, self.real["x"]):
            gates = {
                gate: self._compute_gate(gate, x, output, cell)
                for gate in list_gates(self.case)[:-1]
            }
            if "input" not in gates:
                gates["input"] = gates["forget"] * -1 + 1
            cell = gates["forget"] * cell + gates["input"] * gates["cell"]
            cell = self._clip(cell, self.case.attrs["cell_clip"])
            gates["output"] = self._compute_gate("output", x, output, cell)
            output = self._project(gates["output"] * self._activate(cell))
            states = {"cell_state": cell, "output_state": output}
            yield {f"{gate} gate": gates[gate] for gate in GATES} | states

    def _compute_gate(self, gate: str, x: Any, output: Any, cell: Any) -> Any:
        inputs = self.case.inputs
        total = self.multiply_weights(x, f"input_to_{gate}")
        total = total + self.multiply_weights(output, f"recurrent_to_{gate}")
        if f"cell_to_{gate}" in inputs:
            total = total + cell * self.real[f"cell_to_{gate}"]
        bias_scales = inputs["x"].scale, inputs[f"input_to_{gate}"].scale
        if (name := f"{gate}_layer_norm") in inputs:
            total = self.normalize(total) * self.real[name]
            bias_scales = NORMALIZED_SCALE, inputs[name].scale
        total = self._add_bias(total, f"{gate}_bias", *bias_scales)
        return (
            self._activate(total)
            if gate == "cell"
            else self.apply_monotonic(compute_logistic, total)
        )

    def _add_bias(self, total: Any, name: str, *scales: float | None) -> Any:
        if name not in self.case.inputs:
            return total
        return total + self.real[name] * get_bias_unit(self.case.inputs[name], *scales)

    def _project(self, hidden: Any) -> Any:
        if "projection" not in self.case.inputs:
            return hidden
        scales = get_hidden_quantization(self.case)[0], self.case.inputs["projection"].scale
        total = self._add_bias(
            self.multiply_weights(hidden, "projection"), "projection_bias", *scales
        )
        return self._clip(total, self.case.attrs["projection_clip"])

    def _activate(self, x: Any) -> Any:
        if (function := self.case.attrs["cell_activation"]) == "TANH":
            return self.apply_monotonic(np.tanh, x)
        return self.apply_monotonic(lambda v: np.clip(v, *ACTIVATION_RANGES[function]), x)

    def _clip(self, x: Any, limit: float) -> Any:
        return self.apply_monotonic(lambda v: np.clip(v, -limit, limit), x) if limit else x
