"""What the views draw."""

import io
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure

import acl_explore as ax
from acl_explore.operators.examples import build_example
from acl_explore.plots import accumulation, broadcasting, errors, maps, weight_layout
from acl_explore.plots.chart import Axis, Chart, Panel, bars
from acl_explore.plots.layout import compute_layout
from acl_explore.plots.palette import PINK, RED, parse_rgba
from acl_explore.plots.panels import Line, Points
from acl_explore.plots.svg import render_svg
from acl_explore.plots.tensor_slices import TensorSlice
from acl_explore.plots.view_model import CaseViewModel

VIEWS = "result error staircase channels window accumulator weights compare timing broadcast"


@pytest.mark.parametrize("view", VIEWS.split())
def test_each_view_is_a_figure(view):
    case, _ = build_example("quantize" if view == "broadcast" else "fully_connected")
    figure = getattr(ax.plots, view)(case)
    assert isinstance(figure, Figure) and figure.axes[0].get_title("left")
    figure.savefig(io.BytesIO())


def test_figure_holds_the_result_and_propagates_rejection():
    case, _ = build_example("fully_connected")
    result = ax.plots.result(case).axes[2]
    assert np.array_equal(result.images[0].get_array(), case.run().data)
    with pytest.raises(ax.Rejected):
        ax.plots.result(ax.add([1.0, 2.0], [1.0, 2.0, 3.0]))


@pytest.mark.parametrize("shape", [(), (1,), (19,), (1000,), (3, 4), (5, 6, 3), (2, 3, 4, 5, 6)])
def test_slice_position_maps_to_its_element(shape):
    flat_indices = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    tensor_slice = TensorSlice(shape, [n - 1 for n in shape])
    matrix = tensor_slice.extract_matrix(flat_indices)
    for row, column in list(np.ndindex(matrix.shape))[: tensor_slice.cell_count]:
        element = tensor_slice.get_element_at(column + 0.3, row - 0.3)
        assert flat_indices[element] == matrix[row, column]
        assert TensorSlice(shape, element).position == (row, column)


