"""SVDF. Every build runs the reference kernel."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.intervals import Interval
from acl_explore.core.recipes.quantization import build_output_conversion
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.recipes.stateful import StatefulSource
from acl_explore.core.recipes.step import Detail, Inputs
from acl_explore.core.recipes.steps import Cast, Narrow
from acl_explore.core.types.dtypes import F32, S32
from acl_explore.core.types.shapes import Shape
from acl_explore.core.validation import Check
from acl_explore.operators.svdf import append_features
from acl_explore.runtimes.accumulation import accumulate
from acl_explore.runtimes.litert import REFERENCE, rules
from acl_explore.runtimes.litert.common import (
    build_rescale,
    compute_real_multiplier,
    create_magnitude_test,
    list_shift_overflows,
)
from acl_explore.runtimes.litert.floats import ReadFinite, build_float_clamp
from acl_explore.runtimes.litert.schemes import FEATURES, require_offsets_in_range
from acl_explore.runtimes.shared_steps import build_bias_addition
from acl_kernels.arithmetic import Rounding
from acl_kernels.row_scans import compute_row_products

# The storage types of x, feature_weights, time_weights, bias, state and the output.
_INTEGER = "int8 int8 int16 int32 int16 int8"
_FLOAT = "float32 float32 float32 float32 float32 float32"
_HYBRID = "float32 int8 int8 float32 float32 float32"


@dataclass(frozen=True, eq=False)
class MemorySum(StatefulSource):
    """Σ memory × time weights for each unit, after `features` is appended to the state.

    With int16 weights the sum is an int32, which wraps; otherwise it is a float64.
    """

    features: Recipe
    time_weights: np.ndarray  # (filters, memory)
    shape: Shape
    label = "sum over the memory"

    def compute_memory(self, inputs: Inputs) -> np.ndarray:
        return append_features(inputs["state"], self.features.run(inputs))

    def compute_state(self, inputs: Inputs) -> dict[str, np.ndarray]:
        return {"state": self.compute_memory(inputs).reshape(inputs["state"].shape)}

    def values(self, inputs: Inputs) -> np.ndarray:
        memory = self.compute_memory(inputs).reshape(*self.shape, -1)
        weights = self.time_weights.reshape(memory.shape[1:])
        if weights.dtype == np.int16:
            return compute_row_products(memory, weights)
        return np.asarray(np.einsum("bum,um->bu", memory.astype(np.float64), weights))

    def get_details(self, inputs: Inputs, index: Shape) -> tuple[Detail, ...]:
        (row, unit), rank = index, len(self.time_weights) // self.shape[1]
        filters = slice(unit * rank, (unit + 1) * rank)
        memory, weights = self.compute_memory(inputs)[row, filters], self.time_weights[filters]
        features = (
            Detail(f"feature {unit * rank + i}", value, "x · feature_weights, in the state's type")
            for i, value in enumerate(memory[:, -1])
        )
        products = memory.astype(np.promote_types(weights.dtype, np.int32)) * weights
        grids = {"window": memory, "weights": weights, "products": products}
        return *features, *(Detail(name, values) for name, values in grids.items())

    def with_rounding(self, rounding: Rounding) -> Self:
        return replace(self, features=self.features.what_if(rounding))

    def show(self) -> str:
        return "Σ memory × time_weights"


@REFERENCE.rules("svdf")
def check_svdf(case: Case) -> Iterator[Check]:
    yield from rules.check_storable(case)
    x, weights = case.dtypes[:2]
    yield rules.check_storage("x", x, ("float32", "int8"))
    yield rules.check_storage("feature_weights", weights, ("float32", "uint8", "int8"))
    if x.storage is np.int8 and not weights.is_float:
        activation = case.attrs["activation"]
        rule = "with an int8 x, the activation is RELU"
        yield Check(rule, activation == "RELU", f"it is {activation}", 'activation="RELU"')


@REFERENCE.models("svdf", features=FEATURES)
def build_svdf(case: Case) -> Recipe:
    """The kernel does not check most types: it would reinterpret the bytes of any other."""
    bias = case.types.get("bias", (F32 if case.dtypes[0] is F32 else S32)())
    types = [{**case.types, "bias": bias}[name] for name in (*case.operator.inputs, "the output")]
    storage = " ".join(type.dtype.storage_name for type in types)
    has_scales = all(type.scale or type.dtype in (F32, S32) for type in types)
    if storage not in (_INTEGER, _FLOAT, _HYBRID) or not has_scales:
        raise NotModelled(f"LiteRT's svdf is not modelled for {', '.join(map(str, types))}")
    if any(type.offset for type in types[1:-1]):
        raise NotModelled("svdf is modelled only for weights and a state with an offset of 0")
    require_offsets_in_range(case)
    inputs = {"x": case.inputs["x"], "weights": case.inputs["feature_weights"]}
    attrs = {"asymmetric_inputs": case.attrs["asymmetric_inputs"]}
    features = Case("fully_connected", inputs, case.inputs["state"].type, attrs)
    return (_build_integer_svdf if storage == _INTEGER else _build_float_svdf)(case, features)


def _build_integer_svdf(case: Case, layer: Case) -> Recipe:
    feature_steps = (
        accumulate(layer),
        *build_rescale(compute_real_multiplier(layer, "x", "weights")),
    )
    features = Recipe((*feature_steps, Narrow(np.int16)), layer.shape)
    sums = MemorySum(features, case.arrays["time_weights"], case.shape)
    steps = (
        sums,
        *build_bias_addition(case, np.int32),
        *build_rescale(compute_real_multiplier(case, "state", "time_weights")),
    )
    wide_sums = replace(sums, time_weights=sums.time_weights.astype(np.float64))
    wide_steps = wide_sums, *build_bias_addition(case, np.float64)
    bugs = (
        KnownBug(
            "the sum over the memory has 32 bits, and here it wraps around.",
            create_magnitude_test(wide_steps, case.shape, 2**31),
        ),
        KnownBug(
            "the integer kernel requires RELU but does not apply it, so with an output offset "
            "above -128 a result can be negative.",
            lambda inputs: (
                case.output.offset > -128 and Recipe(steps, case.shape).run(inputs).min() < 0
            ),
        ),
        *list_shift_overflows(feature_steps, layer.shape),
        *list_shift_overflows(steps, case.shape),
    )
    conversion = build_output_conversion(case.output)
    return Recipe((*steps, *conversion), case.shape, "reference_ops::EvalIntegerSVDF", faults=bugs)


def _build_float_svdf(case: Case, layer: Case) -> Recipe:
    features, weights = REFERENCE.build_unchecked_recipe(layer), case.inputs["time_weights"]
    sums = MemorySum(features, weights.real, case.shape)
    steps = sums, *build_bias_addition(case, np.float64), Cast(np.float32)

    def compute_bound(inputs: Inputs) -> np.ndarray:
        assert features.bound
        state = ReadFinite("state").values(inputs)
        radius = append_features(np.zeros(state.shape), features.bound(inputs))
        products = Interval(sums.compute_memory(inputs), radius) * sums.time_weights
        shape = *case.shape, -1
        terms = Interval(products.value.reshape(shape), products.radius.reshape(shape))
        total = terms @ np.ones((terms.value.shape[-1], 1))
        return np.asarray((total + case.arrays.get("bias", np.zeros(1))[:, None]).radius[..., 0])

    kernel = f"reference_ops::Eval{'Float' if weights.dtype is F32 else 'Hybrid'}SVDF"
    return Recipe((*steps, *build_float_clamp(case)), case.shape, kernel, bound=compute_bound)
