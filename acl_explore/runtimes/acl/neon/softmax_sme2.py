"""The SME2 softmax kernels, for 512-bit streaming vectors. They have no scalar tail."""

from dataclasses import dataclass

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.functions import DivideInto, Exp
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.recipes.reductions import AxisMax, AxisSum, Computed
from acl_explore.core.recipes.step import Inputs, Read, Step, Steps
from acl_explore.core.recipes.steps import (
    Cast,
    Difference,
    Multiply,
    Narrow,
    Product,
    Round,
    Subtract,
)
from acl_explore.core.types.dtypes import F16, QASYMM8_SIGNED
from acl_explore.runtimes.acl.common import build_float16_cast
from acl_explore.runtimes.acl.neon.approximations import VectorExp
from acl_explore.runtimes.shared_steps import build_distance_lookup
from acl_kernels.arithmetic import Number, Rounding

_LANES = 16  # of float32


def build_float_exponent(case: Case, dtype: Number) -> Steps:
    """Return the steps of (x − the row maximum) × beta in `dtype`."""
    rescale = Multiply(dtype(case.attrs["beta"]), name="multiply by beta")
    maximum = AxisMax(Read("x"), name="row maximum")
    return Read("x"), maximum, Difference(dtype, name="subtract the maximum"), rescale


@dataclass(frozen=True, eq=False)
class StreamingRowSum(AxisSum):
    """A float32 row sum in 16 lanes, which FADDV then adds in adjacent pairs.

    The main loop has `accumulator_count` vectors, and the remainder has one. Each lane takes
    `elements_per_lane` consecutive elements of a vector in order: 2 for a widened F16 vector.
    """

    accumulator_count: int = 1
    elements_per_lane: int = 1

    def values(self, inputs: Inputs) -> np.ndarray:
        values = self.of.values(inputs)
        rows = values.reshape(-1, values.shape[-1])
        vector_length = _LANES * self.elements_per_lane
        vector_count = -(-rows.shape[1] // vector_length)
        body_count = rows.shape[1] // vector_length // self.accumulator_count
        padded = np.zeros((len(rows), vector_count * vector_length), np.float32)
        padded[:, : rows.shape[1]] = rows
        # [vector, element within the lane, lane, row]: NumPy adds along a leading axis in order.
        vectors = padded.reshape(len(rows), -1, _LANES, self.elements_per_lane)
        vectors = np.ascontiguousarray(vectors.transpose(1, 3, 2, 0))
        body, remainder = np.split(vectors, [body_count * self.accumulator_count])
        lane_shape = _LANES, len(rows)
        body = body.reshape(-1, self.accumulator_count, self.elements_per_lane, *lane_shape)
        with np.errstate(all="ignore"):
            body = body.swapaxes(1, 2).reshape(-1, self.accumulator_count, *lane_shape)
            lane_sums = _add_adjacent_pairs(body.sum(axis=0))
            for vector in remainder.reshape(-1, *lane_shape):
                lane_sums += vector
            return _add_adjacent_pairs(lane_sums).reshape(*values.shape[:-1], 1)


def _add_adjacent_pairs(values: np.ndarray) -> np.ndarray:
    while len(values) > 1:
        values = values[::2] + values[1::2]
    return values[0]


def build_sme2_softmax_recipe(case: Case) -> Recipe:
    """Return the recipe of a softmax that CpuSoftmaxKernel accepts, on a CPU with SME2."""
    if case.output.dtype.is_float:
        return _build_float_recipe(case)
    if case.output.dtype is not QASYMM8_SIGNED:
        return Recipe(_build_quantized_steps(case, 255), case.shape, "sme2_qu8_softmax_lut_512VL")
    recipe = Recipe(_build_quantized_steps(case, 127), case.shape)
    corrected_recipe = Recipe(_build_quantized_steps(case, 255), case.shape)
    bug = KnownBug(
        "the table covers distances from the row maximum only up to 127, so a code at a larger "
        "distance gets a probability of 0.",
        lambda inputs: not np.array_equal(recipe.run(inputs), corrected_recipe.run(inputs)),
    )
    return Recipe(recipe.steps, case.shape, "sme2_qs8_softmax_lut_512VL", faults=(bug,))


def _build_row_sum(case: Case, exponential: Steps, **options: int) -> Step:
    source = Computed(Recipe(exponential, case.shape), name="the row's exps")
    return StreamingRowSum(source, lanes=_LANES, name="row sum", **options)  # type: ignore[arg-type]


def _build_quantized_steps(case: Case, max_distance: int) -> Steps:
    x = case.inputs["x"]
    distances = np.arange(256, dtype=np.float32)
    table = Exp().apply(distances * np.float32(x.scale) * -np.float32(case.attrs["beta"]))
    table[max_distance + 1 :] = 0
    name = "expf(−beta × scale × distance), from a table"
    exponential = (build_distance_lookup(case, table, name),)
    add_offset = (Subtract(np.float32(128), name="subtract 128"),) * (x.dtype is QASYMM8_SIGNED)
    return (
        *exponential,
        _build_row_sum(case, exponential),
        DivideInto(np.float32(256), name="256 ÷ the sum"),
        Product(np.float32),
        *add_offset,
        Round(Rounding.TO_ZERO),
        Narrow(x.dtype.storage),
    )


def _build_float_recipe(case: Case) -> Recipe:
    """For F16, the exps and their sum are computed in float32."""
    dtype = case.output.dtype
    widening = (Cast(np.float32),) if dtype is F16 else ()
    exp = VectorExp(detects_overflow=False)
    exponential = *build_float_exponent(case, dtype.storage), *widening, exp
    total = _build_row_sum(
        case, exponential, accumulator_count=4, elements_per_lane=2 if dtype is F16 else 1
    )
    reciprocal = DivideInto(np.float32(1), name="1 ÷ the sum")
    narrowing = build_float16_cast(dtype)
    steps = *exponential, *narrowing, total, reciprocal, *narrowing, Product(dtype.storage)
    return Recipe(steps, case.shape, f"sme2_fp{dtype.bits}_softmax")
