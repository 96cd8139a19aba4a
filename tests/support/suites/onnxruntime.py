"""Random cases against the real ONNX Runtime."""

from contextlib import contextmanager
from functools import partial

import numpy as np

from acl_explore.networks.onnx.case_export import Inexpressible, export_case
from tests.support.fuzzing import Suite
from tests.support.onnxruntime_cases import (
    OPERATORS,
    generate_case,
    generate_conversion_case,
    generate_matmul_case,
    generate_pointwise_case,
    generate_transposed_convolution,
)
from tests.support.oracle.onnx_session import run_model
from tests.support.oracle.remote import Raised, Remote, is_available, split_target

HASWELL, CASCADELAKE = (f"onnxruntime-x86@1.32:{cpu}" for cpu in ("haswell", "cascadelake"))
ARM64_TARGETS = [
    f"onnxruntime-arm64@1.32:{cpu}" for cpu in ("cortex-a53", "cortex-a76", "neoverse-n2")
]


def run_remotely(python, model, feeds):
    """Return the outputs, in order, of a serialised model in the process `python`."""
    return list(python.call(run_model, {"model": np.frombuffer(model, np.uint8), **feeds}).values())


def query_oracle(python, case):
    try:
        (output,) = run_remotely(python, *export_case(case))
    except (Inexpressible, Raised) as error:
        return str(error)[-120:]
    if output.shape != case.shape and not case.validate("onnxruntime-x86").not_modelled:
        return f"the output has shape {output.shape}"
    if output.dtype != case.output.dtype.compute_type:
        return f"the output has type {output.dtype}"
    return output


@contextmanager
def open_oracle(target):
    with Remote(*split_target(target)) as python:
        yield partial(query_oracle, python)


SUITE = Suite(
    generators={op: partial(generate_case, op=op) for op in OPERATORS}
    | {
        "formats": generate_conversion_case,
        "pointwise": generate_pointwise_case,
        "matmul": generate_matmul_case,
        "transpose_conv2d": generate_transposed_convolution,
    },
    targets=[HASWELL, CASCADELAKE, *ARM64_TARGETS],
    open_oracle=open_oracle,
    is_available=lambda target: is_available(*split_target(target)),
    recording_name="onnxruntime-cpus",  # onnxruntime.xz is from a VNNI machine
)
