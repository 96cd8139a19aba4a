import io
import json
import subprocess
import sys

import numpy as np
import pytest

import acl_explore as ax
from acl_explore.cli import main
from acl_explore.core.io.case_file import from_spec
from tests.diagnosis.cases import (
    create_codes,
    create_convolution,
    replace_input_type,
)
from tests.diagnosis.faults.case_specs import OPERATORS, generate_case_spec


def test_match_has_no_findings():
    case = create_convolution()
    diagnosis = ax.diagnose(case, case.run())
    assert (diagnosis.verdict, diagnosis.findings, diagnosis.differences) == ("match", [], 0)


def test_tell_apart_distinguishes_alternatives():
    case = replace_input_type(create_convolution(), offset=128).replace(
        padding=0, out=ax.QASYMM8(0.9, 100)
    )
    diagnosis = ax.diagnose(case, replace_input_type(case, offset=0).run())
    assert {"offset", "signedness"} <= {finding.cause for finding in diagnosis.findings}
    experiment = diagnosis.tell_apart()
    first, second = experiment.outputs.values()
    assert not np.array_equal(first, second)
    assert np.array_equal(first, replace_input_type(experiment.case, offset=0).run())


def test_trace_marks_first_different_step():
    case = create_convolution()
    observed = case.replace(out=ax.QASYMM8(0.13, 107)).run().data
    comparison = ax.diagnose(case, observed).trace((0, 4, 4, 2))
    expected, actual = comparison.pairs[comparison.first_difference]
    assert (expected.name, actual.value - expected.value) == ("add the output's offset", 7)
    assert comparison.pairs[-1][1].value == observed[0, 4, 4, 2]


def test_chart_locates_unexplained_differences():
    case = create_convolution()
    observed = case.run().data.copy()
    observed[0, ::2, 1::3, 7] += np.arange(1, 16, dtype=np.uint8).reshape(5, 3)
    diagnosis = ax.diagnose(case, observed)
    assert diagnosis.verdict == "unexplained"
    assert np.flatnonzero(diagnosis.distribution.by_channel).tolist() == [7]
    assert "<svg" in diagnosis._repr_html_()


def test_smallest_case_reproduces_bug(tmp_path):
    case = create_convolution()
    reproducer = ax.diagnose(case, replace_input_type(case, offset=-120).run()).smallest
    assert reproducer.case.shape == (1, 1, 1, 1)
    faulty = reproducer.case.observed["faulty"]
    assert faulty == replace_input_type(reproducer.case, offset=-120).run().data
    assert faulty != reproducer.case.run().data

    assert len(reproducer.save(tmp_path)) == 3
    assert ax.Case.load(tmp_path / "case.npz") == reproducer.case
    network = ax.Network.load(tmp_path / "case.tflite")
    assert network.run(reproducer.case.arrays["x"]).output.data == reproducer.case.run().data
    with pytest.raises(FileExistsError):
        reproducer.save(tmp_path)
    names = {}
    exec((tmp_path / "test_case.py").read_text(), names)
    with pytest.raises(AssertionError, match="1 of 1 element differs"):
        names["test_conv2d"]()


def test_assert_matches_raises_with_diagnosis():
    case = create_convolution(activation="RELU")
    ax.testing.assert_matches(case, case.run())
    with pytest.raises(AssertionError, match="the RELU was left out"):
        ax.testing.assert_matches(case, case.replace(activation=None).run(), allow="rounding")
    truncated = case.run(ax.what_if(rounding="TO_ZERO"))
    ax.testing.assert_matches(case, truncated, allow="rounding")
    with pytest.raises(AssertionError, match="truncated"):
        ax.testing.assert_matches(case, truncated)
    with pytest.raises(ValueError, match="a cause to allow"):
        ax.testing.assert_matches(case, truncated, allow="roundng")


@pytest.mark.parametrize("op", OPERATORS)
def test_report_renders_for_each_operator(op):
    case = from_spec(*generate_case_spec(np.random.default_rng(1), op, "small"), ax.Case)
    name, x = next(iter(case.inputs.items()))
    wrong = case.replace(**{name: ax.Tensor(np.flip(x.data), x.type)}).run("acl-neon").data
    for observed in (wrong, np.zeros_like(wrong), np.full(wrong.shape, np.nan)):
        diagnosis = ax.diagnose(case, observed)
        assert diagnosis.sentence in str(diagnosis)
        assert "<svg" in diagnosis._repr_html_()
        assert diagnosis.to_json()["differences"] == diagnosis.differences > 0


def test_command_writes_json_files_and_exit_codes(tmp_path, capsys, monkeypatch):
    case, path = create_convolution(), str(tmp_path / "case.npz")
    case.replace(observed={"board": case.run().data}).save(path)
    assert main(["diagnose", path]) == 0
    case.replace(bias=None).run().data.tofile(dump := str(tmp_path / "out.bin"))
    capsys.readouterr()
    files = ["--smallest", str(tmp_path / "small"), "--picture", str(tmp_path / "where.png")]
    assert main(["diagnose", path, dump, "--json", *files]) == 1
    report = json.loads(capsys.readouterr().out)
    assert (report["findings"][0]["cause"], len(report["written"])) == ("bias", 4)
    assert (tmp_path / "where.png").read_bytes().startswith(b"\x89PNG")
    assert main(["diagnose", path, dump, "--allow", "bias"]) == 0
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"1, 2, 3")))
    assert main(["diagnose", path, "-"]) == 2
    assert "3 elements" in capsys.readouterr().err


def test_diagnose_rejects_array_as_case():
    with pytest.raises(ValueError, match="as a Case"):
        ax.diagnose(np.zeros(3), np.ones(3))


@pytest.mark.parametrize(
    "runtime", ["xnnpack-x86", ax.what_if("litert-reference", rounding="FLOOR")]
)
def test_smallest_case_keeps_runtime(runtime, tmp_path):
    case = create_convolution()
    diagnosis = ax.diagnose(case, case.replace(bias=None).run(runtime), runtime)
    diagnosis.smallest.save(tmp_path)
    reopened = ax.diagnose(ax.Case.load(tmp_path / "case.npz"))
    assert (reopened.runtime, reopened.findings[0].cause) == (diagnosis.runtime, "bias")
    assert f"runtime={diagnosis.runtime!r}" in diagnosis.smallest.test


def test_unexplained_output_is_not_called_correct(tmp_path, capsys):
    case, path = create_convolution(), str(tmp_path / "case.npz")
    case.replace(observed={"board": create_codes(case.shape, 9).data}).save(path)
    assert main(["diagnose", path, "--smallest", str(tmp_path / "small")]) == 1
    assert "no cause was identified" in capsys.readouterr().err


def test_diagnosing_does_not_import_matplotlib():
    code = (
        "import sys, acl_explore as ax; case = ax.add([1., 2.], [3., 4.]);"
        "str(ax.diagnose(case, [0., 0.])); sys.exit('matplotlib' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
