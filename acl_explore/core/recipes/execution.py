"""Applies a recipe to whole tensors."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple, Protocol

import numpy as np

from acl_explore.core.recipes.step import (
    FastPathSteps,
    Inputs,
    KernelSource,
    Program,
    Read,
    Source,
    Steps,
    evaluate_steps,
)
from acl_explore.core.types.shapes import Shape
from acl_kernels.broadcast import apply_formula, assign_formula, copy_array
from acl_kernels.planner import Planner
from acl_kernels.schedule import Schedule

# Compiling a loop takes some 30 ms, which only repeated runs of a small tensor amortise.
MIN_WORK_TO_COMPILE = 4096  # in units of one elementwise operation
COMPILE_AFTER_RUN_COUNT = 20

type Runner = Callable[[Inputs], np.ndarray]


class Part(NamedTuple):
    """The steps for a row's columns from `start` to the next part's."""

    name: str
    steps: Steps
    start: int


class RowPartition(Protocol):
    """What execution needs of a Recipe: its output shape, and the parts of each row."""

    @property
    def shape(self) -> Shape: ...
    @property
    def parts(self) -> list[Part]: ...
    @property
    def row(self) -> int: ...
    @property
    def is_flat(self) -> bool: ...


def plan_execution(recipe: RowPartition, compiled: bool | None = None) -> Runner:
    """Return the function from inputs to output. By default, it compiles if the work is large."""
    cost_per_element = max(source.cost_per_element for source in _list_sources(recipe))
    if compiled is None and math.prod(recipe.shape) * cost_per_element < MIN_WORK_TO_COMPILE:
        return _TieredExecutor(recipe).run
    if compiled is False:
        return _Interpreter(recipe)
    return _fuse_source(recipe) or compile_plan(lambda context: context.apply_parts(recipe))


def _list_sources(recipe: RowPartition) -> list[Source]:
    steps = recipe.parts[0].steps
    fast_steps = steps.fast_path if isinstance(steps, FastPathSteps) else steps
    return [step for step in fast_steps if isinstance(step, Source)]


def _fuse_source(recipe: RowPartition) -> Runner | None:
    source, *others = _list_sources(recipe)
    is_fusable = len(recipe.parts) == 1 and not others
    return source.fuse(Program(recipe.parts[0].steps), recipe.shape) if is_fusable else None


class _TieredExecutor:
    """Interprets a recipe until its run number COMPILE_AFTER_RUN_COUNT, then compiles it."""

    def __init__(self, recipe: RowPartition) -> None:
        self.recipe, self.run_count = recipe, 0
        self.runner: Runner = _Interpreter(recipe)

    def run(self, inputs: Inputs) -> np.ndarray:
        self.run_count += 1
        if self.run_count == COMPILE_AFTER_RUN_COUNT:
            with suppress(TypeError):  # a user's step that cannot be compiled stays interpreted
                runner = plan_execution(self.recipe, compiled=True)
                out = runner(inputs)
                vars(self.recipe)["run"] = self.runner = runner  # later callers bypass this method
                return out
        return self.runner(inputs)


class _Interpreter:
    """Evaluates each step with NumPy, on whole tensors."""

    def __init__(self, recipe: RowPartition) -> None:
        self.shape, self.row, self.parts = recipe.shape, recipe.row, recipe.parts

    def __call__(self, inputs: Inputs) -> np.ndarray:
        out = self._apply(self.parts[0].steps, inputs)
        for _, steps, start in self.parts[1:]:
            tail = self._apply(steps, inputs).reshape(-1, self.row)
            out.reshape(-1, self.row)[:, start:] = tail[:, start:]
        return out

    def _apply(self, steps: Steps, inputs: Inputs) -> np.ndarray:
        with np.errstate(all="ignore"):
            *_, result = evaluate_steps(steps, lambda source: source.values(inputs))
        out = np.empty(self.shape, result.dtype)
        out[...] = result
        return out


class PlanningContext:
    """A Context on placeholders. It collects a recipe's kernels into one schedule.

    A Source that is not made of kernels is evaluated before each run, as an input of the schedule.
    """

    def __init__(self, inputs: Inputs, known: dict[Source, np.ndarray]) -> None:
        self.planner, self._inputs, self._known = Planner(), inputs, known
        self.input_sources: dict[Source, np.ndarray] = {}  # with their values for `inputs`
        self._placeholders: dict[object, np.ndarray] = {}

    def call(self, plan: Callable[..., np.ndarray], *arguments: Any) -> np.ndarray:
        return plan(self.planner, *arguments)

    def read(self, source: Source) -> np.ndarray:
        key = source.input if has_values_of(source, Read) else source  # type: ignore[attr-defined]
        if key not in self._placeholders:
            self._placeholders[key] = (
                source.compute(self)  # type: ignore[attr-defined]
                if has_values_of(source, KernelSource)
                else self._add_input(source)
            )
        return self._placeholders[key]

    def _add_input(self, source: Source) -> np.ndarray:
        values = self._known[source] if source in self._known else source.values(self._inputs)
        self.input_sources[source] = array = np.asarray(values, order="C")
        return self.planner.add_input(array.shape, array.dtype)

    def build_schedule(self, out: np.ndarray) -> Schedule:
        is_ready = self.planner.is_whole_intermediate(out)
        return self.planner.build_schedule(out if is_ready else copy_array(self.planner, out))

    def compute_recipe(self, recipe: RowPartition) -> np.ndarray:
        fused = _fuse_source(recipe)
        return self._add_input(FunctionSource(fused)) if fused else self.apply_parts(recipe)

    def apply_parts(self, recipe: RowPartition) -> np.ndarray:
        """The body's loop covers every element, which keeps its rows long; a tail's overwrites."""
        shape, out = (recipe.row,) if recipe.is_flat else recipe.shape, None
        for part in recipe.parts:
            program = Program(part.steps)
            arrays = [self.read(source) for source in program.sources]
            if len(recipe.parts) == len(program.formula.outline) == 1 and arrays[0].shape == shape:
                return arrays[0].reshape(recipe.shape)
            if recipe.is_flat:
                arrays = [array.reshape(-1, copy=False) for array in arrays]
            operands = arrays + [
                np.ascontiguousarray(p) if p.ndim else p[()] for p in program.parameters
            ]
            if out is None:
                out = apply_formula(self.planner, program.formula, operands, shape)
            else:
                tails = [x[..., part.start :] if x.shape[-1:] > (1,) else x for x in operands]
                assign_formula(self.planner, program.formula, tails, out[..., part.start :])
        assert out is not None
        return out.reshape(recipe.shape)


@dataclass(frozen=True, eq=False)
class FunctionSource(Source):
    """Lets a plan read the result of any function of the inputs."""

    run: Runner

    def values(self, inputs: Inputs) -> np.ndarray:
        return self.run(inputs)


def has_values_of(source: Source, kind: type[Source]) -> bool:
    """Return whether `source` is of `kind`, and has not overridden its `values`."""
    return getattr(source.values, "__func__", None) is kind.values


def compile_plan(plan: Callable[[PlanningContext], np.ndarray]) -> Runner:
    """Return a function that runs `plan` in one compiled call. It plans on its first inputs."""
    return _CompiledExecutor(plan).run


class _CompiledExecutor:
    """A schedule reads raw memory, so it serves only the shapes and types it was planned for."""

    def __init__(self, plan: Callable[[PlanningContext], np.ndarray]) -> None:
        self._plan = plan
        self._sources: list[Source] = []
        self._schedules: dict[object, Schedule] = {}
        self._latest: tuple[Callable[[Inputs], tuple[Any, ...]], Schedule] | None = None

    def run(self, inputs: Inputs) -> np.ndarray:
        if not self._latest:
            return self._replan(inputs, {})
        get_arrays, schedule = self._latest
        arrays = get_arrays(inputs)
        if (out := schedule.run(arrays)) is not None:
            return out
        arrays = tuple(np.asarray(array, order="C") for array in arrays)
        if schedule := self._schedules.get(_get_layouts(arrays)):  # type: ignore[assignment]
            return schedule.run_equivalent(arrays)
        return self._replan(inputs, dict(zip(self._sources, arrays, strict=True)))

    def _replan(self, inputs: Inputs, known: dict[Source, np.ndarray]) -> np.ndarray:
        context = PlanningContext(inputs, known)
        schedule = context.build_schedule(self._plan(context))
        self._sources, arrays = [*context.input_sources], tuple(context.input_sources.values())
        del context  # frees the placeholders before the output is allocated
        self._schedules[_get_layouts(arrays)] = schedule
        self._latest = _create_getter(self._sources), schedule
        return schedule.run_equivalent(arrays)


def _get_layouts(arrays: tuple[np.ndarray, ...]) -> object:
    return tuple((array.shape, array.dtype) for array in arrays)


def _create_getter(sources: list[Source]) -> Callable[[Inputs], tuple[Any, ...]]:
    """Return the function from inputs to the values of `sources`."""
    if not all(has_values_of(source, Read) for source in sources):
        return lambda inputs: tuple([source.values(inputs) for source in sources])
    first, *others = (source.input for source in sources)  # type: ignore[attr-defined]
    return itemgetter(first, *others) if others else lambda inputs: (inputs[first],)
