"""Random cases for the ONNX runtimes: the shared generators', adapted to what ONNX can express."""

import numpy as np

import acl_explore as ax
from acl_explore.core.io.case_file import to_spec
from acl_explore.core.operator_schema import find_operator
from acl_explore.core.types.granularity import compute_parameter_shape
from acl_explore.operators.weighted import LAYERS
from acl_explore.runtimes.layout_common import LAYOUT
from acl_explore.runtimes.onnx_reference.qdq import POINTWISE_OPS
from tests.support import elementwise_cases, layout_cases, pooling_cases, weighted_cases
from tests.support.onnxruntime_edge_cases import EDGE_CASE_GENERATORS
from tests.support.random_choices import QUANTIZED_DTYPES, choose_option
from tests.support.recorded import build_recorded_case

BINARY = ("add", "subtract", "multiply")
UNARY = ("pool2d", "mean", "softmax", "activation")
OPERATORS = ("quantize", "dequantize", *BINARY, *weighted_cases.OPERATORS, *UNARY, *LAYOUT)


def generate_case(rng, op):
    """Return a case of `op`. About one in ten is invalid."""
    if op in LAYOUT:
        return layout_cases.generate_case(rng, op)
    if op in EDGE_CASE_GENERATORS and rng.random() < 0.5:
        return EDGE_CASE_GENERATORS[op](rng, op, ax.DType(choose_option(rng, *QUANTIZED_DTYPES)))
    while True:
        try:
            case = build_recorded_case(*_generate_case_spec(rng, op))
        except ValueError:  # the mutation broke the case file's own constraints
            continue
        if op != "dequantize" and np.shape(next(iter(case.inputs.values())).scale) == (1,):
            continue  # ONNX cannot distinguish one channel's scale from a whole tensor's
        is_float = set(case.dtypes) == {ax.F32}
        is_conversion = op in ("quantize", "dequantize", "output_stage")
        if ax.F16 not in case.dtypes and (case.dtypes[0].is_quantized or is_conversion or is_float):
            return case


def _generate_case_spec(rng, op):
    is_extreme, is_mutated = rng.random() < 0.5, rng.random() < 0.12
    dtypes = ("F32",) if rng.random() < 0.1 and op in (*UNARY, *LAYERS) else QUANTIZED_DTYPES
    if op in UNARY:
        spec, arrays = pooling_cases.generate_case_spec(rng, op, dtypes, is_extreme)
        if op in ("softmax", "activation") and "scale" in spec["output"] and rng.random() < 0.4:
            spec["output"] |= _generate_output_parameters(rng, spec["output"]["dtype"])
        return pooling_cases.mutate_case(rng, spec, arrays) if is_mutated else (spec, arrays)
    if op in weighted_cases.OPERATORS:
        spec, arrays = weighted_cases.generate_case_spec(rng, op, dtypes, is_extreme)
        if "F32" not in dtypes:
            _vary_weighted_case(rng, spec, arrays)
        is_mutated &= op != "output_stage" and "F32" not in dtypes
        return weighted_cases.mutate_case(rng, spec, arrays) if is_mutated else (spec, arrays)
    case = elementwise_cases.generate_case(rng, op)
    if op in BINARY and not is_mutated:
        while case.dtypes[0] not in (*QUANTIZED_DTYPES, ax.F32) and op != "subtract":
            case = elementwise_cases.generate_case(rng, op)
        activation = choose_option(rng, None, None, None, "RELU", "RELU6", "RELU_N1_TO_1")
        case = ax.Case(op, case.inputs, case.output, {"activation": activation})
    if op == "quantize" and rng.random() < 0.15:
        axis, x_scale = int(rng.integers(len(case.shape))), np.max(case.inputs["x"].scale or 1)
        scales = x_scale * rng.uniform(0.01, 2, case.shape[axis])
        case = case.replace(out=ax.QSYMM8_PER_CHANNEL(scales.tolist(), axis=axis))
    return to_spec(case), case.arrays


