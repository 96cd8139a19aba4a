"""Random cases of svdf and lstm, for LiteRT. The states are usually not zero."""

import numpy as np

import acl_explore as ax
from acl_explore.core.types.dtypes import F32, QASYMM8_SIGNED, QSYMM8, QSYMM16, S32
from acl_explore.operators.lstm_cell import GATES
from tests.support.sampler import FUSED_ACTIVATIONS


def draw_weights(sampler, shape, magnitude, dtype=QSYMM8):
    """Return weights of about `magnitude`: symmetric codes, or floats in the float scheme."""
    if sampler.dtype is F32 and sampler.weight_dtype is None:
        return ax.Tensor(sampler.rng.normal(0, magnitude / 2, shape), F32)
    dtype = QSYMM8 if sampler.dtype is F32 else dtype
    max_code = sampler.choose(*[dtype.high] * 3, dtype.high // 8, 4) + sampler.draw_flag(0.005)
    return sampler.draw_tensor(shape, dtype(sampler.draw_scale(magnitude / max_code)), max_code)


def draw_bias(sampler, length, unit):
    """Return values up to about 1, as floats or as integers in `unit`."""
    if sampler.dtype is F32:
        return sampler.draw_tensor([length], F32())
    return sampler.draw_tensor([length], S32(), int(min(1 / unit, 2**24)) + 1)


def draw_length(sampler):
    return sampler.choose(1, 4, 16, sampler.draw_integer(1, 12), sampler.draw_integer(1, 40))


def generate_svdf(sampler):
    batch, rank = sampler.draw_integer(1, 3), sampler.choose(1, 1, 2, 3)
    depth, unit_count, memory_size = (
        draw_length(sampler),
        draw_length(sampler),
        sampler.draw_integer(1, 10),
    )
    is_float = sampler.dtype is F32
    state_type = F32() if is_float else sampler.draw_type(sampler.choose(2**-12, 2**-8), QSYMM16)
    state_shape = batch, unit_count * rank * memory_size
    inputs = {
        "x": sampler.draw_tensor((batch, depth)),
        "feature_weights": draw_weights(sampler, (unit_count * rank, depth), depth**-0.5),
        "time_weights": draw_weights(sampler, (unit_count * rank, memory_size), 0.5, QSYMM16),
        "state": sampler.draw_tensor(state_shape, state_type, sampler.choose(2**15, 2**9, 0)),
    }
    if sampler.draw_flag(0.8):
        unit = 1 if is_float else state_type.scale * inputs["time_weights"].scale
        inputs["bias"] = draw_bias(sampler, unit_count, unit)
    activation = (
        sampler.choose(*FUSED_ACTIVATIONS) if is_float or sampler.draw_flag(0.04) else "RELU"
    )
    attrs = {"rank": rank, "activation": activation}
    attrs["asymmetric_inputs"] = bool(sampler.weight_dtype) and sampler.draw_flag(0.5)
    case = ax.Case("svdf", inputs, F32, attrs)
    return case.replace(out=sampler.draw_type((np.abs(case.reference()).max() or 1) / 128))


def draw_gate(sampler, gate, x, cell_count, output_count, has_peephole, has_layer_norm):
    """Return one gate's inputs by name."""
    depth = x.shape[-1]
    weights = draw_weights(sampler, (cell_count, depth), depth**-0.5)
    inputs = {
        f"input_to_{gate}": weights,
        f"recurrent_to_{gate}": draw_weights(
            sampler, (cell_count, output_count), output_count**-0.5
        ),
    }
    unit = (x.scale or 1) * (weights.scale or 1)
    if has_peephole and gate != "cell":
        inputs[f"cell_to_{gate}"] = draw_weights(sampler, [cell_count], 0.3, QSYMM16)
    if has_layer_norm:
        gains = draw_weights(sampler, [cell_count], 1, QSYMM16)
        inputs[f"{gate}_layer_norm"] = ax.Tensor(gains.real, F32) if x.dtype is F32 else gains
        unit = (gains.scale or 1) / 1024
    return inputs | {f"{gate}_bias": draw_bias(sampler, cell_count, unit)}


def generate_lstm(sampler):
    flag, is_float = sampler.draw_flag, sampler.dtype is F32
    batch, step_count = sampler.draw_integer(1, 3), sampler.draw_integer(1, 5)
    cell_count, has_projection = draw_length(sampler), flag(0.35)
    output_count = draw_length(sampler) if has_projection and flag(0.7) else cell_count
    has_peephole, has_layer_norm = flag(0.35 if output_count <= cell_count else 0.02), flag(0.35)
    attrs = {"time_major": flag(0.5), "cell_clip": sampler.choose(0, 0, 10, 1.5, 0.3)}
    leading_shape = (step_count, batch) if attrs["time_major"] else (batch, step_count)
    inputs = {"x": sampler.draw_tensor((*leading_shape, draw_length(sampler)))}
    for gate in GATES[flag(0.25) :]:
        options = cell_count, output_count, has_peephole, has_layer_norm
        inputs |= draw_gate(sampler, gate, inputs["x"], *options)
    output = sampler.draw_type(2**-7)
    cell_scale = 2.0 ** sampler.draw_integer(-15, -9) * sampler.choose(*[1] * 40, 1.5, 4)
    inputs["output_state"] = sampler.draw_tensor((batch, output_count), output)
    inputs["cell_state"] = sampler.draw_tensor(
        (batch, cell_count),
        F32() if is_float else QSYMM16(cell_scale),
        sampler.choose(2**15, 2**11, 0),
    )
    hidden = sampler.draw_type(2**-7) if has_projection or flag(0.1) else output
    if has_projection:
        inputs["projection"] = draw_weights(
            sampler, (output_count, cell_count), 2 * cell_count**-0.5
        )
        attrs["projection_clip"] = sampler.choose(0, 0, 0.5, 4)
        if flag(0.7):
            unit = (hidden.scale or 1) * (inputs["projection"].scale or 1)
            inputs["projection_bias"] = draw_bias(sampler, output_count, 4 * unit)
    if flag(0.15):
        attrs["cell_activation"] = sampler.choose(*FUSED_ACTIVATIONS)
    if is_float:
        attrs["asymmetric_inputs"] = sampler.weight_dtype is QASYMM8_SIGNED and flag(0.5)
    else:
        attrs |= {"hidden_scale": hidden.scale, "hidden_offset": hidden.offset}
        attrs["gate_scales"] = [sampler.draw_scale(2**-11) for _ in GATES]
    return ax.Case("lstm", inputs, output, attrs)
