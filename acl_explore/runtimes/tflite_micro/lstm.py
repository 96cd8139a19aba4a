"""UNIDIRECTIONAL_SEQUENCE_LSTM, with four gates and none of the optional tensors.

It shares no arithmetic with LiteRT's integer kernel: it is composed of this library's
FULLY_CONNECTED, MUL, and int16 LOGISTIC and TANH, which interpolate in a table.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.quantization import (
    build_double_rounding_rescale,
    build_output_conversion,
)
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.recipes.step import Inputs, Read, Steps
from acl_explore.core.recipes.steps import Clamp, Narrow, Product, Sum
from acl_explore.core.types.dtypes import QSYMM8, QSYMM16, S32, S64, DType
from acl_explore.core.types.shapes import Shape
from acl_explore.core.types.tensor import Tensor
from acl_explore.core.validation import Check
from acl_explore.operators.lstm_cell import GATES, STATES, to_time_major
from acl_explore.runtimes.litert import REFERENCE
from acl_explore.runtimes.litert.common import RescaleBuilder, quantize_multiplier
from acl_explore.runtimes.litert.int16_activations import build_interpolated_activation
from acl_explore.runtimes.litert.integer_lstm import IntegerRecurrence
from acl_explore.runtimes.litert.lstm_stages import StageBuilder
from acl_explore.runtimes.litert.schemes import create_type_error
from acl_explore.runtimes.tflite_micro.common import (
    UP_TO_INT16,
    check_storage,
    register_model,
    register_rules,
    require_zero_int16_offsets,
)
from acl_explore.runtimes.tflite_micro.layers import build_integer_layer

_MATRICES = [f"{source}_to_{gate}" for source in ("input", "recurrent") for gate in GATES]
_BIASES = [f"{gate}_bias" for gate in GATES]
GATE_INPUT_SCALE, _GATE_SCALE = 2.0**-12, 2.0**-15


@register_rules("lstm")
def check_lstm(case: Case) -> Iterator[Check]:
    x = case.dtypes[0]
    yield check_storage("x", x, UP_TO_INT16)
    for name in ("output_state", "the output"):
        yield check_storage(name, case.types[name].dtype, (x.storage_name,))
    yield check_storage("cell_state", case.inputs["cell_state"].dtype, ("float32", "int16"))
    if not x.is_float:
        yield check_storage("input_to_forget", case.inputs["input_to_forget"].dtype, ("int8",))
    yield Check("the input gate has weights", "input_to_input" in case.inputs)
    extra = [name for name in case.inputs if name not in ("x", *_MATRICES, *_BIASES, *STATES)]
    rule = "there is no peephole, projection or layer normalisation"
    yield Check(rule, not extra, ", ".join(extra))
    activation = case.attrs["cell_activation"]
    rule = "cell_activation is TANH (or TFLite Micro aborts)"
    yield Check(rule, activation == "TANH", f"it is {activation}", 'cell_activation="TANH"')


class _Recurrence(IntegerRecurrence):
    def iterate_steps(self, inputs: Inputs) -> Iterator[dict[str, np.ndarray]]:
        stages, values = self.stages, {name: inputs[name] for name in STATES}
        for input_sums in to_time_major(self.builder.case, stages["input sums"].run(inputs)):
            values = {name: values[name] for name in STATES}
            sums = stages["gate sums"].run({"x": values["output_state"], "input sums": input_sums})
            for gate, gate_sums in zip(GATES, np.split(sums, len(GATES), 1), strict=True):
                function = stages["tanh" if gate == "cell" else "logistic"]
                values[f"{gate} gate's input"] = gate_sums = np.ascontiguousarray(gate_sums)
                values[f"{gate} gate"] = function.run({"x": gate_sums})
            values["cell_state"] = stages["cell_state"].run(values)
            values["tanh(cell state)"] = stages["cell tanh"].run({"x": values["cell_state"]})
            values["accumulator"] = values["output gate"] * np.int32(values["tanh(cell state)"])
            values["output_state"] = stages["output_state"].run(values)
            yield values


def _build_gate_sums(case: Case, name: str, build_rescale: RescaleBuilder) -> Recipe:
    """Build one FULLY_CONNECTED of the input `name` for all four gates."""
    matrices = [case.inputs[n] for n in (_MATRICES[:4] if name == "x" else _MATRICES[4:])]
    scales = np.repeat([matrix.scale for matrix in matrices], matrices[0].shape[0])
    weights = Tensor(np.concatenate([matrix.codes for matrix in matrices]), QSYMM8(scales, axis=0))
    inputs = {"x": case.inputs[name], "weights": weights}
    if name == "x":
        inputs["bias"] = Tensor(
            np.concatenate([case.arrays[n] for n in _BIASES]), _get_bias_dtype(case)
        )
    layer = Case("fully_connected", inputs, QSYMM16(GATE_INPUT_SCALE))
    return build_integer_layer(layer, "", build_rescale)


def _get_bias_dtype(case: Case) -> DType:
    return S64 if case.dtypes[0].bits == 16 else S32


def _build_function(function: str, scale: float, shape: Shape) -> Recipe:
    x = Tensor(np.zeros(shape), QSYMM16(scale))
    case = Case("activation", {"x": x}, QSYMM16(_GATE_SCALE), {"activation": function})
    return build_interpolated_activation(case)


def _build_cell_update(case: Case, build_rescale: RescaleBuilder, limit: int | None) -> Recipe:
    def build_product(a: str, b: str, multiplier: float) -> Steps:
        rescale = build_rescale(*quantize_multiplier(multiplier))
        return Read(a), Read(b), Product(np.int32), *rescale, Narrow(np.int16)

    state = case.inputs["cell_state"]
    steps = (
        *build_product("forget gate", "cell_state", _GATE_SCALE),
        *build_product("input gate", "cell gate", _GATE_SCALE**2 / state.scale),
        Sum(np.int32),
        *([] if limit is None else [Clamp(np.int32(-limit), np.int32(limit), name="clip")]),
        Narrow(np.int16),
    )
    return Recipe(steps, state.shape)


def _require_verified_types(case: Case) -> None:
    require_zero_int16_offsets(case)
    for name, type in case.types.items():
        if name in _BIASES:
            is_valid = type.dtype is _get_bias_dtype(case)
        elif name in _MATRICES:
            is_valid = type.dtype.storage is np.int8 and bool(type.scale) and not type.offset
        else:
            is_valid = type.dtype.is_quantized
        if not is_valid:
            raise create_type_error(case)


def compute_cell_limit(case: Case) -> int | None:
    """Return `cell_clip` as a code, or None if it is not set."""
    clip, scale = case.attrs["cell_clip"], case.inputs["cell_state"].scale or 1
    return int(min(clip / scale, 2**15 - 1)) if clip > 0 else None


def build_integer_lstm(
    case: Case, kernel: str, build_rescale: RescaleBuilder, cell_limit: int | None
) -> Recipe:
    """Build the recipe. The cell state is clipped to ±`cell_limit` codes, unless that is None."""
    _require_verified_types(case)
    builder, state = StageBuilder(case, is_neon=False), case.inputs["output_state"]
    multiplier = quantize_multiplier(_GATE_SCALE**2 / state.scale)
    conversion = *build_rescale(*multiplier), *build_output_conversion(state.type)
    addition = Read("input sums"), Sum(np.int32), Narrow(np.int16)
    recurrent_sums = _build_gate_sums(case, "output_state", build_rescale)
    stages = {
        "input sums": _build_gate_sums(case, "x", build_rescale),
        "gate sums": recurrent_sums.rewrite(lambda steps: (*steps, *addition)),
        "logistic": _build_function("LOGISTIC", GATE_INPUT_SCALE, state.shape),
        "tanh": _build_function("TANH", GATE_INPUT_SCALE, state.shape),
        "cell_state": _build_cell_update(case, build_rescale, cell_limit),
        "cell tanh": _build_function("TANH", 2.0**builder.cell_exponent, state.shape),
        "output_state": Recipe((Read("accumulator"), *conversion), state.shape),
    }
    bugs = []
    if abs(np.log2(case.inputs["cell_state"].scale) - builder.cell_exponent) >= 1e-3:
        bugs.append(KnownBug("tanh(cell state) rounds the cell state's scale to a power of two."))
    if not state.type.has_quantization_of(case.output):
        bugs.append(KnownBug("the output gets the codes of output_state, not rescaled."))
    steps = _Recurrence(builder, stages), *conversion
    return Recipe(steps, case.shape, kernel, faults=tuple(bugs))


@register_model("lstm")
def build_lstm(case: Case) -> Recipe:
    if not case.dtypes[0].is_float:
        limit = compute_cell_limit(case)
        return build_integer_lstm(case, "EvalLstm", build_double_rounding_rescale, limit)
    if len(set(case.dtypes)) > 1:
        raise NotModelled("with a float x, the kernel reads every tensor as if it were float32")
    return replace(REFERENCE.build_unchecked_recipe(case), kernel="EvalLstm, float32")
