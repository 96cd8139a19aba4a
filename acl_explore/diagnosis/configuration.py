"""A KernelConfiguration is one assumption about what was run: a case, a recipe and a layout."""

import math
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled, Rejected
from acl_explore.core.recipes import execution
from acl_explore.core.recipes.accumulate import Accumulate
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Indices, Inputs, Source, Step, Steps
from acl_explore.core.runtime import Runtime
from acl_explore.core.types.dtypes import TensorType
from acl_explore.core.types.tensor import Tensor
from acl_explore.diagnosis.generic_recipes import GenericRecipeBuilder

OUTPUT = "out"  # the output's name among a case's tensors
# What a transform raises if it does not apply to a case, or makes a case that nothing runs.
INAPPLICABLE = ValueError, OverflowError, NotModelled

_MIN_SIZE_TO_COMPILE = 1 << 17  # elements; NumPy finishes a smaller output before a loop compiles
_MAX_GATHERED_SUMS = 4096

type Transform = Callable[[KernelConfiguration], KernelConfiguration]
type RecipeFactory = Callable[[GenericRecipeBuilder], Recipe]
type RecipeEdit = Callable[[Recipe, GenericRecipeBuilder], Recipe]
type OutputPatch = Callable[[np.ndarray, np.ndarray], np.ndarray]  # (values, their positions)
type PositionMask = Callable[[np.ndarray], np.ndarray]
type SourceCache = dict[Source, np.ndarray]  # each Source's values on one sample


class OutputOrder(NamedTuple):
    """Which output element each position of the dump holds."""

    get_indices: Callable[[np.ndarray], np.ndarray]  # from positions to flat output indices
    rearrange: Callable[[np.ndarray], np.ndarray] | None = None  # a fast path for the whole output


