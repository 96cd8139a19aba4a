"""A Case: one operator call, with the methods that validate, run, trace and analyse it."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from acl_explore.core.analysis.reference import compute_reference
from acl_explore.core.analysis.summary import Analysis
from acl_explore.core.io import case_file
from acl_explore.core.io.c_header import write_c_header
from acl_explore.core.io.files import PathLike
from acl_explore.core.operator_call import OperatorCall
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.result import Result
from acl_explore.core.runtime import Runtime, RuntimeLike, find_default_runtime, find_runtime
from acl_explore.core.text_formatting import Report, format_float32
from acl_explore.core.tracing import Trace
from acl_explore.core.validation import Checklist, Reasons

_RECIPE_CACHE_SIZE = 64


class Case(OperatorCall, Report):
    """An operator call, usually built by a function such as `multiply`, or by `Case.load`.

    OperatorCall lists the parameters. `runtime`, in each method, is a Runtime or a target name;
    `get_runtime` gives its default.
    """

    def replace(self, **changes: Any) -> Case:
        """Copy the case with other inputs, attributes, `out`, `observed` or `runtime`.

        Parameters
        ----------
        **changes
            A change to an input, an attribute or `out` drops the recorded outputs and rejections.

        Returns
        -------
        Case
        """
        runtime, observed = changes.pop("runtime", self.runtime), changes.pop("observed", None)
        recorded: Any = {} if changes else {"shape": self.shape, "refused": self.refused}
        output = changes.pop("out", self.output)
        inputs = {name: changes.pop(name) for name in self.operator.inputs if name in changes}
        inputs, attrs = {**self.inputs, **inputs}, {**self.attrs, **changes}
        if observed is None and recorded:
            observed = self.observed
        return Case(self.op, inputs, output, attrs, observed=observed, runtime=runtime, **recorded)

    def get_runtime(self, runtime: RuntimeLike | None = None) -> Runtime:
        """Return `runtime`, else the case's own, else acl-neon or a reference that models it."""
        if runtime is None:
            runtime = self.runtime or self._default_runtime
        return find_runtime(runtime)

    @cached_property
    def _default_runtime(self) -> Runtime:
        return find_default_runtime(self)

    def checks(self, runtime: RuntimeLike | None = None) -> Checklist:
        """Return every validation rule of `runtime`, passed or failed."""
        return self.get_runtime(runtime).checks(self)

    def validate(self, runtime: RuntimeLike | None = None) -> Reasons:
        """Return every reason for which `runtime` rejects the case.

        Returns
        -------
        Reasons
            A list of strings, empty if no rule fails. Its `not_modelled` is then "", or the
            reason why `run` raises NotModelled.
        """
        return self.checks(runtime).reasons

    @cached_property
    def _recipe_cache(self) -> dict[tuple[Runtime, int], Recipe]:
        return {}

    def recipe(self, runtime: RuntimeLike | None = None) -> Recipe:
        """Return the steps of `runtime` for this case. Raises Rejected or NotModelled."""
        key = self.get_runtime(runtime), Runtime.revision
        if recipe := self._recipe_cache.get(key):
            return recipe
        if len(self._recipe_cache) >= _RECIPE_CACHE_SIZE:
            self._recipe_cache.clear()
            self._checked_runs.clear()
        return self._recipe_cache.setdefault(key, key[0].recipe(self))

    def run(self, runtime: RuntimeLike | None = None) -> Result:
        """Compute the output as `runtime` does. Raises Rejected or NotModelled.

        Returns
        -------
        Result
            A Tensor that also has `exact`, `bound`, `faults`, `recipe` and `runtime`.
        """
        try:  # a repeated run skips the checks, which cost more than a small kernel
            recipe, fields = self._checked_runs[runtime, Runtime.revision]
        except KeyError, TypeError:  # for an unhashable argument, `get_runtime` names the error
            pass
        else:
            return Result.adopt(recipe.run(fields["inputs"]), fields.copy())
        resolved = self.get_runtime(runtime)
        recipe, inputs, dtype = self.recipe(resolved), self.arrays, self.output.dtype
        data = recipe.run(inputs)
        if data.dtype != dtype.compute_type or data.shape != self.shape:
            raise ValueError(
                f"{resolved.name}'s recipe gives {data.dtype} of shape {data.shape}, but the "
                f"output is {dtype} of shape {self.shape}. Does it end with Narrow?"
            )
        fields = {"type": self.output, "runtime": resolved.name, "recipe": recipe, "inputs": inputs}
        if dtype.storage is not dtype.compute_type:
            return Result.adopt(data.astype(dtype.storage), fields)
        self._checked_runs[runtime, Runtime.revision] = recipe, fields.copy()
        return Result.adopt(data, fields)

    @cached_property
    def _checked_runs(self) -> dict[tuple[RuntimeLike | None, int], tuple[Recipe, dict[str, Any]]]:
        """The recipe and the Result's other attributes, by the argument of `run`."""
        return {}

    def trace(self, index: int | Sequence[int], runtime: RuntimeLike | None = None) -> Trace:
        """Follow one output element through every step.

        Parameters
        ----------
        index : int or sequence of int
            One component for each output axis, or a flat index.

        Returns
        -------
        Trace
            A list of steps with `name`, `value`, `formula` and `details`.
        """
        runtime = self.get_runtime(runtime)
        return Trace(self, self.recipe(runtime), index, runtime.name)

    def reference(self) -> np.ndarray:
        """Return the exact result for the inputs' real values, in real units and float64."""
        return compute_reference(self)

    def analyse(self, runtime: RuntimeLike | None = None) -> Analysis:
        """Return the saturation counts, and the error against `reference` split by its source."""
        return Analysis(self, self.run(runtime))

    @classmethod
    def load(cls, path: PathLike | bytes) -> Case:
        """Read a case file, from its path or its bytes. Raises FormatError."""
        return case_file.load_case(path, cls)

    def save(self, path: PathLike) -> None:
        """Write a case file atomically. It replaces only another case file."""
        case_file.save_case(self, path)

    def export_c_header(
        self, path: PathLike, runtime: RuntimeLike | None = None, *, name: str | None = None
    ) -> None:
        """Write the inputs, the parameters and the runtime's output as a C99 header.

        Parameters
        ----------
        path : str or path
            An existing file is replaced only if it is such a header.
        runtime : Runtime or str, optional
        name : str, optional
            The prefix of every C name. Default: the file's name.
        """
        write_c_header(self, self.run(runtime), path, name)

    def __reduce__(self) -> tuple[Any, ...]:
        keywords = {key: getattr(self, key) for key in ("shape", "observed", "refused", "runtime")}
        arguments = self.op, dict(self.inputs), self.output, dict(self.attrs)
        return partial(Case, **keywords), arguments

    def title(self) -> str:
        attrs = (
            f"{name}={format_float32(value) if isinstance(value, float) else value}"
            for name, value in self.stated_attrs.items()
            if value is not None
        )
        return f"{self.op}({', '.join([*self.inputs, *attrs])})"

    def iterate_rows(self) -> Iterator[Sequence[object]]:
        for name, tensor in self.inputs.items():
            yield name, tensor.type, tensor.shape
        yield "output", self.output, self.shape_error or self.shape

    def notes(self) -> Iterator[str]:
        if self.runtime:
            yield f"Runtime: {self.runtime}"
        if self.observed:
            yield f"Recorded outputs: {', '.join(self.observed)}"
