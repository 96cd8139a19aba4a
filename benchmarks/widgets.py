"""The widgets: the latency from a key press to the new image in JupyterLab, and the first render.

The peer is `interact` with a new matplotlib figure of the same charts, without the tables.
"""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.commands import SINGLE_KERNEL_SCRIPT, create_python_runner
from benchmarks.timing import Measurement, compare_with_peers
from tests.support import lab


class Scenario(NamedTuple):
    name: str
    setup: str  # source that defines `widget`
    peer: str  # an expression for the peer's figure, from the integer `step`
    control: str  # the selector of the element that receives the arrow keys


IMPORT_CELL = """
import ipywidgets, numpy as np, acl_explore as ax
from acl_explore.plots.figure import render_figure
from acl_explore.plots.maps import build_target_group_charts
from acl_explore.plots.network_layers import build_comparison_charts, build_statistics_charts
from acl_explore.plots.network_outputs import build_overview_chart
from acl_explore.plots.view_model import CaseViewModel
from tests.support.planted_faults import plant_fault

def scale_output(case, step):
    out = case.output
    return case.replace(out=out.dtype(out.scale * 2 ** (step / 8), out.offset))

def plot_runtimes(case):
    return render_figure(*build_target_group_charts(CaseViewModel(case), ax.compare_runtimes(case)))

def plot_network(network, x, layer, step, baseline):
    network = network.change(layer, scale=network.layers[layer].case.output.scale * 2 ** (step / 8))
    comparison = baseline and network.compare(x, "acl-neon", baseline)
    run = comparison.first if baseline else network.run(x)
    overview = build_overview_chart(run, network.outputs[0])
    differences = build_comparison_charts(comparison, layer) if baseline else ()
    return render_figure(overview, *differences, *build_statistics_charts(run, layer))
"""
SCENARIO_CELL = """
{setup}
display(widget)
ipywidgets.interact(lambda step: {peer}, step=ipywidgets.IntSlider(max=8));
"""
OPERATOR_VIEWS = {
    "multiply": ["result", "error", "staircase", "broadcast", "compare", "runtimes"],
    "fully_connected": ["accumulator", "weights"],
    "conv2d": ["window", "channels"],
    "conv3d": ["result"],
    "transpose_conv2d": ["result"],
    "matmul": ["error"],
    "gelu": ["staircase"],
    "lstm": ["result"],
}
FORMAT_VIEWS = {"QSYMM4": "staircase", "FP8_E4M3": "error", "FP4_E2M1": "result"}

# Seconds from the key press until there is a new frame or a new image element, decoded.
KEY_PRESS_SCRIPT = """async ([slider, picture, key]) => {
    const state = (shown = document.querySelector(picture)) => shown?.dataset.frame ?? shown;
    const before = state(), start = performance.now();
    const changed = new Promise(done => new MutationObserver((_, observer) => {
        if (state() && state() !== before) observer.disconnect(), done();
    }).observe(document.body, {subtree: true, childList: true, attributes: true}));
    const press = new KeyboardEvent("keydown", {key, bubbles: true});
    document.querySelector(slider).dispatchEvent(press);
    await Promise.race([changed, new Promise((_, fail) => setTimeout(fail, 30000, "no change"))]);
    const images = document.querySelectorAll(`${picture}:is(img), ${picture} image`);
    await Promise.all([...images].map(image => image.decode()));
    return (performance.now() - start) / 1000;
}"""
PEER_SELECTORS = ".widget-interact .noUi-handle", ".widget-interact img"

FIRST_RENDER_SCRIPT = (
    "import acl_explore as ax; assert ax.explore()._repr_mimebundle_()['image/png']"
)


def list_scenarios() -> Iterator[Scenario]:
    for op, views in OPERATOR_VIEWS.items():
        for view in views:
            yield Scenario(
                f"{op}, {view}",
                f"widget = ax.explore({op!r}, view={view!r}); case = widget.case",
                f"{'plot_' if view == 'runtimes' else 'ax.plots.'}{view}(scale_output(case, step))",
                ".ax-is-out-scale .noUi-handle",
            )
    for dtype, view in FORMAT_VIEWS.items():
        quantize = f"ax.quantize(x, ax.fit(x, {dtype!r}, block_size=32 + step))"
        yield Scenario(
            f"{dtype} in blocks, {view}",
            "x, step = ax.sample('outliers', (64, 512)), 0\n"
            "controls = {'out.block_size': (8, 64)}\n"
            f"widget = ax.explore({quantize}, view={view!r}, controls=controls)",
            f"ax.plots.{view}({quantize})",
            ".ax-is-out-block_size .noUi-handle",
        )
    for name, baseline in {"a network": None, "a network, compared": "litert-reference"}.items():
        yield Scenario(
            name,
            "network = ax.small_network(); x = network.preprocess('cat')\n"
            f"widget = ax.explore_network(network, layer=1, compare={baseline!r})",
            f"plot_network(network, x, 1, step, {baseline!r})",
            ".ax-is-scale .noUi-handle",
        )
    yield Scenario(
        "an accuracy report",
        "planted = plant_fault('weight outlier')\n"
        "widget = ax.explore_accuracy(planted.network, planted.inputs, planted.reference)",
        "ax.plots.plot_accuracy(widget.report, widget.report.ranking[step])",
        "[data-key]",
    )
    yield Scenario(
        "a diagnosis",
        "widget = ax.diagnoser(ax.exercises.mystery(2))",
        "widget.diagnosis.chart((0, 9, step, 0)).figure()",
        "[data-key]",
    )


def measure_latency(
    notebook: lab.Notebook, scenario: Scenario, press_count: int = 12
) -> Measurement:
    notebook.run_source(SCENARIO_CELL.format(setup=scenario.setup, peer=scenario.peer))
    notebook.page.wait_for_selector(PEER_SELECTORS[1])
    notebook.page.wait_for_selector(".ax-picture[data-frame]")
    selectors = {"widget": (scenario.control, ".ax-picture"), "interact": PEER_SELECTORS}
    times: dict[str, list[float]] = {name: [] for name in selectors}
    for index in range(press_count):
        key = "ArrowRight" if index % 6 < 3 else "ArrowLeft"
        for name, pair in selectors.items():
            times[name].append(notebook.page.evaluate(KEY_PRESS_SCRIPT, [*pair, key]))
            notebook.page.wait_for_timeout(50)
    assert not notebook.errors() and notebook.evaluate_python("widget.error is None")
    best = {name: min(seconds) for name, seconds in times.items()}
    return Measurement(f"latency: {scenario.name}", best.pop("widget"), best, 4)


def run_benchmarks() -> Iterator[Measurement]:
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "bare.py").write_text(
            f"import ipywidgets, matplotlib.pyplot\n{SINGLE_KERNEL_SCRIPT}"
        )
        peers = {"imports and one cached kernel": create_python_runner(directory, "bare.py")}
        yield compare_with_peers(
            "first render",
            create_python_runner(directory, "-c", FIRST_RENDER_SCRIPT),
            peers,
            1 / 1.5,
            0,
        )
        if not lab.AVAILABLE:
            return
        search_path = os.pathsep.join(sys.path)  # the kernel imports from `tests`
        with lab.Lab(directory, height=1600, env={"PYTHONPATH": search_path}) as server:
            notebook = server.run(IMPORT_CELL)
            yield from (measure_latency(notebook, scenario) for scenario in list_scenarios())
