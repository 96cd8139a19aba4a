"""Detects recipes that compute the same function, so that only one of them has to run."""

from collections.abc import Hashable
from dataclasses import fields, is_dataclass
from types import FunctionType, NoneType

import numpy as np

from acl_explore.core.recipes.recipe import Recipe

_MAX_HASHED_SIZE = 1 << 14  # elements; a larger array is identified by its address
_MAX_DEPTH = 16  # stops the recursion in a closure that refers to itself


def compute_recipe_key(recipe: Recipe) -> Hashable:
    """Return a key that is equal only for recipes with the same steps, parameters and bound.

    The kernel name and the known bugs are ignored. Large arrays are identified by address, so
    keys are comparable only while their recipes are alive.
    """
    return _compute_key(recipe, 0)


def _compute_key(value: object, depth: int) -> Hashable:
    members: list[object]
    if isinstance(value, (np.ndarray, np.generic)):
        if value.size <= _MAX_HASHED_SIZE:
            return value.dtype, value.shape, value.tobytes()
        return value.dtype, value.shape, value.strides, value.__array_interface__["data"][0]
    if isinstance(value, (int, float, str, NoneType)):
        return value
    if isinstance(value, Recipe):
        members = [value.shape, value.row, value.parts, value.bound]
    elif isinstance(value, (tuple, list)):
        members = list(value)
    elif is_dataclass(value) and not isinstance(value, type):
        members = [getattr(value, field.name) for field in fields(value)]
    elif isinstance(value, FunctionType) and value.__closure__:
        captured = (cell.cell_contents for cell in value.__closure__)
        members = [value.__code__, value.__defaults__, *captured]
    else:
        return object, id(value)
    if depth == _MAX_DEPTH:
        return object, id(value)
    key_type: object = type(value)
    return key_type, *(_compute_key(member, depth + 1) for member in members)
