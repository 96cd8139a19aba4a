"""`acl-explore lab` copies the practice version of the course, or a lecturer's files."""

import shutil

import nbformat
import pytest

from acl_explore.cli import main
from acl_explore.exercises.practice_version import create_practice_version
from tests.exercises.course import NOTEBOOKS, read_notebook


def run_lab(*arguments):
    return main(["lab", "--copy-only", *map(str, arguments)])


def test_existing_and_deleted_lessons_stay_as_they_are(tmp_path):
    assert run_lab(tmp_path) == 0
    edited, deleted, *_ = sorted(tmp_path.glob("*.ipynb"))
    edited.write_text("my work")
    deleted.unlink()
    assert run_lab(tmp_path) == 0 and not deleted.exists()
    assert run_lab(tmp_path, "--restore") == 0 and deleted.exists()
    assert edited.read_text() == "my work"


def test_default_directory_is_not_nested(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_lab() == 0
    monkeypatch.chdir("acl-explore-notebooks")
    assert run_lab() == 0
    assert len(list(tmp_path.rglob("*.ipynb"))) == len(NOTEBOOKS)


def test_practice_version_collapses_each_solution(tmp_path):
    assert run_lab(tmp_path) == 0
    for path in NOTEBOOKS:
        notebook = read_notebook(tmp_path / path.name)
        nbformat.validate(notebook)
        assert "### BEGIN" not in str(notebook) and "is right, on" not in str(notebook)
        for index, cell in enumerate(notebook.cells):
            if "exercise" in cell.metadata.get("tags", ()):
                signature, body = cell.source.split(":\n")
                assert body == "    return ..."
                assert signature in notebook.cells[index + 2].source.partition("<details>")[2]


def test_lecturers_directory_is_copied_without_solutions(tmp_path):
    source_directory, output_directory = tmp_path / "course", tmp_path / "student"
    for name in ("week 1", ".ipynb_checkpoints"):
        (source_directory / name).mkdir(parents=True)
        shutil.copy(NOTEBOOKS[2], source_directory / name)
    (source_directory / "data.csv").write_text("1,2")
    assert run_lab(output_directory, "--from", source_directory) == 0
    assert {path.name for path in output_directory.iterdir()} == {"week 1", "data.csv"}
    text = (output_directory / "week 1" / NOTEBOOKS[2].name).read_text()
    assert "def shift_half_up" in text and "1 << (n - 1)" not in text


@pytest.mark.parametrize(
    ("source", "metadata"),
    [
        ("def f():\n\t# BEGIN SOLUTION \n\treturn secret\n\t# END SOLUTION ", {}),
        ("### BEGIN SOLUTION\nx = secret\n### END SOLUTION\nprint(x)", {}),
        ("### BEGIN SOLUTION\nx = secret", {}),
        ("x = secret", {"nbgrader": {"solution": True}}),
        ("# BEGIN HIDDEN TESTS\nassert secret\n# END HIDDEN TESTS", {}),
    ],
)
def test_every_form_of_nbgrader_solution_is_removed(source, metadata):
    notebook = nbformat.v4.new_notebook(
        cells=[nbformat.v4.new_code_cell(source, metadata=metadata)]
    )
    content = create_practice_version(nbformat.writes(notebook).encode(), include_solutions=False)
    assert b"secret" not in content
    compile(nbformat.reads(content.decode(), 4).cells[0].source, "cell", "exec")


@pytest.mark.parametrize("name", [".", "missing"])
def test_source_without_notebooks_is_an_error(tmp_path, capsys, name):
    assert run_lab(tmp_path / "student", "--from", tmp_path / name) == 2
    assert "with .ipynb files" in capsys.readouterr().err
