import numpy as np
import pytest

import acl_explore as ax
from acl_explore.diagnosis.dumps.parsed_dump import ParsedDump
from tests.diagnosis.cases import (
    compute_exact_codes,
    convert_to_codes,
    create_codes,
    create_convolution,
    get_outcome,
)


def test_elided_text_is_diagnosed():
    case = create_convolution(12)
    diagnosis = ax.diagnose(case, str(case.replace(bias=None).run().data))
    assert get_outcome(diagnosis) == ("explained", "bias")
    assert f"only {6**3} of the 1,728 elements" in str(diagnosis)


def test_real_values_are_quantized():
    case = create_convolution()
    assert ax.diagnose(case, case.run().real).verdict == "match"
    assert ax.diagnose(case, case.run().data.astype(float)).verdict == "match"


def test_buffer_padding_is_removed():
    case = create_convolution()
    buffer = np.pad(case.run().data, [(0, 0), (0, 0), (2, 1), (4, 16)], constant_values=0xCD)
    diagnosis = ax.diagnose(case, buffer.ravel())
    assert get_outcome(diagnosis) == ("explained", "capture")
    assert "each 12 elements take up 32" in diagnosis.sentence


@pytest.mark.parametrize(
    ("corrupt", "hint"),
    [
        (lambda out: out[:-5], "967 elements.* has 972.* lacks 5 at its end"),
        (lambda out: np.r_[out[:3], out], "3 too many at its start"),
        (lambda out: out.view(np.int32), "4 times wider"),
        (lambda out: np.zeros(0), "no elements"),
        (lambda out: np.zeros(405), "x has that many"),
    ],
)
def test_size_mismatch_error_gives_reason(corrupt, hint):
    case = create_convolution()
    with pytest.raises(ax.FormatError, match=hint):
        ax.diagnose(case, corrupt(case.run().data.ravel()))


def test_out_of_range_indices_are_rejected():
    with pytest.raises(ax.FormatError, match="972"):
        ax.diagnose(create_convolution(), ParsedDump(np.array([1]), None, np.array([5000])))


def test_padded_rows_are_found_when_runtime_deviates_from_reference():
    case = ax.mean(create_codes((4, 6, 11, 17)), (1, 2), ax.QASYMM8(0.002, 95))
    rows = np.pad(convert_to_codes(case, np.rint(compute_exact_codes(case))), [(0, 0), (0, 3)])
    assert get_outcome(ax.diagnose(case, rows.ravel())) == ("explained", "capture")


def test_partial_dump_passes_only_if_allowed():
    case = create_convolution()
    log = "".join(f"out[{i}] = {code}\n" for i, code in enumerate(case.run().data.flat[:5]))
    diagnosis = ax.diagnose(case, log)
    assert (diagnosis.verdict, diagnosis.passes()) == ("incomplete", False)
    with pytest.raises(AssertionError, match="only 5 of the 972"):
        ax.testing.assert_matches(case, log)
    ax.testing.assert_matches(case, log, allow_partial=True)


def test_allowed_cause_does_not_pass_partial_dump():
    case = create_convolution(12)
    text = str(case.run(ax.what_if(rounding="FLOOR")).data)
    assert not ax.diagnose(case, text).passes("rounding")
    assert ax.diagnose(case, text, allow_partial=True).passes("rounding")


@pytest.mark.parametrize(
    ("stated", "actual", "message"),
    [
        ({"padding": 0}, {"padding": 1}, r"With padding=\(\(1, 1\), \(1, 1\)\) .* 100%"),
        ({"padding": 1}, {"padding": 0}, r"With padding=\(\(0, 0\), \(0, 0\)\) .* 100%"),
        ({"stride": 2}, {"stride": 1}, r"With stride=\(1, 1\)"),
        ({"padding": 0}, {"stride": 2}, "With stride=.* and padding="),
    ],
)
def test_size_that_fits_other_attributes_is_reported_first(stated, actual, message):
    case = create_convolution()
    with pytest.raises(ax.FormatError, match=message):
        ax.diagnose(case.replace(**stated), case.replace(**actual).run().data.ravel())


def test_fractions_off_the_grid_are_rejected():
    case = create_convolution()
    with pytest.raises(ax.FormatError, match="neither codes"):
        ax.diagnose(case, case.run().real.round(1))


@pytest.mark.parametrize(
    ("dtype", "values", "radix", "word_format"),
    [
        (ax.U8, [0x11, 0x79, 0x20, 0x45], "hex", "{:02x}"),
        (ax.U8, [0x5, 0x79, 0x20, 0x45], "hex", "{:x}"),
        (ax.QASYMM8_SIGNED(1), [-128, -103, 0x20, 0x45], "hex", "{:02x}"),
        (ax.U8, [0o177, 0o200, 0o377, 0o145], "octal", "{:03o}"),
        (ax.F32, [3, 4, 0, 8], "hex", "{:x}"),
        (ax.F16, [1.5, 2, 3, 4], "hex", "{:04x}"),
    ],
)
def test_bit_patterns_that_look_decimal_are_not_blamed(dtype, values, radix, word_format):
    x = ax.Tensor(values, dtype)
    case = ax.reshape(x, (2, 2))
    text = " ".join(map(word_format.format, x.data.view(f"u{x.data.itemsize}").tolist()))
    with pytest.raises(ax.FormatError, match=f"may be decimal or {radix}"):
        ax.diagnose(case, text)
    assert ax.diagnose(case, " ".join(map(str, values))).verdict == "match"


def test_wrong_decimals_that_look_like_hex_are_diagnosed():
    case = ax.reshape(ax.Tensor([11, 79, 20, 45, 33, 68], ax.U8), (2, 3))
    assert get_outcome(ax.diagnose(case, "11 45 79 33 20 68")) == ("explained", "layout")


@pytest.mark.parametrize("mask", [0x0F, 0xFF])
def test_4_bit_codes_match_with_or_without_sign_extension(mask, tmp_path):
    case = ax.quantize(np.linspace(-1, 1, 8, dtype="f4"), ax.QSYMM4(1 / 7))
    patterns = case.run().codes.view(np.uint8) & mask
    patterns.tofile(path := tmp_path / "out.bin")
    assert ax.diagnose(case, path).verdict == "match"
    assert ax.diagnose(case, " ".join(map(hex, patterns))).verdict == "match"


@pytest.mark.parametrize("text", ["0,5", "1,5\n", "0,5\n1,17\n", "1,5\r\n2,17"])
def test_short_indexed_csv_is_not_read_with_decimal_commas(text):
    case = ax.reshape(np.float32([5, 17][: text.count(",")]), (-1,))
    with pytest.raises(ax.FormatError, match="decimal mark or follow an index"):
        ax.diagnose(case, text)
