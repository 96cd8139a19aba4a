"""Case files: an .npz of the arrays, with the rest as JSON under the key `case`."""

import json
import os
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from acl_explore.core import parsing
from acl_explore.core.errors import FormatError
from acl_explore.core.io.files import PathLike, atomic_write, read_npz
from acl_explore.core.operator_call import OperatorCall
from acl_explore.core.types.dtypes import TensorType
from acl_explore.core.types.shapes import MAX_BYTES
from acl_explore.core.types.tensor import Tensor, as_numbers

FORMAT = 1

_FIELDS = "format", "op", "inputs", "output", "attrs", "refused", "runtime"
_MAX_HEADER_BYTES = 256  # of one array


def to_spec(call: OperatorCall) -> dict[str, Any]:
    """Return the JSON part of a case file."""
    spec = {
        "format": FORMAT,
        "op": call.op,
        "inputs": {name: tensor.type.to_json() for name, tensor in call.inputs.items()},
        "output": {**call.output.to_json(), "shape": list(call.shape)},
        "attrs": json.loads(json.dumps(call.stated_attrs)),
    }
    optional = {"refused": dict(call.refused), "runtime": call.runtime}
    return spec | {key: value for key, value in optional.items() if value}


def from_spec[T: OperatorCall](
    spec: Mapping[str, Any], arrays: Mapping[str, np.ndarray], case_class: type[T]
) -> T:
    """Build a case from the JSON part and the arrays of a case file."""
    if spec["format"] != FORMAT:
        raise ValueError(f"its format is {spec['format']!r}; this release reads format {FORMAT}")
    parsing.reject_unknown_keys("its JSON", "field", spec, _FIELDS)
    inputs = {}
    for name, fields in spec["inputs"].items():
        try:
            source = arrays.get(f"source.{name}")
            inputs[name] = Tensor(arrays[name], TensorType.from_json(fields), source=source)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from error
    observed = {
        key.removeprefix("observed."): as_numbers(array)
        for key, array in arrays.items()
        if key.startswith("observed.")
    }
    output = {**spec["output"]}
    keywords = {"shape": output.pop("shape", None), "observed": observed}
    keywords |= {key: spec.get(key) for key in ("refused", "runtime")}
    return case_class(
        spec["op"], inputs, TensorType.from_json(output), spec.get("attrs"), **keywords
    )


def load_case[T: OperatorCall](source: PathLike | bytes, case_class: type[T]) -> T:
    name = "the upload" if isinstance(source, bytes) else os.fspath(source)
    try:
        arrays = read_npz(source)
        spec = json.loads(arrays.pop("case").item(), object_pairs_hook=_build_json_object)
        case = from_spec(spec, arrays, case_class)
        if unused := arrays.keys() - _collect_arrays(case).keys():
            raise ValueError(
                f"the array {min(unused)!r} would be ignored. An input needs a type in the JSON "
                'field "inputs", and a recorded output a name that starts with "observed."'
            )
    except KeyError as error:
        raise FormatError(f"{name} is not a complete case file: it lacks {error}") from error
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise FormatError(f"cannot read {name} as a case file: {error}") from error
    return case


def _build_json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if fields.setdefault(key, value) != value:
            raise ValueError(f"its JSON gives the field {key!r} two different values")
    return fields


def save_case(call: OperatorCall, path: PathLike) -> None:
    suffix = Path(path).suffix.lower()
    if suffix != ".npz" and re.fullmatch(r"\.[a-z]\w*", suffix):
        raise ValueError(
            f"a case file's name ends in .npz, not {suffix}. For a model, use "
            "Network.from_case(case).save(path); for C, case.export_c_header(path)"
        )
    with atomic_write(path, "case file", _is_case_file) as file:
        write_case(call, file)


def _is_case_file(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return "case.npy" in archive.namelist()
    except zipfile.BadZipFile:
        return False


def _collect_arrays(call: OperatorCall) -> dict[str, Any]:
    sources = {f"source.{n}": x.source for n, x in call.inputs.items() if x.source is not None}
    observed = {f"observed.{name}": array for name, array in call.observed.items()}
    return call.arrays | sources | observed


def write_case(call: OperatorCall, file: IO[bytes]) -> None:
    arrays = {"case": np.array(json.dumps(to_spec(call))), **_collect_arrays(call)}
    if (size := sum(array.nbytes + _MAX_HEADER_BYTES for array in arrays.values())) > MAX_BYTES:
        raise ValueError(f"the case takes {size:,} bytes; a file's limit is {MAX_BYTES >> 30} GiB")
    np.savez_compressed(file, **arrays)
