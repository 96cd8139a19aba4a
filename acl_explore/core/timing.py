"""Times this host's Numba kernels against the same steps in NumPy, over a range of sizes."""

import math
import statistics
import time
import timeit
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.graph_nodes import create_placeholder
from acl_explore.core.recipes.accumulate import Accumulate
from acl_explore.core.recipes.execution import plan_execution
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Inputs, Program, Read, Source, Step, Steps
from acl_explore.core.runtime import Runtime, RuntimeLike
from acl_explore.core.text_formatting import Report
from acl_explore.core.types.shapes import Shape
from acl_explore.core.types.tensor import Tensor
from acl_kernels.jit import disable_cache

DEFAULT_SIZES = tuple(4**n for n in range(4, 11))  # output elements
SAMPLE_COUNT = 7
_MIN_SAMPLE_SECONDS = 5e-4  # a sample repeats a shorter call, to exceed the timer's resolution
_MAX_NUMPY_SECONDS = 0.02  # a longer NumPy call ends the default sizes

# A formula compiles once in a process, so its compilation time is kept from that call.
_compilation_seconds: dict[object, float] = {}


class Measurement(NamedTuple):
    """Seconds for one call, over SAMPLE_COUNT samples."""

    median: float
    minimum: float
    maximum: float

    def __str__(self) -> str:
        median, minimum, maximum = map(format_duration, self)
        return f"{median} ({minimum} to {maximum})"


class Point(NamedTuple):
    elements: int
    kernel: float  # the median, in seconds
    numpy: float

    @property
    def speed_up(self) -> float:
        return self.numpy / self.kernel


class Timings(Report, list[Point]):
    """One Point for each size. `measurements` has the spread, and `compilation` is excluded."""

    header = ("elements", "Numba", "NumPy", "speed-up")

    def __init__(self, op: str, case_size: int) -> None:
        self.op, self.case_size, self.compilation, self.all_numpy = op, case_size, 0.0, True
        self.measurements: list[tuple[Measurement, Measurement]] = []  # Numba, NumPy

    def title(self) -> str:
        return f"{self.op}: this host's Numba kernels, not an Arm device's"

    def iterate_rows(self) -> Iterator[Sequence[object]]:
        for point, (kernel, numpy) in zip(self, self.measurements, strict=True):
            size = f"{point.elements:,}" + " (this case)" * (point.elements == self.case_size)
            low, high = numpy.minimum / kernel.maximum, numpy.maximum / kernel.minimum
            yield size, kernel, numpy, f"{point.speed_up:.1f}× ({low:.1f} to {high:.1f})"

    def notes(self) -> Iterator[str]:
        yield f"Each figure is the median and the range of {SAMPLE_COUNT} samples."
        yield f"Compiling took {format_duration(self.compilation)}, once."
        if not self.all_numpy:
            yield "Both gather each element's inputs with the same kernel; the later steps differ."


def format_duration(seconds: float) -> str:
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{float(f'{seconds / size:.3g}'):g} {unit}"


def measure_call(function: Callable[[], object]) -> Measurement:
    function()  # it may compile
    call_count = math.ceil(_MIN_SAMPLE_SECONDS / max(timeit.timeit(function, number=1), 1e-6))
    samples = [
        t / call_count for t in timeit.repeat(function, number=call_count, repeat=SAMPLE_COUNT)
    ]
    return Measurement(statistics.median(samples), min(samples), max(samples))


def time_kernels(
    case: Case, runtime: RuntimeLike | None = None, sizes: Sequence[int] | None = None
) -> Timings:
    """Time a case's recipe as a compiled kernel and in NumPy.

    Parameters
    ----------
    case : Case
    runtime : Runtime or str, optional
    sizes : sequence of int, optional
        Approximate numbers of output elements. The data is tiled or cropped along its leading
        axes. The default is the case's own size, and powers of 4 until NumPy takes 20 ms.

    Returns
    -------
    Timings
        A list of (elements, kernel, numpy), with median seconds, in ascending size.
    """
    runtime = case.get_runtime(runtime)
    timings, recipe = Timings(case.op, math.prod(case.shape)), case.recipe(runtime)
    sources = [step for step in recipe.steps if isinstance(step, Source)]
    timings.all_numpy = all(type(step) is Read or _is_plain_sum(step) for step in sources)
    timings.compilation = _measure_compilation(recipe, case.arrays)
    results = {timings.case_size: _measure_case(case, runtime)} if sizes is None else {}
    for size in sorted(DEFAULT_SIZES if sizes is None else sizes):
        resized = _resize_case(case, runtime, size)
        if (element_count := math.prod(resized.shape)) not in results:
            results[element_count] = _measure_case(resized, runtime)
        if (
            sizes is None
            and len(results) > 1
            and results[element_count][1].median > _MAX_NUMPY_SECONDS
        ):
            break
    for element_count, (kernel, numpy) in sorted(results.items()):
        timings.append(Point(element_count, kernel.median, numpy.median))
        timings.measurements.append((kernel, numpy))
    return timings


