"""Cases as ONNX models. Weights are constants.

A quantised case becomes ONNX Runtime's QLinear operator or, without `uses_contrib`, the standard
one. If there is none, it becomes the float operator in the QDQ form.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import helper

from acl_explore.core.case import Case
from acl_explore.core.types.dtypes import BF16, F32, S32, DType, TensorType
from acl_explore.networks.onnx.graph_builder import CONTRIB, GraphBuilder, Value
from acl_explore.operators.activations import RELUS, get_relu_range
from acl_explore.operators.layout import get_padding_code
from acl_explore.operators.matrices import get_stage_multiplier
from acl_explore.operators.weighted import get_bias_scale, get_group_count

_WEIGHT_AXES = {
    "conv2d": (0, 3, 1, 2),
    "depthwise_conv2d": (3, 0, 1, 2),
    "conv3d": (4, 3, 0, 1, 2),
}
_POINTWISE_OPS = {
    "absolute": "Abs",
    "divide": "Div",
    "leaky_relu": "LeakyRelu",
    "negate": "Neg",
    "prelu": "PRelu",
    "sqrt": "Sqrt",
    "square": "Mul",
}
_ACTIVATIONS = {"LOGISTIC": "Sigmoid", "TANH": "Tanh", "HARD_SWISH": "HardSwish"}


class Inexpressible(ValueError):
    """No ONNX graph represents the case."""


def export_case(case: Case, uses_contrib: bool = True) -> tuple[bytes, dict[str, np.ndarray]]:
    """Return the serialised model, which has one output, and its inputs by name."""
    constants = {"x", *case.inputs} if case.op == "output_stage" else case.operator.constant_inputs
    feeds = {name: x.codes for name, x in case.inputs.items() if name not in constants}
    exporter = CaseExporter(uses_contrib)
    values = {name: exporter.add_cast(name, case.inputs[name].dtype, "storage") for name in feeds}
    y = exporter.add_cast(exporter.add_case(case, values), case.output.dtype, "compute_type")
    outputs = [exporter.add_node("Identity", y)]
    opset = 25 if case.features - {"groups"} or not uses_contrib else 21
    if case.op == "transpose_conv2d" and opset == 21 and case.output.dtype.bits == 8:
        opset = 19  # in later ones, the x86 session fails on an int8 Transpose between QDQ pairs
    return exporter.build_model(feeds, outputs, opset).SerializeToString(), feeds


def _to_int64(values: Any) -> np.ndarray:
    return np.array(values, np.int64)


def _get_zero_point(type: TensorType, sign: int = 1) -> np.ndarray:
    offset, dtype = sign * np.asarray(type.offset), type.dtype
    if np.any(offset < dtype.low) or np.any(offset > dtype.high):
        raise Inexpressible(f"the zero point {offset} is not a code of {dtype}")
    return offset.astype(dtype.storage)


def _get_parameters(*types: TensorType) -> list[Any]:
    """Return the scale and the zero point of each type."""
    parameters: list[Any] = []
    for type in types:
        if type.scale is None:
            raise Inexpressible(f"{type.dtype} has no scale")
        scale = np.float32(type.scale)
        parameters += scale, np.broadcast_to(_get_zero_point(type), scale.shape)
    return parameters


def _get_window_attributes(attrs: Mapping[str, Any]) -> dict[str, Any]:
    before, after = zip(*attrs["padding"], strict=True)
    return {"strides": attrs["stride"], "pads": before + after}


class CaseExporter(GraphBuilder):
    """Has a method `add_<op>(case, **inputs)` for each operator."""

    def __init__(self, uses_contrib: bool) -> None:
        super().__init__()
        self.uses_contrib = uses_contrib

    def add_case(self, case: Case, values: Mapping[str, str]) -> Value:
        """Add `case`. `values` names those of its inputs that are not constants."""
        kind = "pointwise" if case.op in _POINTWISE_OPS else case.op
        if not (add_operator := getattr(self, f"add_{kind}", None)):
            raise Inexpressible(f"there is no ONNX export of {case.op}")
        y = add_operator(case, **{n: values.get(n, x.data) for n, x in case.inputs.items()})
        if case.attrs.get("activation") in RELUS:
            limits = np.array(get_relu_range(case.attrs), np.float32)
            limits = limits if case.output.dtype is F32 else limits[limits < np.inf]
            codes = (self.add_q(bound, case.output) for bound in limits)
            y = self.add_node("Clip", y, *codes)
        if bounds := case.attrs.get("bounds"):
            y = self.add_node("Clip", y, *np.array(bounds, case.output.dtype.storage))
        return y

    def add_cast(self, x: Value, dtype: DType, destination: str) -> Value:
        """Convert between a type that NumPy lacks and its compute type."""
        if dtype.storage is dtype.compute_type:
            return x
        element_type = helper.np_dtype_to_tensor_dtype(np.dtype(getattr(dtype, destination)))
        is_fp8 = destination == "storage" and dtype.bits == 8
        return self.add_node("Cast", x, to=element_type, saturate=0 if is_fp8 else None)

    def _add_conversion(self, op: str, x: Value, type: TensorType) -> Value:
        if type.dtype is F32:
            return x
        granularity = {"axis": type.axis, "block_size": type.block_size}
        return self.add_node(op, x, *_get_parameters(type), **granularity)

    def add_q(self, x: Value, type: TensorType) -> Value:
        return self._add_conversion("QuantizeLinear", x, type)

    def add_dq(self, x: Value, type: TensorType) -> Value:
        return self._add_conversion("DequantizeLinear", x, type)

    def add_requantization(self, x: Value, case: Case) -> Value:
        x_type = case.inputs["x"].type
        return x if x_type == case.output else self.add_q(self.add_dq(x, x_type), case.output)

    def add_channels_first(
        self, rank: int, op: str, x: Value, *inputs: Value, **attributes: Any
    ) -> Value:
        """Add an NCHW operator between transposes, which the library's optimiser removes."""
        x = self.add_node("Transpose", x, perm=[0, rank - 1, *range(1, rank - 1)])
        y = self.add_node(op, x, *inputs, **attributes)
        return self.add_node("Transpose", y, perm=[0, *range(2, rank), 1])

    def _is_qlinear(self, case: Case) -> bool:
        return self.uses_contrib and case.dtypes[0].is_quantized

    def add_quantize(self, case: Case, x: Value) -> Value:
        type, dtype = case.inputs["x"].type, case.output.dtype
        if type.scale is not None:
            x = self.add_dq(x, type)
        elif type.dtype.is_float:
            x = self.add_node("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype("f4")))
        if dtype is BF16 or (case.op == "dequantize" and dtype.is_float):
            element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype.storage))
            return self.add_node("Cast", x, to=element_type)
        return self.add_node(
            "QuantizeLinear",
            x,
            *_get_parameters(case.output),
            axis=case.output.axis,
            block_size=case.output.block_size,
        )

    def add_dequantize(self, case: Case, x: Value) -> Value:
        x_type, dtype = case.inputs["x"].type, case.output.dtype
        is_real = x_type.scale is not None or x_type.dtype is BF16
        if not is_real or not dtype.is_float or dtype.is_quantized:
            raise Inexpressible(f"DequantizeLinear from {x_type} to {dtype}")
        return self.add_quantize(case, x)

    def add_add(self, case: Case, a: Value, b: Value) -> Value:
        wraps = case.attrs["overflow"] == "WRAP" and case.output.dtype.is_quantized
        if case.attrs.get("scale", 1) != 1 or wraps:
            raise Inexpressible(f"ONNX's {case.op} has no scale, and QuantizeLinear does not wrap")
        op, (a_type, b_type, output) = case.op[:3].title(), case.types.values()
        if op == "Sub" or not self._is_qlinear(case):
            y = self.add_node(op, self.add_dq(a, a_type), self.add_dq(b, b_type))
            return self.add_q(y, output)
        inputs = a, *_get_parameters(a_type), b, *_get_parameters(b_type, output)
        return self.add_node(f"QLinear{op}", *inputs, domain=CONTRIB)

    add_subtract = add_multiply = add_add

    def _get_layer_operands(self, case: Case, x: Value, weights: Value) -> tuple[Value, ...]:
        x_type, weight_type, *_ = case.types.values()
        if case.output.dtype is not S32:
            return x, *_get_parameters(x_type), weights, *_get_parameters(weight_type)
        if "bias" in case.inputs or case.attrs.get("activation"):
            raise Inexpressible("an integer layer has no bias or activation")
        return x, weights, _get_zero_point(x_type), _get_zero_point(weight_type)

    def add_fully_connected(self, case: Case, x: Value, weights: Value, bias: Value = "") -> Value:
        weights = weights if case.attrs["transposed"] else weights.T
        x = self.add_node("Reshape", x, _to_int64([-1, len(weights)]))
        if not case.dtypes[0].is_quantized:
            y = self.add_node("Gemm", x, weights, bias)
        elif case.output.dtype is S32:
            y = self.add_node("MatMulInteger", *self._get_layer_operands(case, x, weights))
        else:
            operands = self._get_layer_operands(case, x, weights)
            output = () if case.output.dtype is F32 else _get_parameters(case.output)
            if self.uses_contrib:
                y = self.add_node("QGemm", *operands, bias, *output, domain=CONTRIB)
            else:
                y = self.add_node("QLinearMatMul", *operands, *output)
        return self.add_node("Reshape", y, _to_int64(case.shape))

    def add_matmul(self, case: Case, a: Value, b: Value) -> str:
        operands = []
        for name, x in ("a", a), ("b", b):
            axes = list(range(len(case.inputs[name].shape)))
            axes[-2:] = axes[:-3:-1]
            is_transposed = case.attrs[f"transpose_{name}"]
            operands.append(self.add_node("Transpose", x, perm=axes) if is_transposed else x)
        if not case.dtypes[0].is_quantized:
            return self.add_node("MatMul", *operands)
        inputs = self._get_layer_operands(case, *operands)
        if case.output.dtype is S32:
            return self.add_node("MatMulInteger", *inputs)
        if case.output.dtype is F32:
            inputs = tuple(inputs[index] for index in (0, 3, 1, 4, 2, 5))
            return self.add_node("MatMulIntegerToFloat", *inputs, domain=CONTRIB)
        return self.add_node("QLinearMatMul", *inputs, *_get_parameters(case.output))

    def add_transpose_conv2d(
        self, case: Case, x: Value, weights: Value, bias: Value = None
    ) -> Value:
        type = case.inputs["weights"].type
        type = type if type.axis is None else type.dtype(type.scale, type.offset, axis=1)
        constants = [self.add_dq(weights.transpose(3, 0, 1, 2), type)]
        if bias is not None and bias.dtype == np.int32:
            scale = np.asarray(get_bias_scale(case), np.float32)
            bias = self.add_node("DequantizeLinear", bias, scale, axis=0)
        constants += [] if bias is None else [bias]
        window = _get_window_attributes(case.attrs)
        window |= {
            "dilations": case.attrs["dilation"],
            "output_padding": case.attrs["output_padding"],
        }
        x = self.add_dq(x, case.inputs["x"].type)
        y = self.add_channels_first(4, "ConvTranspose", x, *constants, **window)
        return self.add_q(y, case.output)

    def add_pointwise(self, case: Case, **inputs: Value) -> Value:
        real = [self.add_dq(x, case.inputs[name].type) for name, x in inputs.items()]
        attributes = {"alpha": case.attrs.get("alpha")}
        y = self.add_node(
            _POINTWISE_OPS[case.op], *real * (1 + (case.op == "square")), **attributes
        )
        return self.add_q(y, case.output)

    def add_gemmlowp(self, case: Case, a: Value, b: Value) -> Value:
        zero_points = (_get_zero_point(x.type, -1) for x in case.inputs.values())
        return self.add_node("MatMulInteger", a, b, *zero_points)

    def add_conv2d(self, case: Case, x: Value, weights: Value, bias: Value = "") -> Value:
        rank = len(axes := _WEIGHT_AXES[case.op])
        if weights.ndim != rank:
            raise Inexpressible(f"the weights have {weights.ndim} dimensions")
        weights, group_count = weights.transpose(axes), 1
        if case.op == "depthwise_conv2d":
            group_count = case.inputs["x"].shape[-1]
        elif not case.shape_error:
            group_count = get_group_count(case)
        if not case.dtypes[0].is_quantized:
            op, inputs = "Conv", (x, weights, bias)
        elif case.output.dtype is S32:
            op, inputs = "ConvInteger", self._get_layer_operands(case, x, weights)
        else:
            operands = self._get_layer_operands(case, x, weights)
            op, inputs = "QLinearConv", (*operands, *_get_parameters(case.output), bias)
        window = {"dilations": case.attrs["dilation"], **_get_window_attributes(case.attrs)}
        return self.add_channels_first(rank, op, *inputs, group=group_count, **window)

    add_depthwise_conv2d = add_conv3d = add_conv2d

    def add_output_stage(self, case: Case, x: Value, bias: Value = None) -> Value:
        """Each accumulator is the bias of one channel of a QLinearConv whose products are 0."""
        if case.shape_error or set(case.dtypes[:-1]) != {S32}:
            raise Inexpressible(case.shape_error or "the accumulators are not S32")
        sums = (x if bias is None else x + bias).ravel()
        scales = np.broadcast_to(np.float32(get_stage_multiplier(case)), x.shape).ravel()
        one, zero_point = np.float32(1), _get_parameters(case.output)[1]
        image = np.zeros((1, 1, 1, 1), zero_point.dtype)
        weights = np.zeros((len(sums), 1, 1, 1), np.int8)
        operands = image, one, image.flat[0], weights, scales, weights.ravel(), one, zero_point
        y = self.add_node("QLinearConv", *operands, sums)
        return self.add_node("Reshape", y, _to_int64(case.shape))

    def add_pool2d(self, case: Case, x: Value) -> Value:
        attrs, x_type = case.attrs, case.inputs["x"].type
        window = {"kernel_shape": attrs["size"], **_get_window_attributes(attrs)}
        if attrs["kind"] == "AVG":
            window["count_include_pad"] = int(not attrs["exclude_padding"])
        if not self._is_qlinear(case):
            op = "MaxPool" if attrs["kind"] == "MAX" else "AveragePool"
            y = self.add_channels_first(4, op, self.add_dq(x, x_type), **window)
            return self.add_q(y, case.output)
        if attrs["kind"] == "MAX":
            return self.add_requantization(self.add_channels_first(4, "MaxPool", x, **window), case)
        inputs = x, *_get_parameters(x_type, case.output)
        return self.add_channels_first(4, "QLinearAveragePool", *inputs, **window, domain=CONTRIB)

    def add_mean(self, case: Case, x: Value) -> Value:
        """QLinearReduceMean has no CPU kernel, so the axes become a global pool's image."""
        shape, x_type = case.inputs["x"].shape, case.inputs["x"].type
        axes = sorted({axis % len(shape) for axis in case.attrs["axes"]})
        if not self._is_qlinear(case):
            y = self.add_node("ReduceMean", self.add_dq(x, x_type), _to_int64(axes))
            return self.add_q(self.add_node("Reshape", y, _to_int64(case.shape)), case.output)
        if (len(shape), axes) != (4, [1, 2]):
            other_axes = [axis for axis in range(len(shape)) if axis not in axes]
            x = self.add_node("Transpose", x, perm=axes + other_axes)
            x = self.add_node(
                "Reshape", x, _to_int64([1, 1, math.prod(shape[i] for i in axes), -1])
            )
        inputs = x, *_get_parameters(x_type, case.output)
        y = self.add_node("QLinearGlobalAveragePool", *inputs, channels_last=1, domain=CONTRIB)
        return self.add_node("Reshape", y, _to_int64(case.shape))

    def add_softmax(self, case: Case, x: Value) -> Value:
        beta, x_type = np.float32(case.attrs["beta"]), case.inputs["x"].type
        if not self._is_qlinear(case):
            y = self.add_node("Softmax", self.add_node("Mul", self.add_dq(x, x_type), beta))
            return self.add_q(y, case.output)
        scale, *parameters = _get_parameters(x_type, case.output)
        if not beta > 0:
            raise Inexpressible("a scale must be positive")
        inputs = x, scale * beta, *parameters
        return self.add_node("QLinearSoftmax", *inputs, axis=-1, opset=13, domain=CONTRIB)

    def add_activation(self, case: Case, x: Value) -> Value:
        function, x_type = case.attrs["activation"], case.inputs["x"].type
        if function == "LOGISTIC" and self._is_qlinear(case):
            parameters = _get_parameters(x_type, case.output)
            return self.add_node("QLinearSigmoid", x, *parameters, domain=CONTRIB)
        if op := _ACTIVATIONS.get(function):
            return self.add_q(self.add_node(op, self.add_dq(x, x_type)), case.output)
        return self.add_requantization(x, case)

    def add_reshape(self, case: Case, x: Value) -> str:
        if case.inputs["x"].type != case.output:
            raise Inexpressible(f"ONNX's {case.op} has no scales")
        match case.op:
            case "reshape":
                return self.add_node("Reshape", x, _to_int64(case.attrs["new_shape"]))
            case "transpose":
                axes = [axis % len(case.shape) for axis in case.attrs["axes"]]
                return self.add_node("Transpose", x, perm=axes)
            case "tile":
                return self.add_node("Tile", x, _to_int64(case.attrs["repeats"]))
        padding = _to_int64(case.attrs["padding"]).T.ravel()
        return self.add_node("Pad", x, padding, get_padding_code(case))

    add_pad = add_transpose = add_tile = add_reshape

    def add_concatenate(self, case: Case, **pieces: Value) -> Value:
        axis, types = case.attrs["axis"], case.types
        if case.output.scale is None:
            return self.add_node("Concat", *pieces.values(), axis=axis)
        if not self.uses_contrib:
            inputs = (self.add_dq(x, types[name]) for name, x in pieces.items())
            return self.add_q(self.add_node("Concat", *inputs, axis=axis), case.output)
        inputs = (v for name, x in pieces.items() for v in (x, *_get_parameters(types[name])))
        output = _get_parameters(case.output)
        return self.add_node("QLinearConcat", *output, *inputs, axis=axis, domain=CONTRIB)
