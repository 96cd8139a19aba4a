"""Builds recipes for an operator from its schema alone, as a kernel outside any runtime might."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.operator_schema import Category
from acl_explore.core.recipes.quantization import build_offset_subtraction
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.reductions import AxisSum, WindowSum, count_window_elements
from acl_explore.core.recipes.step import Indices, Inputs, Read, Source, Steps, gather_elements
from acl_explore.core.recipes.steps import (
    Add,
    Cast,
    Clamp,
    Divide,
    Multiply,
    Narrow,
    Product,
    Round,
    Subtract,
    Sum,
)
from acl_explore.core.runtime import Runtime
from acl_explore.core.types.shapes import Shape
from acl_explore.operators.common import ACTIVATION_RANGES
from acl_explore.operators.matrices import get_stage_multiplier
from acl_explore.runtimes.accumulation import accumulate
from acl_explore.runtimes.activation_bounds import quantize_activation_bounds
from acl_kernels.arithmetic import Number, Overflow, Rounding

GENERIC_KERNEL = "a generic kernel"


@dataclass(frozen=True, eq=False)
class GatheredSource(Source):
    """A Source that implements `evaluate_at`, from which `values` follows."""

    shape: Shape

    def values(self, inputs: Inputs) -> np.ndarray:
        indices = np.indices(self.shape).reshape(len(self.shape), -1)
        return self.evaluate_at(inputs, tuple(indices)).reshape(self.shape)


@dataclass(frozen=True, eq=False)
class Reference(Source):
    """The operator's float64 reference."""

    case: Case
    label = "exact result"

    @cached_property
    def _output(self) -> np.ndarray:
        return self.case.reference()

    def values(self, inputs: Inputs) -> np.ndarray:
        return self._output

    def evaluate_at(self, inputs: Inputs, indices: Indices) -> np.ndarray:
        case, operator = self.case, self.case.operator
        is_per_tensor = all(np.ndim(x.scale) == 0 for x in case.inputs.values())
        if operator.category is Category.ACTIVATION and operator.reference and is_per_tensor:
            real = {
                name: x.type.to_real(gather_elements(case.arrays[name], indices))
                for name, x in case.inputs.items()
            }
            return operator.reference(case, real)
        return super().evaluate_at(inputs, indices)


def compute_activation_bounds(case: Case, activation: str | None) -> tuple[float, float]:
    """Return the clamp bounds of the fused `activation`, in output codes."""
    output, (low, high) = case.output, ACTIVATION_RANGES[activation]
    if output.dtype.is_float:
        return float(low), float(high)
    if activation:
        scale, offset = np.max(output.expand_scales(case.shape)), np.mean(output.offset)
        low, high = map(float, quantize_activation_bounds(activation, scale, offset))
    return max(low, output.dtype.low), min(high, output.dtype.high)


