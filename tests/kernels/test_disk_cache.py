"""The disk cache: invalidation, corruption, and a Numba that cannot use it."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numba.core import event

from acl_kernels import disk_cache, jit
from acl_kernels.stage import Access, Operand, compile_stage

# Prints the last output, then whether the stage and the driver kernel were compiled or loaded.
LOOP_SCRIPT = """
import sys
import numpy as np
from numba.core import event
from acl_kernels.broadcast import apply_formula
from acl_kernels.planner import Planner

def step(x):  # has the same name in every process, but not the same formula
    return x * int(sys.argv[1])

planner = Planner()
with event.install_recorder("numba:compile") as stage_events:
    y = apply_formula(planner, step, [planner.add_input((99,), np.int32)], (99,))
with event.install_recorder("numba:compile") as kernel_events:
    out = planner.build_schedule(y).run((np.arange(99, dtype=np.int32),))
print(out[-1], *("compiled" if e.buffer else "loaded" for e in (stage_events, kernel_events)))
"""

# Each simulates a Numba release with another private cache API.
API_CHANGES = {
    "renamed methods": """
from numba.core import codegen, compiler
del compiler.CompileResult._rebuild, compiler.CompileResult._reduce
del codegen.Codegen.unserialize_library, codegen.CPUCodeLibrary.serialize_using_object_code
""",
    "renamed attribute": """
import inspect, textwrap
from numba.core import dispatcher
for name in ("__init__", "compile"):
    source = textwrap.dedent(inspect.getsource(getattr(dispatcher.Dispatcher, name)))
    namespace = {}
    exec(source.replace("self._cache.", "self._store.").replace("self._cache ", "self._store "),
         vars(dispatcher), namespace)
    setattr(dispatcher.Dispatcher, name, namespace[name])
""",
}

NETWORK_SCRIPT = """
import numba, acl_explore as ax
network = ax.small_network()
print(network.run(network.preprocess("cat")).output.data.tolist())
x = ax.sample("normal", (1, 40, 40, 8), ax.QASYMM8)
for case in (ax.pool2d(x, "AVG", 3), ax.activation(x, "LOGISTIC")):
    print(case.run().data.tolist(), case.analyse().total.sqnr)
assert numba.extending.is_jitted(numba.njit(lambda: 0)) != numba.config.DISABLE_JIT
"""


def run_python(script, *arguments, **environment):
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.check_output(command, env=os.environ | environment, text=True).strip()


def run_loop(cache_directory, factor, prelude=""):
    return run_python(prelude + LOOP_SCRIPT, str(factor), ACL_EXPLORE_CACHE=str(cache_directory))


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(disk_cache, "get_cache_directory", lambda: tmp_path / "version")
    return tmp_path / "version"


def test_entry_is_reused_until_the_formula_changes_or_the_file_is_corrupt(tmp_path):
    assert run_loop(tmp_path, 2) == "196 compiled compiled"
    assert run_loop(tmp_path, 3) == "294 compiled loaded"
    for path in tmp_path.rglob("*.nbc"):
        content = path.read_bytes()
        path.write_bytes(content[:512] + bytes(512) + content[1024:])
    assert run_loop(tmp_path, 2) == "196 compiled compiled"
    assert run_loop(tmp_path, 2) == "196 loaded loaded"


def test_no_truncation_or_bit_flip_is_unpickled(cache_directory, monkeypatch):
    disk_cache.save_entry("stage", "key", b"object code")
    assert disk_cache.load_entry("stage", "key") == b"object code"
    (path,) = cache_directory.iterdir()
    content = path.read_bytes()
    variants = [content + b"\0", bytes(len(content))]
    for index, byte in enumerate(content):
        prefix, suffix = content[:index], content[index + 1 :]
        variants += [prefix, *(prefix + bytes([byte ^ 1 << bit]) + suffix for bit in range(8))]
    with monkeypatch.context() as patch:
        patch.delattr(pickle, "loads")
        for variant in variants:
            path.write_bytes(variant)
            assert disk_cache.load_entry("stage", "key") is None


def test_valid_file_of_another_key_is_ignored(cache_directory):
    for key in ("first", "second"):
        disk_cache.save_entry(key, key, key)
    first_path, second_path = sorted(cache_directory.iterdir())
    first_path.replace(second_path)
    assert disk_cache.load_entry("second", "second") is None


def test_unwritable_cache_is_ignored(cache_directory):
    cache_directory.write_text("a file, not a directory")
    disk_cache.save_entry("stage", "key", "value")
    assert disk_cache.load_entry("stage", "key") is None


@pytest.mark.parametrize("change", API_CHANGES)
def test_changed_private_api_only_disables_the_cache(tmp_path, change):
    run_loop(tmp_path, 2)
    assert run_loop(tmp_path, 2, API_CHANGES[change]).split()[::2] == ["196", "compiled"]


def test_numba_disable_jit_gives_the_same_results(tmp_path):
    actual = run_python(NETWORK_SCRIPT, NUMBA_DISABLE_JIT="1", ACL_EXPLORE_CACHE=str(tmp_path))
    assert actual == run_python(NETWORK_SCRIPT)


def test_disable_cache_forces_a_compilation():
    operands = (Operand(np.dtype(np.int32), Access.STREAM),)
    cached_stage = compile_stage(lambda x: x + 1, operands, 4)
    assert compile_stage(lambda x: x + 1, operands, 4) == cached_stage
    with jit.disable_cache(), event.install_recorder("numba:compile") as compilations:
        assert compile_stage(lambda x: x + 1, operands, 4) != cached_stage
    assert compilations.buffer


def test_first_save_removes_only_stale_cache_directories(cache_directory, tmp_path):
    files = {"a" * 16: "old.nbc", "b" * 16: "recent.nbc", "c" * 16: "old.txt", "other": "old.nbc"}
    for directory_name, file_name in files.items():
        (tmp_path / directory_name).mkdir()
        (tmp_path / directory_name / file_name).touch()
        if file_name.startswith("old"):
            os.utime(tmp_path / directory_name, (0, 0))
    disk_cache.save_entry("stage", "key", "value")
    assert sorted(path.name[0] for path in tmp_path.iterdir()) == ["b", "c", "o", "v"]
