"""The mismatches that Arm Compute Library's validate() prints."""

import re

import numpy as np

from acl_explore.core.errors import FormatError
from acl_explore.diagnosis.dumps.candidate import Candidate
from acl_explore.diagnosis.dumps.element_indices import assign_indices, ravel_coordinates
from acl_explore.diagnosis.dumps.number_parser import NUMBER
from acl_explore.diagnosis.dumps.tensor_spec import TensorSpec

_MISMATCH = re.compile(
    rf"\bid = ([0-9]{{1,9}}(?:,[0-9]{{1,9}}){{0,5}})\s+(?:channel = [0-9]+\s+)?target = ({NUMBER})"
)


def parse_validation_log(text: str, spec: TensorSpec) -> Candidate | None:
    """Return the `target` values in normalised `text`, or None if it is not such a log."""
    if "target = " not in text or not (mismatches := _MISMATCH.findall(text)):
        return None
    if len(mismatches) != len(re.findall(r"\bid = [0-9]", text)):
        raise FormatError("an `id =` in the log has no `target =` after it; is a line missing?")
    if spec.shape is None:
        raise FormatError("the log has only some elements, so the tensor's shape is needed")
    # ACL lists coordinates innermost first, and omits trailing zeros.
    rows = [[int(n) for n in coordinates.split(",")][::-1] for coordinates, _ in mismatches]
    ndim = max(len(spec.shape), *map(len, rows))
    coordinates = np.array([[0] * (ndim - len(row)) + row for row in rows])
    candidate = Candidate("target", [value for _, value in mismatches], [1])
    if ndim == len(spec.shape) == 4:  # the reference of a 2-D layer is NCHW
        nhwc = coordinates[:, [0, 2, 3, 1]]
        if np.all(nhwc < spec.shape) and (spec.planar or np.any(coordinates >= spec.shape)):
            coordinates = nhwc
            candidate.notes.append("The log's coordinates were read as NCHW.")
    assign_indices(candidate, ravel_coordinates(coordinates, spec.shape), spec)
    return candidate
