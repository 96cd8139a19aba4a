import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_strategies

import acl_explore as ax
from acl_explore.core.io.text_decoding import decode_text
from acl_explore.diagnosis.dumps.reader import parse_dump, parse_text_dump, read_tensor
from tests.support.dump_forms import FORMS

ARRAY = np.array([[12, -3, 0], [127, -128, 45]], np.int8)

_rng = np.random.default_rng(0)
RANDOM_ARRAYS = [
    _rng.integers(0, 256, (4, 16)).astype(np.uint8),
    _rng.integers(-128, 128, (1, 3, 5, 6)).astype(np.int8),
    _rng.integers(-(2**15), 2**15, (4, 6)).astype(np.int16),
    _rng.integers(-(10**7), 10**7, (3, 2, 4)).astype(np.int32),
    _rng.normal(size=(3, 8)).astype(np.float32),
    _rng.normal(size=(2, 3, 4)).astype(np.float16),
]
# Outputs of faulty kernels that resemble a log prefix or an index.
REGULAR_ARRAYS = [
    np.zeros((4, 16), np.uint8),
    np.full((6, 3), 26, np.int8),
    np.arange(64, dtype=np.uint8).reshape(4, 16),
    np.repeat(np.arange(6, dtype=np.int8), 3).reshape(6, 3),
]


def parse_form(form, array):
    if isinstance(form, str):
        return parse_text_dump(form, array.dtype, array.shape)
    filename, content = form
    return parse_dump(content, array.dtype, array.shape, filename=filename)


def assert_values_equal(dump, array):
    expected = array.ravel()[slice(None) if dump.indices is None else dump.indices]
    assert dump.values.dtype == array.dtype
    assert dump.values.shape == expected.shape
    tolerance = 0 if dump.uncertainty is None else 2 * dump.uncertainty
    assert np.all(tolerance < 0.01)
    assert np.all(np.abs(dump.values.astype(float) - expected) <= tolerance)


@pytest.mark.parametrize("name", FORMS)
def test_form_gives_every_element(name):
    for array in RANDOM_ARRAYS:
        dump = parse_form(FORMS[name](array), array)
        assert dump.indices is None
        assert_values_equal(dump, array)


def test_constant_and_counting_outputs_are_never_misread():
    parsed_count = 0
    for array in REGULAR_ARRAYS:
        for format_array in FORMS.values():
            with contextlib.suppress(ax.FormatError):
                assert_values_equal(parse_form(format_array(array), array), array)
                parsed_count += 1
    assert parsed_count > 0.9 * len(REGULAR_ARRAYS) * len(FORMS)


@pytest.mark.parametrize("fraction", [0.37, 0.62, 0.8])
def test_truncated_text_has_only_correct_elements(fraction):
    located_count = 0
    for array in (RANDOM_ARRAYS[1], RANDOM_ARRAYS[4]):
        for format_array in FORMS.values():
            if not isinstance(text := format_array(array), str):
                continue
            with contextlib.suppress(ax.FormatError):
                dump = parse_form(text[: int(fraction * len(text))], array)
                assert dump.values.size < array.size, text
                if dump.indices is not None:
                    assert_values_equal(dump, array)
                    located_count += 1
    assert located_count > len(FORMS) / 2


def test_truncated_last_line_is_reported():
    dump = parse_dump("out[0] = 10\nout[1] = 20\nout[2] = 3", "uint8", (8,))
    assert (dump.indices.tolist(), dump.values.tolist()) == ([0, 1], [10, 20])
    assert "Line 3 has no newline" in dump.parser_notes[-1]


