"""The .tflite operators that import as strided_slice, concatenate or a reshaped case."""

import numpy as np
import pytest

import acl_explore as ax
from acl_explore.networks.tflite.reader import FileGraph
from acl_explore.networks.tflite.writer import encode_model
from acl_explore.runtimes.litert.file_records import FileOperator, FileTensor
from tests.support.oracle.litert import Oracle, skip_unless_available

X = np.random.default_rng(0).integers(-128, 128, (4, 6, 5), np.int8)
ONES = [1, 1, 1]


def build_file(name, operands, output_shapes, table=None, **options):
    """Return a file with one operator. An operand is the input, "x", or an INT32 constant."""
    shapes = [X.shape, *output_shapes]
    tensors = [FileTensor(f"t{i}", "INT8", shape, [0.5], [3]) for i, shape in enumerate(shapes)]
    inputs = []
    for operand in operands:
        inputs.append(0 if operand == "x" else len(tensors))
        if operand != "x":
            tensors.append(
                FileTensor("constant", "INT32", np.shape(operand), data=np.int32(operand))
            )
    outputs = tuple(range(1, len(shapes)))
    operator = FileOperator(name, tuple(inputs), outputs, table, options)
    return encode_model(FileGraph(tuple(tensors), (operator,), (0,), outputs))


def build_strided_slice(begin, end, strides, expected, **masks):
    operands = ["x", begin, end, strides]
    return build_file("STRIDED_SLICE", operands, [expected.shape], "StridedSliceOptions", **masks)


FILES = {
    "slice": build_file("SLICE", ["x", [1, 0, 2], [2, -1, 1]], [(2, 6, 1)]),
    "masks": build_strided_slice(
        [2, 1, 3], [3, 2, 0], [1, 2, -1], X[:3, 1::2, 3::-1], BeginMask=1, EndMask=6
    ),
    "shrink": build_strided_slice([0, -2, 1], [9, 0, 4], ONES, X[:, -2, 1:4], ShrinkAxisMask=2),
    "ellipsis": build_strided_slice(
        [0, 0, 2], [0, 0, 4], ONES, X[..., None, 2:4], EllipsisMask=1, NewAxisMask=2
    ),
    "fewer slices": build_strided_slice([1], [3], [1], X[1:3]),
    "split": build_file("SPLIT", [-2, "x"], [(4, 2, 5)] * 3, "SplitOptions", NumSplits=3),
    "split_v": build_file(
        "SPLIT_V", ["x", [1, -1], 2], [(4, 6, 1), (4, 6, 4)], "SplitVOptions", NumSplits=2
    ),
    "unpack": build_file("UNPACK", ["x"], [(4, 6)] * 5, "UnpackOptions", Num=5, Axis=-1),
    "pack": build_file("PACK", ["x", "x"], [(4, 6, 2, 5)], "PackOptions", ValuesCount=2, Axis=-2),
    "space_to_batch": build_file("SPACE_TO_BATCH_ND", ["x", [4], [[2, 0]]], [(16, 2, 5)]),
    "batch_to_space": build_file("BATCH_TO_SPACE_ND", ["x", [2], [[1, 2]]], [(2, 9, 5)]),
}


@pytest.mark.parametrize("target", ["litert-reference", "xnnpack-x86"])
def test_outputs_equal_real_library(target):
    skip_unless_available(target)
    with Oracle() as oracle:
        for name, content in FILES.items():
            network = ax.Network.load(content)
            arrays, expected = network.run(X, target).arrays, oracle.run_model(content, [X], target)
            for index in network.graph.outputs:
                np.testing.assert_array_equal(arrays[index], expected[index], name, strict=True)
