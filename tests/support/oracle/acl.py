"""A client for the driver that runs the real Arm Compute Library under qemu.

    with Oracle() as oracle:
        oracle.run(spec, arrays, "acl-neon")   # or "acl-reference"
        oracle.validate(spec, arrays)          # Neon's rejection message, or None

`spec` and `arrays` are the two halves of a case file. build.sh builds the driver for ACL 24.11.
For another version, $ACL_DRIVER_<version> (ACL_DRIVER_53_2) names a program that takes qemu's CPU
model as its argument and runs the driver.
"""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np

from acl_explore.core.targets import Target
from acl_explore.core.types.weight_formats import WeightFormat
from acl_explore.runtimes.acl.dimensions import get_acl_rank
from tests.support.random_choices import STORAGE_TYPES

ORACLE_DIRECTORY = Path(os.environ.get("ACL_ORACLE", Path.home() / ".cache/acl-oracle"))
IS_BUILT = (ORACLE_DIRECTORY / "driver").exists()
_BLOCK_OPS = {"space_to_depth", "depth_to_space", "space_to_batch", "batch_to_space"}
_FLOAT_REFERENCE_OPS = {"transpose", "strided_slice", "tile", "gather", *_BLOCK_OPS}
_NCHW_REFERENCE_OPS = {"conv2d", "depthwise_conv2d", "transpose_conv2d", "pool2d", *_BLOCK_OPS}
_NCHW_REFERENCE_OPS |= {"resize_bilinear", "resize_nearest"}
_QEMU_CPU_MODELS = {"sme2": "max,sve-default-vector-length=16,sme-default-vector-length=64"}


class Invalid(Exception):
    """ACL's validate() rejected the case; the message is ACL's."""


class Skipped(Exception):
    """The driver has no handler for the case, or ACL aborted on it."""


def get_driver_command(version, cpu="cortex-a76"):
    """Return the command that starts the driver of ACL `version`, or None if there is none."""
    cpu_model = _QEMU_CPU_MODELS.get(cpu, cpu)
    if version == "24.11":
        root, driver = ORACLE_DIRECTORY / "root", ORACLE_DIRECTORY / "driver"
        return ["qemu-aarch64", "-cpu", cpu_model, "-L", root, driver] if IS_BUILT else None
    launcher = os.environ.get(f"ACL_DRIVER_{version.replace('.', '_')}")
    return launcher and [launcher, cpu_model]


