"""The validation rules that ONNX's operators share."""

from collections.abc import Iterator

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import ShapeError
from acl_explore.core.text_formatting import format_float32
from acl_explore.core.types.dtypes import DType, TensorType
from acl_explore.core.types.granularity import PER_AXIS, PER_BLOCK
from acl_explore.core.validation import Check
from acl_explore.operators.weighted import GROUPS
from acl_kernels.arithmetic import Overflow

# QuantizeLinear and DequantizeLinear take every quantised type, at any granularity.
FEATURES = frozenset(
    [PER_AXIS, PER_BLOCK, GROUPS, *(d for d in DType if d.is_feature and d.is_quantized)]
)


def get_data_types(case: Case) -> dict[str, TensorType]:
    """Return the types of the inputs and the output, without the bias's."""
    return {name: type for name, type in case.types.items() if name != "bias"}


def has_8_bit_codes(dtype: DType) -> bool:
    """Return whether `dtype` is quantised to uint8 or int8."""
    return dtype.is_quantized and dtype.storage in (np.uint8, np.int8)


def check_offsets(case: Case) -> Iterator[Check]:
    """ONNX stores a zero point in its tensor's own type, and that of an int32 tensor is 0."""
    for name, type in get_data_types(case).items():
        if type.scale is not None and not type.dtype.is_float:
            low, high = (type.dtype.low, type.dtype.high) if type.dtype.is_quantized else (0, 0)
            offset = max(np.ravel(type.offset).tolist(), key=lambda n: max(low - n, n - high))
            yield Check(
                f"{name}'s offset is from {low} to {high}",
                low <= offset <= high,
                f"it is {offset}",
                f"offset={np.clip(offset, low, high)}",
            )


def check_output_scales(case: Case) -> Check:
    output, shape = case.output, case.shape
    rule = "the output has one scale, or one for each channel or block"
    try:
        output.check_shape(shape, "the output")
    except ShapeError as error:
        return Check(rule, False, str(error))
    return Check(rule, True, f"the output is {output}")


def check_qdq_types(case: Case) -> Iterator[Check]:
    """The rules of a float operator between DequantizeLinear and QuantizeLinear."""
    if not case.dtypes[0].is_quantized:
        return
    dtypes = [type.dtype for type in get_data_types(case).values()]
    yield Check(
        "every tensor is quantised or F32",
        all(dtype.is_quantized or dtype.is_float for dtype in dtypes),
        ", ".join(dtypes),
        f"{case.dtypes[0]} for each",
    )
    yield from check_offsets(case)
    yield check_output_scales(case)


def check_arithmetic_attributes(case: Case) -> Iterator[Check]:
    """ONNX's Add, Sub and Mul have no attributes."""
    overflow = case.attrs["overflow"]
    wraps = overflow == Overflow.WRAP and case.output.dtype.is_quantized
    yield Check("quantised results do not WRAP", not wraps, overflow, "overflow=SATURATE")
    if (scale := case.attrs.get("scale")) is not None:
        fix = "scale=1, and the output's scale divided by it instead"
        yield Check("scale is 1", scale == 1, f"scale is {format_float32(scale)}", fix)
