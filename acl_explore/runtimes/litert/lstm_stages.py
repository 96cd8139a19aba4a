"""The recipes for the stages of one time step of the integer LSTM.

The stages that Neon runs in vectors of 16 round ties up there.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.accumulate import Accumulate
from acl_explore.core.recipes.quantization import build_double_rounding_rescale
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Read, Source, Steps
from acl_explore.core.recipes.steps import (
    Add,
    Cast,
    Clamp,
    Multiply,
    Narrow,
    Product,
    ShiftRight,
    Sum,
)
from acl_explore.core.types.shapes import Shape
from acl_explore.operators.lstm_cell import GATES, get_hidden_quantization, list_gates
from acl_explore.operators.weighted import build_row_windows
from acl_explore.runtimes.litert.common import (
    AWAY,
    UP,
    build_rescale,
    get_scale,
    quantize_multiplier,
)
from acl_explore.runtimes.litert.integer_layer_norm import MEAN_BITS, DivideByDeviation
from acl_explore.runtimes.litert.vectors import vectorize_recipe
from acl_kernels.arithmetic import Rounding

GATE_INTEGER_BITS = 3  # a gate's input is Q3.12, and its output Q0.15
_LANE_COUNT = 16
_KERNEL = "lstm_eval::EvalInteger8x8_16"


def _build_clip(limit: float, scale: float, dtype: type[np.integer]) -> Steps:
    """The limit is truncated to a code, without any offset. One that becomes 0 is no limit."""
    code = np.int32(np.minimum(np.float32(limit) / np.float32(scale), np.iinfo(dtype).max))
    return (Clamp(-code, code, name="clip"),) if code else ()


@dataclass(frozen=True)
class StageBuilder:
    """Builds the recipes of the stages. Their inputs are named as in `IntegerRecurrence`."""

    case: Case
    is_neon: bool

    @property
    def cell_shape(self) -> Shape:
        return self.case.inputs["cell_state"].shape

    @property
    def cell_exponent(self) -> int:
        return int(np.rint(np.log2(self.case.inputs["cell_state"].scale)))

    def get_scale(self, name: str) -> Any:
        return get_scale(self.case.inputs[name].type)

    def get_gate_scale(self, gate: str) -> np.float32:
        if f"{gate}_layer_norm" in self.case.inputs:
            return np.float32(self.case.attrs["gate_scales"][GATES.index(gate)])
        return np.float32(2.0 ** (GATE_INTEGER_BITS - 15))

    def vectorize_stage(
        self, build_steps: Callable[[Rounding], Steps], shape: Shape, length: int
    ) -> Recipe:
        """Build a stage whose loops have `length` elements, from its steps for either tie rule."""
        scalar = Recipe(build_steps(AWAY), shape, _KERNEL)
        if not self.is_neon:
            return scalar
        return vectorize_recipe(scalar, f"{_KERNEL}, Neon", build_steps(UP), _LANE_COUNT, length)

    def build_sums(
        self, name: str, shape: Shape, weights: np.ndarray, offset: int, bias: Any
    ) -> Accumulate:
        output_shape = *shape[:-1], len(weights)
        windows = build_row_windows(shape, output_shape)
        return Accumulate(
            windows, weights.T, output_shape, np.dtype(np.int8), offset, bias=bias, input=name
        )

    def build_gate_sums(self, name: str, prefix: str, shape: Shape, bias: Any = None) -> Recipe:
        """Multiply the input `name` by the weights of all gates, and rescale to each gate."""
        gates, case = list_gates(self.case), self.case
        weights = np.concatenate([case.arrays[prefix + gate] for gate in gates])
        factors = [
            self.get_scale(prefix + gate) * self.get_scale(name) / self.get_gate_scale(gate)
            for gate in gates
        ]
        sums = self.build_sums(name, shape, weights, case.inputs[name].offset, bias)
        return Recipe((sums, *build_rescale(np.repeat(factors, self.cell_shape[1]))), sums.shape)

    def build_peephole(self, gate: str) -> Recipe:
        """The kernel's loop has the length of the output, not that of the cell state."""
        name, shape = f"cell_to_{gate}", self.case.inputs["output_state"].shape
        if shape[1] > self.cell_shape[1]:
            raise NotModelled("with more outputs than cells, the peephole's loop overruns the gate")
        scale = 2.0**self.cell_exponent * np.float64(self.get_scale(name))
        factor = np.float32(scale / np.float64(self.get_gate_scale(gate)))
        product = Read("cell"), Multiply(self.case.arrays[name][: shape[1]].astype(np.int32))
        addition = Read("gate"), Sum(np.int32), Narrow(np.int16)
        return self.vectorize_stage(
            lambda ties: (*product, *build_rescale(factor, ties), *addition), shape, shape[1]
        )

    def build_layer_norm(self, gate: str) -> Recipe:
        name, arrays = f"{gate}_layer_norm", self.case.arrays
        multiplier, exponent = quantize_multiplier(self.get_scale(name))

        def build_steps(ties: Rounding) -> Steps:
            dtype = np.int64 if self.is_neon else np.int32  # an overflow here is undefined in C++
            return (
                *map(Read, ("gate", "mean", "multiplier", "shift")),
                DivideByDeviation(ties),
                Multiply(arrays[name].astype(dtype)),
                Add(arrays[f"{gate}_bias"].astype(dtype)),
                ShiftRight(MEAN_BITS, ties),
                Cast(np.int32),
                *build_double_rounding_rescale(multiplier, exponent + 15 - GATE_INTEGER_BITS, ties),
                Narrow(np.int16),
            )

        return self.vectorize_stage(build_steps, self.cell_shape, self.cell_shape[1])

    def build_cell_update(self) -> Recipe:
        """Each of the two products is rounded and wrapped to 16 bits; their sum saturates."""

        def build_product(a: str, b: str, bits: int) -> Steps:
            shift = ShiftRight(np.int32(bits), AWAY)
            return Read(a), Read(b), Product(np.int32), shift, Cast(np.int16)

        steps = (
            *build_product("forget gate", "cell_state", 15),
            *build_product("input gate", "cell gate", 30 + self.cell_exponent),
            Sum(np.int32),
            *_build_clip(self.case.attrs["cell_clip"], self.get_scale("cell_state"), np.int16),
        )
        return Recipe((*steps, Narrow(np.int16)), self.cell_shape)

    def build_hidden_conversion(self, source: Source, shape: Shape) -> Recipe:
        """From output gate × tanh(cell state) in Q0.30 to int8."""
        scale, offset = get_hidden_quantization(self.case)
        offset = -offset if "projection" in self.case.inputs else offset
        rescale = build_rescale(np.float32(2.0**-30 / np.float64(scale)))
        add_offset = Add(np.int32(offset), name="add the output's offset")
        return Recipe((source, *rescale, add_offset, Narrow(np.int8)), shape, _KERNEL)

    def build_output_conversion(self, source: Source, shape: Shape) -> Recipe:
        """From the last int32 value of a time step to the output state."""
        case, state = self.case, self.case.inputs["output_state"]
        if "projection" not in case.inputs:
            return self.build_hidden_conversion(source, shape)
        hidden_scale = np.float32(get_hidden_quantization(case)[0])
        factor = self.get_scale("projection") * hidden_scale / self.get_scale("output_state")
        conversion = (
            Add(np.int32(state.offset), name="add the output's offset"),
            *_build_clip(case.attrs["projection_clip"], case.output.scale, np.int8),
            Narrow(np.int8),
        )
        length = state.data.size if case.attrs["time_major"] else shape[-1]
        return self.vectorize_stage(
            lambda ties: (source, *build_rescale(factor, ties), *conversion), shape, length
        )

    def build_stages(self) -> dict[str, Recipe]:
        case, gates = self.case, list_gates(self.case)
        output_shape = case.inputs["output_state"].shape
        has_layer_norm = "forget_layer_norm" in case.inputs
        bias = None if has_layer_norm else np.concatenate([case.arrays[f"{g}_bias"] for g in gates])
        input_sums = self.build_gate_sums("x", "input_to_", case.inputs["x"].shape, bias)
        recurrent_sums = self.build_gate_sums("output_state", "recurrent_to_", output_shape)
        addition = Read("input sums"), Sum(np.int32), Narrow(np.int16)
        stages = {
            "input sums": input_sums.rewrite(lambda steps: (*steps, Narrow(np.int16))),
            "gate sums": recurrent_sums.rewrite(lambda steps: (*steps, *addition)),
            "cell_state": self.build_cell_update(),
            "output_state": self.build_output_conversion(Read("accumulator"), output_shape),
        }
        for gate in gates:
            if f"cell_to_{gate}" in case.inputs:
                stages[f"{gate} peephole"] = self.build_peephole(gate)
            if has_layer_norm:
                stages[f"{gate} layer norm"] = self.build_layer_norm(gate)
        if "projection" in case.inputs:
            offset, bias = -get_hidden_quantization(case)[1], case.arrays.get("projection_bias")
            sums = self.build_sums(
                "hidden", self.cell_shape, case.arrays["projection"], offset, bias
            )
            stages["hidden"] = self.build_hidden_conversion(Read("accumulator"), self.cell_shape)
            stages["projection"] = Recipe((sums,), output_shape)
        return stages
