"""NumPy and the real libraries, set up to run a case on one core."""

from collections.abc import Callable

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import acl_explore as ax
from acl_explore.networks.onnx.case_export import export_case
from tests.support.oracle.onnx_session import create_session

UFUNCS = {"multiply": np.multiply, "add": np.add, "subtract": np.subtract}


def _dequantize(tensor: ax.Tensor) -> np.ndarray:
    if tensor.scale is None:
        return tensor.data
    return (tensor.data - np.float32(tensor.offset)) * np.float32(tensor.scale)


def create_numpy_runner(case: ax.Case) -> Callable[[], np.ndarray]:
    """Dequantise to float32, apply the operator in NumPy, and quantise."""

    def run() -> np.ndarray:
        real, out = {name: _dequantize(tensor) for name, tensor in case.inputs.items()}, case.output
        if case.operator.reference:
            result = case.operator.reference(case, real)
        else:
            result = UFUNCS[case.op](*real.values()) if case.op in UFUNCS else real["x"]
        if out.scale is None:
            return result
        codes = np.rint(result / np.float32(out.scale)) + np.float32(out.offset)
        return np.clip(codes, out.dtype.low, out.dtype.high).astype(out.dtype.storage)

    return run


def create_onnxruntime_runner(case: ax.Case) -> Callable[[], object]:
    model, feeds = export_case(case)
    inference_session = create_session(model)
    return lambda: inference_session.run(None, feeds)


def create_litert_runner(
    case: ax.Case, resolver: OpResolverType = OpResolverType.AUTO
) -> Callable[[], object]:
    """By default, use the XNNPACK delegate. Inputs are set once; the output is not copied."""
    network = ax.Network.from_case(case)
    interpreter = Interpreter(
        model_content=network.to_tflite(), num_threads=1, experimental_op_resolver_type=resolver
    )
    interpreter.allocate_tensors()
    for detail, array in zip(interpreter.get_input_details(), case.arrays.values(), strict=False):
        interpreter.set_tensor(detail["index"], array)
    return interpreter.invoke
