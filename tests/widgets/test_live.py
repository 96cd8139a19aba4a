"""What every widget inherits: escaping, status, snapshots and freeing memory."""

import base64
import gc
import sys
import tracemalloc

import ipywidgets
import numba
import pytest

import acl_explore as ax
from acl_explore.widgets.compilation import COMPILING_MESSAGE
from acl_explore.widgets.live import Live
from tests.widgets.explorer_cases import create_case


def test_user_text_is_escaped():
    name = "<img src=x>$\\frac$"
    explorer = ax.explore(
        create_case().replace(observed={name: create_case().run().data}), view="compare"
    )
    assert "&lt;img src=x&gt;" in explorer.output.html and "<img" not in explorer.output.html
    assert "image/png" in explorer._repr_mimebundle_()


def test_slider_moves_leak_no_memory():
    explorer = ax.explore(create_case((2, 3)), controls=["a.scale"], views=["result", "trace"])
    slider = explorer.panel.controls["a.scale"].slider

    def move_slider(count):
        for i in range(count):
            slider.value = i % 50 + 20
        gc.collect()
        sys._clear_internal_caches()
        return len(gc.get_objects()), tracemalloc.get_traced_memory()[0]

    object_count, _ = move_slider(60)
    assert move_slider(100)[0] - object_count < 50
    tracemalloc.start()
    try:
        before, after = move_slider(50)[1], move_slider(50)[1]
    finally:
        tracemalloc.stop()
    assert after - before < 20_000 and explorer.output.frame > 250


def test_close_frees_every_widget():
    instances = ipywidgets.widgets.widget._instances
    before = set(instances)
    explorer = ax.explore("softmax")
    for op in ("conv3d", "mean"):
        explorer.set("op", op)
    explorer.close()
    assert set(instances) <= before


def test_live_reports_compilation_and_shows_a_traceback():
    statuses, slider = [], ipywidgets.IntSlider()

    def draw():
        if slider.value:
            yield str(numba.njit(lambda: 1)())
            raise KeyError("a bug")

    live = Live(draw, [slider])
    live.output.observe(lambda change: statuses.append(change.new), "status")
    slider.value = 1
    assert statuses == [COMPILING_MESSAGE, ""]
    assert live.text.startswith("1\nTraceback") and "a bug" in live.output.html


@pytest.mark.parametrize("views", [[], ["checks"], ["code"], ["result", "trace"]])
def test_snapshot_is_an_image_for_any_view(views):
    bundle = ax.explore(create_case(), views=views)._repr_mimebundle_()
    assert base64.b64decode(bundle["image/png"]).startswith(b"\x89PNG")
