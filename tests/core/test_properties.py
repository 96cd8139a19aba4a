"""Properties of every operator on every runtime."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import acl_explore as ax
from acl_explore.core.io.code_generation import generate_case_code
from acl_explore.core.operator_schema import get_operators
from acl_explore.core.recipes.execution import plan_execution
from acl_kernels import threads
from tests.support import elementwise_cases, layout_cases, pooling_cases, weighted_cases
from tests.support.case_counting import count_executed_case, require_executed_cases
from tests.support.recorded import build_recorded_case, have_same_bits

EXAMPLE_COUNT = int(os.environ.get("PROPERTY_EXAMPLES", 8))


def generate_case(op, seed):
    rng = np.random.default_rng(seed)
    if op in weighted_cases.OPERATORS:
        return build_recorded_case(*weighted_cases.generate_case_spec(rng, op, extreme=seed % 2))
    if op in pooling_cases.OPERATORS:
        return build_recorded_case(*pooling_cases.generate_case_spec(rng, op, extreme=seed % 2))
    for generator_module in (layout_cases, elementwise_cases):
        if op in generator_module.OPERATORS:
            return generator_module.generate_case(rng, op)
    return generate_example_variant(op, seed)


def generate_example_variant(op, seed):
    """Return the example in the operator's schema, with its inputs sampled from `seed`."""
    inputs, build = get_operators()[op].example
    return build(
        **{name: ax.sample(*spec, seed=seed + i) for i, (name, spec) in enumerate(inputs.items())}
    )


def iterate_results(case):
    """Yield (runtime, result) for each runtime that executes `case`, and count it."""
    for runtime in ax.all_runtimes():
        try:
            result = case.run(runtime)
        except ax.Rejected:
            assert case.validate(runtime)
        except ax.NotModelled as reason:
            assert str(reason)
        else:
            yield runtime, result
            count_executed_case()


def create_noncontiguous_view(array):
    """Return the same values as a big-endian, read-only view with gaps and negative strides."""
    wide = np.repeat(array[..., ::-1], 2, axis=-1).astype(array.dtype.newbyteorder(">"), order="F")
    wide.setflags(write=False)
    return wide[..., ::-2]


parametrize_operators = pytest.mark.parametrize("op", sorted(get_operators()))
given_seed = given(seed=st.integers(0, 2**32))


@parametrize_operators
@require_executed_cases(EXAMPLE_COUNT // 2)
@settings(max_examples=EXAMPLE_COUNT)
@given_seed
def test_run_equals_trace_on_every_execution_path(op, seed):
    case = generate_case(op, seed)
    original_arrays = {name: array.copy() for name, array in case.arrays.items()}
    for runtime, result in iterate_results(case):
        assert (result.shape, result.data.dtype) == (case.shape, case.output.dtype.storage)
        index = seed % result.data.size
        trace = case.trace(index, runtime)
        assert have_same_bits(np.asarray(trace[-1].value), np.asarray(result.data.flat[index])), (
            runtime
        )
        assert case.op in repr(trace) and "<table" in result.recipe._repr_html_()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(threads, "MIN_WORK_PER_THREAD", 1)
            for count in (1, 3):
                with ax.using_threads(count):
                    compiled = plan_execution(result.recipe, compiled=True)(case.arrays)
                assert have_same_bits(compiled, result.data), (runtime, count)
    assert all(have_same_bits(original_arrays[name], array) for name, array in case.arrays.items())


@parametrize_operators
@require_executed_cases(EXAMPLE_COUNT // 2)
@settings(max_examples=EXAMPLE_COUNT)
@given_seed
def test_views_files_and_code_give_the_same_result(op, seed, tmp_path_factory):
    case, namespace = generate_case(op, seed), {}
    path = tmp_path_factory.mktemp("case") / "case.npz"
    case.save(path)
    exec(generate_case_code(case), namespace)
    views = {
        name: ax.Tensor(create_noncontiguous_view(tensor.data), tensor.type)
        for name, tensor in case.inputs.items()
    }
    equivalent_cases = (
        ax.Case.load(path),
        namespace["case"],
        ax.Case(op, views, case.output, case.attrs, shape=case.shape),
    )
    for runtime, result in iterate_results(case):
        assert all(
            have_same_bits(equivalent_case.run(runtime).data, result.data)
            for equivalent_case in equivalent_cases
        ), runtime


@parametrize_operators
@require_executed_cases(EXAMPLE_COUNT // 2)
@settings(max_examples=EXAMPLE_COUNT)
@given_seed
def test_any_recipe_can_be_analysed_and_changed(op, seed):
    case = generate_case(op, seed)
    for runtime, result in iterate_results(case):
        analysis = case.analyse(runtime)
        assert analysis.saturated + analysis.wrapped == np.count_nonzero(analysis.saturation)
        derived_runtime = ax.what_if(runtime, rounding="FLOOR", overflow="WRAP")
        output = case.run(derived_runtime).data
        assert (output.shape, output.dtype) == (result.shape, result.data.dtype)
        assert have_same_bits(
            np.asarray(case.trace(0, derived_runtime)[-1].value), np.asarray(output.flat[0])
        )


def test_properties_hold_with_bounds_checks():
    command = [sys.executable, "-m", "pytest", "-q", "-x", __file__, "-k", "run_equals_trace"]
    environment = {"NUMBA_BOUNDSCHECK": "1", "PROPERTY_EXAMPLES": "4", "PYTEST_ADDOPTS": ""}
    process = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout


def test_custom_runtime_overrides_one_operator():
    custom_runtime = ax.Runtime("mine", base="acl-reference", listed=False)

    @custom_runtime.models("add")
    def add(case):
        return case.recipe("acl-reference").swap("round", ax.steps.Round("FLOOR"))

    x = ax.Tensor(np.full(5000, 3), ax.QASYMM8(1))
    case = ax.add(x, x, ax.QASYMM8(4))
    assert (case.run(custom_runtime)[0], case.run("acl-reference")[0]) == (1, 2)
    assert ax.multiply(x, x, ax.QASYMM8(1)).run(custom_runtime)[0] == 9


def test_redefined_model_takes_effect_and_must_match_the_output_type():
    custom_runtime = ax.Runtime("mine", listed=False)
    case = ax.add(np.uint8([1, 200]), np.uint8([2, 100]))
    total = ax.steps.Read("a"), ax.steps.Read("b"), ax.steps.Sum(np.int32)
    for overflow, expected in (("SATURATE", 255), ("WRAP", 44)):
        recipe = ax.Recipe((*total, ax.steps.Narrow(np.uint8, overflow)), case.shape)
        custom_runtime.models("add")(lambda case, recipe=recipe: recipe)
        assert case.run(custom_runtime)[1] == expected
    custom_runtime.models("add")(lambda case: ax.Recipe(total, case.shape))
    with pytest.raises(ValueError, match="end with Narrow"):
        case.run(custom_runtime)
    for name in ax.all_runtimes():
        with pytest.raises(ValueError, match="built in"):
            ax.Runtime(name)
