"""Compares every layer of a network with the real ACL or the real LiteRT."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

import acl_explore as ax
from acl_explore.core.io.case_file import to_spec
from acl_explore.core.runtime import find_runtime
from acl_explore.networks.tflite.reader import decode_model
from acl_explore.networks.tflite.writer import encode_model
from tests.support.fuzzing import Outcome
from tests.support.oracle import acl
from tests.support.recorded import have_same_bits

ACL_TARGETS = "acl-neon@24.11", "acl-reference@24.11"


def remove_custom_operators(content):
    """Return the file without its custom operators, which LiteRT may lack, and their users."""
    graph, operators, missing = decode_model(content), [], set()
    for operator in graph.operators:
        if operator.name == "CUSTOM" or missing.intersection(operator.inputs):
            missing.update(operator.outputs)
        else:
            operators.append(operator)
    if not (missing and operators):
        return content
    outputs = tuple(index for operator in operators for index in operator.outputs)
    return encode_model(replace(graph, operators=tuple(operators), outputs=outputs, signatures=()))


def compare_litert_layers(oracle, content, inputs, target):
    """Return the indices of a file's layers by `Outcome`, on a LiteRT or XNNPACK target.

    Each layer is computed from the library's own inputs to it, so a bounded or an opaque layer
    does not affect the following ones.
    """
    network = ax.Network.load(content)
    arrays = dict(zip(network.graph.inputs, inputs, strict=True))
    network = network.specialize({index: np.asarray(array) for index, array in arrays.items()})
    plan, layers = network.get_plan(find_runtime(target)), defaultdict(list)
    arrays |= oracle.run_model(remove_custom_operators(content), inputs, target)
    if plan.runtime.is_delegate:  # it dequantises constants into buffers of its own
        arrays = {index: array for index, array in arrays.items() if index not in plan.constants}
    for layer_index, layer in enumerate(network.layers):
        layers[_compare_tensor(plan, layer.output, arrays)].append(layer_index)
    return layers


def _compare_tensor(plan, index, arrays):
    if index not in arrays:
        return Outcome.NOT_QUERIED
    try:
        actual, expected = plan.compute_tensor(index, arrays), arrays[index]
    except ax.NotModelled:
        return Outcome.NOT_MODELLED
    call = plan.find_main_call(index, arrays)
    if call is None or (bound := call.case.recipe(call.runtime).bound) is None:
        return Outcome.EXACT if have_same_bits(actual, expected) else Outcome.MISMATCH
    if actual.shape != expected.shape:
        return Outcome.MISMATCH
    errors = call.node.to_result_layout(np.abs(actual.astype(float) - expected), call.case)
    return Outcome.BOUNDED if np.all(errors <= bound(call.case.arrays)) else Outcome.MISMATCH


def compare_acl_layers(network, inputs, target):
    """Return the indices of the layers by `Outcome`. A layer that falls back is not queried."""
    run, layers = network.run(inputs, target), defaultdict(list)
    with acl.Oracle() as oracle:
        for layer_index, layer in enumerate(network.layers):
            if layer_index in run.fallbacks:
                layers[Outcome.NOT_QUERIED].append(layer_index)
                continue
            is_equal = all(
                have_same_bits(
                    case.run(runtime).data, oracle.run(to_spec(case), case.arrays, target)
                )
                for case, runtime, _ in run.plan.iterate_calls(layer.output, run.arrays)
            )
            layers[Outcome.EXACT if is_equal else Outcome.MISMATCH].append(layer_index)
    return layers
