"""The data behind every view: a case, a runtime, a baseline to compare with, and one element."""

from collections.abc import Sequence
from functools import cached_property

from numpy.typing import ArrayLike

from acl_explore.core.analysis.differences import ArrayDifference
from acl_explore.core.analysis.summary import Analysis
from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled, Rejected, ShapeError
from acl_explore.core.runtime import Runtime, RuntimeLike, all_runtimes, find_runtime
from acl_explore.core.tracing import Trace, validate_index
from acl_explore.core.types.shapes import Shape
from acl_explore.core.types.tensor import Tensor
from acl_explore.plots.tensor_slices import TensorSlice

RECORDED_PREFIX = "recorded: "  # distinguishes a key of `case.observed` from a runtime's name
_ARRAY_NAME = "your array"

type BaselineLike = RuntimeLike | ArrayLike  # or a key of `case.observed`
type Baseline = Runtime | str  # a str is RECORDED_PREFIX and a key of `case.observed`


class CaseViewModel:
    """Computes each result when a view first reads it."""

    def __init__(
        self,
        case: Case,
        runtime: RuntimeLike | None = None,
        baseline: BaselineLike | None = None,
        element: int | Sequence[int] | None = None,
    ) -> None:
        if not isinstance(case, Case):
            actual = type(case).__name__
            raise ValueError(f"case must be a Case, such as ax.quantize(values); got {actual}")
        self.runtime, self._selected_element = case.get_runtime(runtime), element
        self.case, self.baseline = resolve_baseline(case, baseline)

    @cached_property
    def analysis(self) -> Analysis:
        return self.case.analyse(self.runtime)

    @cached_property
    def baseline_output(self) -> Tensor:
        if self.baseline is None:
            raise ValueError("compare must be a second runtime or a recorded output; got None")
        if isinstance(self.baseline, Runtime):
            return self.case.run(self.baseline)
        name, size = self.baseline.removeprefix(RECORDED_PREFIX), self.analysis.size
        if name not in self.case.observed:
            raise ValueError(f"the case has no recorded output named {name!r}")
        if (recorded := self.case.observed[name]).size != size:
            raise ShapeError(f"{name!r} has {recorded.size:,} elements; the output has {size:,}")
        return Tensor(recorded.reshape(self.case.shape), self.case.output)

    @cached_property
    def difference(self) -> ArrayDifference:
        return ArrayDifference(self.analysis.result.codes, self.baseline_output.codes)

    @cached_property
    def element(self) -> Shape:
        """The selected element, else that of the largest difference, else the slice's centre."""
        if self._selected_element is not None:
            return validate_index(self._selected_element, self.case.shape)
        if self.baseline is not None and self.difference.count:
            return self.difference.worst
        return TensorSlice(self.case.shape).element

    @cached_property
    def output_slice(self) -> TensorSlice:
        return TensorSlice(self.case.shape, self.element)

    @cached_property
    def trace(self) -> Trace:
        return self.case.trace(self.element, self.runtime)

    @property
    def is_integer(self) -> bool:
        return not self.case.output.dtype.is_float

    @property
    def error_unit(self) -> str:
        return "LSB" if self.is_integer else "× scale" * self.case.output.dtype.is_quantized

    def append_unit(self, label: str) -> str:
        return f"{label}, {self.error_unit}" if self.error_unit else label


def resolve_baseline(case: Case, baseline: BaselineLike | None) -> tuple[Case, Baseline | None]:
    """Convert `baseline` to a Baseline. An array is added to the case's recorded outputs."""
    if baseline is None or isinstance(baseline, Runtime):
        return case, baseline
    if not isinstance(baseline, str):
        observed = {**case.observed, _ARRAY_NAME: baseline}
        return case.replace(observed=observed), RECORDED_PREFIX + _ARRAY_NAME
    if baseline.startswith(RECORDED_PREFIX):
        return case, baseline
    if baseline in case.observed and _find_named_runtime(baseline) is None:
        return case, RECORDED_PREFIX + baseline
    return case, find_runtime(baseline)


def describe_failure(case: Case, runtime: Runtime) -> str:
    """Return why `runtime` has no result for `case`, or "" if it has one."""
    try:
        case.recipe(runtime)
    except Rejected as rejection:
        return str(rejection)
    except NotModelled as error:
        return f"Not modelled: {error}"
    return ""


def get_default_baseline(case: Case, runtime: Runtime) -> Baseline:
    """Return a recorded output, preferably `runtime`'s, or else its library's reference.

    If that reference has no result, return the first other library that has one.
    """
    if not case.observed:
        reference = get_reference_runtime(runtime)
        others = (r for r in all_runtimes().values() if r.target.library != runtime.target.library)
        return next((r for r in (reference, *others) if not describe_failure(case, r)), reference)
    return RECORDED_PREFIX + min(case.observed, key=lambda n: _find_named_runtime(n) is not runtime)


def get_reference_runtime(runtime: Runtime) -> Runtime:
    """Return the reference kernels for `runtime` or, for a reference, another implementation."""
    built_in = next((r for r in runtime.get_inheritance_chain() if r.is_built_in), runtime)
    library, version, _ = built_in.target
    if library.startswith("acl-"):
        counterpart = "acl-neon" if library == "acl-reference" else "acl-reference"
        return find_runtime(f"{counterpart}@{version}")
    if library.startswith("onnxruntime-"):
        return find_runtime("onnx-reference")
    return find_runtime("acl-reference" if library == "litert-reference" else "litert-reference")


def _find_named_runtime(name: str) -> Runtime | None:
    try:
        return find_runtime(name)
    except ValueError:
        return None