@pytest.mark.parametrize(
    "text",
    [
        f"[INFO] output, shape [2, 3]:\n{ARRAY}",
        "tensor([[ 1.0000, -0.5000, -0.2000],\n [12.5000, -13.0000,  4.3000]], size=(2, 3),\n"
        "dtype=torch.qint8, "
        "quantization_scheme=torch.per_tensor_affine, scale=0.1000, zero_point=2)",
        "const int8_t out[2][3] = { /* row 0 */ {12, -3, 0},\n {127, -128, 45}, // last\n};",
        "const int8_t expected[6] = {12, -3, 0, 127, -128, 45};",
        "0xc 0xfffffffd 0x0 0x7f 0xffffff80 0x2d",
        "0c fd 00 7f 80 2d",
        "".join(f"out[{i}] = {x:02x}\n" for i, x in enumerate(ARRAY.view(np.uint8).flat)),
        "00000000: 0cfd 007f 802d                           .....-",
        "00000000  0c fd 00 7f 80 2d                                 |.....-|\n00000006",
        "0x4010 <out>:\t12 '\\f'\t-3 '\\375'\t0 '\\000'\n"
        "0x4013 <out+3>:\t127 '\\177'\t-128 '\\200'\t45 '-'\n",
        "Output of layer 3\r\n\r\nc0;c1;c2\r\n12;-3;0\r\n;;\r\n127;-128;45\r\n",
        '"12","−3","0"\n"127","-128","45"\nDone.',
        ",0,1,2\n0,12,-3,0\n1,127,-128,45\n",
        ",0\n0,12\n1,-3\n2,0\n3,127\n4,-128\n5,45\n",
        "1.2e+01\t-3.0\t0\n127\t-128\t45.",
        "y =\n\n Columns 1 and 2:\n\n  12  -3\n  127  -128\n\n Column 3:\n\n  0\n  45\n",
        "# name: y\n# type: int8 matrix\n# ndims: 2\n 2 3\n 12\n 127\n -3\n -128\n 0\n 45\n",
        "INFO:root:output = [[12 -3 0]\nINFO:root: [127 -128 45]]\n",
        "\n".join(f"out[{i}] = {x} // odd?" for i, x in reversed(list(enumerate(ARRAY.flat)))),
    ],
)
def test_literal_text_gives_the_array(text):
    array = parse_dump(text, ax.QASYMM8_SIGNED, ARRAY.shape).to_array(ARRAY.shape)
    assert array.dtype == np.int8
    assert np.array_equal(array, ARRAY)


def test_repeated_lines_and_elements_are_expanded():
    expected = [7] * 12 + [1, 2]
    text = "0000000 07 07 07 07\n*\n0000014 01 02\n0000016\n"
    assert parse_dump(text, "uint8", (14,)).values.tolist() == expected
    assert parse_dump("$1 = {7 <repeats 12 times>, 1, 2}", "uint8").values.tolist() == expected


def test_paths_and_uploads_give_the_array(tmp_path):
    np.save(tmp_path / "f.npy", np.asfortranarray(ARRAY.astype(">i2")))
    ARRAY.tofile(tmp_path / "raw.BIN")
    (tmp_path / "t.csv").write_text("12,-3,0\n127,-128,45", encoding="utf-8-sig")
    for path in tmp_path.iterdir():
        assert np.array_equal(parse_dump(path, "int8", (2, 3)).to_array((2, 3)), ARRAY), path
        upload = parse_dump(path.read_bytes(), np.int8, (2, 3), filename=path.name)
        assert np.array_equal(upload.values, ARRAY.ravel())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("text", ["café\n", "2×3\n1 2 3\n", "\x1b[0m12 µs – 1\xa0234\r\n", ""])
def test_decode_text(text, encoding):
    assert decode_text(text.encode(encoding)) == text


def test_values_outside_the_type_are_not_cast():
    assert parse_dump("200 3", "int8").values.tolist() == [200, 3]
    assert parse_dump("1.5 3", "int8").values.tolist() == [1.5, 3]


@pytest.mark.parametrize("format_array", [str, repr, lambda x: str(x[0]), lambda x: str(x.ravel())])
def test_elided_print_locates_its_elements(format_array):
    array = np.arange(9 * 40 * 5, dtype=np.int16).reshape(1, 9, 40, 5)
    dump = parse_dump(format_array(array), "int16", array.shape)
    assert 6 <= dump.values.size < array.size
    assert np.array_equal(dump.values, dump.indices)


