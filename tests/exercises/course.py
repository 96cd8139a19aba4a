"""Executes the notebooks. After editing one, refresh its saved outputs with

    python -m tests.exercises.course notebooks/02-rounding.ipynb

Git keeps every version of every image, so refresh only the notebooks that changed.
"""

import base64
import io
import os
import re
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))
WIDGET_MIME_TYPE = "application/vnd.jupyter.widget-view+json"


def read_notebook(path):
    return nbformat.read(path, as_version=4)


def list_outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def execute_notebook(notebook, **environment):
    """Execute `notebook` in a new kernel and an empty directory. Raise if a cell raises."""
    with tempfile.TemporaryDirectory() as directory:
        client = NotebookClient(
            notebook,
            timeout=600,
            record_timing=False,
            store_widget_state=False,
            coalesce_streams=True,
        )
        return client.execute(cwd=directory, env=os.environ | environment)


def refresh_outputs(path):
    """Save new outputs, with only each widget's static image: a widget view needs a kernel."""
    notebook = execute_notebook(read_notebook(path))
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [_make_static(output) for output in cell.outputs if _is_content(output)]
    notebook.metadata.language_info = {"name": "python"}
    nbformat.write(notebook, path)


def _is_content(output):
    """Return False for progress bars, widget views and the "Compiling" status line."""
    is_rich = bool(output.get("data", {}).keys() & {"image/png", "text/html"})
    return is_rich or output.output_type == "execute_result" or output.get("name") == "stdout"


def _make_static(output):
    data = output.get("data", {})
    if "text/html" in data:  # a snapshot's id is random
        data["text/html"] = re.sub(r'(?<=data-ax-snapshot=")\w+', "", data["text/html"])
    if "image/png" in data:
        image, file = Image.open(io.BytesIO(base64.b64decode(data["image/png"]))), io.BytesIO()
        image.save(file, "png", optimize=True)
        data["image/png"] = base64.b64encode(file.getvalue()).decode()
    return output


if __name__ == "__main__":
    for name in sys.argv[1:] or NOTEBOOKS:
        refresh_outputs(name)
        print(name)