class Oracle:
    """One version of ACL on one emulated core."""

    def __init__(self, cpu="cortex-a76", version="24.11"):
        self.version, self.command = version, get_driver_command(version, cpu)

    def __enter__(self):
        without_core_files = ["sh", "-c", 'ulimit -c 0; exec "$@"', "sh"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(without_core_files + self.command, **pipes)
        return self

    def __exit__(self, *_):
        self.process.communicate()

    def run(self, spec, arrays, runtime="acl-neon"):
        """Return the output array. Raises Invalid or Skipped."""
        library, output = Target.parse(runtime).library, spec["output"]
        storage, x_type = STORAGE_TYPES[output["dtype"]], next(iter(spec["inputs"].values()))
        if library == "acl-reference" and spec["op"] in _FLOAT_REFERENCE_OPS:
            offset = x_type.get("offset", 0)
            float_spec = spec | {"inputs": spec["inputs"] | {"x": {"dtype": "F32"}}}
            payload = self.query(
                float_spec, {**arrays, "x": np.float32(arrays["x"]) - offset}, library
            )
            result = (np.frombuffer(payload, "f4") + offset).astype(storage)
        else:
            result = np.frombuffer(self.query(spec, arrays, library), storage)
        if _uses_nchw(spec, library):
            batch_size, height, width, channel_count = output["shape"]
            planes = result.reshape(batch_size, channel_count, height, width)
            return np.ascontiguousarray(planes.transpose(0, 2, 3, 1))
        return result.reshape(output["shape"])

    def validate(self, spec, arrays):
        """Return the message with which Neon's validate() rejects the case, or None."""
        try:
            self.query(spec, arrays, validate_only=True)
        except Invalid as rejection:
            return str(rejection)
        return None

    def get_method_name(self, spec, arrays):
        """Return the method that Neon selects for a convolution or a fixed weight format."""
        return self.query(spec, arrays, kernel_only=True).decode()

    def query(self, spec, arrays, library="acl-neon", **options):
        """Send one request with the extra fields `options`, and return the reply's payload."""
        with suppress(BrokenPipeError):
            self.process.stdin.write(_encode_request(spec, arrays, library, options))
            self.process.stdin.flush()
        status, _, detail = self.process.stdout.readline().decode().strip().partition(" ")
        if not status:
            self.__exit__()
            self.__enter__()
            raise Skipped("ACL crashed")
        if status != "ok":
            raise (Invalid if status == "invalid" else Skipped)(detail)
        return self.process.stdout.read(int(detail))


def _uses_nchw(spec, library):
    return library == "acl-reference" and spec["op"] in _NCHW_REFERENCE_OPS


def _encode_request(spec, arrays, library, options):
    op, output_shape = spec["op"], tuple(spec["output"]["shape"])
    types = list(spec["inputs"].values())
    inputs = [np.asarray(arrays[n], STORAGE_TYPES[t["dtype"]]) for n, t in spec["inputs"].items()]
    fields = {"op": op, "runtime": library, "inputs": len(inputs), **options}
    fields |= {"layout": "NDHWC" if op == "conv3d" else "NHWC"}
    fields |= {key: value for key, value in spec.get("attrs", {}).items() if value is not None}
    if _uses_nchw(spec, library):
        inputs = [x.transpose(0, 3, 1, 2) if x.ndim == 4 else x for x in inputs]
        output_shape, fields["layout"] = np.take(output_shape, (0, 3, 1, 2)), "NCHW"
    axis = {"quantize": spec["output"], "dequantize": types[0]}.get(op, {}).get("axis")
    if axis is not None and inputs[0].shape == output_shape:
        inputs[0], fields["layout"] = _get_channel_view(inputs[0], axis, library)
        output_shape = inputs[0].shape
    fields |= _convert_axis_lists(op, fields, inputs[0].shape)
    fields.pop("slices", None)
    if op == "output_stage":
        fields["is_per_channel"] = any(np.ndim(fields.get(key)) for key in ("multiplier", "shift"))
    if op == "fully_connected" and library == "acl-neon" and "weight_format" in fields:
        inputs[1], types[1] = _reorder_weights(inputs[1], types[1], fields)
    tensors = {f"in{i}": (t, x.shape) for i, (t, x) in enumerate(zip(types, inputs, strict=True))}
    for name, (tensor_type, shape) in {**tensors, "out": (spec["output"], output_shape)}.items():
        description = {"offset": 0, **tensor_type, "shape": tuple(shape)[::-1] or (1,)}
        fields |= {f"{name}.{k}": value for k, value in description.items() if value is not None}
    words = (f"{key}={','.join(map(str, np.ravel(v).tolist()))}" for key, v in fields.items())
    return " ".join(words).encode() + b"\n" + b"".join(x.tobytes() for x in inputs)


def _convert_axis_lists(op, attrs, shape):
    """Return ACL's parameters for the attributes that have an entry for each axis."""
    rank, acl_rank = len(shape), get_acl_rank(shape)
    if op == "transpose":
        permutation = [rank - 1 - axis % rank for axis in reversed(attrs["axes"])]
        while len(permutation) > max(4, acl_rank) and permutation[-1] == len(permutation) - 1:
            permutation.pop()
        return {"permutation": permutation if rank > 1 else [0, 1]}
    if op == "tile":
        return {"multiples": attrs["repeats"][::-1][: get_acl_rank(attrs["repeats"])]}
    if op != "strided_slice":
        return {}
    slices = [*attrs["slices"], *[[None]] * (rank - len(attrs["slices"]))]
    ranges = [range(n)[slice(*s)] for n, s in zip(shape, slices, strict=True)][::-1][:acl_rank]
    return {
        "starts": [indices.start for indices in ranges],
        "ends": [indices.stop for indices in ranges],
        "strides": [indices.step for indices in ranges],
        "end_mask": sum((indices.stop < 0) << axis for axis, indices in enumerate(ranges)),
    }


def _get_channel_view(x, axis, library):
    """Return a view of `x` and a layout in which ACL's channel dimension is `axis`."""
    axis %= x.ndim
    if library == "acl-neon" and axis == x.ndim - 1:
        return x, "NHWC"
    if axis == x.ndim - 3:
        return x, "NCHW"
    return x.reshape(int(np.prod(x.shape[:axis])), x.shape[axis], 1, -1), "NCHW"


def _reorder_weights(weights, tensor_type, fields):
    """Return the weights and their type in `fields["weight_format"]`, which becomes ACL's enum."""
    weight_format = WeightFormat(fields["weight_format"])
    weights = weights.T if fields.pop("transposed", False) else weights
    fields["weight_shape"] = weights.shape
    fields["weight_format"] = (
        weight_format.block_by << 20
        | weight_format.interleave_by << 8
        | weight_format.bfloat16 << 4
    )
    stored = weight_format.reorder(weights).ravel()
    if weight_format.bfloat16:
        return (stored.view("u4") >> 16).astype("u2"), {"dtype": "BFLOAT16"}
    return stored, tensor_type
