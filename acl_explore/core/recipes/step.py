"""Steps and their evaluation. A recipe evaluates its steps on a stack, in postfix order:

    Read("a"), Subtract(3), Read("b"), Product(), Narrow(np.uint8)    is    uint8((a - 3) * b)

A Source pushes one value for each output element; any other step replaces the top values.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from acl_explore.core.types.shapes import Shape
from acl_kernels.arithmetic import Rounding, Value
from acl_kernels.planner import run_once

type Inputs = Mapping[str, np.ndarray]  # a case's codes, by name
type Indices = tuple[np.ndarray, ...]  # selected output elements: one array for each axis


@dataclass(frozen=True, eq=False)
class Step:
    """A frozen record of parameters, and a formula: `apply`.

    A field that holds a NumPy scalar, or an array that broadcasts to the output, is a parameter:
    a new value needs no new compilation. Other fields must be hashable and are compiled in.
    """

    name: str = field(default="", kw_only=True)

    arity: ClassVar[int] = 1  # how many values `apply` takes from the stack
    label: ClassVar[str] = ""  # the name of a step that is given none

    def apply(self, *values: Any, **_: Any) -> Value:
        """The formula: NumPy's operators and simple ufuncs, `astype`, `view` and `np.where`."""
        raise NotImplementedError

    def show(self, *values: Any, **_: Any) -> str:
        """Return the formula as text, with one element's formatted `values` substituted."""
        return ""

    @property
    def title(self) -> str:
        return self.name or self.label or type(self).__name__

    def get_parameters(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if isinstance(v, (np.generic, np.ndarray))}

    def with_rounding(self, rounding: Rounding) -> Self:
        changes: dict[str, Any] = {"rounding": rounding}
        return replace(self, **changes) if hasattr(self, "rounding") else self

    def with_fields(self, fields: Mapping[str, Any]) -> Self:
        """Return a shallow copy with `fields` replaced. It keeps cached properties' values."""
        step = object.__new__(type(self))
        vars(step).update(vars(self), **fields)
        return step


type Steps = tuple[Step, ...]


class FastPathSteps(tuple[Step, ...]):
    """Steps with a faster equivalent, `fast_path`, which compiled loops use.

    Any change to the steps makes a plain tuple, so the fast path cannot become stale.
    """

    fast_path: Steps

    def __new__(cls, steps: Steps, fast_path: Steps = ()) -> Self:
        self = super().__new__(cls, steps)
        self.fast_path = fast_path
        return self


class Detail(NamedTuple):
    """An operand of a Source's value, for the trace: a number or a small array."""

    name: str
    value: Any
    formula: str = ""
    padding: np.ndarray | None = None  # True where `value` came from padding


@dataclass(frozen=True, eq=False)
class Source(Step):
    """Gathers a value for each output element from the inputs. Only `values` is required."""

    arity = 0

    @property
    def cost_per_element(self) -> float:
        """The work for one output element, where an elementwise operator's is 1."""
        return 1

    def values(self, inputs: Inputs) -> np.ndarray:
        """Return all the values, in any shape that broadcasts to the output's."""
        raise NotImplementedError

    def evaluate_at(self, inputs: Inputs, indices: Indices) -> np.ndarray:
        """Return the values at `indices`. Override it if that costs less than `values`."""
        return gather_elements(self.values(inputs), indices)

    def get_details(self, inputs: Inputs, index: Shape) -> tuple[Detail, ...]:
        return ()

    def fuse(self, program: Program, shape: Shape) -> Callable[[Inputs], np.ndarray] | None:
        """For a recipe's only Source, return a function that fuses it with `program`, or None."""
        return None


@dataclass(frozen=True, eq=False)
class Read(Source):
    """The element of an input that broadcasting pairs with the output element."""

    input: str

    @property
    def title(self) -> str:
        return self.name or f"read {self.input}"

    def values(self, inputs: Inputs) -> np.ndarray:
        return inputs[self.input]


