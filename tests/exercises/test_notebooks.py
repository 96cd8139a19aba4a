"""Every notebook from a fresh kernel, with its exercises solved, and as it is saved."""

import re
import sys

import nbformat
import pytest

from acl_explore.exercises.catalogue import EXERCISES
from tests.exercises.course import (
    NOTEBOOKS,
    WIDGET_MIME_TYPE,
    execute_notebook,
    list_outputs,
    read_notebook,
)

parametrize_notebooks = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)

# A widget shows an error in place, without raising it.
LAST_CELL = """
import gc, resource
from acl_explore.widgets.live import Live
errors = [widget.error for widget in gc.get_objects() if type(widget) in Live.__subclasses__()]
assert not any(errors), errors
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def list_exercises(notebook):
    return [cell.source for cell in notebook.cells if "exercise" in cell.metadata.get("tags", ())]


def get_output_text(notebook):
    return "".join(
        o.get("text") or o.get("data", {}).get("text/plain", "") for o in list_outputs(notebook)
    )


def run_solved(path, **environment):
    """Execute the notebook with its solutions, and return the text of its outputs."""
    notebook = read_notebook(path)
    notebook.cells.append(nbformat.v4.new_code_cell(LAST_CELL))
    output_text = get_output_text(execute_notebook(notebook, **environment))

    assert output_text.count("is right, on") == len(list_exercises(notebook))
    assert "Warning:" not in output_text
    peak_bytes = int(notebook.cells[-1].outputs[0].text) * (1 if sys.platform == "darwin" else 1024)
    assert peak_bytes < 10**9
    return output_text


@parametrize_notebooks
def test_runs_without_the_download(path, tmp_path):
    output_text = run_solved(path, HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path))
    assert ("small network with random weights" in output_text) == ("mobilenet" in path.name)


def test_mobilenet_with_the_download():
    """It is the only notebook that downloads, as the test above shows."""
    output_text = run_solved(next(path for path in NOTEBOOKS if "mobilenet" in path.name))
    if "Cannot download" in output_text:
        pytest.skip("optional: cannot download from huggingface.co")
    assert "Egyptian cat" in output_text
    assert len(re.findall(r"layer +\d+ +depthwise_conv2d +per tensor", output_text)) == 3


@parametrize_notebooks
def test_saved_outputs_need_no_kernel(path):
    notebook = read_notebook(path)
    nbformat.validate(notebook)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    kinds = {kind for output in list_outputs(notebook) for kind in output.get("data", ())}
    assert "image/png" in kinds and WIDGET_MIME_TYPE not in kinds
    assert not re.search(r"/(home|root|tmp|Users|work)/", get_output_text(notebook))
    for cell in notebook.cells:
        assert "from acl_explore" not in cell.source
        for link in re.findall(r"\]\((?!http)(.*?)\)", cell.source):
            assert (path.parent / link).exists()


def test_course_has_every_exercise_and_is_under_5_mb():
    assert len(NOTEBOOKS) == 20
    assert sum(path.stat().st_size for path in NOTEBOOKS) < 5e6
    solutions = [code for path in NOTEBOOKS for code in list_exercises(read_notebook(path))]
    assert sorted(re.match(r"def (\w+)", code)[1] for code in solutions) == sorted(EXERCISES)