def test_acl_validation_log_locates_its_elements():
    entry = (
        "ERROR: Expectation 'compare<U>(target_value, reference_value, tolerance_value)' failed.\n"
        "CONTEXT:\n    id = {}\n    channel = 0\n    target = {}\n    reference = 7\n"
    )
    dump = parse_dump(entry.format("4,1", 9) + entry.format("0,2,1", 250), "uint8", (2, 3, 5))
    assert (dump.indices.tolist(), dump.values.tolist()) == ([9, 25], [9, 250])
    for planar in (True, False):  # the coordinates fit only as NCHW
        dump = parse_dump(entry.format("4,1,2", 9), "uint8", (1, 2, 5, 3), planar=planar)
        assert dump.indices.tolist() == [np.ravel_multi_index((0, 1, 4, 2), (1, 2, 5, 3))]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0,1235;-12,5000;nan", [5e-5, 5e-5, 0]),
        ("123 1.23 0.0123", [0.5, 5e-3, 5e-5]),
        ("1.23e+05 4.50e-03 0.00e+00", [500, 5e-6, 0]),
        ("1.3550 5.834183 0", [5e-5, 5e-7, 5e-7]),
        ("[0. 1. 3.]", [0, 0, 0]),
    ],
)
def test_uncertainty_is_half_the_last_printed_digit(text, expected):
    assert parse_dump(text, "F32", (3,)).uncertainty == pytest.approx(expected)


def test_check_precision_rejects_only_agreement_that_is_due_to_rounding():
    dump = parse_dump("0.000000 -0.000000 0.000000", "F32", (3,))
    with pytest.raises(ax.FormatError, match=r"too few digits.*%\.9g"):
        dump.check_precision(np.float32([1e-8, -2e-8, 3e-8]))
    dump.check_precision(np.float32([0, 0, 0]))
    dump.check_precision(np.float32([1e-8, 1, 3e-8]))


