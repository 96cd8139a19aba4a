"""The command line from start to exit, against a script that only imports what it needs."""

import compileall
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import acl_explore as ax
import acl_kernels
from benchmarks.timing import Measurement, compare_with_peers

SINGLE_KERNEL_SCRIPT = """
import numba

@numba.njit(cache=True)
def double(x):
    return 2 * x

double(1)
"""


def create_python_runner(directory: str, *arguments: str) -> Callable[[], object]:
    for package in (ax, acl_kernels):  # as pip does, and an editable install may not
        compileall.compile_dir(package.__path__[0], quiet=1)
    return lambda: subprocess.run(
        [sys.executable, *arguments], cwd=directory, capture_output=True, check=True
    )


def run_benchmarks() -> Iterator[Measurement]:
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "kernel.py").write_text(SINGLE_KERNEL_SCRIPT)
        x = ax.encode(np.random.default_rng(0).normal(size=(1000, 1000)))
        tensor = ax.Tensor(x, x.type)
        ax.multiply(tensor, tensor).save(Path(directory, "case.npz"))
        ax.small_network().save(Path(directory, "model.tflite"))
        argparse_peer, numba_peer = (
            {"import argparse": create_python_runner(directory, "-c", "import argparse")},
            {"one cached kernel": create_python_runner(directory, "kernel.py")},
        )
        for command in (
            "--help",
            "validate case.npz",
            "trace case.npz 7",
            "run case.npz",
            "classify model.tflite cat",
        ):
            candidate = create_python_runner(directory, "-m", "acl_explore", *command.split())
            yield compare_with_peers(
                f"acl-explore {command}",
                candidate,
                argparse_peer if command == "--help" else numba_peer,
                seconds=0,
            )
