"""The explorer's controls change its case, runtime and element."""

import numpy as np
import pytest

import acl_explore as ax
from acl_explore.operators.examples import build_example
from acl_explore.plots.chart import Chart
from acl_explore.widgets.containers import iterate_descendants
from acl_explore.widgets.value_parsing import format_value, parse_value
from tests.support.widget_events import send_click
from tests.widgets.explorer_cases import create_case, remove_sources


def test_scale_change_keeps_real_values_if_known_and_otherwise_codes():
    for case, kept in ((create_case(), "source"), (remove_sources(create_case()), "data")):
        explorer = ax.explore(case)
        explorer.set("a.scale", 0.1)
        old, new = case.inputs["a"], explorer.case.inputs["a"]
        assert new.scale == np.float32(0.1)
        assert np.array_equal(getattr(old, kept), getattr(new, kept))
        assert np.array_equal(old.data, new.data) == (kept == "data")


def test_bias_keeps_its_real_value():
    explorer = ax.explore("conv2d")
    before = explorer.case.reference()
    explorer.set("x.scale", explorer.case.inputs["x"].scale * 1.5)
    explorer.set("weights.dtype", "QSYMM8_PER_CHANNEL")
    assert np.abs(explorer.case.reference() - before).max() < 0.05
    explorer.set("types", "F32")
    assert np.abs(explorer.case.reference() - before).max() < 0.05
    explorer.set("weights.shape", "5, 3, 3, 3")
    assert explorer.case.inputs["bias"].shape == (5,) and not explorer.case.validate()


@pytest.mark.parametrize("opens_invalid", [True, False])
def test_output_is_calibrated_once_shapes_are_valid(opens_invalid):
    a = ax.encode(np.random.default_rng(0).normal(0, 9, (1, 28, 28, 16)))
    explorer = ax.explore(
        ax.multiply(a, ax.encode(np.linspace(-9, 9, 28 if opens_invalid else 16)))
    )
    if not opens_invalid:
        explorer.set("b.shape", 28)
        explorer.set("out.dtype", "QASYMM8")
    explorer.set("b.shape", 16)
    assert explorer.case.output == ax.multiply(*explorer.case.inputs.values()).output


def test_explicit_output_type_survives_a_shape_correction():
    explorer = ax.explore(ax.multiply(*(ax.encode(np.arange(n)) for n in (3, 4))))
    explorer.set("out.scale", 0.5)
    explorer.set("b.shape", 3)
    assert explorer.case.output.scale == 0.5


def test_switching_operator_and_back_keeps_the_users_case():
    explorer = ax.explore(case := create_case())
    explorer.set("out.offset", 3)
    edited = explorer.case
    explorer.set("op", "conv2d")
    assert explorer.case == build_example("conv2d")[0]
    explorer.set("op", "add")
    assert explorer.case.inputs == case.inputs
    explorer.set("op", "multiply")
    assert explorer.case == edited


def test_only_requested_controls_and_views_appear():
    controls = {"out.scale": (0.001, 0.1), "b.shape": [(5, 19), (5, 1)], "rounding": None}
    explorer = ax.explore(create_case(), controls=controls, views=["trace"], element=(1, 2))
    assert explorer.tabs not in iterate_descendants(*explorer.children)
    assert list(explorer.panel.controls) == list(controls)
    assert not any(isinstance(item, Chart) for item in explorer.items)
    explorer.panel.controls["out.scale"].slider.value = 0
    explorer.panel.controls["b.shape"].dropdown.index = 1
    assert explorer.case.output.scale == np.float32(0.001)
    assert explorer.case.inputs["b"].shape == (5, 1) and "multiply[1, 2]" in explorer.text


def test_invalid_value_is_reported_and_changes_nothing():
    explorer = ax.explore(case := create_case())
    field = explorer.panel.controls["a.scale"].text_field
    field.value = "-1"
    assert "scale must be" in explorer.text and case.analyse().title() in explorer.text
    assert explorer.case == case and field.value == format_value(case.inputs["a"].scale)


def test_unregistered_runtime_stays_in_the_picker():
    runtime = ax.Runtime("unregistered", base="acl-reference", listed=False)
    explorer = ax.explore(create_case(), runtime)
    dropdown = explorer.panel.controls["runtime"].dropdown
    dropdown.value = "acl-reference"
    dropdown.value = runtime.name
    assert explorer.runtime is runtime and explorer.error is None