class GenericRecipeBuilder:
    """Builds and caches the steps of a case's recipes, which therefore share their Sources."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self._runtime_recipes: dict[Runtime, Recipe] = {}

    def get_runtime_recipe(self, runtime: Runtime) -> Recipe:
        """Return the recipe of `runtime`, without evicting those that the case has cached."""
        if runtime not in self._runtime_recipes:
            self._runtime_recipes[runtime] = runtime.recipe(self.case)
        return self._runtime_recipes[runtime]

    @property
    def fused_activation(self) -> str | None:
        is_activation = self.case.operator.category is Category.ACTIVATION
        return None if is_activation else self.case.attrs.get("activation")

    @cached_property
    def accumulator(self) -> Steps:
        """The steps to the integer that one multiplier scales to the output; () if none."""
        case, operator, inputs = self.case, self.case.operator, self.case.inputs
        if any(x.dtype.is_float for x in inputs.values()):
            return ()
        if operator.category in (Category.LAYER, Category.MATRIX_PRODUCT):
            is_uniform = not any(np.ndim(x.offset) or x.type.block_size for x in inputs.values())
            return (accumulate(case),) if is_uniform and operator.build_windows else ()
        if case.output.dtype.is_float or any(np.ndim(t.scale) for t in case.types.values()):
            return ()
        if operator.category is Category.OUTPUT_STAGE:
            return Read("x"), *((Read("bias"), Sum(np.int32)) if "bias" in inputs else ())
        if operator.category is Category.CONVERSION:
            return *build_offset_subtraction("x", inputs["x"]), Cast(np.int32)
        if operator.is_average(case):
            return self._build_average_sum()
        if operator.formula and any(isinstance(step, Product) for step in operator.formula(case)):
            is_wide = any(array.itemsize > 2 for array in case.arrays.values())
            factors = (build_offset_subtraction(name, x) for name, x in inputs.items())
            return *sum(factors, ()), Product(np.int64 if is_wide else np.int32)
        return ()

    def _build_average_sum(self) -> Steps:
        """Sum the raw codes, which needs no kernel besides the one that the runtimes use."""
        case, operator = self.case, self.case.operator
        source: Source
        if operator.build_windows:
            windows = operator.build_windows(case)
            source, count = WindowSum(Read("x"), windows), count_window_elements(windows)
        else:
            assert operator.get_reduced_axes
            keep_dims = len(case.shape) == case.arrays["x"].ndim
            source = AxisSum(Read("x"), operator.get_reduced_axes(case), keep_dims)
            count = self.term_count
        offsets = np.asarray(count * case.inputs["x"].offset, np.int32)[()]
        return source, Subtract(offsets, name="subtract x's offset")

    @cached_property
    def term_count(self) -> Any:
        """The divisor of an average, for each output position; 1 for other operators."""
        case = self.case
        if not case.operator.is_average(case):
            return 1
        if build_windows := case.operator.build_windows:
            return count_window_elements(build_windows(case), case.attrs["exclude_padding"])
        return case.arrays["x"].size // math.prod(case.shape)

    def compute_multiplier(self, precision: Number = np.float64) -> Any:
        """Return the factor from `accumulator` ÷ `term_count` to the output, in `precision`."""
        case = self.case
        if case.operator.category is Category.OUTPUT_STAGE:
            return np.asarray(get_stage_multiplier(case), precision)[()]
        factor: Any = precision(case.attrs.get("scale", 1))
        counts_codes = case.output.scale is None and not case.output.dtype.is_float
        if counts_codes or not case.operator.uses_scales:
            return factor
        for name, tensor in case.inputs.items():
            if name != "bias":
                factor = factor * np.asarray(tensor.scale or 1, precision)
        return (factor / precision(case.output.scale or 1))[()]

    @cached_property
    def accumulator_unit(self) -> Any:
        """The change of each output, in LSB, for a change of 1 in its sum. It broadcasts."""
        return self.compute_multiplier() / self.term_count

    def build_rescaled(self, precision: Number, multiplier: Any) -> Steps:
        """Return the steps to `accumulator` ÷ `term_count` × `multiplier`, as a float."""
        count = np.asarray(self.term_count, precision)[()]
        division = (Divide(count, name="divide by the count"),) if np.any(count != 1) else ()
        return *self.accumulator, *division, Multiply(multiplier.astype(precision), name="rescale")

    def build_real(self, precision: Number) -> Steps:
        """Return the steps to the result in real units, before any fused activation."""
        case = self._unfused_case
        if case.operator.formula is None:
            return self._reference, Cast(precision)
        steps: Steps = ()
        for name, tensor in case.inputs.items():
            scale = tensor.type.expand_scales(tensor.shape).astype(precision)
            steps += build_offset_subtraction(name, tensor)
            steps += (Multiply(scale, name=f"multiply by {name}'s scale"),)
        for step in case.operator.formula(case):
            fields = {key: value.astype(precision) for key, value in step.get_parameters().items()}
            steps += (step.with_fields(fields | ({"dtype": precision} if step.arity > 1 else {})),)
        return steps

    @cached_property
    def _unfused_case(self) -> Case:
        return self.case.replace(activation=None) if self.fused_activation else self.case

    @cached_property
    def _reference(self) -> Reference:
        return Reference(self._unfused_case)

    @cached_property
    def unrounded(self) -> Steps:
        """The steps to the float64 result in LSB, before the output offset is added."""
        if self.accumulator:
            return self.build_rescaled(np.float64, self.compute_multiplier())
        scale = self.case.output.expand_scales(self.case.shape).astype(np.float64)
        return *self.build_real(np.float64), Divide(scale, name="divide by the output's scale")

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The minimum and maximum output codes."""
        low, high = compute_activation_bounds(self.case, self.fused_activation)
        explicit_low, explicit_high = self.case.attrs.get("bounds") or (low, high)
        return max(low, explicit_low), min(high, explicit_high)

    def build_recipe(self, steps: Steps, includes_offset: bool = False) -> Recipe:
        """Complete `steps`, which yield an integer unless the output is a float, as a recipe."""
        case, output = self.case, self.case.output
        wide = np.float64 if output.dtype.is_float else np.int64
        if np.any(output.offset) and not includes_offset:
            offsets = output.expand_offsets(case.shape).astype(wide)
            steps += (Add(offsets, name="add the output's offset"),)
        is_sub_byte = output.dtype.bits < 8
        if self.fused_activation or case.attrs.get("bounds") or is_sub_byte:
            steps += (Clamp(*map(wide, self.bounds)),)
        wraps = case.attrs.get("overflow") == Overflow.WRAP and not output.dtype.is_quantized
        storage = output.dtype.compute_type
        narrowing = Narrow(storage, Overflow.WRAP if wraps else Overflow.SATURATE)
        last = Cast(storage) if output.dtype.is_float else narrowing
        return Recipe((*steps, last), case.shape, GENERIC_KERNEL)

    def build_unrounded_clamp(self) -> Clamp:
        """Return the fused activation as a step that can follow `unrounded`."""
        real_bounds = ACTIVATION_RANGES[self.fused_activation]
        return Clamp(*np.divide(real_bounds, self.case.output.scale or 1))

    def build_exact(self, steps: Steps = ()) -> Recipe:
        """Return the recipe that rounds `steps` once. They default to `unrounded`."""
        dtype, steps = self.case.output.dtype, steps or self.unrounded
        if dtype.is_float:
            return self.build_recipe(steps)
        requested = None if dtype.is_quantized else self.case.attrs.get("rounding")
        rounding = Round(requested or Rounding.TO_NEAREST_AWAY, np.int64)
        return self.build_recipe((*steps, rounding))