def _generate_output_parameters(rng, dtype):
    """ACL and LiteRT fix the output types of softmax and the activations. ONNX takes any."""
    scales = 1 / 255, 1 / 127, 2.0 ** -rng.integers(4, 12), 2 ** rng.uniform(-16, -3)
    offset = ax.DType(dtype).low + int(choose_option(rng, 0, 0, 128, rng.integers(256)))
    return {"scale": choose_option(rng, *scales), "offset": offset}


def _vary_weighted_case(rng, spec, arrays):
    """Add the forms that ACL lacks, and the symmetric weights for which MLAS has other kernels."""
    types, op, attrs = spec["inputs"], spec["op"], spec["attrs"]
    if op == "output_stage":
        if rng.random() < 0.4:
            factors = rng.uniform(0.5, 1, arrays["x"].shape[-1])
            multipliers = attrs["multiplier"] * factors
            attrs["multiplier"] = multipliers.astype(int if "shift" in attrs else float).tolist()
        dtype = ax.DType(spec["output"]["dtype"])
        if attrs.get("bounds"):
            attrs["bounds"] = np.sort(np.clip(attrs["bounds"], dtype.low, dtype.high)).tolist()
        return
    if op == "gemmlowp":
        for type in types.values():
            if type["dtype"] in QUANTIZED_DTYPES and rng.random() < 0.9:
                type["offset"] = -int(rng.integers(256)) - ax.DType(type["dtype"]).low
        return
    weights = types["weights"]
    if "axis" not in weights and rng.random() < 0.5:
        codes = arrays["weights"].astype(int) - weights["offset"]
        arrays["weights"] = codes.clip(-128, 127).astype(np.int8)
        weights |= {"dtype": "QASYMM8_SIGNED", "offset": choose_option(rng, 0, 0, 0, 3)}
        if rng.random() < 0.5:
            axis = 1 if attrs.get("transposed") else weighted_cases.CHANNEL_AXIS[op]
            scales = weights["scale"] * 2 ** rng.uniform(-1, 1, codes.shape[axis])
            weights |= ax.QSYMM8_PER_CHANNEL(scales.tolist(), axis=axis).to_json()
    if op == "fully_connected" and rng.random() < 0.1:
        spec["output"] = {"dtype": "F32", "shape": spec["output"]["shape"]}


def generate_conversion_case(rng):
    """Return a quantize or dequantize of any quantised type or BF16, at any granularity."""
    dtypes = [d for d in ax.DType if d.is_quantized and d != "QSYMM8_PER_CHANNEL"]
    dtype = choose_option(rng, *dtypes, ax.DType.BF16)
    lengths = [*rng.integers(1, 8, rng.integers(3)), rng.integers(1, 70)]
    shape = tuple(rng.permutation(lengths).tolist())
    type = _generate_type(rng, dtype, shape) if dtype.is_quantized else dtype()
    if dtype.is_float:
        codes = rng.choice([-1, 1], shape) * dtype.high * 2 ** -rng.exponential(4, shape)
        codes = codes.astype(dtype.storage).astype(float)
        ties = codes * (1 + 2.0 ** -rng.choice([2, 3, 4, 8], shape))
    else:
        codes = rng.integers(dtype.low, dtype.high + 1, shape)
        ties = codes + 0.5
    if rng.random() < 0.3:
        return ax.Case("dequantize", {"x": ax.Tensor(codes, type)}, ax.F32)
    with np.errstate(over="ignore"):
        factors = rng.choice([1, 1, 1, 1.001, 1.7], shape)
        x = np.float32(type.to_real(ties * factors))
    if rng.random() < 0.1:
        x.flat[rng.integers(x.size, size=3)] = rng.choice([np.inf, -np.inf, np.nan, 1e20, -0.0], 3)
    return ax.Case("quantize", {"x": x}, type)


def _generate_type(rng, dtype, shape):
    axis = choose_option(rng, None, int(rng.integers(len(shape))), len(shape) - 1)
    block_size = None if axis is None else choose_option(rng, None, 2, 3, 16, 32)
    size = None if axis is None else compute_parameter_shape(shape, axis, block_size)
    if size and np.prod(size) == 1:  # ONNX takes one scale for a whole tensor's
        axis = block_size = size = None
    exponents = rng.uniform(-8, 2, size)
    scale = 2 ** (np.round(exponents) if rng.random() < 0.5 else exponents)
    offset = 0 if dtype.is_symmetric else rng.integers(dtype.low, dtype.high + 1, size)
    return dtype(scale, offset, axis, block_size)


