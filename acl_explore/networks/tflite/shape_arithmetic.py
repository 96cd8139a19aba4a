"""Evaluates at import the integer operators that depend only on shapes and constants.

Keras computes a RESHAPE's operand with SHAPE, STRIDED_SLICE and PACK, for example.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from acl_explore.core.errors import NotModelled
from acl_explore.networks.tflite import schema
from acl_explore.networks.tflite.operator_import import MAX_ATTRIBUTE_SIZE, OperatorImport

type Options = dict[str, Any]


def _slice_vector(options: Options, x: Any, begin: Any, end: Any, stride: Any) -> Any:
    if x.ndim != 1 or any(options.get(name) for name in ("EllipsisMask", "NewAxisMask", "Offset")):
        raise NotModelled("only a plain slice of a vector is evaluated")
    start = None if options.get("BeginMask", 0) & 1 else begin.item()
    if options.get("ShrinkAxisMask", 0) & 1:
        return x[start or 0]
    return x[start : None if options.get("EndMask", 0) & 1 else end.item() : stride.item()]


def _reduce_product(options: Options, x: Any, axes: Any) -> Any:
    return x.prod(tuple(axes.ravel()), keepdims=bool(options.get("KeepDims")))


def _slice_by_size(options: Options, x: Any, begin: Any, size: Any) -> Any:
    return x[tuple(slice(b, None if n < 0 else b + n) for b, n in zip(begin, size, strict=True))]


def _ignore_options(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda options, *operands: function(*operands)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "ADD": _ignore_options(lambda a, b: a + b),
    "SUB": _ignore_options(lambda a, b: a - b),
    "MUL": _ignore_options(lambda a, b: a * b),
    "FLOOR_DIV": _ignore_options(lambda a, b: a // b),
    "FLOOR_MOD": _ignore_options(lambda a, b: a % b),
    "MAXIMUM": _ignore_options(lambda a, b: np.maximum(a, b)),
    "MINIMUM": _ignore_options(lambda a, b: np.minimum(a, b)),
    "CAST": _ignore_options(lambda x: x),
    "RESHAPE": _ignore_options(lambda x, shape: x.reshape(shape.tolist())),
    "EXPAND_DIMS": _ignore_options(lambda x, axis: np.expand_dims(x, axis.item())),
    "GATHER": lambda options, x, indices: np.take(x, indices, options.get("Axis", 0)),
    "PACK": lambda options, *parts: np.stack(parts, options.get("Axis", 0)),
    "UNPACK": lambda options, x: np.unstack(x, axis=options.get("Axis", 0)),
    "CONCATENATION": lambda options, *parts: np.concatenate(parts, options.get("Axis", 0)),
    "REDUCE_PROD": _reduce_product,
    "SLICE": _slice_by_size,
    "STRIDED_SLICE": _slice_vector,
}


def fold_shape_arithmetic(operator: OperatorImport) -> dict[int, np.ndarray] | None:
    """Return the operator's outputs by tensor index, or None if it is not shape arithmetic."""
    tensors = operator.file_node.outputs
    if not tensors or any(tensor.type not in ("INT32", "INT64") for tensor in tensors):
        return None
    try:
        with np.errstate(all="raise"):
            result = _evaluate(operator)
        results = result if isinstance(result, tuple) else (result,)
        return {
            index: np.asarray(value).astype(schema.STORAGE[tensor.type])
            for index, tensor, value in zip(operator.record.outputs, tensors, results, strict=True)
        }
    except NotModelled, ArithmeticError, IndexError, TypeError, ValueError:
        return None  # the operator is imported like any other


def _evaluate(operator: OperatorImport) -> Any:
    if operator.name in ("SHAPE", "RANK"):
        shape = operator.get_shape(0)
        return np.array(shape if operator.name == "SHAPE" else len(shape), np.int64)
    record = operator.record
    reads_shape = any(index in operator.state.folded for index in record.inputs)
    is_plain = not (
        record.options.get("FusedActivationFunction") or record.options.get("BatchDims")
    )
    if not (reads_shape and is_plain and operator.name in _FUNCTIONS):
        raise NotModelled
    operands = [operator.get_constant(i, "operand") for i in range(operator.input_count)]
    if any(operand.dtype.kind != "i" for operand in operands):
        raise NotModelled
    result = _FUNCTIONS[operator.name](record.options, *operands)
    if np.size(result) > MAX_ATTRIBUTE_SIZE:
        raise NotModelled
    return result
