"""What a .tflite file cannot hold, and what the kernels' Prepare and Eval functions reject.

The rules are complete for the modelled schemes. Other types may pass them, and are not modelled.
"""

from collections.abc import Iterator

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.types.dtypes import F16, F32, QASYMM8, QASYMM16, QSYMM16, S32, DType
from acl_explore.core.types.tensor import Tensor
from acl_explore.core.validation import Check, check_dtype
from acl_explore.operators.activations import RELUS
from acl_explore.operators.common import ACTIVATION_RANGES
from acl_explore.operators.windows import find_padding_scheme
from acl_explore.runtimes.litert import OPTIMISED, REFERENCE
from acl_explore.runtimes.litert.common import BINARY_OPS, compute_real_multiplier, get_scale
from acl_explore.runtimes.litert.reference import find_power_of_two_shifts, get_headroom_bits
from acl_explore.runtimes.litert.schemes import (
    QUANTIZED,
    Scheme,
    describe_out_of_range_offsets,
    find_scheme,
    is_8_bit,
    is_16_bit,
)

MAX_BIAS_SCALE_ERROR = 0.02  # in units of the output's scale
_UNSUPPORTED_ATTRIBUTES = ("scale", "overflow", "exclude_padding", "fast_math", "weight_format")
# The storage types that QUANTIZE converts each storage type to.
_QUANTIZE_OUTPUTS = {
    "float32": ("uint8", "int8", "int16", "int4"),
    "uint8": ("uint8", "int8", "int16"),
    "int8": ("uint8", "int8", "int16"),
    "int16": ("int8", "int16", "int32"),
    "int32": ("int8", "int16"),
}


def find_unsupported_attributes(case: Case) -> list[str]:
    """Return the names of the attributes whose values a .tflite file cannot hold."""
    return [
        name
        for name in _UNSUPPORTED_ATTRIBUTES
        if name in case.attrs and case.attrs[name] != case.operator.attrs[name].default
    ]


def check_unsupported_attributes(case: Case) -> Iterator[Check]:
    for name in find_unsupported_attributes(case):
        default = case.operator.attrs[name].default
        rule = f"{name} is {default}, as the library has no such parameter"
        yield Check(rule, False, f"{name} is {case.attrs[name]}", f"{name}={default}")


def check_storable(case: Case) -> Iterator[Check]:
    """Check that a .tflite file can hold the case."""
    dtypes = ", ".join(case.dtypes)
    yield Check("no tensor is QASYMM16", QASYMM16 not in case.dtypes, dtypes, f"{QSYMM16}")
    yield from check_unsupported_attributes(case)
    if case.op == "activation":
        function = case.attrs["activation"]
        passed = function in ACTIVATION_RANGES or function not in RELUS
        yield Check("a ReLU's bounds are fixed ones", passed, function, "RELU6 or RELU_N1_TO_1")
    if case.op == "pool2d" and not case.shape_error:
        passed, padding = find_padding_scheme(case) is not None, f"{case.attrs['padding']}"
        yield Check("the padding is SAME or VALID", passed, padding, 'padding="same"')


def check_same_storage(case: Case, *names: str) -> Check:
    dtypes = {name: case.inputs[name].dtype for name in names} | {"the output": case.output.dtype}
    return Check(
        f"{', '.join(names)} and the output are stored as one type",
        len({dtype.storage for dtype in dtypes.values()}) == 1,
        ", ".join(f"{name} is {dtype}" for name, dtype in dtypes.items()),
        f"all as {case.dtypes[0]}",
    )


def check_storage(name: str, dtype: DType, allowed: tuple[str, ...]) -> Check:
    passed = dtype.storage_name in allowed
    return Check(f"{name} is stored as {' or '.join(allowed)}", passed, f"{name} is {dtype}")


def check_offset_ranges(case: Case) -> Check:
    actual = describe_out_of_range_offsets(case)
    return Check(
        "each offset is a code of its type", not actual, actual, "offsets within the range"
    )


def check_int16_offsets(case: Case) -> Iterator[Check]:
    """Check that, if the first input and the output are int16, no int16 tensor has an offset."""
    if is_16_bit(case.dtypes[0]) and is_16_bit(case.output.dtype):
        types = [
            type for type in case.types.values() if is_16_bit(type.dtype) and np.any(type.offset)
        ]
        yield Check("int16 tensors have offset 0", not types, ", ".join(map(str, types)), "QSYMM16")


def check_symmetric_weights(weights: Tensor) -> Check:
    rule = "the weights' offset is 0"
    return Check(rule, not np.any(weights.offset), f"it is {weights.offset}", "symmetric weights")


def check_activation_bound(case: Case) -> Iterator[Check]:
    if case.output.dtype.is_quantized and (function := case.attrs["activation"]):
        bound = np.float32(np.nan_to_num(ACTIVATION_RANGES[function][1], posinf=0))
        passed = bool(np.all(bound / get_scale(case.output) <= 2**31))
        rule = "the activation's bound is within 2^31 LSB of zero"
        yield Check(rule, passed, f"activation is {function}", "a larger output scale")


@REFERENCE.rules("quantize")
def check_quantize(case: Case) -> Iterator[Check]:
    yield from check_storable(case)
    x, out = case.dtypes
    if F16 in case.dtypes:  # LiteRT has some such conversions, which are not modelled
        return
    yield check_storage("x", x, tuple(_QUANTIZE_OUTPUTS))
    yield Check("the output has a scale", case.output.scale is not None, f"it is {out}")
    if allowed := _QUANTIZE_OUTPUTS.get(x.storage_name):
        yield check_storage("the output", out, allowed)
    yield from check_int16_offsets(case)


