"""Random cases that a runtime accepts, derived from the operator's schema."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np

from acl_explore.core import parsing
from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.operator_schema import Category
from acl_explore.core.runtime import Runtime, RuntimeLike
from acl_explore.core.types.dtypes import (
    F32,
    QASYMM8_SIGNED,
    QASYMM16_SIGNED,
    QSYMM16,
    DType,
    DTypeName,
    as_dtype,
)
from acl_explore.operators.examples import build_example
from acl_explore.testing.geometry import (
    ShapePatterns,
    draw_attributes,
    draw_shapes,
    list_alternatives,
)
from acl_explore.testing.values import ValueSampler, draw_inputs

_MAX_ATTEMPT_COUNT = 2000  # for one case


@cache
def _get_example(op: str) -> Case:
    return build_example(op)[0]


def _is_constant(codes: np.ndarray) -> bool:
    return codes.size > 1 and codes.min() == codes.max()


@dataclass(frozen=True)
class CaseGenerator:
    """`generate_cases` documents the fields."""

    example: Case
    runtime: Runtime
    dtypes: Mapping[str, DType]
    shapes: ShapePatterns = field(default_factory=dict)
    bias: bool | None = None
    per_channel: bool | None = None
    where: Callable[[Case], object] = lambda case: True
    attrs: Mapping[str, Any] = field(default_factory=dict)

    def generate_cases(self, count: int, seed: int) -> list[Case]:
        count = parsing.parse_integer("count", count, 1)
        seed = parsing.parse_integer("seed", seed, 0)
        return [self.generate_case(seed, index) for index in range(count)]

    def generate_case(self, seed: int, index: int = 0) -> Case:
        """Draw candidates until the runtime runs one and `where` accepts it."""
        rng, reasons = np.random.default_rng([seed, index]), Counter[str]()
        for _ in range(_MAX_ATTEMPT_COUNT):
            try:
                self.check_case(case := self._draw_candidate(rng))
                if case.operator.category is Category.RECURRENT and _is_constant(case.run().codes):
                    raise ValueError("the output is one value throughout")
            except (ValueError, NotModelled) as error:
                reasons[str(error)] += 1
            else:
                return case
        raise ValueError(
            f"no valid {self.example.op} for {self.runtime} in {_MAX_ATTEMPT_COUNT} attempts, with "
            f"the types {dict(self.dtypes)}. The main reason: {reasons.most_common(1)[0][0]}"
        )

    def check_case(self, case: Case) -> None:
        """Raise ValueError or NotModelled unless `case` runs and meets the restrictions."""
        for name, option in self.attrs.items():
            parse = partial(case.operator.attrs[name].parse, name)
            if case.attrs[name] not in map(parse, list_alternatives(option)):
                raise ValueError(f"{name} is {case.attrs[name]}, not {option}")
        for name in self.shapes.keys() & case.inputs.keys():
            lengths = zip(self.shapes[name], case.inputs[name].shape, strict=True)
            if any(expected not in (None, actual) for expected, actual in lengths):
                raise ValueError(f"{name} does not have the shape {self.shapes[name]}")
        if not self.where(case):
            raise ValueError("`where` returned False")
        if known_bugs := case.run(self.runtime).faults:
            raise ValueError(f"the library has a known bug: {known_bugs[0]}")

    def _draw_candidate(self, rng: np.random.Generator) -> Case:
        example, sampler = self.example, ValueSampler(rng)
        attrs = draw_attributes(rng, example, self.attrs)
        shapes = draw_shapes(rng, example, self.shapes, attrs)
        if not (rng.random() < 0.7 if self.bias is None else self.bias):
            shapes.pop("bias", None)
        is_per_channel = rng.random() < 0.5 if self.per_channel is None else self.per_channel
        has_weights = is_per_channel and example.operator.weight_input
        axis = example.operator.get_weight_channel_axis(example) if has_weights else None
        inputs = draw_inputs(sampler, example, shapes, self.dtypes, axis)
        provisional = Case(
            example.op, inputs, F32, attrs | {"bounds": None} if "bounds" in attrs else attrs
        )
        if provisional.shape_error:
            raise ValueError(provisional.shape_error)
        output = sampler.draw_output_type(provisional, self.dtypes["out"])
        return Case(example.op, inputs, output, attrs, runtime=self.runtime)


def create_generator(
    op: str,
    runtime: RuntimeLike | None = None,
    *,
    dtype: DTypeName | None = None,
    dtypes: Mapping[str, DTypeName] | None = None,
    shapes: ShapePatterns | None = None,
    bias: bool | None = None,
    per_channel: bool | None = None,
    where: Callable[[Case], object] = lambda case: True,
    **attrs: Any,
) -> CaseGenerator:
    """Validate the parameters of `generate_cases`."""
    example = _get_example(op)
    operator, target = example.operator, example.get_runtime(runtime)
    parsing.reject_unknown_keys(op, "attribute", attrs, operator.attrs)
    parsing.reject_unknown_keys(op, "input", shapes or {}, example.inputs)
    parsing.reject_unknown_keys(op, "tensor", dtypes or {}, [*example.inputs, "out"])
    for name, option in attrs.items():
        for value in list_alternatives(option):
            operator.attrs[name].parse(name, value)
    for name, pattern in ({} if operator.is_pointwise else shapes or {}).items():
        if len(pattern) != (rank := example.inputs[name].data.ndim):
            raise ValueError(f"shapes[{name!r}] must have {rank} lengths; got {pattern}")
    if op not in target.ops:
        raise NotModelled(f"{target} has no model of {op}")
    types = {name: x.dtype for name, x in example.inputs.items()} | {"out": example.output.dtype}
    varied = [name for name in types if name not in operator.fixed_dtype_tensors]
    if dtype and as_dtype(dtype).is_float and operator.category is Category.RECURRENT:
        varied = list(types)  # the weights and the states too
    selected = {name: as_dtype(dtype or types[name]) for name in varied}
    if selected.get("weights") in (QSYMM16, QASYMM16_SIGNED):
        selected["weights"] = QASYMM8_SIGNED
    selected = (
        {"out": types["out"]} | selected | {n: as_dtype(t) for n, t in (dtypes or {}).items()}
    )
    return CaseGenerator(example, target, selected, shapes or {}, bias, per_channel, where, attrs)


def generate_cases(
    op: str,
    runtime: RuntimeLike | None = None,
    *,
    count: int = 100,
    seed: int = 0,
    **restrictions: Any,
) -> list[Case]:
    """Generate cases that `runtime` runs, aimed at the conditions under which kernels fail.

    These are vector tails, ties, left shifts, large right shifts, extreme codes and offsets,
    asymmetric padding, strides, dilation, depth multipliers, broadcasting and an absent bias.
    A case that triggers a known bug of the library is left out.

    Parameters
    ----------
    op : str
    runtime : Runtime or str, optional
        It becomes each case's default.
    count, seed : int
        Case i depends only on `seed`, i and the restrictions.
    dtype : DType, optional
        That of the activations. Default: as in the operator's example.
    dtypes : dict, optional
        The dtype of particular inputs, or of "out".
    shapes : dict, optional
        For some inputs, a shape in which None is a free length: `{"x": (1, None, None, 8)}`.
    bias, per_channel : bool, optional
        Whether there is a bias, and whether signed weights have per-channel scales. Default: both.
    where : callable, optional
        A predicate on each case.
    **attrs
        An attribute's value, or a list of alternatives: `dilation=1, activation=[None, "RELU"]`.

    Returns
    -------
    list of Case
    """
    return create_generator(op, runtime, **restrictions).generate_cases(count, seed)


def cases(op: str, runtime: RuntimeLike | None = None, **restrictions: Any) -> Any:
    """Return a Hypothesis strategy for the cases of `generate_cases`. It needs Hypothesis.

    Parameters
    ----------
    op, runtime, **restrictions
        As for `generate_cases`.

    Returns
    -------
    hypothesis.strategies.SearchStrategy
    """
    from hypothesis import strategies

    generator = create_generator(op, runtime, **restrictions)
    return strategies.integers(0, 2**32).map(generator.generate_case)
