"""fully_connected, gemmlowp, output_stage and the convolutions on ACL."""

import numpy as np
import pytest

import acl_explore as ax

FOR_BOTH_RUNTIMES = pytest.mark.parametrize("runtime", ["acl-neon", "acl-reference"])


def generate_tensor(*shape, tensor_type=None):
    tensor_type = tensor_type or ax.QASYMM8(0.05, 120)
    values = np.random.default_rng(shape).integers(
        tensor_type.dtype.low, tensor_type.dtype.high + 1, shape
    )
    return ax.Tensor(values, tensor_type)


def generate_floats(*shape, dtype=np.float32):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


@FOR_BOTH_RUNTIMES
def test_gemmlowp_adds_its_offsets(runtime):
    """ComputeLibrary #992."""
    a = ax.Tensor([[-2, -3], [124, 97]], ax.QASYMM8_SIGNED(1, 199))
    b = ax.Tensor([[4, -110], [64, -87]], ax.QASYMM8_SIGNED(1, 157))
    case = ax.gemmlowp(a, b)
    assert case.run(runtime).data.tolist() == [[75033, 22979], [117419, 35901]]
    assert case.reference().tolist() == [[75033, 22979], [117419, 35901]]


@FOR_BOTH_RUNTIMES
def test_24_11_rounds_twice_and_53_2_once(runtime):
    """tensorflow #25087."""
    case = ax.output_stage(7984, 1583594044, 9)
    assert case.run(f"{runtime}@24.11")[0] == 12
    assert case.run(f"{runtime}@53.2")[0] == 11
    assert round(case.reference()[0]) == 11


@FOR_BOTH_RUNTIMES
def test_encoded_and_real_multipliers_agree(runtime):
    """CMSIS-NN #184."""
    assert ax.output_stage(5523, 2026365287, 6).run(runtime)[0] == 81
    assert ax.output_stage(5523, 2026365287 / 2**37).run(runtime)[0] == 81


def test_fully_connected_is_gemmlowp_then_the_output_stage():
    x, weights = generate_tensor(5, 37), generate_tensor(19, 37, tensor_type=ax.QASYMM8(0.01, 131))
    bias = ax.encode_bias(generate_floats(19), x, weights)
    case = ax.fully_connected(x, weights, bias, activation="RELU")
    negated = (
        ax.Tensor(data, ax.QASYMM8(tensor.scale, -tensor.offset))
        for tensor, data in ((x, x.data), (weights, weights.data.T))
    )
    multiplier = np.float32(x.scale) * np.float32(weights.scale) / np.float32(case.output.scale)
    bounds = case.output.offset, 255
    stage = ax.output_stage(
        ax.gemmlowp(*negated).run(), multiplier, bias=bias, out=case.output, bounds=bounds
    )
    assert np.array_equal(stage.run().data, case.run().data)

    core = case.trace((3, 4))[0]
    details = {detail.name: detail.value for detail in core.details}
    assert (details["a_offset"], details["b_offset"]) == (-120, -131)
    assert details["row-sum correction"] == -131 * x.data[3].sum(dtype=int)
    assert details["column-sum correction"] == -120 * weights.data[4].sum(dtype=int)
    assert details["products"].sum() + bias[4] == core.value


@pytest.mark.parametrize(
    ("x", "out"),
    [((24,), (5,)), ((3, 24), (3, 5)), ((2, 3, 24), (2, 3, 5)), ((3, 2, 3, 4), (3, 5))],
)
def test_fully_connected_takes_any_rank_and_transposed_weights(x, out):
    x, weights = generate_tensor(*x), generate_tensor(5, 24)
    case = ax.fully_connected(x, weights)
    assert np.allclose(case.reference(), (x.real.reshape(-1, 24) @ weights.real.T).reshape(out))
    assert case.replace(weights=ax.Tensor(weights.data.T, weights.type), transposed=True).run() == (
        case.run()
    )


