"""Reduces a case while a predicate holds, and finds a case that separates two hypothesis sets."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.runtime import Runtime
from acl_explore.core.types.tensor import Tensor
from acl_explore.diagnosis.comparison import ObservedValues, OutputComparison
from acl_explore.diagnosis.configuration import INAPPLICABLE, KernelConfiguration
from acl_explore.diagnosis.hypothesis import FaultHypothesis, apply_hypotheses
from acl_explore.diagnosis.location import get_axis_letters

type AxisGroup = Mapping[str, int]  # one axis of each of some inputs, which are sliced together
type Predicate = Callable[[Case], bool]

_MAX_ZEROED_SIZE = 64  # elements; a larger input keeps its values
_TRIAL_COUNT = 24  # random inputs on which to look for a disagreement


class HypothesisSetPair:
    """Two sequences of hypotheses about the same runtime."""

    def __init__(
        self, runtime: Runtime, first: Sequence[FaultHypothesis], second: Sequence[FaultHypothesis]
    ) -> None:
        self.runtime, self._hypotheses = runtime, (first, second)

    def _configure(self, case: Case) -> list[KernelConfiguration]:
        case.recipe(self.runtime)  # raises if the runtime rejects the case
        base = KernelConfiguration.from_case(case, self.runtime)
        return [apply_hypotheses(hypotheses, base) for hypotheses in self._hypotheses]

    @np.errstate(all="ignore")
    def compute_outputs(self, case: Case) -> list[np.ndarray]:
        return [c.predict_all().reshape(case.shape) for c in self._configure(case)]

    @np.errstate(all="ignore")
    def measure_disagreement(self, case: Case) -> float:
        """Return the bits that correct the first output into the second; 0 for an invalid case."""
        try:
            first, second = self._configure(case)
            comparison = OutputComparison(ObservedValues(second.predict_all()), first)
            return comparison.residual_bits
        except INAPPLICABLE:
            return 0


def shrink_case(case: Case, predicate: Predicate, zeroes_values: bool = True) -> Case:
    """Shorten every axis while `predicate` holds, and then set elements to real zero."""
    size = math.inf
    while size > (size := sum(array.size for array in case.arrays.values())):
        case = _remove_padding(case, predicate)
        for axes in _generate_axis_groups(case):
            case = _shorten_axes(case, axes, predicate)
    for name, tensor in case.inputs.items() if zeroes_values else ():
        zero = np.clip(np.max(tensor.offset), tensor.dtype.low, tensor.dtype.high)
        for index in range(tensor.data.size if tensor.data.size <= _MAX_ZEROED_SIZE else 0):
            if (data := case.arrays[name].copy()).flat[index] != zero:
                data.flat[index] = zero
                if predicate(simpler := case.replace(**{name: Tensor(data, tensor.type)})):
                    case = simpler
    return case


def _remove_padding(case: Case, predicate: Predicate) -> Case:
    if case.operator.build_windows and np.any(padding := case.attrs.get("padding", 0)):
        unpadded = case.replace(padding=((0, 0),) * len(padding))
        if not unpadded.shape_error and predicate(unpadded):
            return unpadded
    return case


def _generate_axis_groups(case: Case) -> Iterator[AxisGroup]:
    arrays, weights = case.arrays, case.operator.weight_input
    if weights and "O" in (letters := get_axis_letters(case, weights)):
        name = case.operator.inputs[0]
        yield from ({name: axis} for axis in range(arrays[name].ndim - 1))
        for axis, letter in enumerate(letters):
            if letter in "DHW":
                yield {weights: axis}
                yield {weights: axis, name: get_axis_letters(case, name).index(letter)}
        output_channels = {weights: letters.index("O")} | ({"bias": 0} if "bias" in arrays else {})
        yield output_channels
        yield {name: -1} | ({weights: letters.index("I")} if "I" in letters else output_channels)
        return
    for axis in range(-max(array.ndim for array in arrays.values()), 0):
        names = [name for name, x in arrays.items() if x.ndim >= -axis and x.shape[axis] > 1]
        if names:
            yield dict.fromkeys(names, axis)
        if len({arrays[name].shape[axis] for name in names}) > 1:
            yield from ({name: axis} for name in names)


def _shorten_axes(case: Case, axes: AxisGroup, predicate: Predicate) -> Case:
    """Remove powers of two, which preserves the length of a vector tail."""
    name, axis = next(iter(axes.items()))
    removed_count = 1 << case.arrays[name].shape[axis].bit_length()
    while removed_count:
        length = case.arrays[name].shape[axis]
        slices = slice(length - removed_count), slice(removed_count, None)
        for kept in slices if removed_count < length else ():
            with suppress(ValueError):
                smaller = _slice_inputs(case, axes, kept)
                if math.prod(smaller.shape) <= math.prod(case.shape) and predicate(smaller):
                    case = smaller
                    break
        else:
            removed_count //= 2
    return case


def _slice_inputs(case: Case, axes: AxisGroup, kept: slice) -> Case:
    inputs = {}
    for name, axis in axes.items():
        data, tensor_type = case.arrays[name], case.inputs[name].type
        if tensor_type.axis is not None and (tensor_type.axis - axis) % data.ndim == 0:
            offset = tensor_type.offset[kept] if np.ndim(tensor_type.offset) else tensor_type.offset
            tensor_type = replace(tensor_type, scale=tensor_type.scale[kept], offset=offset)
        inputs[name] = Tensor(data.swapaxes(0, axis)[kept].swapaxes(0, axis), tensor_type)
    return case.replace(**inputs)


def find_distinguishing_case(case: Case, pair: HypothesisSetPair) -> Case | None:
    """Return a small case on which the two sets of `pair` disagree, or None if none is found."""
    rng = np.random.default_rng(0)
    if math.prod(case.shape) > 4096:
        case = shrink_case(
            case, lambda c: not c.validate(pair.runtime) and math.prod(c.shape) > 2048
        )
    for trial in range(_TRIAL_COUNT):
        amplitude, changes_offsets = (256, 4, 32)[trial % 3], trial >= _TRIAL_COUNT // 2
        candidate = _randomize_inputs(case, rng, amplitude, changes_offsets)
        if pair.measure_disagreement(candidate):
            return shrink_case(candidate, lambda c: pair.measure_disagreement(c) > 0)
    return None


def _randomize_inputs(
    case: Case, rng: np.random.Generator, amplitude: int, changes_offsets: bool
) -> Case:
    inputs = {}
    for name, tensor in case.inputs.items():
        tensor_type, dtype = tensor.type, tensor.dtype
        if name in ("bias", "indices"):
            continue
        if changes_offsets and dtype.is_quantized and not dtype.is_symmetric:
            tensor_type = replace(tensor_type, offset=int(rng.integers(dtype.low, dtype.high + 1)))
        if dtype.is_float or dtype.bits > 8:
            data = rng.permuted(tensor.codes) * rng.uniform(-1, 1, tensor.shape) * amplitude / 32
        else:
            noise = rng.integers(-amplitude, amplitude + 1, tensor.shape)
            data = tensor_type.expand_offsets(tensor.shape) + noise
        inputs[name] = Tensor(
            np.clip(data, dtype.low, dtype.high).astype(dtype.storage), tensor_type
        )
    return case.replace(**inputs)
