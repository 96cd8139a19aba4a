"""The kernel follows another framework's convention for coordinates, ties, gates or state."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.operator_schema import Category
from acl_explore.core.recipes.arg_max import AxisArgMax
from acl_explore.core.recipes.step import Inputs, Read, Steps
from acl_explore.core.recipes.transposed_accumulate import TransposedAccumulate
from acl_explore.diagnosis.comparison import OutputComparison
from acl_explore.diagnosis.configuration import KernelConfiguration
from acl_explore.diagnosis.hypothesis import Cause, FaultHypothesis
from acl_explore.operators.lstm_cell import GATES

_GATE_INPUTS = "input_to_{}", "recurrent_to_{}", "{}_bias", "{}_layer_norm"
_ONNX_GATES = "input", "output", "forget", "cell"


def _generate_hypotheses(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    case, source = comparison.case, comparison.configuration.recipe.steps[0]
    if "align_corners" in case.attrs:
        yield from _generate_coordinate_hypotheses(case)
    if isinstance(source, TransposedAccumulate) and source.input_offset:
        text = f"the gaps and the border around the inputs held code 0, not {source.input_offset}"
        yield FaultHypothesis(text, 7.5, _fill_gaps_with_zero)
    if isinstance(source, AxisArgMax):
        yield FaultHypothesis("a tie went to the last maximum, not the first", 5, _select_last_tie)
    if case.operator.category is Category.RECURRENT and comparison.has_large_errors:
        yield from _generate_recurrent_hypotheses(case)


def _generate_coordinate_hypotheses(case: Case) -> Iterator[FaultHypothesis]:
    """Another cause changes one flag at a time."""
    flags = {name: case.attrs[name] for name in ("align_corners", "half_pixel_centers")}
    expected, actual = sorted(flags, key=lambda name: not flags[name])
    if flags[expected] and not flags[actual]:
        text = f"the coordinates followed {actual}, not {expected}"
        yield FaultHypothesis(text, 8, lambda c: c.with_case(**{expected: False, actual: True}))


def _fill_gaps_with_zero(configuration: KernelConfiguration) -> KernelConfiguration:
    def rewrite(steps: Steps) -> Steps:
        if not isinstance(steps[0], TransposedAccumulate):
            raise ValueError(f"the recipe starts with {steps[0].title}, not with integer sums")
        return replace(steps[0], padding_value=0), *steps[1:]

    return configuration.with_steps(rewrite)


class _LastArgMax(AxisArgMax):
    def values(self, inputs: Inputs) -> np.ndarray:
        x, (axis,) = self.of.values(inputs), self.axes
        reversed_indices = AxisArgMax(Read("x"), self.axes, self.keep_dims).values(
            {"x": np.flip(x, axis)}
        )
        return np.asarray(x.shape[axis] - 1 - reversed_indices)


def _select_last_tie(configuration: KernelConfiguration) -> KernelConfiguration:
    return configuration.with_steps(
        lambda steps: (
            _LastArgMax(s.of, s.axes, s.keep_dims) if isinstance(s, AxisArgMax) else s
            for s in steps
        )
    )


def _generate_recurrent_hypotheses(case: Case) -> Iterator[FaultHypothesis]:
    states = [name for name in case.inputs if name.endswith("state")]
    for names in dict.fromkeys([tuple(states), *((name,) for name in states)]):
        text = f"{' and '.join(names)} started from zero"
        yield FaultHypothesis(text, 7 + len(states) - len(names), partial(_clear_inputs, names))
    for name in (name for name in case.inputs if name.endswith("_bias") or "_to_" in name):
        yield FaultHypothesis(f"{name} was left out", 9, partial(_clear_inputs, [name]))
    if "time_weights" in case.inputs:
        text = "time_weights was applied with the newest value first"
        yield FaultHypothesis(text, 8, lambda c: c.with_mapped_data("time_weights", np.fliplr))
    if "input_to_input" in case.inputs:
        for a, b in combinations(GATES, 2):
            order = [{a: b, b: a}.get(gate, gate) for gate in GATES]
            text = f"the {a} and {b} gates' weights were swapped"
            yield FaultHypothesis(text, 10, partial(_reorder_gates, GATES, order))
        text = f"the gates' weights were stored in ONNX's order, {', '.join(_ONNX_GATES)}"
        yield FaultHypothesis(text, 9, partial(_reorder_gates, GATES, _ONNX_GATES))
        yield FaultHypothesis(
            text.replace("stored", "read"), 9, partial(_reorder_gates, _ONNX_GATES, GATES)
        )


def _clear_inputs(names: Sequence[str], configuration: KernelConfiguration) -> KernelConfiguration:
    for name in names:
        zero = configuration.get_zero_code(name)
        configuration = configuration.with_mapped_data(name, partial(np.full_like, fill_value=zero))
    return configuration


def _reorder_gates(
    gates: Sequence[str], sources: Sequence[str], configuration: KernelConfiguration
) -> KernelConfiguration:
    """Give each of `gates` the tensors of the corresponding one of `sources`."""
    inputs = configuration.case.inputs
    changes = {
        pattern.format(gate): inputs.get(pattern.format(source))
        for pattern in _GATE_INPUTS
        for gate, source in zip(gates, sources, strict=True)
    }
    return configuration.with_case(**changes)


CAUSE = Cause(
    "convention",
    _generate_hypotheses,
    "Frameworks differ in resize coordinates, in the tie rule of arg_max, and in the order of an "
    "LSTM's gates. A state must be kept between calls, and the gaps of a transposed convolution "
    "hold the input's offset (zero point).",
)
