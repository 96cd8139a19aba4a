import contextlib
import io
import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import acl_explore as ax
from acl_explore.core.io import case_file
from acl_explore.core.io.code_generation import generate_case_code
from tests.support.recorded import DATA_DIRECTORY

FORMAT_1 = DATA_DIRECTORY / "format-1.npz"


def test_load_reads_every_field_of_format_1():
    """The file is never written again: it represents the files that users have saved."""
    case = ax.Case.load(FORMAT_1)
    assert (case.op, case.shape, case.attrs["rounding"]) == ("multiply", (2, 3), "TO_NEAREST_UP")
    assert case.inputs["a"] == ax.Tensor([[10, 11, 13], [0, 90, 255]], ax.QASYMM8(0.5, 10))
    assert case.inputs["b"].source.tolist() == [0.25, 1.1, 2]
    assert np.array_equal(case.observed["board"], case.run("acl-reference"))
    assert case.refused == {"acl-neon": "Scale value not supported"}


def test_save_preserves_every_key(tmp_path):
    case = ax.Case.load(FORMAT_1)
    case.save(tmp_path / "no suffix")
    with np.load(FORMAT_1) as old, np.load(tmp_path / "no suffix") as new:
        assert json.loads(str(old["case"])) == json.loads(str(new["case"]))
        assert all(np.array_equal(old[key], new[key]) for key in old if key != "case")


def test_save_round_trips_invalid_case(tmp_path):
    case = ax.add(np.ones(2), np.ones(3))
    case.save(tmp_path / "bad.npz")
    assert ax.Case.load(tmp_path / "bad.npz").validate() == case.validate() != []


def test_failed_save_preserves_existing_file(tmp_path, monkeypatch):
    path, case = tmp_path / "case.npz", ax.Case.load(FORMAT_1)
    case.save(path)
    content = path.read_bytes()

    def write_partially(file, **arrays):
        file.write(b"half")
        raise OSError("disk full")

    monkeypatch.setattr(np, "savez_compressed", write_partially)
    with pytest.raises(OSError, match="disk full"):
        case.save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [content]


def build_modified_file(change):
    with np.load(FORMAT_1) as file:
        arrays = dict(file)
    spec = json.loads(str(arrays["case"]))
    change(spec, arrays)
    np.savez(buffer := io.BytesIO(), **{**arrays, "case": json.dumps(spec)})
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda spec, arrays: spec.update(format=2), "format is 2"),
        (lambda spec, arrays: spec.update(op="convolve"), "operator must be"),
        (lambda spec, arrays: spec["inputs"]["a"].update(scale=0), "a: scale"),
        (lambda spec, arrays: spec.update(attributes={}), "'attributes'.*Did you mean attrs"),
        (lambda spec, arrays: spec["inputs"]["a"].update(ofset=1), "a: .*Did you mean offset"),
        (lambda spec, arrays: spec["output"].update(dims=[2]), "no field 'dims'"),
        (lambda spec, arrays: spec["inputs"]["a"].update(zero_point=3), "only one"),
        (lambda spec, arrays: arrays.update(bias=[1]), "'bias' would be ignored"),
        (lambda spec, arrays: arrays.pop("b"), "lacks 'b'"),
        (lambda spec, arrays: arrays.update(a=arrays["a"] + 300.0), "a: QASYMM8 holds"),
        (lambda spec, arrays: arrays.update(a=np.array([print], object)), "pickle"),
    ],
)
def test_load_names_cause_of_invalid_file(change, message):
    with pytest.raises(ax.FormatError, match=message):
        case_file.load_case(build_modified_file(change), ax.Case)


def test_load_rejects_oversized_header_before_allocation():
    header = {"descr": "u1", "fortran_order": False, "shape": (2**50,)}
    with (
        zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive,
        archive.open("a.npy", "w") as file,
    ):
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(ax.FormatError, match="needs 1,125"):
        case_file.load_case(buffer.getvalue(), ax.Case)


@given(st.data())
def test_corrupt_bytes_give_original_case_or_format_error(data):
    content = bytearray(FORMAT_1.read_bytes())
    for _ in range(data.draw(st.integers(0, 3))):
        content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    end = data.draw(st.none() | st.integers(0, len(content)))
    with contextlib.suppress(ax.FormatError):
        assert case_file.load_case(bytes(content[:end]), ax.Case) == ax.Case.load(FORMAT_1)


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["", "S32", "add", "a"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "dtype"]), inner)
    ),
    max_leaves=4,
)


@given(st.data(), JSON)
def test_arbitrary_field_gives_usable_case_or_format_error(data, value):
    def change(spec, arrays):
        parent = data.draw(
            st.sampled_from(
                [spec, spec["inputs"], spec["inputs"]["a"], spec["output"], spec["attrs"]]
            )
        )
        parent[data.draw(st.sampled_from([*parent, "axis"]))] = value

    with contextlib.suppress(ax.FormatError):
        case = case_file.load_case(build_modified_file(change), ax.Case)
        assert case.validate("acl-reference") or case.run("acl-reference").shape == case.shape


def test_load_accepts_zero_point_as_offset():
    def rename_offset(spec, arrays):
        spec["inputs"]["a"]["zero_point"] = spec["inputs"]["a"].pop("offset")

    assert ax.Case.load(build_modified_file(rename_offset)) == ax.Case.load(FORMAT_1)


def test_load_rejects_conflicting_duplicate_field():
    np.savez(buffer := io.BytesIO(), case='{"format": 1, "op": "add", "op": "subtract"}')
    with pytest.raises(ax.FormatError, match="'op' two different values"):
        ax.Case.load(buffer.getvalue())


def test_replace_copies_observed_array():
    buffer = np.int32([3])
    case = ax.add([1], [2]).replace(observed={"board": buffer})
    buffer[0] = 0
    assert case.observed["board"].tolist() == [3]


@pytest.mark.parametrize("name", ["work.ipynb", "kernel.py", "Makefile", "weights.npz"])
def test_save_preserves_unrelated_file(tmp_path, name):
    with (tmp_path / name).open("wb") as file:
        np.savez(file, weights=[1]) if name.endswith(".npz") else file.write(b"text")
    content = (tmp_path / name).read_bytes()
    with pytest.raises((FileExistsError, ValueError), match=r"not a case file|ends in \.npz"):
        ax.add([1], [2]).save(tmp_path / name)
    assert (tmp_path / name).read_bytes() == content


def test_save_rejects_suffix_of_other_format(tmp_path):
    with pytest.raises(ValueError, match=r"ends in \.npz, not \.h"):
        ax.add([1], [2]).save(tmp_path / "golden.h")
    assert not list(tmp_path.iterdir())


def test_saved_case_and_generated_code_keep_runtime(tmp_path):
    runtime = ax.what_if("litert-reference", rounding="FLOOR", overflow="WRAP")
    case = ax.quantize([0.7, 300.0], ax.QASYMM8(1)).replace(runtime=runtime)
    case.save(tmp_path / "case.npz")
    namespace = {}
    exec(generate_case_code(case), namespace)
    for copy in ax.Case.load(tmp_path / "case.npz"), namespace["case"]:
        assert copy.run().data.tolist() == [0, 44]
        assert copy.run().runtime == runtime.name
