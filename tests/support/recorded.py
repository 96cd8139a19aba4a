"""Responses of the real libraries, stored in tests/data so that most tests need no emulator.

A record is `(spec, arrays, responses)`: the two halves of a case file and, for each target, the
output array or the rejection message (a str).
"""

import json
import lzma
from pathlib import Path

import numpy as np

import acl_explore as ax
from acl_explore.core.analysis.differences import find_mismatches
from acl_explore.core.io.case_file import from_spec
from acl_explore.core.recipes.execution import plan_execution

DATA_DIRECTORY = Path(__file__).parents[1] / "data"


def save_recording(name, records):
    """Write `records` as one line of JSON followed by the bytes of each distinct array."""
    payload, offsets = bytearray(), {}

    def pack_array(array):
        content = array.tobytes()
        if content not in offsets:
            offsets[content] = len(payload)
            payload.extend(content)
        return {"bytes_from": offsets[content], "as": array.dtype.name, "shape": array.shape}

    index = json.dumps(list(records), default=pack_array)
    (DATA_DIRECTORY / f"{name}.xz").write_bytes(lzma.compress(index.encode() + b"\n" + payload))


def load_recording(name):
    content = lzma.decompress((DATA_DIRECTORY / f"{name}.xz").read_bytes())
    index, _, payload = content.partition(b"\n")

    def unpack_array(entry):
        if "bytes_from" not in entry:
            return entry
        return np.ndarray(entry["shape"], entry["as"], payload, entry["bytes_from"])

    return json.loads(index, object_hook=unpack_array)


def update_recording(name, records):
    """Replace the stored responses for each (operator, target) pair that occurs in `records`.

    The other responses stay, so a machine that lacks one oracle does not lose its recordings.
    """
    replaced_pairs = {
        (spec["op"], target) for spec, _, responses in records for target in responses
    }
    stored_records = load_recording(name) if (DATA_DIRECTORY / f"{name}.xz").exists() else []
    retained_records = [
        (
            spec,
            arrays,
            {t: r for t, r in responses.items() if (spec["op"], t) not in replaced_pairs},
        )
        for spec, arrays, responses in stored_records
    ]
    merged_records = {}
    for spec, arrays, responses in retained_records + records:
        key = json.dumps(spec), *((array.shape, array.tobytes()) for array in arrays.values())
        merged_records.setdefault(key, (spec, arrays, {}))[2].update(responses)
    save_recording(name, [record for record in merged_records.values() if record[2]])


def assert_recording_matches(records, target, op=None, min_count=20, compile_interval=16):
    """Replay the records of `target` (and of `op`, if given); require at least `min_count`."""
    selected_records = [r for r in records if target in r[2] and op in (None, r[0]["op"])]
    assert len(selected_records) >= min_count, f"{len(selected_records)} records of {target}, {op}"
    for index, (spec, arrays, responses) in enumerate(selected_records):
        case = build_recorded_case(spec, arrays)
        compiled = compile_interval > 0 and index % compile_interval == 0
        message = describe_mismatch(case, target, responses[target], compiled)
        assert message is None, f"{target}: {message}\n{case!r}"


def build_recorded_case(spec, arrays):
    return from_spec({"format": 1, **spec}, arrays, ax.Case)


def have_same_bits(a, b):
    """Return whether `a` and `b` are bitwise equal, treating all NaNs as equal."""
    if a.dtype != b.dtype or a.shape != b.shape:
        return False
    is_number = a == a
    return np.array_equal(is_number, b == b) and a[is_number].tobytes() == b[is_number].tobytes()


def _is_rejected_by_run(case, target):
    """Return whether the model rejects the data, such as a divisor of zero."""
    try:
        case.run(target)
    except (ax.Rejected, ax.NotModelled) as error:
        return isinstance(error, ax.Rejected)
    return False


def describe_mismatch(case, target, response, compiled=False):
    """Return how the model differs from the `response`, or None. May raise NotModelled."""
    reasons = case.validate(target)
    if isinstance(response, str):
        is_rejected = reasons or _is_rejected_by_run(case, target)
        return None if is_rejected else f"the model accepts, but the library rejects: {response}"
    if reasons:
        return f"the model rejects, but the library accepts: {reasons[0]}"
    result = case.run(target)
    if result.shape != response.shape:
        return f"got shape {result.shape}, expected {response.shape}"
    if not result.exact:
        with np.errstate(invalid="ignore"):
            is_within_bound = np.abs(result.data.astype(float) - response) <= result.bound
        is_mismatch = find_mismatches(result.data, response) & ~is_within_bound
        return "the error exceeds the bound" if is_mismatch.any() else None
    flat_indices = np.arange(response.size)
    outputs = {"run": result.codes, "sampled": result.recipe.evaluate_at(case.arrays, flat_indices)}
    if compiled:
        outputs["compiled"] = plan_execution(result.recipe, compiled=True)(case.arrays)
    for mode, output in outputs.items():
        if not have_same_bits(output.reshape(result.shape), response):
            differs = find_mismatches(output.ravel(), response.ravel())
            is_zero = (response == 0).ravel()
            differs |= is_zero & (np.signbit(output).ravel() != np.signbit(response).ravel())
            indices = np.flatnonzero(differs)[:4]
            actual, expected = output.ravel()[indices], response.ravel()[indices]
            return f"{mode}: got {actual}, expected {expected}, at flat indices {indices}"
    traced_value = np.asarray(case.trace(-1, target)[-1].value)
    if not have_same_bits(traced_value, np.asarray(response.flat[-1])):
        return f"the last element's trace gives {traced_value}, expected {response.flat[-1]}"
    return None
