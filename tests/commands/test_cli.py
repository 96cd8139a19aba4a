import json
import subprocess
import sys
from importlib.metadata import version

import numpy as np
import pytest

import acl_explore as ax
from acl_explore.cli import main


@pytest.fixture
def path(tmp_path):
    a = ax.Tensor([[7, 200, 0]], ax.QASYMM8(0.5))
    ax.multiply(a, a, ax.QASYMM8(1), scale=1 / 255, rounding="TO_NEAREST_UP").save(
        tmp_path / "c.npz"
    )
    return str(tmp_path / "c.npz")


def test_run_prints_and_saves_output(path, capsys, tmp_path):
    assert main(["run", path, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["data"] == [[0, 39, 0]]
    assert main(["run", path, "-o", str(tmp_path / "out.npy")]) == 0
    assert np.load(tmp_path / "out.npy").tolist() == [[0, 39, 0]]


@pytest.mark.parametrize("suffix", [".npy", ".bin"])
@pytest.mark.parametrize(
    "dtype", ["QSYMM4", "QASYMM2_SIGNED", "QASYMM4", "FP4_E2M1", "FP8_E5M2", "BF16", "QSYMM16"]
)
def test_saved_output_is_diagnosed_as_a_match(path, tmp_path, dtype, suffix):
    ax.quantize(np.linspace(-1, 1, 8), dtype).save(path)
    output_path = str(tmp_path / f"output{suffix}")
    assert main(["run", path, "-r", "onnx-reference", "-o", output_path]) == 0
    assert main(["diagnose", path, output_path, "-r", "onnx-reference"]) == 0


def test_diagnose_rejects_an_option_that_it_would_ignore(path, capsys):
    assert main(["diagnose", path, "out.npy", "--input", "x.npy"]) == 2
    assert "--input does not apply to a case" in capsys.readouterr().err


@pytest.mark.parametrize("index", [["0,1"], ["0", "1"], ["(0, -2)"], ["1"]])
def test_trace_accepts_index_forms(path, capsys, index):
    assert main(["trace", path, *index, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["steps"][-1]["value"] == 39


def test_exit_code_reports_outcome(path, capsys):
    assert main(["validate", path]) == 0
    ax.Case.load(path).replace(overflow="WRAP").save(path)
    assert main(["validate", path]) == 1
    assert "overflow=SATURATE" in capsys.readouterr().out
    assert main(["run", path]) == main(["run", "missing.npz"]) == main(["trace", path, "x"]) == 2
    assert "missing.npz" in capsys.readouterr().err
    ax.quantize(ax.encode([1.0]), ax.QSYMM8).save(path)
    assert main(["run", path]) == main(["validate", path]) == 3
    assert "not modelled" in capsys.readouterr().out


def test_version_is_printed(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out == f"acl-explore {version('acl-explore')}\n"


def test_validate_accepts_model_file(tmp_path, capsys):
    ax.small_network().save(tmp_path / "model.tflite")
    assert main(["validate", str(tmp_path / "model.tflite"), "-r", "litert-reference"]) == 0
    assert "accepts this network" in capsys.readouterr().out


def test_compare_runtimes_exits_with_1_if_outputs_differ(tmp_path, capsys):
    ax.quantize([0.5, 2.5], ax.QASYMM8(1)).save(path := str(tmp_path / "ties.npz"))
    assert main(["compare-runtimes", path, "--json"]) == 1
    assert len(json.loads(capsys.readouterr().out)["groups"]) > 1
    assert main(["compare-runtimes", path, "--targets", "xnnpack-x86", "onnxruntime-x86"]) == 0
    assert main(["compare-runtimes", path, "--targets", "litert-reference"]) == 0


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "acl_explore", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "validate" in process.stdout
    assert not [
        name for name in ("numba", "numpy", "matplotlib", "ipywidgets") if name in process.stderr
    ]