class Context(Protocol):
    """Where a KernelSource's kernels go: they run at once, or are planned into one schedule."""

    def read(self, source: Source) -> np.ndarray:
        """Return the values of `source`. They may be a placeholder: take only views of them."""

    def call(self, plan: Callable[..., np.ndarray], *arguments: Any) -> np.ndarray:
        """Return the result of `plan(planner, *arguments)`, a function of acl_kernels."""

    def compute_recipe(self, recipe: Any) -> np.ndarray:
        """Return the output of `recipe`, as `read` does."""


class _EagerContext(NamedTuple):
    inputs: Inputs

    def read(self, source: Source) -> np.ndarray:
        return source.values(self.inputs)

    def call(self, plan: Callable[..., np.ndarray], *arguments: Any) -> np.ndarray:
        return run_once(plan, *arguments)

    def compute_recipe(self, recipe: Any) -> np.ndarray:
        return np.asarray(recipe.run(self.inputs))


@dataclass(frozen=True, eq=False)
class KernelSource(Source):
    """A Source that only calls kernels, so a recipe's compiled call can include it."""

    def compute(self, context: Context) -> np.ndarray:
        raise NotImplementedError

    def values(self, inputs: Inputs) -> np.ndarray:
        return self.compute(_EagerContext(inputs))


def gather_elements(array: Any, indices: Indices) -> np.ndarray:
    """Return the elements at `indices` of `array`, as if it were broadcast to the output."""
    trailing = indices[len(indices) - array.ndim :]
    elements = array[tuple(i if n > 1 else 0 for i, n in zip(trailing, array.shape, strict=True))]
    return np.broadcast_to(elements, indices[0].shape if indices else (1,))


_PARAMETER = object()
_LITERAL_TYPES = {bool, int, float, tuple}


def evaluate_steps(steps: Iterable[Step], fetch: Callable[[Any], Value]) -> Iterator[Value]:
    """Yield the value after each step. `fetch` returns the value of a Source."""
    stack: list[Value] = []
    for step in steps:
        if step.arity:
            stack[-step.arity :] = [step.apply(*stack[-step.arity :])]
        else:
            stack.append(fetch(step))
        yield stack[-1]


@dataclass(frozen=True)
class Formula:
    """Steps without their parameters' values. Equal formulas share one compiled loop.

    Call it with the distinct Sources' values, then the parameters', each in order of appearance.
    """

    outline: tuple[tuple[type[Step], tuple[tuple[str, Any], ...]], ...]
    literals: tuple[str, ...]  # the numeric fields' reprs: == conflates 2 and 2.0, or 0.0 and -0.0

    def __call__(self, *operands: Value) -> Value:
        source_count = len({fields for kind, fields in self.outline if kind is Source})
        parameters = iter(operands[source_count:])
        steps = [
            object.__new__(kind).with_fields(
                {key: next(parameters) if value is _PARAMETER else value for key, value in fields}
            )
            for kind, fields in self.outline
        ]
        values = evaluate_steps(steps, lambda source: operands[source.operand_index])
        for step in steps:
            try:
                result = next(values)
            except (TypeError, AttributeError) as error:
                raise TypeError(
                    f"cannot compile the step {type(step).__name__}: its formula may use only "
                    "+ - * /, shifts, comparisons, simple ufuncs, astype, view and np.where"
                ) from error
        return result


class Program:
    """Steps decomposed for compilation: the sources, the parameters and the formula."""

    def __init__(self, steps: Steps) -> None:
        self.steps = steps = steps.fast_path if isinstance(steps, FastPathSteps) else steps
        self.sources = list(dict.fromkeys(step for step in steps if isinstance(step, Source)))
        self.parameters: list[Any] = []
        outline: list[Any] = []
        for step in steps:
            if isinstance(step, Source):
                outline.append((Source, (("operand_index", self.sources.index(step)),)))
                continue
            parameters = step.get_parameters()
            self.parameters += parameters.values()
            fields = vars(step) | dict.fromkeys(parameters, _PARAMETER) | {"name": ""}
            outline.append((type(step), tuple(fields.items())))
        constants = (value for _, fields in outline for _, value in fields)
        literals = tuple([repr(value) for value in constants if type(value) in _LITERAL_TYPES])
        self.formula = Formula(tuple(outline), literals)
