"""The stride, dilation and padding options that convolutions and pooling share."""

from typing import Any

import tflite

from acl_explore.core.case import Case
from acl_explore.core.types.shapes import Shape
from acl_explore.networks.tflite.operator_import import InvalidOperator, OperatorImport
from acl_explore.operators.windows import compute_same_padding


def import_window(
    operator: OperatorImport, kernel_size: Shape, has_dilation: bool
) -> dict[str, Any]:
    """Return `stride`, `padding`, `activation` and optionally `dilation`, for input 0."""
    shape, rank = operator.get_shape(0), len(kernel_size)
    if len(shape) != rank + 2:
        raise ValueError(f"its input has shape {shape}; expected {rank + 2} dimensions")
    scheme = operator.get_option("Padding")
    if scheme not in (tflite.Padding.SAME, tflite.Padding.VALID):
        raise ValueError(f"its padding is {scheme}; expected SAME or VALID")

    def read_positive(pattern: str) -> list[int]:
        options = {name: operator.get_option(name) for name in map(pattern.format, "DHW"[-rank:])}
        if min(options.values()) < 1:
            raise InvalidOperator(f"its options are {options}; expected at least 1")
        return list(options.values())

    stride = read_positive("Stride{}")
    dilation = read_positive("Dilation{}Factor") if has_dilation else [1] * rank
    spans = [(size - 1) * step + 1 for size, step in zip(kernel_size, dilation, strict=True)]
    padding = (
        compute_same_padding(shape[1:-1], spans, stride) if scheme == tflite.Padding.SAME else 0
    )
    attrs = {"stride": stride, "padding": padding, "activation": operator.get_activation()}
    return attrs | {"dilation": dilation} if has_dilation else attrs


def export_window(case: Case, scheme: str) -> dict[str, Any]:
    """Return the options for the stride and dilation of `case`, with padding "SAME" or "VALID"."""
    options = {"Padding": getattr(tflite.Padding, scheme)}
    for attribute, pattern in {"stride": "Stride{}", "dilation": "Dilation{}Factor"}.items():
        values = case.attrs.get(attribute, ())
        options |= zip(map(pattern.format, "WHD"), reversed(values), strict=False)
    return options