@dataclass(frozen=True, eq=False)
class KernelConfiguration:
    """Immutable: each `with_` method returns a modified copy. A position is a flat dump index."""

    builder: GenericRecipeBuilder
    runtime: Runtime
    kernel: RecipeFactory | None = None  # replaces the runtime's recipe
    edits: tuple[RecipeEdit, ...] = ()
    # Computes the outputs at flat indices from the configuration, in place of one run of `recipe`.
    evaluator: Callable[[KernelConfiguration, np.ndarray], np.ndarray] | None = None
    order: OutputOrder | None = None
    patches: tuple[OutputPatch, ...] = ()
    region: tuple[PositionMask, Transform] | None = None  # a transform for some positions only
    has_original_case: bool = True
    bound_fraction: float = 1  # multiplies the error bound

    @classmethod
    def from_case(cls, case: Case, runtime: Runtime) -> Self:
        return cls(GenericRecipeBuilder(case), runtime)

    @property
    def case(self) -> Case:
        return self.builder.case

    def get_type(self, name: str) -> TensorType:
        return self.case.output if name == OUTPUT else self.case.inputs[name].type

    def get_zero_code(self, name: str) -> Any:
        """Return the code of the input `name` that contributes nothing to a sum."""
        tensor_type = self.get_type(name)
        code = self.case.operator.offset_sign * np.max(tensor_type.offset)
        if not tensor_type.dtype.low <= code <= tensor_type.dtype.high:
            raise ValueError(f"{name} cannot represent zero: its offset is {tensor_type.offset}")
        return tensor_type.dtype.compute_type(code)

    def select_quantized(self, names: Iterable[str]) -> list[str]:
        """Return those of the tensors `names` that are quantised integers with one offset."""
        types = {name: self.get_type(name) for name in names}
        return [
            name
            for name, t in types.items()
            if t.dtype.is_quantized and not (t.dtype.is_float or np.ndim(t.offset))
        ]

    def with_call(self, case: Case) -> Self:
        """Run `case`, whose output must have as many elements, instead."""
        if case.shape_error or math.prod(case.shape) != math.prod(self.case.shape):
            raise ValueError(f"the output shape changes from {self.case.shape} to {case.shape}")
        return replace(self, builder=GenericRecipeBuilder(case), has_original_case=False)

    def with_case(self, **changes: Any) -> Self:
        return self.with_call(self.case.replace(**changes))

    def with_data(self, name: str, data: np.ndarray, **attrs: Any) -> Self:
        tensor_type = self.get_type(name)
        stored = np.array(data, tensor_type.dtype.storage, order="C", copy=None).view()
        return self.with_case(**{name: Tensor.wrap(stored, tensor_type)}, **attrs)

    def with_mapped_data(self, name: str, function: Callable[[np.ndarray], np.ndarray]) -> Self:
        data = self.case.arrays[name]
        return self.with_data(name, function(data).reshape(data.shape))

    def with_types(self, types: dict[str, TensorType]) -> Self:
        """Reinterpret the same bits under other types."""
        inputs = self.case.inputs
        changes = {
            name: t if name == OUTPUT else Tensor.wrap(inputs[name].data.view(t.dtype.storage), t)
            for name, t in types.items()
        }
        return self.with_case(**changes)

    def with_type_fields(self, name: str, **fields: Any) -> Self:
        return self.with_types({name: replace(self.get_type(name), **fields)})

    def with_offsets(self, offsets: dict[str, int]) -> Self:
        """Set offsets without validation: a kernel may apply one to a symmetric type."""
        types = {name: copy(self.get_type(name)) for name in offsets}
        for name, offset in offsets.items():
            vars(types[name])["offset"] = offset
        return self.with_types(types)

    def with_kernel(self, kernel: RecipeFactory) -> Self:
        return replace(self, kernel=kernel)

    def with_exact_kernel(self) -> Self:
        return self.with_kernel(GenericRecipeBuilder.build_exact)

    def with_edit(self, edit: RecipeEdit) -> Self:
        return replace(self, edits=(*self.edits, edit))

    def with_steps(self, rewrite: Callable[[Steps], Iterable[Step]]) -> Self:
        return self.with_edit(lambda recipe, _: recipe.rewrite(rewrite))

    def with_patch(self, patch: OutputPatch) -> Self:
        return replace(self, patches=(*self.patches, patch))

    def with_output_map(self, function: Callable[[np.ndarray], np.ndarray]) -> Self:
        return self.with_patch(lambda values, _: function(values))

    @cached_property
    def recipe(self) -> Recipe:
        if self.kernel:
            recipe = self.kernel(self.builder)
        else:
            try:
                recipe = self.case.recipe(self.runtime)
            except Rejected, NotModelled:  # the observed kernel may validate less strictly
                recipe = self.builder.build_exact()
        for edit in self.edits:
            recipe = edit(recipe, self.builder)
        return recipe

    @cached_property
    def region_configuration(self) -> KernelConfiguration:
        """The configuration that applies inside `region`."""
        assert self.region
        return self.region[1](replace(self, region=None))

    def get_output_indices(self, positions: np.ndarray) -> np.ndarray:
        return self.order.get_indices(positions) if self.order else positions

    def predict_at(self, positions: np.ndarray, cache: SourceCache | None = None) -> np.ndarray:
        """Return the values that the dump would hold at `positions`."""
        if self.evaluator:
            values = self.evaluator(self, self.get_output_indices(positions))
        else:
            values = self._evaluate(self.recipe, positions, cache)
        return self._apply_patches(values, positions)

    def predict_all(self) -> np.ndarray:
        """Return every value that the dump would hold, flat."""
        size, recipe = math.prod(self.case.shape), self.recipe
        if self.evaluator:
            return self.predict_at(np.arange(size))
        is_interpreted = (self.kernel or self.edits) and size < _MIN_SIZE_TO_COMPILE
        run = execution.plan_execution(recipe, False) if is_interpreted else recipe.run
        values = run(self.case.arrays).ravel()
        if self.order:
            get_indices, rearrange = self.order
            values = rearrange(values) if rearrange else values[get_indices(np.arange(size))]
        if self.patches or self.region:
            return self._apply_patches(values, np.arange(size))
        return values

    def compute_unrounded(
        self, positions: np.ndarray, cache: SourceCache | None = None
    ) -> np.ndarray:
        """Return the exact result at `positions` in codes, neither rounded nor clamped."""
        recipe = Recipe(self.builder.unrounded, self.case.shape)
        if np.ndim(offset := self.case.output.expand_offsets(self.case.shape)):
            offset = np.broadcast_to(offset, self.case.shape).flat[
                self.get_output_indices(positions)
            ]
        return self._evaluate(recipe, positions, cache) + offset

    def _evaluate(self, recipe: Recipe, positions: np.ndarray, cache: SourceCache | None) -> Any:
        if cache is not None and self.order is None:
            recipe = recipe.rewrite(
                lambda steps: (
                    _CachedSource(s, cache) if isinstance(s, Source) else s for s in steps
                )
            )
        elif len(positions) > max(_MAX_GATHERED_SUMS, math.prod(self.case.shape) // 32):
            recipe = recipe.rewrite(
                lambda steps: (_DenseSource(s) if isinstance(s, Accumulate) else s for s in steps)
            )
        return recipe.evaluate_at(self.case.arrays, self.get_output_indices(positions))

    def _apply_patches(self, values: np.ndarray, positions: np.ndarray) -> np.ndarray:
        for patch in self.patches:
            values = patch(values, positions)
        if self.region and (is_inside := self.region[0](positions)).any():
            region_values = self.region_configuration.predict_at(positions[is_inside])
            values = values.astype(np.result_type(values, region_values))
            values[is_inside] = region_values
        return values


@dataclass(frozen=True, eq=False)
class _CachedSource(Source):
    source: Source
    cache: SourceCache

    def evaluate_at(self, inputs: Inputs, indices: Indices) -> np.ndarray:
        if self.source not in self.cache:
            self.cache[self.source] = self.source.evaluate_at(inputs, indices)
        return self.cache[self.source]


@dataclass(frozen=True, eq=False)
class _DenseSource(Source):
    """Computes every value and then selects, which is faster than gathering many windows."""

    source: Source

    def values(self, inputs: Inputs) -> np.ndarray:
        return self.source.values(inputs)