@REFERENCE.rules("dequantize")
def check_dequantize(case: Case) -> Iterator[Check]:
    yield from check_storable(case)
    x = case.inputs["x"]
    yield check_storage("x", x.dtype, ("uint8", "int8", "int16", "int4", "float16"))
    yield check_dtype("the output", case.output.dtype, (F32, F16))
    if is_16_bit(x.dtype):
        yield Check("an int16 x has offset 0", not np.any(x.offset), str(x.type), "QSYMM16")


@REFERENCE.rules(*BINARY_OPS)
def check_binary(case: Case) -> Iterator[Check]:
    yield from check_storable(case)
    a, b, out = case.dtypes
    if not (
        case.op == "multiply" and is_16_bit(a) and is_16_bit(b) and (out is S32 or is_8_bit(out))
    ):
        yield check_same_storage(case, "a", "b")
    if case.op == "subtract":
        yield check_offset_ranges(case)
    yield from check_int16_offsets(case)
    yield from check_activation_bound(case)
    if case.op == "multiply" or find_scheme(case) not in QUANTIZED:
        return
    if shifts := find_power_of_two_shifts(case):
        rule = "with power_of_two_scales, the larger input scale equals the output's"
        yield Check(rule, min(shifts) == 0, f"the shifts are {shifts}", "power_of_two_scales=False")
    elif case.op == "add":
        yield check_addition_scales(case)


def check_addition_scales(case: Case) -> Check:
    ratio = max(x.scale for x in case.inputs.values()) / case.output.scale
    bits = get_headroom_bits(case) - 1
    rule = f"an input's scale is below 2^{bits} times the output's (or the library aborts)"
    return Check(rule, bool(ratio < 2**bits), f"{ratio:g} times", "a larger output scale")


def check_hard_swish_scales(case: Case, dtype: type[np.floating]) -> Check:
    """`dtype` is the precision in which the kernel divides the scales."""
    ratio = compute_real_multiplier(case, "x", dtype=dtype)
    rule = "x's scale is below 128 times the output's"
    return Check(rule, bool(ratio < 128), f"{ratio:g} times", "a larger output scale")


def check_softmax_beta(case: Case) -> Check:
    step = np.min(case.attrs["beta"] * np.float64(case.inputs["x"].scale))
    rule = "beta times x's scale is above 2^-26 (or the library aborts)"
    return Check(rule, bool(step > 2**-26), f"it is {step:g}", "a larger beta")


def check_bias_scale(
    x_scale: float, weight_scale: float, bias_scale: float, out_scale: float
) -> Check:
    """The check of GetQuantizedConvolutionMultipler."""
    expected = np.float64(x_scale) * weight_scale
    with np.errstate(all="ignore"):
        error = abs(expected - bias_scale) / np.float64(out_scale)
    return Check(
        f"the bias's scale is within {MAX_BIAS_SCALE_ERROR} output LSB of x's times the weights'",
        bool(error <= MAX_BIAS_SCALE_ERROR),
        f"it is {bias_scale:g}, which is {error:g} LSB away",
        f"a bias scale of {expected:g}, or a larger output scale",
    )


@REFERENCE.rules("pool2d", "mean")
def check_pooling(case: Case) -> Iterator[Check]:
    yield from check_storable(case)
    yield check_same_storage(case, "x")
    if case.op == "mean":
        yield from check_int16_offsets(case)


@REFERENCE.rules("activation")
def check_activation(case: Case) -> Iterator[Check]:
    yield from check_storable(case)
    yield check_same_storage(case, "x")
    function, out, scheme = case.attrs["activation"], case.output, find_scheme(case)
    if scheme is Scheme.INT16:
        yield from check_int16_offsets(case)
        passed = function not in ("RELU_N1_TO_1", "HARD_SWISH")
        yield Check("the function has an int16 kernel", passed, function)
        if function in ("LOGISTIC", "TANH"):
            error = abs(np.log2(out.scale) + 15)
            passed = bool(error < 1e-3 if function == "TANH" else error == 0)
            yield Check("the output's scale is 2^-15", passed, str(out), "QSYMM16(2**-15)")
    elif scheme is Scheme.INT8 and function == "LOGISTIC":
        yield Check(
            "the output's scale is 1/256", out.scale == 1 / 256, str(out), "a scale of 1/256"
        )
    elif scheme is Scheme.INT8 and function == "HARD_SWISH":
        yield check_hard_swish_scales(case, np.float32)


@OPTIMISED.rules("softmax")
def check_softmax(case: Case) -> Iterator[Check]:
    yield from check_storable(case)
    x, out = case.inputs["x"], case.output
    if find_scheme(case) not in QUANTIZED:
        return
    if is_8_bit(out.dtype):
        yield check_same_storage(case, "x")
    yield from check_int16_offsets(case)
    if x.dtype.storage is out.dtype.storage and out.dtype is not QASYMM8:
        scale, offset = (1 / 256, -128) if is_8_bit(out.dtype) else (2**-15, 0)
        is_close = abs(get_scale(out) - np.float32(scale)) <= np.float32(0.001) * scale
        rule = f"a signed output has a scale of 1/{1 / scale:g} and an offset of {offset}"
        fix = "QASYMM8_SIGNED(1 / 256, -128)" if offset else "QSYMM16(2**-15)"
        yield Check(rule, bool(is_close) and out.offset == offset, str(out), fix)


@REFERENCE.rules("softmax")
def check_fixed_point_softmax(case: Case) -> Iterator[Check]:
    yield from check_softmax(case)
    if is_8_bit(case.dtypes[0]):
        yield check_softmax_beta(case)
