"""What the operators that rearrange elements share. Each is one NumPy function of its input."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.operator_schema import Attribute, Example, Operator, Region
from acl_explore.core.types.shapes import Shape
from acl_explore.operators.common import build_region
from acl_explore.operators.layout import DATA_MOVEMENT_TRAITS

# From the attributes, the input arrays by name, and the value of any padding, to the output.
type Rearrangement = Callable[[Mapping[str, Any], Mapping[str, np.ndarray], Any], np.ndarray]

REARRANGEMENTS: dict[str, Rearrangement] = {}


def create_rearrangement(
    name: str,
    attrs: Mapping[str, Attribute],
    infer_shape: Callable[[Case], Shape],
    rearrange: Rearrangement,
    example: Example,
    **traits: Any,
) -> Operator:
    """Register an operator. `rearrange` serves as its reference, its regions and its kernel."""

    def map_regions(case: Case, index: Shape) -> dict[str, Region]:
        x = case.arrays["x"]
        flat_indices = np.arange(x.size, dtype=np.int32).reshape(x.shape)
        source = rearrange(case.attrs, {**case.arrays, "x": flat_indices}, -1)[index]
        if source < 0:
            return {}
        return {"x": build_region(tuple(map(int, np.unravel_index(source, x.shape))))}

    REARRANGEMENTS[name] = rearrange
    return Operator(
        name,
        tuple(example.inputs),
        attrs,
        infer_shape,
        lambda case, real: rearrange(case.attrs, {**case.arrays, "x": real["x"]}, 0),
        example=example,
        map_regions=map_regions,
        **DATA_MOVEMENT_TRAITS,
        **traits,
    )
