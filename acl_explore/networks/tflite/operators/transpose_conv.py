"""TRANSPOSE_CONV."""

import numpy as np
import tflite

from acl_explore.core import parsing
from acl_explore.core.graph_nodes import Node
from acl_explore.core.types.dtypes import S32
from acl_explore.core.types.tensor import Tensor
from acl_explore.networks.tflite.deferred_operands import defer_if_computed
from acl_explore.networks.tflite.layer_export import LayerExport
from acl_explore.networks.tflite.operator_import import InvalidOperator, OperatorImport
from acl_explore.networks.tflite.operator_mapping import register_export, register_import
from acl_explore.networks.tflite.operators.resize import import_sizes
from acl_explore.networks.tflite.operators.weighted import (
    export_bias,
    get_bias_type_option,
    import_bias,
)
from acl_explore.networks.tflite.operators.windows import export_window
from acl_explore.operators.transpose_conv import compute_cropping, list_padding_schemes

_TABLE = "TransposeConvOptions"
_SCHEMES = {tflite.Padding.SAME: "SAME", tflite.Padding.VALID: "VALID"}


@register_import("TRANSPOSE_CONV", table=_TABLE, input_counts=(3, 4))
@defer_if_computed(0)
def import_transpose_conv(operator: OperatorImport) -> Node:
    """The file gives the output shape. The padding is that of the convolution of that output."""
    shape = import_sizes(operator, 0, "output shape", 4)
    weights, x = operator.get_shape(1), operator.get_shape(2)
    if (len(x), len(weights)) != (4, 4):
        raise ValueError(f"x has shape {x} and the weights {weights}; expected 4 dimensions each")
    stride = [
        parsing.parse_integer(f"its Stride{a}", operator.get_option(f"Stride{a}"), 1) for a in "HW"
    ]
    full_size = [(n - 1) * s + k for n, s, k in zip(x[1:3], stride, weights[1:3], strict=True)]
    attrs = {"stride": stride, "activation": operator.get_activation()}
    tensors = import_bias(operator, 3)
    if not tensors and operator.get_option("QuantizedBiasType") == tflite.TensorType.INT32:
        is_int16 = operator.get_input_record(2).type == "INT16"  # an S32 bias selects 32-bit sums
        tensors = {"bias": Tensor(np.zeros(weights[0], np.int32), S32)} if is_int16 else {}
    node = operator.create_node(
        "transpose_conv2d",
        {"x": 2, "weights": 1, "bias": 3},
        attrs | compute_cropping(full_size, shape[1:3]),
        tensors=tensors,
    )
    case, scheme = node.cases[0], _SCHEMES.get(operator.get_option("Padding"), "unknown")
    if case.shape != shape or scheme not in list_padding_schemes(case):
        is_constant = operator.get_input_record(0).data is not None  # then XNNPACK may accept it
        raise (ValueError if is_constant else InvalidOperator)(
            f"its output shape, {shape}, does not match x of shape {x}, weights of shape "
            f"{weights}, stride {stride} and {scheme} padding"
        )
    return node


@register_export("transpose_conv2d")
def export_transpose_conv(layer: LayerExport) -> None:
    case, attrs = layer.case, layer.case.attrs
    if attrs["dilation"] != (1, 1):
        raise ValueError(f"the format cannot hold dilation={attrs['dilation']}")
    if not (schemes := list_padding_schemes(case)):
        raise ValueError(f"its padding, {attrs['padding']}, is neither SAME nor VALID")
    bias = export_bias(layer, is_required=False)
    inputs = [layer.add_integers("shape", case.shape), *map(layer.add_operand, ("weights", "x"))]
    options = {k: v for k, v in export_window(case, schemes[0]).items() if "Dilation" not in k}
    options |= layer.get_activation_option() | get_bias_type_option(layer, bias)
    version = 4 if attrs["activation"] else 3 if bias >= 0 else 1
    versions = {"INT32": version, "INT8": 2, "INT16": 5}  # the output shape is always INT32
    layer.emit("TRANSPOSE_CONV", inputs + [bias] * (bias >= 0), _TABLE, options, versions=versions)
