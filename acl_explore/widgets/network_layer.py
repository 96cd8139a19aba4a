"""The selected layer of the network explorer: its description, and its own explorer."""

import math
from collections.abc import Iterator

import ipywidgets
import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.graph_nodes import CaseNode
from acl_explore.core.text_formatting import format_count, format_share
from acl_explore.networks.comparison import Comparison
from acl_explore.networks.layer_notes import format_layer_indices
from acl_explore.networks.run import Run
from acl_explore.plots.network_layers import count_saturated_elements
from acl_explore.plots.text import truncate_text
from acl_explore.plots.view_model import RECORDED_PREFIX, Baseline, describe_failure
from acl_explore.widgets.explorer import Explorer
from acl_explore.widgets.items import Notice, render_html
from acl_explore.widgets.network_state import NetworkState
from acl_explore.widgets.state import ExplorerState
from acl_explore.widgets.value_parsing import format_value


def describe_layer(run: Run, comparison: Comparison | None, layer_index: int) -> str:
    network, layer = run.network, run.network.layers[layer_index]
    title = f"Layer {layer_index}, {layer.op} {truncate_text(layer.name, 300)!r}"
    producers = [
        i for i, other in enumerate(network.layers) if other.output in layer.sources.values()
    ]
    if producers:
        title += f", after {format_layer_indices(producers).lower()}"
    if layer_index in run.left_out:
        return f"{title}, was left out: {run.left_out[layer_index]}."
    if layer.output not in run.arrays:
        return f"{title}: {run.runtime} fuses it into another layer."
    size, sqnr = run.arrays[layer.output].size or 1, run.statistics[layer_index].sqnr
    facts = [f"{format_share(count_saturated_elements(run)[layer_index], size)} saturated"]
    if not math.isnan(sqnr):
        facts.insert(0, f"{network.sqnr_name} {sqnr:.1f} dB" if sqnr < math.inf else "no error")
    if comparison and layer_index in comparison.not_compared:
        facts.append("not compared")
    elif comparison:
        caused, inherited, _ = comparison.layers[layer_index]
        facts.append(f"{format_share(caused.elements, size)} differ given the same input")
        facts.append(f"{format_share(inherited.elements, size)} inherit a difference")
    executed = f"Ran {len(run.ran)} of {format_count(len(network.layers), 'layer')}."
    return f"{title}: {'; '.join(facts)}. {executed} Click a layer to open it."


def describe_changes(state: NetworkState) -> str:
    changes = (
        f"layer {index} ({', '.join(f'{k} {format_value(v)}' for k, v in arguments.items())})"
        for index, arguments in sorted(state.changes.items())
    )
    return f"Changed{', on both runtimes' * bool(state.baseline)}: {'; '.join(changes)}."


def _describe_clamped_elements(run: Run, layer_index: int) -> Iterator[str]:
    """Explain why the opened call saturates more elements than its layer does, if it does."""
    analysis = run.case(layer_index).analyse(run.runtime_of(layer_index))
    count = analysis.saturated + analysis.wrapped - count_saturated_elements(run)[layer_index]
    if count > 0:
        yield (
            f"This call saturates {format_count(count, 'more element')} than the layer does: "
            f"{run.runtime} applies the layer's activation in a separate call, which clamps them "
            "to the same value."
        )


def open_layer(run: Run, comparison: Comparison | None, layer_index: int) -> Explorer:
    """Return an explorer whose difference is the one that `comparison` attributes to the layer."""
    case, runtime = run.case(layer_index), run.runtime_of(layer_index)
    baseline = None
    if comparison and layer_index not in comparison.not_compared:
        case, baseline = _find_baseline(case, comparison, layer_index)
    state = ExplorerState(case, case, baseline=baseline).select_runtime(runtime)
    explorer = Explorer(state)
    name = truncate_text(run.network.layers[layer_index].name, 400)
    sentences = [
        f"Layer {layer_index}, {name!r}. Changes made here do not affect the network.",
        *_describe_clamped_elements(run, layer_index),
    ]
    heading = ipywidgets.HTML(render_html(Notice(" ".join(sentences))))
    explorer.header.children = [heading, *explorer.header.children]
    explorer.output.scrolls_into_view = True
    return explorer


def _find_baseline(
    case: Case, comparison: Comparison, layer_index: int
) -> tuple[Case, Baseline | None]:
    """Return the second runtime, or its output as a recording if it makes another kernel call."""
    first, second = comparison.first, comparison.second
    index, call = first.network.layers[layer_index].output, first.find_call(layer_index)
    assert call and isinstance(call.node, CaseNode)
    runtime = second.runtime_of(layer_index)
    is_valid = not describe_failure(case, runtime)
    if index not in call.node.outputs:  # the first runtime converts the call's result afterwards
        return case, runtime if is_valid else None
    output = call.node.to_result_layout(second.plan.compute_tensor(index, first.arrays), case)
    if is_valid and np.array_equal(case.run(runtime).data, output):
        return case, runtime
    name = second.runtime.name
    return case.replace(observed={name: output}), RECORDED_PREFIX + name