def test_odd_same_padding_goes_after():
    case = ax.conv2d(
        generate_tensor(1, 8, 7, 3), generate_tensor(4, 3, 3, 3), stride=2, padding="SAME"
    )
    assert case.attrs["padding"] == ((0, 1), (1, 1))
    assert case.shape == (1, 4, 4, 4)
    dilated_case = case.replace(dilation=2, stride=1)
    assert dilated_case.replace(padding=ax.same_padding(dilated_case)).shape == (1, 8, 7, 4)


def test_quantized_layer_reference_matches_float_layer():
    x, weights, bias = generate_floats(1, 6, 6, 3), generate_floats(4, 3, 3, 3), generate_floats(4)
    q_x, q_weights = ax.encode(x), ax.encode(weights, ax.QSYMM8_PER_CHANNEL)
    case = ax.conv2d(q_x, q_weights, ax.encode_bias(bias, q_x, q_weights))
    analysis = case.analyse()
    assert np.allclose(analysis.reference, ax.conv2d(x, weights, bias).reference())
    assert analysis.rounding.max <= 0.75


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"weights": generate_tensor(4, 3, 3, 2)},
            ["weights has shape (4, 3, 3, 2)", "(4, 3, 3, 3)"],
        ),
        (
            {"x": generate_tensor(6, 6, 3)},
            ["x has shape (6, 6, 3)", "(batch, height, width, channels)"],
        ),
        (
            {"x": generate_tensor(1, 2, 6, 3)},
            ["x has shape (1, 2, 6, 3)", "at least 3×3", "it is 2×6"],
        ),
        ({"bias": [1, 2, 3]}, ["bias has shape (3,)", "should have shape (4,)"]),
        ({"bias": generate_floats(4)}, ["bias is S32", "bias is F32", "encode_bias"]),
        (
            {
                "weights": generate_tensor(
                    4, 3, 3, 3, tensor_type=ax.QSYMM8_PER_CHANNEL([1, 2, 3], axis=3)
                )
            },
            ["weights has 3 scales, along axis 3", "should have 4, along axis 0"],
        ),
    ],
)
@FOR_BOTH_RUNTIMES
def test_rejection_names_tensor_actual_and_expected(runtime, change, message):
    case = ax.conv2d(generate_tensor(1, 6, 6, 3), generate_tensor(4, 3, 3, 3)).replace(**change)
    reasons = case.validate(runtime)
    (reason,) = reasons or [reasons.not_modelled]  # ACL does not check x's rank or the scales
    assert all(fragment in reason for fragment in message), reason


@pytest.mark.parametrize(
    ("attrs", "message"),
    [
        ({"stride": 0}, "stride must be an integer from 1"),
        ({"stride": (1, 1, 1)}, "should be a number, or 2 of them"),
        ({"padding": ((1, 2, 3), 0)}, "before and after"),
        ({"padding": "full"}, "same or valid"),
        ({"padding": 10**6}, "the limit is"),
    ],
)
def test_invalid_attributes_raise(attrs, message):
    with pytest.raises(ValueError, match=message):
        ax.conv2d(generate_tensor(1, 6, 6, 3), generate_tensor(4, 3, 3, 3), **attrs)


def test_conv3d_reasons_follow_acl_order():
    x, weights = generate_tensor(1, 4, 4, 4, 2), generate_tensor(2, 2, 2, 2, 3)
    assert "weights is missing" in ax.conv3d(x, None).validate()[0]
    violations = [
        ({"layout": "NCDHW"}, "the layout is NDHWC"),
        ({"output_layout": "NHWC"}, "the layouts are the same"),
        ({"x": np.zeros(x.shape, np.int32)}, "x is S32"),
        ({"weights": generate_floats(*weights.shape)}, "weights has x's type"),
        ({"dilation": 2}, "dilation is 1"),
        ({"bias": [1, 2]}, "bias has shape (2,)"),
        ({"out": ax.F32}, "the output is F32"),
    ]
    case, changes = ax.conv3d(x, weights), {}
    assert case.recipe().kernel == "CpuDirectConv3dKernel/neon_qasymm8_directconv3d"
    for change, message in reversed(violations):
        changes |= change
        assert message in case.replace(**changes).validate()[0]
    malformed_case = ax.Case("conv3d", case.inputs, case.output, shape=(1, 3, 3, 4, 3))
    assert "(1, 3, 3, 3, 3)" in malformed_case.validate()[0]