def test_one_saturated_element_is_visible_and_counted():
    x = np.zeros((700, 900), np.float32)
    x[301, 502] = 1e3
    (chart,) = maps.build_result_charts(CaseViewModel(ax.quantize(x, ax.QASYMM8(0.1, 128))))
    pixels = chart.panels[-1].marks[0].pixels
    assert np.argwhere((pixels == parse_rgba(RED)).all(axis=2)).tolist() == [[301 // 3, 502 // 4]]
    assert chart.panels[-1].subtitle == "1 of 630,000 (<0.01%)"
    assert chart.panels[-1].marks[1].size >= 9


def test_the_window_shows_the_inputs_and_marks_the_padding():
    case, _ = build_example("conv2d")
    window, weights, _ = (
        c.panels[0].marks[0]
        for c in accumulation.build_window_charts(CaseViewModel(case, element=(0, 0, 5, 2)))
    )
    assert np.array_equal(window.values[1:, 4:7], case.arrays["x"][0, :2, 4:7, 1])
    assert np.array_equal(weights.values[:, 4:7], case.arrays["weights"][2, :, :, 1])
    assert (window.pixels[0, :3] == parse_rgba(PINK)).all() and (
        window.pixels[1, 0] != parse_rgba(PINK)
    ).any()


def test_weight_format_shows_memory_offsets():
    offsets = (
        next(weight_layout.build_weight_format_charts("OHWIo4i2", (6, 3))).panels[0].marks[0].values
    )
    assert offsets[:2].tolist() == [[0, 1, 8, 9], [2, 3, 10, 11]] and offsets[4, 0] == 16


@pytest.mark.parametrize(
    "y", [[], [0, 0], [np.nan, 1], [1e300, -1e300], [1e9, 1e9 + 1], [np.inf] * 2]
)
@pytest.mark.parametrize("log", [False, True])
def test_degenerate_values_give_valid_svg(y, log):
    x = range(len(y))
    chart = Chart(Panel("<a> & $", [bars(y), Line(x, y), Points(x, y)], y=Axis(log=log), key='"'))
    text = render_svg(chart)
    assert ElementTree.fromstring(text).find("text").text == "<a> & $"
    assert "nan" not in text and "inf" not in text
    ticks = compute_layout(chart)[0].y.ticks
    assert len(set(ticks.values())) == len(ticks)


@pytest.mark.parametrize(
    ("plot", "arguments", "message"),
    [
        ("error", [np.ones(3)], "case must be a Case"),
        ("compare", ["multiply"], "case must be a Case"),
        ("pictures", [np.ones((3, 3))], "must map titles"),
        ("curves", [[1, 2, 3], {"loss": [1, 2]}], r"loss has shape \(2,\), but x has \(3,\)"),
        ("curves", [[1, 2, 3], [1, 2]], "y has shape"),
    ],
)
def test_invalid_plot_arguments_raise(plot, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(ax.plots, plot)(*arguments)


def test_broadcast_marks_the_source_element_and_counts_the_tail():
    unit_type = ax.QASYMM8(1, 0)
    a, b = (ax.Tensor(np.ones(shape), unit_type) for shape in ((6, 20), (20,)))
    (chart,) = broadcasting.build_broadcast_charts(
        CaseViewModel(ax.multiply(a, b, out=unit_type), element=(2, 5))
    )
    *_, repeated, output = chart.panels
    assert (repeated.marks[-1].x.min(), repeated.marks[-1].y.min()) == (4.5, -0.5)
    assert [label for label, _ in output.legend] == ["vector body 96", "scalar tail 24"]


def test_log_axis_has_ticks_between_powers_of_ten():
    ticks = ax.plots.curves([0.008, 0.4], [1, 2], log=True).axes[0].get_xticks()
    assert np.allclose(ticks, [0.01, 0.02, 0.05, 0.1, 0.2, 0.5])


def test_integer_curve_has_integer_ticks():
    assert ax.plots.curves([0, 1], [5, 6]).axes[0].get_yticks().tolist() == [5, 6]


def test_column_vector_is_vertical():
    column, row = TensorSlice((5, 1), (3, 0)), TensorSlice((1, 5), (0, 3))
    assert (column.extract_matrix(np.zeros((5, 1))).shape, column.position) == ((5, 1), (3, 0))
    assert (row.extract_matrix(np.zeros((1, 5))).shape, row.position) == ((1, 5), (0, 3))
    assert column.get_element_at(0, 4) == (4, 0)


def test_input_slice_follows_the_selected_element():
    case, _ = build_example("mean")
    element = (2, *[0] * (len(case.shape) - 2), 5)
    panel = next(maps.build_result_charts(CaseViewModel(case, element=element))).panels[0]
    assert panel.title.startswith("x [2, :, :, 5]")
    assert np.array_equal(panel.image.values, case.arrays["x"][2, :, :, 5])


def test_error_free_channels_have_no_sqnr_bar():
    (chart,) = errors.build_channel_charts(CaseViewModel(build_example("gemmlowp")[0]))
    panel = chart.panels[1]
    assert (
        np.isnan(panel.marks[1].top).all() and "infinite (no error) in 12 of 12" in panel.subtitle
    )


def test_wide_slice_outlines_the_selected_cell_and_marks_only_isolated_cells():
    tensor_slice = TensorSlice((8, 67), (4, 33))
    outline = tensor_slice.build_cursor()[0]
    assert (set(outline.x), set(outline.y)) == ({32.5, 33.5}, {3.5, 4.5})
    assert tensor_slice.build_markers(np.eye(8, 67, dtype=bool), RED)
    assert not tensor_slice.build_markers(np.tri(8, 67, dtype=bool), RED)


@pytest.mark.parametrize("shape", [(2, 400), (20, 400), (100, 400), (60, 180), (400, 20), (99, 99)])
def test_cursor_arms_have_similar_pixel_lengths(shape):
    case = ax.quantize(np.ones(shape, np.float32))
    chart = list(maps.build_result_charts(CaseViewModel(case)))[-1]
    layout = compute_layout(chart)[0]
    cursor = layout.panel.marks[-1]
    width, height = (
        np.nanmax(pixels) - np.nanmin(pixels)
        for pixels in (layout.x.to_pixels(cursor.x), layout.y.to_pixels(cursor.y))
    )
    assert 0.4 < width / height < 2.5
