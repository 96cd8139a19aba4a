"""Random cases against the `onnx` package's reference evaluator."""

from contextlib import nullcontext

import numpy as np
from onnx.reference import ReferenceEvaluator

import acl_explore as ax
from acl_explore.networks.onnx.case_export import Inexpressible, export_case
from acl_explore.operators.activations import RELUS
from tests.support.fuzzing import Suite
from tests.support.suites import onnxruntime

TARGET = "onnx-reference@1.24"


def is_defined(case):
    """Return whether the evaluator has a valid result for `case`."""
    if (reasons := case.validate(TARGET)) or reasons.not_modelled:
        return False
    if case.op == "matmul" and case.dtypes[0].is_quantized and case.output.dtype is ax.F32:
        return False  # only ONNX Runtime has MatMulIntegerToFloat
    if "weights" in case.inputs and case.dtypes[0].is_quantized:
        bias = case.inputs.get("bias")
        if bias is not None and (case.op == "fully_connected" or bias.dtype is not ax.S32):
            return False  # QLinearMatMul has no bias
        if case.output.dtype is not ax.S32 and case.output.dtype.bits != 8:
            return False
        if case.op == "conv3d" and case.inputs["weights"].type.axis is not None:
            return False  # it broadcasts per-channel scales over two spatial axes only
    if case.attrs.get("kind") == "MAX" and len(set(np.ravel(case.attrs["padding"]))) > 1:
        return False  # its MaxPool reads the pads in the wrong order
    with np.errstate(all="ignore"):  # its QuantizeLinear casts to int32 before it saturates
        unclipped = (
            case.replace(activation=None)
            if case.attrs.get("activation") in RELUS and case.op != "activation"
            else case
        )
        values = (
            np.append(unclipped.reference(), 6)
            if case.output.axis is None
            else unclipped.reference()
        )
        return bool(np.all(np.abs(case.output.to_codes(values)) < 2**30))


def query_oracle(case):
    if not is_defined(case):
        return None
    try:
        model, feeds = export_case(case, uses_contrib=False)
    except Inexpressible as error:
        return str(error)
    with np.errstate(all="ignore"):
        return np.asarray(ReferenceEvaluator(model).run(None, feeds)[0])


SUITE = Suite(onnxruntime.SUITE.generators, [TARGET], lambda target: nullcontext(query_oracle))
