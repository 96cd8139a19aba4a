"""Every instruction set gives the same bits. Numba fixes its target once in each process."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import llvmlite.binding as llvm
import pytest

from acl_kernels.target import select_target

IS_X86 = platform.machine() in ("x86_64", "AMD64")
AVX512 = "avx2 avx512f avx512vl avx512dq avx512bw"
LAYER_COUNT = 100
ROOT = Path(__file__).parents[2]
ARM_PYTHON = Path.home() / ".cache/arm-numba/python"  # from support/oracle/arm-numba.sh


def check_kernels_in_subprocess(python=sys.executable, layer_count=LAYER_COUNT, **settings):
    """Check the kernels under NUMBA_* `settings`; return the lane count and dot instruction."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith("NUMBA_")}
    process = subprocess.run(
        [python, "-m", "tests.core.accumulate_cases", str(layer_count)],
        env=environment | {f"NUMBA_{key}": value for key, value in settings.items()},
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    checked_count, lanes, dot = process.stdout.split()
    assert int(checked_count) > 0.9 * layer_count
    return int(lanes), dot


def test_generic_target():
    assert check_kernels_in_subprocess(CPU_NAME="generic") == (4, "None")


def test_native_target():
    check_kernels_in_subprocess()


@pytest.mark.skipif(not ARM_PYTHON.exists(), reason="optional: arm-numba.sh has not been run")
@pytest.mark.parametrize(("cpu", "has_sdot"), [("cortex-a76", True), ("cortex-a53", False)])
def test_arm_targets(cpu, has_sdot, monkeypatch):
    monkeypatch.setenv("ARM_CPU", cpu)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "kernels"))
    lanes, dot = check_kernels_in_subprocess(ARM_PYTHON, 30, CPU_NAME=cpu, CPU_FEATURES="")
    assert (lanes, "sdot" in dot) == (4, has_sdot)


@pytest.mark.parametrize(
    ("features", "lanes", "dot"),
    [("avx2", 8, False), ("avx2 avxvnni", 8, True), (AVX512, 16, False)],
)
def test_x86_targets(features, lanes, dot):
    if not (IS_X86 and all(llvm.get_host_cpu_features().get(name) for name in features.split())):
        pytest.skip(f"optional: this CPU lacks {features}")
    feature_list = ",".join(f"+{name}" for name in features.split())
    used_lanes, used_dot = check_kernels_in_subprocess(CPU_NAME="x86-64", CPU_FEATURES=feature_list)
    assert (used_lanes, "vpdpbusd" in used_dot) == (lanes, dot)


def test_disabled_feature_is_not_used():
    assert (
        select_target("x86_64-unknown-linux-gnu", "znver4", "+avx2,-avx512bw,-avx512vnni").dot
        is None
    )


@pytest.mark.parametrize(
    ("triple", "cpu", "features", "sdot"),
    [
        ("arm64-apple-darwin", "apple-m1", "", True),
        ("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon", True),
        ("aarch64-unknown-linux-gnu", "generic", "+dotprod", True),
        ("aarch64-unknown-linux-gnu", "cortex-a72", "+neon", False),
    ],
)
def test_arm_uses_sdot_where_it_exists(triple, cpu, features, sdot):
    try:
        llvm.Target.from_triple(triple)
    except RuntimeError:
        pytest.skip("optional: llvmlite's wheel for this CPU has no Arm backend")
    assert bool(select_target(triple, cpu, features).dot) == sdot