def _generate_tensor(rng, dtype, shape):
    """Return floats, or uniform or extreme codes with any offset."""
    if dtype is ax.F32:
        return ax.Tensor(np.float32(rng.normal(0, 2, shape)))
    codes = rng.integers(dtype.low, dtype.high + 1, shape)
    if rng.random() < 0.3:
        codes = rng.choice([dtype.low, dtype.high], shape)
    offset = choose_option(rng, 0, int(rng.integers(dtype.low, dtype.high + 1)))
    return ax.Tensor(codes, dtype(2 ** rng.uniform(-7, -3), offset))


def _fit_output(case, dtype):
    with np.errstate(all="ignore"):
        values = np.nan_to_num(case.reference()).clip(-99, 99)
    return case.replace(out=ax.fit(np.append(values, 1), dtype)) if dtype.is_quantized else case


def _choose_dtype(rng):
    return ax.DType(choose_option(rng, *QUANTIZED_DTYPES * 3, "F32"))


def generate_pointwise_case(rng):
    """Return a case of one of POINTWISE_OPS, or a transpose or a tile."""
    op, dtype = choose_option(rng, *POINTWISE_OPS, "transpose", "tile"), _choose_dtype(rng)
    shape = tuple(rng.integers(1, 9, rng.integers(1, 5)).tolist())
    x = _generate_tensor(rng, dtype, shape)
    if op == "transpose":
        return ax.Case(op, {"x": x}, x.type, {"axes": rng.permutation(len(shape)).tolist()})
    if op == "tile":
        return ax.Case(op, {"x": x}, x.type, {"repeats": rng.integers(1, 3, len(shape)).tolist()})
    other = _generate_tensor(rng, dtype, shape[rng.integers(len(shape)) :])
    inputs = dict(zip(find_operator(op).inputs, (x, other), strict=False))
    attrs = {"alpha": rng.uniform(-1, 2)} if op == "leaky_relu" else {}
    return _fit_output(ax.Case(op, inputs, ax.F32, attrs), dtype)


def generate_matmul_case(rng):
    dtype = _choose_dtype(rng)
    rows, depth, columns = rng.choice([1, 2, 5, 16, 19, 40], 3).tolist()
    batches = choose_option(rng, ((), ()), ((2,), (2,)), ((3,), ()), ((2, 1), (3,)))
    flags = {f"transpose_{name}": rng.random() < 0.2 for name in "ab"}
    a_shape, b_shape = (
        (*batch, *(shape[::-1] if flag else shape))
        for batch, shape, flag in zip(
            batches, ((rows, depth), (depth, columns)), flags.values(), strict=True
        )
    )
    b_dtype = ax.QASYMM8_SIGNED if dtype.is_quantized and rng.random() < 0.5 else dtype
    inputs = {
        "a": _generate_tensor(rng, dtype, a_shape),
        "b": _generate_tensor(rng, b_dtype, b_shape),
    }
    case = ax.Case("matmul", inputs, ax.F32, flags)
    if dtype.is_quantized and rng.random() < 0.3:
        return case.replace(out=choose_option(rng, ax.S32, ax.F32))
    return _fit_output(case, dtype)


def generate_transposed_convolution(rng):
    dtype, (channels, count, *kernel) = _choose_dtype(rng), rng.integers(2, 5, 4).tolist()
    x = _generate_tensor(rng, dtype, (1, *rng.integers(2, 6, 2), channels))
    inputs = {"x": x, "weights": _generate_tensor(rng, dtype, (count, *kernel, channels))}
    attrs = {
        "stride": rng.integers(1, 4, 2).tolist(),
        "padding": rng.integers(0, 2, (2, 2)).tolist(),
    }
    return _fit_output(ax.Case("transpose_conv2d", inputs, ax.F32, attrs), dtype)
