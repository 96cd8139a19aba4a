import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from acl_explore.core.recipes.accumulate import Accumulate
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.steps import Add, Narrow
from acl_kernels import convolve, schedule, threads, winograd
from acl_kernels.target import TARGET
from acl_kernels.windows import Windows
from tests.core.accumulate_cases import check_kernels, compute_naive_sums, generate_accumulate_step


def create_layer(size=24, channels=16, outputs=80, kernel=3, depthwise=False, **changes):
    rng = np.random.default_rng(0)
    square = [(n, n) for n in (kernel, 1, 1, kernel // 2, size)]
    windows = Windows(1, (size, size), channels, *square)
    shape = (kernel, kernel, outputs) if depthwise else (kernel, kernel, channels, outputs)
    filters = rng.integers(0, 256, shape, np.uint8)
    x = rng.integers(0, 256, windows.input_shape, np.uint8)
    step = Accumulate(windows, filters, (1, size, size, outputs), x.dtype, 7, 140)
    return replace(step, **changes), {"x": x}


def test_kernels_equal_the_naive_sum():
    assert check_kernels(range(1000, 1250)) > 240


@pytest.mark.parametrize("seed", range(60))
def test_values_samples_and_details_agree(seed):
    step, inputs = generate_accumulate_step(seed)
    if seed % 2:  # padding then holds the offset, which need not be a code
        step = replace(step, padding_value=None)
    expected = compute_naive_sums(step, inputs["x"])
    np.testing.assert_array_equal(step.values(inputs), expected, strict=True)
    indices = np.unravel_index(np.arange(0, expected.size, 3), expected.shape)
    np.testing.assert_array_equal(step.evaluate_at(inputs, indices), expected[indices], strict=True)

    last = tuple(n - 1 for n in step.shape)
    window, weights, products, *terms = step.get_details(inputs, last)
    assert window.value.shape == weights.value.shape == products.value.shape == window.padding.shape
    assert np.sum([term.value for term in terms], dtype=np.int32) == expected[last]
    bias = 0 if step.bias is None else step.bias[-1]
    assert (products.value.sum() + bias).astype(np.int32) == expected[last]


def test_window_details_mark_padding():
    step, inputs = create_layer(size=4, channels=1, padding_value=0)
    window = step.get_details(inputs, (0, 0, 3, 0))[0]
    assert window.padding[..., 0].tolist() == [[True] * 3, *[[False, False, True]] * 2]
    assert not window.value[window.padding].any()
    np.testing.assert_array_equal(window.value[1:, :2], inputs["x"][0, :2, 2:])


@pytest.mark.parametrize(("channels", "is_exact"), [(917, True), (918, False), (4000, False)])
def test_winograd_is_used_only_while_four_times_a_sum_fits_in_int32(channels, is_exact):
    filters = np.full((3, 3, channels, 11), 255, np.uint8)
    step, inputs = create_layer(11, channels, 11, filters=filters, weight_offset=0)
    x = np.full_like(inputs["x"], 255)
    assert winograd.is_faster(step.layer) == (TARGET.dot is None)
    assert winograd.is_exact(step.layer) == is_exact
    np.testing.assert_array_equal(step.values({"x": x}), compute_naive_sums(step, x))


@pytest.mark.parametrize("limit", [64, 65])
def test_small_weights_never_saturate(limit):
    filters = np.resize(np.int8([limit, -limit]), (3, 3, 16, 80))
    step, inputs = create_layer(size=6, filters=filters, weight_offset=0)
    x = np.full_like(inputs["x"], 255)
    np.testing.assert_array_equal(step.values({"x": x}), compute_naive_sums(step, x))


def test_concurrent_runs_do_not_share_intermediate_arrays():
    step, inputs = create_layer()
    images = [np.roll(inputs["x"], shift) for shift in range(4)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: step.values({"x": x}), images * 30))
    expected = [compute_naive_sums(step, x) for x in images]
    np.testing.assert_array_equal(results, expected * 30)


def test_int32_accumulator_wraps():
    depth = 70_001
    windows = Windows(2, (), depth, (), (), (), (), ())
    step = Accumulate(windows, np.full((depth, 3), 255, np.uint8), (2, 3), np.dtype(np.uint8))
    sums = step.values({"x": np.full((2, depth), 255, np.uint8)})
    assert (sums == 255 * 255 * depth - 2**32).all()


@pytest.mark.parametrize("depthwise", [False, True])
@pytest.mark.parametrize("count", [1, 2, 5])
def test_any_split_between_threads_gives_the_same_result(monkeypatch, count, depthwise):
    monkeypatch.setattr(threads, "MIN_WORK_PER_THREAD", 1)
    monkeypatch.setattr(threads, "MAX_WORK_PER_CHUNK", 20_000)
    step, inputs = create_layer(outputs=208, depthwise=depthwise)
    with threads.using_threads(count):
        np.testing.assert_array_equal(step.values(inputs), compute_naive_sums(step, inputs["x"]))


def test_long_run_returns_to_python_between_chunks(monkeypatch):
    """KeyboardInterrupt is handled only there."""
    chunks = []
    monkeypatch.setattr(schedule, "_run_tasks", lambda *arguments: chunks.append(arguments[:2]))
    step, inputs = create_layer(size=128, channels=512, outputs=512)
    with threads.using_threads(1):
        step.values(inputs)
    assert len([first for first, _ in chunks if first]) >= 2


@pytest.mark.parametrize("shape", [(), (80,), (1, 1, 80), (24, 1), (24, 24, 1), (24, 80)])
def test_parameters_of_any_shape(shape):
    step, inputs = create_layer()
    amount = np.random.default_rng(1).integers(-9999, 9999, shape, np.int32)[()]
    result = Recipe((step, Add(amount)), step.shape).run(inputs)
    np.testing.assert_array_equal(result, compute_naive_sums(step, inputs["x"]) + amount)


def test_recipe_rejects_input_of_another_shape_or_dtype():
    step, inputs = create_layer()
    recipe = Recipe((step, Add(np.int32(0))), step.shape)
    view = inputs["x"][:, ::-1]
    np.testing.assert_array_equal(recipe.run({"x": view}), compute_naive_sums(step, view))
    for invalid_input in (view[:, 1:], view.astype(np.int8)):
        with pytest.raises(ValueError, match="was planned for"):
            recipe.run({"x": invalid_input})


@pytest.mark.parametrize("shape", [(3, 3, 17, 80), (3, 4, 16, 80), (3, 3, 72)])
def test_mismatched_filter_shape_is_rejected(shape):
    step, inputs = create_layer(filters=np.zeros(shape, np.uint8), shape=(1, 24, 24, shape[-1]))
    with pytest.raises(ValueError, match="do not match"):
        step.values(inputs)


def test_compiled_step_can_be_pickled():
    step, inputs = create_layer()
    expected = step.values(inputs)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(step)).values(inputs), expected)


def test_small_layers_are_not_compiled(monkeypatch):
    monkeypatch.delattr(convolve, "convolve")
    step, inputs = create_layer(size=6, channels=3, outputs=4)
    result = Recipe((step, Narrow(np.int16)), step.shape).run(inputs)
    np.testing.assert_array_equal(
        result, compute_naive_sums(step, inputs["x"]).clip(-(2**15), 2**15 - 1)
    )


def test_large_padding_is_not_allocated():
    step, inputs = create_layer()
    large = (10**6, 10**6)
    step = replace(step, windows=replace(step.windows, dilation=large, before=large))
    np.testing.assert_array_equal(step.values(inputs), compute_naive_sums(step, inputs["x"]))


@pytest.mark.parametrize("padding_value", [0, 1000])  # the kernels, and NumPy
def test_no_full_im2col_matrix_is_allocated(padding_value):
    step, inputs = create_layer(
        size=96, channels=32, outputs=2, kernel=9, padding_value=padding_value
    )
    replace(step).values(inputs)  # compiling takes memory of its own
    tracemalloc.start()
    step.values(inputs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < step.windows.pixels * step.depth / 3
