"""Memory, limits and the kernel cache, each in a subprocess."""

import os
import subprocess
import sys
import textwrap
import zipfile

import numpy as np
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's memory accounting")

PRELUDE = """
import resource
import numpy as np
import acl_explore as ax

def limit_memory(megabytes):
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (megabytes << 20),) * 2)
"""


def start_process(code, *arguments, **environment):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code), *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(command, env=os.environ | environment, text=True, **pipes)


def read_output(process):
    text = process.communicate(timeout=600)[0]
    assert process.returncode == 0, text
    return text.strip()


def test_large_multiply_allocates_only_its_output():
    code = """
        def multiply(a):
            b = ax.Tensor(a[0], ax.QASYMM8(1))
            return ax.multiply(a, b, ax.QASYMM8(1)).run()

        multiply(ax.Tensor(np.ones((500, 10_001), np.uint8), ax.QASYMM8(1)))
        a = ax.Tensor(np.full((10_000, 10_001), 3, np.uint8), ax.QASYMM8(1))
        limit_memory(100 + 20)
        result = multiply(a).data
        print(result.min(), result.max())
    """
    assert read_output(start_process(code)) == "9 9"


def test_oversized_input_is_rejected_under_memory_limit(tmp_path):
    bomb = zipfile.ZipFile(tmp_path / "bomb.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with bomb, bomb.open("a.npy", "w") as file:
        header = {"descr": "u1", "fortran_order": False, "shape": (1100 << 20,)}
        np.lib.format.write_array_header_1_0(file, header)
        for _ in range(1100):
            file.write(bytes(1 << 20))
    code = """
        import sys
        column = ax.encode(np.ones((100_000, 1)))
        ax.add([1], [1]).run()
        limit_memory(50)
        row = ax.encode(np.ones(100_000))
        for attempt in (lambda: ax.Case.load(sys.argv[1]), lambda: ax.add(column, row)):
            try:
                attempt()
            except ValueError as error:
                print(error)
    """
    assert read_output(start_process(code, tmp_path / "bomb.npz")).count("the limit is 1 GiB") == 2


CONVOLVE = """
    x = ax.Tensor(np.full((1, 40, 40, 8), 3), ax.QASYMM8(1))
    weights = ax.Tensor(np.full((16, 3, 3, 8), 2), ax.QASYMM8(1))
    analysis = ax.conv2d(x, weights, out=ax.QASYMM8(1)).analyse()
    print(analysis.saturated, analysis.total.max)
"""
EXPECTED = f"{38 * 38 * 16} {3 * 2 * 72 - 255.0}"


def test_concurrent_processes_share_cold_cache(tmp_path):
    """Set CLASS_SIZE=30 for a whole class."""
    size, cache = int(os.environ.get("CLASS_SIZE", 3)), {"ACL_EXPLORE_CACHE": str(tmp_path)}
    processes = [start_process(CONVOLVE, **cache) for _ in range(size)]
    assert [read_output(process) for process in processes] == [EXPECTED] * size
    files = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nb?")}
    assert read_output(start_process(CONVOLVE, **cache)) == EXPECTED
    assert files and files == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nb?")}


def test_unwritable_cache_does_not_prevent_run(tmp_path):
    (tmp_path / "file").touch()
    code = "print(ax.quantize(np.arange(5000.0), ax.QASYMM8(1)).run().data.max())"
    assert read_output(start_process(code, ACL_EXPLORE_CACHE=str(tmp_path / "file"))) == "255"
