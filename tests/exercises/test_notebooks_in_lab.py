"""Every widget of every notebook draws, and responds, in real JupyterLab."""

import shutil

import pytest

from tests.exercises.course import NOTEBOOKS, read_notebook
from tests.support import lab

pytestmark = pytest.mark.skipif(not lab.AVAILABLE, reason="needs Chromium and Playwright")

WIDGET_CALLS = ("ax.explore(", "ax.explore_network(", "ax.explore_accuracy(", "ax.diagnoser(")


def count_widgets(path):
    code = "".join(cell.source for cell in read_notebook(path).cells if cell.cell_type == "code")
    return sum(map(code.count, WIDGET_CALLS))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("course")
    for path in NOTEBOOKS:
        shutil.copy(path, directory)
    with lab.Lab(directory) as lab_server:
        yield lab_server


def change_first_control(notebook, index):
    """Move the first slider, or else change the first dropdown, or else click the output."""
    widget = notebook.widget(index)
    sliders, dropdowns = widget.locator(".noUi-handle:visible"), widget.locator("select:visible")
    with notebook.redraw():
        if sliders.count():
            sliders.first.press("ArrowRight")
        elif dropdowns.count():
            next_index = dropdowns.first.evaluate("list => (list.selectedIndex + 1) % list.length")
            dropdowns.first.select_option(index=next_index)
        else:
            widget.locator("[data-key]").first.click(position={"x": 20, "y": 20})


@pytest.mark.parametrize("path", [*filter(count_widgets, NOTEBOOKS)], ids=lambda path: path.stem)
def test_every_widget_draws_and_responds(server, path):
    notebook = server.open(path.name).run_all()
    assert notebook.page.locator(".ax-live").count() == count_widgets(path)
    for index in range(count_widgets(path)):
        output = notebook.widget(index).locator(".ax-picture").first
        previous_html = output.inner_html()
        change_first_control(notebook, index)
        assert output.inner_html() != previous_html
    assert not notebook.errors()
    notebook.close()
