"""Imports an operator at run time, if an operand that becomes an attribute is computed."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from acl_explore.core.errors import NotModelled
from acl_explore.core.graph_nodes import CaseNode, DeferredNode, Node, OpaqueNode, Operands
from acl_explore.networks.tflite.operator_import import ImportState, InvalidOperator, OperatorImport
from acl_explore.networks.tflite.operator_mapping import ImportFunction
from acl_explore.runtimes.litert.file_records import FILE_NODE_KEY


def defer_if_computed(position: int) -> Callable[[ImportFunction], ImportFunction]:
    """Return a decorator for an import function that needs the value of the input at `position`."""

    def decorate(function: ImportFunction) -> ImportFunction:
        def import_or_defer(operator: OperatorImport) -> Node:
            inputs, computed = operator.record.inputs, operator.state.computed
            if inputs[position] not in computed:
                return function(operator)
            sources = {f"input{i}": index for i, index in enumerate(inputs) if index in computed}
            return DeferredNode(
                operator.file_node.outputs[0].name,
                operator.name,
                sources,
                operator.record.outputs,
                partial(_import_with_value, function, operator, position),
                value_operands=(f"input{position}",),
            )

        return import_or_defer

    return decorate


def _import_with_value(
    function: ImportFunction, operator: OperatorImport, position: int, operands: Operands
) -> Node:
    state, index = operator.state, operator.record.inputs[position]
    output = operator.file_node.outputs[0]
    computed = {key: spec for key, spec in state.computed.items() if key != index}
    bound_state = ImportState(
        state.file, computed, state.folded | {index: operands[f"input{position}"]}
    )
    try:
        node = function(replace(operator, state=bound_state))
        is_read = state.use_counts[operator.record.outputs[0]] > 0
        if isinstance(node, CaseNode) and is_read and node.cases[0].shape != output.shape:
            raise NotModelled(
                f"its output has shape {node.cases[0].shape}, but the file declares {output.shape}"
            )
    except (NotModelled, ValueError) as error:
        rejections = (str(error),) if isinstance(error, InvalidOperator) else ()
        outputs = operator.record.outputs
        return OpaqueNode(
            output.name, operator.name, {}, outputs, str(error), rejections=rejections
        )
    return replace(node, attributes={FILE_NODE_KEY: operator.file_node})
