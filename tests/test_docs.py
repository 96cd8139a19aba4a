"""The manual's examples run, and its links resolve."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import acl_explore as ax
from acl_explore.commands._rule_table import format_rule_table
from tests.support.oracle.acl import IS_BUILT, ORACLE_DIRECTORY

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
EXAMPLE_PATTERN = re.compile(r"^(<!-- not run.*\n)?```python\n((?s:.*?))^```", re.MULTILINE)


def extract_examples(page):
    return [
        code
        for is_skipped, code in EXAMPLE_PATTERN.findall(page.read_text("utf-8"))
        if not is_skipped
    ]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if extract_examples(page)], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path):
    code = "\n".join(extract_examples(page))
    for library in ("ai_edge_litert", "onnxruntime"):  # test dependencies on x86 Linux only
        if re.search(rf"^(import|from) {library}", code, re.MULTILINE):
            pytest.importorskip(library)
    (tmp_path / "page.py").write_text(code, "utf-8")
    command = [sys.executable, "-X", "utf8", "page.py"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_rule_table_is_current():
    page = (ROOT / "docs/runtimes/rules.md").read_text("utf-8")
    assert page.strip() == format_rule_table(), (
        "run: acl-explore runtimes --rules > docs/runtimes/rules.md"
    )


def test_ci_runs_the_readme_test_command():
    (command,) = re.findall(
        r"^python.* .venv/bin/pytest$", (ROOT / "README.md").read_text("utf-8"), re.M
    )
    assert f"  {command} || exit\n" in (ROOT / ".ci/run").read_text("utf-8")


def test_binder_pins_every_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    pins = dict(re.findall(r"- (\S+)==(\S+)", (ROOT / "binder/environment.yml").read_text("utf-8")))
    for requirement in map(Requirement, project["dependencies"]):
        assert pins[canonicalize_name(requirement.name)] in requirement.specifier, requirement


def test_api_page_has_every_public_name():
    page = (ROOT / "docs/api.md").read_text("utf-8")
    assert [name for name in ax.__all__ if not re.search(rf"`(ax\.)?{name}\b", page)] == []


PADDED_TENSOR_PROGRAM = """
#include "arm_compute/runtime/Tensor.h"
int main()
{
    using namespace arm_compute;
    Tensor tensor;
    tensor.allocator()->init(TensorInfo(TensorShape(5U, 3U, 2U), 1, DataType::S16));
    tensor.info()->extend_padding(PaddingSize(1, 3));
    tensor.allocator()->allocate();
    for (int i = 0; i < 30; ++i)
        *(int16_t *)tensor.ptr_to_element(Coordinates(i % 5, i / 5 % 3, i / 15)) = i;
    dump(tensor, "out.bin");
}
"""


@pytest.mark.skipif(not IS_BUILT, reason="needs tests/support/oracle/build.sh")
def test_acl_dump_recipe_excludes_padding(tmp_path):
    recipe = re.search(
        r"```cpp\n(.*?)```", (ROOT / "docs/dumping.md").read_text("utf-8"), re.DOTALL
    )
    (tmp_path / "dump.cpp").write_text(recipe[1] + PADDED_TENSOR_PROGRAM)
    library = ORACLE_DIRECTORY / "root/usr/lib/aarch64-linux-gnu/libarm_compute.so.43"
    flags = [
        "-w",
        f"-I{ORACLE_DIRECTORY}/source",
        f"-I{ORACLE_DIRECTORY}/source/include",
        "-Wl,--allow-shlib-undefined",
    ]
    subprocess.run(["aarch64-linux-gnu-g++", "dump.cpp", library, *flags], cwd=tmp_path, check=True)
    subprocess.run(
        ["qemu-aarch64", "-L", ORACLE_DIRECTORY / "root", "./a.out"], cwd=tmp_path, check=True
    )
    assert np.fromfile(tmp_path / "out.bin", "<i2").tolist() == list(range(30))
