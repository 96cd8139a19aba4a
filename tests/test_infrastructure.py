"""The guards against skips and empty property runs, and the imports of the benchmarks."""

import importlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.case_counting import count_executed_case, require_executed_cases

SKIPPING_TESTS = """
import pytest

def test_optional():
    pytest.skip("optional: this CPU has no VNNI")

def test_missing_oracle():
    pytest.skip("the oracle is not built")

@pytest.mark.parametrize("value", [])
def test_empty_parameter_set(value):
    pass
"""


@pytest.mark.parametrize(
    ("options", "expected_summary"),
    [([], "4 skipped"), (["--forbid-skips"], "1 failed, 1 skipped, 2 errors")],
)
def test_forbid_skips_allows_only_optional_skips(tmp_path, options, expected_summary):
    shutil.copy(Path(__file__).with_name("conftest.py"), tmp_path)
    (tmp_path / "test_functions.py").write_text(SKIPPING_TESTS)
    (tmp_path / "test_module.py").write_text("import pytest\npytest.importorskip('no_such_module')")
    command = [sys.executable, "-m", "pytest", "-q", "--continue-on-collection-errors", *options]
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTEST_ADDOPTS", raising=False)
        process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.stdout.splitlines()[-1].startswith(expected_summary), process.stdout
    assert process.returncode == len(options)


def test_require_executed_cases_counts_across_examples():
    @settings(max_examples=5)
    @given(st.integers())
    def check_property(_):
        count_executed_case()

    require_executed_cases(5)(check_property)()
    with pytest.raises(AssertionError, match="executed 5 cases; expected at least 6"):
        require_executed_cases(6)(check_property)()


@pytest.mark.parametrize(
    "path",
    sorted(Path(__file__).parents[1].glob("benchmarks/[a-z]*.py")),
    ids=lambda path: path.stem,
)
def test_benchmark_module_imports(path):
    pytest.importorskip("ai_edge_litert")
    assert importlib.import_module(f"benchmarks.{path.stem}").__doc__
