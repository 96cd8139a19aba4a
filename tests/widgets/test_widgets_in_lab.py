"""The widgets in a stock JupyterLab and Chromium, at 1366×768. The tests share one kernel."""

import io
import re

import nbformat
import numpy as np
import pytest
from PIL import Image

import acl_explore as ax
from acl_explore.operators.examples import build_example
from tests.support import lab

pytestmark = pytest.mark.skipif(not lab.AVAILABLE, reason="needs Playwright and Chromium")

IS_UNOBSCURED = """element => {
    const box = element.getBoundingClientRect();
    const top = document.elementFromPoint(box.left + box.width / 2, box.top + box.height / 2);
    return element.contains(top);
}"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with lab.Lab(tmp_path_factory.mktemp("lab"), height=768, renders_all_cells=False) as server:
        yield server


@pytest.fixture(scope="module")
def shared_notebook(server):
    return server.run("import numpy as np, acl_explore as ax")


@pytest.fixture
def notebook(shared_notebook):
    yield shared_notebook
    assert not shared_notebook.errors()


def show_widget(notebook, expression):
    notebook.run_source(f"widget = {expression}; widget")
    notebook.widget().locator("[data-frame]").wait_for()


def get_text(notebook, index=0):
    return notebook.page.locator(".ax-picture").nth(index).text_content()


def test_slider_policy_and_click(notebook):
    show_widget(notebook, "ax.explore()")
    case, _ = build_example("multiply")
    assert case.analyse().title() in get_text(notebook)

    for _ in range(8):  # eight stops halve the scale
        with notebook.redraw():
            notebook.page.locator(".ax-is-out-scale .noUi-handle").press("ArrowLeft")
    case = case.replace(out=ax.QASYMM8(case.output.scale / 2, 0))
    assert case.analyse().title() in get_text(notebook)

    notebook.select_option(".ax-is-what_if-overflow", "WRAP")
    wrapping = ax.what_if(overflow="WRAP")
    assert case.analyse(wrapping).wrapped > 1000
    assert case.analyse(wrapping).title() in get_text(notebook)

    notebook.click_panel("element", x=0.7, y=0.4)
    row, column = map(int, re.search(r"multiply\[(\d+), (\d+), 0\]", get_text(notebook)).groups())
    assert abs(row - 0.4 * 192) < 2 and abs(column - 0.7 * 192) < 2
    values = notebook.page.locator(".ax-picture tbody td:nth-child(3)").all_inner_texts()
    assert values == [row[2] for row in case.trace((row, column, 0), wrapping).iterate_rows()]

    with notebook.redraw():
        notebook.page.keyboard.press("ArrowDown")
    assert f"multiply[{row + 1}, {column}, 0]" in get_text(notebook)


def test_invalid_shapes_and_operator_switches_lose_nothing(notebook):
    inputs = 'ax.sample("normal", (1, 8, 8, 16), "uint8"), ax.sample("normal", 8, "uint8")'
    show_widget(notebook, f"ax.explore(ax.multiply({inputs}))")
    assert "do not broadcast" in get_text(notebook)
    notebook.enter_text(".ax-is-b-shape", "16")
    before = get_text(notebook)
    assert "none saturated" in before and notebook.evaluate_python("widget.case.output.scale") < 0.1
    for op in ("conv3d", "multiply"):
        notebook.select_option(".ax-is-op", op)
    assert get_text(notebook) == before


def test_runtime_picker_copied_code_and_saved_case(notebook, server):
    show_widget(notebook, 'ax.explore(ax.quantize(np.linspace(-1, 1, 5000)), view="code")')
    notebook.select_option(".ax-is-runtime .ax-cpu", "neoverse-n2")
    notebook.select_option(".ax-is-what_if-rounding", "FLOOR")
    notebook.enter_text(".ax-is-out-scale", "1/256")
    expected = ax.quantize(np.linspace(-1, 1, 5000))
    expected = expected.replace(out=ax.QASYMM8(1 / 256, expected.output.offset))
    expected = expected.run("acl-neon:neoverse-n2 if FLOOR")

    notebook.page.context.grant_permissions(["clipboard-read"])
    notebook.page.get_by_role("button", name="Copy", exact=True).click()
    exec(notebook.page.evaluate("navigator.clipboard.readText()"), namespace := {})
    notebook.page.locator(".ax-saving input").fill("edited.npz ")
    with notebook.redraw():
        notebook.page.get_by_role("button", name="Save the case").click()
    for case in (namespace["case"], ax.Case.load(server.directory / "edited.npz")):
        assert (case.run(), case.runtime) == (expected, expected.runtime)


def test_browser_does_not_change_the_case(notebook):
    show_widget(notebook, "ax.explore()")
    notebook.select_option(".ax-is-op", "conv3d")
    for tab in ("window", "accumulator", "channels", "runtimes", "checks"):
        notebook.open_tab(tab)
    assert notebook.evaluate_python("widget.case == ax.explore('conv3d').case")


@pytest.mark.parametrize("arguments", ["", '"conv2d", compare="litert-reference", view="compare"'])
def test_controls_and_trace_are_visible_together(notebook, arguments):
    show_widget(notebook, f"ax.explore({arguments})")
    assert notebook.widget().evaluate("box => box.scrollWidth <= box.clientWidth")
    last_row = notebook.page.locator(".ax-picture tbody tr").last
    last_row.evaluate("row => row.scrollIntoView({block: 'end'})")
    for element in (last_row, notebook.page.locator(".ax-is-op select")):
        assert element.evaluate(IS_UNOBSCURED)
    assert "…" not in "".join(notebook.page.locator(".ax-picture svg text").all_text_contents())


@pytest.mark.parametrize("op", ["lstm", "strided_slice"])
def test_names_fields_and_tabs_are_not_clipped(notebook, op):
    show_widget(notebook, f"ax.explore({op!r})")
    for selector in (".ax-tabs button", ".ax-is-out-scale input"):
        assert notebook.page.locator(selector).first.evaluate(IS_UNOBSCURED)
    texts = notebook.page.locator(".ax-tensor-name, .ax-dense input")
    assert texts.evaluate_all("all => all.every(each => each.scrollWidth <= each.clientWidth)")


def test_one_saturated_element_is_counted(notebook):
    show_widget(
        notebook, "ax.explore(ax.quantize(np.float32([9] + [0] * 99999), ax.QASYMM8(0.01)))"
    )
    assert "1 saturated high (<0.01%)" in get_text(notebook)


def test_timing_tab_marks_the_size_of_the_case(notebook):
    case = 'ax.pad(ax.sample("normal", (9, 9), "uint8"), [(1, 1)] * 2)'
    show_widget(notebook, f'ax.explore({case}, view="timing")')
    assert "this case, 121 outputs" in get_text(notebook) and "GB/s" in get_text(notebook)


def test_mean_draws_the_batch_item_of_the_traced_element(notebook):
    show_widget(
        notebook, 'ax.explore(ax.mean(ax.sample("normal", (3, 5, 5, 3), "uint8")), element=7)'
    )
    assert "mean[2, 1]" in get_text(notebook) and "x [2, :, :, 1]" in get_text(notebook)


def test_error_free_channels_have_no_finite_sqnr(notebook):
    matrix = 'ax.sample("normal", (8, 8), "uint8")'
    show_widget(notebook, f'ax.explore(ax.gemmlowp({matrix}, {matrix}), view="channels")')
    assert "infinite (no error) in 8 of 8" in get_text(notebook)


def test_float_case_has_no_staircase_tab(notebook):
    for dtype, has_tab in {"uint8": True, "float32": False}.items():
        tensor = f'ax.sample("normal", 8, "{dtype}")'
        show_widget(notebook, f"ax.explore(ax.add({tensor}, {tensor}))")
        assert ("staircase" in notebook.page.locator(".ax-tabs").text_content()) == has_tab


def test_charts_follow_the_theme(notebook):
    show_widget(notebook, "ax.explore()")
    brightness = {}
    for theme in ("Dark", "Light"):
        notebook.set_theme(theme)
        image = Image.open(io.BytesIO(notebook.page.locator(".ax-title").last.screenshot()))
        grey = np.asarray(image.convert("L"))
        assert np.ptp(grey) > 150
        brightness[theme] = np.median(grey)
    assert brightness["Dark"] < 60 and brightness["Light"] > 200


def test_diagnoser_takes_an_output_over_10_mib_before_its_case(notebook, tmp_path):
    data = np.random.default_rng(0).integers(256, size=11 << 20, dtype=np.uint8)
    np.save(tmp_path / "output.npy", data)
    ax.reshape(ax.Tensor(data, ax.QASYMM8(1)), (-1,)).save(tmp_path / "case.npz")
    show_widget(notebook, "ax.diagnoser()")
    notebook.upload_file("Upload output", tmp_path / "output.npy")
    notebook.upload_file("Upload case", tmp_path / "case.npz")
    assert f"Match: all {data.size:,} elements" in get_text(notebook)
    assert notebook.page.locator(".ax-upload").all_inner_texts() == ["Upload case", "Upload output"]


def test_diagnoser_takes_pasted_text(notebook):
    show_widget(notebook, "ax.diagnoser(ax.quantize([1.0, 2.0, 3.0], ax.QASYMM8(1)))")
    with notebook.redraw():
        notebook.page.locator(".ax-paste textarea").fill("[1, 2, 3]")
    assert "Match: all 3 elements" in get_text(notebook)


def test_network_explorer(notebook, tmp_path):
    show_widget(notebook, 'ax.explore_network(ax.small_network(), compare="litert-reference")')
    first = notebook.evaluate_python("widget.comparison.causes[0]")
    assert f"first differ at layer {first} " in get_text(notebook)

    scale = notebook.page.locator(".ax-is-scale input").input_value()
    with notebook.redraw():
        notebook.page.locator(".ax-is-scale .noUi-handle").press("ArrowLeft")
    assert f"layer {first} (scale" in get_text(notebook)
    notebook.enter_text(".ax-is-scale", scale)
    assert "Changed" not in get_text(notebook)

    pixels = np.random.default_rng(0).integers(256, size=(2000, 2000, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "large.bmp")  # 11.4 MiB
    (tmp_path / "bad.png").write_text("not an image")
    for name in ("large.bmp", "bad.png"):
        notebook.upload_file("Upload input", tmp_path / name)
    assert "cannot use bad.png" in get_text(notebook) and "predictions" in get_text(notebook)
    assert notebook.evaluate_python("widget.state.input_name") == "large.bmp"

    notebook.click_panel("layer", x=7.5 / 14)
    summary = ".ax-live .ax-live .ax-text"
    notebook.page.wait_for_function(
        f"() => [...document.querySelectorAll('{summary}')].some({IS_UNOBSCURED})"
    )
    assert notebook.evaluate_python("[widget.state.layer_index, widget.opened.case.op]") == [
        7,
        "add",
    ]


def test_reopened_notebook_shows_its_last_picture(notebook, server):
    show_widget(notebook, "ax.explore()")
    snapshot = notebook.page.locator(".jp-RenderedImage img")
    first_image = snapshot.get_attribute("src")
    notebook.open_tab("error")
    notebook.page.wait_for_function(
        "old => document.querySelector('.jp-RenderedImage img')?.src !== old", arg=first_image
    )
    assert not snapshot.is_visible()
    last_image = snapshot.get_attribute("src")
    notebook.execute_command("docmanager:save")
    outputs = nbformat.read(notebook.path, 4).cells[0].outputs
    assert str(outputs).count(last_image[-200:]) == 1
    assert "error sources" in outputs[-1].data["text/plain"] and "Compiling" not in str(outputs)

    content = notebook.path.read_text()  # an edit invalidates the notebook's trust signature
    for name, text in {"trusted": content, "untrusted": content.replace("widget =", "w =")}.items():
        (server.directory / f"{name}.ipynb").write_text(text)
        reopened = server.open(f"{name}.ipynb")  # another path gets a new kernel
        image = reopened.page.locator(".jp-OutputArea img:visible")
        assert image.get_attribute("src").endswith(last_image[-200:])
        if name == "trusted":
            reopened.page.get_by_text("Error displaying widget").wait_for(state="attached")
        assert not reopened.errors()
        reopened.close()