@pytest.mark.parametrize(
    ("text", "shape", "message"),
    [
        ("", None, "no line of numbers"),
        ("[1, 2, x, 4]", (4,), "'x' is not a number"),
        ("1 2 3\n4 5 b6\n7 8 9", (9,), "line 2: 'b6'"),
        ("n/a,2,3\n4,5,6", (6,), "line 1: 'n/a'"),
        ("1,2,3\n#DIV/0!,5,6", (6,), "line 2: '#div/0!'"),
        (",2,3\n4,5,6", (6,), "empty cell"),
        ("1,2,,4", (4,), "empty cell"),
        ('1,"1,200",3', None, "thousands"),
        ("1;1 200;3", None, "thousands"),
        ("[[1, 2], [3", None, "never closed"),
        ("a = [1, 2]\nb = [3, 4]", (2,), "2 sequences.*key="),
        ("expected: 1 2 3 4\nSegmentation fault\n", (4,), "none labelled as the output"),
        ("input: [1, 2, 3, 4]\n", (4,), "none labelled as the output"),
        ("out[0] = 1\nout[1] = 2\nout[0] = 3\nout[1] = 2\n", (2,), "one run|2 sequences"),
        ("0,12\n1,3-\n2,5\n", (3,), "may be negative"),
        ("12;(3);5", (3,), "may be negative"),
        ("index,value\n0,\n1,\n2,\n", (3,), "no values"),
        ("c2,c1,c0\n1,2,3\n4,5,6\n", (2, 3), "ascending order"),
        ("01 10 23", None, "hex or decimal"),
        ("1,2;3,4", None, "mixes commas"),
        ("[1, 2, ..., 9]", None, "shape is needed"),
        ("out[0] = n/a\nout[1] = n/a\n", (2,), "no line of numbers"),
        ("0: n/a\n1: n/a\n", (2,), "no line of numbers"),
        ("0,n/a\n1,n/a\n", (2,), "no line of numbers"),
        ("".join(f"c={i // 2} w={i % 2} v=7\n" for i in range(6)), (2, 3), "order of its axes"),
        ("0x1ffff", None, "more bits"),
        ("1.2e+04 3.4e+03", (2,), "too few digits"),
        (" 1 2\n*\n 3 4\n", (8,), "-v"),
        ("0000000 200 331   ~  \\a\n0000004\n", (2,), "characters"),
        ("00000000: 8182 8384  ....\n00000004: 8586 8788  ....\n", (4,), "endian.* or .*xxd -g1"),
        ("[" * 10**6, None, "nest"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_or_ambiguous_text_names_the_cause(text, shape, message):
    with pytest.raises(ax.FormatError, match=message):
        parse_dump(text, "int16", shape)


def test_read_tensor_has_the_type_and_shape():
    tensor_type = ax.QASYMM8_SIGNED(0.5, 3)
    assert read_tensor(repr(ARRAY), tensor_type) == ax.Tensor(ARRAY, tensor_type)
    assert read_tensor("input: 12 -3 0 127 -128 45", tensor_type, (2, 3)).shape == (2, 3)
    assert read_tensor("x = [1, 2]\nw = [3, 4]", ax.S32, 2, key="w").data.tolist() == [3, 4]
    assert read_tensor("4.5 -3.0 -1.5", tensor_type).data.tolist() == [12, -3, 0]


@pytest.mark.parametrize(
    ("text", "type_name", "expected"),
    [
        ("0x3f80 0xc020", "BF16", [1, -2.5]),
        ("0.1 -2.5", "BF16", [0.10009765625, -2.5]),
        (f"{2**62 + 1} -1", "S64", [2**62 + 1, -1]),
    ],
)
def test_read_tensor_supports_wide_and_narrow_types(text, type_name, expected):
    assert read_tensor(text, type_name, 2).codes.tolist() == expected


@pytest.mark.parametrize(
    ("text", "shape", "message"),
    [
        ("x[0] = 1\nx[1] = 2\n", (4,), "has 2 elements"),
        ("[[1, 2, 3], [4, 5, 6]]", (3, 2), "transpose"),
        ("1 -2", (2,), "does not fit"),
    ],
)
def test_read_tensor_rejects_another_tensor(text, shape, message):
    with pytest.raises(ax.FormatError, match=message):
        read_tensor(text, ax.U8, shape)


@given(
    numpy_strategies.arrays(
        st.sampled_from(["u1", "i1", "i4", "f4"]), numpy_strategies.array_shapes(max_dims=4)
    )
)
def test_numpy_print_round_trips(array):
    for format_array in (np.array_str, np.array_repr):
        with np.printoptions(floatmode="unique"):
            dump = parse_dump(format_array(array), array.dtype, array.shape)
        assert np.array_equal(dump.to_array(array.shape), array, equal_nan=True)


FRAGMENTS = [
    *"[]{}(),;|\n\t -.#*:", "...", "0x", "ff", "1", "23", "1e999", "nan", "inf", "e", "u", "/*",
    "9" * 40, "id = ", "target = ", "shape=(", "scale=", "zero_point=", "o[", "] = ", "²", "٣",
    "00000000: ", "0000010 ", "0", "Column 1\n",
]  # fmt: skip


@given(
    st.lists(st.sampled_from(FRAGMENTS), max_size=24).map("".join),
    st.sampled_from([None, "uint8", "int16", "float32"]),
    st.sampled_from([None, (), (4,), (2, 3)]),
)
def test_any_text_gives_a_dump_or_format_error(text, dtype, shape):
    try:
        dump = parse_text_dump(text, dtype, shape)
    except ax.FormatError as error:
        assert str(error)
    else:
        assert dump.values.ndim == 1
        assert dump.indices is None or dump.indices.shape == dump.values.shape


def test_quoted_csv_cells_may_have_thousands_separators():
    text = 'index,value\n0,"2,103"\n1,821\n2,"-1,382"\n'
    assert read_tensor(text, ax.S16, 3).data.tolist() == [2103, 821, -1382]
