"""A case as a C99 header of golden vectors."""

import hashlib
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from acl_explore.core.analysis.multipliers import compute_multiplier, is_product
from acl_explore.core.io.files import PathLike, atomic_write
from acl_explore.core.operator_call import OperatorCall
from acl_explore.core.recipes.quantization import encode_multiplier
from acl_explore.core.recipes.step import Source, Step, Steps
from acl_explore.core.recipes.steps import Clamp
from acl_explore.core.result import Result
from acl_explore.core.types.dtypes import DType, TensorType

_SIGNATURE = "/* Golden vectors from acl_explore."
_PREAMBLE = """\
#include <math.h>
#include <stdint.h>

#ifndef ACL_EXPLORE_CONSTANT
#ifdef __GNUC__
#define ACL_EXPLORE_CONSTANT static const __attribute__((unused))
#else
#define ACL_EXPLORE_CONSTANT static const
#endif
#endif
"""


def write_c_header(call: OperatorCall, result: Result, path: PathLike, name: str | None) -> None:
    """Write the header atomically. It replaces only another such header."""
    prefix = _to_identifier(Path(path).stem if name is None else name)
    prefix = prefix if prefix[:1].isalpha() else f"case_{prefix}"
    body = "\n".join(_generate_definitions(call, result, prefix))
    # A guard by content lets the compiler report two different headers of one name.
    guard = f"{prefix.upper()}_{hashlib.sha256(body.encode()).hexdigest()[:8].upper()}_H"
    comment = "\n * ".join(
        map(_escape_comment, [call.op + " on " + result.runtime, *result.notes()])
    )
    text = f"{_SIGNATURE}\n * {comment}\n */\n#ifndef {guard}\n#define {guard}\n\n"
    text += f"{_PREAMBLE}\n{body}\n#endif\n"
    with atomic_write(path, "header of golden vectors", _is_generated) as file:
        file.write(text.encode("ascii"))


def _is_generated(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_SIGNATURE)) == _SIGNATURE.encode()


def _to_identifier(text: str) -> str:
    return re.sub("[^a-z0-9]+", "_", text.lower()).strip("_")


def _escape_comment(text: str) -> str:
    return re.sub(r"[^ -~]|[*?\\]", "_", text)


def _generate_definitions(call: OperatorCall, result: Result, prefix: str) -> Iterator[str]:
    for name, tensor in {**call.inputs, "expected": result}.items():
        role = "output" if tensor is result else name
        yield f"/* {role}: {_escape_comment(str(tensor.type))}; real = scale * (code - offset) */"
        yield f"#define {prefix.upper()}_{role.upper()}_SIZE {tensor.data.size}"
        yield _define(f"{prefix}_{role}_shape", np.array(tensor.shape or (1,), np.int32))
        yield from _define_type(f"{prefix}_{role}", tensor.type)
        yield _define(f"{prefix}_{name}", tensor.codes.reshape(-1)) + "\n"
    if not result.exact:
        yield "/* The real library's output is within this of each expected element. */"
        yield _define(f"{prefix}_tolerance", result.bound.astype(np.float64).reshape(-1)) + "\n"
    for name, value in call.stated_attrs.items():
        if isinstance(value, str):
            yield f"#define {prefix.upper()}_{name.upper()}_{_to_identifier(value).upper()} 1"
        elif (
            np.size(value)
            and (array := np.asarray(value)).dtype.kind in "bif"
            and name not in ("multiplier", "shift")
        ):
            yield _define(
                f"{prefix}_{name}",
                array.astype(np.float32 if array.dtype.kind == "f" else np.int32),
            )
    if call.output.dtype.is_quantized and not call.output.dtype.is_float:
        yield from _define_requantization(call, result, prefix)
    yield "\n/* The parameters of each step of the runtime's kernel, in the order of its trace. */"
    for index, step in enumerate(result.recipe.steps):
        for key, value in _get_parameters(step).items():
            yield _define(f"{prefix}_step{index}_{_to_identifier(step.title)}_{key}", value)


