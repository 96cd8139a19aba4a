"""ONNX's own node tests of the quantised operators, on `onnx-reference`."""

import warnings
from importlib import import_module

import numpy as np
import onnx
import pytest
from onnx.backend.test.case import node

import acl_explore as ax
from tests.support.recorded import have_same_bits

MODULES = (
    "quantizelinear dequantizelinear dynamicquantizelinear qlinearconv qlinearmatmul convinteger "
    "matmulinteger"
)
with warnings.catch_warnings(action="ignore"):
    for module_name in MODULES.split():  # importing a module registers its tests
        import_module(f"{node.__name__}.{module_name}")
NODE_TESTS = node._NodeTestCases


def to_array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)


def test_every_node_test_is_collected():
    assert sum(not test.name.endswith("_expanded") for test in NODE_TESTS) == 43


@pytest.mark.parametrize("test", NODE_TESTS, ids=lambda test: test.name)
def test_node_test_passes(test):
    ((inputs, expected_outputs),) = test.data_sets
    network = ax.Network.load(test.model.SerializeToString())
    run = network.run([to_array(value) for value in inputs], "onnx-reference")
    for output, expected in zip(run.outputs, map(to_array, expected_outputs), strict=True):
        assert (output.data.dtype, output.shape) == (expected.dtype, expected.shape)
        assert have_same_bits(output.data.astype(float) + 0, expected.astype(float) + 0)
    assert "layer" in repr(run)