def test_runtime_picker_has_library_version_and_cpu():
    explorer = ax.explore(create_case())
    picker = explorer.panel.controls["runtime"]
    assert set(picker.dropdown.options) == set(ax.all_runtimes())
    picker.cpu_dropdown.value = "neoverse-n2"
    assert explorer.runtime.name == "acl-neon@53.2:neoverse-n2"
    picker.dropdown.value = "acl-reference"
    picker.version_dropdown.value = "24.11"
    assert explorer.runtime.name == "acl-reference@24.11"
    assert picker.cpu_dropdown.layout.display == "none"
    explorer.set("runtime", "acl-neon:sme2")
    assert (picker.version_dropdown.value, picker.cpu_dropdown.value) == ("53.2", "sme2")


def test_clicks_and_slice_sliders_select_the_element():
    explorer = ax.explore("conv3d")
    widgets = iterate_descendants(*explorer.children)
    sliders = {w.description: w for w in widgets if "ax-slice" in w._dom_classes}
    sliders["depth"].value, sliders["channel"].value = 2, 5
    send_click(explorer, "element", 3.2, 6.8)
    send_click(explorer, "element", -1, 0, is_relative=True)
    assert explorer.element == (0, 2, 7, 2, 5) and "conv3d[0, 2, 7, 2, 5]" in explorer.text
    send_click(explorer, "channel", 1.1)
    assert explorer.element[-1] == sliders["channel"].value == 1
    explorer.set("stride", 4)
    assert explorer.element == (0, 0, 5, 2, 1)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (" 1/255 ", 1 / 255),
        ("2^-7", 2**-7),
        ("−3", -3),
        ("1E-3", 0.001),
        ("3 × 4x5", [3, 4, 5]),
        ("(19,)", [19]),
        ("[1 8 8 3]", [1, 8, 8, 3]),
        ("(1, 1), (0, 1)", [[1, 1], [0, 1]]),
        ("SAME", "same"),
        ("None", None),
    ],
)
def test_parse_value(text, value):
    assert parse_value("value", text) == value


def test_dropdown_has_only_the_given_choices():
    explorer = ax.explore("conv3d", controls={"stride": [1, 2], "activation": [None, "relu"]})
    for name, labels in {"stride": ("1", "2"), "activation": ("none", "relu")}.items():
        dropdown = explorer.panel.controls[name].dropdown
        dropdown.index = 1
        assert (dropdown.options, dropdown.index) == (labels, 1)
    assert explorer.case.attrs["stride"] == (2, 2, 2)


def test_slider_stops_follow_the_settings_type():
    controls = {"out.scale": (1, 2), "out.offset": (0.0, 255.0)}
    panel = ax.explore(create_case(), controls=controls).panel
    assert len(panel.controls["out.scale"].values) > 16
    assert panel.controls["out.offset"].values == range(256)


@pytest.mark.parametrize("method", ["minmax", "percentile", "mse"])
def test_fit_control_agrees_with_fit(method):
    values = np.append(np.random.default_rng(0).normal(size=4096), 60).astype(np.float32)
    explorer = ax.explore(values)
    explorer.set("out.fit", method)
    assert explorer.case.output == ax.fit(values, ax.QASYMM8, method)


def test_bit_width_and_block_size_controls():
    x = ax.sample("outliers", (8, 64))
    explorer = ax.explore(ax.quantize(x, ax.QASYMM8_SIGNED))
    explorer.set("out.bits", 4)
    assert explorer.case.output == ax.fit(x, ax.QASYMM4_SIGNED)
    explorer.set("out.block_size", "16")
    assert explorer.case.output == ax.fit(x, ax.QASYMM4_SIGNED, block_size=16)
    explorer.set("out.dtype", "FP4_E2M1")
    explorer.set("out.fit", "mx")
    assert explorer.case.output == ax.fit(x, ax.FP4_E2M1, "mx", block_size=16)
    explorer.set("out.block_size", "channel")
    assert explorer.case.output == ax.fit(x, ax.FP4_E2M1, axis=0)