def _get_parameters(step: Step) -> dict[str, Any]:
    return {} if isinstance(step, Source) else step.get_parameters()


def _define_type(name: str, type: TensorType) -> Iterator[str]:
    if type.scale is not None:
        yield _define(f"{name}_scale", np.asarray(type.scale, np.float32))
        yield _define(f"{name}_offset", np.asarray(type.offset, np.int32))


def _compute_activation_range(steps: Steps, dtype: DType, rank: int) -> tuple[int, int]:
    """Return a Clamp's bounds as output codes. A float one precedes the quantisation."""
    for index, step in enumerate(steps):
        if isinstance(step, Clamp) and all(later.arity == 1 for later in steps[index:]):
            codes = np.reshape([step.low, step.high], (2, *[1] * rank))
            with np.errstate(all="ignore"):
                for later in steps[index:]:
                    codes = later.apply(codes)
            return int(codes.min()), int(codes.max())
    return dtype.low, dtype.high


def _define_requantization(call: OperatorCall, result: Result, prefix: str) -> Iterator[str]:
    steps = result.recipe.steps
    low, high = _compute_activation_range(steps, call.output.dtype, result.data.ndim)
    yield "\n/* The range of the output codes, with any fused activation. */"
    yield _define(f"{prefix}_activation_min", np.int32(low))
    yield _define(f"{prefix}_activation_max", np.int32(high))
    if not (is_product(call) or "multiplier" in call.attrs):
        return
    real = np.broadcast_to(compute_multiplier(call), result.shape[-1:] or (1,))
    multipliers, _ = encode_multiplier(real)
    # The runtime may derive its multiplier in float32, so its own value has priority.
    for value in (value for step in steps for value in _get_parameters(step).values()):
        if (
            value.dtype.kind == "i"
            and value.size in (1, real.size)
            and np.allclose(value.ravel(), multipliers, 1e-6)
        ):
            multipliers = np.broadcast_to(value.ravel(), real.shape).astype(np.int32)
    with np.errstate(all="ignore"):
        shifts = np.where(multipliers, np.rint(np.log2(real * 2.0**31 / multipliers)), 0)
    yield "/* Per channel: multiplier / 2^31 * 2^shift, as in CMSIS-NN. ACL negates the shift. */"
    yield _define(f"{prefix}_multiplier", multipliers)
    yield _define(f"{prefix}_shift", shifts.astype(np.int32))


def _define(name: str, value: Any) -> str:
    """Return the definition of a scalar or, in C order, of a flat array."""
    kind, bits = value.dtype.kind, 8 * value.dtype.itemsize
    if kind == "f":
        type_name = "double" if bits == 64 else "float"  # float holds every float16 exactly
        literals = [_format_float(x, "" if bits == 64 else "f") for x in value.ravel().tolist()]
    else:
        type_name = f"{'int' if kind == 'i' else 'uint'}{bits}_t"
        literals = [
            f"INT{bits}_MIN" if x == -(2 ** (bits - 1)) and bits > 16 else str(int(x))
            for x in value.ravel().tolist()
        ]
    if not value.ndim:
        return f"ACL_EXPLORE_CONSTANT {type_name} {name} = {literals[0]};"
    declaration = f"ACL_EXPLORE_CONSTANT {type_name} {name}[{value.size}]"
    text = ", ".join(literals)
    if len(declaration) + len(text) < 94:
        return f"{declaration} = {{{text}}};"
    lines = textwrap.wrap(text, 96, break_on_hyphens=False)
    return f"{declaration} = {{\n    {'\n    '.join(lines)}\n}};"


def _format_float(value: float, suffix: str) -> str:
    if np.isfinite(value):
        return f"{value:.{8 if suffix else 16}e}{suffix}"
    return "NAN" if np.isnan(value) else "-INFINITY" if value < 0 else "INFINITY"
