"""lstm: a unidirectional LSTM over a sequence. Its equations are in lstm_cell.py."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from acl_explore.core import parsing
from acl_explore.core.case import Case
from acl_explore.core.errors import ShapeError
from acl_explore.core.operator_schema import (
    Attribute,
    Category,
    Example,
    Operator,
    Region,
    create_choice_attribute,
)
from acl_explore.core.samples import sample
from acl_explore.core.types.calibration import encode
from acl_explore.core.types.dtypes import F32, QASYMM8_SIGNED, QSYMM8, QSYMM16, TypeLike, as_type
from acl_explore.core.types.shapes import Shape
from acl_explore.core.types.tensor import Tensor, as_tensor
from acl_explore.operators.common import ACTIVATION_RANGES, FEATURE_FLAG, FLAG, build_region
from acl_explore.operators.lstm_cell import (
    CONSTANTS,
    GATES,
    INPUTS,
    STATES,
    LstmCell,
    list_gates,
    to_time_major,
)
from acl_explore.operators.recurrent import StateLike, check_input_shapes, check_ranks, create_state
from acl_explore.operators.weighted import encode_bias

type GateTensors = Sequence[Tensor | ArrayLike | None]

_REQUIRED = (
    "x",
    *STATES,
    *(
        name.format(gate)
        for name in ("input_to_{}", "recurrent_to_{}", "{}_bias")
        for gate in GATES[1:]
    ),
)
_DEFAULT_OUTPUT, _DEFAULT_CELL = QASYMM8_SIGNED(2**-7), QSYMM16(2**-11)


def lstm(
    x: Tensor | ArrayLike,
    input_weights: GateTensors,
    recurrent_weights: GateTensors,
    biases: GateTensors,
    out: TypeLike | None = None,
    *,
    output_state: StateLike | None = None,
    cell_state: StateLike | None = None,
    peephole_weights: GateTensors = (None,) * 3,
    layer_norm_weights: GateTensors = (None,) * 4,
    projection: Tensor | ArrayLike | None = None,
    projection_bias: Tensor | ArrayLike | None = None,
    **attrs: Any,
) -> Case:
    """A unidirectional LSTM. The output is the output state after each time step.

    Each sequence of tensors has one for each gate, in the order input, forget, cell, output. With
    None for the input gate, that gate is 1 − the forget gate (CIFG).

    Parameters
    ----------
    x : Tensor or array_like
        (batch, time, inputs) or, with `time_major`, (time, batch, inputs).
    input_weights, recurrent_weights : sequence of Tensor
        (cells, inputs) and (cells, outputs).
    biases : sequence of Tensor
        (cells,). Plain integers are in units of x's scale × the input weights' scale or, with
        layer normalisation, of 2^-10 × its weights' scale.
    out : TensorType, optional
        Default: the output state's type.
    output_state, cell_state : Tensor, array_like or TensorType, optional
        (batch, outputs) and (batch, cells); see `compute_next_state`. A type stands for zeros. For
        a quantised x, the defaults are `out` or QASYMM8_SIGNED(2**-7), and QSYMM16(2**-11).
    peephole_weights : sequence of Tensor, optional
        (cells,), for the input, forget and output gates.
    layer_norm_weights : sequence of Tensor, optional
        (cells,).
    projection, projection_bias : Tensor or array_like, optional
        (outputs, cells) and (outputs,).
    **attrs
        `time_major`; `cell_clip` and `projection_clip` (0: none); `cell_activation` (default TANH);
        `gate_scales`, the four scales of the int16 gates before layer normalisation;
        `hidden_scale` and `hidden_offset`, of the int8 values before the projection (default: the
        output state's); `asymmetric_inputs`, for a float x with int8 weights.

    Returns
    -------
    Case
    """
    x = as_tensor(x)
    groups = {
        "input_weights": (input_weights, INPUTS[1:5]),
        "recurrent_weights": (recurrent_weights, INPUTS[5:9]),
        "peephole_weights": (peephole_weights, INPUTS[9:12]),
        "biases": (biases, INPUTS[12:16]),
        "layer_norm_weights": (layer_norm_weights, INPUTS[20:]),
    }
    inputs: dict[str, Any] = {"x": x, "projection": projection, "projection_bias": projection_bias}
    for parameter, (tensors, names) in groups.items():
        if isinstance(tensors, Tensor) or len(tensors) != len(names):
            raise ValueError(f"{parameter} must be a sequence of {len(names)}: {', '.join(names)}")
        inputs.update(zip(names, tensors, strict=True))
    provisional = Case("lstm", inputs, F32, attrs)
    is_time_major = provisional.attrs["time_major"]
    weights = provisional.inputs.get("recurrent_to_output", x)
    batch, (cell_count, output_count) = (*x.shape, 1, 1)[is_time_major], (*weights.shape, 1, 1)[:2]
    default_output, default_cell = (
        (F32, F32) if x.dtype.is_float else (_DEFAULT_OUTPUT, _DEFAULT_CELL)
    )
    if output_state is None:
        output_state = default_output if out is None else as_type(out)
    cell_state = default_cell if cell_state is None else cell_state
    inputs["output_state"] = create_state(output_state, (batch, output_count))
    inputs["cell_state"] = create_state(cell_state, (batch, cell_count))
    return Case("lstm", inputs, inputs["output_state"].type if out is None else out, attrs)


def _check_optional_inputs(case: Case) -> None:
    gates = list_gates(case)
    groups = (
        ["input_to_input", "recurrent_to_input", "input_bias"],
        [f"cell_to_{gate}" for gate in gates if gate != "cell"],
        [f"{gate}_layer_norm" for gate in gates],
        ["projection", "projection_bias"] * ("projection_bias" in case.inputs),
    )
    for names in groups:
        if 0 < len(missing := [name for name in names if name not in case.inputs]) < len(names):
            raise ShapeError(f"{missing[0]} is missing; give all or none of {', '.join(names)}")
    for name in ("cell_to_input", "input_layer_norm"):
        if name in case.inputs and "input" not in gates:
            raise ShapeError(f"{name} is given, but the input gate has no weights")


def _infer_shape(case: Case) -> Shape:
    x_axes = ("time", "batch") if case.attrs["time_major"] else ("batch", "time")
    check_ranks(case, {"x": (*x_axes, "inputs"), "recurrent_to_output": ("cells", "outputs")})
    _check_optional_inputs(case)
    x, (cell_count, output_count) = case.inputs["x"].shape, case.inputs["recurrent_to_output"].shape
    output_count = output_count if "projection" in case.inputs else cell_count
    batch = x[x_axes.index("batch")]
    expected: dict[str, Shape] = dict.fromkeys(CONSTANTS, (cell_count,))
    for gate in GATES:
        expected[f"input_to_{gate}"] = cell_count, x[2]
        expected[f"recurrent_to_{gate}"] = cell_count, output_count
    expected |= {"projection": (output_count, cell_count), "projection_bias": (output_count,)}
    expected |= {"output_state": (batch, output_count), "cell_state": (batch, cell_count)}
    check_input_shapes(case, expected)
    return *x[:2], output_count


def _compute_reference(case: Case, real: Mapping[str, np.ndarray]) -> np.ndarray:
    outputs = [step["output_state"] for step in LstmCell(case, real).iterate_steps()]
    return to_time_major(case, np.stack(outputs))


def _map_regions(case: Case, index: Shape) -> dict[str, Region]:
    """An output reads its own sequence up to its time step."""
    region = list(build_region(index, case.inputs["x"].shape, (2,)))
    time_axis = 0 if case.attrs["time_major"] else 1
    region[time_axis] = range(index[time_axis] + 1)
    return {"x": tuple(region)}


def _parse_clip(name: str, value: Any) -> float:
    if (limit := parsing.parse_float32(name, value)) < 0:
        raise ValueError(f"{name} must be positive, or 0 for no clipping; got {value!r}")
    return limit


def _parse_scale(name: str, value: Any) -> float | None:
    if value is not None and parsing.parse_float32(name, value) <= 0:
        raise ValueError(f"{name} must be above zero; got {value!r}")
    return None if value is None else parsing.parse_float32(name, value)


def _parse_gate_scales(name: str, value: Any) -> tuple[float | None, ...]:
    if np.shape(value) != (len(GATES),) or any(scale is None for scale in value):
        raise ValueError(f"{name} must have one scale for each of {GATES}; got {value!r}")
    return tuple(_parse_scale(name, scale) for scale in value)


def _build_example(x: Tensor) -> Case:
    def create_weights(width: int, first_seed: int) -> list[Tensor]:
        seeds = range(first_seed, first_seed + len(GATES))
        return [encode(sample("normal", (16, width), seed=seed), QSYMM8) for seed in seeds]

    input_weights = create_weights(x.shape[-1], 1)
    biases = [encode_bias(np.full(16, 0.25), x, weights) for weights in input_weights]
    return lstm(x, input_weights, create_weights(16, 5), biases)


Operator(
    "lstm",
    INPUTS,
    {
        "time_major": FLAG,
        "cell_activation": create_choice_attribute(["TANH", *ACTIVATION_RANGES]),
        "cell_clip": Attribute(0.0, _parse_clip),
        "projection_clip": Attribute(0.0, _parse_clip, is_optional=True),
        "gate_scales": Attribute((2.0**-12,) * len(GATES), _parse_gate_scales, is_optional=True),
        "hidden_scale": Attribute(None, _parse_scale, is_optional=True),
        "hidden_offset": Attribute(0, parsing.parse_integer, is_optional=True),
        "asymmetric_inputs": FEATURE_FLAG,
    },
    _infer_shape,
    _compute_reference,
    optional=tuple(name for name in INPUTS if name not in _REQUIRED),
    category=Category.RECURRENT,
    example=Example({"x": ("normal", (2, 12, 10), QASYMM8_SIGNED)}, _build_example),
    constant_inputs=CONSTANTS,
    fixed_dtype_tensors=(*CONSTANTS, "cell_state"),
    map_regions=_map_regions,
)
