"""The LSTM with int8 activations and weights, and int16 gates and cell state (8x8_16)."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from typing import Any, Self

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.recipes.stateful import StatefulSource
from acl_explore.core.recipes.step import Detail, Inputs
from acl_explore.core.types.shapes import Shape
from acl_explore.operators.lstm_cell import (
    STATES,
    get_hidden_quantization,
    list_gates,
    to_time_major,
)
from acl_explore.runtimes.litert.fixed_point import compute_logistic, compute_tanh
from acl_explore.runtimes.litert.int16_activations import INT16_CODES
from acl_explore.runtimes.litert.integer_layer_norm import compute_statistics, sum_squares
from acl_explore.runtimes.litert.lstm_stages import GATE_INTEGER_BITS, StageBuilder
from acl_kernels.arithmetic import Rounding


@cache
def _tabulate_function(function: Callable[[np.ndarray, int], np.ndarray], bits: int) -> np.ndarray:
    """Return the results for every int16 with `bits` integer bits, by bit pattern."""
    with np.errstate(over="ignore"):
        return function(INT16_CODES, bits).astype(np.int16)


def _look_up(function: Any, bits: int, codes: np.ndarray) -> np.ndarray:
    return _tabulate_function(function, bits).take(codes.view(np.uint16))


@dataclass(frozen=True, eq=False)
class IntegerRecurrence(StatefulSource):
    """For each time step, the int32 from which the output state is requantised."""

    builder: StageBuilder
    stages: Mapping[str, Recipe]
    label = "recurrence"

    def iterate_steps(self, inputs: Inputs) -> Iterator[dict[str, np.ndarray]]:
        """Yield the named values of each time step, each as (batch, elements)."""
        case, stages = self.builder.case, self.stages
        *early_gates, _ = gates = list_gates(case)
        cell_bits, values = 15 + self.builder.cell_exponent, {name: inputs[name] for name in STATES}
        for input_sums in to_time_major(case, stages["input sums"].run(inputs)):
            values = {name: values[name] for name in STATES}
            sums = stages["gate sums"].run({**values, "input sums": input_sums})
            sums_by_gate = dict(
                zip(gates, sums.reshape(len(sums), len(gates), -1).swapaxes(0, 1), strict=True)
            )
            for gate in early_gates:
                self._add_gate(values, gate, sums_by_gate[gate])
            if "input" not in gates:
                values["input gate"] = np.int16(2**15 - 1) - values["forget gate"]
            values["cell_state"] = stages["cell_state"].run(values)
            self._add_gate(values, "output", sums_by_gate["output"])
            values["tanh(cell state)"] = _look_up(compute_tanh, cell_bits, values["cell_state"])
            values["accumulator"] = np.multiply(
                values["output gate"], values["tanh(cell state)"], dtype=np.int32
            )
            if "projection" in stages:
                values["hidden"] = stages["hidden"].run(values)
                values["accumulator"] = stages["projection"].run(values)
            values["output_state"] = stages["output_state"].run(values)
            yield values

    def _add_gate(self, values: dict[str, np.ndarray], gate: str, sums: np.ndarray) -> None:
        """Add to `values` the gate's input and its output."""
        if peephole := self.stages.get(f"{gate} peephole"):
            sums = sums.copy()
            head, cell = (self._view_peephole_range(x) for x in (sums, values["cell_state"]))
            head[...] = peephole.run({"gate": head, "cell": cell})
        if layer_norm := self.stages.get(f"{gate} layer norm"):
            min_variance = max(1, int(10000 * self.builder.get_scale(f"{gate}_layer_norm")))
            statistics = compute_statistics(sums, min_variance, self.builder.is_neon)
            values[f"{gate} gate's sum"] = sums
            sums = layer_norm.run({"gate": sums, **statistics})
        function = compute_tanh if gate == "cell" else compute_logistic
        values[f"{gate} gate's input"] = sums
        values[f"{gate} gate"] = _look_up(function, GATE_INTEGER_BITS, sums)

    def _view_peephole_range(self, cells: np.ndarray) -> np.ndarray:
        """Return the elements that the peephole's loop visits. A time-major batch is one call."""
        case = self.builder.case
        state = case.inputs["output_state"].data
        if case.attrs["time_major"]:
            return cells.reshape(-1)[: state.size].reshape(state.shape)
        return cells[:, : state.shape[1]]

    def values(self, inputs: Inputs) -> np.ndarray:
        accumulators = [step["accumulator"] for step in self.iterate_steps(inputs)]
        return to_time_major(self.builder.case, np.stack(accumulators))

    def compute_state(self, inputs: Inputs) -> dict[str, np.ndarray]:
        *_, last_step = self.iterate_steps(inputs)
        return {name: last_step[name] for name in STATES}

    def get_details(self, inputs: Inputs, index: Shape) -> tuple[Detail, ...]:
        time, row = index[:2] if self.builder.case.attrs["time_major"] else index[1::-1]
        step = next(islice(self.iterate_steps(inputs), time, None))
        cells = slice(None) if "projection" in self.stages else index[2]
        step["cell_state"] = step.pop("cell_state")
        names = [name for name in step if name not in ("accumulator", "output_state")]
        return tuple(
            Detail(name.replace("_", " "), step[name][row, cells], self._describe_value(name))
            for name in sorted(
                names, key=lambda name: name.startswith(("output", "tanh", "hidden"))
            )
        )

    def _describe_value(self, name: str) -> str:
        if name == "cell_state":
            formula = "forget gate × cell state + input gate × cell gate"
            return f"{formula}, in units of 2^{self.builder.cell_exponent}"
        if name.endswith("gate's sum"):
            return "before layer normalisation"
        if name.endswith("gate's input"):
            return "with the bias, in units of 2^-12"
        return "in units of 2^-15"

    def has_square_overflow(self, inputs: Inputs) -> bool:
        """Return whether a sum of squares in Neon's layer normalisation wraps around."""
        sums = (
            x
            for step in self.iterate_steps(inputs)
            for name, x in step.items()
            if name.endswith("'s sum")
        )
        return any((sum_squares(x, True) != sum_squares(x, False)).any() for x in sums)

    def with_rounding(self, rounding: Rounding) -> Self:
        stages = {name: stage.what_if(rounding) for name, stage in self.stages.items()}
        return replace(self, stages=stages)

    def show(self) -> str:
        if "projection" in self.stages:
            return "Σ (hidden − offset) × projection + bias"
        return "output gate × tanh(cell state)"


