"""Python source that rebuilds a case."""

import re
from collections.abc import Mapping

import numpy as np

from acl_explore.core.operator_call import OperatorCall
from acl_explore.core.text_formatting import format_number
from acl_explore.core.types.dtypes import TensorType
from acl_explore.core.types.tensor import Tensor


def generate_type_code(type: TensorType) -> str:
    if type.axis is None:
        return f"ax.{type}"
    arguments = [generate_array_code(np.asarray(type.scale, np.float32))]
    if np.any(type.offset):
        arguments.append(str(np.asarray(type.offset).tolist()))
    arguments.append(f"axis={type.axis}")
    if type.block_size:
        arguments.append(f"block_size={type.block_size}")
    return f"ax.{type.dtype}({', '.join(arguments)})"


def generate_array_code(array: np.ndarray) -> str:
    """Return an expression for `array` that is exact in every element."""
    if array.ndim > 2:  # a nested literal would take a line for every few numbers
        return f"{generate_array_code(array.ravel())}.reshape({array.shape})"
    text = np.array2string(
        array,
        max_line_width=96,
        threshold=array.size,
        separator=", ",
        formatter={"all": lambda x: str(x) if x == 0 else format_number(x)},  # keeps -0.0
    )
    literal = re.sub(r"\b(nan|inf)\b", r"np.\1", text)
    return f"np.array({literal}, np.{array.dtype.name})"


def generate_tensor_code(tensor: Tensor) -> str:
    return f"ax.Tensor({generate_array_code(tensor.codes)}, {generate_type_code(tensor.type)})"


def generate_case_code(
    call: OperatorCall, tensors: Mapping[str, str] | None = None, runtime: object = None
) -> str:
    """Return source that assigns `case`, with `runtime` (default: the call's) as its runtime.

    An input is a literal, unless `tensors` has an expression for it.
    """
    lines = ["import numpy as np", "", "import acl_explore as ax", ""]
    for name, tensor in call.inputs.items():
        lines.append(f"{name} = {(tensors or {}).get(name) or generate_tensor_code(tensor)}")
    inputs = ", ".join(f'"{name}": {name}' for name in call.inputs)
    attrs = {k: str(v) if isinstance(v, str) else v for k, v in call.stated_attrs.items()}
    keywords = "" if call.shape == call.inferred_shape else f", shape={call.shape}"
    if runtime := runtime or call.runtime:
        keywords += f", runtime={str(runtime)!r}"
    lines.append(f"out = {generate_type_code(call.output)}")
    lines.append(f"attrs = {attrs!r}")
    lines.append(f'case = ax.Case("{call.op}", {{{inputs}}}, out, attrs{keywords})')
    return "\n".join(lines) + "\n"
