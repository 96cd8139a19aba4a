"""Random cases against the real Arm Compute Library."""

import json
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np

import acl_explore as ax
from acl_explore.core.io.case_file import to_spec
from acl_explore.core.targets import Target
from acl_explore.runtimes.acl.convolution_methods import Method
from tests.support import elementwise_cases, layout_cases, pooling_cases, weighted_cases
from tests.support.fuzzing import CheckedOutput, Crash, Suite, is_small_case
from tests.support.oracle.acl import Invalid, Oracle, Skipped, get_driver_command
from tests.support.random_choices import QUANTIZED_DTYPES, choose_option
from tests.support.recorded import build_recorded_case

TARGETS = [name for name in ax.all_targets() if name.startswith("acl-")]
KERNEL_NAMES = {  # by the method name that the driver reports
    **{method.name: method.value for method in Method},
    "OPTIMIZED": "CpuDepthwiseConv2dAssemblyWrapperKernel",
    "GENERIC": "CpuDepthwiseConv2dNativeKernel",
}
# The response for a case that validate() accepts, but that is unsafe or impossible to run.
_ACCEPTED = np.empty(0)


def generate_weighted_case(rng, op):
    is_float = op in weighted_cases.LAYERS and rng.random() < 0.15
    dtypes = ("F32", "F32", "F16") if is_float else QUANTIZED_DTYPES
    spec, arrays = weighted_cases.generate_case_spec(rng, op, dtypes, rng.random() < 0.5)
    if op == "fully_connected" and rng.random() < 0.4:
        spec["attrs"]["fast_math"] = True
    if op == "conv3d" and rng.random() < 0.1:
        name = choose_option(rng, "layout", "weights_layout", "output_layout")
        spec["attrs"][name] = choose_option(rng, "NDHWC", "NCDHW", "NHWC")
    if op == "gemmlowp":
        if arrays["a"].ndim > 2 and rng.random() < 0.95:  # else ACL reads out of bounds
            spec["inputs"]["a"]["offset"] = 0
        if rng.random() < 0.25 and spec["inputs"]["b"]["dtype"] == "QASYMM8_SIGNED":
            spec["output"]["dtype"] = "F32"
    if rng.random() < 0.2:
        with suppress(ValueError):  # a Tensor cannot have the wrong number of scales
            return build_recorded_case(*weighted_cases.mutate_case(rng, spec, arrays))
    return build_recorded_case(spec, arrays)


def generate_weight_format_case(rng):
    dtypes = "F32", "F32", "F32", "F16"
    spec, arrays = weighted_cases.generate_case_spec(rng, "fully_connected", dtypes)
    spec["attrs"]["fast_math"] = bool(rng.random() < 0.6)
    lane_count = 16 // arrays["x"].itemsize
    names = (
        *[f"OHWIo{lane_count}", "OHWIo4i4_bf16", "OHWIo8i4_bf16", None] * 6,
        f"OHWIo{2 * lane_count}",
    )
    spec["attrs"]["weight_format"] = choose_option(rng, *names)
    return build_recorded_case(spec, arrays)


def generate_per_channel_stage_case(rng):
    spec, arrays = weighted_cases.generate_case_spec(
        rng, "output_stage", extreme=rng.random() < 0.3
    )
    attrs, channel_count = spec["attrs"], arrays["x"].shape[-1]
    if "shift" not in attrs:
        attrs["multiplier"] = (attrs["multiplier"] * rng.lognormal(0, 1, channel_count)).tolist()
    else:
        if is_per_channel := rng.random() < 0.8:
            attrs["shift"] = (attrs["shift"] + rng.integers(-3, 4, channel_count)).tolist()
        if not is_per_channel or rng.random() < 0.8:
            low = choose_option(rng, 2**30, 2**30, -(2**31))
            attrs["multiplier"] = rng.integers(low, 2**31, channel_count).tolist()
    return build_recorded_case(spec, arrays)


def generate_mixed_sign_case(rng):
    """Return a uint8 × int8 gemmlowp or conv2d."""
    op = choose_option(rng, "gemmlowp", "conv2d")
    spec, arrays = weighted_cases.generate_case_spec(rng, op, ["QASYMM8_SIGNED"])
    name, tensor_type = next(iter(spec["inputs"].items()))
    arrays[name] = arrays[name].view(np.uint8) ^ 128
    for unsigned_type in [tensor_type, spec["output"]] if op == "conv2d" else [tensor_type]:
        unsigned_type |= {"dtype": "QASYMM8", "offset": unsigned_type["offset"] + 128}
    if op == "gemmlowp":
        arrays["a"] = arrays["a"].reshape(-1, arrays["a"].shape[-1])
        spec["output"] = {"dtype": "S32" if rng.random() < 0.15 else "F32"}
    return build_recorded_case(spec, arrays)


