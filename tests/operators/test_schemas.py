"""What every schema declares agrees with its own reference."""

import numpy as np
import pytest

import acl_explore as ax
from acl_explore.core.operator_schema import get_operators
from acl_explore.core.recipes.execution import plan_execution
from acl_explore.operators.examples import build_example
from acl_explore.runtimes.accumulation import accumulate


@pytest.mark.parametrize("op", get_operators())
def test_example_runs_traces_and_round_trips(op, tmp_path):
    case, _ = build_example(op)
    assert case.op == op and not case.shape_error
    assert case.trace(-1)[-1].value == case.run().codes.flat[-1]
    assert case.analyse().size == case.reference().size
    case.save(tmp_path / "case.npz")
    assert ax.Case.load(tmp_path / "case.npz") == case


@pytest.mark.parametrize("op", get_operators())
def test_output_element_depends_only_on_declared_regions(op):
    case, _ = build_example(op)
    rng = np.random.default_rng(0)
    index = tuple(int(rng.integers(length)) for length in case.shape)
    inputs = {}
    for name, region in case.operator.find_input_regions(case, index).items():
        tensor = case.inputs[name]
        axes = zip(region, tensor.shape, strict=True)
        selection = np.ix_(*(np.intersect1d(axis, range(n)).astype(int) for axis, n in axes))
        codes = rng.permutation(tensor.codes.ravel()).reshape(tensor.shape)
        codes[selection] = tensor.codes[selection]
        inputs[name] = ax.Tensor(codes, tensor.type)
    assert case.replace(**inputs).reference()[index] == pytest.approx(case.reference()[index])


@pytest.mark.parametrize("group_count", [2, 3, 6])
def test_grouped_convolution_equals_concatenated_groups(group_count):
    rng = np.random.default_rng(group_count)
    x = ax.Tensor(rng.integers(0, 256, (2, 7, 5, 6)), ax.QASYMM8(1, 9))
    weights = ax.Tensor(rng.integers(0, 256, (12, 3, 2, 6 // group_count)), ax.QASYMM8(1, 120))
    case = ax.conv2d(x, weights, np.arange(12, dtype=np.int32), ax.S32, padding=1)
    groups = zip(
        np.split(x.real, group_count, -1), np.split(weights.real, group_count), strict=True
    )
    outputs = [ax.conv2d(*group, padding=1).reference() for group in groups]
    expected = np.concatenate(outputs, -1) + np.arange(12)
    recipe = ax.Recipe((accumulate(case),), case.shape)
    np.testing.assert_array_equal(case.reference(), expected)
    np.testing.assert_array_equal(
        recipe.evaluate_at(case.arrays, np.arange(expected.size)), expected.ravel()
    )
    for compiled in (False, True):
        np.testing.assert_array_equal(plan_execution(recipe, compiled)(case.arrays), expected)


@pytest.mark.parametrize("runtime", ["acl-neon", "litert-reference", "xnnpack-arm64"])
def test_bounds_clamp_output_codes(runtime):
    case, _ = build_example("fully_connected")
    bounded = case.replace(bounds=(60, 150))
    np.testing.assert_array_equal(bounded.run(runtime), case.run(runtime).data.clip(60, 150))
    assert bounded.analyse(runtime).rounding.max < 1
    assert "two codes of QASYMM8" in repr(case.replace(bounds=(0, 300)).validate(runtime))
