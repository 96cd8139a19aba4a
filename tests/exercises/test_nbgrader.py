"""nbgrader's usual commands make a student version of the course, and a table of marks."""

import csv
import os
import shutil
import subprocess
import sys
import sysconfig

import nbformat

from acl_explore.exercises.practice_version import create_practice_version
from tests.exercises.course import NOTEBOOKS, list_outputs, read_notebook


def run_nbgrader(course_directory, *arguments):
    command = [sys.executable, "-m", "nbgrader", *arguments]
    # nbgrader starts `alembic` by name, and the virtual environment need not be activated.
    search_path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    environment = os.environ | {"PATH": search_path}
    process = subprocess.run(
        command, cwd=course_directory, env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr


def test_student_version_has_no_solution_or_output(tmp_path):
    shutil.copytree(NOTEBOOKS[0].parent, tmp_path / "source" / "course")
    run_nbgrader(tmp_path, "generate_assignment", "course")
    for path in NOTEBOOKS:
        notebook = read_notebook(tmp_path / "release" / "course" / path.name)
        content = (tmp_path / "release" / "course" / path.name).read_bytes()
        assert create_practice_version(content, include_solutions=False) == content
        assert not list_outputs(notebook) and "<summary>Solution" not in str(notebook)
        for cell in notebook.cells:
            if "exercise" in cell.metadata.get("tags", ()):
                body = cell.source.partition(":\n")[2]
                assert body == "    # YOUR CODE HERE\n    raise NotImplementedError()"


def test_marks_are_exported(tmp_path):
    lesson = NOTEBOOKS[3]
    (tmp_path / "source" / "lab").mkdir(parents=True)
    shutil.copy(lesson, tmp_path / "source" / "lab")
    run_nbgrader(tmp_path, "generate_assignment", "lab")

    notebook = read_notebook(tmp_path / "release" / "lab" / lesson.name)
    cell = next(cell for cell in notebook.cells if cell.source.startswith("def wrap_int8"))
    for student, expression in {"ada": "(x + 128) % 256 - 128", "ben": "x % 256"}.items():
        cell.source = f"def wrap_int8(x):\n    return {expression}"
        submission_directory = tmp_path / "submitted" / student / "lab"
        submission_directory.mkdir(parents=True)
        nbformat.write(notebook, submission_directory / lesson.name)
    run_nbgrader(tmp_path, "autograde", "lab", "--Execute.timeout=600")
    run_nbgrader(tmp_path, "export")

    with (tmp_path / "grades.csv").open() as file:
        marks = {
            row["student_id"]: (row["score"], row["max_score"]) for row in csv.DictReader(file)
        }
    assert marks == {"ada": ("1.0", "2.0"), "ben": ("0.0", "2.0")}
