"""A multiplier was encoded with too few bits or a wrong shift. Part of the cause `scale`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from acl_explore.core.recipes.recipe import Recipe
from acl_explore.diagnosis.comparison import OutputComparison
from acl_explore.diagnosis.configuration import KernelConfiguration
from acl_explore.diagnosis.generic_recipes import GenericRecipeBuilder
from acl_explore.diagnosis.hypothesis import FaultHypothesis
from acl_explore.operators.matrices import get_stage_multiplier

type Encoding = Callable[[Any], Any]  # from the real multiplier to the one that is in effect used

MIN_RELATIVE_CHANGE = 2e-5  # a factor closer to 1 is indistinguishable from a rounding difference


def multiply_parameter(
    name: str, factor: Any, configuration: KernelConfiguration
) -> KernelConfiguration:
    """Multiply the attribute `name`, or the scale of the tensor `name`, by `factor`."""
    case = configuration.case
    if name == "multiplier":
        return configuration.with_case(multiplier=get_stage_multiplier(case) * factor, shift=None)
    if name in case.attrs:
        return configuration.with_case(**{name: case.attrs[name] * factor})
    scale = np.multiply(configuration.get_type(name).scale, factor)[()]
    return configuration.with_type_fields(name, scale=scale)


def generate_encoding_hypotheses(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    configuration, output = comparison.configuration, comparison.case.output
    if not (comparison.builder.accumulator and output.scale):
        return
    exact, is_unclamped = comparison.builder.compute_multiplier(), comparison.unclamped_mask
    results = (comparison.sample_unrounded - output.offset)[is_unclamped]
    errors = comparison.sample_observed[is_unclamped] - output.offset - results
    indices = configuration.get_output_indices(comparison.sample_positions)[is_unclamped]
    seen = {exact.tobytes()}
    for phrase, encode in _generate_encodings():
        encoded = encode(exact)
        changes = np.ravel(encoded / exact - 1)
        is_close = np.all(np.abs(errors - results * changes[indices % changes.size]) <= 1.01)
        is_new = np.abs(changes).max() > MIN_RELATIVE_CHANGE / 8 and encoded.tobytes() not in seen
        if is_close and is_new:
            seen.add(encoded.tobytes())
            yield FaultHypothesis(f"the multiplier was {phrase}", 13, partial(_reencode, encode))


def _generate_encodings() -> Iterator[tuple[str, Encoding]]:
    def keep_significant_bits(bit_count: int, to_integer: Any, real: Any) -> Any:
        mantissa, exponent = np.frexp(real)
        return np.ldexp(to_integer(np.ldexp(mantissa, bit_count)), exponent - bit_count)

    def keep_fraction_bits(bit_count: int, to_integer: Any, real: Any) -> Any:
        return np.ldexp(to_integer(np.ldexp(real, bit_count)), -bit_count)

    yield "encoded with its shift negated", lambda real: np.ldexp(real, -2 * np.frexp(real)[1])
    yield "encoded without its shift", lambda real: np.frexp(real)[0]
    yield "negative, as from an overflow of its int32", np.negative
    for bit_count in (8, 7, 15, 16, 4, 11, 12, 6, 5, 10, 3, 2, 1):
        for verb, to_integer in (("rounded", np.rint), ("truncated", np.floor)):
            prefix, arguments = f"{verb} to {bit_count}", (bit_count, to_integer)
            yield f"{prefix} significant bits", partial(keep_significant_bits, *arguments)
            if bit_count in (8, 12, 15, 16):
                yield f"{prefix} fraction bits", partial(keep_fraction_bits, *arguments)


def _reencode(encode: Encoding, configuration: KernelConfiguration) -> KernelConfiguration:
    case, exact = configuration.case, configuration.builder.compute_multiplier()
    if np.all((ratio := encode(exact) / exact) > 0):
        tensor_name = case.operator.weight_input or next(iter(case.inputs))
        name = "multiplier" if "multiplier" in case.attrs else tensor_name
        return multiply_parameter(name, ratio, configuration)

    def build_recipe(builder: GenericRecipeBuilder) -> Recipe:  # a scale must be positive
        steps = builder.build_rescaled(np.float64, encode(builder.compute_multiplier()))
        return builder.build_exact(steps)

    return configuration.with_kernel(build_recipe)
