"""The references of transpose_conv2d, matmul, the resizes, svdf and lstm, and their fast paths."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import acl_explore as ax
from acl_explore.core.analysis.accumulator import compute_headroom
from acl_explore.core.recipes.execution import plan_execution
from acl_explore.operators.examples import build_example
from acl_explore.operators.lstm import lstm
from acl_explore.operators.recurrent import compute_next_state
from acl_explore.operators.svdf import svdf
from acl_explore.runtimes.accumulation import accumulate
from acl_kernels.pixel_gather import PixelGather
from acl_kernels.row_scans import find_row_maxima

RUNTIME = "litert-reference"
given_seed = given(seed=st.integers(0, 2**32))


def draw_codes(rng, shape, type):
    return ax.Tensor(rng.integers(type.dtype.low, type.dtype.high + 1, shape), type)


def assert_sums_equal(case, expected):
    recipe = ax.Recipe((accumulate(case),), case.shape)
    np.testing.assert_array_equal(case.reference(), expected)
    np.testing.assert_array_equal(compute_headroom(case, recipe).sums, expected)
    np.testing.assert_array_equal(
        recipe.evaluate_at(case.arrays, np.arange(expected.size)), expected.flat
    )
    for compiled in (False, True):
        np.testing.assert_array_equal(plan_execution(recipe, compiled)(case.arrays), expected)


@settings(max_examples=30)
@given_seed
def test_transposed_convolution_equals_scatter(seed):
    rng = np.random.default_rng(seed)
    size, kernel, stride, dilation = rng.integers(1, 5, (4, 2))
    full_size = (size - 1) * stride + (kernel - 1) * dilation + 1
    before, added = rng.integers(full_size), rng.integers(3, size=2)
    after = rng.integers(full_size - before)
    x = draw_codes(rng, (2, *size, 3), ax.QASYMM8(1, 9))
    weights = draw_codes(rng, (5, *kernel, 3), ax.QASYMM8(1, 120))
    attrs = {"stride": stride, "dilation": dilation, "output_padding": added}
    case = ax.transpose_conv2d(x, weights, out=ax.S32, padding=np.c_[before, after], **attrs)
    full = np.zeros((2, *(full_size + added), 5))
    for pixel in np.ndindex(*size):
        for tap in np.ndindex(*kernel):
            full[:, *(pixel * stride + tap * dilation)] += (
                x.real[:, *pixel] @ weights.real[:, *tap].T
            )
    assert_sums_equal(case, full[:, *map(slice, before, full_size + added - after, strict=True)])


@pytest.mark.parametrize(("kernel", "stride"), [(3, 2), (1, 3), (4, 2)])
def test_same_padding_multiplies_size_by_stride(kernel, stride):
    x, weights = np.ones((1, 5, 4, 2), np.float32), np.ones((3, kernel, kernel, 2), np.float32)
    case = ax.transpose_conv2d(x, weights, stride=stride, padding="same")
    assert case.shape == (1, 5 * stride, 4 * stride, 3)
    assert not case.validate(RUNTIME)


@pytest.mark.parametrize("transpose_a", [False, True])
@pytest.mark.parametrize("transpose_b", [False, True])
@pytest.mark.parametrize("depth", [1, 700])  # float32 holds a sum of 258 products exactly
def test_matmul_equals_numpy(transpose_a, transpose_b, depth):
    rng = np.random.default_rng(depth)
    a = ax.Tensor(rng.integers(250, 256, (3, 1, 4, depth)), ax.QASYMM8(1, 1))
    b = ax.Tensor(rng.integers(0, 6, (2, depth, 5)), ax.QASYMM8(1, 255))
    stored = (
        ax.Tensor(x.data.mT if is_transposed else x.data, x.type)
        for x, is_transposed in ((a, transpose_a), (b, transpose_b))
    )
    case = ax.matmul(*stored, ax.S32, transpose_a=transpose_a, transpose_b=transpose_b)
    assert_sums_equal(case, a.real @ b.real)


@pytest.mark.parametrize(
    ("function", "attrs", "expected"),
    [
        (ax.resize_bilinear, {}, [0, 6, 12, 12]),
        (ax.resize_bilinear, {"half_pixel_centers": True}, [0, 3, 9, 12]),
        (ax.resize_bilinear, {"align_corners": True}, [0, 4, 8, 12]),
        (ax.resize_nearest, {}, [0, 0, 12, 12]),
    ],
)
def test_resize_coordinates(function, attrs, expected):
    case = function(np.float32([0, 12]).reshape(1, 1, 2, 1), (1, 4), **attrs)
    assert case.reference().ravel() == pytest.approx(expected)


@pytest.mark.parametrize("dtype", [ax.QASYMM8, ax.QASYMM8_SIGNED, ax.QSYMM16, ax.F32])
@pytest.mark.parametrize("runtime", [RUNTIME, "litert-arm64", "xnnpack-x86"])
def test_blocked_resize_equals_its_steps(dtype, runtime):
    case = ax.resize_bilinear(ax.sample("normal", (2, 31, 20, 64), dtype), (101, 50))
    indices = np.random.default_rng(0).integers(np.prod(case.shape), size=3000)
    expected = case.recipe(runtime).evaluate_at(case.arrays, indices)
    np.testing.assert_array_equal(case.run(runtime).data.flat[indices], expected)


@pytest.mark.parametrize("pixel_size", [1, 2, 3, 4, 5, 8, 9, 16, 17, 32, 33, 64, 65])
def test_pixel_gather_equals_indexing(pixel_size):
    x = np.random.default_rng(pixel_size).integers(256, size=(2, 3, 4, pixel_size), dtype=np.uint8)
    rows, columns = np.array([2, 2, 0, 1, 1, 2]), np.array([3, 0, 0, 2, 3])
    np.testing.assert_array_equal(PixelGather(rows, columns)(x), x[:, rows][:, :, columns])
    with pytest.raises(IndexError, match="no pixel"):
        PixelGather(rows, columns)(x[:, :2])


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("length", [1, 5, 21, 256])
def test_row_maxima_equal_numpy(dtype, length):
    x = np.random.default_rng(length).integers(256, size=(3, 7, length)).astype(dtype) // 3 * 3
    np.testing.assert_array_equal(find_row_maxima(x[0]), x[0].argmax(1))


def test_lstm_reference_equals_worked_step():
    weights = [np.float32([[value]]) for value in (1, 2, 3, 4)]
    case = lstm(np.float32([[[0.5]]]), weights, weights, [np.float32([0.25])] * 4,
                output_state=np.float32([[-0.25]]), cell_state=np.float32([[2]]))  # fmt: skip
    input_gate, forget_gate, output_gate = 1 / (1 + np.exp([-0.5, -0.75, -1.25]))
    expected = output_gate * np.tanh(forget_gate * 2 + input_gate * np.tanh(1))
    assert case.reference().item() == pytest.approx(expected)


@pytest.mark.parametrize("op", ["svdf", "lstm"])
def test_integer_example_is_near_reference(op):
    assert build_example(op)[0].analyse(RUNTIME).rounding.rms < 2


def test_lstm_continues_from_next_state():
    case = build_example("lstm")[0]
    first, second = (
        ax.Tensor(x, case.inputs["x"].type) for x in np.split(case.arrays["x"], [5], 1)
    )
    state = compute_next_state(case.replace(x=first), RUNTIME)
    output = case.replace(x=second, **state).run(RUNTIME)
    np.testing.assert_array_equal(output, case.run(RUNTIME).data[:, 5:])


def test_svdf_shifts_its_memory():
    weights = np.float32([[2]]), np.float32([[1, 10, 100]])
    case = svdf(np.float32([[4]]), *weights, state=np.float32([[1, 2, 3]]))
    assert case.reference().item() == 832
    assert compute_next_state(case, RUNTIME)["state"].data.tolist() == [[2, 3, 8]]


def test_next_state_rejects_stateless_operator():
    with pytest.raises(ValueError, match="layer with a state"):
        compute_next_state(build_example("matmul")[0], RUNTIME)


@pytest.mark.parametrize(
    ("op", "changes", "message"),
    [
        ("transpose_conv2d", {"weights": np.ones((3, 8, 4, 4))}, "IOHW"),
        ("transpose_conv2d", {"padding": 25}, "large enough to crop"),
        ("matmul", {"transpose_b": True}, "try transpose_b=False"),
        ("matmul", {"b": np.ones((3, 24, 12))}, "broadcast"),
        ("arg_max", {"axis": 3}, "have an axis 3"),
        ("resize_bilinear", {"x": np.ones((4, 4))}, "4 dimensions"),
        ("svdf", {"rank": 5}, "multiple of rank=5"),
        ("svdf", {"state": np.ones((10, 8))}, "(10, 256)"),
        ("lstm", {"input_bias": None}, "input_bias is missing"),
        ("lstm", {"cell_state": np.ones((1, 16))}, "(2, 16)"),
    ],
)
def test_shape_error_names_its_cause(op, changes, message):
    assert message in build_example(op)[0].replace(**changes).shape_error
