"""The explorer's arguments and views, without a browser."""

import random

import numpy as np
import pytest

import acl_explore as ax
from acl_explore.core.operator_schema import get_operators
from acl_explore.operators.examples import build_example
from acl_explore.widgets.items import Table
from tests.widgets.explorer_cases import create_case, execute_code, remove_sources

OPERATORS = sorted(get_operators())


def test_default_example_saturates_slightly():
    explorer = ax.explore()
    analysis = explorer.case.analyse()
    assert 0.01 < analysis.saturated / analysis.size < 0.1
    assert analysis.title() in explorer.text


@pytest.mark.parametrize("op", OPERATORS)
def test_every_tab_of_every_example_renders(op):
    explorer = ax.explore(op)
    for tab in sorted(set(explorer.tabs.options) - {"timing", "runtimes"}):
        explorer.tabs.value = tab
        assert explorer.error is None and explorer.items, tab
        assert tab == "checks" or "rejects" not in explorer.text
        assert tab != "compare" or "<chart: first" in explorer.text
    assert explorer.case == build_example(op)[0] == execute_code(explorer)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_random_control_changes_never_raise_unexpected_errors(seed):
    choose = random.Random(seed).choice
    texts = ["()", "1", "19", "5,1", "1x5x5x3", "0", "-1", "1e30", "nan", "1/0", "same", "9e9,9e9"]
    for op in (choose(OPERATORS) for _ in range(3)):
        explorer = ax.explore(op, data={"non-finite": [[1, np.nan, np.inf, -3]]})
        for _ in range(12):
            control = choose([c for name, c in explorer.panel.controls.items() if name != "op"])
            if control.dropdown and not control.dropdown.disabled:
                control.dropdown.value = choose(control.dropdown.options)
            elif control.text_field and not control.text_field.disabled:
                control.text_field.value = choose(texts)
            assert "Traceback" not in explorer.text
            explorer.show(
                choose([t for t in explorer.tabs.options if t not in ("timing", "runtimes")])
            )
            assert "Traceback" not in explorer.text and explorer.items
        assert execute_code(explorer) == explorer.case


def test_file_opens_unchanged_and_is_compared_with_its_recording(tmp_path):
    case = remove_sources(create_case())
    device_output = case.run().data.copy()
    device_output[3, 7] ^= 4
    case.replace(observed={"board": device_output}).save(tmp_path / "case.npz")
    explorer = ax.explore(tmp_path / "case.npz")
    assert explorer.case == case and explorer.element == (3, 7)
    assert "differ on 1 of 95 elements (1.05%), by at most 4" in explorer.text
    assert np.array_equal(execute_code(explorer).observed["board"], device_output)

    slider = explorer.panel.controls["out.scale"].slider
    slider.value += 3
    assert "the case as it was opened" in explorer.text and not explorer.case.observed
    slider.value -= 3
    assert "differ on 1 of 95" in explorer.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"controls": ["stride"]}, "a control must be .*out.scale"),
        ({"controls": {"out.scale": (1.0, 0.1)}}, r"\(low, high\)"),
        ({"controls": {"out.scale": (0.1, 1.0, 0.1)}}, r"\(low, high\)"),
        ({"controls": {"out.scale": 0.1}}, "out scale takes"),
        ({"controls": {"b.shape": ((5, 1), (5, 19))}}, "or a list of choices"),
        ({"views": ["picture"]}, "a view must be result"),
        ({"compare": "tensorrt"}, "the runtime must be"),
        ({"element": (9, 9)}, "axis 0"),
        ({"data": {"cat": [1.0]}}, "cannot be 'cat'"),
    ],
)
def test_invalid_arguments_raise(arguments, message):
    with pytest.raises(ValueError, match=message):
        ax.explore(create_case(), **arguments)


def test_what_if_is_compared_with_the_runtime_itself():
    explorer = ax.explore(case := create_case(), view="compare")
    explorer.set("what_if.rounding", "floor")
    count, name = np.sum(case.run().data != case.run(explorer.runtime).data), case.get_runtime()
    assert count and f"{name} if FLOOR and {name} differ on {count} of 95" in explorer.text


def test_two_traces_are_aligned_and_the_first_difference_is_marked():
    explorer = ax.explore(create_case(), ax.what_if(rounding="FLOOR"), compare="acl-neon")
    (table,) = (item for item in explorer.items if isinstance(item, Table))
    (index,) = table.row_severities
    assert table.rows[index][0] == "≠" and table.rows[index][3] != table.rows[index][6]
    assert all(row[3] == row[6] for row in table.rows[:index])


def test_runtimes_tab_shows_compare_runtimes():
    explorer = ax.explore("depthwise_conv2d", view="runtimes")
    comparison = ax.compare_runtimes(explorer.case)
    assert len(comparison.groups) > 1 and comparison.title() in explorer.text
    assert repr(explorer.items[-1]).strip() == repr(comparison).partition("\n")[2]
    assert "group 2 − group 1" in explorer.text


def test_user_arrays_are_real_values():
    values = np.linspace(-3, 5, 24).reshape(4, 6)
    assert ax.explore(values).case == ax.quantize(values)
    explorer = ax.explore(create_case((4, 6)), data={"ramp 2": values})
    explorer.set("a.data", "ramp 2")
    assert np.allclose(explorer.case.inputs["a"].real, values, atol=0.02)


def test_bounded_results_are_compared_with_their_bound():
    case = ax.fully_connected(*(ax.sample("normal", (4, 64), seed=seed) for seed in (0, 1)))
    explorer = ax.explore(case, compare="xnnpack-x86")
    assert "may differ within the bound" in explorer.text and "ax-good" not in explorer.output.html
    observed = np.nextafter(case.run().data, np.inf)
    observed[1, 2] += 1
    text = ax.explore(case, compare=observed).text
    assert "differ on 16 of 16" in text and "exceeds the error bound on 1 of them" in text


def test_array_is_a_baseline():
    device_output = (case := create_case()).run().data.copy()
    device_output[3, 7] ^= 4
    for baseline in (
        device_output,
        device_output.ravel().tolist(),
        ax.Tensor(device_output, case.output),
    ):
        assert "your array differ on 1 of 95" in ax.explore(case, compare=baseline).text
    assert "has 19 elements; the output has 95" in ax.explore(case, compare=device_output[0]).text


@pytest.mark.parametrize("view", ["staircase", "accumulator"])
def test_float_case_has_no_tab_for_an_integer_view(view):
    explorer = ax.explore("fully_connected", view=view)
    explorer.set("types", "F32")
    assert view not in explorer.tabs.options and explorer.error is None


@pytest.mark.parametrize("block_size", [None, 16])
@pytest.mark.parametrize(
    "dtype", ["QASYMM4", "QASYMM2_SIGNED", "QASYMM16_SIGNED", "FP8_E4M3", "FP4_E2M1"]
)
def test_views_support_newer_types(dtype, block_size):
    x = ax.sample("outliers", (6, 40))
    type = ax.fit(x, dtype, axis=1, block_size=block_size)
    for case in (ax.quantize(x, type), ax.dequantize(ax.encode(x, type))):
        explorer = ax.explore(case, views=["result", "error", "staircase", "channels", "trace"])
        assert explorer.error is None and explorer.case.analyse().title() in explorer.text
        assert execute_code(explorer) == case
