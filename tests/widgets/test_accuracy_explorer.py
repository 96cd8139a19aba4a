"""The accuracy explorer and its chart."""

import pytest

import acl_explore as ax
from acl_explore.widgets.output import Click
from tests.support.planted_faults import plant_fault

PLANTED = plant_fault("weight outlier")


@pytest.mark.parametrize("reference", [PLANTED.reference, None])
def test_explorer_selects_sources_and_lists_fixes(reference):
    explorer = ax.explore_accuracy(PLANTED.network, PLANTED.inputs[:4], reference)
    assert explorer.source is explorer.report.ranking[0] and "Fixes" not in explorer.text
    assert ("activation-only SQNR" in explorer.text) == (reference is None)
    explorer.update(lambda: explorer._select_layer(Click("layer", 4.2, 0)))
    explorer.fixes_control.value = True
    assert explorer.error is None and explorer.source.layer_index == 4
    assert explorer.report.fixes[0].description in explorer.text


def test_explorer_reports_float_network():
    explorer = ax.explore_accuracy(PLANTED.reference, PLANTED.inputs[:1])
    assert explorer.error is None and "causes an error" in explorer.text


def test_plot_has_layer_and_channel_panels():
    report = ax.debug_accuracy(PLANTED.network, PLANTED.inputs[:2], PLANTED.reference)
    labels = [axes.get_xlabel() for axes in ax.plots.plot_accuracy(report).axes]
    assert labels[:4] == ["layer", "layer", "channel", "channel"]
