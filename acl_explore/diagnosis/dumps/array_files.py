"""Arrays in binary containers: .npy, .npz, safetensors and ONNX TensorProto."""

import io
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from acl_explore.core import parsing
from acl_explore.core.errors import FormatError
from acl_explore.core.io.files import read_npy, read_npz
from acl_explore.diagnosis.dumps.tensor_spec import TensorSpec

TENSOR_PROTO_SUFFIXES = (".pb", ".onnx_pb", ".tensorproto")


def read_array_file(content: bytes, suffix: str, spec: TensorSpec) -> np.ndarray | None:
    """Return the array in `content`, or None if its suffix and signature are not a container's."""
    if suffix == ".npy" or content.startswith(b"\x93NUMPY"):
        return read_npy(io.BytesIO(content), len(content))
    if suffix == ".npz" or content.startswith(b"PK\x03\x04"):
        return select_array(_get_observed_arrays(read_npz(content)), spec)
    if suffix == ".safetensors" or content[4:10] == b'\0\0\0\0{"':
        try:
            return select_array(safetensors.numpy.load(content), spec)
        except (safetensors.SafetensorError, KeyError, TypeError) as error:
            raise FormatError(f"not a readable safetensors file: {error}") from error
    if suffix in TENSOR_PROTO_SUFFIXES:
        return read_tensor_proto(content)
    return None


def read_tensor_proto(source: Any) -> np.ndarray:
    """Return the array in an ONNX TensorProto: a message, its serialised bytes or its text form."""
    import onnx  # slow to import, and needed only for this format
    from google.protobuf import message, text_format

    try:
        if isinstance(source, bytes):
            source = onnx.TensorProto.FromString(source)
        elif isinstance(source, str):
            source = text_format.Parse(source, onnx.TensorProto())
        if source.data_location == onnx.TensorProto.EXTERNAL:
            raise ValueError("its data is in an external file")
        return onnx.numpy_helper.to_array(source)
    except (message.Error, text_format.Error, ValueError, TypeError, KeyError) as error:
        raise FormatError(f"not a readable ONNX TensorProto: {error}") from error


def select_array(arrays: dict[str, np.ndarray], spec: TensorSpec) -> np.ndarray:
    """Return the array named `spec.key`, the only array, or the only one of the tensor's size."""
    if not arrays:
        raise FormatError("it holds no array")
    if spec.key is not None:
        return arrays[
            spec.key if spec.key in arrays else parsing.parse_choice("key", spec.key, arrays)
        ]
    matching = [a for a in arrays.values() if len(arrays) == 1 or a.size == spec.element_count]
    if len(matching) != 1:
        raise FormatError(f"select one of its arrays with key= (--key): it has {list(arrays)}")
    return matching[0]


def _get_observed_arrays(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return only the recorded outputs of a case file, and every array of any other .npz."""
    if "case" not in arrays:
        return arrays
    prefix = "observed."
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}
