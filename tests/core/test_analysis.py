import numpy as np
import pytest

import acl_explore as ax
from acl_explore.core.analysis.distributions import compute_channel_errors


def build_product_case(size, **attrs):
    rng = np.random.default_rng(0)
    a, b = (ax.encode(rng.normal(size=size)) for _ in "ab")
    return ax.multiply(a, b, ax.QASYMM8(0.01, 100), **attrs)


@pytest.mark.parametrize("size", [300, 10_001])
def test_analysis_equals_numpy_calculation(size):
    case = build_product_case(size)
    a, b, analysis = case.inputs["a"], case.inputs["b"], case.analyse("acl-reference")
    exact, original = (case.output.to_codes(x) for x in (a.real * b.real, a.source * b.source))
    status = (exact > 255.5).astype(int) - (exact < -0.5)
    error = analysis.result.data - exact
    assert np.array_equal(analysis.saturation, status)
    assert (analysis.saturated_high, analysis.saturated_low) == (
        (status > 0).sum(),
        (status < 0).sum(),
    )
    assert analysis.saturated > 0 == analysis.wrapped
    parts = {
        "input": exact - original,
        "rounding": error * (status == 0),
        "clipping": error * (status != 0),
        "total": analysis.result.data - original,
    }
    for name, e in parts.items():
        sqnr = 10 * np.log10(np.sum((original - 100) ** 2) / np.sum(e**2))
        expected = np.abs(e).max(), np.abs(e).mean(), e.mean(), np.sqrt(np.mean(e**2)), sqnr
        assert getattr(analysis, name)[:5] == pytest.approx(expected)
    assert analysis.total.real.max == pytest.approx(analysis.total.max * 0.01)
    assert np.allclose(analysis.error, parts["total"])


def test_status_distinguishes_wrap_and_saturation():
    a, b = np.int16([200, -200, 3, 2]), np.int16([200, 200, 3, 16384])
    assert ax.multiply(a, b, overflow="WRAP").analyse().saturation.tolist() == [2, -2, 0, 2]
    assert ax.multiply(a, b).analyse().saturation.tolist() == [1, -1, 0, 1]


def test_wrap_onto_limit_counts_as_wrap():
    case = ax.multiply(
        np.uint8([2, 7, 16]), np.uint8([255, 73, 16]), overflow="WRAP"
    )  # 510, 511, 256
    assert case.analyse().saturation.tolist() == [2, 2, 2]


def test_truncation_to_maximum_is_not_saturation():
    case = ax.multiply(np.uint8([73]), np.uint8([7]), scale=0.5)  # 255.5
    assert case.analyse().saturated == 0
    assert case.replace(rounding="TO_NEAREST_UP").analyse("acl-reference").saturated_high == 1


def test_non_finite_values_are_excluded_from_errors():
    analysis = ax.quantize([np.nan, 1.25, -np.inf], ax.QASYMM8(1)).analyse()
    assert (analysis.not_finite, analysis.total.max) == (2, 0.25)
    assert "2 not finite" in repr(analysis)


def test_integer_product_has_no_error():
    a = ax.Tensor([300, -7], ax.QSYMM16(0.01))
    assert ax.multiply(a, a, ax.S32).analyse().total.max == 0


def test_per_channel_output_uses_each_scale():
    case = ax.quantize([[0.26, 300], [2.6, -1]], ax.QSYMM8_PER_CHANNEL([0.1, 1], axis=0))
    analysis = case.analyse("onnxruntime-x86")
    assert analysis.saturation.tolist() == [[0, 1], [0, 0]]
    assert analysis.rounding.max == pytest.approx(0.4, abs=1e-5)
    assert "code 2.6000" in repr(case.trace((1, 0), "onnxruntime-x86"))


def test_activation_bound_near_limit_is_not_saturation():
    x = ax.Tensor([250], ax.QASYMM8(0.1))
    case = ax.add(x, x, ax.QASYMM8(6 / 255.3), activation="RELU6")
    assert case.analyse("litert-reference").saturated == 0
    assert case.replace(out=ax.QASYMM8(6 / 300)).analyse("litert-reference").saturated == 1


def test_title_does_not_round_one_element_to_zero_percent():
    real = np.r_[np.zeros(100_000, np.float32), np.float32(300)]
    assert "1 saturated high (<0.01%)" in ax.quantize(real, ax.QASYMM8(1)).analyse().title()


@pytest.mark.parametrize("runtime", ["acl-neon", "litert-reference"])
@pytest.mark.parametrize("attrs", [{"activation": "RELU6"}, {"bounds": (100, 160)}])
def test_clamped_element_is_not_reported_as_overflow(runtime, attrs):
    x, weights = ax.Tensor([[0], [255]], ax.QASYMM8(1, 128)), ax.Tensor([[1]], ax.QASYMM8(1))
    analysis = ax.fully_connected(x, weights, out=ax.QASYMM8(0.1, 100), **attrs).analyse(runtime)
    assert analysis.result.data.ravel().tolist() == [100, 160]
    assert not analysis.saturation.any()


@pytest.mark.parametrize("dtype", [ax.QSYMM4, ax.QASYMM8, ax.FP8_E4M3])
@pytest.mark.parametrize("granularity", [{}, {"axis": 0}, {"axis": 1}, {"block_size": 4}])
def test_sqnr_is_in_real_units_at_every_granularity(dtype, granularity):
    real = (1 + np.random.default_rng(0).standard_t(1, (8, 16))).astype(np.float32)
    case = ax.quantize(real, ax.fit(real, dtype, **granularity))
    analysis = case.analyse("onnx-reference")
    signal = real.astype(np.float64)
    noise = case.output.to_real(analysis.result.codes) - signal
    expected = 10 * np.log10(np.sum(signal**2) / np.sum(noise**2))
    assert analysis.total.sqnr == pytest.approx(expected, abs=1e-3)
    expected_by_channel = 10 * np.log10(np.sum(signal**2, 0) / np.sum(noise**2, 0))
    assert compute_channel_errors(analysis).sqnr == pytest.approx(expected_by_channel, abs=1e-3)
