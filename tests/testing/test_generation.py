from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings

import acl_explore as ax
from acl_explore.core.operator_schema import get_operators
from acl_explore.testing.conditions import evaluate_conditions


@pytest.mark.parametrize("op", get_operators())
def test_every_operator_has_distinct_runnable_cases(op):
    first, second, third = ax.testing.generate_cases(op, count=3)
    assert first != second != third
    assert all(case.run().shape == case.shape for case in (first, second, third))


def test_case_depends_only_on_seed_and_index():
    cases = ax.testing.generate_cases("conv2d", count=4, seed=7)
    assert cases[:2] == ax.testing.generate_cases("conv2d", count=2, seed=7)
    assert cases[:2] != ax.testing.generate_cases("conv2d", count=2, seed=8)


def test_default_count_covers_each_pair_of_edge_conditions():
    cases = ax.testing.generate_cases(
        "depthwise_conv2d", "litert-reference", dtype="int8", count=400
    )
    results = [
        {c.text for c, is_met in evaluate_conditions(case).items() if is_met} for case in cases
    ]
    requantization = [
        "a result is a tie",
        "the multiplier is 1 or more (a left shift)",
        "the right shift exceeds 16 bits",
    ]
    others = [
        *("output channels % 4 ≠ 0", "the zero point of x ≠ 0", "padding is asymmetric"),
        *("dilation ≠ 1", "depth multiplier ≠ 1", "there is no bias", "weights is per-channel"),
    ]
    pairs = [*combinations(others, 2), *((a, b) for a in requantization for b in others)]
    assert [pair for pair in pairs if not any(set(pair) <= result for result in results)] == []


def test_restrictions_hold():
    cases = ax.testing.generate_cases(
        "conv2d",
        "litert-reference",
        dtype=ax.QASYMM8_SIGNED,
        count=20,
        shapes={"x": (1, None, 6, 8)},
        bias=True,
        per_channel=False,
        dilation=1,
        activation=[None, "RELU"],
        where=lambda case: case.shape[-1] > 2,
    )
    assert {case.attrs["activation"] for case in cases} == {None, "RELU"}
    for case in cases:
        x = case.inputs["x"]
        assert (x.shape[0], *x.shape[2:], x.dtype) == (1, 6, 8, ax.QASYMM8_SIGNED)
        assert "bias" in case.inputs and case.inputs["weights"].type.axis is None
        assert case.attrs["dilation"] == (1, 1) and case.shape[-1] > 2


@pytest.mark.parametrize(
    ("restrictions", "message"),
    [
        ({"strides": 1}, "Did you mean stride"),
        ({"shapes": {"input": (1,)}}, "no input 'input'"),
        ({"shapes": {"x": (1, 8)}}, "4 lengths"),
        ({"seed": -1}, "seed must be"),
        ({"stride": 0}, "stride must be an integer"),
        ({"dtype": ax.S16}, "no valid conv2d"),
    ],
)
def test_invalid_restriction_names_cause(restrictions, message):
    with pytest.raises(ValueError, match=message):
        ax.testing.generate_cases("conv2d", count=1, **restrictions)


@settings(max_examples=15)
@given(ax.testing.cases("add", "acl-reference", dtype="uint8"))
def test_strategy_yields_cases_whose_trace_equals_run(case):
    assert case.trace(-1)[-1].value == case.run().data.flat[-1]


@pytest.mark.parametrize(
    ("op", "runtime", "dtype"),
    [
        ("activation", "cmsis-nn", "int8"),
        ("lstm", "cmsis-nn", "int8"),
        ("lstm", "cmsis-nn", "int16"),
        ("lstm", "litert-reference", "float32"),
        ("svdf", "cmsis-nn", "int8"),
        ("svdf", "litert-reference", "float32"),
    ],
)
def test_operator_with_strict_rules_has_cases_of_several_shapes(op, runtime, dtype):
    cases = ax.testing.generate_cases(op, runtime, dtype=dtype, count=5)
    assert {case.run().data.dtype for case in cases} == {np.dtype(dtype)}
    assert len({case.shape for case in cases}) > 2


def test_matrix_rows_exceed_a_register_tile():
    assert max(case.shape[0] for case in ax.testing.generate_cases("fully_connected")) > 16
