"""Registers a CMSIS-NN model for both builds, which differ only in arm_nn_requantize."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.graph import Graph
from acl_explore.core.recipes.quantization import build_double_rounding_rescale
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.runtime import Runtime
from acl_explore.core.validation import Check
from acl_explore.runtimes.cmsis_nn import CMSIS_NN, SINGLE_ROUNDING, single_rounding
from acl_explore.runtimes.litert.common import RescaleBuilder
from acl_explore.runtimes.litert.rules import check_unsupported_attributes
from acl_explore.runtimes.litert.schemes import FEATURES, require_offsets_in_range
from acl_explore.runtimes.tflite_micro import TFLITE_MICRO
from acl_explore.runtimes.tflite_micro.common import check_storage
from acl_kernels.windows import Windows

type Model = Callable[[Case, RescaleBuilder], Recipe]

INT8_OR_INT16 = "int8", "int16"
_RESCALE_BUILDERS: dict[Runtime, RescaleBuilder] = {
    CMSIS_NN: build_double_rounding_rescale,
    SINGLE_ROUNDING: single_rounding.build_rescale,
}


@CMSIS_NN.lowers
def add_portable_fallback(graph: Graph, runtime: Runtime) -> Graph:
    """A layer for which the library has no function runs on TFLite Micro's portable kernel."""
    fallbacks = TFLITE_MICRO.name, *graph.fallback_runtimes
    return replace(graph, fallback_runtimes=fallbacks, falls_back_on_rejection=True)


def register_rules(*ops: str) -> Callable[[Any], Any]:
    """Return a decorator for the rules of `ops`."""
    return CMSIS_NN.rules(*ops, features=FEATURES)


def register_model(*ops: str) -> Callable[[Model], Model]:
    """Return a decorator for a model, which also takes the builder of arm_nn_requantize."""

    def register(model: Model) -> Model:
        for runtime, build_rescale in _RESCALE_BUILDERS.items():
            runtime.models(*ops, features=FEATURES)(partial(_build_recipe, model, build_rescale))
        return model

    return register


def _build_recipe(model: Model, build_rescale: RescaleBuilder, case: Case) -> Recipe:
    require_offsets_in_range(case)
    recipe = model(case, build_rescale)
    if build_rescale is build_double_rounding_rescale:
        return recipe
    return single_rounding.insert_overflow_checks(recipe)


def check_signature(case: Case, allowed: tuple[str, ...], *names: str) -> Iterator[Check]:
    """Check that a function takes the attributes, and one `allowed` type for `names` and output."""
    yield from check_unsupported_attributes(case)
    first = case.inputs[names[0]].dtype
    yield check_storage(names[0], first, allowed)
    others = {name: case.inputs[name].dtype for name in names[1:]}
    for name, dtype in (others | {"the output": case.output.dtype}).items():
        yield check_storage(name, dtype, (first.storage_name,))


def compute_window_gaps(windows: Windows) -> np.ndarray:
    """Return each axis's largest distance from a window to the input: 0 if they are adjacent."""
    spans = (np.array(windows.kernel) - 1) * windows.dilation + 1
    last_starts = (np.array(windows.extent) - 1) * windows.stride - windows.before
    return np.asarray(np.maximum(windows.before - spans, last_starts - windows.size))


def has_empty_window(windows: Windows) -> bool:
    """Return whether a window lies wholly in the padding."""
    return bool(compute_window_gaps(windows).max() >= 0)
