"""Unsigned codes were interpreted as signed, or the reverse."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from acl_explore.core.types.dtypes import QASYMM8, QASYMM8_SIGNED
from acl_explore.diagnosis.comparison import OutputComparison
from acl_explore.diagnosis.configuration import OUTPUT, KernelConfiguration
from acl_explore.diagnosis.hypothesis import Cause, FaultHypothesis, format_tensor_name
from acl_kernels.arithmetic import get_limits

_OPPOSITE_DTYPES = {QASYMM8: QASYMM8_SIGNED, QASYMM8_SIGNED: QASYMM8}
_OFFSET_VARIANTS = "", ", and so were the offsets", ", with the offsets shifted by 128"
_DUMP_ADVICE = (
    "The kernel's bits are correct. Check the type with which the dump was read or printed."
)


def _generate_hypotheses(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    if not comparison.has_large_errors:
        return
    case = comparison.case
    quantized = comparison.configuration.select_quantized(case.inputs)
    names = [name for name in quantized if case.inputs[name].dtype.bits == 8]
    for group in [[name] for name in names] + [names] * (len(names) > 1):
        yield from _generate_input_hypotheses(case.arrays[group[0]].dtype, group)
    if not case.output.dtype.is_float:
        yield from _generate_output_hypotheses(comparison)
    if names and case.output.dtype in _OPPOSITE_DTYPES:
        dump_dtype = _infer_dump_dtype(comparison)
        for variant, suffix in enumerate(_OFFSET_VARIANTS):
            apply = partial(_reinterpret_all, offset_variant=variant, dump_dtype=dump_dtype)
            text = f"every tensor was read with the opposite signedness{suffix}"
            yield FaultHypothesis(text, 10 + variant, apply)


def _flip_signedness(dtype: np.dtype) -> np.dtype:
    return np.dtype(f"{'u' if dtype.kind == 'i' else 'i'}{dtype.itemsize}")


def _get_conversion_shift(dtype: np.dtype) -> int:
    """Return what a conversion to the opposite signedness adds to a code: ±128 for 8 bits."""
    return (1 if dtype.kind == "i" else -1) << 8 * dtype.itemsize - 1


def _infer_dump_dtype(comparison: OutputComparison) -> np.dtype:
    dtype, values = np.dtype(comparison.case.output.dtype.compute_type), comparison.observed.values
    low, high = get_limits(dtype)
    return _flip_signedness(dtype) if values.min() < low or values.max() > high else dtype


def _generate_input_hypotheses(dtype: np.dtype, names: Sequence[str]) -> Iterator[FaultHypothesis]:
    tensors = format_tensor_name(names[0]) if len(names) == 1 else "both inputs"
    opposite = _flip_signedness(dtype)
    variants = (  # flips_top_bit, shift_count, wraps_offset
        (True, -1, False, 8.5, f"were read as {opposite}"),
        (True, -1, True, 10, f"were read as {opposite}, and so was the offset"),
        (True, 0, False, 9, f"were read as {opposite}, with only the offset shifted by 128"),
        (False, -1, False, 9, f"were shifted by 128 to make {opposite}, but not the offset"),
        (False, 1, False, 9, f"were unchanged, but the offset was shifted by 128 for {opposite}"),
    )
    for flips_top_bit, shift_count, wraps_offset, cost, phrase in variants:
        apply = partial(_reinterpret_inputs, names, flips_top_bit, shift_count, wraps_offset)
        text = f"the {dtype} codes of {tensors} {phrase}"
        yield FaultHypothesis(text, cost + len(names) - 1, apply, subject="".join(names))


def _reinterpret_inputs(
    names: Sequence[str],
    flips_top_bit: bool,
    shift_count: int,
    wraps_offset: bool,
    configuration: KernelConfiguration,
) -> KernelConfiguration:
    """Reading with the opposite signedness equals flipping the top bit and shifting the offset."""
    offsets, sign = {}, configuration.case.operator.offset_sign
    for name in names:
        data = configuration.case.arrays[name]
        offset = sign * configuration.get_type(name).offset
        if wraps_offset:
            offset = int(np.int64(offset).astype(_flip_signedness(data.dtype)))
        offsets[name] = sign * (offset + shift_count * _get_conversion_shift(data.dtype))
        if flips_top_bit:
            flipped = np.asarray(data.view(np.uint8) ^ 0x80).view(data.dtype)
            configuration = configuration.with_data(name, flipped)
    return configuration.with_offsets(offsets)


def _generate_output_hypotheses(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    output, dump_dtype = comparison.case.output, _infer_dump_dtype(comparison)
    dtype = np.dtype(output.dtype.compute_type)
    opposite, shift = _flip_signedness(dtype), _get_conversion_shift(dtype)
    create_hypothesis = partial(FaultHypothesis, subject=OUTPUT)

    def shift_codes(configuration: KernelConfiguration) -> KernelConfiguration:
        return configuration.with_output_map(
            lambda values: (values.astype(np.int64) + shift).astype(dump_dtype)
        )

    yield create_hypothesis(
        f"the output's bits are correct, but they were read as {opposite}, not {dtype}",
        5,
        lambda c: c.with_output_map(lambda values: values.astype(opposite)),
        advice=_DUMP_ADVICE,
        is_dump_problem=True,
    )
    text = f"the output is {opposite}, with every code shifted by {abs(shift)}"
    yield create_hypothesis(text, 7, shift_codes)
    if output.dtype in _OPPOSITE_DTYPES:
        yield create_hypothesis(
            f"the output saturated to the range of {opposite}, not {dtype}",
            10,
            lambda c: shift_codes(c.with_type_fields(OUTPUT, offset=output.offset - shift)),
        )
        yield create_hypothesis(
            f"the output's offset was shifted by 128 for {opposite}, but the codes are {dtype}",
            10,
            lambda c: c.with_type_fields(OUTPUT, offset=output.offset + shift),
        )


def _reinterpret_all(
    configuration: KernelConfiguration, offset_variant: int, dump_dtype: np.dtype
) -> KernelConfiguration:
    types = {}
    for name in (*configuration.case.inputs, OUTPUT):
        if (tensor_type := configuration.get_type(name)).dtype in _OPPOSITE_DTYPES:
            dtype, offset = np.dtype(tensor_type.dtype.storage), tensor_type.offset
            wrapped = np.int64(offset).astype(_flip_signedness(dtype))
            offset = (offset, wrapped, np.add(offset, _get_conversion_shift(dtype)))[offset_variant]
            opposite = _OPPOSITE_DTYPES[tensor_type.dtype]
            types[name] = replace(tensor_type, dtype=opposite, offset=offset)
    return configuration.with_types(types).with_output_map(lambda x: x.astype(dump_dtype))


CAUSE = Cause(
    "signedness",
    _generate_hypotheses,
    "Check that every pointer, cast and np.fromfile has the tensor's type. To convert uint8 to "
    "int8, subtract 128 from both the codes and the offset (zero point).",
)