def _measure_case(case: Case, runtime: Runtime) -> tuple[Measurement, Measurement]:
    recipe = case.recipe(runtime)
    kernel = plan_execution(recipe, compiled=True)
    numpy = plan_execution(recipe.rewrite(_use_numpy_sums), compiled=False)
    return measure_call(partial(kernel, case.arrays)), measure_call(partial(numpy, case.arrays))


def _resize_case(case: Case, runtime: Runtime, size: int) -> Case:
    """Return a case with about `size` outputs, or `case` if `runtime` accepts no other shape."""
    shapes = {
        name: tensor.shape or (1,)
        for name, tensor in case.inputs.items()
        if name not in case.operator.constant_inputs and tensor.type.axis is None
    }
    attrs = {"new_shape": (-1,)} if "new_shape" in case.attrs else {}
    output_size = math.prod(case.shape)
    for axis in range(-max(map(len, shapes.values()), default=0), 0):
        length = max(shape[axis] for shape in shapes.values() if len(shape) >= -axis)
        new_length = max(round(length * size / output_size), 1)
        candidate = {
            name: (*shape[:axis], new_length, *shape[axis:][1:])
            if len(shape) >= -axis and shape[axis] == length
            else shape
            for name, shape in shapes.items()
        }
        if (new_size := _infer_output_size(case, candidate, attrs)) not in (0, output_size):
            shapes, output_size = candidate, new_size
        if size / 2 <= output_size <= size * 2:
            break
    if output_size == math.prod(case.shape):
        return case
    inputs = {
        n: Tensor(np.resize(case.inputs[n].data, shapes[n]), case.inputs[n].type) for n in shapes
    }
    resized = case.replace(**inputs, **attrs)
    try:
        resized.recipe(runtime)
    except ValueError, NotModelled:
        return case
    return resized


def _infer_output_size(case: Case, shapes: Mapping[str, Shape], attrs: Mapping[str, Shape]) -> int:
    """Return 0 if `shapes` are invalid or too large."""
    try:
        inputs = {n: create_placeholder(shape, case.inputs[n].type) for n, shape in shapes.items()}
        resized = case.replace(**inputs, **attrs)
    except ValueError:
        return 0
    return 0 if resized.shape_error else math.prod(resized.shape)


@dataclass(frozen=True, eq=False)
class _Identity(Step):
    """Makes a formula that is not in any compilation cache."""

    def apply(self, x: np.ndarray) -> np.ndarray:
        return x


def _measure_compilation(recipe: Recipe, inputs: Inputs) -> float:
    key = tuple(Program(part.steps).formula for part in recipe.parts)
    if key not in _compilation_seconds:
        plan_execution(recipe, compiled=True)(inputs)  # excludes Numba's initialisation
        uncached, seconds = recipe.rewrite(lambda steps: (*steps, _Identity())), []
        for _ in range(2):
            start = time.perf_counter()
            with disable_cache():
                plan_execution(uncached, compiled=True)(inputs)
            seconds.append(time.perf_counter() - start)
        _compilation_seconds[key] = max(seconds[0] - seconds[1], 0)
    return _compilation_seconds[key]


def _is_plain_sum(step: Step) -> bool:
    return isinstance(step, Accumulate) and type(step).values is Accumulate.values


def _use_numpy_sums(steps: Steps) -> Iterator[Step]:
    for step in steps:
        if isinstance(step, Accumulate) and _is_plain_sum(step):
            yield step.with_fields({"values": step.compute_with_numpy})
        else:
            yield step