def _list_known_bugs(case: Case) -> Iterator[KnownBug]:
    state, has_projection = case.inputs["output_state"], "projection" in case.inputs
    if case.attrs["cell_activation"] != "TANH":
        yield KnownBug("the integer kernel always uses tanh, whatever cell_activation is.")
    if "cell_to_output" in case.inputs and state.shape != case.inputs["cell_state"].shape:
        yield KnownBug("the peephole's loop has the output's length, so it omits some cells.")
    written = (state.scale, state.offset) if has_projection else get_hidden_quantization(case)
    if {written} != {(state.scale, state.offset), (case.output.scale, case.output.offset)}:
        source = "output state" if has_projection else "hidden values"
        yield KnownBug(
            f"the output and its state both get the codes of the {source}, not rescaled."
        )
    if has_projection and case.attrs["projection_clip"] and state.offset:
        yield KnownBug("projection_clip limits the codes, without regard to their offset.")


def build_integer_lstm(case: Case, is_neon: bool) -> Recipe:
    builder = StageBuilder(case, is_neon)
    scale, exponent = case.inputs["cell_state"].scale, builder.cell_exponent
    if abs(np.log2(scale) - exponent) >= 1e-3 or not -15 <= exponent <= -9:
        raise NotModelled(
            f"the cell state's scale is {scale:g}; unless it is a power of two from 2^-15 to 2^-9, "
            "the kernel reads uninitialised values"
        )
    source = IntegerRecurrence(builder, builder.build_stages())
    recipe = builder.build_output_conversion(source, case.shape)
    bugs = tuple(_list_known_bugs(case))
    if is_neon and "output_layer_norm" in case.inputs:
        text = "layer normalisation adds four squares in 32 bits, and here they wrap around."
        bugs += (KnownBug(text, source.has_square_overflow),)
    return replace(recipe, faults=bugs)
