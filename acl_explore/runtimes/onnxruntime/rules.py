"""The type constraints of ONNX Runtime's kernels."""

from collections.abc import Collection, Iterator

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.validation import Check
from acl_explore.operators.activations import RELUS
from acl_explore.runtimes.onnx_reference.layout import check_copy
from acl_explore.runtimes.onnx_reference.rules import (
    check_offsets,
    check_qdq_types,
    get_data_types,
    has_8_bit_codes,
)
from acl_explore.runtimes.onnxruntime import COMMON


def check_qlinear_types(case: Case, names: Collection[str] = ()) -> Iterator[Check]:
    """Check that the tensors in `names` (default: all) have one 8-bit type and one scale each."""
    if not case.dtypes[0].is_quantized:
        return
    types = {name: t for name, t in get_data_types(case).items() if not names or name in names}
    storage = next(iter(types.values())).dtype.storage
    yield Check(
        f"{', '.join(types)}: all quantised to uint8 or all to int8, with one scale each",
        all(
            has_8_bit_codes(t.dtype) and t.dtype.storage is storage and np.size(t.scale) == 1
            for t in types.values()
        ),
        ", ".join(type.dtype for type in types.values()),
        f"{'QASYMM8' if case.dtypes[0].low == 0 else 'QASYMM8_SIGNED'} for each",
    )
    yield from check_offsets(case)


@COMMON.rules("pad")
def check_pad(case: Case) -> Iterator[Check]:
    yield from check_copy(case)
    dtype = case.dtypes[0]
    yield Check("x is not a 16-bit integer", dtype.is_float or dtype.bits != 16, f"x is {dtype}")


def check_float_operator_types(case: Case) -> Iterator[Check]:
    """The rules of a float operator between DequantizeLinear and QuantizeLinear."""
    yield from check_qdq_types(case)
    if case.dtypes[0].is_quantized and case.attrs.get("activation") in RELUS:
        output = case.output
        yield Check(
            "a clipped output is a float, or has 8 bits and one scale",
            not output.dtype.is_quantized
            or (has_8_bit_codes(output.dtype) and output.axis is None),
            f"the output is {output.dtype}",
            "the output as QASYMM8_SIGNED",
        )