def test_known_bugs_are_reproduced_and_reported():
    case = ax.conv2d(generate_tensor(1, 7, 7, 3), generate_tensor(4, 2, 2, 3), dilation=2)
    neon, reference = case.run(), case.run("acl-reference")
    assert not neon.faults and "even kernel with dilation" in reference.faults[0]
    assert np.array_equal(neon[:, :-1, :-1], reference[:, 1:, 1:])

    one_row = ax.depthwise_conv2d(
        generate_tensor(1, 1, 5, 8), generate_tensor(1, 1, 1, 8), padding=1
    ).run()
    assert "first pixel" in one_row.faults[0]
    assert (one_row[0, 1, 1:-1] == one_row[0, 1, 1]).all()

    small_multiplier = ax.output_stage(np.full(17, 1000), 2**30, 34).run()
    assert (
        small_multiplier.data.tolist() == [0] * 16 + [125]
        and "modulo 32" in small_multiplier.faults[0]
    )


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_float_layers_are_bounded_not_exact(dtype):
    x, weights = generate_floats(70, 40, dtype=dtype), generate_floats(70, 40, dtype=dtype)[::-1]
    case = ax.fully_connected(x, weights)
    result = case.run()
    sequential_sum = np.cumsum(x[:, None] * weights, axis=-1, dtype=dtype)[..., -1]
    error = np.abs(sequential_sum.astype(float) - result.data)
    assert not result.exact and error.any() and (error <= result.bound).all()
    first_order = 43 * float(np.finfo(dtype).eps) / 2 * (np.abs(x, dtype=float) @ np.abs(weights).T)
    assert np.allclose(result.bound, first_order, rtol=0.03, atol=0)
    assert case.trace((3, 4))[-1].value == result[3, 4]


def test_fast_math_rounds_factors_to_bfloat16():
    case = ax.fully_connected([[1 + 2**-9, 3.0]], [[2.0, 1 + 3 * 2**-8]])
    runtime = "acl-neon:neoverse-v1"
    plain, fast = case.run(runtime), case.replace(fast_math=True).run(runtime)
    assert fast[0, 0] == 2 + 3 * (1 + 2**-6)
    assert 0 < abs(plain[0, 0] - fast[0, 0]) <= fast.bound[0, 0]
    assert case.replace(weight_format="OHWIo4i4_bf16", fast_math=True).run(runtime) == fast
    assert case.replace(weight_format="OHWIo8").run(runtime) == plain
    assert case.replace(fast_math=True).run("acl-neon:cortex-a76") == plain  # it has no BF16


def test_possible_overflow_gives_infinite_bound():
    result = ax.fully_connected(np.float16([[6e4, 6e4, -6e4]]), np.ones((1, 3), np.float16)).run()
    assert result[0, 0] == 6e4 and result.bound[0, 0] == np.inf


def test_float_trace_shows_window_and_padding():
    case = ax.depthwise_conv2d(
        generate_floats(1, 4, 4, 2), generate_floats(1, 3, 3, 4), padding="same"
    )
    total = case.trace((0, 0, 1, 3))[0]
    window, _, products = total.details
    assert window.padding.tolist() == [[True] * 3, [False] * 3, [False] * 3]
    assert np.array_equal(window.value[1:], case.arrays["x"][0, :2, :3, 1])
    assert products.value.sum() == pytest.approx(total.value)
