"""The float32 functions against the `onnx` package's evaluator."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

from acl_explore.networks.onnx.float32_functions import find_function

X = np.random.default_rng(0).normal(0, 2, (3, 40, 40)).astype(np.float32)


def evaluate_both(op, inputs, output_count=1, **attributes):
    feeds = {f"x{i}": np.asarray(x) for i, x in enumerate(inputs)}
    node = helper.make_node(op, feeds, [f"y{i}" for i in range(output_count)], **attributes)
    actual = find_function(node, [*feeds.values()])(*feeds.values())
    return zip(actual, ReferenceEvaluator(node).run(None, feeds), strict=True)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("Div", [X, X[0]], {}),
        ("MatMul", [X, X], {}),
        ("Mul", [X[0, 0, 0], X[0, 0, 1]], {}),
        ("Sqrt", [np.abs(X)], {}),
        ("Pow", [X, np.float32(2)], {}),
        ("Pow", [X, np.float32(3)], {}),
        ("Cast", [np.int32(X * 1e8)], {"to": TensorProto.FLOAT}),
        ("Transpose", [X], {"perm": [2, 0, 1]}),
    ],
)
def test_function_equals_evaluator(op, inputs, attributes):
    for actual, expected in evaluate_both(op, inputs, **attributes):
        np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize(
    "x", [X, X[0, 0], X[0, 0, 0], X.T, np.abs(X), -np.abs(X), X * 0, np.arange(-3, 508, dtype="f4")]
)
def test_dynamic_quantization_equals_evaluator(x):
    for actual, expected in evaluate_both("DynamicQuantizeLinear", [x], 3):
        np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("x", [X, X[0, 0, 0], np.float32([0, 1e-9, 20, 1e30, -np.inf, np.nan])])
def test_erf_is_within_stated_error(x):
    with np.errstate(all="ignore"):
        ((actual, expected),) = evaluate_both("Erf", [x])
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-6, strict=True)