def generate_large_layer_case(rng):
    """Return a quantised layer of a realistic size, for which ACL selects other kernels."""
    op = choose_option(rng, "fully_connected", "conv2d", "depthwise_conv2d")
    dtype = ax.DType(choose_option(rng, *QUANTIZED_DTYPES))

    def generate_length(limit):
        return int(2 ** rng.uniform(0, np.log2(limit)))

    def generate_codes(shape, tensor_type):
        low = tensor_type.dtype.low
        codes = rng.integers(low, low + 256, shape)  # pairs of −128 overflow on some CPUs
        return ax.Tensor(np.where(rng.random(shape) < 0.05, low, codes), tensor_type)

    depth, channel_count, attrs = generate_length(1500), generate_length(200), {}
    x_shape, weight_shape = (generate_length(100), depth), (channel_count, depth)
    weight_type = dtype(0.01, choose_option(rng, dtype.low + 128, dtype.low + 120))
    if op != "fully_connected":
        size, is_depthwise = choose_option(rng, 1, 3, 3, 5), op == "depthwise_conv2d"
        depth = channel_count if is_depthwise else generate_length(80)
        x_shape = choose_option(rng, 1, 1, 2), *rng.integers(size, 22, 2), depth
        weight_shape = 1 if is_depthwise else channel_count, size, size, depth
        attrs = {"stride": choose_option(rng, 1, 2), "padding": choose_option(rng, "same", "valid")}
        if rng.random() < 0.5:
            scales = 0.01 * rng.lognormal(0, 0.5, channel_count)
            weight_type = ax.QSYMM8_PER_CHANNEL(scales, axis=3 * is_depthwise)
    x = generate_codes(x_shape, dtype(0.05, dtype.low + int(rng.integers(256))))
    bias = np.int32(rng.integers(-9999, 9999, channel_count))
    attrs["activation"] = choose_option(rng, None, None, "RELU")
    return getattr(ax, op)(x, generate_codes(weight_shape, weight_type), bias, **attrs)


def generate_elementwise_case(rng, op):
    case = elementwise_cases.generate_case(rng, op)
    if op != "quantize" or case.output.dtype is not ax.QSYMM8 or rng.random() < 0.1:
        return case
    x = case.inputs["x"]  # ACL aborts on QSYMM8 from any type but F32
    with np.errstate(over="ignore"):
        case = case.replace(x=np.float32(x.real))
    if rng.random() < 0.5:
        return case
    axis = choose_option(rng, -1, -3 if x.data.ndim > 2 else -1) % x.data.ndim
    scales = np.float32(case.output.scale) * rng.choice(np.float32([1, 1, 0.5, 0.7]), x.shape[axis])
    return case.replace(out=ax.QSYMM8_PER_CHANNEL(scales, axis=axis))


def generate_pooling_case(rng, op):
    dtypes = *QUANTIZED_DTYPES * 2, "F32", "F16", *["QSYMM16"] * (op == "activation")
    spec, arrays = pooling_cases.generate_case_spec(rng, op, dtypes, rng.random() < 0.5)
    if spec["inputs"]["x"]["dtype"] != "F16" and rng.random() < 0.2:
        spec, arrays = pooling_cases.mutate_case(rng, spec, arrays)
    return build_recorded_case(spec, arrays)


def _is_modelled(case, target):
    try:
        case.run(target)
    except ax.NotModelled, ax.Rejected:
        return False
    return True


def _query_reference(oracle, target, case):
    """The reference validates nothing, and misreads the types that it has no template for."""
    if case.validate(target):
        return None
    if not _is_modelled(case, target):
        return _ACCEPTED
    try:
        return oracle.run(to_spec(case), case.arrays, target)
    except Skipped as error:
        return Crash(str(error))


def _query_neon(oracle, target, case):
    spec = validation_spec = to_spec(case)
    kernel_dtypes = case.dtypes if case.op in ("dequantize", "cast") else case.dtypes[:1]
    needs_optional_kernel = "F16" in kernel_dtypes or case.attrs.get("weight_format")
    lacks_kernel = oracle.version == "24.11" and needs_optional_kernel
    if lacks_kernel:
        # Debian's build rejects F16 and fixed formats. Its other rules treat F16 as they do F32.
        if case.attrs.get("weight_format") or "F32" in case.dtypes:
            return None
        validation_spec = json.loads(json.dumps(spec).replace("F16", "F32"))
        spec["attrs"]["op"] = f"{case.op}_f16"  # the driver's handler for the kernel alone
    try:
        if message := oracle.validate(validation_spec, case.arrays):
            return message.rpartition(": ")[2]
        if not _is_modelled(case, target):
            return _ACCEPTED
        if lacks_kernel and case.op == "conv3d" and case.attrs["activation"]:
            return None
        output = oracle.run(spec, case.arrays)
    except Invalid as rejection:
        return str(rejection)
    except Skipped as error:
        return None if lacks_kernel and "unknown operator" in str(error) else Crash(str(error))
    if lacks_kernel or case.op not in ("conv2d", "depthwise_conv2d", "conv3d"):
        return output
    method_name = oracle.get_method_name(spec, case.arrays)
    return CheckedOutput(output, partial(_check_kernel, KERNEL_NAMES.get(method_name, method_name)))


def _check_kernel(expected, recipe):
    return None if recipe.kernel.startswith(expected) else f"ACL selects {expected}"


def _is_recordable(case):
    return is_small_case(case, 2500 if "conv" in case.op else 1000)


@contextmanager
def open_oracle(target):
    """Yield a function from a case to the response. A CPU alias in `target` is the one emulated."""
    library, version, cpu = Target.parse(target)
    with Oracle(cpu or "cortex-a76", version) as oracle:
        yield partial(_query_neon if library == "acl-neon" else _query_reference, oracle, target)


SUITE = Suite(
    generators={
        op: partial(generate, op=op)
        for ops, generate in (
            (elementwise_cases.OPERATORS, generate_elementwise_case),
            (layout_cases.OPERATORS, layout_cases.generate_case),
            (pooling_cases.OPERATORS, generate_pooling_case),
            (weighted_cases.OPERATORS, generate_weighted_case),
        )
        for op in ops
    }
    | {
        "weight_format": generate_weight_format_case,
        "per_channel_stage": generate_per_channel_stage_case,
        "large_layer": generate_large_layer_case,
        "mixed_signs": generate_mixed_sign_case,
    },
    targets=TARGETS,
    open_oracle=open_oracle,
    is_recordable=_is_recordable,
    is_available=lambda target: bool(get_driver_command(Target.parse(target).version)),
)
